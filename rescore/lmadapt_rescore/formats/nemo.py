"""NeMo's beams: rows of `text<TAB>score`, a fixed number for each line of a JSON-lines manifest."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from lmadapt_rescore.errors import InputError, quoted
from lmadapt_rescore.formats.data_directory import Transcripts
from lmadapt_rescore.formats.hypothesis_lines import encode_sentences, end_to_end_costs, group_into_lists
from lmadapt_rescore.nbest.lists import NBestList
from lmadapt_rescore.symbols import SymbolTable
from lmadapt_rescore.text import parse_number, read_blocks, split_words


class Manifest(NamedTuple):
    keys: list[str]
    references: Transcripts


def _filled_lines(path: Path) -> Iterator[list[tuple[int, str]]]:
    for first, lines in read_blocks(path):
        yield [(number, line) for number, line in enumerate(lines, first) if line.strip()]


def _numbered_key(index: int) -> str:
    return f"{index + 1:06d}"


def read_manifest(path: Path) -> Manifest:
    """A key is the audio file's name, or the line's number if names repeat."""
    entries = []
    for number, line in (row for block in _filled_lines(path) for row in block):
        try:
            entry = json.loads(line)
        except ValueError, RecursionError:
            entry = None
        if not isinstance(entry, dict) or not isinstance(entry.get("text", ""), str):
            raise InputError("is not a JSON object whose `text` is a string; give NeMo's manifest", path, number)
        entries.append(entry)
    if not entries:
        raise InputError("is empty; give NeMo's manifest", path)
    keys = ["_".join(PurePosixPath(str(entry.get("audio_filepath", ""))).stem.split()) for entry in entries]
    if len(set(keys) - {""}) < len(keys):
        keys = list(map(_numbered_key, range(len(keys))))
    pairs = zip(keys, entries, strict=True)
    return Manifest(keys, {key: split_words(entry["text"]) for key, entry in pairs if "text" in entry})


def read_beams(path: Path, symbols: SymbolTable, keys: list[str] | None, beam_size: int | None) -> Iterator[NBestList]:
    """Either the manifest's `keys` or the `beam_size` tells where each utterance ends."""
    if not beam_size and not keys:
        remedy = "for NeMo's beams give --manifest or --beam-size, for lattices --words, and for archives their folder"
        raise InputError(f"cannot be read as n-best lists on its own; {remedy}", path)
    blocks: Iterable[list[tuple[int, str]]] = _filled_lines(path)
    if not beam_size:
        assert keys
        blocks = blocks if path.is_file() else list(blocks)  # a pipe cannot be read twice
        beam_size = max(1, round(sum(map(len, _filled_lines(path) if path.is_file() else blocks)) / len(keys)))
    count = 0
    for block in filter(None, blocks):
        sentences, scores = [], []
        for number, line in block:
            text, tab, score = line.rstrip(" \t").rpartition("\t")
            if not tab:
                raise InputError(f"expected `text<TAB>score`, found {quoted(line)}; give NeMo's beams", path, number)
            sentences.append(text)
            scores.append(parse_number(score, "score", path, number))
        indices, ranks = np.divmod(count + np.arange(len(block)), beam_size)
        count += len(block)
        if keys and count > beam_size * len(keys):
            break
        utterances = [keys[index] if keys else _numbered_key(index) for index in indices.tolist()]
        words, lengths = encode_sentences(sentences, symbols, path, [number for number, _ in block])
        yield from group_into_lists(utterances, ranks.astype(np.int32) + 1, words, lengths, end_to_end_costs(scores))
    if count != beam_size * len(keys) if keys else count % beam_size:
        each = f"each of the manifest's {len(keys):,} utterances" if keys else "each utterance"
        raise InputError(f"does not have exactly {beam_size} rows for {each}; check the beam size and the files", path)
