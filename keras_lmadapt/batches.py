"""The tf.data pipeline. Row i of each batch continues row i of the one before, so LSTM states can be carried."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from keras_lmadapt.corpus import Corpus
from keras_lmadapt.layers import TopicFeatures
from keras_lmadapt.topic_cache import TopicCache
from lmadapt_rescore.arrays import Ints, offsets_of, ranges, spans
from lmadapt_rescore.vocabulary import BOUNDARY
from lmadapt_rescore.windows import Windows

_BLOCK_TOKENS = 1 << 20  # laid out in memory at one time
_SENTENCE_TOPIC_BATCHES = 8  # share one call of the topic layer, as most sentences span two batches
_EVALUATION_LANES, _EVALUATION_STEPS = 32, 64
_ALL_LANES = slice(None)


@dataclass(frozen=True)
class Layout:
    """How text becomes training batches. The rates are for each sentence.

    Args:
        lanes: rows in a batch.
        steps: tokens in a row, which is how far gradients reach.
        restart_rate: how often the state and the topic window are emptied, as at the start of a recording.
        resegment_rate: how often sentences are joined, and how often split: speech is not cut at full stops.
    """

    lanes: int = 128
    steps: int = 20
    restart_rate: float = 0.0
    resegment_rate: float = 0.0


@dataclass(frozen=True)
class _Block:
    """Runs of tokens, each read from an empty state and padded to its `sizes`, then folded into `lanes` rows."""

    runs: Sequence[Ints]
    sizes: Ints
    lanes: int

    def groups(
        self, steps: int, topics: TopicFeatures | None, skip: int = 0, lanes: slice = _ALL_LANES
    ) -> Iterator[tuple[Any, ...]]:
        """Several batches at a time, with the distinct topic windows that they need."""
        starts, lengths = offsets_of(self.sizes)[:-1], np.array([len(run) for run in self.runs])
        targets = np.full(self.sizes.sum(), BOUNDARY, np.int32)
        weights = np.zeros(len(targets), np.float32)
        targets[filled := ranges(starts, lengths)], weights[filled] = np.concatenate(self.runs), 1
        words = np.roll(targets, 1)
        words[starts] = BOUNDARY
        run_starts = np.repeat(starts, self.sizes)
        # A window stops short of `targets[position]`, or of that whole sentence.
        stops = positions = np.arange(len(targets))
        if topics is None or not topics.per_word:
            stops = np.maximum.accumulate(positions * (words == BOUNDARY) * (weights > 0))
        windows = Windows(targets, topics.window if topics else 0)

        batches = positions.reshape(self.lanes, -1, steps)[lanes].swapaxes(0, 1)
        keeps_state = batches[:, :, 0] != run_starts[batches[:, :, 0]]
        keeps_state[0] = False
        together = 1 if topics and topics.per_word else _SENTENCE_TOPIC_BATCHES
        for first in range(skip, len(batches), together):
            at, keep = batches[first : first + together], keeps_state[first : first + together]
            distinct, window_rows = np.unique(stops[at], return_inverse=True)
            yield (
                words[at],
                targets[at],
                weights[at],
                keep,
                windows.between(run_starts[distinct], distinct),
                window_rows,
            )


def _dataset(
    groups: Callable[[], Iterator[tuple[Any, ...]]],
    lanes: int | None,
    steps: int,
    topics: TopicFeatures | None,
    cache: TopicCache | None = None,
) -> tf.data.Dataset:
    """Batches of `({"words", "topics", "keeps_state"}, targets, weights)`. Padding has weight 0."""

    def vectors_of(windows: Any) -> Any:
        if topics is None or cache is None:
            return tf.ones((tf.shape(windows)[0], 1)) if topics is None else topics(windows)
        known, missing = tf.numpy_function(cache.look_up, [windows], [tf.float32, tf.int64])
        missing = tf.reshape(missing, (-1,))
        windows = tf.gather(windows, missing)
        computed = topics(windows)
        with tf.control_dependencies([tf.numpy_function(cache.store, [windows, computed], [])]):
            return tf.tensor_scatter_nd_update(tf.reshape(known, (-1, topics.topics)), missing[:, None], computed)

    @tf.autograph.experimental.do_not_convert  # it has no control flow, and converting takes a while
    def add_topics(words: Any, targets: Any, weights: Any, keep: Any, windows: Any, window_rows: Any) -> Any:
        vectors = tf.gather(vectors_of(windows), window_rows)
        inputs = {"words": words, "topics": vectors, "keeps_state": tf.cast(keep, tf.float32)}
        return inputs, targets, weights

    ids = tf.TensorSpec((None, lanes, steps), tf.int32)
    weights, keep = tf.TensorSpec(ids.shape, tf.float32), tf.TensorSpec((None, lanes), tf.bool)
    signature = (ids, ids, weights, keep, tf.TensorSpec((None, None), tf.int32), ids)
    return tf.data.Dataset.from_generator(groups, output_signature=signature).map(add_topics).unbatch().prefetch(16)


def _round_up(sizes: Any, multiple: int) -> Any:
    return -(-sizes // multiple) * multiple


def _resegment(run: Ints, rate: float, rng: np.random.Generator) -> Ints:
    """Turn some boundaries into nothing and as many gaps between words into boundaries, so the length stays."""
    is_boundary = run == BOUNDARY
    joins = np.flatnonzero(is_boundary[:-1] & (rng.random(len(run) - 1) < rate))
    joined = np.delete(run, joins)
    gaps = 1 + np.flatnonzero((joined[:-1] != BOUNDARY) & (joined[1:] != BOUNDARY))
    return np.insert(joined, rng.choice(gaps, len(joins), replace=False), BOUNDARY) if len(gaps) > len(joins) else run


class Epoch:
    """One pass over a corpus, in an order that `seed` fixes. `len` gives its number of batches."""

    def __init__(self, corpus: Corpus, layout: Layout, seed: int | Sequence[int] = 0) -> None:
        self._corpus, self._layout = corpus, layout
        rng = np.random.default_rng(seed)
        restarts = np.flatnonzero(rng.random(corpus.document_offsets[-1]) < layout.restart_rate)
        self._offsets = corpus.sentence_offsets[corpus.pieces(np.union1d(restarts, corpus.cuts_every(_BLOCK_TOKENS)))]
        pieces = np.arange(len(self._offsets) - 1)
        if corpus.document_weights is not None:
            documents = corpus.sentence_offsets[corpus.document_offsets].searchsorted(self._offsets[:-1], "right") - 1
            pieces = pieces.repeat((corpus.document_weights[documents] + rng.random(len(pieces))).astype(int))
        order = rng.permutation(pieces)
        sizes = _round_up(np.diff(self._offsets)[order], layout.steps)
        self._blocks = []
        for span in spans(sizes, _BLOCK_TOKENS):
            block_sizes = sizes[span].copy()
            block_sizes[-1] += -block_sizes.sum() % (layout.lanes * layout.steps)
            self._blocks.append((order[span], block_sizes, rng.integers(2**31)))

    def _batches_in(self, sizes: Ints) -> int:
        return int(sizes.sum()) // (self._layout.lanes * self._layout.steps)

    def __len__(self) -> int:
        return sum(self._batches_in(sizes) for _, sizes, _ in self._blocks)

    def dataset(
        self,
        topics: TopicFeatures | None = None,
        skip: int = 0,
        lanes: slice = _ALL_LANES,
        cache: TopicCache | None = None,
    ) -> tf.data.Dataset:
        """The batches after the first `skip`, for `model.fit`.

        A row reads its own documents, so `lanes` picks a worker's shard of the text, and only that needs topics.
        """
        layout, offsets = self._layout, self._offsets

        def groups() -> Iterator[tuple[Any, ...]]:
            to_skip = skip
            for pieces, sizes, seed in self._blocks:
                if to_skip < self._batches_in(sizes):
                    rng = np.random.default_rng(seed)
                    runs = (self._corpus.tokens[offsets[piece] : offsets[piece + 1]] for piece in pieces)
                    block = _Block([_resegment(run, layout.resegment_rate, rng) for run in runs], sizes, layout.lanes)
                    yield from block.groups(layout.steps, topics, to_skip, lanes)
                to_skip = max(0, to_skip - self._batches_in(sizes))

        dataset = _dataset(groups, len(range(layout.lanes)[lanes]), layout.steps, topics, cache)
        return dataset.apply(tf.data.experimental.assert_cardinality(len(self) - skip))


def _evaluation_lanes(corpus: Corpus, max_tokens: int | None) -> Iterator[tuple[Ints, Ints]]:
    """The starts and stops of documents of like length, which are read side by side."""
    offsets = np.unique(np.minimum(corpus.sentence_offsets[corpus.document_offsets], max_tokens or len(corpus.tokens)))
    waiting = np.argsort(-np.diff(offsets), kind="stable")
    while len(waiting):
        sizes = _round_up(
            offsets[waiting[:_EVALUATION_LANES] + 1] - offsets[waiting[:_EVALUATION_LANES]], _EVALUATION_STEPS
        )
        chosen, waiting = np.split(waiting, [np.count_nonzero(2 * sizes > sizes[0])])
        yield offsets[chosen], offsets[chosen + 1]


def evaluation_dataset(corpus: Corpus, topics: TopicFeatures | None, max_tokens: int | None = None) -> tf.data.Dataset:
    """Every token once, or the first `max_tokens`. A document has a lane to itself, so it is read as a whole."""

    def groups() -> Iterator[tuple[Any, ...]]:
        for starts, stops in _evaluation_lanes(corpus, max_tokens):
            runs = [corpus.tokens[start:stop] for start, stop in zip(starts, stops, strict=True)]
            sizes = np.full(len(runs), _round_up(len(runs[0]), _EVALUATION_STEPS))
            yield from _Block(runs, sizes, len(runs)).groups(_EVALUATION_STEPS, topics)

    return _dataset(groups, None, _EVALUATION_STEPS, topics)


def evaluation_places(corpus: Corpus, max_tokens: int | None = None) -> Iterator[Ints]:
    """For each batch of `evaluation_dataset`, where in the corpus its targets are, without the padding."""
    for starts, stops in _evaluation_lanes(corpus, max_tokens):
        for step in range(0, stops[0] - starts[0], _EVALUATION_STEPS):
            yield ranges(starts + step, (stops - starts - step).clip(0, _EVALUATION_STEPS))
