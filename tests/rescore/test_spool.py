from dataclasses import astuple, dataclass

import numpy as np

from lmadapt_rescore import spool


@dataclass
class Record:
    key: str
    odd: np.ndarray
    number: int
    table: np.ndarray
    nothing: np.ndarray


def test_records_come_back_in_any_order(monkeypatch):
    monkeypatch.setattr(spool, "_IN_MEMORY_BYTES", 500)
    rng, stored = np.random.default_rng(0), spool.Spool()
    records = [
        Record(f"u{size}", np.arange(size, dtype=np.uint8), size, rng.random((size, 6))[:, ::2], np.zeros(0, np.int32))
        for size in range(12)
    ]
    for index, record in enumerate(records):
        stored.append(record)
        assert stored[index // 2].number == index // 2
    for found, expected in zip(stored, records, strict=True):
        for one, other in zip(astuple(found), astuple(expected), strict=True):
            np.testing.assert_array_equal(one, other, strict=True)
        assert found.table.flags.aligned
