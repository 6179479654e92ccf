"""The JSON files that users store. Each names its format and that format's version."""

import json
import zlib
from dataclasses import MISSING, dataclass, fields
from pathlib import Path
from typing import Any, get_origin

from lmadapt_rescore.errors import InputError
from lmadapt_rescore.outputs import write_json
from lmadapt_rescore.text import open_binary


def _seal(content: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(content, sort_keys=True).encode())


@dataclass(frozen=True)
class StoredFormat:
    name: str
    version: int
    made_by: str  # the command to suggest when a file is something else
    sealed: bool = False  # whether it holds a checksum of the rest, as a file that nobody edits can

    def write(self, path: Path, content: dict[str, Any]) -> None:
        seal = {"seal": _seal(content)} if self.sealed else {}
        write_json(path, {"format": self.name, "version": self.version, **content, **seal})

    def read(self, path: Path) -> dict[str, Any]:
        """The file's content, less its format and version."""
        remedy = f"`{self.made_by}` makes one"
        if not path.exists():
            raise InputError(f"not found, so this is no {self.name}; {remedy}", path)
        with open_binary(path) as stream:
            try:
                content = json.load(stream)
            except (ValueError, RecursionError) as error:
                raise InputError(f"is damaged or is no {self.name} ({error}); {remedy}", path) from error
        if not isinstance(content, dict) or content.pop("format", None) != self.name:
            raise InputError(f"is no {self.name}; {remedy}", path)
        version = content.pop("version", None)
        if not isinstance(version, int) or version < 1:
            raise InputError(f"is damaged (no format version); {remedy}", path)
        if version > self.version:
            message = f"has format version {version}, newer than this release's {self.version}"
            raise InputError(f"{message}; upgrade keras-lmadapt", path)
        if self.sealed and content.pop("seal", None) != _seal(content):
            raise InputError(f"is damaged or has been edited; copy it again, or `{self.made_by}` makes a new one", path)
        return content

    def read_as[Record](self, record_type: type[Record], path: Path) -> Record:
        """The file's content as a dataclass, whose fields it must match in name and in outermost type.

        A field with a default may be absent, and is the caller's to check.
        """
        content = self.read(path)
        for field in fields(record_type):  # type: ignore[arg-type]
            if field.default is not MISSING:
                content.setdefault(field.name, field.default)
                continue
            kind = (int, float) if field.type is float else get_origin(field.type) or field.type
            if not isinstance(content.get(field.name), kind):  # type: ignore[arg-type]
                raise InputError(f"is damaged (no valid {field.name}); `{self.made_by}` makes a new one", path)
        return record_type(**{field.name: content[field.name] for field in fields(record_type)})  # type: ignore[arg-type]

    def check_replaceable(self, path: Path) -> None:
        """Refuse to write over a file of any other kind, such as one of the command's inputs."""
        if path.exists() and not (path.is_file() and path.stat().st_size == 0):
            try:
                self.read(path)
            except InputError:
                raise InputError(f"exists and is no {self.name}; choose another name for the output", path) from None
