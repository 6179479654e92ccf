"""Train a model.

Text has one sentence on each line and a blank line between documents; a Kaldi data directory serves too. The best
epoch is kept. After a kill, the same command resumes. It uses every GPU, and the machines of TF_CONFIG or srun.

example:
  lmadapt fit train.txt.gz --valid valid.txt --out model/ --max-minutes 30
"""

import math
import time
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING

from keras_lmadapt.cli.startup import add_threads_option, start_tensorflow
from keras_lmadapt.training.settings import ADAPTATIONS, RECIPES, Settings
from lmadapt_rescore.command import note, number

if TYPE_CHECKING:
    from keras_lmadapt.corpus import Corpus
    from keras_lmadapt.trained_model import TrainedModel


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("train", type=Path, nargs="+", metavar="TRAIN", help="one text, or several")
    parser.add_argument(
        "--text-weights",
        type=number(float, 0, 1000),
        nargs="+",
        metavar="W",
        help="how many times an epoch reads each text, such as 0.5 3 (default: once)",
    )
    parser.add_argument(
        "--valid", type=Path, required=True, metavar="VALID", help="held-out text, best whole documents"
    )
    add_model_options(parser)
    add_run_options(parser)
    add_threads_option(parser)


def add_model_options(parser: ArgumentParser) -> None:
    parser.add_argument("--adaptation", choices=ADAPTATIONS, default=Settings.adaptation, help="default: %(default)s")
    parser.add_argument(
        "--recipe", choices=RECIPES, default=Settings.recipe, help="paper is far slower (default: %(default)s)"
    )
    for name, most, meaning in (
        ("hidden", 8192, "units in each LSTM layer (default: %(default)s)"),
        ("layers", 16, "LSTM layers (default: %(default)s)"),
        ("topics", 2000, "LDA topics (default: %(default)s)"),
        ("factors", 1000, "factors of the factorized model (default: %(default)s)"),
        ("window", 10_000, "earlier words that topics are inferred from (default: %(default)s)"),
        ("lhn-size", 8192, "units of the lhn model's extra layer (default: --hidden)"),
        ("epochs", 100_000, "default: 2 to 10 by the size of the text, or the paper's 20"),
        ("batch-size", 65_536, "rows of 20 tokens (default: 8 to 128 by the size of the text)"),
    ):
        default = getattr(Settings, name.replace("-", "_"))
        parser.add_argument(f"--{name}", type=number(int, 1, most), default=default, metavar="N", help=meaning)
    parser.add_argument("--dropout", type=number(float, 0, 0.95), metavar="P", help="default: by the size of the text")
    parser.add_argument("--stop-words", type=Path, metavar="F", help="words for LDA to leave out, beside the commonest")
    parser.add_argument("--vocabulary", type=Path, metavar="WORDS", help="a word list (default: the words seen twice)")
    for name, part in ("cache", "a cache of each recording's own words"), ("backward", "a right-to-left model"):
        meaning = f"add {part} (default: only to the fast factorized model)"
        parser.add_argument(f"--{name}", action=BooleanOptionalAction, help=meaning)


def add_run_options(parser: ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="MODEL", help="the folder to write")
    parser.add_argument("--max-minutes", type=number(float, 0), metavar="M", help="finish within this time")
    parser.add_argument("--seed", type=number(int, 0, 2**31 - 1), default=Settings.seed, metavar="N")


def deadline_of(arguments: Namespace) -> float:
    return math.inf if arguments.max_minutes is None else time.monotonic() + 60 * arguments.max_minutes


def report(model: TrainedModel, folder: Path) -> None:
    note(f"Saved epoch {model.training['best']['epoch']:.3g} in {folder}.")
    print(f"validation perplexity {model.validation_perplexity:.2f}")


def read_inputs(arguments: Namespace) -> tuple[Corpus, Corpus, Settings]:
    """Before TensorFlow is started, so that a fault in the text is reported at once."""
    from keras_lmadapt.corpus import Corpus
    from lmadapt_rescore.text import read_word_list

    stop_words = tuple(read_word_list(arguments.stop_words)) if arguments.stop_words else ()
    words = read_word_list(arguments.vocabulary) if arguments.vocabulary else None
    train = Corpus.read(arguments.train, words=words, weights=arguments.text_weights)
    chosen = {field.name: getattr(arguments, field.name) for field in fields(Settings)}
    chosen["stop_words"] = stop_words
    return train, Corpus.read(arguments.valid, train.vocabulary), Settings(**chosen)


def run(arguments: Namespace) -> None:
    deadline = deadline_of(arguments)
    train, valid, settings = read_inputs(arguments)
    start_tensorflow(arguments.threads)
    from keras_lmadapt.training.cluster import Cluster
    from keras_lmadapt.training.fitting import fit

    cluster = Cluster.from_environment()
    with cluster.running():
        model = fit(train, valid, arguments.out, settings, deadline, cluster)
    if cluster.is_chief:
        report(model, arguments.out)
