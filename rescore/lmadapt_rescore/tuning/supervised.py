"""Weights that give the fewest word errors on transcribed n-best lists."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from lmadapt_rescore.arrays import Floats, Ints, offsets_of
from lmadapt_rescore.nbest.lists import NBestList
from lmadapt_rescore.tuning.weights import Weights

_NN_WEIGHTS = np.arange(21) / 20
_LM_WEIGHTS = np.array([1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 20, 23, 26, 30], float)
_PENALTIES = np.arange(-6, 7) / 2


class ErrorSurface:
    """The errors that the best hypotheses would make, as a function of the weights."""

    def __init__(self, scored: Iterable[tuple[NBestList, Floats, Ints]]) -> None:
        """Takes each list with its neural costs and its errors."""
        columns = [
            # Costs relative to the list's least are small enough for single precision.
            np.array(
                [cost - cost.min() for cost in (one.acoustic, one.graph, neural - one.old_lm, one.lengths)] + [errors],
                "f",
            )
            for one, neural, errors in scored
            if len(one)
        ]
        self._sizes = np.array([column.shape[1] for column in columns])
        self._firsts = offsets_of(self._sizes)[:-1]
        self._acoustic, self._graph, self._change, self._lengths, self._errors = np.concatenate(columns, axis=1)

    def errors(self, nn_weight: float, lm_weight: float, word_penalty: float) -> int:
        costs = self._acoustic / lm_weight + self._graph + nn_weight * self._change + word_penalty * self._lengths
        lowest = np.flatnonzero(costs == np.repeat(np.minimum.reduceat(costs, self._firsts), self._sizes))
        return int(self._errors[lowest[np.searchsorted(lowest, self._firsts)]].sum(dtype=np.int64))

    def best(self, axes: Sequence[Floats], start: Sequence[float]) -> list[float]:
        """The best point of a grid. A point's neighbours count too, since a lone dip is only luck."""
        points = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
        errors = np.reshape([self.errors(*point) for point in points.reshape(-1, 3).tolist()], points.shape[:3])
        smooth = errors.astype(float)
        for axis in range(3):
            lines = np.moveaxis(smooth, axis, 0)
            padded = np.concatenate([lines[:1], lines, lines[-1:]])
            lines[:] = (padded[:-2] + 2 * lines + padded[2:]) / 4
        distances = np.abs(points - start).sum(axis=-1)
        chosen = np.lexsort((distances.ravel(), smooth.ravel(), errors.ravel() > self.errors(*start)))[0]
        return points.reshape(-1, 3)[chosen].tolist()


def _axes(end_to_end: bool, held: Sequence[float | None]) -> list[Floats]:
    # End to end, there is no graph cost to weigh the score against.
    grids = _NN_WEIGHTS, np.ones(1) if end_to_end else _LM_WEIGHTS, _PENALTIES
    return [grid if value is None else np.array([value]) for grid, value in zip(grids, held, strict=True)]


def tune_first_pass(
    counted: Iterable[tuple[NBestList, Ints]], start: Weights, held: Sequence[float | None] = (None, None)
) -> Weights:
    """`start` with the best first-pass weights, given lists and their errors. These decide the context."""
    surface = ErrorSurface((one, one.old_lm, errors) for one, errors in counted)
    point = 0.0, start.first_pass_lm_weight, start.first_pass_word_penalty
    _, lm_weight, word_penalty = surface.best(_axes(False, (0.0, *held)), point)
    return replace(start, first_pass_lm_weight=lm_weight, first_pass_word_penalty=word_penalty)


def tune_on_references(
    scored: Iterable[tuple[NBestList, Floats, Ints]],
    end_to_end: bool = False,
    held: Sequence[float | None] = (None, None, None),
    start: Weights | None = None,
) -> Weights:
    """`start`, or the defaults, with the best weights for the rescoring. `scored` is as for `ErrorSurface`.

    `held` has the neural weight, LM weight and word penalty that are not to be searched for.
    """
    default = Weights.default(end_to_end, *held)
    point = default.nn_weight, default.lm_weight, default.word_penalty
    nn_weight, lm_weight, word_penalty = ErrorSurface(scored).best(_axes(end_to_end, held), point)
    return replace(start or default, nn_weight=nn_weight, lm_weight=lm_weight, word_penalty=word_penalty)
