"""The one exception that commands report as a line of text instead of a traceback."""

from os import PathLike


class InputError(Exception):
    """A fault that the user can put right. The message gives the cause and the remedy."""

    def __init__(self, message: str, path: str | PathLike[str] | None = None, line: int | None = None) -> None:
        place = ":".join(str(part) for part in (path, line) if part is not None)
        super().__init__(f"{place}: {message}" if place else message)


def quoted(text: str, limit: int = 60) -> str:
    """Users' text made fit for a one-line message: shortened, with control characters escaped."""
    return repr(text if len(text) <= limit else text[:limit] + "…")
