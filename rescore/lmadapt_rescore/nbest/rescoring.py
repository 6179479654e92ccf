"""Rescoring n-best lists: a first pass for each utterance's context, then a second for its costs."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from lmadapt_rescore.arrays import Floats, Ints, offsets_of, spans
from lmadapt_rescore.command import progress
from lmadapt_rescore.formats.data_directory import Recordings, Transcripts
from lmadapt_rescore.mixtures.ensemble import Ensemble, LanguageModel
from lmadapt_rescore.mixtures.mixer import Mixer, unmixed_costs
from lmadapt_rescore.nbest.collection import NBestLists
from lmadapt_rescore.nbest.decisions import choose
from lmadapt_rescore.nbest.lists import NBestList
from lmadapt_rescore.scoring.scorer import States
from lmadapt_rescore.tuning.weights import Weights


def list_token_costs(
    ensemble: Ensemble, lists: NBestLists, utterances: Ints, starts: States
) -> Iterator[tuple[int, NBestList, Floats]]:
    """Each of `utterances`, in any order, with its list and its `Ensemble.token_costs`. `starts` has a row for each."""

    def score(batch: tuple[Ints, list[NBestList]]) -> Iterator[tuple[int, NBestList, Floats]]:
        rows, members = batch
        joined = NBestList.join(members)
        start_rows = np.repeat(rows, [len(member) for member in members])
        costs = ensemble.token_costs(joined, starts, start_rows)
        ends = offsets_of(np.array([len(member.words) + len(member) for member in members]))[1:-1]
        return zip(utterances[rows].tolist(), members, np.split(costs, ends, axis=1), strict=True)

    # Lists of like length end together, so every level of their trie is a large product.
    order = np.argsort(-lists.longest[utterances], kind="stable")
    batches = (order[span] for span in spans(lists.sizes[utterances][order], ensemble.max_rows))
    for scored in ensemble.map(score, ((rows, [lists[index] for index in utterances[rows]]) for rows in batches)):
        yield from scored


@dataclass(frozen=True)
class Rescored:
    """Each sequence has an item for each utterance. Words are ids in `lists.symbols`."""

    lists: NBestLists
    weights: Weights
    neural_costs: Sequence[Floats]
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
) -> Rescored:
    """Score every hypothesis, and choose the best of each list.

    Args:
        model: the language model, or those of `weights.mixture` but for the first pass's.
        lists: the hypotheses.
        recordings: which utterances share context. Without it, none do.
        weights: by default, those for this kind of list.
        context: an utterance follows the "first-pass" text of those before it, their "rescored" text, or "none".
        ignored: words that are neither scored nor context.
        mbr: whether to choose by minimum Bayes risk instead of by lowest cost.
    """
    weights = weights or Weights.default(lists.end_to_end)
    first_pass = [choose(hypotheses, weights.first_pass_costs(hypotheses)) for hypotheses in lists]
    ensemble, best = Ensemble(model, lists.symbols, first_pass, lists.source, ignored), list(first_pass)
    mixer = weights.mixture and Mixer(weights.mixture, ensemble, lists.old_ngram)
    neural_costs: list[Floats] = [np.zeros(0)] * len(lists)

    with progress("scoring", len(lists), "utterances") as advance:
        for utterances, starts in ensemble.rounds(lists.keys, best, recordings, context):
            for index, hypotheses, costs in list_token_costs(ensemble, lists, utterances, starts):
                if mixer:
                    neural_costs[index] = mixer.list_costs(hypotheses, costs)
                else:
                    neural_costs[index] = unmixed_costs(hypotheses, costs, ensemble, lists.old_ngram)
                best[index] = choose(hypotheses, weights.costs(hypotheses, neural_costs[index]), mbr)
                advance(1)
    return Rescored(lists, weights, neural_costs, first_pass, best, ensemble.unknown_rate)
