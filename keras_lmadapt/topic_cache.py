"""Topic vectors kept from one epoch to the next."""

import numpy as np

from lmadapt_rescore.arrays import Floats, Ints

_MAX_VALUES = 1 << 27
_SLOTS_PER_WINDOW = 8


class TopicCache:
    """A hash table of bounded size, keyed by a window's words, since each epoch cuts the text in other places.

    A slot keeps its first window. Were it overwritten, a text too large for the table would never find anything.
    """

    def __init__(self, expected_windows: int, window: int, topics: int) -> None:
        self._slots = np.uint64(min(_SLOTS_PER_WINDOW * expected_windows, _MAX_VALUES // topics) | 1)
        self._multipliers = np.random.default_rng(0).integers(1 << 63, size=window, dtype=np.uint64)
        self._keys, self._vectors = np.zeros(self._slots, np.uint64), np.zeros((self._slots, topics), np.float32)

    def _keys_of(self, windows: Ints) -> Ints:
        return windows.astype(np.uint64) @ self._multipliers | np.uint64(1)  # 0 marks a free slot

    def look_up(self, windows: Ints) -> tuple[Floats, Ints]:
        """A vector for each window, and the rows whose vectors are not known."""
        keys = self._keys_of(windows)
        return self._vectors[keys % self._slots], np.flatnonzero(self._keys[keys % self._slots] != keys)

    def store(self, windows: Ints, vectors: Floats) -> None:
        keys = self._keys_of(windows)
        slots, rows = np.unique(keys % self._slots, return_index=True)
        free = self._keys[slots] == 0
        self._keys[slots[free]], self._vectors[slots[free]] = keys[rows[free]], vectors[rows[free]]
