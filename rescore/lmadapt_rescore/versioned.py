"""The JSON files that users store. Each names its format and that format's version."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lmadapt_rescore.errors import InputError
from lmadapt_rescore.outputs import write_json
from lmadapt_rescore.text import open_binary


@dataclass(frozen=True)
class StoredFormat:
    name: str
    version: int
    made_by: str  # the command to suggest when a file is something else

    def write(self, path: Path, content: dict[str, Any]) -> None:
        write_json(path, {"format": self.name, "version": self.version, **content})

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
        return content
