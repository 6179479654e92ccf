"""The state of an unfinished training run, in one file that is replaced whole."""

import json
import zipfile
import zlib
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from keras_lmadapt.corpus import Corpus
from keras_lmadapt.training.settings import Settings
from lmadapt_rescore.arrays import Floats
from lmadapt_rescore.errors import InputError
from lmadapt_rescore.outputs import output_file

_VERSION = 1


@dataclass
class Position:
    """How far a run has come."""

    epoch: int = 0
    batch: int = 0  # within the epoch
    progress: float = 0.0  # of the learning rate's schedule
    rate_scale: float = 1.0
    topic_words: int = 0
    finished: bool = False
    history: list[dict[str, Any]] = field(default_factory=list)  # a record for each finished epoch


@dataclass(frozen=True)
class Checkpoint:
    position: Position
    variables: list[Floats]  # the network's and the optimiser's
    best_weights: list[Floats]

    def write(self, path: Path) -> None:
        arrays: dict[str, Any] = {"position": np.array(json.dumps(asdict(self.position)))}
        arrays |= {f"variable_{index}": array for index, array in enumerate(self.variables)}
        arrays |= {f"best_{index}": array for index, array in enumerate(self.best_weights)}
        with output_file(path) as staged:
            np.savez(staged, **arrays)

    @classmethod
    def read(cls, path: Path) -> Checkpoint:
        """With no such file, the start of a run."""
        if not path.exists():
            return cls(Position(), [], [])
        try:
            with np.load(path, allow_pickle=False) as arrays:
                groups = [[arrays[name] for name in arrays if name.startswith(kind)] for kind in ("variable_", "best_")]
                return cls(Position(**json.loads(str(arrays["position"]))), *groups)
        except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
            raise InputError("is a damaged checkpoint; delete it to train from the start", path) from error


def fingerprint(train: Corpus, valid: Corpus) -> int:
    value = zlib.crc32(repr(train.vocabulary.words).encode())
    for array in (train.tokens, train.document_offsets, valid.tokens, train.document_weights):
        value = value if array is None else zlib.crc32(array.data, value)
    return value


def checkpoint_path(model_folder: Path, settings: Settings, train: Corpus, valid: Corpus) -> Path:
    """Beside the model, and named after the run: another text or setting neither resumes nor overwrites it."""
    run, folder = zlib.crc32(repr((_VERSION, settings)).encode(), fingerprint(train, valid)), model_folder.resolve()
    return folder.with_name(f"{folder.name}.checkpoint-{run:08x}.npz")
