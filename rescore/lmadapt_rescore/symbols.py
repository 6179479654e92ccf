"""The words of a recogniser's output, numbered."""

from collections.abc import Iterable
from pathlib import Path
from typing import Self

import numpy as np

from lmadapt_rescore.arrays import Ints
from lmadapt_rescore.errors import InputError, quoted
from lmadapt_rescore.text import read_keyed_lines

EPSILON = 0
MAX_SYMBOL_ID = 20_000_000


class SymbolTable(dict[str, int]):
    """Word to id, as in Kaldi's `words.txt`. Indexing with a new word adds it; `get` and `in` do not.

    `words[id]` is the reverse, and is "" where a file left an id unused. Id 0 is epsilon.
    """

    def __init__(self) -> None:
        super().__init__({"<eps>": EPSILON})
        self.words = ["<eps>"]

    def __missing__(self, word: str) -> int:
        self[word] = len(self.words)
        self.words.append(word)
        return len(self.words) - 1

    def encode(self, words: Iterable[str]) -> Ints:
        return np.fromiter(map(self.__getitem__, words), np.int32)

    def decode(self, ids: Ints) -> list[str]:
        return [self.words[id_] for id_ in ids.tolist()]

    @classmethod
    def read(cls, path: str | Path) -> Self:
        """Read lines of `word id`."""
        by_id: dict[int, str] = {}
        table = cls()
        table.clear()
        for lines, words, numbers in read_keyed_lines(path):
            for line, word, number in zip(lines, words, map(str.strip, numbers), strict=True):
                if not number.isdecimal() or len(number) > 9 or (id_ := int(number)) > MAX_SYMBOL_ID:
                    message = f"expected a word and an id up to {MAX_SYMBOL_ID:,}, found {quoted(f'{word} {number}')}"
                    raise InputError(f"{message}; give a Kaldi words.txt", path, line)
                if by_id.setdefault(id_, word) != word or table.setdefault(word, id_) != id_:
                    raise InputError(f"{quoted(word)} or its id {id_} is listed twice; keep one line", path, line)
        if not by_id:
            raise InputError("is empty; give a Kaldi words.txt", path)
        table.setdefault(by_id.setdefault(EPSILON, "<eps>"), EPSILON)
        table.words = [by_id.get(id_, "") for id_ in range(max(by_id) + 1)]
        return table
