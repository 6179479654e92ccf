"""Scoring many sentences at once, each shared prefix only once."""

from collections.abc import Iterator
from itertools import pairwise, starmap

import numpy as np

from lmadapt_rescore.arrays import Floats, Ints, offsets_of, ranges, row_sums
from lmadapt_rescore.scoring.scorer import Level, Scorer, States
from lmadapt_rescore.vocabulary import BOUNDARY, SKIPPED

_CELLS_PER_ROW = 1024  # bounds a trie's padded table of sentences
_ORDINARY_LENGTH = 256
_PADDING = -1


def token_costs(scorer: Scorer, starts: States, start_rows: Ints, words: Ints, lengths: Ints) -> Floats:
    """The cost of each word and then of `</s>`, for sentence after sentence.

    `words` holds the model's ids of all sentences end to end; one that is `SKIPPED` costs 0. Sentence i begins in
    row `start_rows[i]` of `starts`, which has read `<s>`.
    """
    tokens = np.insert(words, offsets_of(lengths)[1:], BOUNDARY)
    scored = tokens != SKIPPED
    sizes = row_sums(scored, lengths + 1)
    places, offsets = np.flatnonzero(scored), offsets_of(sizes)
    costs = np.zeros(len(tokens), np.float32)
    for batch in _batches(sizes, scorer.max_rows):
        chosen = places[ranges(offsets[batch], sizes[batch])]
        costs[chosen] = _score_trie(scorer, starts, start_rows[batch], tokens[chosen], sizes[batch])
    return costs


def _batches(sizes: Ints, max_rows: int) -> Iterator[Ints]:
    """Neighbours stay together, since they share prefixes; but a very long sentence is not padded among short ones."""
    widths = 2 ** np.ceil(np.log2(np.maximum(sizes, _ORDINARY_LENGTH))).astype(int)
    for width in np.unique(widths):
        members = np.flatnonzero(widths == width)
        rows = np.clip(max_rows * _CELLS_PER_ROW // width, 1, max_rows)
        yield from np.array_split(members, -(-len(members) // rows))


def _score_trie(scorer: Scorer, starts: States, start_rows: Ints, tokens: Ints, sizes: Ints) -> Floats:
    table = np.full((len(sizes), 1 + sizes.max()), _PADDING, np.int32)
    table[:, 0] = start_rows
    filled = np.arange(sizes.max()) < sizes[:, None]
    table[:, 1:][filled] = tokens
    # Sorted as strings of bytes, sentences with a prefix in common are neighbours. A token then makes a new node
    # wherever it, or anything before it, differs from the sentence above.
    order = np.argsort(table.view(np.dtype((np.void, table.strides[0])))[:, 0], kind="stable")
    levels = np.ascontiguousarray(table[order].T)
    is_new = np.ones(levels.shape, bool)
    np.logical_or.accumulate(levels[:, 1:] != levels[:, :-1], out=is_new[:, 1:])
    is_new &= levels != _PADDING
    # A node that goes on gets a row in its level's states.
    state_rows = np.cumsum(is_new & (levels != BOUNDARY), axis=1, dtype=np.int32) - 1
    state_rows[0] = levels[0]
    is_new = is_new[1:]
    words, parents = levels[1:][is_new], state_rows[:-1][is_new]

    scorer.prepare(words)
    costs = scorer.level_costs(_walk(scorer, starts, parents, words, is_new.sum(axis=1)))
    earlier = np.vstack([np.full((2, len(sizes)), BOUNDARY, np.int32), levels[1:-1]])
    histories = np.column_stack([earlier[1:][is_new], earlier[:-1][is_new]])
    costs = scorer.adapt(costs, starts, np.broadcast_to(levels[0], is_new.shape)[is_new], histories, words)

    nodes = np.cumsum(is_new, dtype=np.int32).reshape(is_new.shape) - 1
    return costs[nodes.T[np.argsort(order)][filled]]


def _walk(scorer: Scorer, states: States, parents: Ints, words: Ints, widths: Ints) -> Iterator[Level]:
    for level in starmap(slice, pairwise(offsets_of(widths).tolist())):
        yield states, parents[level], words[level]
        if (goes_on := words[level] != BOUNDARY).any():
            states = scorer.advance(states, parents[level][goes_on], words[level][goes_on])
