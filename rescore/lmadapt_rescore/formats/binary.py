"""Bounds-checked reading of a little-endian binary file that is held in memory."""

import struct
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lmadapt_rescore.errors import InputError


class Cursor:
    def __init__(self, data: bytes, kind: str, path: Path) -> None:
        self._rest = memoryview(data)
        self._kind = kind
        self._path = path

    def __len__(self) -> int:
        return len(self._rest)

    def require(self, condition: Any, fault: str) -> None:
        if not condition:
            raise InputError(f"is a damaged {self._kind} ({fault}); copy or make it again", self._path)

    def take(self, size: int) -> memoryview:
        self.require(0 <= size <= len(self), "it is cut off")
        taken, self._rest = self._rest[:size], self._rest[size:]
        return taken

    def unpack(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack(f"<{layout}", self.take(struct.calcsize(f"<{layout}")))

    def array(self, dtype: str, count: int) -> NDArray[Any]:
        return np.frombuffer(self.take(count * np.dtype(dtype).itemsize), dtype)
