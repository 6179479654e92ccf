"""Which hypothesis of a list to output."""

import numpy as np

from lmadapt_rescore.arrays import Floats, Ints
from lmadapt_rescore.metrics import as_strings, edit_distances
from lmadapt_rescore.nbest.lists import NBestList

_MAX_CANDIDATES = 100  # the rest have next to no probability, and the work grows with the square


def lowest_cost(hypotheses: NBestList, costs: Floats) -> int:
    """Of equal costs, the first pass's higher rank wins."""
    tied = np.flatnonzero(costs == costs.min())
    return int(tied[hypotheses.ranks[tied].argmin()])


def lowest_risk(hypotheses: NBestList, costs: Floats) -> int:
    """Minimum Bayes risk: the fewest word errors expected, were the truth drawn by exp(−cost)."""
    best = np.lexsort((hypotheses.ranks, costs))[:_MAX_CANDIDATES]
    candidates = hypotheses.take(best)
    sentences = as_strings(candidates.words, candidates.lengths)
    return int(best[(edit_distances(sentences, sentences) * np.exp(costs.min() - costs[best])).sum(axis=1).argmin()])


def choose(hypotheses: NBestList, costs: Floats, mbr: bool = False) -> Ints:
    """The words to output, which are none if the list is empty."""
    if not len(hypotheses):
        return hypotheses.words
    return hypotheses.hypothesis((lowest_risk if mbr else lowest_cost)(hypotheses, costs)).copy()
