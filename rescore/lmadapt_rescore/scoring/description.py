"""`model.json`: what the exporter tells the rescorer about a model folder."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from isal.isal_zlib import crc32

from lmadapt_rescore.errors import InputError
from lmadapt_rescore.outputs import finish_replacing
from lmadapt_rescore.versioned import StoredFormat

_FORMAT = StoredFormat("exported model", 1, "lmadapt-export", sealed=True)
DESCRIPTION_FILE = "model.json"
BACKWARD = "backward_"  # starts the names of the right-to-left model's graphs


def checksum(path: Path) -> int:
    value = 0
    with path.open("rb") as stream:
        while block := stream.read(1 << 20):
            value = crc32(block, value)
    return value


@dataclass(frozen=True)
class Description:
    vocabulary_size: int
    vocabulary_checksum: int
    unknown_cost: float  # added to the cost of `<unk>`, which all unknown words share
    self_normalized: bool  # whether raw scores serve as log-probabilities
    topics: int
    window: int  # 0 for a model without topics
    topics_per_word: bool
    states: dict[str, int]  # the name and width of each recurrent state
    graphs: dict[str, list[str]]  # the inputs of each `NAME.onnx`
    checksums: dict[str, int]  # CRC-32 by file name

    @property
    def has_cache(self) -> bool:
        return "cache" in self.graphs

    @property
    def has_backward(self) -> bool:
        return f"{BACKWARD}step" in self.graphs

    def write(self, folder: Path) -> None:
        _FORMAT.write(folder / DESCRIPTION_FILE, asdict(self))

    @classmethod
    def read(cls, folder: Path) -> Self:
        finish_replacing(folder)
        description = _FORMAT.read_as(cls, folder / DESCRIPTION_FILE)
        for name, expected in description.checksums.items():
            path = folder / Path(name).name
            if not path.is_file() or checksum(path) != expected:
                raise InputError("is missing, damaged or from another model; copy or export the model again", path)
        return description
