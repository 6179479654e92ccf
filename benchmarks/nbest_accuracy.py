"""Word error rates of n-best rescoring, with weights tuned on a dev set and measured on a test set.

A set is a folder with `text`, `segments` or `utt2spk`, and `nbest/` or an ESPnet `nbest.tar.gz`.
"""

import argparse
import json
import tarfile
import tempfile
from pathlib import Path

from harness import print_table, timed


def set_arguments(folder: Path, work: Path) -> list[str | Path]:
    lists = folder / "nbest"
    if not lists.exists():
        with tarfile.open(folder / "nbest.tar.gz") as archive:
            archive.extractall(work, filter="data")
        lists = work / folder.name
    grouping = "segments" if (folder / "segments").exists() else "utt2spk"
    return [lists, f"--{grouping}", folder / grouping, "--ref", folder / "text"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dev", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("exported", type=Path)
    parser.add_argument("--unadapted", type=Path, help="an exported model to compare with")
    parser.add_argument("--int8", type=Path, help="the same model, exported with --int8")
    parser.add_argument("--exact", action="store_true", help="also try normalised scores, which takes minutes")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as name:
        work, rows = Path(name), []
        dev, test = set_arguments(arguments.dev, work), set_arguments(arguments.test, work)

        def tuned(model, *options):
            weights = work / f"weights.{len(rows)}"
            found = timed(["lmadapt-rescore", "tune", *dev, "--model", model, "--out", weights, *options])
            print(model.name, *options, found.output.splitlines()[0])
            return "--weights", weights

        def measure(label, model, *options):
            """Adds a row, with its difference from the first one."""
            out = work / str(len(rows))
            timed(["lmadapt-rescore", "nbest", model, *test, "--out", out, *options])
            command = ["lmadapt-rescore", "wer", test[-1], work / "0" / "text", out / "text", "--json"]
            result = json.loads(timed(command).output)
            change = "{difference:+.2f} ({low:+.2f} to {high:+.2f})".format_map(result["comparison"])
            rows.append([label, f"{result['second']['wer']:.2f}", change if rows else ""])

        model, weights = arguments.exported, tuned(arguments.exported)
        measure("Rescored", model, *weights)
        stored = json.loads(weights[1].read_text())
        first_pass = [
            f"--{key.replace('_', '-')}={stored['first_pass_' + key]}" for key in ("lm_weight", "word_penalty")
        ]
        measure("First pass", model, "--nn-weight=0", *first_pass)
        measure("Default weights, no tuning", model)
        measure("`--mbr`", model, *weights, "--mbr")
        measure("`--context rescored`", model, *weights, "--context=rescored")
        measure("`--context none`", model, *tuned(model, "--context=none"), "--context=none")
        if arguments.exact:
            measure("`--normalize exact`", model, *weights, "--normalize=exact")
            measure("The same, tuned again", model, *tuned(model, "--normalize=exact"), "--normalize=exact")
        if arguments.int8:
            measure("`--int8`", arguments.int8, *weights)
        if arguments.unadapted:
            measure("`--adaptation none`", arguments.unadapted, *tuned(arguments.unadapted))
        oracle = json.loads((work / "0" / "report.json").read_text())["wer"]["oracle"]["wer"]
    print_table(["Test set", "WER %", "Difference (95% interval)"], [*rows, ["Oracle", f"{oracle:.2f}", ""]])


if __name__ == "__main__":
    main()
