"""ONNX graphs on the device that was asked for."""

import contextlib
import io
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import onnxruntime
from numpy.typing import NDArray

from lmadapt_rescore.errors import InputError
from lmadapt_rescore.scoring.devices import CUDA_PROVIDER, BatchTooLargeError, Device

_FATAL_ONLY = 4
_OUT_OF_MEMORY = re.compile("Failed to allocate memory|Available memory of|out of memory|ALLOC_FAILED|bad.alloc")


class Resident:
    """An output that was left in the device's memory. A graph takes it as it is; NumPy gets a copy from a GPU."""

    def __init__(self, value: onnxruntime.OrtValue) -> None:
        self.value = value

    def __len__(self) -> int:
        return self.value.shape()[0]

    def __array__(self, dtype: object = None, copy: object = None) -> NDArray[Any]:
        return self.value.numpy()

    def __getitem__(self, rows: Any) -> NDArray[Any]:
        return self.value.numpy()[rows]


class Graph:
    """One ONNX file. `on_cuda` tells where it really runs: onnxruntime falls back to the CPU with only a log line."""

    def __init__(self, path: Path, device: Device, threads: int) -> None:
        onnxruntime.set_default_logger_severity(_FATAL_ONLY)
        options, cuda = onnxruntime.SessionOptions(), device.name == "cuda"
        options.intra_op_num_threads = threads  # left to itself, onnxruntime pins threads to CPUs it may not use
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # several graphs share the cores
        options.enable_mem_pattern = False  # it keeps a plan for every batch size that it meets
        # TF32 would move costs by more than they are checked to.
        providers = [(CUDA_PROVIDER, {"use_tf32": "0"})] * cuda + ["CPUExecutionProvider"]
        with contextlib.redirect_stdout(io.StringIO()):  # where onnxruntime reports its fallbacks
            if cuda:
                onnxruntime.preload_dlls()
            try:
                self._session = onnxruntime.InferenceSession(path, options, providers)
            except Exception as error:  # onnxruntime's exceptions have no other common base
                cause = " ".join(str(error).split())
                raise InputError(f"cannot be loaded ({cause}); export the model again", path) from error
        self._session.disable_fallback()  # or a fault on the GPU would move this one graph to the CPU
        self.on_cuda = CUDA_PROVIDER in self._session.get_providers()
        self.inputs = [node.name for node in self._session.get_inputs()]
        self._outputs = [node.name for node in self._session.get_outputs()]
        self._device = device

    def __call__(self, available: Mapping[str, Any]) -> list[NDArray[Any]]:
        """The outputs, given those of the `available` arrays that the graph declares as inputs."""
        return [value.numpy() for value in self._run(available, "cpu")]

    def on_device(self, available: Mapping[str, Any]) -> list[Any]:
        """As a call, but each output is a `Resident`."""
        return list(map(Resident, self._run(available, self._device.name)))

    def _run(self, available: Mapping[str, Any], destination: str) -> list[onnxruntime.OrtValue]:
        binding = self._session.io_binding()
        try:
            for name in self.inputs:
                if isinstance(array := available[name], Resident):
                    binding.bind_ortvalue_input(name, array.value)
                else:
                    binding.bind_cpu_input(name, array)
            for name in self._outputs:
                binding.bind_output(name, destination)
            self._session.run_with_iobinding(binding)
        except Exception as error:
            if _OUT_OF_MEMORY.search(str(error)):
                raise (BatchTooLargeError if self._device.halve_batches() else MemoryError)() from error
            raise
        return binding.get_outputs()
