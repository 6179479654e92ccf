"""Writing and reading the small files of the rescorer's tests."""

import json


def write_archives(folder, hypotheses):
    """`hypotheses` maps `utt-rank` to its words, or to (words, acoustic, nolm, lmonly)."""
    folder.mkdir(parents=True, exist_ok=True)
    rows = {key: (row, 100.0, 1.0, 10.0) if isinstance(row, str) else row for key, row in hypotheses.items()}
    for column, name in enumerate(("words_text", "acwt", "lmwt.nolm", "lmwt.lmonly")):
        (folder / name).write_text("".join(f"{key} {row[column]}\n" for key, row in rows.items()), encoding="utf-8")
    return folder


def read_table(path):
    return {key: rest for key, _, rest in (line.partition(" ") for line in path.read_text("utf-8").split("\n") if line)}


def read_costs(path):
    return {key: float(cost) for key, cost in read_table(path).items()}


def read_report(folder):
    return json.loads((folder / "report.json").read_text())
