"""Fitting the cache to held-out text, on which the finished LSTM is as surprised as it will be in use."""

import math
import time

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from keras_lmadapt.corpus import Corpus
from keras_lmadapt.evaluation import Evaluator
from keras_lmadapt.layers import WordCache
from keras_lmadapt.network import LanguageModel
from lmadapt_rescore.arrays import Floats, Ints
from lmadapt_rescore.repeats import REACHES, Repeats, histories_of

MAX_TOKENS = 50_000  # ample for a few hundred weights
_STRETCH = 1000  # tokens; a bursty word is in fewer stretches than its count would suggest
_MAX_STRETCHES = 20_000
_CANDIDATES = 64  # words that stand for the vocabulary in each sentence
_STEPS, _RATE = 200, 0.06
_PRIOR = 0.5  # the cost of a squared weight, in nats over the whole text: a short text leaves the cache idle


def word_traits(train: Corpus) -> tuple[Floats, Floats]:
    """Each word's probability, and the log of how many times fewer stretches it is in than chance would put it in."""
    size = len(train.counts)
    stretches = train.tokens[: len(train.tokens) // _STRETCH * _STRETCH].reshape(-1, _STRETCH)
    stretches = np.sort(stretches[:: 1 + len(stretches) // _MAX_STRETCHES], axis=1)
    found = np.bincount(stretches[np.diff(stretches, prepend=-1) != 0], minlength=size)
    probabilities = (train.counts + 0.5) / (train.counts + 0.5).sum()
    expected = len(stretches) * -np.expm1(-_STRETCH * probabilities)
    return probabilities, np.log((expected + 2) / (found + 2))


class _Predictions:
    """The LSTM's log-probability of each token, and for each sentence a sample of the words that it expected there.

    A sentence's mean Z is the sum of its `words`' boosts, each weighted by its share in `masses`.
    """

    def __init__(self, network: LanguageModel, text: Corpus, probabilities: Floats, rng: np.random.Generator) -> None:
        self.log_probabilities = np.zeros(len(text.tokens), np.float32)
        lengths, spans = np.diff(text.sentence_offsets), text.spans(two_sided=True)
        self.sentences = np.repeat(np.arange(len(lengths)), lengths)
        self.words = np.zeros((len(lengths), _CANDIDATES), np.int32)
        self.masses = np.zeros(self.words.shape, np.float32)
        unfinished: dict[int, Floats] = {}
        for places, logits in Evaluator(network).word_scores(text):
            chances = ops.softmax(logits).numpy()
            self.log_probabilities[places] = np.log(chances[np.arange(len(places)), text.tokens[places]] + 1e-30)
            for rows in np.split(np.arange(len(places)), 1 + np.flatnonzero(np.diff(self.sentences[places]))):
                sentence = int(self.sentences[places[rows[0]]])
                floor, start, stop, ceiling = spans[sentence]
                unfinished[sentence] = unfinished.get(sentence, 0) + chances[rows[0] : rows[-1] + 1].sum(axis=0)
                if places[rows[-1]] == stop - 1:
                    near = [text.tokens[max(floor, start - reach) : min(ceiling, stop + reach)] for reach in REACHES]
                    self._draw(sentence, unfinished.pop(sentence), near, probabilities, rng)

    def _draw(
        self, sentence: int, expected: Floats, near: list[Ints], probabilities: Floats, rng: np.random.Generator
    ) -> None:
        """A boost that no draw meets would cost the fit nothing, so words that the LSTM rules out are drawn too.

        Half of the draws go to the rare words that occur `near`, which get the largest boosts.
        """
        proposal = (expected.astype(float) / expected.sum() + probabilities) / 2
        for tokens in near:
            words, counts = np.unique(tokens, return_counts=True)
            surprise = counts / (1 + REACHES[-1] * probabilities[words])
            proposal[words] += surprise / surprise.sum() / len(near)
        totals = np.cumsum(proposal)
        drawn = totals.searchsorted((np.arange(_CANDIDATES) + rng.random()) / _CANDIDATES * totals[-1])
        masses = expected[drawn] / proposal[drawn]
        self.words[sentence], self.masses[sentence] = drawn, masses / masses.sum()


def fit_cache(
    network: LanguageModel, train: Corpus, valid: Corpus, seed: int = 0, deadline: float = math.inf
) -> WordCache:
    """A cache for a finished network, fitted to the start of `valid`, both causally and with text on both sides."""
    text = valid.first(MAX_TOKENS)
    cache, (probabilities, burstiness) = WordCache(network.vocabulary_size), word_traits(train)
    cache.set_traits(probabilities, burstiness)
    predicted = _Predictions(network, text, probabilities, np.random.default_rng(seed))
    repeats, views = Repeats(text.tokens), []
    for spans in (text.spans(two_sided) for two_sided in (False, True)):
        evidence = repeats.evidence(spans[predicted.sentences], histories_of(text.tokens), text.tokens)
        views.append((evidence, repeats.word_counts(spans.repeat(_CANDIDATES, axis=0), predicted.words.ravel())))
    weights = cache.trainable_variables
    optimizer = keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(_RATE, _STEPS), beta_2=0.95)
    optimizer.build(weights)

    @tf.function(autograph=False)
    def step() -> None:
        with tf.GradientTape() as tape:
            loss = _PRIOR * sum(ops.sum(ops.square(weight)) for weight in weights)
            for evidence, counts in views:
                boosts = ops.reshape(cache.boosts(predicted.words.ravel(), *counts), predicted.words.shape)
                log_z = tf.gather(ops.log(ops.sum(ops.exp(boosts) * predicted.masses, axis=1)), predicted.sentences)
                scores = cache.mix(predicted.log_probabilities - log_z, *cache(evidence))
                loss += ops.sum(0.1 * ops.square(log_z) - scores)
        optimizer.apply(tape.gradient(loss, weights), weights)

    for _ in range(_STEPS):
        step()
        if time.monotonic() > deadline:
            break
    return cache
