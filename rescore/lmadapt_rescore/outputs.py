"""Writing results so that they appear whole or not at all, and never replace someone else's files."""

import json
import os
import shutil
import tempfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from lmadapt_rescore.errors import InputError

_MANIFEST, _PENDING = ".lmadapt-files", ".lmadapt-pending"
_partial_outputs: dict[Path, Path] = {}  # staging folders, and what each is to become


def settle_outputs() -> None:
    """For a process that is about to end without leaving its `with` blocks."""
    for holder, target in list(_partial_outputs.items()):
        finish_replacing(target)
        shutil.rmtree(holder, ignore_errors=True)


@contextmanager
def _staging_folder(target: Path) -> Iterator[Path]:
    """On the file system of `target`. What a killed run had begun to write for it is removed."""
    prefix = f".lmadapt-partial-{zlib.crc32(os.fsencode(target)):08x}-"
    parent = target if target.is_dir() else target.parent
    parent.mkdir(parents=True, exist_ok=True)
    holder = Path(tempfile.mkdtemp(prefix=prefix, dir=parent))
    _partial_outputs[holder] = target
    try:
        for earlier in {*parent.glob(f"{prefix}*"), *target.parent.glob(f"{prefix}*")} - {holder}:
            with suppress(OSError):  # moved first, so that a run that is still alive cannot publish half of it
                shutil.rmtree(earlier.rename(holder / earlier.name))
        # A folder inside the private one gets the user's usual permissions.
        (staging := holder / "new").mkdir()
        yield staging
    finally:
        shutil.rmtree(holder, ignore_errors=True)
        del _partial_outputs[holder]


@contextmanager
def output_file(path: str | Path) -> Iterator[Path]:
    """Yield a place to write to, which replaces `path` if the block succeeds."""
    path = Path(path).resolve()
    if path.exists() and not path.is_file():
        raise InputError("is not a regular file; give the name of a file to write", path)
    with _staging_folder(path) as staging:
        yield staging / path.name
        (staging / path.name).replace(path)


def check_picture_path(path: Path) -> None:
    """Fail before the work, not after it."""
    import_module("matplotlib")
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError("is not the name of a picture; end it in .png, .svg or .pdf", path)


def _read_manifest(folder: Path) -> tuple[str | None, set[str]]:
    """The kind of output that a folder holds, and the names of its files."""
    if not (folder / _MANIFEST).is_file():
        return None, set()
    kind, *names = (folder / _MANIFEST).read_text(encoding="utf-8", errors="replace").split("\n")
    return kind, set(names)


def finish_replacing(folder: Path) -> None:
    """Move a finished run's files into place. Whoever next uses the folder does so if that run was killed."""
    pending = folder / _PENDING
    if not pending.is_dir() or pending.is_symlink():
        return
    with suppress(FileNotFoundError):  # several readers may be at it, and then the fastest goes on alone
        (_, old), (kind, new) = _read_manifest(folder), _read_manifest(pending)
        for path in folder.iterdir():
            if kind and path.name in old - new:
                path.unlink()
        for path in sorted(pending.iterdir(), key=lambda path: path.name == _MANIFEST):  # that one last
            path.replace(folder / path.name)
        pending.rmdir()


def check_output_folder(folder: Path, kind: str, patterns: Collection[str], inputs: Collection[Path] = ()) -> None:
    """Refuse a folder where `patterns` match an input or a file that is not ours."""
    nearest = next(path for path in (folder, *folder.resolve().parents) if path.exists())
    if not nearest.is_dir():
        raise InputError("is a file; give a folder to write to", nearest)
    if not os.access(nearest, os.W_OK):
        raise InputError("cannot be written to; choose another output folder", nearest)
    finish_replacing(folder)
    earlier_kind, own = _read_manifest(folder)
    if earlier_kind not in (None, kind):
        raise InputError(f"already holds {earlier_kind}; choose another output folder", folder)
    read = {path.resolve() for path in inputs}
    replaced = [path for path in folder.glob("*") if path.name in own]
    for path in [*replaced, *(path for pattern in patterns for path in folder.glob(pattern))]:
        if path.name not in own or path.resolve() in read:
            cause = "is an input of this run" if path.name in own else "was not written by this command"
            raise InputError(f"would be overwritten, and {cause}; choose another output folder", path)


@contextmanager
def output_folder(
    folder: str | Path, kind: str, patterns: Collection[str], inputs: Collection[Path] = ()
) -> Iterator[Path]:
    """Yield an empty folder whose files move to `folder` if the block succeeds.

    They take the place of all that an earlier run of the same `kind` (such as "a trained model") left there;
    other files stay. `patterns` are the names or globs to be written, so that a clash is refused before any work.
    """
    check_output_folder(Path(folder), kind, patterns, inputs)
    folder = Path(folder).resolve()
    with _staging_folder(folder) as staging:
        yield staging
        names = sorted(path.name for path in staging.iterdir())
        (staging / _MANIFEST).write_text("\n".join([kind, *names]), encoding="utf-8")
        staging.rename(folder / _PENDING if folder.is_dir() else folder)  # the one step that decides
        finish_replacing(folder)


def write_json(path: Path, content: dict[str, Any]) -> None:
    path.write_text(json.dumps(content, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")
