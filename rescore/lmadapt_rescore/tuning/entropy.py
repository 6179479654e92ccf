"""The entropy of lattices and n-best lists, and its derivatives.

This is the inside-outside form of the expectation semirings (Li and Eisner 2009). A backward pass in logs gives each
arc its probability given its source. With those, the first-order semiring's sums can neither underflow nor overflow,
and a pass each way gives the second-order terms for all arcs at once.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from lmadapt_rescore.arrays import Floats
from lmadapt_rescore.lattices.batch import LatticeBatch
from lmadapt_rescore.lattices.lattice import Lattice
from lmadapt_rescore.nbest.lists import NBestList


class PathDistribution:
    """p(path) = exp(−cost) / Z in each lattice of a batch, given the cost of each arc in the batch's order.

    Results are in nats. Two paths with the same words count as two hypotheses. A lattice with no path has entropy 0.
    """

    def __init__(self, batch: LatticeBatch, costs: Floats) -> None:
        self._batch = batch
        remaining = batch.backward(costs, np.logaddexp)
        self.log_totals = -remaining[batch.starts]  # ln Z of each lattice
        self._surprisals = batch.detours(costs, remaining)  # −ln p(arc | source); a path's add up to −ln p(path)
        self._choices = np.exp(-self._surprisals)
        dead_ends = ~np.isfinite(self._surprisals)
        self._surprisals[dead_ends] = self._choices[dead_ends] = 0
        # Large costs leave rounding errors, which would build up along a long lattice.
        self._choices /= np.bincount(batch.sources, self._choices)[batch.sources].clip(0.5)

    @cached_property
    def posteriors(self) -> Floats:
        """For each arc, the probability that the path goes through it, which is −∂ ln Z / ∂ cost."""
        visits = np.zeros(self._batch.states)
        visits[self._batch.starts] = 1
        return self._carry_forward(visits, np.zeros(len(self._choices)))

    def entropy(self) -> tuple[Floats, Floats]:
        """Each lattice's entropy, and its derivative by the cost of each of its arcs."""
        return self.expectation(self._surprisals)

    def expectation(self, values: Floats) -> tuple[Floats, Floats]:
        """Each lattice's expected sum of the arcs' `values`, and its derivative by the cost of each of its arcs."""
        batch = self._batch
        ahead = np.zeros(batch.states)  # the expected sum from each state on
        for arcs in reversed(batch.levels):
            np.add.at(ahead, batch.sources[arcs], self._choices[arcs] * (values[arcs] + ahead[batch.targets[arcs]]))
        # Along a path, these add up to how far its sum is from the mean, and so stay small however long it is.
        deviations = values + ahead[batch.targets] - ahead[batch.sources]
        covariances = self._carry_forward(np.zeros(batch.states), self.posteriors * deviations)
        return ahead[batch.starts], -covariances

    def _carry_forward(self, totals: Floats, additions: Floats) -> Floats:
        """What flows along each arc, when a state shares out all that it receives and each arc adds something."""
        batch = self._batch
        for arcs in batch.levels:
            additions[arcs] += totals[batch.sources[arcs]] * self._choices[arcs]
            np.add.at(totals, batch.targets[arcs], additions[arcs])
        return additions


def batch_of_lists(lists: Sequence[NBestList]) -> LatticeBatch:
    """N-best lists as a batch in which arc i is hypothesis i, counting on from one list to the next."""
    lattices = []
    for hypotheses in lists:
        zeros = np.zeros(len(hypotheses), np.int32)
        arcs = dict.fromkeys(["sources", "words", "frames", "alignment_starts"], zeros)
        costs = {"graph": hypotheses.graph, "acoustic": hypotheses.acoustic}
        lattices.append(replace(Lattice.empty(hypotheses.key), targets=zeros + 1, **arcs, **costs))  # type: ignore[arg-type]
    return LatticeBatch(lattices)
