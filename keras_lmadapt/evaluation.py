"""Exact perplexity, with the whole vocabulary normalised at every token."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import tensorflow as tf
from keras import ops

from keras_lmadapt.batches import evaluation_dataset, evaluation_places
from keras_lmadapt.corpus import Corpus
from keras_lmadapt.layers import WordCache
from keras_lmadapt.layers.adaptation import Tensor
from keras_lmadapt.network import LanguageModel
from lmadapt_rescore.arrays import Floats, Ints
from lmadapt_rescore.repeats import Repeats, histories_of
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


def _log_partitions(logits: Tensor, boosts: Tensor | None = None, rows: Tensor | None = None) -> Tensor:
    return ops.logsumexp(logits if boosts is None else logits + tf.gather(boosts, rows), axis=1)


class Evaluator:
    """Scores text with the state, the topic window and any `cache` carried through each document.

    With `as_rescoring`, the cache also counts later sentences, and takes the text for a recogniser's. The result is
    then no true perplexity.
    """

    def __init__(self, network: LanguageModel, cache: WordCache | None = None, as_rescoring: bool = False) -> None:
        self._network, self._cache, self._as_rescoring = network, cache, as_rescoring
        topics = network.topic_count
        states = (tf.TensorSpec((None, network.hidden)),) * len(network.zero_states(1))
        sequences = [tf.TensorSpec((None, None), tf.int32), tf.TensorSpec((None, None, topics)), states]
        rows = [tf.TensorSpec((None, network.hidden)), tf.TensorSpec((None, topics))]
        self._read = tf.function(network.read, input_signature=sequences, autograph=False)
        self._all_scores = tf.function(self._scores, input_signature=rows, autograph=False)
        self._partitions = tf.function(_log_partitions, reduce_retracing=True, autograph=False)
        if cache:
            self._boosts = tf.function(cache.boosts, autograph=False)

    def _scores(self, outputs: Tensor, topics: Tensor) -> Tensor:
        return self._network.scores(self._network.features(outputs, topics), topics, None)

    def word_scores(self, corpus: Corpus, max_tokens: int | None = None) -> Iterator[tuple[Ints, Tensor]]:
        """Blocks of places in the corpus, with the network's logits there. A single document's come in order."""
        states: list[Tensor] = []
        rows = max(64, _MAX_SCORES // self._network.vocabulary_size)
        batches = evaluation_dataset(corpus, self._network.topic_features, max_tokens)
        for (inputs, _, weights), places in zip(batches, evaluation_places(corpus, max_tokens), strict=True):
            if not inputs["keeps_state"].numpy().any():
                states = self._network.zero_states(len(weights))
            outputs, states = self._read(inputs["words"], inputs["topics"], tuple(states))
            outputs, topics = (column.numpy()[weights.numpy() > 0] for column in (outputs, inputs["topics"]))
            for part in np.array_split(np.arange(len(places)), -(-len(places) // rows)):
                yield places[part], self._all_scores(outputs[part], topics[part])

    def token_scores(self, corpus: Corpus, max_tokens: int | None = None) -> Iterator[tuple[Ints, Floats, Floats]]:
        """Blocks of tokens as in `word_scores`, with their raw scores and what normalising takes off them."""
        if self._cache:
            text = corpus.first(max_tokens or len(corpus.tokens))
            repeats, spans, histories = Repeats(text.tokens), text.spans(self._as_rescoring), histories_of(text.tokens)
        for places, logits in self.word_scores(corpus, max_tokens):
            targets = corpus.tokens[places]
            scores = np.asarray(logits)[np.arange(len(places)), targets]
            if not self._cache:
                yield targets, scores.astype(float), self._partitions(logits).numpy().astype(float)
                continue
            sentences = corpus.sentence_offsets.searchsorted(places, "right") - 1
            distinct, rows = np.unique(sentences, return_inverse=True)
            boosts = tf.stack(
                [self._boosts(*repeats.all_word_counts(span, logits.shape[1])) for span in spans[distinct]]
            )
            terms = self._cache(
                repeats.evidence(spans[sentences], histories[places], targets), recognized=self._as_rescoring
            )
            raw, exact = (
                self._cache.mix(scores - z, *terms).numpy() for z in (0, self._partitions(logits, boosts, rows))
            )
            yield targets, raw.astype(float), raw.astype(float) - exact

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
