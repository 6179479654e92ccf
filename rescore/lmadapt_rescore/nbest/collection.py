"""All the n-best lists of a run, parsed once and kept on disk."""

from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from lmadapt_rescore.arrays import Ints
from lmadapt_rescore.command import progress
from lmadapt_rescore.errors import InputError, quoted
from lmadapt_rescore.nbest.limits import MAX_HYPOTHESES
from lmadapt_rescore.nbest.lists import NBestList
from lmadapt_rescore.ngram.model import NgramModel
from lmadapt_rescore.spool import Spool
from lmadapt_rescore.symbols import SymbolTable


@dataclass
class _Entry:
    parts: list[int]  # in the spool
    hypotheses: int = 0
    longest: int = 0


class NBestLists:
    """A sequence of lists, one for each utterance, in the order that the input first names them.

    Args:
        lists: the lists; several with one key are joined.
        symbols: what their word ids mean. It may grow while they are read.
        source: the input's name, for messages.
        end_to_end: whether they come from a recogniser with no old LM to replace.
    """

    def __init__(
        self, lists: Iterable[NBestList], symbols: SymbolTable, source: str | Path = "lists", end_to_end: bool = False
    ) -> None:
        self.symbols, self.source, self.end_to_end = symbols, source, end_to_end
        self.old_ngram: NgramModel | None = None  # the first pass's LM, where it is at hand
        self._spool: Spool[NBestList] = Spool()
        entries: dict[str, _Entry] = {}
        with progress("reading", None, "hypotheses") as advance:
            for part in lists:
                entry = entries.setdefault(part.key, _Entry([]))
                entry.parts.append(len(self._spool))
                entry.hypotheses += len(part)
                entry.longest = max(entry.longest, int(part.lengths.max(initial=0)))
                if entry.hypotheses > MAX_HYPOTHESES:
                    raise InputError(f"{quoted(part.key)} has over {MAX_HYPOTHESES:,} hypotheses; keep fewer", source)
                self._spool.append(part)
                advance(len(part))
        if not entries:
            raise InputError("holds no hypotheses; check the step that made it", source)
        self.keys = list(entries)
        self.sizes = np.array([entry.hypotheses for entry in entries.values()])
        self.longest = np.array([entry.longest for entry in entries.values()])  # in words
        self._parts = [entry.parts for entry in entries.values()]
        for hypotheses in self:
            ranks = np.sort(hypotheses.ranks)
            if len(repeated := ranks[1:][ranks[1:] == ranks[:-1]]):
                raise InputError(f"has {quoted(f'{hypotheses.key}-{repeated[0]}')} twice; keep one", source)

    def take(self, indices: Ints) -> Self:
        """These utterances alone."""
        part = copy(self)
        part.keys, part._parts = [self.keys[index] for index in indices], [self._parts[index] for index in indices]
        part.sizes, part.longest = self.sizes[indices], self.longest[indices]
        return part

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, index: int) -> NBestList:
        return NBestList.join([self._spool[part] for part in self._parts[index]])

    def __iter__(self) -> Iterator[NBestList]:
        return map(self.__getitem__, range(len(self)))
