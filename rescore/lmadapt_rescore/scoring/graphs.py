"""ONNX graphs on the device that was asked for."""

import contextlib
import ctypes
import io
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import onnxruntime
from numpy.typing import NDArray

from lmadapt_rescore.errors import InputError

_CUDA = "CUDAExecutionProvider"
_FATAL_ONLY = 4


def has_gpu() -> bool:
    """Whether the NVIDIA driver sees a device. Asking onnxruntime instead is slow, and it lists CUDA regardless."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return driver.cuInit(0) == 0 and _CUDA in onnxruntime.get_available_providers()


class Graph:
    """One ONNX file. `on_cuda` tells where it really runs: onnxruntime falls back to the CPU with only a log line."""

    def __init__(self, path: Path, cuda: bool, threads: int) -> None:
        onnxruntime.set_default_logger_severity(_FATAL_ONLY)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads  # left to itself, onnxruntime pins threads to CPUs it may not use
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # several graphs share the cores
        options.enable_mem_pattern = False  # it keeps a plan for every batch size that it meets
        # TF32 would move costs by more than they are checked to.
        providers = [(_CUDA, {"use_tf32": "0"})] * cuda + ["CPUExecutionProvider"]
        with contextlib.redirect_stdout(io.StringIO()):  # where onnxruntime reports its fallbacks
            if cuda:
                onnxruntime.preload_dlls()
            try:
                self._session = onnxruntime.InferenceSession(path, options, providers)
            except Exception as error:  # onnxruntime's exceptions have no other common base
                cause = " ".join(str(error).split())
                raise InputError(f"cannot be loaded ({cause}); export the model again", path) from error
        self.on_cuda = _CUDA in self._session.get_providers()
        self.inputs = [node.name for node in self._session.get_inputs()]
        self._outputs = [node.name for node in self._session.get_outputs()]

    def __call__(self, available: Mapping[str, NDArray[Any]]) -> list[NDArray[Any]]:
        """The outputs, given those of the `available` arrays that the graph declares as inputs."""
        return self._session.run(self._outputs, {name: available[name] for name in self.inputs})
