"""Lattice rescoring beside Kaldi's, with the same weights.

Both read the same gzipped lattices and G.fst, and write uncompressed lattices, whose best paths Kaldi's
lattice-best-path then finds.
"""

import json

import numpy as np
from bench import Bench
from harness import print_table, timed

from lmadapt_rescore.metrics import References
from lmadapt_rescore.symbols import SymbolTable

WEIGHT = 0.5  # the neural model's, on both sides: Kaldi's default


def run(bench: Bench) -> None:
    test, lattices, table = bench.test, bench.work / "rescored.lat", []
    symbols, references = SymbolTable.read(bench.words), References.read(test / "text")

    def lattice_wer() -> float:
        lines = timed(["lattice-best-path", "--acoustic-scale=0.1", f"ark:{lattices}", "ark,t:-"]).output
        rows = map(str.split, lines.splitlines())
        return references.score({key: symbols.decode(np.array(ids, int)) for key, *ids in rows}).wer

    def record(label, done, wer):
        speed = f"{float(table[0][1]) / done.seconds:.1f}" if table else ""
        table.append([label, f"{done.seconds:.2f}", speed, f"{done.peak_megabytes:.0f}", f"{wer:.2f}"])

    def kaldi(label, *options, repeats=1):
        symbol_options, network, embedding = bench.kaldi_model()
        command = ["lattice-lmrescore-kaldi-rnnlm-pruned", f"--lm-scale={WEIGHT}", *options, *symbol_options]
        command += [bench.old_lm, embedding, network, f"ark:gunzip -c {test}/lat.1.gz|", f"ark:{lattices}"]
        record(label, timed(command, repeats), lattice_wer())

    def ours(verb, kind, *options, repeats=bench.repeats):
        command = ["lmadapt-rescore", verb, bench.exported(kind), test, "--segments", test / "segments"]
        command += ["--words", bench.words, "--old-lm", bench.old_lm, f"--nn-weight={WEIGHT}", "--lm-weight=10"]
        return timed([*command, "--out", bench.work / verb, "--device=cpu", "--threads=1", *options], repeats)

    def lattice(label, kind, *options):
        record(label, ours("lattice", kind, f"--write-lattices={lattices}", *options), lattice_wer())

    kaldi("Kaldi", repeats=bench.repeats)
    lattice("Unadapted, no context, as in Kaldi", "unadapted", "--context=none")
    lattice("The same with `--beam 3`", "unadapted", "--context=none", "--beam=3")
    kaldi("Kaldi, with its script's pruning", "--max-ngram-order=4", "--lattice-compose-beam=8")
    lattice("Unadapted, no context, `--beam 8`", "unadapted", "--context=none", "--beam=8")
    options = ["--context=none", "--old-lm-backoff=failure", "--ref", test / "text"]
    done = ours("nbest", "unadapted", *options, repeats=1)
    report = json.loads((bench.work / "nbest/report.json").read_text())
    record("Unadapted, no context, 100-best lists", done, report["wer"]["after"]["wer"])
    lattice("Default", "default")
    print_table(["Run", "Seconds", "Times Kaldi's speed", "Peak MB", "WER %"], table)
