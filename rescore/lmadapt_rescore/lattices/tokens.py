"""What the searches share: tables of partial paths, and grouping of their rows."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from lmadapt_rescore.arrays import HASH_FACTOR, Floats, Ints


class Columns:
    """A base for dataclasses whose fields are arrays of one length. Indexing takes rows."""

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def __getitem__(self, rows: Ints) -> Self:
        return type(self)(*(column.take(rows, axis=0) for column in vars(self).values()))

    @classmethod
    def join(cls, tables: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(table).values() for table in tables), strict=True)))


def scrambled(values: Ints) -> Ints:
    """A 64-bit hash of each value, so that sums and products of them collide only by chance."""
    hashes = (values.astype(np.int64) + 1) * HASH_FACTOR
    return (hashes ^ (hashes >> 29)) * HASH_FACTOR


def best_of_each(keys: Ints, costs: Floats) -> tuple[Ints, Ints]:
    """For each distinct key, its cheapest row (the first, in a tie); and for each row, its key's place among those."""
    distinct, groups = np.unique(keys, return_inverse=True)
    least = np.full(len(distinct), np.inf)
    np.minimum.at(least, groups, costs)
    rows = np.flatnonzero(costs == least[groups])[::-1]
    best = np.empty(len(distinct), np.int64)
    best[groups[rows]] = rows
    return best, groups


def ranks_within(groups: Ints) -> Ints:
    """For sorted group numbers, how many earlier rows each row's group has."""
    sizes = np.bincount(groups)
    return np.arange(len(groups)) - (np.cumsum(sizes) - sizes)[groups]
