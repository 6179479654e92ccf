"""Rescoring n-best lists: a first pass for each utterance's context, then a second for its costs."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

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
    unknown_rate: float

    def transcripts(self, sentences: Sequence[Ints] | None = None) -> Transcripts:
        """The `best` words by key, or those given."""
        words = map(self.lists.symbols.decode, self.best if sentences is None else sentences)
        return dict(zip(self.lists.keys, words, strict=True))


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
    ensemble, best = Ensemble(model, lists.symbols, first_pass, lists.source, ignored), list(first_pass)
    mixer = weights.mixture and Mixer(weights.mixture, ensemble, lists.old_ngram)
    two_way, backward = ensemble.backward() if backward_beam and weights.nn_weight else ([], ensemble)
    backward_rounds = backward.rounds(lists.keys, best, recordings, context)
    shares = _BACKWARD_SHARE * (weights.mixture.new_shares[two_way] if weights.mixture else np.ones(len(two_way)))
    forward_costs: list[Floats] = [np.zeros(0)] * len(lists)
    neural_costs = list(forward_costs)

    def decide(index: int, hypotheses: NBestList) -> None:
        best[index] = choose(hypotheses, weights.costs(hypotheses, neural_costs[index]), mbr)

    def weighed(hypotheses: NBestList, costs: Floats) -> Floats:
        return row_sums(shares @ costs, hypotheses.lengths + 1)

    with progress("scoring", len(lists) * (1 + bool(two_way)), "lists") as advance:
        for utterances, starts in ensemble.rounds(lists.keys, best, recordings, context):
            contenders, replaced = {}, {}
            for index, hypotheses, costs in list_token_costs(ensemble, lists, utterances, starts):
                if mixer:
                    neural = mixer.list_costs(hypotheses, costs)
                else:
                    neural = unmixed_costs(hypotheses, costs, ensemble, lists.old_ngram)
                forward_costs[index] = neural_costs[index] = neural
                if two_way:
                    totals = weights.costs(hypotheses, neural)
                    contenders[index] = np.flatnonzero(totals <= totals.min(initial=np.inf) + backward_beam)
                    replaced[index] = weighed(hypotheses, costs[two_way])[contenders[index]]
                else:
                    decide(index, hypotheses)
                advance(1)
            if not two_way:
                continue
            for index, hypotheses, costs in list_token_costs(backward, lists, *next(backward_rounds), contenders):
                changes = weighed(hypotheses, costs) - replaced[index]
                # The others get the worst change of any contender, so that they stay behind.
                neural_costs[index] = forward_costs[index] + changes.max(initial=-np.inf)
                neural_costs[index][contenders[index]] = forward_costs[index][contenders[index]] + changes
                decide(index, lists[index])
                advance(1)
    return Rescored(lists, weights, forward_costs, neural_costs, first_pass, best, ensemble.unknown_rate)
