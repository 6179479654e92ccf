"""One run as an array of jobs, each of which rescores some of the recordings.

A job leaves its results in a file that is named after all that they depend on. The job that finds every such file
in place writes the output from them, with the code that a single run uses.
"""

import hashlib
import heapq
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout
from numpy.typing import NDArray

from lmadapt_rescore.arrays import Ints
from lmadapt_rescore.command import note
from lmadapt_rescore.errors import InputError
from lmadapt_rescore.outputs import output_file
from lmadapt_rescore.tuning.weights import Weights

Record = Sequence[NDArray[Any]]  # one utterance's results
_FOLDER = ".lmadapt-jobs"
_STORED_NAME = re.compile(r"([0-9a-f]{16})\.(\d+|weights)")


def fingerprint(values: Iterable[object]) -> str:
    """Of arrays, and of other values whose `repr` is complete."""
    digest = hashlib.sha256()
    for value in values:
        digest.update(value.tobytes() if isinstance(value, np.ndarray) else repr(value).encode())
    return digest.hexdigest()[:16]


def share_out(groups: Sequence[Sequence[int]], sizes: Ints, jobs: int) -> Ints:
    """Each utterance's job, from 1. The largest recording that is left goes to the job with the least work."""
    owners, loads = np.zeros(len(sizes), int), [(0, job) for job in range(1, jobs + 1)]
    for size, group in sorted(((int(sizes[list(group)].sum()), list(group)) for group in groups), reverse=True):
        load, job = loads[0]
        heapq.heapreplace(loads, (load + size, job))
        owners[group] = job
    return owners


class Job:
    """Number `number` of `count`. `run` is the fingerprint of the input, the models and the options."""

    def __init__(self, out: Path, number: int, count: int, run: str, owners: Ints) -> None:
        self._folder, self._number, self._count, self._run, self._owners = out / _FOLDER, number, count, run, owners

    def _path(self, name: object) -> Path:
        return self._folder / f"{self._run}.{name}"

    def shared_weights(self, tune: Callable[[], Weights]) -> Weights:
        """The first job to get here tunes for all."""
        with FileLock(self._folder / "tuning.lock"):
            if not (path := self._path("weights")).exists():
                tune().write(path)
        return Weights.read(path)

    def run(
        self, compute: Callable[[Ints], Iterable[Record]], write: Callable[[Iterator[tuple[int, Record]]], None]
    ) -> None:
        """`compute` gives a record for each of some utterances. `write` gets all, in any order, with their indices."""
        name = f"Job {self._number} of {self._count}"
        if (path := self._path(self._number)).exists():
            note(f"{name} was done already.")
        else:
            own = np.flatnonzero(self._owners == self._number)
            with output_file(path) as staged, staged.open("wb") as stream:
                for record in compute(own) if len(own) else ():
                    for array in np.array(len(record)), *record:
                        np.save(stream, array, allow_pickle=False)
        if missing := [job for job in range(1, self._count + 1) if not self._path(job).exists()]:
            note(f"{name} is done. The last to finish writes the output; {len(missing)} are left, from {missing[0]}.")
            return
        try:
            with FileLock(self._folder / "writing.lock", blocking=False):
                write(self._records())
                self._remove_other_runs()
        except Timeout:
            note(f"{name} is done, and another is writing the output.")

    def _records(self) -> Iterator[tuple[int, Record]]:
        for job in range(1, self._count + 1):
            with (path := self._path(job)).open("rb") as stream:
                for index in np.flatnonzero(self._owners == job).tolist():
                    try:
                        yield index, [np.load(stream) for _ in range(np.load(stream))]
                    except (ValueError, EOFError) as error:
                        raise InputError(f"is damaged; delete it and run job {job} again", path) from error

    def _remove_other_runs(self) -> None:
        for path in self._folder.iterdir():
            if (stored := _STORED_NAME.fullmatch(path.name)) and stored[1] != self._run:
                path.unlink()
