"""Kaldi's `ark:` and `scp:` specifiers.

Only these functions run commands, and they are only given what the user typed, never the content of a file.
"""

import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple, cast

from isal import igzip

from lmadapt_rescore.errors import InputError, quoted
from lmadapt_rescore.outputs import output_file
from lmadapt_rescore.text import open_binary

_FLAG = "(?:ark|scp|b|t|bg|n?(?:o|s|cs|p|f))"
_SPECIFIER = re.compile(rf"({_FLAG}(?:,{_FLAG})*):(.*)", re.DOTALL)


class Specifier(NamedTuple):
    flags: list[str]
    target: str  # a file, `-`, or a command with its `|`


def parse_specifier(text: str) -> Specifier | None:
    """None for anything else, such as a plain path."""
    match = _SPECIFIER.fullmatch(text)
    flags = match[1].split(",") if match else []
    return Specifier(flags, match[2].strip()) if match and {"ark", "scp"} & set(flags) else None


@contextmanager
def open_source(target: str) -> Iterator[BinaryIO]:
    """Read a file, standard input, or the output of `command |`."""
    if not target.endswith("|"):
        with open_binary(target) as stream:
            yield stream
        return
    with subprocess.Popen(target[:-1], shell=True, stdout=subprocess.PIPE) as process:
        try:
            yield cast(BinaryIO, process.stdout)
        except BaseException:
            process.terminate()
            raise
    _check_exit(process, target)


@contextmanager
def open_sink(target: str) -> Iterator[BinaryIO]:
    """Write to a file, standard output, or the input of `| command`."""
    if target == "-":
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    elif target.startswith("|"):
        finished = False
        process = subprocess.Popen(target[1:], shell=True, stdin=subprocess.PIPE)
        with suppress(BrokenPipeError), process:
            yield cast(BinaryIO, process.stdin)
            finished = True
        _check_exit(process, target)
        if not finished:
            raise InputError(f"the command {quoted(target)} stopped reading before the end; correct it")
    else:
        with output_file(target) as path, create_binary(path) as stream:
            yield stream


def create_binary(path: Path) -> BinaryIO:
    """A new file, compressed if its name ends in `.gz`."""
    if path.suffix.lower() == ".gz":
        return cast(BinaryIO, igzip.IGzipFile(path, "wb", mtime=0))
    return path.open("wb")


def _check_exit(process: subprocess.Popen[bytes], command: str) -> None:
    if process.wait():
        raise InputError(f"the command {quoted(command)} failed with status {process.returncode}; correct it")
