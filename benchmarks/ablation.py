"""What each part of the default model adds to an unadapted LSTM. See accuracy.py for the sets.

Each row has its own weights, tuned on the dev set. The rows of --more keep those weights.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from accuracy import Trial
from harness import print_table

from keras_lmadapt.cli.startup import start_tensorflow
from lmadapt_rescore.formats.data_directory import Recordings, read_transcripts, write_transcripts

FOREIGN_SENTENCES = 50  # on each side


def misleading_context(dev: Path, test: Path, out: Path) -> list[str | Path]:
    """Options that put the test utterances, one from each recording at a time, in the middle of a dev recording."""
    foreign, keys = read_transcripts(dev / "text"), list(read_transcripts(test / "text"))
    others = [
        [list(foreign.values())[row] for row in rows] for rows in Recordings.from_directory(dev).group(list(foreign))
    ]
    rng, text, lines = np.random.default_rng(0), {}, []
    turns = {keys[row]: turn for rows in Recordings.from_directory(test).group(keys) for turn, row in enumerate(rows)}
    for turn in range(max(turns.values()) + 1):
        sentences = others[rng.integers(len(others))][: 2 * FOREIGN_SENTENCES]
        text |= (own := {f"foreign-{turn}-{place}": words for place, words in enumerate(sentences)})
        order, middle = list(own), len(own) // 2
        order[middle:middle] = [key for key in keys if turns[key] == turn]
        lines += [f"{key} {turn} {place} {place + 1}\n" for place, key in enumerate(order)]
    (out / "segments").write_text("".join(lines))
    write_transcripts(out / "foreign", text)
    return ["--segments", out / "segments", "--context-text", out / "foreign"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dev", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("unadapted", type=Path, help="from `lmadapt fit --adaptation none`")
    parser.add_argument("default", type=Path, help="from `lmadapt fit`")
    parser.add_argument("--text", type=Path, help="also give the causal perplexity of this text")
    parser.add_argument("--more", action="store_true", help="also try --mbr, no context and a misleading one")
    arguments = parser.parse_args()
    start_tensorflow(threads=1)
    from keras_lmadapt import Corpus, Evaluator, TrainedModel
    from lmadapt_export.exporting import export

    default = TrainedModel.load(arguments.default)
    models = {
        "Unadapted LSTM": TrainedModel.load(arguments.unadapted),
        "With topics": replace(default, cache=None, backward=None),
        "And the cache": replace(default, backward=None),
        "And right to left: the default": default,
    }
    with tempfile.TemporaryDirectory() as name:
        work, rows, runs = Path(name), [], []
        trial = Trial(arguments.dev, arguments.test, work)
        for label, model in models.items():
            export(model, folder := work / label)
            runs.append((folder, *trial.tuned(folder)))
            out, perplexity = trial.rescored(*runs[-1]), ""
            if arguments.text and not model.backward:
                text = Corpus.read(arguments.text, model.vocabulary)
                perplexity = f"{Evaluator(model.network, model.cache).evaluate(text).perplexity:.2f}"
            if not rows:
                baseline = out
            rows.append([label, perplexity, *trial.compared(baseline, out)])
        conditions = {"`--mbr`": [*trial.test[-2:], "--mbr"], "No context": []}
        conditions["Misleading context"] = misleading_context(arguments.dev, arguments.test, work)
        for label, options in conditions.items() if arguments.more else ():
            outs = [trial.rescored(*run, *options, grouped=False) for run in (runs[0], runs[-1])]
            for kind, out in zip(("unadapted", "default"), outs, strict=True):
                rows.append([f"{label}, {kind}", "", *trial.compared(outs[0], out)])
    print_table(["Model", "Perplexity", "WER %", "Against unadapted (95% interval)"], rows)


if __name__ == "__main__":
    main()
