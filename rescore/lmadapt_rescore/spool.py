"""A list kept on disk, so that input is parsed once, may come from a pipe, and need not fit in memory."""

import dataclasses
import tempfile
from array import array
from collections.abc import Iterator
from itertools import compress
from operator import not_
from typing import Any, NamedTuple

import numpy as np

_IN_MEMORY_BYTES = 32 << 20
_ALIGNMENT = 8
# A record's class and, for each field that is an array, its type and the shape of a row.
_Layout = tuple[type[Any], tuple[tuple[np.dtype[Any], tuple[int, ...]] | None, ...]]


class _Entry(NamedTuple):
    offset: int
    size: int
    layout: _Layout
    others: tuple[Any, ...]  # the fields that are not arrays


class Spool[Record]:
    """Dataclass instances whose array fields go to a nameless temporary file. Not for several threads."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115 (lives as long as the spool)
        self._size = 0
        self._entries: list[_Entry] = []
        self._layouts: dict[_Layout, _Layout] = {}  # so that entries share them

    def __del__(self) -> None:
        self._file.close()

    def __len__(self) -> int:
        return len(self._entries)

    def append(self, record: Record) -> None:
        """Stored as each field's length, then the arrays."""
        values = [getattr(record, field.name) for field in dataclasses.fields(record)]  # type: ignore[arg-type]
        forms = tuple((value.dtype, value.shape[1:]) if isinstance(value, np.ndarray) else None for value in values)
        chunks = [array("q", [len(value) if form else 0 for value, form in zip(values, forms, strict=True)]).tobytes()]
        for value in compress(values, forms):
            chunks += value.tobytes(), bytes(-value.nbytes % _ALIGNMENT)
        self._file.seek(self._size)
        size = self._file.write(b"".join(chunks))
        layout = self._layouts.setdefault((type(record), forms), (type(record), forms))
        self._entries.append(_Entry(self._size, size, layout, tuple(compress(values, map(not_, forms)))))
        self._size += size

    def __getitem__(self, index: int) -> Record:
        offset, size, (kind, forms), others = self._entries[index]
        data = np.empty(size, np.uint8)
        self._file.seek(offset)
        self._file.readinto(data.data)
        place, values, plain = 8 * len(forms), [], iter(others)
        for length, form in zip(data[:place].view(np.int64).tolist(), forms, strict=True):
            values.append(np.ndarray((length, *form[1]), form[0], data, place) if form else next(plain))
            place += values[-1].nbytes + -values[-1].nbytes % _ALIGNMENT if form else 0
        return kind(*values)

    def __iter__(self) -> Iterator[Record]:
        return map(self.__getitem__, range(len(self)))
