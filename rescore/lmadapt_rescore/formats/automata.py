"""From the arcs that a file lists to a `Lattice`, and between Kaldi's two kinds of lattice."""

from dataclasses import replace

import numpy as np

from lmadapt_rescore.arrays import Ints, offsets_of, ranges, row_sums
from lmadapt_rescore.lattices.lattice import MAX_ARCS, MAX_BYTES, Lattice
from lmadapt_rescore.symbols import EPSILON


class LatticeFault(Exception):
    """What is wrong with a lattice, and the remedy. The reader of the archive adds the file and the utterance."""

    def __init__(self, fault: str, remedy: str = "copy or make it again", row: int | None = None) -> None:
        super().__init__(f"{fault}; {remedy}")
        self.row = row  # of a text lattice, from 1


def too_large() -> LatticeFault:
    fault = f"is damaged or has over {MAX_ARCS:,} arcs or {MAX_BYTES >> 20} MB"
    return LatticeFault(fault, "make it smaller with lattice-prune")


def checked(lattice: Lattice, start: int) -> Lattice:
    """The lattice with `start` as its state 0, and without arcs of infinite cost, which is how Kaldi says "none"."""
    if len(lattice) > MAX_ARCS:
        raise too_large()
    if not (np.minimum(lattice.graph, lattice.acoustic) > -np.inf).all():
        raise LatticeFault("has a cost that is NaN or minus infinity", "decode it again")
    possible = np.maximum(lattice.graph, lattice.acoustic) < np.inf
    if not possible.all():
        arcs = np.flatnonzero(possible)
        lattice = lattice.rewired(arcs, lattice.states, lattice.sources[arcs], lattice.targets[arcs])
    if start:
        numbers = np.arange(lattice.states, dtype=np.int32)
        numbers[[0, start]] = start, 0
        lattice = replace(lattice, sources=numbers[lattice.sources], targets=numbers[lattice.targets])
    return lattice


def joined_chains(lattice: Lattice) -> Lattice:
    """One arc for each run of arcs that has no branch and no later word. Kaldi's `Lattice` kind has an arc a frame."""
    sources, targets = lattice.sources, lattice.targets
    entering, leaving = (np.bincount(states, minlength=lattice.states) for states in (targets, sources))
    follows = (entering == 1)[sources] & (leaving == 1)[sources] & (lattice.words == EPSILON)
    follows &= (sources != 0) & (targets != lattice.end)
    arc_into = np.zeros(lattice.states, np.int64)
    arc_into[targets] = np.arange(len(lattice))
    heads, places = np.where(follows, arc_into[sources], np.arange(len(lattice))), follows.astype(np.int64)
    for _ in range(len(lattice).bit_length()):  # each round doubles the distance covered
        if not follows[heads].any():
            break
        heads, places = heads[heads], places + places[heads]
    if follows[heads].any():
        return lattice  # a cycle, which `LatticeBatch` reports

    order = np.lexsort((places, heads))
    firsts = np.flatnonzero(~follows)
    lengths = np.bincount(heads, minlength=len(lattice))[firsts]
    kept = np.ones(lattice.states, bool)
    kept[sources[follows]] = False
    numbers = np.cumsum(kept, dtype=np.int32) - 1
    frames = row_sums(lattice.frames[order], lengths).astype(np.int32)
    return Lattice(
        lattice.key,
        int(kept.sum()),
        numbers[sources[firsts]],
        numbers[targets[order[np.cumsum(lengths) - 1]]],
        lattice.words[firsts],
        row_sums(lattice.graph[order], lengths).astype(np.float32),
        row_sums(lattice.acoustic[order], lengths).astype(np.float32),
        frames,
        offsets_of(frames)[:-1],
        lattice.alignments[ranges(lattice.alignment_starts[order], lattice.frames[order])],
    )


def split_into_frames(lattice: Lattice) -> Lattice:
    """The reverse of `joined_chains`: at most one transition id on an arc, and none on a final weight."""
    ids = lattice.alignment_lengths
    lengths = np.maximum(ids + (lattice.targets == lattice.end), 1)
    arcs, places = np.repeat(np.arange(len(lattice)), lengths), ranges(np.zeros_like(lengths), lengths)
    first, last = places == 0, places == lengths[arcs] - 1
    new_states = lattice.end - 1 + np.cumsum(~first)  # the one before each arc that is not a first
    end = lattice.end + int((~first).sum())
    old_targets = np.where(lattice.targets == lattice.end, end, lattice.targets)[arcs]
    sources, targets = np.where(first, lattice.sources[arcs], new_states), np.where(last, old_targets, new_states + 1)
    split = lattice.rewired(arcs, end + 1, sources, targets)
    return replace(
        split,
        words=split.words * first,
        graph=split.graph * first,
        acoustic=split.acoustic * first,
        frames=(places < ids[arcs]).astype(np.int32),
        alignment_starts=split.alignment_starts + places,
    )


def transition_ids(lattice: Lattice) -> Ints:
    """The one transition id, or 0, of each arc from `split_into_frames`."""
    ids = np.zeros(len(lattice), np.int32)
    ids[lattice.frames > 0] = lattice.packed().alignments
    return ids
