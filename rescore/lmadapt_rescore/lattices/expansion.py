"""Pruned lattice rescoring: states are split by their last words, a level of a whole batch at a time.

A path so far is judged by its new cost plus the first pass's cost of the best way on. The paths that are waiting cut
across their lattice, so the best of them is the mark that the beam is measured from.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lmadapt_rescore.arrays import HASH_FACTOR, Floats, Ints, offsets_of
from lmadapt_rescore.lattices.batch import LatticeBatch
from lmadapt_rescore.lattices.lattice import Lattice
from lmadapt_rescore.lattices.limits import Pruning
from lmadapt_rescore.lattices.models import ArcModel
from lmadapt_rescore.lattices.tokens import Columns, best_of_each, ranks_within, scrambled
from lmadapt_rescore.symbols import EPSILON
from lmadapt_rescore.vocabulary import SKIPPED

_MAX_CHANGE = 1e4  # in place of infinity, which would leave a lattice no path

# What to add to arcs' graph costs, given their costs under each model [arcs, models], the last word before each
# (`EPSILON` at the start), and their own words.
Mix = Callable[[Floats, Ints, Ints], Floats]


def log_linear(weight: float, model_ids: Ints) -> Mix:
    """Kaldi's mix of the old LM (first) and a new one. Non-speech that the new one skips keeps its cost."""
    shares = np.where(model_ids == SKIPPED, 0, np.float32(weight))
    shares[EPSILON] = weight

    def mix(costs: Floats, previous_words: Ints, words: Ints) -> Floats:
        return shares[words] * np.minimum(costs[:, 1] - costs[:, 0], _MAX_CHANGE)

    return mix


class Expansion(NamedTuple):
    """A rescored lattice, with what another mix would need to know of each arc."""

    lattice: Lattice
    model_costs: Floats  # [arcs, models]
    previous_words: Ints
    changes: Floats  # what the mix added to `lattice.graph`


@dataclass
class _Copies(Columns):
    """Arcs of the new lattices."""

    arcs: Ints
    sources: Ints  # new states
    model_costs: Floats
    previous_words: Ints
    changes: Floats


@dataclass
class _Tokens(Columns):
    """The best path so far through each of some new arcs."""

    states: Ints  # of the input
    estimates: Floats  # of the whole path's cost
    last_words: Ints
    word_hashes: Ints  # column k is a hash of the last k + 1 words
    histories: NDArray[Any]  # a field for each model


class _Search:
    def __init__(self, batch: LatticeBatch, costs: Floats, models: Sequence[ArcModel], mix: Mix, pruning: Pruning):
        self._batch, self._mix, self._pruning = batch, mix, pruning
        self._models = {str(index): model for index, model in enumerate(models)}
        self._remaining = batch.backward(costs)
        self._detours = batch.detours(costs, self._remaining)
        self._caps = np.full(len(batch), pruning.max_active)
        if pruning.max_arcs:
            depths = batch.state_levels[batch.ends].clip(1)
            self._caps = (pruning.max_arcs // depths).clip(1, pruning.max_active)
        self._limits = np.full(len(batch), np.finfo(np.float64).max)

    def run(self) -> list[Expansion]:
        batch = self._batch
        heads = self._starts()
        origins = [heads.states]  # of the new states
        waiting, copies = self._extend(heads, np.arange(len(heads)))
        levels: list[tuple[_Copies, Ints]] = [(copies[heads.states[:0]], heads.states[:0])]
        count = len(heads)
        while len(waiting):
            due, later = self._next_level(waiting)
            tokens, arrivals = waiting[due], copies[due]
            waiting, copies = waiting[later], copies[later]
            best, groups = best_of_each(self._merge_keys(tokens), tokens.estimates)
            levels.append((arrivals, count + groups))
            origins.append(tokens.states[best])

            going = np.flatnonzero(batch.degrees[origins[-1]])
            heads = tokens[best[going]]
            for name, model in self._models.items():
                heads.histories[name] = model.settle(heads.histories[name], waiting.histories[name])
            new_tokens, new_copies = self._extend(heads, count + going)
            waiting, copies = _Tokens.join([waiting, new_tokens]), _Copies.join([copies, new_copies])
            count += len(best)
        return _assemble(batch, np.concatenate(origins), levels)

    def _starts(self) -> _Tokens:
        starts = {name: model.start() for name, model in self._models.items()}
        histories = np.empty(len(self._batch), [(name, start.dtype) for name, start in starts.items()])
        for name, start in starts.items():
            histories[name] = start
        states = self._batch.starts
        hashes = np.zeros((len(states), max(self._pruning.max_ngram_order - 1, 1)), np.int64)
        return _Tokens(states, self._remaining[states], np.full(len(states), EPSILON), hashes, histories)

    def _next_level(self, waiting: _Tokens) -> tuple[Ints, Ints]:
        """Prune, and give the rows of the tokens at the lowest level and of those that go on waiting."""
        owners = self._batch.state_owners[waiting.states]
        self._limits[:] = np.inf
        np.minimum.at(self._limits, owners, waiting.estimates)
        self._limits = np.minimum(self._limits + self._pruning.beam, np.finfo(np.float64).max)
        kept = waiting.estimates <= self._limits[owners]
        levels = self._batch.state_levels[waiting.states]
        is_due = levels == levels.min()
        due = np.flatnonzero(kept & is_due)
        if (np.bincount(owners[due], minlength=len(self._caps)) > self._caps).any():
            due = due[np.lexsort((waiting.estimates[due], owners[due]))]
            due = np.sort(due[ranks_within(owners[due]) < self._caps[owners[due]]])
        return due, np.flatnonzero(kept & ~is_due)

    def _merge_keys(self, tokens: _Tokens) -> Ints:
        keys = tokens.word_hashes[:, -1] * (self._pruning.max_ngram_order != 1)
        for name, model in self._models.items():
            keys = scrambled(keys + model.identities(tokens.histories[name]))
        return keys * (self._batch.degrees[tokens.states] > 0) + tokens.states  # a lattice has one end

    def _extend(self, heads: _Tokens, numbers: Ints) -> tuple[_Tokens, _Copies]:
        """Score the arcs that leave the new states `numbers`, but for those that are out of the beam already."""
        batch = self._batch
        rows, arcs = batch.leaving(heads.states)
        estimates = heads.estimates[rows] + self._detours[arcs]
        kept = np.flatnonzero(estimates <= self._limits[batch.state_owners[heads.states]][rows])
        rows, arcs = rows[kept], arcs[kept]
        parents, words = heads[rows], batch.words[arcs]
        costs = np.empty((len(arcs), len(self._models)), np.float32)
        for column, (name, model) in enumerate(self._models.items()):
            parents.histories[name], costs[:, column] = model.read(parents.histories[name], arcs)
        changes = self._mix(costs, parents.last_words, words)

        hashes = parents.word_hashes * HASH_FACTOR
        if self._pruning.max_ngram_order:
            hashes[:, 1:], hashes[:, 0] = hashes[:, :-1], 0
        spoken = words != EPSILON
        hashes = np.where(spoken[:, None], hashes + scrambled(words)[:, None], parents.word_hashes)
        last_words = np.where(spoken, words, parents.last_words)
        tokens = _Tokens(batch.targets[arcs], estimates[kept] + changes, last_words, hashes, parents.histories)
        return tokens, _Copies(arcs, numbers[rows], costs, parents.last_words, changes)


def _assemble(batch: LatticeBatch, origins: Ints, levels: list[tuple[_Copies, Ints]]) -> list[Expansion]:
    """The new lattices, less the states from which pruning left no way to the end."""
    alive = batch.ends[batch.state_owners[origins]] == origins
    for copies, targets in reversed(levels):
        alive[copies.sources[alive[targets]]] = True
    states = np.flatnonzero(alive)
    states = states[np.argsort(batch.state_owners[origins[states]], kind="stable")]
    owners = batch.state_owners[origins[states]]
    numbers = np.zeros(len(origins), np.int32)
    numbers[states] = ranks_within(owners)
    state_counts = np.bincount(owners, minlength=len(batch)).clip(2).tolist()

    copies = _Copies.join([copies for copies, _ in levels])
    targets = np.concatenate([targets for _, targets in levels])
    rows = np.flatnonzero(alive[targets])
    owners = batch.state_owners[origins[targets[rows]]]
    rows = rows[np.lexsort((copies.arcs[rows], copies.sources[rows], owners))]  # ties then fall as in the input
    copies, targets = copies[rows], numbers[targets[rows]]
    arcs, sources = batch.own_arcs(copies.arcs), numbers[copies.sources]
    graph = (batch.graph[copies.arcs] + copies.changes).astype(np.float32)
    parts = (slice(*ends) for ends in pairwise(offsets_of(np.bincount(owners, minlength=len(batch))).tolist()))
    return [
        Expansion(
            replace(lattice.rewired(arcs[part], count, sources[part], targets[part]), graph=graph[part]),
            copies.model_costs[part],
            copies.previous_words[part],
            copies.changes[part],
        )
        for lattice, count, part in zip(batch.lattices, state_counts, parts, strict=True)
    ]


def expand(
    batch: LatticeBatch, costs: Floats, models: Sequence[ArcModel], mix: Mix, pruning: Pruning
) -> list[Expansion]:
    """Rescore each lattice. `costs` are the first pass's, from `batch.costs`; the mix must give finite changes."""
    return _Search(batch, costs, models, mix, pruning).run()
