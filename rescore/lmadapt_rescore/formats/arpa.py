"""ARPA files, as SRILM, KenLM, IRSTLM and the CMU toolkits write them."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from lmadapt_rescore.arrays import Floats, Ints
from lmadapt_rescore.command import note
from lmadapt_rescore.errors import InputError, quoted
from lmadapt_rescore.ngram.automaton import END, MAX_COST, MAX_ORDER, Automaton, Ngrams, arc_keys, build, search
from lmadapt_rescore.text import decode_blocks, split_words

_HEADING = re.compile(r"\n[ \t]*\\(data\\|end\\|[0-9]{1,9}-grams:)[ \t]*(?=\n)", re.IGNORECASE)
_INTERMEDIATE = re.compile(r"\n[ \t]*[iq]ARPA\b")


class _Labels(dict[str, int]):
    """Word to label. Indexing with a new word adds it."""

    def __missing__(self, word: str) -> int:
        self[word] = len(self)
        return len(self) - 1


def parse(stream: BinaryIO, path: Path) -> tuple[Automaton, dict[str, int]]:
    """The model and its words' labels. The header's counts are not used: recipes drop rows and leave them wrong."""
    labels = _Labels({"</s>": END})
    orders: list[Ngrams] = []
    keys: list[Ints] = []  # of each finished order
    parts: list[Ngrams] = []
    rows = 0
    for order, first_line, text in _sections(stream, path):
        if order != len(orders) + 1:
            orders.append(Ngrams(*map(np.concatenate, zip(*parts, strict=True))).sorted()[0])
            parts.clear()
            keys.append(arc_keys(orders[-1].histories, orders[-1].labels))
            if not np.diff(keys[-1]).all():
                ngram = _spell(orders, int(np.diff(keys[-1]).argmin()), list(labels))
                raise InputError(f"lists the n-gram {quoted(ngram)} twice; keep one line", path)
        words, costs, backoffs = _parse_rows(text, order, labels, path, first_line)
        rows += len(words)
        histories: Ints = np.zeros(len(words), np.int32)
        for position, shorter in enumerate(keys):
            histories, found = search(shorter, arc_keys(histories, words[:, position]))
            histories, words, costs, backoffs = histories[found], words[found], costs[found], backoffs[found]
        parts.append(Ngrams(histories.astype(np.int32), words[:, -1].copy(), costs, backoffs))
    keys.clear()
    if not len(orders[0].labels):
        raise InputError("lists no unigrams; give a complete ARPA file", path)
    if orphans := rows - sum(len(ngrams.labels) for ngrams in orders):
        note(f"{path}: left out {orphans:,} n-grams whose history is not listed. A G.fst made from it may have some.")
    return build(orders, labels["<s>"]), dict(labels)


def _sections(stream: BinaryIO, path: Path) -> Iterator[tuple[int, int, str]]:
    """Yield blocks of rows, each with its order and first line number; at `\\end\\`, an empty one of the next order."""
    order = -1  # 0 in the header
    for line, lines in decode_blocks(stream, path):
        text, *rest = _HEADING.split("\n".join(["", *lines, ""]))
        line -= 1
        for heading, rows in zip(["", *rest[::2]], [text, *rest[1::2]], strict=True):
            heading = heading.lower()
            if order < 0:
                if heading == "data\\":
                    order = 0
                elif _INTERMEDIATE.search(rows):
                    raise InputError("is IRSTLM's own format, not ARPA; convert it with `compile-lm --text=yes`", path)
            elif heading == "end\\" and order:
                yield order + 1, line, ""
                return
            elif heading == f"{order + 1}-grams:" and order < MAX_ORDER:
                order += 1
            elif heading and (order or heading != "data\\"):
                message = f"expected the {order + 1}-grams next, and at most {MAX_ORDER} orders; make the file again"
                raise InputError(message, path, line)
            if order > 0:
                yield order, line, rows
            line += rows.count("\n") + 1
    if order < 0:
        raise InputError("has no \\data\\ line; give an ARPA file, a G.fst or a G.carpa", path)
    raise InputError("has no \\end\\ line, so it is cut off; copy or make it again", path)


def _parse_rows(text: str, order: int, labels: _Labels, path: Path, first_line: int) -> tuple[Ints, Floats, Floats]:
    """The labels, cost and back-off cost of each row. The whole block is split at once, for speed."""
    fields = np.array(split_words(text.replace("\n", " \n ") + " \n"), object)
    ends = np.flatnonzero(fields == "\n")
    counts = np.diff(ends, prepend=-1) - 1
    rows = np.flatnonzero(counts)
    starts, counts = ends[rows] - counts[rows], counts[rows]
    has_backoff = counts == order + 2
    costs, backoffs = _costs(fields[starts]), np.zeros(len(rows), np.float32)
    backoffs[has_backoff] = _costs(fields[starts[has_backoff] + order + 1])
    is_valid = (has_backoff | (counts == order + 1)) & (costs > -MAX_COST) & (backoffs > -MAX_COST)
    if not is_valid.all():
        row = int(rows[is_valid.argmin()])
        found = quoted(text.split("\n")[row])
        message = f"expected a log-probability, a {order}-gram and perhaps a back-off weight, found {found}"
        raise InputError(f"{message}; correct the line", path, first_line + row)
    words = fields[(starts[:, None] + np.arange(1, order + 1)).ravel()].tolist()
    return np.fromiter(map(labels.__getitem__, words), np.int32, len(words)).reshape(-1, order), costs, backoffs


def _costs(fields: NDArray[Any]) -> Floats:
    """Costs from base-10 log-probabilities. From the first field that is no number on, they are NaN."""
    numbers: list[float] = []
    with suppress(ValueError):
        numbers.extend(map(float, fields.tolist()))
    numbers += [math.nan] * (len(fields) - len(numbers))
    with np.errstate(over="ignore"):
        return (np.array(numbers) * -math.log(10)).astype(np.float32)


def _spell(orders: list[Ngrams], row: int, words: list[str]) -> str:
    spelled = []
    for ngrams in reversed(orders):
        spelled.append(words[ngrams.labels[row]])
        row = ngrams.histories[row]
    return " ".join(reversed(spelled))
