"""The sample of words from which the fast recipe estimates the softmax's normaliser."""

import numpy as np
import tensorflow as tf

from keras_lmadapt.layers.adaptation import Tensor
from lmadapt_rescore.arrays import Floats, Ints


def inclusion_probabilities(counts: Ints, samples: int, always: int) -> Floats:
    """1 for the `always` commonest words, and for the rest in proportion to count^0.75; `samples` in all."""
    weights = (counts + 0.5) ** 0.75
    certain = np.zeros(len(counts), bool)
    certain[np.argsort(-counts, kind="stable")[:always]] = True
    while not certain.all():
        shares = weights * (samples - certain.sum()) / weights[~certain].sum()
        if not (shares[~certain] >= 1).any():
            return np.where(certain, 1.0, shares)
        certain |= shares >= 1
    return np.ones(len(counts))


class WordSampler:
    """Draws distinct words at evenly spaced points of their cumulative probabilities, so each stratum gets one.

    Args:
        counts: how often each word occurs in training.
        samples: the size of each sample.
        always: how many of the commonest words are in every sample.
    """

    def __init__(self, counts: Ints, samples: int = 512, always: int = 128) -> None:
        self.samples = min(samples, len(counts))
        probabilities = inclusion_probabilities(counts, self.samples, always)
        self._cumulative = np.cumsum(probabilities)[:-1]
        self._log_probabilities = np.log(probabilities).astype(np.float32)

    def draw(self, step: Tensor) -> tuple[Tensor, Tensor]:
        """Words, and the log of each one's chance of being drawn. Every replica gets the same for a `step`."""
        offset = tf.random.stateless_uniform((), tf.stack([tf.cast(step, tf.int64), 0]), dtype=tf.float64)
        words = tf.searchsorted(self._cumulative, offset + tf.range(self.samples, dtype=tf.float64), side="right")
        return words, tf.gather(self._log_probabilities, words)
