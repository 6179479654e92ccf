"""Rescoring n-best lists: a first pass for each utterance's context, then a second for its costs."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from lmadapt_rescore.arrays import Floats, Ints, row_sums
from lmadapt_rescore.command import progress
from lmadapt_rescore.formats.data_directory import Recordings, Transcripts
from lmadapt_rescore.mixtures.ensemble import Ensemble, LanguageModel
from lmadapt_rescore.mixtures.mixer import Mixer, unmixed_costs
from lmadapt_rescore.nbest.collection import NBestLists
from lmadapt_rescore.nbest.decisions import choose
from lmadapt_rescore.nbest.limits import BACKWARD_BEAM
from lmadapt_rescore.nbest.lists import NBestList
from lmadapt_rescore.nbest.scoring import list_token_costs
from lmadapt_rescore.scoring.scorer import States
from lmadapt_rescore.tuning.weights import Weights

_BACKWARD_SHARE = 0.5


@dataclass(frozen=True)
class Rescored:
    """Each sequence has an item for each utterance. Words are ids in `lists.symbols`."""

    lists: NBestLists
    weights: Weights
    forward_costs: Sequence[Floats]  # −ln P, read from left to right
    neural_costs: Sequence[Floats]  # the same, averaged with those of any right-to-left model
    first_pass: Sequence[Ints]
    best: Sequence[Ints]

    def records(self) -> Iterator[Sequence[NDArray[Any]]]:
        """Each utterance's results, for a job to store."""
        return zip(self.forward_costs, self.neural_costs, self.first_pass, self.best, strict=True)

    @classmethod
    def from_records(
        cls, lists: NBestLists, weights: Weights, records: Iterable[tuple[int, Sequence[NDArray[Any]]]]
    ) -> Self:
        return cls(lists, weights, *zip(*(record for _, record in sorted(records, key=itemgetter(0))), strict=True))

    def transcripts(self, sentences: Sequence[Ints] | None = None) -> Transcripts:
        """The `best` words by key, or those given."""
        words = map(self.lists.symbols.decode, self.best if sentences is None else sentences)
        return dict(zip(self.lists.keys, words, strict=True))


class ListRescoring:
    """Fills in the sequences of `Rescored`, a round at a time. The arguments are those of `rescore_lists`."""

    def __init__(
        self, ensemble: Ensemble, lists: NBestLists, weights: Weights, mbr: bool, backward_beam: float
    ) -> None:
        self._lists, self._weights, self._mbr, self._beam = lists, weights, mbr, backward_beam
        self._mixer = weights.mixture and Mixer(weights.mixture, ensemble, lists.old_ngram)
        self._two_way, backward = ensemble.backward() if backward_beam and weights.nn_weight else ([], ensemble)
        self.ensembles = [ensemble, backward] if self._two_way else [ensemble]
        self._shares = _BACKWARD_SHARE * (weights.mixture.new_shares if weights.mixture else np.ones(1))[self._two_way]
        self.forward_costs: list[Floats] = [np.zeros(0)] * len(lists)
        self.neural_costs = list(self.forward_costs)
        self.best: list[Ints] = [np.zeros(0, np.int32)] * len(lists)

    def rescore(
        self, utterances: Ints, starts: Sequence[States], advance: Callable[[int], object] = lambda _: None
    ) -> None:
        """`starts` are the utterances', for each of `ensembles`. `advance` is told of the progress."""
        lists, forward, contenders, replaced = self._lists, self.ensembles[0], {}, {}
        for index, hypotheses, costs in list_token_costs(forward, lists, utterances, starts[0]):
            if self._mixer:
                neural = self._mixer.list_costs(hypotheses, costs)
            else:
                neural = unmixed_costs(hypotheses, costs, forward, lists.old_ngram)
            self.forward_costs[index] = neural
            if self._two_way:
                totals = self._weights.costs(hypotheses, neural)
                contenders[index] = np.flatnonzero(totals <= totals.min(initial=np.inf) + self._beam)
                replaced[index] = self._weighed(hypotheses, costs[self._two_way])[contenders[index]]
            else:
                self._decide(index, hypotheses, neural)
            advance(1)
        if not self._two_way:
            return
        for index, hypotheses, costs in list_token_costs(self.ensembles[1], lists, utterances, starts[1], contenders):
            own = self._weighed(hypotheses, costs) - replaced[index]
            # The others get the worst change of any contender, so that they stay behind.
            changes = np.full(lists.sizes[index], own.max(initial=-np.inf))
            changes[contenders[index]] = own
            self._decide(index, lists[index], self.forward_costs[index] + changes)
            advance(1)

    def _weighed(self, hypotheses: NBestList, token_costs: Floats) -> Floats:
        return row_sums(self._shares @ token_costs, hypotheses.lengths + 1)

    def _decide(self, index: int, hypotheses: NBestList, neural: Floats) -> None:
        self.neural_costs[index] = neural
        self.best[index] = choose(hypotheses, self._weights.costs(hypotheses, neural), self._mbr)


def rescore_lists(
    model: LanguageModel | Sequence[LanguageModel],
    lists: NBestLists,
    recordings: Recordings | None = None,
    weights: Weights | None = None,
    context: str = "first-pass",
    ignored: Collection[str] = (),
    mbr: bool = False,
    backward_beam: float = BACKWARD_BEAM,
) -> Rescored:
    """Score every hypothesis, and choose the best of each list.

    Args:
        model: the language model, or those of `weights.mixture` but for the first pass's.
        lists: the hypotheses.
        recordings: which utterances share context. Without it, none do.
        weights: by default, those for this kind of list.
        context: the "first-pass" text of all other utterances, the "rescored" text of earlier ones, or "none".
        ignored: words that are neither scored nor context.
        mbr: whether to choose by minimum Bayes risk instead of by lowest cost.
        backward_beam: a right-to-left model scores the hypotheses this close to the best total cost; at 0, none.
    """
    weights = weights or Weights.default(lists.end_to_end)
    first_pass = [choose(hypotheses, weights.first_pass_costs(hypotheses)) for hypotheses in lists]
    ensemble = Ensemble(model, lists.symbols, first_pass, lists.source, ignored)
    run = ListRescoring(ensemble, lists, weights, mbr, backward_beam)
    run.best[:] = first_pass
    schedules = [one.rounds(lists.keys, run.best, recordings, context) for one in run.ensembles]
    with progress("scoring", len(lists) * len(schedules), "lists") as advance:
        for turns in zip(*schedules, strict=True):
            run.rescore(turns[0][0], [starts for _, starts in turns], advance)
    return Rescored(lists, weights, run.forward_costs, run.neural_costs, first_pass, run.best)
