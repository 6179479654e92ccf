"""The files of a Kaldi data directory: transcripts, and which utterances share a recording."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

from lmadapt_rescore.errors import InputError, quoted
from lmadapt_rescore.text import parse_number, read_fields

Transcripts = dict[str, list[str]]
_NOT_IN_A_KEY = re.compile(r"[\s\x00-\x1f\ufeff]")


def _keyed_lines(path: str | Path, layout: str | None = None) -> Iterator[tuple[int, str, list[str]]]:
    """Line number, key and other fields. `layout` names the fields, an optional one in brackets."""
    names = layout.split() if layout else []
    seen = set()
    for line, (key, *fields) in read_fields(path):
        if layout and not sum("[" not in name for name in names) <= 1 + len(fields) <= len(names):
            raise InputError(f"expected `{layout}`, found {quoted(' '.join([key, *fields]))}", path, line)
        if _NOT_IN_A_KEY.search(key):
            raise InputError(f"the key {quoted(key)} has an odd space or a control code; use a plain space", path, line)
        if key in seen:
            raise InputError(f"the key {quoted(key)} is repeated; each line must start with its own key", path, line)
        seen.add(key)
        yield line, key, fields


def read_transcripts(path: str | Path) -> Transcripts:
    """Lines of `key words…`."""
    return {key: words for _, key, words in _keyed_lines(path)}


def write_transcripts(path: Path, transcripts: Mapping[str, Sequence[str]]) -> None:
    path.write_text("".join(" ".join([key, *words]) + "\n" for key, words in transcripts.items()), encoding="utf-8")


def write_trn(path: Path, transcripts: Mapping[str, Sequence[str]]) -> None:
    """sclite's `words… (key)`."""
    lines = (" ".join([*words, f"({key})\n"]) for key, words in transcripts.items())
    path.write_text("".join(lines), encoding="utf-8")


def _natural_order(key: str) -> list[tuple[int, str]]:
    """Sorts `utt-9` before `utt-10`, and keys with padded numbers as Kaldi does."""
    parts = re.split(r"([0-9]+)", key)
    return [(len(part.lstrip("0")), part.lstrip("0")) if index % 2 else (0, part) for index, part in enumerate(parts)]


class Placement(NamedTuple):
    """Where an utterance lies."""

    recording: str  # or the speaker
    start: float  # seconds
    file: str  # shared by both sides of a call
    channel: str


@dataclass(frozen=True)
class Recordings:
    """Which utterances share context, and in what order. With no `source`, each stands alone."""

    placements: Mapping[str, Placement]
    source: Path | None = None
    context_text: Transcripts = field(default_factory=dict)  # of utterances that are rescored elsewhere

    @classmethod
    def from_segments(cls, path: Path, reco2file_and_channel: Path | None = None) -> Self:
        """Both sides of a call share context, given `reco2file_and_channel` or a file of that name beside `path`."""
        sides = {}
        if not reco2file_and_channel and (beside := path.with_name("reco2file_and_channel")).exists():
            reco2file_and_channel = beside
        if reco2file_and_channel:
            sides = {key: side for _, key, side in _keyed_lines(reco2file_and_channel, "recording file channel")}
        placements = {}
        for line, key, (recording, start, *_) in _keyed_lines(path, "utterance recording start end [channel]"):
            file, channel = sides.get(recording, (recording, "1"))
            placements[key] = Placement(recording, parse_number(start, "start time", path, line), file, channel)
        return cls(placements, path)

    @classmethod
    def from_utt2spk(cls, path: Path) -> Self:
        lines = _keyed_lines(path, "utterance speaker")
        return cls({key: Placement(speaker, 0.0, speaker, "1") for _, key, (speaker,) in lines}, path)

    @classmethod
    def from_directory(cls, folder: Path) -> Self:
        """From `segments` if it is there, else `utt2spk`, else nothing."""
        if (folder / "segments").exists():
            return cls.from_segments(folder / "segments")
        return cls.from_utt2spk(folder / "utt2spk") if (folder / "utt2spk").exists() else cls({})

    def group(self, keys: Sequence[str]) -> list[list[int]]:
        """Indices into `keys`: a list for each recording, in time order, or else in key order."""
        if self.source is None:
            return [[index] for index in range(len(keys))]
        groups = defaultdict(list)
        for index, key in enumerate(keys):
            if (place := self.placements.get(key)) is None:
                raise InputError(f"has no line for the utterance {quoted(key)}; give this set's file", self.source)
            groups[place.file].append((place.start, _natural_order(key), key, index))
        return [[index for *_, index in sorted(group)] for group in groups.values()]
