"""Time lattice rescoring beside Kaldi's lattice-lmrescore-kaldi-rnnlm-pruned: whole processes, the same weights.

Both read the same gzipped lattices and G.fst, and write uncompressed lattices, whose best paths Kaldi's
lattice-best-path then finds. Needs Kaldi on PATH.
"""

import argparse
import gzip
import json
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from harness import print_table, timed

from lmadapt_rescore.formats.lattice_archives import archive_writer
from lmadapt_rescore.formats.lattice_input import LatticeInput
from lmadapt_rescore.metrics import References
from lmadapt_rescore.text import read_fields


def repeat_set(source: LatticeInput, segments: Path, copies: int, out: Path) -> None:
    """The lattices and segments several times over, as new utterances of new recordings."""
    out.mkdir()
    with archive_writer(out / "lat.1.gz") as add, (out / "segments").open("w") as stream:
        for copy in range(copies):
            for lattice in source:
                add(replace(lattice, key=f"{copy}_{lattice.key}"))
            for _, (key, *rest) in read_fields(segments):
                print(f"{copy}_{key}", f"{copy}_" + " ".join(rest), file=stream)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data", type=Path, help="a folder with lang/{words.txt,G.fst.gz} and test/{lat.1.gz,text,segments}"
    )
    parser.add_argument("unadapted", type=Path, help="from `lmadapt fit --adaptation none`")
    parser.add_argument("--adapted", type=Path, help="from `lmadapt fit`")
    parser.add_argument("--weight", default="0.5", help="the neural model's, on both sides (default: Kaldi's, 0.5)")
    parser.add_argument("--repeats", type=int, default=3, help="of our runs; Kaldi's is long enough to run once")
    parser.add_argument("--script-defaults", action="store_true", help="also time Kaldi as lmrescore_pruned.sh runs it")
    parser.add_argument("--large", action="store_true", help="also time ten times the input")
    arguments = parser.parse_args()
    test, words = arguments.data / "test", arguments.data / "lang" / "words.txt"
    source, references, table = LatticeInput(test, words), References.read(test / "text"), []

    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        old_lm, lattices = work / "G.fst", work / "rescored.lat"
        old_lm.write_bytes(gzip.decompress((arguments.data / "lang" / "G.fst.gz").read_bytes()))
        timed([sys.executable, Path(__file__).with_name("kaldi_model.py"), arguments.unadapted, words, work / "kaldi"])
        for kind in ("unadapted", "adapted")[: 1 + bool(arguments.adapted)]:
            timed(["lmadapt-export", getattr(arguments, kind), work / kind])

        def lattice_wer() -> float:
            lines = timed(["lattice-best-path", "--acoustic-scale=0.1", f"ark:{lattices}", "ark,t:-"]).output
            rows = map(str.split, lines.splitlines())
            return references.score({key: source.symbols.decode(np.array(ids, int)) for key, *ids in rows}).wer

        def record(label, run, wer, copies=1):
            baseline = float(table[0][1]) if table else run.seconds
            speed = f"{copies * baseline / run.seconds:.1f}"
            times = f"{run.seconds:.2f}", f"{run.processor_seconds:.2f}"
            table.append([label, *times, speed, f"{run.peak_megabytes:.0f}", wer and f"{wer:.2f}"])

        def kaldi(label, *options):
            model = work / "kaldi"
            command = ["lattice-lmrescore-kaldi-rnnlm-pruned", f"--lm-scale={arguments.weight}", *options]
            command += [*(model / "special_symbol_opts.txt").read_text().split(), old_lm]
            command += [model / "word_embedding.final.mat", model / "final.raw"]
            record(label, timed([*command, f"ark:gunzip -c {test}/lat.1.gz|", f"ark:{lattices}"]), lattice_wer())

        def ours(subcommand, kind, *options, folder=test, threads=1, repeats=arguments.repeats):
            command = ["lmadapt-rescore", subcommand, work / kind, folder, "--segments", folder / "segments"]
            command += ["--words", words, "--old-lm", old_lm, f"--nn-weight={arguments.weight}", "--lm-weight=10"]
            return timed(
                [*command, "--out", work / subcommand, "--device=cpu", f"--threads={threads}", *options], repeats
            )

        def lattice(label, kind, *options, **how):
            record(label, ours("lattice", kind, f"--write-lattices={lattices}", *options, **how), lattice_wer())

        def nbest(label, kind, *options):
            run = ours("nbest", kind, "--old-lm-backoff=failure", "--ref", test / "text", *options, repeats=1)
            record(label, run, json.loads((work / "nbest" / "report.json").read_text())["wer"]["after"]["wer"])

        kaldi("Kaldi")
        if arguments.script_defaults:
            kaldi("Kaldi, its script's defaults", "--max-ngram-order=4", "--lattice-compose-beam=8")
        lattice("lattice, no context, as in Kaldi", "unadapted", "--context=none")
        if arguments.script_defaults:
            for beam in 6, 8:
                lattice(f"lattice, no context, --beam {beam}", "unadapted", "--context=none", f"--beam={beam}")
        nbest("100-best, no context", "unadapted", "--context=none")
        lattice("lattice", "unadapted")
        nbest("100-best", "unadapted")
        kind = "adapted" if arguments.adapted else "unadapted"
        if arguments.adapted:
            lattice("lattice, adapted", kind)
            nbest("100-best, adapted", kind)
        lattice(f"lattice, {kind}, two threads", kind, threads=2)
        if arguments.large:
            repeat_set(source, test / "segments", 10, work / "large")
            run = ours("lattice", kind, f"--write-lattices={lattices}", folder=work / "large", repeats=1)
            record(f"lattice, {kind}, ten times the input", run, "", copies=10)
    print_table(["Run", "Seconds", "Processor seconds", "Times Kaldi's speed", "Peak MB", "WER"], table)


if __name__ == "__main__":
    main()
