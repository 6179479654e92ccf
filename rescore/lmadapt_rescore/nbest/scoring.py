"""The costs of many n-best lists, computed in large batches."""

from collections.abc import Iterator, Mapping

import numpy as np

from lmadapt_rescore.arrays import Floats, Ints, offsets_of, spans
from lmadapt_rescore.mixtures.ensemble import Ensemble
from lmadapt_rescore.nbest.collection import NBestLists
from lmadapt_rescore.nbest.lists import NBestList
from lmadapt_rescore.scoring.scorer import States


def list_token_costs(
    ensemble: Ensemble, lists: NBestLists, utterances: Ints, starts: States, chosen: Mapping[int, Ints] | None = None
) -> Iterator[tuple[int, NBestList, Floats]]:
    """Each of `utterances`, in any order, with its list and its `Ensemble.token_costs`.

    `starts` has a row for each. With `chosen`, a list is cut down to those of its hypotheses.
    """

    def load(index: int) -> NBestList:
        return lists[index] if chosen is None else lists[index].take(chosen[index])

    def score(batch: tuple[Ints, list[NBestList]]) -> Iterator[tuple[int, NBestList, Floats]]:
        rows, members = batch
        joined = NBestList.join(members)
        start_rows = np.repeat(rows, [len(member) for member in members])
        costs = ensemble.token_costs(joined, starts, start_rows)
        ends = offsets_of(np.array([len(member.words) + len(member) for member in members]))[1:-1]
        return zip(utterances[rows].tolist(), members, np.split(costs, ends, axis=1), strict=True)

    # Lists of like length end together, so every level of their trie is a large product.
    order = np.argsort(-lists.longest[utterances], kind="stable")
    sizes = lists.sizes[utterances] if chosen is None else np.array([len(chosen[index]) for index in utterances])
    batches = (order[span] for span in spans(sizes[order], ensemble.max_rows))
    for scored in ensemble.map(score, ((rows, list(map(load, utterances[rows]))) for rows in batches)):
        yield from scored
