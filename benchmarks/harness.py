"""What the benchmarks share: timing whole processes, and handing a model to Kaldi."""

import os
import struct
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}


@dataclass(frozen=True)
class Timing:
    seconds: float
    processor_seconds: float
    peak_megabytes: float
    output: str


def timed(command: list[str | Path], repeats: int = 1, one_cpu: bool = False, folder: Path | None = None) -> Timing:
    """The median of several runs of a whole process, which `one_cpu` confines with all its children."""
    environment = os.environ | ONE_THREAD
    command = ["taskset", "-c", str(min(os.sched_getaffinity(0))), *command] if one_cpu else command
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # Kaldi gets the best kernels for this processor
        environment.pop(name, None)
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # as after `pip install`, modules are compiled once
    timings = []
    for _ in range(repeats):
        with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
            started = time.perf_counter()
            process = subprocess.Popen(command, stdout=output, stderr=errors, env=environment, cwd=folder)
            _, status, usage = os.wait4(process.pid, 0)
            seconds, process.returncode = time.perf_counter() - started, os.waitstatus_to_exitcode(status)
            output.seek(0)
            errors.seek(0)
            if status:
                raise SystemExit(f"{command[0]} failed:\n{errors.read()[-2000:]}")
            timings.append(Timing(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, output.read()))
    return sorted(timings, key=lambda timing: timing.seconds)[repeats // 2]


def print_table(header: list[str], rows: list[list[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, row)), "|", flush=True)


def write_kaldi_matrix(path: Path, matrix: np.ndarray) -> None:
    sizes = b"".join(struct.pack("<bi", 4, size) for size in matrix.shape)
    path.write_bytes(b"\0BFM " + sizes + np.ascontiguousarray(matrix, "<f4").tobytes())


def write_kaldi_lstm(path: Path, inputs: int, hidden: int, affine: str, output: str = "hidden") -> None:
    """A one-layer nnet3 LSTM. `affine` gives the type and options of the gates' component; `output` is a descriptor.

    The output "projected" adds a layer whose weights are in `projection.mat`, beside `path`.
    """
    config = path.with_suffix(".config")
    projection = (
        f"component name=projected type=NaturalGradientAffineComponent matrix={path.parent}/projection.mat"
        " max-change=1.5\n"
        "component-node name=projected component=projected input=hidden\n"
    )
    config.write_text(
        f"input-node name=input dim={inputs}\n"
        f"component name=gates type={affine}\n"
        f"component name=lstm type=LstmNonlinearityComponent cell-dim={hidden} param-stddev=0 max-change=0.75\n"
        f"dim-range-node name=word input-node=input dim-offset=0 dim={hidden}\n"
        "component-node name=gates component=gates input=Append(word, IfDefined(Offset(hidden, -1)))\n"
        "component-node name=lstm component=lstm input=Append(gates, IfDefined(Offset(cell, -1)))\n"
        f"dim-range-node name=cell input-node=lstm dim-offset=0 dim={hidden}\n"
        f"dim-range-node name=hidden input-node=lstm dim-offset={hidden} dim={hidden}\n"
        + projection * (output == "projected")
        + f"output-node name=output input={output}\n"
    )
    timed(["nnet3-init", config, path])
