"""HTK's Standard Lattice Format."""

import math
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lmadapt_rescore.arrays import Floats, Ints
from lmadapt_rescore.errors import InputError, quoted
from lmadapt_rescore.formats.automata import LatticeFault, checked
from lmadapt_rescore.lattices.lattice import Lattice
from lmadapt_rescore.symbols import EPSILON, SymbolTable
from lmadapt_rescore.text import parse_number, read_blocks, split_words
from lmadapt_rescore.vocabulary import is_marker

FRAME_SHIFT = 0.01  # seconds in one of the lattice's `frames`
_MAX_LINES = 1_000_000
_FIELD = re.compile(r'(\w+)=("(?:[^"\\]|\\.)*+"(?![^ \t])|[^ \t]*+)')
_ESCAPE = re.compile(rb"\\([0-3][0-7][0-7]|.)")
_LONG_NAMES = {"U": "UTTERANCE", "N": "NODES", "L": "LINKS", "t": "time", "W": "WORD", "S": "START", "E": "END"}
_LONG_NAMES |= {"a": "acoustic", "l": "language"}


class SlfLattice(NamedTuple):
    """`graph` is the `l=` score alone. The other scores and the header's word penalty are in `acoustic`."""

    lattice: Lattice
    lm_weight: float | None  # the header's `lmscale`


class _Lines:
    """The header's, the nodes' or the links' lines, read a field at a time."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.rows: list[dict[str, str]] = []
        self.line_numbers: list[int] = []

    def texts(self, name: str, default: str = "") -> list[str]:
        long_name = _LONG_NAMES.get(name, name)
        return [row.get(name) or row.get(long_name, default) for row in self.rows]

    def numbers(self, name: str, default: str = "") -> Floats:
        fields = zip(self.texts(name, default), self.line_numbers, strict=True)
        what = f"{name}= field"
        return np.array([parse_number(text, what, self.path, line) for text, line in fields])

    def setting(self, name: str, default: float) -> float:
        return next((float(number) for number in self.having(name).numbers(name)), default)

    def places(self, name: str, nodes: Floats) -> Ints:
        """Where each line's `name` field is among the sorted numbers of `nodes`."""
        numbers = self.numbers(name)
        for row in np.flatnonzero(~np.isin(numbers, nodes)):
            fault = f"{name}={numbers[row]:g} is no node of the lattice; copy or make it again"
            raise InputError(fault, self.path, self.line_numbers[row])
        return np.searchsorted(nodes, numbers)

    def having(self, name: str) -> _Lines:
        lines = _Lines(self.path)
        for row, number, text in zip(self.rows, self.line_numbers, self.texts(name), strict=True):
            if text:
                lines.rows.append(row)
                lines.line_numbers.append(number)
        return lines


def read_slf(path: Path, symbols: SymbolTable) -> SlfLattice:
    """Read a file of one lattice, adding its words to `symbols`."""
    key = Path(re.sub(r"\.gz$", "", path.name, flags=re.IGNORECASE)).stem
    try:
        header, nodes, links = _read_lines(path)
        if name := next(filter(None, header.texts("U")), ""):
            # HTK names a lattice after its audio or feature file.
            key = re.sub(r"(?i)^.*/|\.(plp|mfcc?|fbk|fea|htk|wav|lat|slf)$", "", _unquoted(name)) or key
        key = "_".join(key.split())
        lm_weight = header.setting("lmscale", 0.0)
        return SlfLattice(_build(key, header, nodes, links, symbols), lm_weight if lm_weight > 0 else None)
    except LatticeFault as fault:
        raise InputError(f"the lattice of {quoted(key)} {fault}", path) from None


def _read_lines(path: Path) -> tuple[_Lines, _Lines, _Lines]:
    header, nodes, links = _Lines(path), _Lines(path), _Lines(path)
    for first, lines in read_blocks(path):
        if first > _MAX_LINES:
            raise InputError(f"has over {_MAX_LINES:,} lines; prune the lattice", path)
        for number, line in enumerate(lines, first):
            if not (line := line.strip(" \t")) or line.startswith("#"):
                continue
            row = dict(_FIELD.findall(line)) if _FIELD.match(line) else {}
            if not row:
                raise InputError(f"expected SLF's `name=value` fields, found {quoted(line)}; correct it", path, number)
            kind = links if "J" in row else nodes if "I" in row else header
            if (kind is header and (nodes.rows or links.rows)) or (kind is nodes and "L" in row):
                fault = "has a second header or a sub-lattice; give one whole lattice in each file"
                raise InputError(fault, path, number)
            kind.rows.append(row)
            kind.line_numbers.append(number)
    return header, nodes, links


def _build(key: str, header: _Lines, nodes: _Lines, links: _Lines, symbols: SymbolTable) -> Lattice:
    declared, found = (header.setting("N", -1), header.setting("L", -1)), (len(nodes.rows), len(links.rows))
    if min(declared) < 0:
        raise LatticeFault("has no N= and L= line", "give an HTK SLF lattice")
    if declared != found:
        raise LatticeFault("declares {:g} nodes and {:g} links but has {} and {}".format(*declared, *found))
    if not links.rows:
        return Lattice.empty(key)
    numbers, node_rows = np.unique(nodes.numbers("I"), return_index=True)
    if len(numbers) < len(nodes.rows):
        raise LatticeFault("lists a node twice", "keep one line")
    sources, targets = links.places("S", numbers), links.places("E", numbers)
    starts = _outer_nodes(header, "start", numbers, np.setdiff1d(sources, targets))
    ends = _outer_nodes(header, "end", numbers, np.setdiff1d(targets, sources))

    node_words = nodes.texts("W")
    texts = [own or node_words[row] for own, row in zip(links.texts("W"), node_rows[targets].tolist(), strict=True)]
    texts += [node_words[row] for row in node_rows[starts]]
    ids = {text: _word_id(text, symbols) for text in dict.fromkeys(texts)}
    words = np.array([ids[text] for text in texts], np.int32)

    base = header.setting("base", math.e)
    if base < 0 or base == 1:
        raise LatticeFault(f"has base={base:g}", "give 0 for probabilities, or the base of its logarithms")
    unit = math.log(base) if base else 1.0

    def costs(name: str) -> Floats:
        return -unit * links.numbers(name, "0") if base else -np.log(links.numbers(name, "1"))

    def padded(values: Floats, dtype: type) -> Floats:
        return np.pad(values, (0, len(starts) + len(ends))).astype(dtype)

    # A new start state and a new end state stand on either side of the file's.
    times = np.rint(nodes.numbers("t", "0")[node_rows] / FRAME_SHIFT).clip(0, 2**30)
    frames = np.concatenate([times[targets] - times[sources], times[starts], np.zeros(len(ends))]).clip(0)
    words = np.pad(words, (0, len(ends)))
    with np.errstate(all="ignore"):  # `checked` deals with what is not finite
        graph = padded(costs("l"), np.float32)
        sounds = header.setting("acscale", 1.0) * costs("a") + header.setting("prscale", 1.0) * costs("r")
        penalties = unit * header.setting("wdpenalty", 0.0) * (words != EPSILON)
        acoustic = (padded(sounds, np.float64) - penalties).astype(np.float32)
    end = len(numbers) + 1
    sources = np.concatenate([sources + 1, np.zeros_like(starts), ends + 1], dtype=np.int32)
    targets = np.concatenate([targets + 1, starts + 1, np.full_like(ends, end)], dtype=np.int32)
    unaligned = np.zeros(len(words), np.int32), np.zeros(0, np.int32)
    return checked(
        Lattice(key, end + 1, sources, targets, words, graph, acoustic, frames.astype(np.int32), *unaligned), 0
    )


def _outer_nodes(header: _Lines, name: str, nodes: Floats, unlinked: Ints) -> Ints:
    """The node that the header names, else those with no link on that side."""
    named = header.having(name).places(name, nodes)
    return named[:1] if len(named) else unlinked


def _word_id(text: str, symbols: SymbolTable) -> int:
    word = "_".join(split_words(_unquoted(text).replace("\n", " ").replace("\r", " ")))
    return EPSILON if is_marker(word) else symbols[word]


def _unquoted(text: str) -> str:
    """HTK puts a backslash before a quote, and writes bytes outside ASCII in octal."""
    if len(text) > 1 and text[0] == text[-1] == '"':
        text = text[1:-1]
    data = _ESCAPE.sub(lambda match: bytes([int(match[1], 8)]) if len(match[1]) == 3 else match[1], text.encode())
    try:
        return data.decode()
    except UnicodeDecodeError:
        raise LatticeFault(f"has {quoted(text)}, which is not UTF-8", "convert it") from None
