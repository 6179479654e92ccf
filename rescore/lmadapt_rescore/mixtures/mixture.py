"""Which LMs are mixed and in what shares: the part of a weights file that is there when one weight cannot say it."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from lmadapt_rescore.arrays import Floats, Ints
from lmadapt_rescore.mixtures.mixing import MIXES
from lmadapt_rescore.symbols import SymbolTable

FIRST_PASS = "first-pass"
MAX_LMS = 8


def history_names(symbols: SymbolTable) -> list[str]:
    """By symbol, what it is called as the last word of a history. Epsilon stands for a sentence's start."""
    return ["<s>", *map(str.casefold, symbols.words[1:])]


@dataclass(frozen=True)
class Mixture:
    mix: str  # a key of `MIXES`
    lms: list[str]  # paths, after `FIRST_PASS` if that takes part
    shares: list[list[float]]  # [classes, LMs]
    classes: dict[str, int] = field(default_factory=dict)  # by the previous word, in lower case; others are in class 0

    @property
    def has_first_pass(self) -> bool:
        return self.lms[0] == FIRST_PASS

    @property
    def new_shares(self) -> Floats:
        """Of each LM but the first pass's, averaged over the classes."""
        return np.mean(self.shares, axis=0)[int(self.has_first_pass) :]

    @property
    def is_plain(self) -> bool:
        """Whether `nn_weight` alone can stand for it."""
        return len(self.lms) == 1 or (self.mix == "log-linear" and self.lms[:-1] == [FIRST_PASS])

    def __str__(self) -> str:
        """A line for each LM, with its share in each class."""
        rows = (" ".join(f"{share:.3f}" for share in shares) for shares in zip(*self.shares, strict=True))
        return "\n".join([f"{self.mix} mix:", *(f"  {row}  {name}" for row, name in zip(rows, self.lms, strict=True))])

    def classes_of(self, symbols: SymbolTable) -> Ints:
        return np.array([self.classes.get(name, 0) for name in history_names(symbols)])

    @classmethod
    def parse(cls, content: Any) -> Self:
        """From JSON. Raises `TypeError` or `ValueError` if it is not a valid mixture."""
        self = cls(**content)
        shares = np.array(self.shares)
        if self.mix not in MIXES:
            raise ValueError(f"mix must be {' or '.join(MIXES)}")
        if not isinstance(self.lms, list) or not all(isinstance(name, str) and "\0" not in name for name in self.lms):
            raise ValueError("lms must be a list of paths")
        if not self.lms or self.lms[-1] == FIRST_PASS or FIRST_PASS in self.lms[1:] or len(self.lms) > MAX_LMS:
            raise ValueError(f"lms must be up to {MAX_LMS} paths, of which the first of several may be {FIRST_PASS}")
        if (
            shares.shape[1:] != (len(self.lms),)
            or shares.min() < 0
            or not np.allclose(shares.sum(axis=1), 1, atol=0.01)
        ):
            raise ValueError("each row of shares must have one for each LM, and add up to 1")
        if not all(type(row) is int and 0 <= row < len(shares) for row in dict.values(self.classes)):
            raise ValueError("each class must be a row of shares")
        if self.mix != "linear" and len(shares) > 1:
            raise ValueError("classes need the linear mix")
        return self
