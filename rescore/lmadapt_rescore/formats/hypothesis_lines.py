"""What the text formats of n-best lists share: sentences to word ids, and lines to lists."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

import numpy as np

from lmadapt_rescore.arrays import Floats, Ints, offsets_of
from lmadapt_rescore.errors import InputError
from lmadapt_rescore.nbest.limits import MAX_HYPOTHESIS_WORDS
from lmadapt_rescore.nbest.lists import NBestList
from lmadapt_rescore.symbols import EPSILON, SymbolTable
from lmadapt_rescore.text import split_words

_NOTATION = ("<s>", "</s>", "<S>", "</S>", "<EPS>", "<sos/eos>")
_END_OF_LINE = -1


def find_file(folder: Path, name: str) -> Path | None:
    """`name` or `name.gz`."""
    return next((path for path in (folder / name, folder / f"{name}.gz") if path.exists()), None)


def encode_sentences(
    sentences: Sequence[str], symbols: SymbolTable, path: str | Path, numbers: Sequence[int]
) -> tuple[Ints, Ints]:
    """Word ids end to end, without written-out sentence marks, and lengths. `numbers` are the sentences' lines."""
    for mark in _NOTATION:
        symbols.setdefault(mark, EPSILON)
    # One split of the whole block is much faster than one for each line. No word can be a newline.
    symbols["\n"] = _END_OF_LINE
    tokens = symbols.encode(split_words(" \n ".join([*sentences, ""])))
    del symbols["\n"]
    tokens = tokens[tokens != EPSILON]
    lengths = np.diff(np.flatnonzero(tokens == _END_OF_LINE), prepend=-1).astype(np.int32) - 1
    if lengths.max(initial=0) > MAX_HYPOTHESIS_WORDS:
        message = f"has over {MAX_HYPOTHESIS_WORDS:,} words on a line; cut the recording into utterances"
        raise InputError(message, path, numbers[int(lengths.argmax())])
    return tokens[tokens != _END_OF_LINE], lengths


def group_into_lists(
    utterances: Sequence[str], ranks: Ints, words: Ints, lengths: Ints, costs: Sequence[Floats]
) -> Iterator[NBestList]:
    """A list for each run of hypotheses of one utterance. `costs` are acoustic, graph and old LM."""
    offsets, start = offsets_of(lengths), 0
    for key, run in groupby(utterances):
        rows = slice(start, start + len(list(run)))
        own_words = words[offsets[rows.start] : offsets[rows.stop]]
        yield NBestList(key, ranks[rows], lengths[rows], own_words, *(column[rows] for column in costs))
        start = rows.stop


def end_to_end_costs(scores: Sequence[float]) -> list[Floats]:
    return [-np.array(scores), np.zeros(len(scores)), np.zeros(len(scores))]
