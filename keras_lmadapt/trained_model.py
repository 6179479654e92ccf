"""A trained model and its folder: `.keras` files, `words.txt` and `description.json`."""

import math
from collections.abc import Collection
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

import keras

from keras_lmadapt.corpus import Corpus
from keras_lmadapt.layers import WordCache
from keras_lmadapt.network import LanguageModel
from lmadapt_rescore.errors import InputError
from lmadapt_rescore.outputs import check_output_folder, finish_replacing, output_folder
from lmadapt_rescore.scoring.description import checksum
from lmadapt_rescore.versioned import StoredFormat
from lmadapt_rescore.vocabulary import UNKNOWN, Vocabulary

_FORMAT = StoredFormat("trained model", 1, "lmadapt fit", sealed=True)
_ARCHIVES = {"network": "model.keras", "cache": "cache.keras", "backward": "backward.keras"}
_KIND, _FILES = "a trained model", (*_ARCHIVES.values(), "words.txt", "description.json")
# A rare word's cost varies by some nats with its context. With no margin, half of them cost more than an unknown word.
_UNKNOWN_MARGIN = math.log(1000)


def unknown_word_cost(train: Corpus) -> float:
    """What one unknown word costs beyond `<unk>`: its share is that of a word seen once in training, less a margin."""
    return math.log(max(train.counts[UNKNOWN], 1)) + _UNKNOWN_MARGIN


def check_model_folder(folder: Path, inputs: Collection[Path] = ()) -> None:
    check_output_folder(folder, _KIND, _FILES, inputs)


@dataclass(frozen=True)
class _Description:
    vocabulary_size: int
    vocabulary_checksum: int
    unknown_cost: float
    self_normalized: bool
    checksums: dict[str, int]  # CRC-32 by file name
    training: dict[str, Any]


@dataclass(frozen=True)
class TrainedModel:
    network: LanguageModel
    vocabulary: Vocabulary
    unknown_cost: float  # see `unknown_word_cost`
    self_normalized: bool = False  # whether it was trained so that raw scores serve as log-probabilities
    training: dict[str, Any] = field(default_factory=dict)  # a record of the settings and of each epoch
    cache: WordCache | None = None
    backward: LanguageModel | None = None  # reads from right to left, with no topics

    @classmethod
    def of(cls, network: LanguageModel, train: Corpus) -> Self:
        """For a network that your own script trained on `train`."""
        return cls(network, train.vocabulary, unknown_word_cost(train))

    @property
    def parts(self) -> list[keras.Model]:
        return [part for part in (self.network, self.cache, self.backward) if part is not None]

    @property
    def parameters(self) -> int:
        """Those that were trained by gradients, so not LDA's."""
        return sum(math.prod(weight.shape) for part in self.parts for weight in part.trainable_weights)

    @property
    def validation_perplexity(self) -> float:
        """As `fit` or `finetune` recorded it."""
        return self.training.get("with_cache", self.training["best"])["perplexity"]

    def save(self, folder: str | Path) -> None:
        with output_folder(folder, _KIND, _FILES) as staged:
            checksums = {}
            for part, name in _ARCHIVES.items():
                if (model := getattr(self, part)) is not None:
                    model.save(staged / name)
                    checksums[name] = checksum(staged / name)
            self.vocabulary.write(staged / "words.txt")
            words = len(self.vocabulary), self.vocabulary.checksum
            description = _Description(*words, self.unknown_cost, self.self_normalized, checksums, self.training)
            _FORMAT.write(staged / "description.json", asdict(description))

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        """The module that registers a custom adaptation layer must have been imported."""
        finish_replacing(folder := Path(folder))
        description = _FORMAT.read_as(_Description, folder / "description.json")
        vocabulary = Vocabulary.read(folder / "words.txt", description.vocabulary_size, description.vocabulary_checksum)
        sums = description.checksums
        parts = {
            part: _load_archive(folder / name, sums.get(name))
            for part, name in _ARCHIVES.items()
            if name in sums or part == "network"
        }
        facts = description.unknown_cost, description.self_normalized, description.training
        return cls(parts.pop("network"), vocabulary, *facts, **parts)


def _load_archive(archive: Path, expected_checksum: int | None) -> keras.Model:
    if not archive.is_file() or checksum(archive) != expected_checksum:
        raise InputError("is missing, damaged or from another model; copy the model folder again", archive)
    try:
        return keras.saving.load_model(archive, compile=False, safe_mode=True)
    except (TypeError, ValueError) as error:
        cause = str(error).rpartition("Exception encountered: ")[2].split(". ")[0].split("\n")[0]
        raise InputError(f"cannot be loaded ({cause}); name your own layer's module with --import", archive) from error
