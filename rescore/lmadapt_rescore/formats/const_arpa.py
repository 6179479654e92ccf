"""Kaldi's G.carpa: a trie of n-grams in one array of 32-bit integers."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from lmadapt_rescore.arrays import Ints, ranges
from lmadapt_rescore.errors import InputError
from lmadapt_rescore.formats.binary import Cursor
from lmadapt_rescore.ngram.automaton import END, MAX_COST, MAX_LABEL, MAX_ORDER, Automaton, Ngrams, arc_keys, build

MAGIC = b"\0B"
_STATE_INTS = 3  # log-probability, back-off, number of children; then a word and an info for each child


def parse(data: bytes, words: Mapping[str, int], path: Path) -> Automaton:
    if not data.startswith(MAGIC + b"<ConstArpaLm> "):
        raise InputError("is not a G.carpa, or has the untagged layout; make one with arpa-to-const-arpa", path)
    cursor = Cursor(data, "G.carpa", path)

    def after(tags: bytes, layout: str) -> tuple[int, ...]:
        cursor.require(cursor.take(len(tags)) == tags, f"{tags.split()[-1].decode()} is missing")
        return cursor.unpack(layout)

    start_label, end_label, _unknown, order = after(MAGIC + b"<ConstArpaLm> <LmInfo> ", "xi" * 4)
    ints = cursor.array("<i4", *after(b"</LmInfo> <LmStates> ", "xq"))
    unigrams = cursor.array("<i8", *after(b"</LmStates> <LmUnigram> ", "xi"))
    overflow = cursor.array("<i8", *after(b"</LmUnigram> <LmOverflow> ", "xi"))
    after(b"</LmOverflow> </ConstArpaLm> ", "")
    cursor.require(0 < order <= MAX_ORDER and unigrams.any(), "its order is out of range")
    if (words.get("<s>", start_label), words.get("</s>", end_label)) != (start_label, end_label):
        raise InputError("numbers <s> and </s> unlike words.txt; give the words.txt that it was built with", path)

    orders = []
    labels = np.flatnonzero(unigrams)
    histories, infos = np.zeros(len(labels), np.int32), np.ones(len(labels), np.int32)
    places = unigrams[labels] - 1
    unread = len(ints)  # a damaged file must not make us read any part twice
    for _ in range(order):
        # An odd info points to a state, one of `places`. An even one is a leaf's log-probability.
        inner = np.flatnonzero(infos & 1)
        cursor.require(((places >= 0) & (places <= len(ints) - _STATE_INTS)).all(), "a state is out of range")
        infos[inner] = ints[places]
        backoffs = np.zeros(len(infos), np.float32)
        backoffs[inner] = ints[places + 1].view("<f4")
        cursor.require(((labels > 0) & (labels <= MAX_LABEL)).all(), "a word id is out of range")
        labels[labels == end_label] = END
        ngrams = Ngrams(histories, labels, -infos.view("<f4"), -backoffs)
        cursor.require(all((costs > -MAX_COST).all() for costs in ngrams[2:]), "a cost is not a number")
        ngrams, rows = ngrams.sorted()
        cursor.require(np.diff(arc_keys(ngrams.histories, ngrams.labels)).all(), "an n-gram is repeated")
        orders.append(ngrams)

        counts = ints[places + 2].astype(np.int64)
        unread -= _STATE_INTS * len(places) + 2 * counts.sum()
        ends = places + _STATE_INTS + 2 * counts
        cursor.require(unread >= 0 and ((counts >= 0) & (ends <= len(ints))).all(), "states overlap")
        new_rows = np.empty(len(rows), np.int32)
        new_rows[rows] = np.arange(len(rows))
        histories = np.repeat(new_rows[inner], counts)
        labels, infos = ints[ranges(places + _STATE_INTS, 2 * counts)].reshape(-1, 2).T.copy()
        is_inner = infos & 1 == 1
        places = _child_places(np.repeat(places, counts)[is_inner], infos[is_inner], overflow, cursor)
    return build(orders, start_label & MAX_LABEL)


def skip_dead_ends(automaton: Automaton) -> None:
    """Leave a history that no n-gram continues without paying its back-off weight, as Kaldi does with a G.carpa."""
    states = np.arange(len(automaton.backoff_targets))
    has_arcs = np.diff(np.searchsorted(automaton.keys, arc_keys(states, 0)), append=len(automaton.keys)) > 0
    for _ in range(automaton.depth):
        states = np.where(has_arcs[states], states, automaton.backoff_targets[states])
    automaton.targets = states.astype(np.int32)[automaton.targets]


def _child_places(parents: Ints, infos: Ints, overflow: Ints, cursor: Cursor) -> Ints:
    """An info is twice the distance from the parent, plus 1; or, if that is too far, a row of `overflow`, negated."""
    halves = np.abs(infos.astype(np.int64)) // 2
    is_far = infos <= 1
    cursor.require((halves[is_far] < len(overflow)).all(), "a state is out of range")
    places = parents + halves
    places[is_far] = overflow[halves[is_far]] - 1
    return places
