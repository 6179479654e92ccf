"""One Kaldi lattice in OpenFst's binary form. After the header, every field is a whole number of 32-bit cells."""

import struct

import numpy as np

from lmadapt_rescore.arrays import Floats, Ints, offsets_of, ranges
from lmadapt_rescore.formats.automata import (
    LatticeFault,
    checked,
    joined_chains,
    split_into_frames,
    too_large,
    transition_ids,
)
from lmadapt_rescore.lattices.lattice import MAX_ARCS, MAX_BYTES, Lattice

MAGIC = struct.pack("<i", 0x7EB2FDD6)
_COUNTS = struct.Struct("<iiQqqq")  # version, flags, properties, start state, states, arcs
_VERSION, _PROPERTIES = 2, 3
_NOT_FINAL = np.float32(np.inf).view(np.int32)


def _opening(arc_type: bytes) -> bytes:
    return MAGIC + b"".join(struct.pack("<i", len(name)) + name for name in (b"vector", arc_type))


_OPENINGS = {  # by whether the kind is compact, and the cells in one cost
    (True, 1): _opening(b"compactlattice44"),
    (False, 1): _opening(b"lattice4"),
    (True, 2): _opening(b"compactlattice84"),
    (False, 2): _opening(b"lattice8"),
}


def parse_binary(key: str, data: memoryview) -> tuple[Lattice, int] | None:
    """The lattice at the start of `data` and its size in bytes, or None if `data` ends before it does."""
    if len(data) < len(_OPENINGS[False, 1]) + _COUNTS.size:
        return None
    kind = next((kind for kind, opening in _OPENINGS.items() if data[: len(opening)] == opening), None)
    if kind is None:
        raise LatticeFault("is damaged, or is an FST but no lattice", "give a decoder's lattices")
    compact, width = kind
    header = len(_OPENINGS[kind]) + _COUNTS.size
    if len(data) < header:
        return None
    version, flags, _, start, states, _ = _COUNTS.unpack_from(data, len(_OPENINGS[kind]))
    if version != _VERSION or flags or not -1 <= start < states:
        raise LatticeFault("has a damaged header")
    if states > MAX_ARCS:
        raise too_large()
    body = data[header : header + (len(data) - header) // 4 * 4]
    if not (records := _find_records(body.cast("I"), states, compact, 2 * width)):
        return None
    finals, arcs, size = records
    if start < 0:
        return Lattice.empty(key), header + 4 * size

    cells = np.frombuffer(body, "<i4", size)
    degrees = cells[finals + 2 * width + (1 + cells[finals + 2 * width] if compact else 0)]
    ending = np.flatnonzero(_costs(cells, finals, width) != np.inf)
    weights = np.concatenate([arcs + 2, finals[ending]])
    words, targets = np.zeros(len(weights), np.int32), np.full(len(weights), states, np.int32)
    words[: len(arcs)] = cells[arcs + 1]
    after = weights + 2 * width
    if compact:
        frames, starts = cells[after], after + 1
        after = starts + frames
    else:
        frames, starts = np.zeros(len(weights), np.int32), weights - 2
        frames[: len(arcs)] = cells[arcs] != 0
    targets[: len(arcs)] = cells[after[: len(arcs)]]
    if targets[: len(arcs)].view(np.uint32).max(initial=0) >= states:
        raise LatticeFault("is damaged: an arc leads to a state that does not exist")
    sources = np.concatenate([np.repeat(np.arange(states), degrees), ending], dtype=np.int32)
    graph, acoustic = _costs(cells, weights, width), _costs(cells, weights + width, width)
    # Alignments, which are most of the bytes, stay where they are among the other cells.
    lattice = checked(Lattice(key, states + 1, sources, targets, words, graph, acoustic, frames, starts, cells), start)
    return lattice if compact else joined_chains(lattice), header + 4 * size


def _find_records(cells: memoryview, states: int, compact: bool, weight: int) -> tuple[Ints, Ints, int] | None:
    """Where each state and each arc starts, and where the last ends.

    A record's place follows from the length of the one before, and hopping from one to the next is quicker than any
    array operation over the alignments between them. Cells are unsigned, so that damage cannot lead backwards.
    """
    finals: list[int] = []
    arcs: list[int] = []
    state_size, arc_size = weight + 2 + compact, weight + 3 + compact
    final_lengths, arc_lengths = cells[weight:], cells[weight + 2 :]  # as seen from the start of a record
    at = 0
    try:
        for _ in range(states):
            finals.append(at)
            at += state_size + final_lengths[at] if compact else state_size
            count = cells[at - 2]
            if cells[at - 1] or count > MAX_ARCS:
                raise too_large()
            if compact:
                while count:
                    arcs.append(at)
                    at += arc_size + arc_lengths[at]
                    count -= 1
            else:
                arcs.extend(range(at, min(at := at + count * arc_size, len(cells)), arc_size))
    except IndexError:
        at = max(at, len(cells) + 1)
    if 4 * at > MAX_BYTES or len(arcs) > MAX_ARCS:
        raise too_large()
    if at > len(cells):
        return None
    return np.fromiter(finals, np.int64, len(finals)), np.fromiter(arcs, np.int64, len(arcs)), at


def _costs(cells: Ints, places: Ints, width: int) -> Floats:
    if width == 1:
        return cells[places].view("<f4")
    with np.errstate(over="ignore", invalid="ignore"):
        return cells[places[:, None] + np.arange(2)].view("<f8")[:, 0].astype(np.float32)


def format_binary(lattice: Lattice, compact: bool = True) -> bytes:
    if not compact:
        lattice = split_into_frames(lattice)
    states = lattice.end if len(lattice) else 0
    ending = lattice.targets == lattice.end
    order = np.lexsort((~ending, lattice.sources))  # a state's final weight comes before its arcs
    lattice = lattice.rewired(order, lattice.states, lattice.sources[order], lattice.targets[order])
    ending = ending[order]
    arcs = ~ending
    ids = lattice.alignment_lengths * compact
    weight_size = 2 + compact
    arc_size, state_size = weight_size + 3, weight_size + 2

    sizes = ids + arc_size * arcs  # what each adds to the cells that every state has
    weights = np.cumsum(sizes) - sizes + state_size * lattice.sources + (state_size + 2) * arcs
    state_offsets = offsets_of(state_size + np.bincount(lattice.sources, sizes, states).astype(np.int64))
    degrees = np.bincount(lattice.sources[arcs], minlength=states)
    final_ids = np.zeros(states, np.int64)
    final_ids[lattice.sources[ending]] = ids[ending]

    cells = np.zeros(state_offsets[-1], "<i4")
    cells[state_offsets[:-1]] = cells[state_offsets[:-1] + 1] = _NOT_FINAL
    cells[state_offsets[:-1] + weight_size + final_ids] = degrees
    cells.view("<f4")[weights] = lattice.graph
    cells.view("<f4")[weights + 1] = lattice.acoustic
    cells[weights[arcs] - 2] = (lattice.words if compact else transition_ids(lattice))[arcs]
    cells[weights[arcs] - 1] = lattice.words[arcs]
    cells[(weights + weight_size + ids)[arcs]] = lattice.targets[arcs]
    if compact:
        cells[weights + 2] = ids
        places = ranges(weights + 3, ids)
        cells[places] = lattice.alignments[places + np.repeat(lattice.alignment_starts - weights - 3, ids)]
    counts = _COUNTS.pack(_VERSION, 0, _PROPERTIES, 0 if states else -1, states, 0)
    return b"".join([_OPENINGS[compact, 1], counts, cells.data])
