"""Reading text: every file that the three commands take is opened, and split into words, here."""

import io
import math
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from itertools import compress
from pathlib import Path
from typing import BinaryIO, cast

from isal import igzip, isal_zlib

from lmadapt_rescore.errors import InputError, quoted

MAX_LINE_CHARACTERS = 1 << 24
_BLOCK_CHARACTERS = 1 << 18


@contextmanager
def open_binary(path: str | Path) -> Iterator[BinaryIO]:
    """Open a file, a `.gz` file or `-` (standard input). Faults in reading it become `InputError`."""
    try:
        if str(path) == "-":
            opened = nullcontext(sys.stdin.buffer)
        else:
            opened = igzip.open(path) if str(path).lower().endswith(".gz") else Path(path).open("rb")  # type: ignore[assignment]  # noqa: SIM115
    except OSError as error:
        raise InputError(f"cannot be read ({error.strerror}); check the path", path) from error
    with opened as stream:
        try:
            yield cast(BinaryIO, stream)
        except (EOFError, isal_zlib.error, igzip.BadGzipFile) as error:  # type: ignore[misc]
            raise InputError(f"is cut off or is not gzip data ({error}); copy or make it again", path) from error


def decode_blocks(stream: BinaryIO, path: str | Path) -> Iterator[tuple[int, list[str]]]:
    """Yield UTF-8 lines, without their ends, in blocks, each with the number of its first line."""
    text = io.TextIOWrapper(stream, encoding="utf-8-sig", errors="surrogateescape")
    number = 1
    try:
        while block := text.read(_BLOCK_CHARACTERS):
            block += text.readline(MAX_LINE_CHARACTERS + 1)
            try:
                block.encode()
            except UnicodeEncodeError as error:
                line = number + block.count("\n", 0, error.start)
                raise InputError("is not UTF-8 text; convert it with iconv", path, line) from None
            if "\0" in block:
                line = number + block.count("\n", 0, block.index("\0"))
                raise InputError("holds NUL bytes, so it is binary or UTF-16; save it as UTF-8 text", path, line)
            lines = block.removesuffix("\n").split("\n")
            if len(lines[-1]) > MAX_LINE_CHARACTERS:
                message = f"has a line of over {MAX_LINE_CHARACTERS:,} characters; put one sentence on each line"
                raise InputError(message, path, number + len(lines) - 1)
            yield number, lines
            number += len(lines)
    finally:
        if not stream.closed:
            text.detach()  # the stream is the caller's to close


def read_blocks(path: str | Path) -> Iterator[tuple[int, list[str]]]:
    """`decode_blocks` for a path."""
    with open_binary(path) as stream:
        yield from decode_blocks(stream, path)


def split_words(line: str) -> list[str]:
    """Split at ASCII spaces and tabs only, as Kaldi does: a no-break space is part of a word."""
    words = line.replace("\t", " ").strip(" ").split(" ")
    return [word for word in words if word] if "" in words else words


def read_fields(path: str | Path) -> Iterator[tuple[int, list[str]]]:
    """Yield the number and the fields of each line that is not blank."""
    for first, lines in read_blocks(path):
        for number, line in enumerate(lines, first):
            if fields := split_words(line):
                yield number, fields


def read_keyed_lines(path: str | Path) -> Iterator[tuple[Sequence[int], Sequence[str], Sequence[str]]]:
    """Blocks of the lines that are not blank: their numbers, their first fields, and the rest of each."""
    for first, lines in read_blocks(path):
        keys, _, rests = zip(*[line.replace("\t", " ").strip(" ").partition(" ") for line in lines], strict=True)
        numbers = range(first, first + len(lines))
        if all(keys):
            yield numbers, keys, rests
        elif any(keys):
            yield list(compress(numbers, keys)), list(filter(None, keys)), list(compress(rests, keys))


def read_word_list(path: str | Path) -> list[str]:
    """The first field of each line, so a plain list and a Kaldi `words.txt` both serve."""
    return [word for _, words, _ in read_keyed_lines(path) for word in words]


def parse_number(field: str, what: str, path: str | Path, line: int) -> float:
    """A finite number, or an `InputError` that names `what` it was meant to be."""
    try:
        if math.isfinite(value := float(field)):
            return value
    except ValueError:
        pass
    raise InputError(f"the {what} {quoted(field)} is not a finite number; correct the line", path, line)
