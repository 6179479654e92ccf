"""Time and memory on large inputs: ten times the training text, and a hundred hours of lists."""

import gzip
import math
import os
import subprocess
import time

from bench import Bench
from harness import timed

from lmadapt_rescore.formats.hypothesis_lines import find_file
from lmadapt_rescore.text import read_fields

HOURS = 100
TRAINING_SECONDS = 60  # after which memory is read


def training(bench: Bench) -> None:
    text = bench.work / "tenfold.txt"
    text.write_bytes((gzip.decompress((bench.data / "train.txt.gz").read_bytes()) + b"\n") * 10)
    command = ["lmadapt", "fit", text, "--valid", bench.data / "valid.txt.gz", "--out", bench.work / "large"]
    started = time.monotonic()
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        print(next(line for line in process.stderr if "to train" in line), end="")
        seconds = time.monotonic() - started
        time.sleep(TRAINING_SECONDS)
        process.kill()
        peak = os.wait4(process.pid, 0)[2].ru_maxrss / 1024
    print(f"The first epoch starts after {seconds:.0f} s. Peak memory {TRAINING_SECONDS} s later: {peak:,.0f} MB")


def rescoring(bench: Bench) -> None:
    segments, folder = [fields for _, fields in read_fields(bench.test / "segments")], bench.work / "hours"
    hours = sum(float(end) - float(start) for *_, start, end in segments) / 3600
    copies = range(math.ceil(HOURS / hours))
    folder.mkdir(exist_ok=True)
    for name in "words_text", "acwt", "lmwt.nolm", "lmwt.lmonly":
        lines = [" ".join(fields) for _, fields in read_fields(find_file(bench.test / "nbest", name))]
        with (folder / name).open("w") as stream:
            stream.writelines(f"{copy}_{line}\n" for copy in copies for line in lines)
    lines = (f"{copy}_{key} {copy}_{' '.join(rest)}\n" for copy in copies for key, *rest in segments)
    (folder / "segments").write_text("".join(lines))
    options = ["--segments", folder / "segments", "--device=cpu", "--out", bench.work / "lists"]
    done = timed(["lmadapt-rescore", "nbest", bench.exported("default"), folder, *options])
    print(f"{hours * len(copies):.0f} hours of 100-best lists: {done.seconds:.0f} s, {done.peak_megabytes:,.0f} MB")
