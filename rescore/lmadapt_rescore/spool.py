"""A list kept on disk, so that input is parsed once, may come from a pipe, and need not fit in memory."""

import dataclasses
import tempfile
from collections.abc import Iterator
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

Record = TypeVar("Record")
_IN_MEMORY_BYTES = 32 << 20


class _Stored(NamedTuple):
    offset: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]


class Spool(Generic[Record]):
    """Dataclass instances whose array fields go to a nameless temporary file. Not for several threads."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115 (lives as long as the spool)
        self._size = 0
        self._records: list[tuple[type[Record], list[Any]]] = []

    def __del__(self) -> None:
        self._file.close()

    def __len__(self) -> int:
        return len(self._records)

    def append(self, record: Record) -> None:
        self._file.seek(self._size)
        fields = dataclasses.fields(record)  # type: ignore[arg-type]
        self._records.append((type(record), [self._store(getattr(record, field.name)) for field in fields]))

    def __getitem__(self, index: int) -> Record:
        kind, values = self._records[index]
        return kind(*map(self._load, values))

    def __iter__(self) -> Iterator[Record]:
        return map(self.__getitem__, range(len(self)))

    def _store(self, value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            return value
        stored = _Stored(self._size, value.dtype, value.shape)
        self._size += self._file.write(value.tobytes())
        return stored

    def _load(self, value: Any) -> Any:
        if not isinstance(value, _Stored):
            return value
        array = np.empty(value.shape, value.dtype)
        if array.size:
            self._file.seek(value.offset)
            self._file.readinto(array.data)
        return array
