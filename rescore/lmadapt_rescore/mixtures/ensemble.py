"""The new LMs of a run, applied to one input. Most often there is one, an exported model."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from copy import copy
from itertools import starmap
from pathlib import Path
from typing import Self

import numpy as np

from lmadapt_rescore.arrays import Floats, Ints
from lmadapt_rescore.formats.data_directory import Recordings
from lmadapt_rescore.lattices.batch import LatticeBatch
from lmadapt_rescore.lattices.models import ArcModel, NeuralArcs, NgramArcs
from lmadapt_rescore.nbest.lists import NBestList
from lmadapt_rescore.ngram.model import NgramModel
from lmadapt_rescore.scoring import trie
from lmadapt_rescore.scoring.coverage import match_words
from lmadapt_rescore.scoring.model import ExportedModel
from lmadapt_rescore.scoring.rounds import rounds
from lmadapt_rescore.scoring.scorer import States
from lmadapt_rescore.symbols import SymbolTable
from lmadapt_rescore.vocabulary import RESERVED_WORDS, SKIPPED, Vocabulary

LanguageModel = ExportedModel | NgramModel

_MIN_UNKNOWN_WORDS = 20_000  # that an n-gram's `<unk>` stands for
_NGRAM_ROWS = 20_000


class Ensemble:
    """`first_pass` has each utterance's best words, by which LMs that do not suit the input are refused.

    Each LM's `States` are kept under its number, as in `0/topics`, so that one `take_states` serves all.
    """

    def __init__(
        self,
        lms: LanguageModel | Sequence[LanguageModel],
        symbols: SymbolTable,
        first_pass: Sequence[Ints],
        source: str | Path,
        ignored: Collection[str] = (),
    ) -> None:
        self.symbols, self._ignored = symbols, ignored
        self._lms = list(lms) if isinstance(lms, Sequence) else [lms]
        self._neural = {row: lm for row, lm in enumerate(self._lms) if isinstance(lm, ExportedModel)}
        vocabularies = [
            lm.vocabulary if isinstance(lm, ExportedModel) else Vocabulary([*RESERVED_WORDS, *lm.vocabulary])
            for lm in self._lms
        ]
        coverages = [match_words(words, symbols, first_pass, source, ignored) for words in vocabularies]
        self.model_ids = np.array([coverage.model_ids for coverage in coverages])  # [LMs, symbols]
        self.unknown_rate = coverages[0].unknown_rate
        for row, lm in enumerate(self._lms):
            if isinstance(lm, NgramModel):
                # For probabilities to be comparable, `<unk>` is shared out among the words that others know.
                known = {word.casefold() for words in vocabularies for word in words.words}
                missing = max(len(known) - len(lm.vocabulary), _MIN_UNKNOWN_WORDS)
                self._lms[row] = lm.for_any_word(self.model_ids[row] == SKIPPED, math.log(missing))
        self.max_rows = min((lm.scorer.max_rows for lm in self._neural.values()), default=_NGRAM_ROWS)

    def backward(self) -> tuple[list[int], Self]:
        """The numbers of the LMs that have a right-to-left model, and an ensemble of those models."""
        rows, other = [row for row, lm in self._neural.items() if lm.description.has_backward], copy(self)
        other._neural = dict(enumerate(self._neural[row].backward for row in rows))
        other._lms, other.model_ids = list(other._neural.values()), self.model_ids[rows]
        return rows, other

    def map[Item, Result](self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """As `ExportedModel.map`."""
        return next((lm.map for lm in self._neural.values()), map)(function, items)

    def rounds(
        self, keys: Sequence[str], best: Sequence[Ints], recordings: Recordings | None, context: str
    ) -> Iterator[tuple[Ints, States]]:
        """As `scoring.rounds`, which gives all models the same utterances. The caller keeps `best` up to date."""
        if not self._neural:
            yield np.arange(len(keys)), {}

        def schedule(row: int) -> Iterator[tuple[Ints, States]]:
            ids = self.model_ids[row]
            return rounds(self._neural[row], keys, lambda index: ids[best[index]], recordings, context, self._ignored)

        for turns in zip(*map(schedule, self._neural), strict=True):
            yield turns[0][0], self.joined([starts for _, starts in turns])

    def joined(self, starts: Sequence[States]) -> States:
        """From each exported model's own."""
        by_row = zip(self._neural, starts, strict=True)
        return {f"{row}/{name}": array for row, own in by_row for name, array in own.items()}

    def token_costs(self, hypotheses: NBestList, starts: States, start_rows: Ints) -> Floats:
        """[LMs, tokens]: the cost of each word and then of `</s>`, for hypothesis after hypothesis.

        From a right-to-left model, the boundary's cost comes before the words'.
        """
        words, lengths = hypotheses.words, hypotheses.lengths

        def costs(row: int, lm: LanguageModel) -> Floats:
            if isinstance(lm, NgramModel):
                return lm.token_costs(words, lengths)
            way = slice(None, None, -1 if lm.reads_backward else 1)
            ids = self.model_ids[row][words[way]]
            return trie.token_costs(lm.scorer, _own(starts, row), start_rows[way], ids, lengths[way])[way]

        return np.array(list(starmap(costs, enumerate(self._lms))))

    def arc_models(self, batch: LatticeBatch, starts: States) -> list[ArcModel]:
        return [
            NgramArcs(batch, lm)
            if isinstance(lm, NgramModel)
            else NeuralArcs(batch, lm.scorer, self.model_ids[row], _own(starts, row))
            for row, lm in enumerate(self._lms)
        ]


def _own(starts: States, row: int) -> States:
    prefix = f"{row}/"
    return {name.removeprefix(prefix): array for name, array in starts.items() if name.startswith(prefix)}
