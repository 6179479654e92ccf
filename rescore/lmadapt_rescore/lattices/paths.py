"""The best path and the N best distinct word sequences of each lattice in a batch."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from lmadapt_rescore.arrays import HASH_FACTOR, Floats, Ints, offsets_of, ranges, row_sums
from lmadapt_rescore.lattices.batch import LatticeBatch
from lmadapt_rescore.lattices.lattice import Lattice
from lmadapt_rescore.lattices.tokens import Columns, best_of_each, ranks_within, scrambled
from lmadapt_rescore.nbest.lists import NBestList
from lmadapt_rescore.symbols import EPSILON


@dataclass(frozen=True)
class Paths:
    """Paths through a batch: lattice after lattice, and each lattice's best first."""

    batch: LatticeBatch
    counts: Ints  # paths of each lattice
    lengths: Ints  # arcs of each path
    arcs: Ints  # all paths end to end

    def words(self) -> tuple[Ints, Ints]:
        """The words of all paths end to end, without epsilons, and how many each path has."""
        words = self.batch.words[self.arcs]
        return words[words != EPSILON], row_sums(words != EPSILON, self.lengths)

    def lattice_words(self) -> list[Ints]:
        """The words of each lattice's one path, or none."""
        words, lengths = self.words()
        return np.split(words, offsets_of(row_sums(lengths, self.counts))[1:-1])

    def take(self, paths: Ints) -> Paths:
        """Those with these numbers, which must ascend."""
        owners = np.repeat(np.arange(len(self.batch)), self.counts)[paths]
        arcs = self.arcs[ranges(offsets_of(self.lengths)[paths], self.lengths[paths])]
        return Paths(self.batch, np.bincount(owners, minlength=len(self.batch)), self.lengths[paths], arcs)

    def sums(self, arc_values: Floats) -> Floats:
        return row_sums(arc_values[self.arcs], self.lengths)

    def nbest_lists(self, old_lm: Floats) -> list[NBestList]:
        """One list for each lattice, given the old LM's cost of each path."""
        words, lengths = self.words()
        acoustic, graph = self.sums(self.batch.acoustic), self.sums(self.batch.graph)
        word_offsets = offsets_of(lengths)
        return [
            NBestList(
                lattice.key,
                np.arange(1, stop - start + 1),
                lengths[start:stop],
                words[word_offsets[start] : word_offsets[stop]],
                *(costs[start:stop] for costs in (acoustic, graph, old_lm)),
            )
            for lattice, (start, stop) in zip(self.batch.lattices, pairwise(offsets_of(self.counts)), strict=True)
        ]

    def lattices(self) -> list[Lattice]:
        """For each lattice, one of its paths side by side: they share only the start and the end."""
        arcs, offsets = self.batch.own_arcs(self.arcs), offsets_of(self.lengths)
        lattices = []
        for lattice, (first, last) in zip(self.batch.lattices, pairwise(offsets_of(self.counts)), strict=True):
            own = arcs[offsets[first] : offsets[last]]
            opens = np.zeros(len(own), bool)
            opens[offsets[first:last] - offsets[first]] = True
            closes = np.roll(opens, -1)
            inner = np.cumsum(~closes, dtype=np.int32)  # the state after each arc that is not a path's last
            end = int(inner.max(initial=0)) + 1
            sources, targets = np.where(opens, 0, np.roll(inner, 1)), np.where(closes, end, inner)
            lattices.append(lattice.rewired(own, end + 1, sources, targets))
        return lattices


def best_paths(batch: LatticeBatch, costs: Floats) -> Paths:
    """One path for each lattice that has any."""
    remaining, best_arcs = _best_arcs(batch, costs)
    counts = np.isfinite(remaining[batch.starts]).astype(np.int64)
    following = best_arcs[batch.targets]
    return Paths(batch, counts, *_follow(best_arcs[batch.starts[counts > 0]], following))


def _best_arcs(batch: LatticeBatch, costs: Floats) -> tuple[Floats, Ints]:
    """For each state, the least cost to the end, and the first arc on that way or else −1."""
    remaining = batch.backward(costs)
    tight = np.flatnonzero(batch.detours(costs, remaining) == 0)[::-1]
    best_arcs = np.full(batch.states, -1)
    best_arcs[batch.sources[tight]] = tight
    return remaining, best_arcs


def _follow(heads: Ints, links: Ints) -> tuple[Ints, Ints]:
    """The lengths and the members of the chains that go from `heads` along `links` until −1."""
    chains, steps = np.arange(len(heads)), []
    lengths = np.zeros(len(heads), np.int64)
    while len(heads):
        steps.append((chains, heads))
        lengths[chains] += 1
        heads = links[heads]
        chains, heads = chains[heads >= 0], heads[heads >= 0]
    offsets = offsets_of(lengths)
    members = np.empty(offsets[-1], np.int64)
    for step, (chains, heads) in enumerate(steps):
        members[offsets[chains] + step] = heads
    return lengths, members


@dataclass
class _Prefixes(Columns):
    """Paths from the start."""

    states: Ints
    totals: Floats  # the cost with the best way on to the end
    hashes: Ints  # of the words so far
    arcs: Ints  # the last one
    parents: Ints  # the rest, as its place among the prefixes that were extended


class _NBestSearch:
    """Extends prefixes level by level. Each knows its best completion, so all but a lattice's N best can be dropped.

    Word sequences are told apart by 64-bit hashes.
    """

    def __init__(self, batch: LatticeBatch, costs: Floats, count: int) -> None:
        self._batch, self._count = batch, count
        remaining, best_arcs = _best_arcs(batch, costs)
        self._best_totals = remaining[batch.starts]
        self._detours = batch.detours(costs, remaining)
        self._limits = np.full(len(batch), np.finfo(np.float64).max)
        spoken = batch.words != EPSILON
        self._factors, self._terms = np.where(spoken, HASH_FACTOR, 1), scrambled(batch.words) * spoken
        # A prefix's hash h becomes h × factor + term by its best completion.
        self._tail_factors, self._tail_terms = np.ones(batch.states, np.int64), np.zeros(batch.states, np.int64)
        best_arcs = np.sort(best_arcs[best_arcs >= 0])
        cuts = np.searchsorted(best_arcs, [level.start for level in batch.levels])
        for arcs in reversed(np.split(best_arcs, cuts[1:])):
            sources, targets = batch.sources[arcs], batch.targets[arcs]
            self._tail_factors[sources] = self._factors[arcs] * self._tail_factors[targets]
            self._tail_terms[sources] = self._terms[arcs] * self._tail_factors[targets] + self._tail_terms[targets]

    def run(self) -> Paths:
        batch = self._batch
        live = np.isfinite(self._best_totals)
        nothing = np.full(live.sum(), -1)
        waiting = _Prefixes(batch.starts[live], self._best_totals[live], nothing * 0, nothing, nothing)
        levels = batch.state_levels.copy()
        levels[batch.ends] = -1  # whole paths wait to the last, so that they count towards the N
        arcs, parents, extended = [], [], 0
        for level in range(len(batch.levels)):
            due = levels[waiting.states] == level
            prefixes = waiting[np.flatnonzero(due)]
            prefixes = prefixes[best_of_each(scrambled(prefixes.hashes) + prefixes.states, prefixes.totals)[0]]
            arcs.append(prefixes.arcs)
            parents.append(prefixes.parents)
            waiting = self._thinned(_Prefixes.join([waiting[np.flatnonzero(~due)], self._extend(prefixes, extended)]))
            extended += len(prefixes)

        whole = waiting[self._best_distinct(waiting)]
        links = np.concatenate([*parents, whole.parents])
        lengths, members = _follow(extended + np.arange(len(whole)), links)
        # Chains run backwards and end in a start, which has no arc.
        backwards = np.concatenate([*arcs, whole.arcs])[members]
        places = -ranges(2 - np.cumsum(lengths), lengths - 1)
        counts = np.bincount(batch.state_owners[whole.states], minlength=len(batch))
        return Paths(batch, counts, lengths - 1, backwards[places])

    def _extend(self, prefixes: _Prefixes, first: int) -> _Prefixes:
        rows, arcs = self._batch.leaving(prefixes.states)
        totals = prefixes.totals[rows] + self._detours[arcs]
        kept = np.flatnonzero(totals <= self._limits[self._batch.state_owners[prefixes.states]][rows])
        rows, arcs = rows[kept], arcs[kept]
        hashes = prefixes.hashes[rows] * self._factors[arcs] + self._terms[arcs]
        return _Prefixes(self._batch.targets[arcs], totals[kept], hashes, arcs, first + rows)

    def _thinned(self, prefixes: _Prefixes) -> _Prefixes:
        """Sorting is the dear part, so it waits until a lattice has well over N prefixes."""
        owners = self._batch.state_owners[prefixes.states]
        crowded = (np.bincount(owners) > 1.5 * self._count)[owners]
        if not crowded.any():
            return prefixes
        rivals = prefixes[np.flatnonzero(crowded)]
        best = rivals[self._best_distinct(rivals)]
        best_owners = self._batch.state_owners[best.states]
        last = ranks_within(best_owners) == self._count - 1
        self._limits[best_owners[last]] = best.totals[last]
        # A prefix whose best completion repeats another's may still have other completions of its own.
        crowded[crowded] = ~np.isin(self._whole_hashes(rivals), self._whole_hashes(best))
        return prefixes[np.flatnonzero(~crowded & (prefixes.totals <= self._limits[owners]))]

    def _whole_hashes(self, prefixes: _Prefixes) -> Ints:
        hashes = prefixes.hashes * self._tail_factors[prefixes.states] + self._tail_terms[prefixes.states]
        return scrambled(hashes) + self._batch.state_owners[prefixes.states]

    def _best_distinct(self, prefixes: _Prefixes) -> Ints:
        """The rows of each lattice's N best prefixes that complete to distinct words, by lattice and cost."""
        rows = np.sort(best_of_each(self._whole_hashes(prefixes), prefixes.totals)[0])
        owners = self._batch.state_owners[prefixes.states[rows]]
        order = np.lexsort((prefixes.totals[rows], owners))
        return rows[order[ranks_within(owners[order]) < self._count]]


def nbest_paths(batch: LatticeBatch, costs: Floats, count: int) -> Paths:
    """The best path of each of a lattice's `count` best word sequences."""
    return best_paths(batch, costs) if count == 1 else _NBestSearch(batch, costs, count).run()
