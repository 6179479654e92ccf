"""A back-off model as arrays. ARPA files, G.fst and G.carpa all become this."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lmadapt_rescore.arrays import Bools, Floats, Ints, ranges

MAX_ORDER = 32
MAX_LABEL = (1 << 30) - 1
MAX_COST = 1e4  # no cost may be below its negation, so that sums never reach minus infinity
END = 0  # the label of `</s>`; no word has it, since it is epsilon in Kaldi's tables
SINK = 0  # the state after `</s>` and after the last back-off; it has no arcs and backs off to itself
_ROOT = 1  # the empty history, in what `build` makes
_LABEL_BITS = 31
_CHUNK = 1 << 20


def arc_keys(states: Ints, labels: Ints | int) -> Ints:
    return states.astype(np.int64) << _LABEL_BITS | labels


@dataclass
class Automaton:
    """States are histories. Each has at most one arc per label, and one back-off arc."""

    start: int
    keys: Ints  # `arc_keys` of the arcs, ascending
    costs: Floats
    targets: Ints
    backoff_costs: Floats  # by state
    backoff_targets: Ints

    @cached_property
    def depth(self) -> int:
        """The most states on a chain of back-offs: the model's order. Over `MAX_ORDER` if they form a loop."""
        states, depth = self.backoff_targets, 1
        while len(states := states[states != SINK]) and depth <= MAX_ORDER:
            states, depth = self.backoff_targets[states], depth + 1
        return depth

    @cached_property
    def labels(self) -> set[int]:
        """The labels on arcs out of states that cannot back off, which are the model's words."""
        roots = np.flatnonzero(self.backoff_targets == SINK)
        starts, stops = np.searchsorted(self.keys, [arc_keys(roots, 0), arc_keys(roots + 1, 0)])
        return set((self.keys[ranges(starts, stops - starts)] & MAX_LABEL).tolist())

    def find(self, states: Ints, labels: Ints) -> tuple[Ints, Bools]:
        """For each pair, an arc, and whether it is the one asked for."""
        return search(self.keys, arc_keys(states, labels))

    def follow(self, states: Ints, labels: Ints) -> tuple[Ints, Floats]:
        """Take each label, backing off only while it is absent. One that is nowhere costs infinity."""
        targets = np.empty(len(states), np.int32)
        costs = np.zeros(len(states), np.float32)
        rows = np.arange(len(states))
        while len(rows):
            arcs, found = self.find(states, labels[rows])
            costs[rows] += np.where(found, self.costs[arcs], self.backoff_costs[states])
            targets[rows] = np.where(found, self.targets[arcs], states)
            states = self.backoff_targets[states]
            pending = ~found & (states != SINK)
            rows, states = rows[pending], states[pending]
        return targets, costs


def search(keys: Ints, wanted: Ints) -> tuple[Ints, Bools]:
    """A place in the ascending `keys` for each wanted one, and whether it is there."""
    if not len(keys):
        return np.zeros(len(wanted), np.intp), np.zeros(len(wanted), bool)
    # In ascending order, one search leaves the memory that the next needs in the cache.
    order = np.argsort(wanted)
    places = np.empty(len(wanted), np.intp)
    places[order] = np.searchsorted(keys[:-1], wanted[order])
    return places, keys[places] == wanted


class Ngrams(NamedTuple):
    """The n-grams of one order."""

    histories: Ints  # the row of the first n − 1 words in the order below; 0 for unigrams
    labels: Ints
    costs: Floats
    backoff_costs: Floats

    def sorted(self) -> tuple[Ngrams, Ints]:
        """These n-grams by history and then by label, and the row that each came from."""
        rows = np.argsort(arc_keys(self.histories, self.labels), kind="stable")
        return Ngrams._make(column[rows] for column in self), rows


def build(orders: Sequence[Ngrams], start_label: int) -> Automaton:
    """The automaton of sorted n-grams, unigrams first. Sentences start after `start_label`, if it is a unigram."""
    # An n-gram gets a state only if it matters as a history, so that paths merge as early as they can.
    is_history = [ngrams.backoff_costs != 0 for ngrams in orders]
    is_history[-1][:] = False
    for flags, longer in zip(is_history, orders[1:], strict=False):
        flags[longer.histories] = True
    state_count = _ROOT + 1 + sum(map(np.count_nonzero, is_history))
    costs = np.concatenate([ngrams.costs for ngrams in orders], dtype=np.float32)
    keys, targets = np.full(len(costs), np.iinfo(np.int64).max), np.full(len(costs), _ROOT, np.int32)
    backoff_costs, backoff_targets = np.full(state_count, np.inf, np.float32), np.full(state_count, SINK, np.int32)
    automaton = Automaton(_ROOT, keys, costs, targets, backoff_costs, backoff_targets)

    first_arc, first_state, states = 0, _ROOT + 1, np.array([_ROOT], np.int32)
    for ngrams, flags in zip(orders, is_history, strict=True):
        order_keys, order_targets = (array[first_arc : first_arc + len(flags)] for array in (keys, targets))
        for part in (slice(row, row + _CHUNK) for row in range(0, len(flags), _CHUNK)):
            sources, labels = states[ngrams.histories[part]], ngrams.labels[part]
            order_keys[part] = arc_keys(sources, labels)
            if first_arc:  # the longest suffix that is a history, found among the orders already built
                order_targets[part] = automaton.follow(backoff_targets[sources], labels)[0]
        new_states = np.arange(first_state, first_state + np.count_nonzero(flags))
        backoff_costs[new_states], backoff_targets[new_states] = ngrams.backoff_costs[flags], order_targets[flags]
        order_targets[flags] = new_states
        first_arc, first_state, states = first_arc + len(flags), first_state + len(new_states), order_targets
    automaton.start = int(automaton.follow(np.array([_ROOT]), np.array([start_label]))[0][0])
    return automaton
