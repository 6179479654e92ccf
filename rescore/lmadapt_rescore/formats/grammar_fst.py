"""Kaldi's G.fst: an OpenFst vector FST of standard arcs, with one back-off arc out of each history."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from lmadapt_rescore.arrays import Ints
from lmadapt_rescore.errors import InputError, quoted
from lmadapt_rescore.formats.binary import Cursor
from lmadapt_rescore.ngram.automaton import END, MAX_COST, MAX_LABEL, MAX_ORDER, SINK, Automaton, arc_keys

MAGIC = b"\xd6\xfd\xb2\x7e"
_STATE_INTS = 3  # final cost, 64-bit arc count
_ARC_INTS = 4  # input label, output label, cost, target


def parse(data: bytes, words: Mapping[str, int], path: Path) -> Automaton:
    cursor = Cursor(data, "G.fst", path)
    start, state_count = _read_header(cursor, path)
    ints = cursor.array("<i4", len(cursor) // 4)
    heads = _find_states(ints, state_count, cursor)
    is_arc = np.ones(len(ints), bool)
    is_arc[heads[:, None] + np.arange(_STATE_INTS)] = False
    _, labels, costs, targets = ints[is_arc].reshape(-1, _ARC_INTS).T
    costs, finals = costs.view("<f4"), ints[heads].view("<f4")
    cursor.require(0 <= start < len(heads) and len(labels), "it is empty")
    cursor.require(targets.view("<u4").max() < len(heads), "an arc leads to no state")
    cursor.require(labels.view("<u4").max() <= MAX_LABEL, "a word id is out of range")
    cursor.require(costs.min() > -MAX_COST and finals.min() > -MAX_COST, "a cost is not a number")
    states = np.arange(1, len(heads) + 1, dtype=np.int32)  # 0 is the sink
    sources, targets, start = np.repeat(states, ints[heads + 1]), targets + 1, start + 1

    backs_off = (labels == 0) | (labels == words.get("#0", 0))
    backoff_arcs = np.flatnonzero(backs_off)
    backoff_costs = np.full(len(states) + 1, np.inf, np.float32)
    backoff_targets = np.full(len(states) + 1, SINK, np.int32)
    backing = sources[backoff_arcs]
    backoff_costs[backing], backoff_targets[backing] = costs[backoff_arcs], targets[backoff_arcs]

    # Without --disambig-symbol, arpa2fst leaves the sentence boundaries on arcs.
    ending = np.flatnonzero(labels == words.get("</s>", -1))
    finals[sources[ending] - 1] = costs[ending] + finals[targets[ending] - 1]
    opening = (labels == words.get("<s>", -1)) & (sources == start)
    if opening.any():
        start = targets[opening][0]

    is_word, is_final = ~backs_off, finals < np.inf
    keys = np.concatenate([arc_keys(sources, labels)[is_word], arc_keys(states[is_final], END)])
    order = np.argsort(keys, kind="stable")  # two sorted runs, as a rule, so this is one merge
    automaton = Automaton(
        int(start),
        keys[order],
        np.concatenate([costs[is_word], finals[is_final]])[order],
        np.concatenate([targets[is_word], np.full(is_final.sum(), SINK, np.int32)])[order],
        backoff_costs,
        backoff_targets,
    )
    cursor.require(is_final.any(), "no state is final")
    if not (np.diff(backing).all() and np.diff(automaton.keys).all()) or automaton.depth > MAX_ORDER:
        fault = "a state has two arcs for one word or for back-off, or back-off never ends"
        raise InputError(f"is not a back-off n-gram model ({fault}); give the ARPA file it was made from", path)
    return automaton


def _read_header(cursor: Cursor, path: Path) -> tuple[int, int]:
    """The start state and the number of states, which is −1 if the writer did not know it."""

    def string() -> str:
        return str(cursor.take(*cursor.unpack("i")), "utf-8", "replace")

    cursor.take(len(MAGIC))
    if (types := f"{string()} {string()}") != "vector standard":
        message = f"is an FST of type {quoted(types)}, not 'vector standard'"
        raise InputError(f"{message}; give a G.fst, after `fstconvert --fst_type=vector` if need be", path)
    _version, flags, _properties, start, state_count, _arc_count = cursor.unpack("iiQqqq")
    for _ in range((flags & 3).bit_count()):  # symbol tables; like Kaldi, we go by words.txt
        cursor.unpack("i")
        string()
        for _ in range(cursor.unpack("qq")[1]):
            string()
            cursor.unpack("q")
    return start, state_count


def _find_states(ints: Ints, state_count: int, cursor: Cursor) -> Ints:
    """Where each state starts. Each depends on the one before, so this is the one loop in Python."""
    counts = ints[1:].view(np.uint32).data.cast("B").cast("I")
    heads = []
    place, end = 0, len(counts)
    while place < end:
        heads.append(place)
        place += _STATE_INTS + _ARC_INTS * counts[place]
    cursor.require(place == len(ints) and state_count in (len(heads), -1), "it is cut off")
    return np.array(heads, np.int64)
