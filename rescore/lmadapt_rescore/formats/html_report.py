"""One self-contained page about a rescoring run."""

from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path

from rapidfuzz.distance import Levenshtein

from lmadapt_rescore.formats.data_directory import Recordings, Transcripts
from lmadapt_rescore.metrics import References, compare

_HEAD = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Rescoring report</title>
<style>
body { font: 15px/1.5 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse }
th, td { padding: .25rem .7rem; border-bottom: 1px solid #ddd; text-align: right; vertical-align: top }
th:first-child, td:first-child, td[dir], details th:last-child { text-align: start }
details table { width: 100% } summary { cursor: pointer; padding: .2rem 0 }
del { background: #fdd } ins { background: #cfc }
</style>
<h1>Rescoring report</h1>
"""


def _marked(before: Sequence[str], after: Sequence[str]) -> str:
    parts = []
    for kind, old_start, old_stop, new_start, new_stop in Levenshtein.opcodes(before, after).as_list():
        old, new = escape(" ".join(before[old_start:old_stop])), escape(" ".join(after[new_start:new_stop]))
        parts += [new] if kind == "equal" else [old and f"<del>{old}</del>", new and f"<ins>{new}</ins>"]
    return " ".join(filter(None, parts))


def _row(cells: Sequence[object], tag: str = "td", words: str | None = None) -> str:
    """`words` is markup already; the cells are text."""
    last = "" if words is None else f'<td dir="auto">{words}</td>'
    return "<tr>" + "".join(f"<{tag}>{escape(str(cell))}</{tag}>" for cell in cells) + f"{last}</tr>\n"


def write_html_report(
    path: Path, before: Transcripts, after: Transcripts, recordings: Recordings, references: References | None
) -> None:
    """A table with each recording's WER, if there are references, and then each changed utterance."""
    page, counts = [_HEAD], dict[str, tuple[int, int, int]]()  # words, and errors before and after
    if references:
        first, second = references.score(before), references.score(after)
        counts = dict(zip(references.keys, zip(first.words, first.errors, second.errors, strict=True), strict=True))
        page.append(f"<p>WER {first.wer:.2f}% before and {second.wer:.2f}% after: {compare(first, second)}.</p>\n")
    groups = _by_recording([*after, *(key for key in counts if key not in after)], recordings)
    changed = {key for key, words in after.items() if words != before[key]}

    page += [
        "<table>\n",
        _row(["Recording", "Utterances", "Changed", *["WER before", "WER after"] * bool(counts)], "th"),
    ]
    for name, keys in groups.items():
        words, *errors = (sum(counts[key][column] for key in keys if key in counts) for column in range(3))
        rates = [f"{100 * count / words:.2f}" if words else "" for count in errors] * bool(counts)
        page.append(_row([name, len(keys), len(changed.intersection(keys)), *rates]))
    page.append("</table>\n<h2>Changes</h2>\n<p><del>First pass</del> <ins>rescored</ins></p>\n")
    for name, keys in groups.items():
        page.append(f"<details{' open' * (name == next(iter(groups)))}><summary>{escape(name)}</summary><table>\n")
        page.append(_row(["Utterance", *["Errors"] * bool(counts), "Words"], "th"))
        for key in filter(changed.__contains__, keys):
            change = "{1}\N{NO-BREAK SPACE}→\N{NO-BREAK SPACE}{2}".format(*counts[key]) if key in counts else ""
            page.append(_row([key, *[change] * bool(counts)], words=_marked(before[key], after[key])))
        page.append("</table></details>\n")
    path.write_text("".join(page), encoding="utf-8")


def _by_recording(keys: Sequence[str], recordings: Recordings) -> Mapping[str, list[str]]:
    placed = [key for key in keys if key in recordings.placements]
    groups = {
        recordings.placements[placed[rows[0]]].file: [placed[row] for row in rows] for rows in recordings.group(placed)
    }
    if others := [key for key in keys if key not in recordings.placements]:
        groups["all others" if groups else "all utterances"] = others
    return groups
