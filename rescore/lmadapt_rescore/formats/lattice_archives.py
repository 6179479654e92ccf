"""Kaldi's archives of lattices, and the `scp` files that index them."""

import codecs
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np

from lmadapt_rescore.errors import InputError, quoted
from lmadapt_rescore.formats.automata import LatticeFault, too_large
from lmadapt_rescore.formats.binary_lattice import MAGIC, format_binary, parse_binary
from lmadapt_rescore.formats.specifiers import Specifier, open_sink, parse_specifier
from lmadapt_rescore.formats.text_lattice import format_text, is_arc_row, parse_text
from lmadapt_rescore.lattices.lattice import MAX_BYTES, Lattice
from lmadapt_rescore.text import decode_blocks, split_words

_MAX_KEY_BYTES = 4096
_ARCHIVE_BLOCK, _ENTRY_BLOCK = 4 << 20, 128 << 10
_SPACE = re.compile(rb"(?:\s|%s)*+" % codecs.BOM_UTF8)
_KEY = re.compile(rb"([^\0-\x20]++) (?=%s)|([^\0-\x08\n-\x1f]++)(?=\r*+\n|\r*+\Z)" % re.escape(MAGIC))
_BLANK_LINE = re.compile(rb"\n[ \t\r]*+\n")
_PLACE = re.compile(r"(.+?)(?::([0-9]{1,18}))?")


class _Reader:
    """Parses a stream through a window that grows until it holds the next lattice, whose size nothing declares."""

    def __init__(self, stream: BinaryIO, name: str | Path, block: int) -> None:
        self._stream, self._name, self._block = stream, name, block
        self._data = memoryview(b"")
        self._line = 1  # meaningful in a text archive

    def key(self) -> str | None:
        """The next key, or None at the end."""
        while True:
            space = _SPACE.match(self._data)
            assert space
            self._skip_text(space.end())
            if len(self._data) > _MAX_KEY_BYTES or not self._widen():
                break
        if not self._data:
            return None
        match = _KEY.match(self._data[: _MAX_KEY_BYTES + 1])
        try:
            if match and match.end() < _MAX_KEY_BYTES and not is_arc_row(match[0]):
                self._data = self._data[match.end() :]
                return "_".join(split_words((match[1] or match[2]).decode()))
        except UnicodeDecodeError:
            pass
        found = quoted(bytes(self._data[:30]).decode(errors="replace"))
        raise InputError(f"has {found} where an utterance id should be; give an archive of Kaldi lattices", self._name)

    def lattice(self, key: str) -> Lattice:
        try:
            if len(self._data) < len(MAGIC):
                self._widen()
            return self._binary(key) if self._data[: len(MAGIC)] == MAGIC else self._text(key)
        except LatticeFault as fault:
            line = fault.row and self._line + fault.row
            raise InputError(f"the lattice of {quoted(key)} {fault}", self._name, line) from None

    def _binary(self, key: str) -> Lattice:
        while not (parsed := parse_binary(key, self._data)):
            if not self._widen():
                raise LatticeFault("is cut off")
        self._data = self._data[parsed[1] :]
        return parsed[0]

    def _text(self, key: str) -> Lattice:
        while not (blank := _BLANK_LINE.search(self._data)) and self._widen():
            pass
        size = blank.start() if blank else len(self._data)
        rest_of_key_line, _, rows = bytes(self._data[:size]).rstrip().partition(b"\n")
        if rest_of_key_line.strip():
            raise LatticeFault("is not at the place that its scp line gives", "make the scp file again")
        lattice = parse_text(key, rows)
        # Editors drop the last blank line, so only a missing part shows that the file itself was cut.
        if not blank and (not rows or not np.isin(lattice.targets, np.append(lattice.sources, [lattice.end])).all()):
            raise LatticeFault("is cut off")
        self._skip_text(size)
        return lattice

    def _skip_text(self, size: int) -> None:
        self._line += bytes(self._data[:size]).count(b"\n")
        self._data = self._data[size:]

    def _widen(self) -> bool:
        held = len(self._data)
        if held > MAX_BYTES:
            raise too_large()
        # A new buffer each time, as the lattices already returned point into the old one.
        wider = np.empty(min(held + max(held, self._block), MAX_BYTES + self._block), np.uint8).data
        wider[:held] = self._data
        added = self._stream.readinto(wider[held:])  # type: ignore[attr-defined]
        if added:
            self._data = wider[: held + added]
        return bool(added)


def read_archive(stream: BinaryIO, name: str | Path) -> Iterator[Lattice]:
    """Lattices of either kind, text or binary. `name` is for messages."""
    reader = _Reader(stream, name, _ARCHIVE_BLOCK)
    while key := reader.key():
        yield reader.lattice(key)


def read_script(stream: BinaryIO, name: str | Path) -> Iterator[Lattice]:
    """The lattices that lines of `key file[:offset]` point to."""
    for first, lines in decode_blocks(stream, name):
        for number, line in enumerate(lines, first):
            if not (fields := split_words(line)):
                continue
            key, place = fields[0], _PLACE.fullmatch(line.strip(" \t")[len(fields[0]) :].lstrip(" \t"))
            if not place or place[0].endswith("|"):
                fault = "is a command, and those in files are never run" if place else "is missing"
                remedy = "write `key file:offset`, or give 'ark:lattice-copy scp:FILE ark:-|'"
                raise InputError(f"the place of {quoted(key)} {fault}; {remedy}", name, number)
            try:
                with Path(place[1]).open("rb") as file:
                    file.seek(int(place[2] or 0))
                    lattice = _Reader(file, place[1], _ENTRY_BLOCK).lattice(key)
            except OSError as error:
                fault = f"{quoted(place[1])}, the file of {quoted(key)}, cannot be read ({error.strerror})"
                raise InputError(f"{fault}; check the path", name, number) from error
            yield lattice


def format_entry(lattice: Lattice, text: bool = False, compact: bool = True) -> bytes:
    """A lattice with its key, as it stands in an archive."""
    body = b"\n%b\n" % format_text(lattice, compact) if text else format_binary(lattice, compact)
    return b"%b %b" % (lattice.key.encode(), body)


def parse_destination(destination: str | Path) -> tuple[bool, str, str]:
    """Whether it asks for text, where the archive goes, and where its scp file goes, if anywhere."""
    specifier = parse_specifier(destination) if isinstance(destination, str) else None
    flags, target = specifier or Specifier(["ark"], "-" if destination == "-" else str(Path(destination).absolute()))
    archive, _, script = target.partition(",") if "scp" in flags else (target, "", "")
    seekable = not (archive == "-" or archive.startswith("|") or archive.lower().endswith(".gz"))
    if "ark" not in flags or not archive or ("scp" in flags and not (script and seekable)):
        remedy = "give ark:FILE, ark,t:FILE, 'ark:|COMMAND' or, uncompressed, ark,scp:FILE,FILE"
        raise InputError(f"cannot write lattices to {quoted(str(destination))}; {remedy}")
    return "t" in flags, archive, script


@contextmanager
def archive_writer(destination: str | Path, compact: bool = True) -> Iterator[Callable[[Lattice], None]]:
    """Yield a function that writes a lattice to a path, or to a specifier such as `ark,t:-` or `ark,scp:A,B`."""
    text, archive_name, script_name = parse_destination(destination)
    with ExitStack() as stack:
        script = stack.enter_context(open_sink(script_name)) if script_name else None
        archive = stack.enter_context(open_sink(archive_name))

        def write(lattice: Lattice) -> None:
            if script:
                offset = archive.tell() + len(lattice.key.encode()) + 1
                script.write(f"{lattice.key} {archive_name}:{offset}\n".encode())
            archive.write(format_entry(lattice, text, compact))

        yield write
