"""The text archives that Kaldi's n-best scripts leave in `archives.JOB`."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path

import numpy as np

from lmadapt_rescore.arrays import Floats, Ints
from lmadapt_rescore.errors import InputError, quoted
from lmadapt_rescore.formats.hypothesis_lines import encode_sentences, find_file, group_into_lists
from lmadapt_rescore.nbest.collection import NBestLists
from lmadapt_rescore.nbest.lists import NBestList
from lmadapt_rescore.symbols import SymbolTable
from lmadapt_rescore.text import parse_number, read_blocks, read_keyed_lines, split_words

ARCHIVE_FILES = ("ali", "words", "words_text", "acwt", "lmwt.withlm", "lmwt.nolm", "lmwt.lmonly", "lmwt.interp.*")
_SAME_RUN = "all the files of a folder must come from one run"


def archive_folders(folder: Path) -> list[Path]:
    """The folder itself, or its `archives.JOB` folders in job order, or none."""
    if find_file(folder, "words_text") or find_file(folder, "acwt"):
        return [folder]
    jobs = [path for path in folder.glob("archives.*") if re.fullmatch(r"\.[0-9]+", path.suffix)]
    return sorted(jobs, key=lambda path: int(path.suffix[1:]))


def _cost_blocks(path: Path) -> Iterator[tuple[list[str], Floats]]:
    for first, lines in read_blocks(path):
        # Whole blocks are parsed at once. Only an untidy or faulty one is gone through line by line.
        fields = " ".join(lines).split()
        try:
            costs = np.array(list(map(float, fields[1::2])))
            if len(fields) == 2 * len(lines) and np.isfinite(costs).all():
                yield fields[::2], costs
                continue
        except ValueError:
            pass
        rows = [(number, fields) for number, fields in enumerate(map(split_words, lines), first) if fields]
        for number, fields in rows:
            if len(fields) != 2:
                raise InputError(f"expected a key and a cost, found {quoted(' '.join(fields))}", path, number)
        yield [key for _, (key, _) in rows], np.array([parse_number(cost, "cost", path, n) for n, (_, cost) in rows])


class _CostFile:
    """Lines of `key cost`. Streamed while they follow the order of `words_text`, else looked up in memory."""

    def __init__(self, path: Path) -> None:
        self._path, self._blocks = path, _cost_blocks(path)
        self._keys: list[str] = []
        self._costs: Floats = np.zeros(0)
        self._by_key: dict[str, float] = {}

    def take(self, keys: list[str]) -> Floats:
        while len(self._keys) < len(keys) and (block := next(self._blocks, None)):
            self._keys, self._costs = self._keys + block[0], np.concatenate([self._costs, block[1]])
        if self._keys[: len(keys)] == keys:
            costs, self._keys, self._costs = self._costs[: len(keys)], self._keys[len(keys) :], self._costs[len(keys) :]
            return costs
        self._read_the_rest()
        try:
            return np.array([self._by_key.pop(key) for key in keys])
        except KeyError as error:
            message = f"lacks a line for {quoted(error.args[0])} of words_text"
            raise InputError(f"{message}; {_SAME_RUN}", self._path) from None

    def _read_the_rest(self) -> None:
        for keys, costs in [(self._keys, self._costs), *self._blocks]:
            for key, cost in zip(keys, costs.tolist(), strict=True):
                if key in self._by_key:
                    raise InputError(f"has two lines for {quoted(key)}; keep one", self._path)
                self._by_key[key] = cost
        self._keys, self._costs = [], np.zeros(0)

    def check_used_up(self) -> None:
        self._read_the_rest()
        if self._by_key:
            message = f"has a line for {quoted(next(iter(self._by_key)))} that words_text lacks"
            raise InputError(f"{message}; {_SAME_RUN}", self._path)


def read_archives(folder: Path, symbols: SymbolTable) -> Iterator[NBestList]:
    """Read `words_text`, `acwt`, and any two of `lmwt.nolm`, `lmwt.lmonly` and `lmwt.withlm`.

    An utterance may come as several lists.
    """
    text, acoustic = find_file(folder, "words_text"), find_file(folder, "acwt")
    found = {name: path for name in ("nolm", "lmonly", "withlm") if (path := find_file(folder, f"lmwt.{name}"))}
    if not text or not acoustic or len(found) < 2:
        lacking = "words_text" if not text else "acwt" if not acoustic else "lmwt.nolm or lmwt.lmonly"
        raise InputError(f"lacks {lacking}; give a folder made by Kaldi's lmrescore_nbest.sh, or lattices", folder)
    files = {name: _CostFile(path) for name, path in [("acwt", acoustic), *list(found.items())[:2]]}

    for numbers, keys, sentences in read_keyed_lines(text):
        utterances, _, ranks = zip(*[key.rpartition("-") for key in keys], strict=True)
        if not all(utterances) or not all(map(str.isdecimal, ranks)) or max(map(len, ranks)) > 9:
            row = next(row for row, key in enumerate(keys) if not re.fullmatch(r".+-\d{1,9}", key, re.DOTALL))
            raise InputError(f"the key {quoted(keys[row])} is not `utterance-rank`; correct it", text, numbers[row])
        costs = {name: file.take(list(keys)) for name, file in files.items()}
        graph = costs["withlm"] if "withlm" in costs else costs["nolm"] + costs["lmonly"]
        old_lm = costs["lmonly"] if "lmonly" in costs else graph - costs["nolm"]
        words, lengths = encode_sentences(sentences, symbols, text, numbers)
        rank_numbers = np.array(list(map(int, ranks)), np.int32)
        yield from group_into_lists(utterances, rank_numbers, words, lengths, [costs["acwt"], graph, old_lm])
    for file in files.values():
        file.check_used_up()


def write_costs(path: Path, scored: Iterable[tuple[NBestList, Floats]]) -> None:
    """Lines of `utterance-rank cost`."""
    with path.open("w", encoding="utf-8") as stream:
        for hypotheses, costs in scored:
            pairs = zip(hypotheses.ranks.tolist(), costs.tolist(), strict=True)
            stream.write("".join([f"{hypotheses.key}-{rank} {cost:.5f}\n" for rank, cost in pairs]))


def write_archives(folder: Path, lists: NBestLists, alignments: Iterable[list[Ints]]) -> None:
    """The `ARCHIVE_FILES` that describe the first pass. `alignments` has each hypothesis's transition ids."""

    def write_ids(name: str, rows: Iterable[list[Ints]], spell: Callable[[int], str]) -> None:
        with (folder / name).open("w", encoding="utf-8") as stream:
            for one, own in zip(lists, rows, strict=True):
                for rank, ids in zip(one.ranks.tolist(), own, strict=True):
                    stream.write(" ".join([f"{one.key}-{rank}", *map(spell, ids.tolist())]) + "\n")

    def sentences(one: NBestList) -> list[Ints]:
        return np.split(one.words, np.cumsum(one.lengths))[:-1]

    write_ids("ali", alignments, cache(str))
    write_ids("words", map(sentences, lists), cache(str))
    write_ids("words_text", map(sentences, lists), lists.symbols.words.__getitem__)
    write_costs(folder / "acwt", ((one, one.acoustic) for one in lists))
    write_costs(folder / "lmwt.withlm", ((one, one.graph) for one in lists))
    write_costs(folder / "lmwt.lmonly", ((one, one.old_lm) for one in lists))
    write_costs(folder / "lmwt.nolm", ((one, one.graph - one.old_lm) for one in lists))
