"""The one n-best type that every input format becomes."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from lmadapt_rescore.arrays import Floats, Ints, offsets_of, ranges


@dataclass(frozen=True)
class NBestList:
    """An utterance's hypotheses, of which there may be none. Costs are negated natural logs.

    An end-to-end recogniser's negated score goes in `acoustic`, with `graph` and `old_lm` zero.
    """

    key: str
    ranks: Ints  # the input's number for each hypothesis, from 1
    lengths: Ints  # words in each hypothesis
    words: Ints  # ids in the input's `SymbolTable`, all hypotheses end to end, without epsilons
    acoustic: Floats  # unscaled
    graph: Floats  # the whole graph cost, the old LM's included
    old_lm: Floats

    def __len__(self) -> int:
        return len(self.lengths)

    def hypothesis(self, index: int) -> Ints:
        start = self.lengths[:index].sum()
        return self.words[start : start + self.lengths[index]]

    def take(self, rows: Ints) -> Self:
        """These hypotheses alone."""
        words = self.words[ranges(offsets_of(self.lengths)[rows], self.lengths[rows])]
        costs = self.acoustic[rows], self.graph[rows], self.old_lm[rows]
        return type(self)(self.key, self.ranks[rows], self.lengths[rows], words, *costs)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """The hypotheses of several lists, under the first one's key."""
        if len(parts) == 1:
            return parts[0]
        columns = [np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)[1:]]
        return cls(parts[0].key, *columns)
