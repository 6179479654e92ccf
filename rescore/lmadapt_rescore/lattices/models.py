"""Language models as lattice expansion sees them: readers of one batch's arcs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lmadapt_rescore.arrays import Floats, Ints, with_rows
from lmadapt_rescore.lattices.batch import LatticeBatch
from lmadapt_rescore.ngram.model import NgramModel
from lmadapt_rescore.repeats import HISTORY
from lmadapt_rescore.scoring.scorer import Scorer, States
from lmadapt_rescore.vocabulary import BOUNDARY, SKIPPED

Histories = NDArray[Any]  # one element for each; only their model knows what they mean
_WORD_BITS = 32


class ArcModel:
    """The base reads each arc's own graph cost, which in an SLF lattice is the old LM's."""

    def __init__(self, batch: LatticeBatch) -> None:
        self.batch = batch

    def start(self) -> Histories:
        """One history for each lattice."""
        return np.zeros(len(self.batch), np.int8)

    def read(self, histories: Histories, arcs: Ints) -> tuple[Histories, Floats]:
        """The history after each arc, and the arc's cost. An arc into the end costs `</s>`."""
        return histories, self.batch.graph[arcs]

    def identities(self, histories: Histories) -> Ints | int:
        """Histories are merged only where these are equal."""
        return 0

    def settle(self, histories: Histories, waiting: Histories) -> Histories:
        """Do any work that `read` put off for those that survived pruning. Only `waiting` will be seen again."""
        return histories


class NgramArcs(ArcModel):
    def __init__(self, batch: LatticeBatch, model: NgramModel) -> None:
        super().__init__(batch)
        self._model = model

    def start(self) -> Histories:
        return self._model.start(len(self.batch))

    def read(self, histories: Histories, arcs: Ints) -> tuple[Histories, Floats]:
        following, costs = self._model.step(histories, self.batch.words[arcs])
        if len(ending := np.flatnonzero(self.batch.ending[arcs])):
            costs[ending] = self._model.final_costs(histories[ending])
        return following, costs

    def identities(self, histories: Histories) -> Ints:
        return self._model.identities(histories)


class NeuralArcs(ArcModel):
    """A word's cost is cheap and a step of the network dear, so a history is a stored state and a word still to read.

    `model_ids` maps symbols to the model's words, and `starts` has the state that each lattice begins in.
    """

    def __init__(self, batch: LatticeBatch, scorer: Scorer, model_ids: Ints, starts: States) -> None:
        super().__init__(batch)
        self._scorer = scorer
        self._words = np.where(batch.ending, BOUNDARY, model_ids[batch.words])
        self._starts = starts
        self._store = {name: array.copy() for name, array in starts.items()}
        self._last_words: Ints = np.full((len(batch), HISTORY), BOUNDARY, np.int32)  # for each row of the store

    def start(self) -> Histories:
        return np.arange(len(self.batch)) << _WORD_BITS

    def read(self, histories: Histories, arcs: Ints) -> tuple[Histories, Floats]:
        words = self._words[arcs]
        costs = np.zeros(len(arcs), np.float32)
        rows, scored = histories >> _WORD_BITS, np.flatnonzero(words != SKIPPED)
        for part in self._parts(scored):
            costs[part] = self._scorer.costs(self._store, rows[part], words[part])
        owners, last_words = self.batch.state_owners[self.batch.targets[arcs[scored]]], self._last_words[rows[scored]]
        costs[scored] = self._scorer.adapt(costs[scored], self._starts, owners, last_words, words[scored])
        return histories + (words - SKIPPED), costs

    def settle(self, histories: Histories, waiting: Histories) -> Histories:
        distinct, places = np.unique(histories, return_inverse=True)
        rows, words = distinct >> _WORD_BITS, (distinct & (1 << _WORD_BITS) - 1) + SKIPPED
        steps = np.flatnonzero(words != SKIPPED)
        free = self._free_rows(len(steps), np.concatenate([rows, waiting >> _WORD_BITS]))
        for part, new_rows in zip(self._parts(steps), self._parts(free), strict=True):
            reached = self._scorer.advance(self._store, rows[part], words[part])
            self._store = self._scorer.stored(self._store, new_rows, reached)
        last_words = np.column_stack([words[steps], self._last_words[rows[steps], :-1]])
        self._last_words = with_rows(self._last_words, free, last_words)
        rows[steps] = free
        return rows[places] << _WORD_BITS

    def _parts(self, rows: Ints) -> list[Ints]:
        size = self._scorer.max_rows
        return [rows[start : start + size] for start in range(0, len(rows), size)]

    def _free_rows(self, count: int, in_use: Ints) -> Ints:
        free = np.ones(len(self._last_words) + count, bool)
        free[in_use] = False
        return np.flatnonzero(free)[:count]
