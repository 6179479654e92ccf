"""Word error rates, and whether two of them really differ."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from lmadapt_rescore.arrays import Ints, offsets_of, row_sums
from lmadapt_rescore.errors import InputError
from lmadapt_rescore.formats.data_directory import read_transcripts
from lmadapt_rescore.nbest.lists import NBestList
from lmadapt_rescore.symbols import EPSILON, SymbolTable

_BOOTSTRAP_SAMPLES = 2000
_SENTENCE_MARKS = ("<s>", "</s>", "<eps>")


def as_strings(words: Ints, lengths: Ints) -> list[str]:
    """Sentences with a character for each word, the form in which edit distances are fastest."""
    _, codes = np.unique(words, return_inverse=True)
    text, offsets = codes.astype("<u4").tobytes().decode("utf-32-le", "surrogatepass"), offsets_of(lengths).tolist()
    return [text[start:stop] for start, stop in pairwise(offsets)]


def edit_distances(first: Sequence[str], second: Sequence[str]) -> Ints:
    """Between each of `first` (rows) and each of `second` (columns), both from one call of `as_strings`."""
    from rapidfuzz import process  # like kaldialign, slow to import and needed by few runs
    from rapidfuzz.distance import Levenshtein

    return process.cdist(first, second, scorer=Levenshtein.distance, dtype=np.int32)


@dataclass(frozen=True)
class WordErrors:
    """Counts for each utterance that was scored."""

    words: Ints
    substitutions: Ints
    deletions: Ints
    insertions: Ints

    @property
    def errors(self) -> Ints:
        return self.substitutions + self.deletions + self.insertions

    @property
    def wer(self) -> float:
        return 100 * int(self.errors.sum()) / int(self.words.sum())

    def summary(self) -> dict[str, Any]:
        counts = {name: int(getattr(self, name).sum()) for name in ("errors", *self.__dataclass_fields__)}
        return {"wer": self.wer, **counts, "utterances": len(self.words)}

    def __str__(self) -> str:
        layout = "%WER {wer:.2f} [ {errors} / {words}, {insertions} ins, {deletions} del, {substitutions} sub ]"
        return layout.format_map(self.summary())


class References:
    """Transcripts to count errors against. Words in `ignored` are dropped from both sides."""

    def __init__(
        self,
        transcripts: Mapping[str, Sequence[str]],
        source: str | Path = "references",
        ignored: Collection[str] = (),
        case_sensitive: bool = False,
    ) -> None:
        self.source = source
        self._fold = str if case_sensitive else str.casefold
        self._ids = SymbolTable()
        self._ids.update(dict.fromkeys(map(self._fold, (*ignored, *_SENTENCE_MARKS)), EPSILON))
        self._words = {key: self._encode(words) for key, words in transcripts.items()}
        self._symbol_ids: Ints = np.zeros(0, np.int32)
        self._symbols: SymbolTable | None = None

    @classmethod
    def read(cls, path: str | Path, ignored: Collection[str] = (), case_sensitive: bool = False) -> References:
        if not (transcripts := read_transcripts(path)):
            raise InputError("is empty; give this set's `key words…`", path)
        return cls(transcripts, path, ignored, case_sensitive)

    def _encode(self, words: Sequence[str]) -> Ints:
        ids = self._ids.encode(map(self._fold, words))
        return ids[ids != EPSILON]

    @property
    def keys(self) -> list[str]:
        """In the order of the counts of `score`."""
        return list(self._words)

    def __contains__(self, key: str) -> bool:
        return key in self._words

    def count_words(self, keys: Iterable[str]) -> int:
        return sum(len(self._words.get(key, ())) for key in keys)

    def missing_from(self, keys: Collection[str]) -> list[str]:
        """The references that have none of these keys. If that leaves no word to score, the files do not match."""
        present = set(keys)
        if not any(len(words) for key, words in self._words.items() if key in present):
            raise InputError("has no words for any of these utterances; give this set's `key words…`", self.source)
        return [key for key in self._words if key not in present]

    def keep_only(self, keys: Collection[str]) -> None:
        present = set(keys)
        self._words = {key: words for key, words in self._words.items() if key in present}

    def score(self, hypotheses: Mapping[str, Sequence[str]]) -> WordErrors:
        """Errors as Kaldi's `compute-wer --mode=all` counts them: a missing hypothesis is an empty one."""
        import kaldialign

        rows = []
        for key, words in self._words.items():
            said = self._encode(hypotheses.get(key, ())).tolist()
            counts = kaldialign.edit_distance(words.tolist(), said) if len(words) else {"ins": len(said)}
            rows.append([len(words), *(counts.get(kind, 0) for kind in ("sub", "del", "ins"))])
        return WordErrors(*np.array(rows).T)

    def errors_in(self, hypotheses: NBestList, symbols: SymbolTable) -> Ints:
        """The errors of each hypothesis of a list whose key has a reference."""
        if symbols is not self._symbols or len(symbols.words) != len(self._symbol_ids):
            self._symbols, self._symbol_ids = symbols, self._ids.encode(map(self._fold, symbols.words))
        reference, words = self._words[hypotheses.key], self._symbol_ids[hypotheses.words]
        lengths = np.append(row_sums(words != EPSILON, hypotheses.lengths), len(reference))
        *said, truth = as_strings(np.concatenate([words[words != EPSILON], reference]), lengths)
        return edit_distances([truth], said)[0]


@dataclass(frozen=True)
class Comparison:
    difference: float  # the second WER less the first, in points
    low: float  # the 95% interval of the difference, by resampling utterances
    high: float
    p_value: float  # two-sided, of the matched-pair test with utterances as segments

    def __str__(self) -> str:
        interval = f"95% interval {self.low:+.2f} to {self.high:+.2f}"
        return f"difference {self.difference:+.2f} ({interval}), p = {self.p_value:.2g}"


def compare(first: WordErrors, second: WordErrors) -> Comparison:
    changes, rng = second.errors - first.errors, np.random.default_rng(0)
    samples = (rng.integers(len(changes), size=len(changes)) for _ in range(_BOOTSTRAP_SAMPLES))
    differences = [100 * changes[sample].sum() / max(first.words[sample].sum(), 1) for sample in samples]
    low, high = np.percentile(differences, [2.5, 97.5]).tolist()
    spread = math.sqrt(2 * int(changes @ changes))
    return Comparison(second.wer - first.wer, low, high, math.erfc(abs(int(changes.sum())) / spread) if spread else 1.0)
