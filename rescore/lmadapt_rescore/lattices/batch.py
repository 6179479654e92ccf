"""Many lattices as one graph in topological order, so that each array operation serves them all."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lmadapt_rescore.arrays import Floats, Ints, offsets_of, ranges
from lmadapt_rescore.errors import InputError, quoted
from lmadapt_rescore.lattices.lattice import MAX_DEPTH, Lattice
from lmadapt_rescore.symbols import EPSILON

_BATCH_ARCS = 100_000  # larger batches lose more to fresh memory than they save in calls
_ALIGNMENTS_PER_ARC = 64
_BATCH_LATTICES = 2_000


class LatticeBatch:
    """States are numbered lattice after lattice. Arcs are ordered by level, and each state's lie together.

    A state's level is the length of the longest path to it, so the arcs of a level depend on earlier levels only.
    """

    def __init__(self, lattices: Sequence[Lattice]) -> None:
        self.lattices = lattices
        sizes = np.array([len(lattice) for lattice in lattices])
        state_counts = np.array([lattice.states for lattice in lattices])
        state_offsets = offsets_of(state_counts)
        self.states = int(state_offsets[-1])
        self.starts, self.ends = state_offsets[:-1], state_offsets[1:] - 1  # of each lattice
        self.state_owners = np.repeat(np.arange(len(lattices)), state_counts)  # each state's lattice
        self.arc_offsets = offsets_of(sizes)

        shifts = np.repeat(self.starts, sizes)
        sources = np.concatenate([lattice.sources for lattice in lattices]) + shifts
        targets = np.concatenate([lattice.targets for lattice in lattices]) + shifts
        self.degrees = np.bincount(sources, minlength=self.states)  # how many arcs leave each state
        self.first_arcs = np.zeros(self.states, np.int64)
        self.state_levels = np.zeros(self.states, np.int32)
        self.levels: list[slice] = []  # of arcs
        self.origins = self._sort_into_levels(sources, targets)  # each arc's place in the lattices laid end to end
        self.sources, self.targets = sources[self.origins], targets[self.origins]
        self.ending = self.ends[self.state_owners[self.targets]] == self.targets  # whether an arc is a final weight
        self.words = self.column(lattice.words for lattice in lattices)
        self.graph = self.column(lattice.graph for lattice in lattices)
        self.acoustic = self.column(lattice.acoustic for lattice in lattices)

    def __len__(self) -> int:
        return len(self.lattices)

    def column(self, values: Iterable[NDArray[Any]]) -> NDArray[Any]:
        """Values for the arcs of each lattice, as one array in the batch's order."""
        return np.concatenate(list(values))[self.origins]

    def split(self, values: NDArray[Any]) -> list[NDArray[Any]]:
        """The reverse of `column`."""
        restored = np.empty_like(values)
        restored[self.origins] = values
        return [restored[start:stop] for start, stop in pairwise(self.arc_offsets.tolist())]

    def own_arcs(self, arcs: Ints) -> Ints:
        """The numbers that these arcs have in their own lattices."""
        return self.origins[arcs] - self.arc_offsets[self.state_owners[self.sources[arcs]]]

    def leaving(self, states: Ints) -> tuple[Ints, Ints]:
        """All arcs that leave `states`: for each, its place in `states`, and the arc."""
        degrees = self.degrees[states]
        return np.repeat(np.arange(len(states)), degrees), ranges(self.first_arcs[states], degrees)

    def costs(self, lm_weight: float, word_penalty: float = 0.0) -> Floats:
        """Each arc's cost as Kaldi's scoring has it: graph + acoustic / `lm_weight` + `word_penalty` a word."""
        costs = self.acoustic.astype(np.float64) / lm_weight + self.graph
        return costs + word_penalty * (self.words != EPSILON) if word_penalty else costs

    def forward(self, costs: Floats, plus: np.ufunc = np.minimum) -> Floats:
        """For each state, the least cost from the start; with `np.logaddexp`, that of all paths together."""
        return self._sweep(costs, plus, self.starts, self.levels, self.sources, self.targets)

    def backward(self, costs: Floats, plus: np.ufunc = np.minimum) -> Floats:
        """As `forward`, from each state to the end. It is infinite at the start of a lattice that has no path."""
        return self._sweep(costs, plus, self.ends, self.levels[::-1], self.targets, self.sources)

    def detours(self, costs: Floats, remaining: Floats) -> Floats:
        """How much more the best way on through each arc costs than that from its source. Dead ends get NaN or inf."""
        with np.errstate(invalid="ignore"):
            return remaining[self.targets] + costs - remaining[self.sources]

    def posteriors(self, costs: Floats) -> Floats:
        """For each arc, the probability that the path goes through it."""
        before, after = self.forward(costs, np.logaddexp), self.backward(costs, np.logaddexp)
        totals = np.nan_to_num(after[self.starts], posinf=0.0)[self.state_owners]
        return np.exp((totals - before)[self.sources] - costs - after[self.targets])

    def _sweep(self, costs: Floats, plus: np.ufunc, seeds: Ints, levels: list[slice], near: Ints, far: Ints) -> Floats:
        sign = -1.0 if plus is np.logaddexp else 1.0  # which adds log-probabilities, not costs
        totals = np.full(self.states, sign * np.inf)
        totals[seeds] = 0.0
        for arcs in levels:
            plus.at(totals, far[arcs], totals[near[arcs]] + sign * costs[arcs])
        return sign * totals

    def _sort_into_levels(self, sources: Ints, targets: Ints) -> Ints:
        by_source = np.argsort(sources, kind="stable")
        firsts = offsets_of(self.degrees)
        waiting = np.bincount(targets, minlength=self.states)
        stamps = np.empty(self.states, np.int64)
        order = np.empty(len(sources), np.int64)
        ready, done = np.flatnonzero(waiting == 0), 0
        while len(ready):
            if len(self.levels) > MAX_DEPTH:
                raise self._refusal(ready[0], f"has a path of over {MAX_DEPTH:,} arcs; decode shorter segments")
            degrees = self.degrees[ready]
            arcs = by_source[ranges(firsts[ready], degrees)]
            self.state_levels[ready] = len(self.levels)
            self.first_arcs[ready] = done + np.cumsum(degrees) - degrees
            self.levels.append(slice(done, done + len(arcs)))
            order[self.levels[-1]] = arcs
            done += len(arcs)
            reached = targets[arcs]
            np.subtract.at(waiting, reached, 1)
            ready = reached[waiting[reached] == 0]
            stamps[ready] = places = np.arange(len(ready))  # drops repeats without a sort
            ready = ready[stamps[ready] == places]
        if done < len(sources):
            raise self._refusal(np.flatnonzero(waiting)[0], "has a cycle; give lattices as a decoder writes them")
        return order

    def _refusal(self, state: int, fault: str) -> InputError:
        return InputError(f"the lattice of {quoted(self.lattices[self.state_owners[state]].key)} {fault}")


def batches(
    lattices: Iterable[Lattice], max_arcs: int = _BATCH_ARCS, max_lattices: int = _BATCH_LATTICES
) -> Iterator[LatticeBatch]:
    """Consecutive lattices in batches of bounded memory."""
    held: list[Lattice] = []
    size = 0
    for lattice in lattices:
        held.append(lattice)
        size += max(len(lattice), lattice.states, len(lattice.alignments) // _ALIGNMENTS_PER_ARC)
        if size >= max_arcs or len(held) >= max_lattices:
            yield LatticeBatch(held)
            held, size = [], 0
    if held:
        yield LatticeBatch(held)
