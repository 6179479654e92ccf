"""Whatever a user gives as lattices: a decode directory, an archive, a specifier, an SLF file or a folder of them."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from lmadapt_rescore.errors import InputError, quoted
from lmadapt_rescore.formats.lattice_archives import read_archive, read_script
from lmadapt_rescore.formats.slf import read_slf
from lmadapt_rescore.formats.specifiers import open_source, parse_specifier
from lmadapt_rescore.lattices.lattice import Lattice
from lmadapt_rescore.symbols import SymbolTable
from lmadapt_rescore.text import open_binary, read_word_list

_JOB_ARCHIVE = re.compile(r"lat\.([1-9][0-9]*)(\.gz)?")
_SLF_NAME = re.compile(r"[^.].*\.(slf|lat)(\.gz)?", re.IGNORECASE)
_SLF_OPENING = re.compile(rb"(\xef\xbb\xbf)?(\s*+#[^\r\n]*+)*+\s*+[A-Za-z]+=")


class LatticeInput:
    """Iterating reads the lattices, which a pipe allows only once.

    `source` may hold a command, as in `ark:gunzip -c lat.1.gz|`, so it must come from the user and not from a file.
    """

    def __init__(self, source: str | Path, words: str | Path | None = None) -> None:
        self.name = str(source)
        self._specifier = parse_specifier(source) if isinstance(source, str) else None
        self.files = [Path(self._specifier.target)] if self._specifier else _lattice_files(Path(source))
        if not self.files:
            raise InputError("holds no lat.JOB.gz, .slf or .lat files; give a decode directory", source)
        self.is_slf = not self._specifier and _is_slf(self.files[0])
        if not words and not self.is_slf:
            raise InputError("Kaldi lattices hold word ids; give the decoding graph's words.txt as --words", source)
        self.symbols = SymbolTable.read(words) if words else SymbolTable()
        self.lm_weight = read_slf(self.files[0], self.symbols).lm_weight if self.is_slf else None  # the first pass's
        self.jobs: list[int] = []  # the archive of each lattice read so far, from 1

    @property
    def job_count(self) -> int:
        return 1 if self.is_slf else len(self.files)

    def __iter__(self) -> Iterator[Lattice]:
        keys: set[str] = set()
        self.jobs = []
        for job, path, lattice in self._read_slf() if self.is_slf else self._read_archives():
            if lattice.key in keys:
                raise InputError(f"has a second lattice for {quoted(lattice.key)}; keep one", path)
            keys.add(lattice.key)
            self.jobs.append(job)
            yield lattice
        if not keys:
            raise InputError("holds no lattices; check the decoding's logs", self.name)

    def _read_slf(self) -> Iterator[tuple[int, str | Path, Lattice]]:
        return ((1, path, read_slf(path, self.symbols).lattice) for path in self.files)

    def _read_archives(self) -> Iterator[tuple[int, str | Path, Lattice]]:
        listed = np.array([*map(bool, self.symbols.words), False])
        read = read_script if self._specifier and "scp" in self._specifier.flags else read_archive
        for job, path in enumerate(self.files, 1):
            name = self._specifier.target if self._specifier else path
            with open_source(self._specifier.target) if self._specifier else open_binary(path) as stream:
                for lattice in read(stream, name):
                    known = listed.take(lattice.words.view(np.uint32), mode="clip")
                    if not known.all():
                        fault = f"has word id {lattice.words[~known][0]}, which is not in words.txt"
                        remedy = "give the words.txt of the graph that it was decoded with"
                        raise InputError(f"the lattice of {quoted(lattice.key)} {fault}; {remedy}", name)
                    yield job, name, lattice


def holds_lattices(source: str | Path) -> bool:
    """Whether its name, or those of the files in it, show it to be lattices."""
    path = Path(source)
    if parse_specifier(str(source)):
        return True
    names = [file.name for file in path.iterdir()] if path.is_dir() else [path.name]
    return any(_JOB_ARCHIVE.fullmatch(name) or _SLF_NAME.fullmatch(name) for name in names)


def _lattice_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = sorted(path.iterdir())
    archives = {int(match[1]): file for file in files if (match := _JOB_ARCHIVE.fullmatch(file.name))}
    if not archives:
        return [file for file in files if _SLF_NAME.fullmatch(file.name)]
    count = max(archives)
    if (path / "num_jobs").exists():  # archives beyond it are left over from an earlier decoding
        stated = "".join(read_word_list(path / "num_jobs"))
        if not re.fullmatch("[1-9][0-9]{0,8}", stated):
            raise InputError(f"should hold the number of jobs, not {quoted(stated)}; correct it", path / "num_jobs")
        count = int(stated)
    if missing := next((job for job in range(1, count + 1) if job not in archives), None):
        raise InputError(f"lacks lat.{missing}.gz of {count} jobs; finish the decoding", path)
    return [archives[job] for job in range(1, count + 1)]


def _is_slf(path: Path) -> bool:
    if str(path) == "-" or (path.exists() and not path.is_file()):  # a look would use up a pipe's first bytes
        return False
    with open_binary(path) as stream:
        return bool(_SLF_OPENING.match(stream.read(1 << 16)))
