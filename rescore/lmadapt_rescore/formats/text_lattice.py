"""The rows of one Kaldi lattice in text form."""

import re
from collections.abc import Sequence

import numpy as np

from lmadapt_rescore.arrays import Floats, Ints, offsets_of
from lmadapt_rescore.errors import quoted
from lmadapt_rescore.formats.automata import (
    LatticeFault,
    checked,
    joined_chains,
    split_into_frames,
    too_large,
    transition_ids,
)
from lmadapt_rescore.lattices.lattice import MAX_ARCS, Lattice

_LABEL = rb"(\d{1,9}+)"
_COST = rb"([-+]?+(?:(?:\d++\.?+\d*+|\.\d++)(?:e[-+]?+\d++)?+|inf(?:inity)?+|nan))"
# A state; then, for an arc, a state and one label (compact) or two; then any weight, which if compact has ids.
_ROW = re.compile(
    rb"^[ \t]*+%(n)s(?:[ \t]++%(n)s[ \t]++%(n)s(?![.,\de])(?:[ \t]++%(n)s(?![.,\de]))?+)?+"
    rb"(?:[ \t]++%(c)s,%(c)s(?:,(\d{1,9}+(?:_\d{1,9}+)*+)?+)?+)?+[ \t\r]*+$" % {b"n": _LABEL, b"c": _COST},
    re.MULTILINE | re.IGNORECASE,
)


def is_arc_row(line: bytes) -> bool:
    return bool((match := _ROW.match(line)) and match[2])


def parse_text(key: str, text: bytes) -> Lattice:
    """`text` is the rows alone, without the key line, blank lines or a last line end."""
    if not text:
        return Lattice.empty(key)
    if (count := text.count(b"\n") + 1) > MAX_ARCS:
        raise too_large()
    rows = _ROW.findall(text)
    if len(rows) < count:
        row, line = next((row, line) for row, line in enumerate(text.split(b"\n"), 1) if not _ROW.match(line))
        fault = f"has the row {quoted(line.decode(errors='replace'))}"
        raise LatticeFault(fault, "expected `source target word-id graph,acoustic,ids` or a final state", row)
    source_fields, target_fields, labels, second_labels, graph, acoustic, id_fields = zip(*rows, strict=True)
    sources, targets = _integers(source_fields), _integers(target_fields, b"-1")
    compact = not any(second_labels)
    if compact:
        words = _integers(labels)
        frames = np.array([ids.count(b"_") + 1 if ids else 0 for ids in id_fields], np.int32)
        alignments = np.fromstring(b" ".join(id_fields).replace(b"_", b" ").strip(), np.int32, sep=" ")
    else:
        words, transitions = _integers(second_labels, b"-1"), _integers(labels)
        if any(id_fields) or ((words < 0) & (targets >= 0)).any():
            raise LatticeFault("mixes rows of Kaldi's two kinds of lattice")
        words = np.maximum(words, 0)
        frames, alignments = (transitions != 0).astype(np.int32), transitions[transitions != 0]

    ending = targets < 0
    if len(np.unique(sources[ending])) < ending.sum():
        raise LatticeFault("gives a state two final weights", "keep one")
    if max(sources.max(), targets.max()) > 2 * count:  # numbers with wide gaps must not decide the size of arrays
        sources, targets = np.unique([sources, np.maximum(targets, 0)], return_inverse=True)[1].astype(np.int32)
    targets[ending] = end = int(max(sources.max(), targets.max())) + 1
    costs = _costs(graph), _costs(acoustic)
    lattice = Lattice(key, end + 1, sources, targets, words, *costs, frames, offsets_of(frames)[:-1], alignments)
    lattice = checked(lattice, int(sources[0]))
    return lattice if compact else joined_chains(lattice)


def _integers(fields: Sequence[bytes], absent: bytes = b"0") -> Ints:
    return np.fromstring(b" ".join([field or absent for field in fields]), np.int32, sep=" ")


def _costs(fields: Sequence[bytes]) -> Floats:
    with np.errstate(over="ignore"):
        return np.array([float(field or 0) for field in fields], np.float32)


def format_text(lattice: Lattice, compact: bool = True) -> bytes:
    """The rows, each with its line end."""
    if not (lattice.sources == 0).any():  # the first row would name another state as the start
        return b""
    if compact:
        labels = lattice.words.astype(str).tolist()
        distinct, places = np.unique(lattice.packed().alignments, return_inverse=True)
        ids = distinct.astype(str).astype(object)[places].tolist()
        offsets = offsets_of(lattice.alignment_lengths).tolist()
        tails = ["," + "_".join(ids[offsets[arc] : offsets[arc + 1]]) for arc in range(len(lattice))]
    else:
        lattice = split_into_frames(lattice)
        labels = list(map("{}\t{}".format, transition_ids(lattice).tolist(), lattice.words.tolist(), strict=True))
        tails = [""] * len(lattice)
    # NumPy prints the fewest digits that give back the same float32.
    graph, acoustic = (costs.astype(np.float32).astype(str).tolist() for costs in (lattice.graph, lattice.acoustic))
    columns = zip(lattice.sources.tolist(), lattice.targets.tolist(), labels, graph, acoustic, tails, strict=True)
    end = lattice.end
    rows = [
        f"{source}\t{cost},{sound}{tail}\n" if target == end else f"{source}\t{target}\t{label}\t{cost},{sound}{tail}\n"
        for source, target, label, cost, sound, tail in columns
    ]
    return "".join([rows[arc] for arc in np.argsort(lattice.sources, kind="stable").tolist()]).encode()
