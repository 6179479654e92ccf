"""Exact perplexity, with the whole vocabulary normalised at every token."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import tensorflow as tf
from keras import ops

from keras_lmadapt.batches import evaluation_dataset
from keras_lmadapt.corpus import Corpus
from keras_lmadapt.layers.adaptation import Tensor
from keras_lmadapt.network import LanguageModel
from lmadapt_rescore.arrays import Floats, Ints
from lmadapt_rescore.vocabulary import UNKNOWN

_MAX_SCORES = 1 << 23  # held at one time


@dataclass(frozen=True)
class Evaluation:
    tokens: int  # words and sentence ends, unknown words included
    oovs: int
    perplexity: float  # an unknown word is scored as `<unk>`
    known_perplexity: float  # over the other tokens
    log_partition_mean: float
    log_partition_deviation: float


class Evaluator:
    """Scores text with the state and the topic window carried through each document."""

    def __init__(self, network: LanguageModel) -> None:
        self._network = network
        topics = network.topic_count
        states = (tf.TensorSpec((None, network.hidden)),) * len(network.zero_states(1))
        sequences = [tf.TensorSpec((None, None), tf.int32), tf.TensorSpec((None, None, topics)), states]
        rows = [tf.TensorSpec((None, network.hidden)), tf.TensorSpec((None, topics)), tf.TensorSpec((None,), tf.int32)]
        self._read = tf.function(network.read, input_signature=sequences, autograph=False)
        self._score = tf.function(self._target_scores, input_signature=rows, autograph=False)

    def _target_scores(self, outputs: Tensor, topics: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        scores = self._network.scores(self._network.features(outputs, topics), topics, None)
        return tf.gather(scores, targets, batch_dims=1), ops.logsumexp(scores, axis=1)

    def _positions(self, corpus: Corpus, max_tokens: int | None) -> Iterator[list[Floats]]:
        """The LSTM's outputs, the topics and the targets of each batch, without its padding."""
        states: list[Tensor] = []
        for inputs, targets, weights in evaluation_dataset(corpus, self._network.topic_features, max_tokens):
            if not inputs["keeps_state"].numpy().any():
                states = self._network.zero_states(len(targets))
            outputs, states = self._read(inputs["words"], inputs["topics"], tuple(states))
            yield [column.numpy()[weights.numpy() > 0] for column in (outputs, inputs["topics"], targets)]

    def token_scores(self, corpus: Corpus, max_tokens: int | None = None) -> Iterator[tuple[Ints, Floats, Floats]]:
        """Blocks of tokens with their logits and their ln Z. Those of a single document come in order."""
        rows = max(64, _MAX_SCORES // self._network.vocabulary_size)
        for columns in self._positions(corpus, max_tokens):
            blocks = -(-len(columns[0]) // rows)
            for outputs, topics, targets in zip(*(np.array_split(column, blocks) for column in columns), strict=True):
                scores, log_partitions = self._score(outputs, topics, targets)
                yield targets.astype(np.int32), scores.numpy().astype(float), log_partitions.numpy().astype(float)

    def evaluate(self, corpus: Corpus, max_tokens: int | None = None) -> Evaluation:
        sums = np.zeros(6)
        for targets, scores, log_z in self.token_scores(corpus, max_tokens):
            costs, unknown = log_z - scores, targets == UNKNOWN
            sums += np.sum([np.ones(len(targets)), unknown, costs, costs * ~unknown, log_z, log_z**2], axis=1)
        tokens, oovs, cost, known_cost, log_z_sum, log_z_squares = sums.tolist()
        mean = log_z_sum / tokens
        deviation = math.sqrt(max(log_z_squares / tokens - mean**2, 0))
        with np.errstate(over="ignore"):
            perplexities = np.exp([cost / tokens, known_cost / max(tokens - oovs, 1)]).tolist()
        return Evaluation(int(tokens), int(oovs), perplexities[0], perplexities[1], mean, deviation)
