"""How an input's words map to a model's."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lmadapt_rescore.arrays import Ints
from lmadapt_rescore.symbols import SymbolTable
from lmadapt_rescore.vocabulary import SKIPPED, UNKNOWN, Vocabulary, check_coverage


@dataclass(frozen=True)
class Coverage:
    model_ids: Ints  # by symbol
    unknown_rate: float  # among the first pass's words


def match_words(
    vocabulary: Vocabulary,
    symbols: SymbolTable,
    first_pass: Iterable[Ints],
    source: str | Path,
    ignored: Collection[str] = (),
) -> Coverage:
    """Map each symbol to the model's id, and refuse a first pass that the model mostly does not know."""
    model_ids = vocabulary.encode(symbols.words, ignored)
    said = model_ids[np.concatenate([np.zeros(0, np.int32), *first_pass])]
    unknown, total = int(np.count_nonzero(said == UNKNOWN)), int(np.count_nonzero(said != SKIPPED))
    check_coverage(unknown, total, source)
    return Coverage(model_ids, unknown / max(total, 1))
