"""Rescoring utterances as they arrive."""

import threading
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lmadapt_rescore.arrays import Floats, Ints
from lmadapt_rescore.errors import InputError
from lmadapt_rescore.formats.hypothesis_lines import encode_sentences
from lmadapt_rescore.mixtures.ensemble import Ensemble
from lmadapt_rescore.nbest.collection import NBestLists
from lmadapt_rescore.nbest.limits import BACKWARD_BEAM
from lmadapt_rescore.nbest.lists import NBestList
from lmadapt_rescore.nbest.rescoring import ListRescoring
from lmadapt_rescore.scoring.context import LiveReader
from lmadapt_rescore.scoring.endings import EndingKeeper
from lmadapt_rescore.scoring.model import ExportedModel
from lmadapt_rescore.scoring.scorer import States
from lmadapt_rescore.symbols import SymbolTable
from lmadapt_rescore.tuning.weights import Weights

_ONLY_ROW = np.zeros(1, int)


class Hypothesis(NamedTuple):
    """Costs are negated natural logs. For an end-to-end recogniser, give its negated score as `acoustic`, alone."""

    text: str
    acoustic: float  # unscaled
    graph: float = 0.0  # the whole graph cost, the old LM's included
    old_lm: float = 0.0


class Choice(NamedTuple):
    text: str
    costs: Floats  # the new total of each hypothesis


@dataclass
class _Recording:
    """A reader, and the next utterance's start, for each direction that the model reads in."""

    readers: list[LiveReader]
    starts: list[States]
    lock: threading.Lock = field(default_factory=threading.Lock)


class Rescorer:
    """Loads a model once, and keeps each recording's context. It chooses as `nbest --context rescored` does.

    Any threads may call it. Calls for one recording take turns, so make them in the order of its utterances.

    Args:
        model: an exported model, or its folder.
        weights: by default, those for Kaldi, or for an end-to-end recogniser if no hypothesis has a graph cost.
        ignored, mbr, backward_beam: as for `rescore_lists`.
    """

    def __init__(
        self,
        model: ExportedModel | str | Path,
        weights: Weights | str | Path | None = None,
        ignored: Collection[str] = (),
        mbr: bool = False,
        backward_beam: float = BACKWARD_BEAM,
    ) -> None:
        self._model = model if isinstance(model, ExportedModel) else ExportedModel(model, threads=1)
        self._weights = Weights.read(weights) if isinstance(weights, str | Path) else weights
        if self._weights and self._weights.mixture:
            raise InputError("a Rescorer applies one LM; tune the weights for that model alone")
        self._ignored, self._mbr, self._beam = ignored, mbr, backward_beam
        two_way = self._model.description.has_backward and backward_beam
        self._models = [self._model, self._model.backward] if two_way else [self._model]
        self._recordings: dict[Hashable, _Recording] = {}

    def rescore(self, hypotheses: Sequence[Hypothesis], recording: Hashable | None = None) -> Choice:
        """The best hypothesis, which then becomes context for `recording`. With none, the utterance stands alone."""
        lists = _as_lists(hypotheses)
        weights = self._weights or Weights.default(lists.end_to_end)
        scorers = [EndingKeeper(one.scorer) for one in self._models]
        model = self._model if recording is None else self._model.with_scorers(*scorers)
        ensemble = Ensemble(model, lists.symbols, [], lists.source, self._ignored)
        run = ListRescoring(ensemble, lists, weights, self._mbr, self._beam)
        context = self._context_of(recording)
        with context.lock:
            run.rescore(_ONLY_ROW, [one.joined([own]) for one, own in zip(run.ensembles, context.starts, strict=False)])
            if recording is not None:
                self._read(context, scorers, ensemble.model_ids[0][run.best[0]])
        return Choice(" ".join(lists.symbols.decode(run.best[0])), weights.costs(lists[0], run.neural_costs[0]))

    def end(self, recording: Hashable) -> None:
        """Forget a recording's context, which otherwise stays in memory."""
        self._recordings.pop(recording, None)

    def _context_of(self, recording: Hashable | None) -> _Recording:
        if known := self._recordings.get(recording):
            return known
        readers = [LiveReader(model.scorer, 1) for model in self._models]
        fresh = _Recording(readers, [reader.first_starts for reader in readers])
        return fresh if recording is None else self._recordings.setdefault(recording, fresh)

    def _read(self, context: _Recording, scorers: list[EndingKeeper], words: Ints) -> None:
        context.starts = [
            reader.read(scorer, _ONLY_ROW, [sentence], scorer.after(sentence))
            for reader, scorer, sentence in zip(context.readers, scorers, (words, words[::-1]), strict=False)
        ]


def _as_lists(hypotheses: Sequence[Hypothesis]) -> NBestLists:
    costs = np.array([hypothesis[1:] for hypothesis in hypotheses], float).reshape(-1, 3)
    if not np.isfinite(costs).all():
        raise InputError("a hypothesis has a cost that is not a finite number; leave it out")
    symbols, ranks = SymbolTable(), np.arange(1, len(hypotheses) + 1)
    texts = [" ".join(hypothesis.text.splitlines()) for hypothesis in hypotheses]
    words, lengths = encode_sentences(texts, symbols, "hypotheses", ranks.tolist())
    one = NBestList("utterance", ranks, lengths, words, *costs.T)
    return NBestLists([one], symbols, "hypotheses", end_to_end=not costs[:, 1:].any())
