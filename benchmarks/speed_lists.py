"""N-best rescoring beside its peers, with the same weights and lists.

A peer takes the same time for each token, so it scores an evenly spread sample of the hypotheses. Its time is scaled
up to all of them, with its start-up counted once.
"""

import sys

from bench import HERE, Bench
from harness import print_table, timed

from lmadapt_rescore.formats.hypothesis_lines import find_file
from lmadapt_rescore.scoring.model import ExportedModel
from lmadapt_rescore.symbols import SymbolTable
from lmadapt_rescore.text import read_fields
from lmadapt_rescore.vocabulary import UNKNOWN


def run(bench: Bench) -> None:
    work, test, table = bench.work, bench.test, []
    rows = [fields for _, fields in read_fields(find_file(test / "nbest", "words_text"))]
    print(f"{len(rows):,} hypotheses, {sum(map(len, rows)):,} tokens")

    def peer(label, command, sample, encode, repeats=1):
        """Returns its time for all rows, and the sum of the numbers that it prints for each in the sample."""
        (work / "sample").write_text("".join(f"{key} {' '.join(map(str, encode(words)))}\n" for key, *words in sample))
        (work / "nothing").write_text("")
        start_up, done = (timed([*command, work / name], repeats) for name in ("nothing", "sample"))
        seconds = start_up.seconds + (done.seconds - start_up.seconds) * sum(map(len, rows)) / sum(map(len, sample))
        table.append([label, f"{seconds:,.0f}", "", f"{done.peak_megabytes:.0f}", ""])
        return seconds, {key: sum(map(float, rest)) for key, *rest in map(str.split, done.output.splitlines())}

    def kaldi(label, exact, step, repeats):
        options, *files = bench.kaldi_model()
        command = ["rnnlm-sentence-probs", *options, f"--normalize-probs={str(exact).lower()}", *files]
        return peer(label, command, rows[::step], SymbolTable.read(bench.words).encode, repeats)

    def ours(label, model, peer_seconds, *options, threads=1, repeats=bench.repeats, profiled=False):
        arguments = ["nbest", model, test / "nbest", "--segments", test / "segments", "--out", work / "lists"]
        arguments += ["--device=cpu", f"--threads={threads}", *options]
        done = timed(["lmadapt-rescore", *arguments], repeats)
        share = timed([sys.executable, HERE / "profiled.py", *arguments]).output.strip() if profiled else ""
        speed = f"{peer_seconds / done.seconds:.0f}"
        table.append([label, f"{done.seconds:.2f}", speed, f"{done.peak_megabytes:.0f}", share])

    def check_agreement(name, theirs):
        costs = {key: float(cost) for _, (key, cost) in read_fields(work / "lists/lmwt.rnn")}
        largest = max(abs(cost - costs[key]) for key, cost in theirs.items())
        print(f"{len(theirs)} costs differ from those of {name} by at most {largest:.1e}")

    unadapted, default = bench.exported("unadapted"), bench.exported("default")
    seconds, scores = kaldi("Kaldi", False, 101, bench.repeats)
    ours("Unadapted, no context, as in Kaldi", unadapted, seconds, "--context=none", profiled=True)
    check_agreement("Kaldi", {key: -score for key, score in scores.items()})
    ours("The same with `--int8`", bench.exported("unadapted", "--int8"), seconds, "--context=none")
    ours("Unadapted", unadapted, seconds)
    ours("Default, `--backward-beam 0`", default, seconds, "--backward-beam=0")
    ours("Default", default, seconds)
    ours("Default, two threads", default, seconds, threads=2)

    seconds, _ = kaldi("Kaldi, normalised", True, 1009, 1)
    model, padded = ExportedModel(unadapted, "cpu"), [sys.executable, HERE / "padded_lstm.py"]
    if not (graph := work / "padded.onnx").exists():
        timed([*padded, "write", bench.arguments.unadapted, graph])
    chosen = set(list(dict.fromkeys(row[0].rpartition("-")[0] for row in rows))[::150])
    sample = [row for row in rows if row[0].rpartition("-")[0] in chosen]
    _, costs = peer("Padded batches, full softmax", [*padded, "score", graph], sample, model.vocabulary.encode)
    ours("Unadapted, `--normalize exact`", unadapted, seconds, "--context=none", "--normalize=exact", repeats=1)
    unknown = {key: sum(model.vocabulary.encode(words) == UNKNOWN) for key, *words in sample}
    check_agreement(
        "padded batches", {key: costs[key] + unknown[key] * model.description.unknown_cost for key in costs}
    )
    print_table(["Run", "Seconds", "Times Kaldi's speed", "Peak MB", "In matrix products"], table)
