"""NIST's CTM: a line for each word, with its time and confidence."""

from collections.abc import Mapping
from pathlib import Path

from lmadapt_rescore.formats.data_directory import Placement
from lmadapt_rescore.lattices.timing import TimedWords
from lmadapt_rescore.symbols import SymbolTable
from lmadapt_rescore.vocabulary import is_marker


def write_ctm(
    path: Path,
    utterances: Mapping[str, TimedWords],
    symbols: SymbolTable,
    frame_shift: float,
    segments: Mapping[str, Placement],
) -> None:
    """Times count from the start of the recording where `segments` places the utterance, else from its own start."""
    rows = []
    for key, timed in utterances.items():
        place = segments.get(key) or Placement(key, 0.0, key, "1")
        starts, durations = place.start + timed.starts * frame_shift, timed.durations * frame_shift
        columns = starts.tolist(), durations.tolist(), symbols.decode(timed.words), timed.confidences.tolist()
        rows += [(place.file, place.channel, *row) for row in zip(*columns, strict=True) if not is_marker(row[2])]
    rows.sort(key=lambda row: row[:3])
    path.write_text("".join("{} {} {:.2f} {:.2f} {} {:.3f}\n".format(*row) for row in rows), encoding="utf-8")
