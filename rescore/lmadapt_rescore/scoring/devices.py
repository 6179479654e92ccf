"""Where graphs run, and the sizes of batch that suit each place."""

import ctypes
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import onnxruntime

CUDA_PROVIDER = "CUDAExecutionProvider"


@dataclass
class Device:
    name: str  # onnxruntime's
    shares_memory: bool  # with NumPy, so that handing it an array copies nothing
    rows: int  # in one step of the LSTM
    windows: int  # in one call for topics
    exact_scores: int  # rows times vocabulary, in one call

    @classmethod
    def named(cls, name: str) -> Self:
        return replace(_DEVICES[name])  # type: ignore[return-value]

    def halve_batches(self) -> bool:
        """False if they could be no smaller."""
        sizes = self.rows, self.windows, self.exact_scores
        self.rows, self.windows, self.exact_scores = (max(size // 2, 1) for size in sizes)
        return max(sizes) > 1


_DEVICES = {
    # With more, a call's arrays no longer stay in the processor's cache.
    "cpu": Device("cpu", shares_memory=True, rows=768, windows=64, exact_scores=1 << 23),
    # A call is a few dozen kernel launches, so it should be large. These take some 500 MB at 300 units.
    "cuda": Device("cuda", shares_memory=False, rows=16_384, windows=2048, exact_scores=1 << 25),
}


class BatchTooLargeError(MemoryError):
    """The device ran out of memory, and its batches have been made smaller."""


def retried[Result](work: Callable[[], Result]) -> Result:
    """Call `work`, which must have no side effects, until its batches fit the device."""
    while True:
        try:
            return work()
        except BatchTooLargeError:
            continue


def has_gpu() -> bool:
    """Whether the NVIDIA driver sees a device. Asking onnxruntime instead is slow, and it lists CUDA regardless."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return driver.cuInit(0) == 0 and CUDA_PROVIDER in onnxruntime.get_available_providers()
