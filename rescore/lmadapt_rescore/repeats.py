"""How often words recur around a sentence: the evidence of the cache. Training and rescoring must agree on it."""

from typing import NamedTuple

import numpy as np

from lmadapt_rescore.arrays import HASH_FACTOR, Floats, Ints
from lmadapt_rescore.vocabulary import BOUNDARY

REACHES = np.array([60, 300, 3000])  # in tokens, on each side of the sentence
HISTORY = 2  # words before the one that is predicted
_WORD_BITS = 21  # three words fit in a key


class Evidence(NamedTuple):
    """A row for each word that is predicted. N-grams are counted within the longest reach."""

    histories: Ints  # (rows, HISTORY), the latest word first
    words: Ints
    sizes: Floats  # (rows, reaches): the tokens within each reach
    word_counts: Floats  # (rows, reaches)
    history_counts: Floats  # (rows, HISTORY): of the last word, and of the last two
    ngram_counts: Floats  # (rows, HISTORY): of those followed by the word


def histories_of(tokens: Ints) -> Ints:
    """The words before each token of whole sentences, the latest first. `BOUNDARY` stands for any before the start."""
    last = np.roll(tokens, 1)
    return np.column_stack([last, np.where(last == BOUNDARY, BOUNDARY, np.roll(last, 1))])


def _history_keys(histories: Ints) -> list[Ints]:
    last = histories[:, 0].astype(np.int64)
    return [last, last << _WORD_BITS | histories[:, 1]]


def distinct_predictions(sentences: Ints, histories: Ints, words: Ints) -> tuple[Ints, Ints]:
    """One of each set of rows that have the same evidence, and which of those stands for each row."""
    keys = (_history_keys(histories)[-1] << _WORD_BITS | words) * HASH_FACTOR + sentences
    order = keys.argsort()
    is_first = np.concatenate([[True], np.diff(keys[order]) != 0])
    places = np.empty(len(keys), np.int32)
    places[order] = np.cumsum(is_first) - 1
    return order[is_first], places


def _edges(spans: Ints, reaches: Ints) -> Ints:
    """For each span, in rising order: where each reach begins, the sentence's two ends, and where each reach ends."""
    floors, starts, stops, ceilings = spans.T[:, :, None]
    return np.hstack([np.maximum(starts - reaches[::-1], floors), starts, stops, np.minimum(stops + reaches, ceilings)])


def _within(totals: Ints) -> Floats:
    """From running totals at the `_edges`, the amount within each reach but outside the sentence."""
    middle = totals.shape[1] // 2
    widths = totals[:, middle:] - totals[:, middle - 1 :: -1]
    return (widths[:, 1:] - widths[:, :1]).astype(np.float32)


class _Occurrences:
    """The places of each key in a stream."""

    def __init__(self, keys: Ints) -> None:
        order = np.argsort(keys, kind="stable")
        is_first = np.diff(keys[order], prepend=-1) != 0
        self._keys, self._stride = keys[order[is_first]], len(keys) + 1
        self._places = (np.cumsum(is_first) - 1) * self._stride + order

    def count(self, keys: Ints, edges: Ints) -> Floats:
        numbers = self._keys[:-1].searchsorted(keys)
        found = np.flatnonzero(self._keys[numbers] == keys)
        counts = np.zeros((len(keys), edges.shape[1] // 2 - 1), np.float32)
        counts[found] = _within(self._places.searchsorted(edges[found] + numbers[found, None] * self._stride))
        return counts


class Repeats:
    """Counts in a stream of whole sentences, which may hold several documents.

    A sentence is given by a *span* of four places in the stream: where its surroundings begin, where it starts and
    stops itself, and where they end. With the last two equal, only earlier text counts. It never counts itself.
    """

    def __init__(self, tokens: Ints) -> None:
        self._tokens = tokens
        keys = _history_keys(histories_of(tokens))
        self._words = _Occurrences(tokens)
        self._histories = [_Occurrences(key) for key in keys]
        self._ngrams = [_Occurrences(key << _WORD_BITS | tokens) for key in keys]

    def word_counts(self, spans: Ints, words: Ints) -> tuple[Floats, Floats]:
        """The `sizes` and `word_counts` of `Evidence`."""
        edges = _edges(spans, REACHES)
        return _within(edges), self._words.count(words, edges)

    def all_word_counts(self, span: Ints, vocabulary_size: int) -> tuple[Ints, Floats, Floats]:
        """Every word, and its `word_counts` for one span."""
        edges = _edges(span[None], REACHES)
        near, counts = (
            np.unique(self._tokens[edges[0, 0] : edges[0, -1]]),
            np.zeros((vocabulary_size, len(REACHES)), "f"),
        )
        counts[near] = self._words.count(near, edges.repeat(len(near), axis=0))
        return np.arange(vocabulary_size, dtype=np.int32), _within(edges).repeat(vocabulary_size, axis=0), counts

    def evidence(self, spans: Ints, histories: Ints, words: Ints) -> Evidence:
        edges, keys = _edges(spans, REACHES[-1:]), _history_keys(histories)
        history_counts = [index.count(key, edges) for index, key in zip(self._histories, keys, strict=True)]
        ngram_counts = [
            one.count(key << _WORD_BITS | words, edges) for one, key in zip(self._ngrams, keys, strict=True)
        ]
        ids = histories.astype(np.int32), words.astype(np.int32)
        return Evidence(*ids, *self.word_counts(spans, words), np.hstack(history_counts), np.hstack(ngram_counts))
