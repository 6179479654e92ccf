"""Adaptation to the words that a recording repeats."""

import keras
import numpy as np
from keras import ops

from keras_lmadapt.layers.adaptation import Shape, Tensor
from keras_lmadapt.layers.word_table import word_rows
from lmadapt_rescore.arrays import Floats
from lmadapt_rescore.repeats import HISTORY, REACHES, Evidence

_TRAITS = 2  # of a word: how common it is, and how much it comes in bursts
_FEW_TOKENS = 10  # a context of this size has half the effect
_TINY = 1e-30
_RECOGNIZED_TRUST = 0.2  # a recogniser repeats the n-grams of its own LM, right or wrong. Chosen on dev sets


def _network(inputs: int, hidden: int, outputs: int, name: str) -> keras.Sequential:
    layers = [keras.layers.Dense(hidden, "tanh"), keras.layers.Dense(outputs, kernel_initializer="zeros")]
    return keras.Sequential([keras.Input((inputs,)), *layers], name=name)


@keras.saving.register_keras_serializable("keras_lmadapt")
class WordCache(keras.Model):
    """P(w) = g_0 ρ(w) P_LSTM(w) / Z + g_1 C(v w) / C(v) + g_2 C(u v w) / C(u v), after the words u v.

    C counts in the text around the sentence. The boost ρ comes from a word's counts at several distances, set against
    how common and how bursty it is in general. It multiplies, so a repeated word gains only where the LSTM finds it
    grammatical. The gates g come from the counts of the history. It is trained to keep Z near 1, and with no text
    around the sentence it changes nothing.

    Args:
        vocabulary_size: the number of words.
        hidden: the width of the two small networks that give ρ and g.

    Call arguments:
        evidence: from `lmadapt_rescore.repeats.Repeats`.
        recognized: whether that counted a recogniser's output, whose n-grams get less trust.

    Returns:
        ln(g_0 ρ) and the log of the other two terms, for `mix`.
    """

    def __init__(self, vocabulary_size: int, hidden: int = 12, **kwargs: object) -> None:
        super().__init__(**kwargs)
        self.vocabulary_size = vocabulary_size
        self.hidden = hidden
        self.build()

    def build(self, evidence_shape: Shape | None = None) -> None:
        shape = (self.vocabulary_size, _TRAITS)
        self.traits = self.add_weight(name="traits", shape=shape, initializer="zeros", trainable=False)
        self.boosting = _network(_TRAITS + 2 * len(REACHES) + 1, self.hidden, 1, "boosting")
        self.gating = _network(HISTORY * (_TRAITS + 1) + 1, self.hidden, HISTORY, "gating")

    def set_traits(self, probabilities: Floats, burstiness: Floats) -> None:
        self.traits.assign(np.column_stack([np.log(probabilities) / 4 + 2, burstiness]))

    def boosts(self, words: Tensor, sizes: Tensor, word_counts: Tensor) -> Tensor:
        """ln ρ of each word."""
        traits, size = word_rows(self.traits, words), sizes[:, -1:]
        expected = size * ops.exp(4 * traits[:, :1] - 8)
        amounts = ops.log(1 + ops.concatenate([word_counts, expected], axis=1))
        features = ops.concatenate([traits, amounts, ops.log(1 + sizes) / 4 - 1], axis=1)
        return ops.squeeze(self.boosting(features) * (size / (size + _FEW_TOKENS)), 1)

    def call(self, evidence: Evidence, recognized: bool = False) -> tuple[Tensor, Tensor]:
        histories, words, sizes, word_counts, history_counts, ngram_counts = evidence
        traits = ops.reshape(word_rows(self.traits, histories), (-1, HISTORY * _TRAITS))
        features = ops.concatenate([traits, ops.log(1 + history_counts), ops.log(1 + sizes[:, -1:]) / 4 - 1], axis=1)
        odds = ops.exp(self.gating(features) - 3) * ops.minimum(history_counts, 1)  # against the LSTM
        if recognized:
            odds *= _RECOGNIZED_TRUST
        log_total = ops.log(1 + ops.sum(odds, axis=1))
        repeated = ops.sum(odds * (ngram_counts / ops.maximum(history_counts, 1)), axis=1)
        return self.boosts(words, sizes, word_counts) - log_total, ops.log(repeated + _TINY) - log_total

    @staticmethod
    def mix(scores: Tensor, log_scales: Tensor, log_additions: Tensor) -> Tensor:
        """ln P, from ln(P_LSTM / Z) and what `call` returns."""
        scaled = scores + log_scales
        highest = ops.maximum(scaled, log_additions)
        return highest + ops.log(ops.exp(scaled - highest) + ops.exp(log_additions - highest))

    def get_config(self) -> dict[str, object]:
        return {"name": self.name, "vocabulary_size": self.vocabulary_size, "hidden": self.hidden}
