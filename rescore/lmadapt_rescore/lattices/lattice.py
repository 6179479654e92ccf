"""The one lattice type that every input format becomes."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from lmadapt_rescore.arrays import Floats, Ints, offsets_of, ranges

MAX_ARCS = 2_000_000  # of one lattice, and so is each limit below
MAX_BYTES = 256 << 20
MAX_DEPTH = 100_000  # arcs on the longest path


@dataclass(frozen=True)
class Lattice:
    """An utterance's word graph, one array entry an arc. Costs are negated natural logs.

    Paths run from state 0 to the last state, `end`. The arcs into `end` stand for final weights: they have no word,
    and a state has at most one. States and arcs are otherwise in any order, and there may be no path at all.
    """

    key: str
    states: int
    sources: Ints
    targets: Ints
    words: Ints  # ids in the input's `SymbolTable`, or `EPSILON`
    graph: Floats  # the whole graph cost, the old LM's included
    acoustic: Floats  # unscaled
    frames: Ints  # how long the arc lasts
    # An arc's transition ids are `frames` entries of `alignments`, which arcs may share and need not use up.
    alignment_starts: Ints
    alignments: Ints = field(repr=False)  # empty if the input has none

    def __len__(self) -> int:
        return len(self.words)

    @property
    def end(self) -> int:
        return self.states - 1

    @property
    def alignment_lengths(self) -> Ints:
        return self.frames if len(self.alignments) else np.zeros_like(self.frames)

    @classmethod
    def empty(cls, key: str) -> Self:
        ints, floats = np.zeros(0, np.int32), np.zeros(0, np.float32)
        return cls(key, 2, ints, ints, ints, floats, floats, ints, ints, ints)

    def rewired(self, arcs: Ints, states: int, sources: Ints, targets: Ints) -> Self:
        """A lattice of copies of `arcs`, which may repeat, joined up in a new way."""
        copied = self.words[arcs], self.graph[arcs], self.acoustic[arcs], self.frames[arcs], self.alignment_starts[arcs]
        return type(self)(self.key, states, sources, targets, *copied, self.alignments)

    def packed(self) -> Self:
        """The same lattice with just its own alignments, end to end in the order of its arcs."""
        lengths = self.alignment_lengths
        alignments = self.alignments[ranges(self.alignment_starts, lengths)]
        if alignments.min(initial=0) >= 0:  # most systems' ids fit in half the space
            alignments = alignments.astype(np.min_scalar_type(alignments.max(initial=0)))
        return replace(self, alignment_starts=offsets_of(lengths)[:-1], alignments=alignments)
