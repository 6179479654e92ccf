"""Run `lmadapt-rescore` with these arguments, and print last the share of its time that matrix products take."""

import json
import sys
import tempfile
import time
from pathlib import Path

started = time.perf_counter()
import onnxruntime  # noqa: E402 (importing is part of the time)

from lmadapt_rescore.cli import main  # noqa: E402

sessions, create = [], onnxruntime.InferenceSession


def profiling(path, options, providers):
    options.enable_profiling, options.profile_file_prefix = True, f"{folder}/{len(sessions)}"
    sessions.append(create(path, options, providers))
    return sessions[-1]


onnxruntime.InferenceSession = profiling
with tempfile.TemporaryDirectory() as folder:
    status, seconds = main(sys.argv[1:]), time.perf_counter() - started
    events = (event for session in sessions for event in json.loads(Path(session.end_profiling()).read_text()))
    names = ("MatMul", "Gemm")
    products = sum(one["dur"] for one in events if any(name in one["args"].get("op_name", "") for name in names))
print(f"{products / 1e6 / seconds:.0%}")
sys.exit(status)
