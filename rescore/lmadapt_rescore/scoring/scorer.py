"""What search needs from a language model."""

from collections.abc import Iterable
from itertools import starmap
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from lmadapt_rescore.arrays import Floats, Ints, with_rows

# A batch of histories: row i of every array belongs to history i. Only the scorer knows what the arrays mean.
States = dict[str, NDArray[Any]]
Level = tuple[States, Ints, Ints]  # the arguments of `Scorer.costs`


class Scorer(Protocol):
    """Words are the model's ids, `BOUNDARY` being `</s>`. `rows` may repeat and come in any order."""

    @property
    def max_rows(self) -> int:
        """The most (row, word) pairs that one call should be given, for speed and memory."""

    def prepare(self, words: Ints) -> None:
        """A hint that these words are about to be advanced by, so that work on them can be batched."""

    def advance(self, states: States, rows: Ints, words: Ints) -> States:
        """For each i, the history `rows[i]` followed by `words[i]`."""

    def stored(self, store: States, rows: Ints, states: States) -> States:
        """`store`, which may be changed or grow, with `states` in these rows, which ascend."""
        return store | {name: with_rows(store[name], rows, array) for name, array in states.items()}

    def costs(self, states: States, rows: Ints, words: Ints) -> Floats:
        """For each i, −ln P of `words[i]` after the history `rows[i]`, before `adapt`."""

    def level_costs(self, levels: Iterable[Level]) -> Floats:
        """The `costs` of each, end to end. No level waits for the costs of another, so they may share a call."""
        return np.concatenate(list(starmap(self.costs, levels)))

    def adapt(self, costs: Floats, starts: States, start_rows: Ints, histories: Ints, words: Ints) -> Floats:
        """The final `costs` of words, given the starts of their sentences and the two words before each.

        It needs no recurrent state, so it is best called on many words at once.
        """
        return costs


def take_states(states: States, rows: Ints | slice) -> States:
    return {name: array[rows] for name, array in states.items()}
