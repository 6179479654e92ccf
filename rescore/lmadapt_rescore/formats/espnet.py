"""ESPnet2's `{n}best_recog` folders."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from lmadapt_rescore.errors import InputError, quoted
from lmadapt_rescore.formats.hypothesis_lines import (
    encode_sentences,
    end_to_end_costs,
    find_file,
    group_into_lists,
)
from lmadapt_rescore.nbest.lists import NBestList
from lmadapt_rescore.symbols import SymbolTable
from lmadapt_rescore.text import parse_number, read_fields, read_keyed_lines

_TENSOR = re.compile(r"tensor\(([^,)]*)(,.*)?\)")  # a score may be a printed tensor, device and all


def job_folders(folder: Path) -> list[Path]:
    """Given one job's folder, a `logdir` or a decode directory: each job's folder, in order."""
    for pattern in ("1best_recog", "output.*/1best_recog", "logdir/output.*/1best_recog"):
        if found := [path.parent for path in folder.glob(pattern)]:
            return sorted(found, key=lambda path: (len(path.name), path.name))
    return []


def _read_scores(path: Path) -> dict[str, float]:
    scores = {}
    for line, (key, *fields) in read_fields(path):
        if key in scores:
            raise InputError(f"has two lines for {quoted(key)}; keep one", path, line)
        match = _TENSOR.fullmatch(value := " ".join(fields))
        scores[key] = parse_number(match[1] if match else value, "score", path, line)
    return scores


def read_job(folder: Path, symbols: SymbolTable) -> Iterator[NBestList]:
    """Later ranks may lack an utterance."""
    ranked = {
        int(match[1]): path for path in folder.iterdir() if (match := re.fullmatch(r"(\d{1,9})best_recog", path.name))
    }
    parts = defaultdict(list)
    for rank, path in sorted(ranked.items()):
        text, score_file = find_file(path, "text"), find_file(path, "score")
        if not text or not score_file:
            raise InputError(f"lacks `{'score' if text else 'text'}`; finish the decoding", path)
        scores = _read_scores(score_file)
        for numbers, keys, sentences in read_keyed_lines(text):
            try:
                costs = end_to_end_costs([scores.pop(key) for key in keys])
            except KeyError as error:
                message = f"lacks a line for {quoted(error.args[0])} of `text`; both must come from one run"
                raise InputError(message, score_file) from None
            words, lengths = encode_sentences(sentences, symbols, text, numbers)
            for part in group_into_lists(keys, np.full(len(keys), rank, np.int32), words, lengths, costs):
                parts[part.key].append(part)
        if scores:
            raise InputError(f"lacks a line for {quoted(next(iter(scores)))} of `score`; finish the decoding", text)
    return map(NBestList.join, parts.values())
