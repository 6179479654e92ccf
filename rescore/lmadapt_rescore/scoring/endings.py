"""The states in which scored sentences end, so that the one that is chosen need not be read again."""

from collections.abc import Iterable, Iterator

import numpy as np

from lmadapt_rescore.arrays import HASH_FACTOR, Floats, Ints
from lmadapt_rescore.scoring.graph_scorer import GraphScorer
from lmadapt_rescore.scoring.scorer import Level, States, take_states
from lmadapt_rescore.vocabulary import BOUNDARY, SKIPPED


class EndingKeeper(GraphScorer):
    """Scores as `scorer` does, from one start. Its states also hold a hash of the "words" read since."""

    def __init__(self, scorer: GraphScorer) -> None:
        vars(self).update(vars(scorer))  # shares its graphs and its tables
        self._endings: dict[int, tuple[States, int]] = {}

    def advance(self, states: States, rows: Ints, words: Ints) -> States:
        return super().advance(states, rows, words) | {"words": _hashes(states, rows) * HASH_FACTOR + words}

    def level_costs(self, levels: Iterable[Level]) -> Floats:
        return super().level_costs(self._keeping(levels))

    def _keeping(self, levels: Iterable[Level]) -> Iterator[Level]:
        for states, rows, words in levels:
            yield states, rows, words
            if len(ending := rows[words == BOUNDARY]):
                kept = take_states(states, ending)
                self._endings |= {key: (kept, row) for row, key in enumerate(_hashes(states, ending).tolist())}

    def after(self, sentence: Ints) -> States | None:
        """One row, which has read all of the sentence but `</s>`, if it was scored."""
        words = sentence[sentence != SKIPPED]
        key = int((words[::-1] * HASH_FACTOR ** np.arange(len(words))).sum())
        if key not in self._endings:
            return None
        states, row = self._endings[key]
        return take_states(states, slice(row, row + 1))


def _hashes(states: States, rows: Ints) -> Ints:
    return states["words"][rows] if "words" in states else np.zeros(len(rows), np.int64)
