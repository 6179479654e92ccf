"""Writing results so that they appear whole or not at all, and never replace someone else's files."""

import json
import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from lmadapt_rescore.errors import InputError

_MANIFEST = ".lmadapt-files"
_partial_outputs: set[Path] = set()


def remove_partial_outputs() -> None:
    """For a process that is about to end without leaving its `with` blocks."""
    for holder in list(_partial_outputs):
        shutil.rmtree(holder, ignore_errors=True)


@contextmanager
def _staging_folder(parent: Path) -> Iterator[Path]:
    parent.mkdir(parents=True, exist_ok=True)
    holder = Path(tempfile.mkdtemp(prefix=".lmadapt-partial-", dir=parent))
    _partial_outputs.add(holder)
    try:
        # A folder inside the private one gets the user's usual permissions.
        (staging := holder / "new").mkdir()
        yield staging
    finally:
        shutil.rmtree(holder, ignore_errors=True)
        _partial_outputs.remove(holder)


@contextmanager
def output_file(path: str | Path) -> Iterator[Path]:
    """Yield a place to write to, which replaces `path` if the block succeeds."""
    path = Path(path).resolve()
    if path.exists() and not path.is_file():
        raise InputError("is not a regular file; give the name of a file to write", path)
    with _staging_folder(path.parent) as staging:
        yield staging / path.name
        (staging / path.name).replace(path)


def check_picture_path(path: Path) -> None:
    """Fail before the work, not after it."""
    import_module("matplotlib")
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError("is not the name of a picture; end it in .png, .svg or .pdf", path)


def check_output_folder(folder: Path, kind: str, patterns: Collection[str], inputs: Collection[Path] = ()) -> set[str]:
    """Refuse a folder where `patterns` match an input or a file that is not ours. Returns the names of ours."""
    if folder.exists() and not folder.is_dir():
        raise InputError("is a file; give a folder to write to", folder)
    own: set[str] = set()
    if (folder / _MANIFEST).is_file():
        earlier_kind, *names = (folder / _MANIFEST).read_text(encoding="utf-8", errors="replace").split("\n")
        if earlier_kind != kind:
            raise InputError(f"already holds {earlier_kind}; choose another output folder", folder)
        own = set(names) & {path.name for path in folder.iterdir()}
    read = {path.resolve() for path in inputs}
    for path in {path for pattern in patterns for path in folder.glob(pattern)} | {folder / name for name in own}:
        if path.name not in own or path.resolve() in read:
            cause = "is an input of this run" if path.name in own else "was not written by this command"
            raise InputError(f"would be overwritten, and {cause}; choose another output folder", path)
    return own


@contextmanager
def output_folder(
    folder: str | Path, kind: str, patterns: Collection[str], inputs: Collection[Path] = ()
) -> Iterator[Path]:
    """Yield an empty folder whose files move to `folder` if the block succeeds.

    They take the place of all that an earlier run of the same `kind` (such as "a trained model") left there;
    other files stay. `patterns` are the names or globs to be written, so that a clash is refused before any work.
    """
    folder = Path(folder)
    own = check_output_folder(folder, kind, patterns, inputs)
    with _staging_folder(folder if folder.is_dir() else folder.parent) as staging:
        yield staging
        names = {path.name for path in staging.iterdir()}
        manifest = staging / _MANIFEST
        # Until the last file has moved, both runs' files are ours, so that a killed run can be repeated.
        manifest.write_text("\n".join([kind, *sorted(names | own)]), encoding="utf-8")
        if not folder.is_dir():
            staging.rename(folder)
            return
        manifest.replace(folder / _MANIFEST)
        for name in names:
            (staging / name).replace(folder / name)
        for name in own - names:
            (folder / name).unlink()
        manifest.write_text("\n".join([kind, *sorted(names)]), encoding="utf-8")
        manifest.replace(folder / _MANIFEST)


def write_json(path: Path, content: dict[str, Any]) -> None:
    path.write_text(json.dumps(content, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")
