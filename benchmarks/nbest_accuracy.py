"""Word error rates of n-best rescoring's options, with weights tuned on a dev set. See accuracy.py for the sets."""

import argparse
import json
import tempfile
from pathlib import Path

from accuracy import Trial
from harness import print_table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dev", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("exported", type=Path)
    parser.add_argument("--int8", type=Path, help="the same model, exported with --int8")
    parser.add_argument("--exact", action="store_true", help="also try normalised scores, which takes minutes")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as name:
        trial, model = Trial(arguments.dev, arguments.test, Path(name)), arguments.exported
        weights = trial.tuned(model)
        stored = json.loads(weights[1].read_text())
        first_pass = [
            f"--{key.replace('_', '-')}={stored['first_pass_' + key]}" for key in ("lm_weight", "word_penalty")
        ]
        runs = {
            "Rescored": (baseline := trial.rescored(model, *weights)),
            "First pass": trial.rescored(model, "--nn-weight=0", *first_pass),
            "Default weights, no tuning": trial.rescored(model),
            "`--weights auto`, no transcripts": trial.rescored(model, "--weights=auto"),
            "`--context rescored`": trial.rescored(model, *weights, "--context=rescored"),
        }
        if arguments.exact:
            runs["`--normalize exact`"] = trial.rescored(model, *weights, "--normalize=exact")
        if arguments.int8:
            runs["`--int8`"] = trial.rescored(arguments.int8, *weights)
        rows = [[label, *trial.compared(baseline, out)] for label, out in runs.items()]
        oracle = json.loads((baseline / "report.json").read_text())["wer"]["oracle"]["wer"]
    print_table(["Test set", "WER %", "Difference (95% interval)"], [*rows, ["Oracle", f"{oracle:.2f}", ""]])


if __name__ == "__main__":
    main()
