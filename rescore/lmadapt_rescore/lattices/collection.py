"""All the lattices of a run, or their n-best lists, parsed once and kept on disk."""

from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import replace
from typing import Self

import numpy as np

from lmadapt_rescore.arrays import Floats, Ints
from lmadapt_rescore.command import progress
from lmadapt_rescore.formats.lattice_input import LatticeInput
from lmadapt_rescore.lattices.batch import LatticeBatch, batches
from lmadapt_rescore.lattices.lattice import Lattice
from lmadapt_rescore.lattices.limits import Pruning
from lmadapt_rescore.lattices.old_lm import OldLm
from lmadapt_rescore.lattices.paths import best_paths, nbest_paths
from lmadapt_rescore.lattices.pruning import pruned
from lmadapt_rescore.nbest.collection import NBestLists
from lmadapt_rescore.nbest.lists import NBestList
from lmadapt_rescore.spool import Spool
from lmadapt_rescore.tuning.weights import Weights

_HYPOTHESES_AT_ONCE = 30_000


def _first_pass_costs(batch: LatticeBatch, weights: Weights) -> Floats:
    return batch.costs(weights.first_pass_lm_weight, weights.first_pass_word_penalty)


class Lattices:
    """The input's lattices, less the arcs outside `pruning.first_pass_beam`, with each one's first-pass words."""

    def __init__(self, source: LatticeInput, old_lm: OldLm, weights: Weights, pruning: Pruning) -> None:
        self.source, self.old_lm, self.symbols = source, old_lm, source.symbols
        self.old_ngram, self.end_to_end = old_lm.model, False  # as in `NBestLists`
        self.keys: list[str] = []
        self.first_pass: list[Ints] = []
        self._spool: Spool[Lattice] = Spool()
        sizes, depths = [], []
        with progress("reading", None, "lattices") as advance:
            for batch in batches(source):
                best = best_paths(batch, _first_pass_costs(batch, weights))
                old_lm.check(best)
                self.first_pass += best.lattice_words()
                costs = batch.costs(weights.lm_weight, weights.word_penalty)
                for lattice in pruned(batch, costs, pruning.first_pass_beam):
                    self._spool.append(lattice.packed())
                    self.keys.append(lattice.key)
                    sizes.append(len(lattice))
                depths.append(batch.state_levels[batch.ends])
                advance(len(batch))
        self.sizes, self.depths = np.array(sizes), np.concatenate(depths)  # in arcs
        self._places = np.arange(len(sizes))

    def take(self, indices: Ints) -> Self:
        """These utterances alone."""
        part = copy(self)
        part.keys = [self.keys[index] for index in indices]
        part.first_pass = [self.first_pass[index] for index in indices]
        part.sizes, part.depths, part._places = self.sizes[indices], self.depths[indices], self._places[indices]
        return part

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, index: int) -> Lattice:
        return self._spool[self._places[index]]


class DrawnLists(NBestLists):
    """The `count` best distinct hypotheses of each lattice. With `keep_paths`, they can become lattices again."""

    def __init__(
        self, source: LatticeInput, old_lm: OldLm, weights: Weights, count: int, keep_paths: bool = False
    ) -> None:
        self.lattice_source, self.old_lm = source, old_lm
        self.paths: Spool[Lattice] = Spool()

        def lists() -> Iterator[NBestList]:
            for batch in batches(source, max_lattices=_HYPOTHESES_AT_ONCE // count):
                costs = _first_pass_costs(batch, weights)
                old_lm.check(best_paths(batch, costs))
                paths = nbest_paths(batch, costs, count)
                for lattice in paths.lattices() if keep_paths else ():
                    self.paths.append(lattice)
                yield from paths.nbest_lists(old_lm.path_costs(paths))

        super().__init__(lists(), source.symbols, source.name)
        self.old_ngram = old_lm.model

    def alignments(self, dropped: bool = False) -> Iterator[list[Ints]]:
        """The transition ids of each hypothesis of each list."""
        for lattice in self.paths:
            ends = np.cumsum(lattice.alignment_lengths)[lattice.targets == lattice.end]
            yield np.split(ends[:0] if dropped else lattice.packed().alignments, ends)[:-1]

    def with_graph_costs(self, costs: Iterable[Floats]) -> Iterator[Lattice]:
        """Each list's paths as a lattice, given a new graph cost for each hypothesis."""
        for lattice, hypotheses, new in zip(self.paths, self, costs, strict=True):
            graph = lattice.graph.copy()
            graph[lattice.sources == 0] += new - hypotheses.graph
            yield replace(lattice, graph=graph)
