"""A language model's words, and how other text is matched to them."""

import re
import zlib
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from lmadapt_rescore.arrays import Ints
from lmadapt_rescore.errors import InputError
from lmadapt_rescore.text import read_word_list

BOUNDARY = 0  # `</s>` when predicted, `<s>` when read
UNKNOWN = 1
SKIPPED = -1  # neither scored nor part of the context
RESERVED_WORDS = ("</s>", "<unk>")

MAX_UNKNOWN_RATE = 0.5
_MIN_WORDS_TO_JUDGE = 10

_MARKERS = frozenset({"", "<eps>", "<s>", "</s>", "<brk>", "#0", "!null", "!sent_start", "!sent_end"})
_MARKERS |= {"!enter", "!exit"}  # HTK's
_UNKNOWN_SPELLINGS = frozenset({"<unk>", "[unk]", "<oov>", "<rnn_unk>"})
_NON_SPEECH = re.compile(r"\[.+\]|<.+>|\{.+\}|\+\+.+\+\+|!\w+")


def is_marker(word: str) -> bool:
    """Whether a token is notation, such as `<s>` or `<eps>`, and not something that was said."""
    return word.casefold() in _MARKERS


def is_unknown_symbol(word: str) -> bool:
    return word.casefold() in _UNKNOWN_SPELLINGS


class Vocabulary:
    """`</s>`, `<unk>`, then the model's words, commonest first."""

    def __init__(self, words: Sequence[str]) -> None:
        self.words = list(words)
        self._ids = dict(zip(self.words, range(len(self.words)), strict=True))

    def __len__(self) -> int:
        return len(self.words)

    @cached_property
    def _caseless_ids(self) -> dict[str, int]:
        # Backwards, so that the commonest spelling wins.
        return {word.casefold(): id_ for word, id_ in reversed(self._ids.items())}

    def id_of(self, word: str) -> int:
        """The word's id, in another letter case if need be; else `SKIPPED` for non-speech, else `UNKNOWN`."""
        if id_ := self._ids.get(word):
            return id_
        if is_marker(word):
            return SKIPPED
        if is_unknown_symbol(word):
            return UNKNOWN
        if id_ := self._caseless_ids.get(word.casefold()):
            return id_
        return SKIPPED if _NON_SPEECH.fullmatch(word) else UNKNOWN

    def encode(self, words: Iterable[str], ignored: Collection[str] = ()) -> Ints:
        """One id for each word. Those in `ignored`, in any letter case, are `SKIPPED`."""
        if not (caseless := {word.casefold() for word in ignored}):
            return np.fromiter(map(self.id_of, words), np.int32)
        return np.fromiter((SKIPPED if word.casefold() in caseless else self.id_of(word) for word in words), np.int32)

    def write(self, path: Path) -> None:
        path.write_text("".join(f"{word} {id_}\n" for id_, word in enumerate(self.words)), encoding="utf-8")

    @property
    def checksum(self) -> int:
        """Of the words and not of their file, whose line ends a copy may change."""
        return zlib.crc32("\n".join(self.words).encode())

    @classmethod
    def read(cls, path: Path, size: int, checksum: int) -> Self:
        """Read a model's `words.txt`."""
        vocabulary = cls(read_word_list(path))
        if (len(vocabulary), vocabulary.checksum) != (size, checksum):
            raise InputError(f"is not this model's list of {size:,} words; copy the model folder again", path)
        return vocabulary


def check_coverage(unknown: int, total: int, source: str | Path) -> None:
    """Refuse text that the model can say nothing about, since its costs would only do harm."""
    if total >= _MIN_WORDS_TO_JUDGE and unknown > MAX_UNKNOWN_RATE * total:
        message = f"{unknown / total:.0%} of its words are unknown to the model"
        raise InputError(f"{message}; use a model trained on this language and spelling", source)
