"""Perplexity on Penn Treebank, beside the figures of Hentschel et al. (2019). Needs `pip install treebank`.

paper          the paper's LSTM, for its 20 epochs
architectures  its five models, each for --epochs
best           our own recipe, as it comes and wider, with and without the cache

Models are kept in FOLDER, and a rerun trains only those that are missing.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import treebank
from harness import print_table

from keras_lmadapt.cli.startup import start_tensorflow
from keras_lmadapt.corpus import Corpus
from keras_lmadapt.training.settings import Settings

# Their number of topics, test perplexity and parameters. Their factLSTM has 40 factors.
PUBLISHED = {
    "none": (50, 98.94, "6.4M"),
    "context": (40, 109.00, "6.7M"),
    "lhn": (30, 97.42, "6.5M"),
    "lhuc": (30, 95.90, "6.5M"),
    "factorized": (60, 94.99, "123M"),
}


def runs(table: str, epochs: int) -> dict[str, Settings]:
    paper = Settings("none", "paper")
    if table == "paper":
        return {"paper": paper}
    if table == "best":
        default = Settings(backward=False)
        return {"wider": replace(default, hidden=400, epochs=14, dropout=0.45), "default": default}
    return {
        f"{name}-{epochs}": replace(paper, adaptation=name, topics=topics, factors=5, window=50, epochs=epochs)
        for name, (topics, *_) in PUBLISHED.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", choices=("paper", "architectures", "best"))
    parser.add_argument("folder", type=Path)
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for name, text in treebank.penn.items():
        (arguments.folder / f"{name}.txt").write_text(text)
    train = Corpus.read(arguments.folder / "train.txt")
    valid, test = (Corpus.read(arguments.folder / f"{name}.txt", train.vocabulary) for name in ("valid", "test"))
    start_tensorflow(arguments.threads)
    from keras_lmadapt.evaluation import Evaluator
    from keras_lmadapt.training.fitting import fit_once

    rows = []
    for name, settings in runs(arguments.table, arguments.epochs).items():
        model = fit_once(train, valid, arguments.folder / name, settings)
        minutes = sum(len(train.tokens) / epoch["tokens_per_second"] for epoch in model.training["history"]) / 60
        published = PUBLISHED[settings.adaptation][1:] if settings.recipe == "paper" else ("", "")
        stages = [("", model.training["best"]["perplexity"], None)]
        stages += [(", with the cache", model.validation_perplexity, model.cache)] * bool(model.cache)
        for suffix, validation, cache in stages:
            perplexities = f"{validation:.2f}", f"{Evaluator(model.network, cache).evaluate(test).perplexity:.2f}"
            rows.append([name + suffix, *perplexities, f"{model.parameters / 1e6:.1f}M", f"{minutes:.0f}", *published])
    print_table(["Model", "Validation", "Test", "Parameters", "Minutes", "Paper's test", "Paper's parameters"], rows)


if __name__ == "__main__":
    main()
