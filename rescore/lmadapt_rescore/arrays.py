"""Array types, and helpers for rows of unequal length stored end to end."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.integer[Any]]
Floats = NDArray[np.floating[Any]]
Bools = NDArray[np.bool_]

HASH_FACTOR = np.int64(0x5851F42D4C957F2D)  # odd, so that multiplying by it loses nothing


def offsets_of(lengths: Ints) -> Ints:
    """Where each row starts, followed by where the last one ends."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def ranges(starts: Ints, lengths: Ints) -> Ints:
    """`arange(start, start + length)` for each pair, end to end."""
    offsets = offsets_of(lengths)
    return np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])


def row_sums(values: NDArray[Any], lengths: Ints) -> NDArray[Any]:
    """The sum of each row, 0 for an empty one. Booleans are counted."""
    sums = np.zeros(len(lengths), np.float64 if values.dtype.kind == "f" else np.int64)
    filled = lengths > 0
    sums[filled] = np.add.reduceat(values, offsets_of(lengths)[:-1][filled], dtype=sums.dtype)
    return sums


def with_rows(array: NDArray[Any], rows: Ints, values: NDArray[Any]) -> NDArray[Any]:
    """`array`, or a longer copy if it is too short, with `values` in these rows, which ascend."""
    if len(rows) and rows[-1] >= len(array):
        longer = np.empty((int(rows[-1]) * 3 // 2 + 1, *array.shape[1:]), array.dtype)
        longer[: len(array)] = array
        array = longer
    array[rows] = values
    return array


def spans(sizes: Ints, budget: int) -> Iterator[slice]:
    """Cut items into consecutive runs whose sizes add up to at most `budget`. A larger item stands alone."""
    offsets = offsets_of(sizes)
    start = 0
    while start < len(sizes):
        stop = max(start + 1, int(np.searchsorted(offsets, offsets[start] + budget, side="right")) - 1)
        yield slice(start, stop)
        start = stop
