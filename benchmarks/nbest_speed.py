"""Time n-best rescoring beside Kaldi's rnnlm-sentence-probs: whole processes, the same weights and lists.

Kaldi takes the same time for each token, so it scores an evenly spread sample of the hypotheses. Its time is scaled
up to all of them, with its start-up counted once. Needs Kaldi on PATH.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import print_table, timed

from lmadapt_rescore.formats.hypothesis_lines import find_file
from lmadapt_rescore.symbols import SymbolTable
from lmadapt_rescore.text import read_fields


def repeat_set(source: Path, copies: int, out: Path) -> None:
    """The lists and segments of `source` several times over, as new utterances of new recordings."""
    (out / "nbest").mkdir(parents=True)
    for name in ("nbest/words_text", "nbest/acwt", "nbest/lmwt.nolm", "nbest/lmwt.lmonly", "segments"):
        with (out / name).open("w") as stream:
            for copy in range(copies):
                for _, (key, *rest) in read_fields(find_file(source, name)):
                    print(f"{copy}_{key}", f"{copy}_" * (name == "segments") + " ".join(rest), file=stream)


def time_kaldi(model: Path, rows: list[list[str]], symbols: SymbolTable, step: int, exact: bool, repeats: int):
    """Seconds for all `rows`, and the cost of each one in the sample."""
    sample = rows[::step]
    lines = (" ".join([key, *map(str, symbols.encode(words))]) + "\n" for key, *words in sample)
    (model / "sample").write_text("".join(lines))
    (model / "nothing").write_text("")
    command = ["rnnlm-sentence-probs", *(model / "special_symbol_opts.txt").read_text().split()]
    command += [f"--normalize-probs={str(exact).lower()}", model / "final.raw", model / "word_embedding.final.mat"]
    start_up, run = (timed([*command, model / name], repeats) for name in ("nothing", "sample"))
    costs = {key: -sum(map(float, rest)) for key, *rest in map(str.split, run.output.splitlines())}
    return start_up.seconds + (run.seconds - start_up.seconds) * sum(map(len, rows)) / sum(map(len, sample)), costs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with lang/words.txt, test/nbest and test/segments")
    parser.add_argument("unadapted", type=Path, help="from `lmadapt fit --adaptation none`")
    parser.add_argument("adapted", type=Path, help="from `lmadapt fit`, with the same --hidden")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--exact", action="store_true", help="also time normalised scores, which takes minutes")
    parser.add_argument("--large", action="store_true", help="also time ten times the input")
    arguments = parser.parse_args()
    test, words = arguments.data / "test", arguments.data / "lang" / "words.txt"
    rows = [fields for _, fields in read_fields(find_file(test / "nbest", "words_text"))]
    symbols, table = SymbolTable.read(words), []

    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        timed([sys.executable, Path(__file__).with_name("kaldi_model.py"), arguments.unadapted, words, work / "kaldi"])
        for kind in ("unadapted", "adapted"):
            timed(["lmadapt-export", getattr(arguments, kind), work / kind])
            timed(["lmadapt-export", getattr(arguments, kind), work / f"{kind}-int8", "--int8"])

        def ours(label, kind, kaldi_seconds, *options, source=test, threads=1, repeats=arguments.repeats):
            command = ["lmadapt-rescore", "nbest", work / kind, source / "nbest", "--segments", source / "segments"]
            run = timed([*command, "--out", work / "out", "--device=cpu", f"--threads={threads}", *options], repeats)
            table.append(
                [label, f"{run.seconds:.2f}", f"{kaldi_seconds / run.seconds:.0f}", f"{run.peak_megabytes:.0f}"]
            )

        def check_agreement(kaldi_costs):
            costs = {key: float(cost) for _, (key, cost) in read_fields(work / "out" / "lmwt.rnn")}
            largest = np.max([abs(cost - costs[key]) for key, cost in kaldi_costs.items()])
            print(f"{len(kaldi_costs)} costs differ from Kaldi's by at most {largest:.1e}")

        print(f"{len(rows):,} hypotheses, {sum(map(len, rows)):,} tokens")
        kaldi, kaldi_costs = time_kaldi(work / "kaldi", rows, symbols, 101, False, arguments.repeats)
        table.append(["Kaldi", f"{kaldi:.0f}", 1, ""])
        ours("unadapted, no context, as in Kaldi", "unadapted", kaldi, "--context=none")
        check_agreement(kaldi_costs)
        ours("unadapted", "unadapted", kaldi)
        ours("adapted (the default)", "adapted", kaldi)
        ours("unadapted, no context, `--int8`", "unadapted-int8", kaldi, "--context=none")
        ours("adapted, `--int8`", "adapted-int8", kaldi)
        ours("adapted, two threads", "adapted", kaldi, threads=2)
        if arguments.large:
            repeat_set(test, 10, work / "large")
            ours("adapted, ten times the input", "adapted", 10 * kaldi, source=work / "large", repeats=1)
        if arguments.exact:
            kaldi, _ = time_kaldi(work / "kaldi", rows, symbols, 809, True, 1)
            table.append(["Kaldi, normalised", f"{kaldi:.0f}", 1, ""])
            ours("unadapted, exact", "unadapted", kaldi, "--context=none", "--normalize=exact", repeats=1)
    print_table(["Run", "Seconds", "Times Kaldi's speed", "Peak MB"], table)


if __name__ == "__main__":
    main()
