"""Scoring words with a back-off model, under either reading of its back-off arcs."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from lmadapt_rescore.arrays import Bools, Floats, Ints, offsets_of
from lmadapt_rescore.errors import InputError
from lmadapt_rescore.ngram.automaton import END, MAX_LABEL, SINK, Automaton
from lmadapt_rescore.symbols import SymbolTable
from lmadapt_rescore.vocabulary import is_marker, is_unknown_symbol

# One element for each history. Index and concatenate them freely; compare them through `identities`.
NgramStates = NDArray[Any]

_MARKER = -1
_ABSENT = MAX_LABEL + 1  # a label that no arc has
_MAX_COST = 30.0  # of a word, in a model that must score any
_RESIDUAL_STEP = 2.0**-10  # OpenFst's default for telling costs apart
_HASH_MULTIPLIER = np.int64(0x5851F42D4C957F2D)


class NgramModel(ABC):
    """Words are ids in `symbols`, which may go on growing. Costs are negated natural logs.

    A word that the model lacks is scored as its `<unk>`, and costs infinity if there is none.
    Epsilon and markers such as `<s>` cost nothing and leave the state as it is.
    """

    def __init__(self, automaton: Automaton, labels: Mapping[str, int], symbols: SymbolTable, path: Path) -> None:
        self.path = path
        self._automaton = automaton
        self._symbols = symbols
        on_arcs = automaton.labels - {END}
        self.vocabulary = {word: label for word, label in labels.items() if label in on_arcs}
        spellings = (word for word in self.vocabulary if word[0] in "<[" and is_unknown_symbol(word))
        self._unknown = self.vocabulary.get(next(spellings, ""), _ABSENT)
        for marker in "<s>", "</s>":
            self.vocabulary.pop(marker, None)
        self._labels = np.zeros(0, np.int32)  # by symbol id
        self._unknown_cost: float | None = None

    def for_any_word(self, skipped: Bools, unknown_cost: float) -> Self:
        """A copy for use as a new LM: it passes over the `skipped` symbols, and finds no other impossible.

        `unknown_cost` is added to the cost of `<unk>`, which all unknown words share.
        """
        model = copy.copy(self)
        model._labels = np.where(skipped, _MARKER, self._labels_of(np.arange(len(skipped))))
        model._unknown_cost = unknown_cost
        return model

    @abstractmethod
    def start(self, count: int) -> NgramStates:
        """`count` copies of the state after `<s>`."""

    @abstractmethod
    def identities(self, states: NgramStates) -> Ints:
        """64-bit numbers that are equal where states give all continuations the same cost."""

    @abstractmethod
    def _follow(self, states: NgramStates, labels: Ints) -> tuple[NgramStates, Floats]: ...

    def step(self, states: NgramStates, words: Ints) -> tuple[NgramStates, Floats]:
        """For each i, the state after `words[i]` is read in `states[i]`, and its cost."""
        labels = self._labels_of(words)
        spoken = labels != _MARKER
        labels[labels == END] = self._unknown
        if spoken.all():
            states, costs = self._follow(states, labels)
        else:
            states, costs = states.copy(), np.zeros(len(words), np.float32)
            states[spoken], costs[spoken] = self._follow(states[spoken], labels[spoken])
        if self._unknown_cost is not None:
            costs = np.minimum(costs + (labels == self._unknown) * np.float32(self._unknown_cost), _MAX_COST)
        return states, costs

    def final_costs(self, states: NgramStates) -> Floats:
        """The cost of `</s>` in each state."""
        return self._follow(states, np.full(len(states), END))[1]

    def knows(self, words: Ints) -> Bools:
        return self._labels_of(words) != END

    def token_costs(self, words: Ints, lengths: Ints) -> Floats:
        """For sentences given end to end, the cost of each word and then of `</s>`: `lengths + 1` costs each."""
        order = np.argsort(-lengths, kind="stable")  # so that those still being read come first
        starts = offsets_of(lengths)[order]
        costs = np.empty(len(words) + len(lengths), np.float32)
        states = self.start(len(lengths))
        for position, count in enumerate(len(lengths) - np.cumsum(np.bincount(lengths))[:-1]):
            places = starts[:count] + position
            states[:count], costs[places + order[:count]] = self.step(states[:count], words[places])
        costs[starts + lengths[order] + order] = self.final_costs(states)
        return costs

    def _labels_of(self, words: Ints) -> Ints:
        """The automaton's label for each word; `END` for one that it lacks."""
        if new := self._symbols.words[len(self._labels) :]:
            labels = [self.vocabulary.get(word) or self._label_of_other_spelling(word) for word in new]
            self._labels = np.append(self._labels, np.array(labels, np.int32))
        return self._labels[words]

    def _label_of_other_spelling(self, word: str) -> int:
        if is_marker(word):
            return _MARKER
        if is_unknown_symbol(word) and self._unknown != _ABSENT:
            return self._unknown
        return self._caseless_vocabulary.get(word.casefold(), END)

    @cached_property
    def _caseless_vocabulary(self) -> dict[str, int]:
        return {word.casefold(): label for word, label in self.vocabulary.items()}


class FailureModel(NgramModel):
    """Backs off only where a word is absent. These are the probabilities that the ARPA file defines."""

    def start(self, count: int) -> NgramStates:
        return np.full(count, self._automaton.start, np.int32)

    def identities(self, states: NgramStates) -> Ints:
        return states.astype(np.int64)

    def _follow(self, states: NgramStates, labels: Ints) -> tuple[NgramStates, Floats]:
        return self._automaton.follow(states, labels)


class EpsilonModel(NgramModel):
    """Takes a sentence's cheapest path, backing off even where the n-gram exists, as a decoding graph does.

    Which path is cheapest depends on the words still to come. All candidates end on one chain of back-offs, so
    a state is the head of that chain, with how much dearer than the cheapest each of its members is to reach.
    """

    def start(self, count: int) -> NgramStates:
        heads = np.full(count, self._automaton.start)
        return self._arrive(heads, [(np.arange(count), heads, np.zeros(count, np.float32))])[0]

    def identities(self, states: NgramStates) -> Ints:
        hashes = states["head"].astype(np.int64)
        for steps in np.rint(states["residuals"].T / _RESIDUAL_STEP):
            hashes *= _HASH_MULTIPLIER
            hashes ^= (hashes >> 32) + steps.view(np.int32)
        return hashes

    def _follow(self, states: NgramStates, labels: Ints) -> tuple[NgramStates, Floats]:
        automaton = self._automaton
        heads = np.empty(len(states), np.int32)
        headless = np.ones(len(states), bool)
        arrivals: list[tuple[Ints, Ints, Floats]] = []
        rows, members = np.arange(len(states)), states["head"]
        for residuals in states["residuals"].T:
            arcs, found = automaton.find(members, labels[rows])
            targets = np.where(found, automaton.targets[arcs], members)
            heads[rows] = np.where(headless[rows], targets, heads[rows])
            hits = rows[found]
            headless[hits] = False
            arrivals.append((hits, targets[found], residuals[hits] + automaton.costs[arcs[found]]))
            members = automaton.backoff_targets[members]
            rows, members = rows[members != SINK], members[members != SINK]
        return self._arrive(heads, arrivals)

    def _arrive(self, heads: Ints, arrivals: list[tuple[Ints, Ints, Floats]]) -> tuple[NgramStates, Floats]:
        """The states with these heads, and their costs, given (rows, automaton states, costs) of the paths so far."""
        automaton = self._automaton
        chain = [heads]
        for _ in range(1, automaton.depth):
            chain.append(automaton.backoff_targets[chain[-1]])
        members = np.array(chain)
        costs = np.full(members.shape, np.inf, np.float32)
        for rows, targets, arrival_costs in arrivals:
            levels = (members[:, rows] == targets).argmax(axis=0)
            if (members[levels, rows] != targets).any():
                raise InputError("is not a back-off n-gram model; give the ARPA file it was made from", self.path)
            costs[levels, rows] = np.minimum(costs[levels, rows], arrival_costs)
        cheapest = costs.min(axis=0)
        costs[0, cheapest == np.inf] = 0  # so that the words after an impossible one still get costs
        costs -= costs.min(axis=0)
        for level in range(1, automaton.depth):
            np.minimum(costs[level], costs[level - 1] + automaton.backoff_costs[members[level - 1]], out=costs[level])
        states = np.empty(len(heads), [("head", np.int32), ("residuals", np.float32, (automaton.depth,))])
        states["head"], states["residuals"] = heads, costs.T
        return states, cheapest
