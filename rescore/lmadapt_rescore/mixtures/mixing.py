"""The two ways to make one cost from several LMs' costs."""

from abc import ABC, abstractmethod

import numpy as np

from lmadapt_rescore.arrays import Floats


class Mix(ABC):
    """Mixes `costs`, [LMs, tokens]. Shares are [LMs, tokens] or [LMs, 1], and add up to 1 over the LMs."""

    def __init__(self, costs: Floats) -> None:
        self._costs = costs

    @abstractmethod
    def __call__(self, shares: Floats) -> tuple[Floats, Floats]:
        """Each token's mixed cost, and its derivative by each share."""


class Linear(Mix):
    """A weighted mean of probabilities."""

    def __init__(self, costs: Floats) -> None:
        self._least = costs.min(axis=0)
        self._ratios = np.exp(self._least - costs)  # to the greatest probability, so that they cannot all underflow

    def __call__(self, shares: Floats) -> tuple[Floats, Floats]:
        mixed = np.einsum("kt,kt->t", shares, self._ratios)
        return self._least - np.log(mixed), self._ratios / -mixed


class LogLinear(Mix):
    """A weighted mean of costs, as in Kaldi. A sentence's tokens may be added up first."""

    def __call__(self, shares: Floats) -> tuple[Floats, Floats]:
        return np.einsum("kt,kt->t", shares, self._costs), self._costs


MIXES: dict[str, type[Mix]] = {"linear": Linear, "log-linear": LogLinear}
