"""Adapt a trained model to a little in-domain text.

TEXT is laid out like training text. With no transcripts, give the output folder of `lmadapt-rescore nbest` or
`lattice` instead. The vocabulary and the topics stay as they are. Training stops when it no longer helps on VALID.

example:
  lmadapt finetune model/ in-domain.txt --out adapted/
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from keras_lmadapt.cli.fit import add_run_options, deadline_of, report
from keras_lmadapt.cli.startup import add_model_argument, load_model
from keras_lmadapt.training.settings import FINETUNED_PARTS
from lmadapt_rescore.command import number
from lmadapt_rescore.errors import InputError

_MIN_SENTENCES_TO_SPLIT = 20


def add_arguments(parser: ArgumentParser) -> None:
    add_model_argument(parser)
    parser.add_argument("text", type=Path, metavar="TEXT")
    parser.add_argument("--valid", type=Path, metavar="VALID", help="held-out text (default: the last tenth of TEXT)")
    parser.add_argument(
        "--train", choices=FINETUNED_PARTS, default="all", help="everything (the default), or a new layer alone"
    )
    parser.add_argument("--epochs", type=number(int, 1, 100_000), default=8, metavar="N", help="at most (default: 8)")
    add_run_options(parser)


def run(arguments: Namespace) -> None:
    deadline = deadline_of(arguments)
    if arguments.out.resolve() == arguments.model.resolve():
        raise InputError("is the model to be adapted; choose another output folder", arguments.out)
    model = load_model(arguments)
    from keras_lmadapt.corpus import Corpus
    from keras_lmadapt.training.finetuning import finetune

    train = Corpus.read(arguments.text, model.vocabulary)
    if arguments.valid:
        valid = Corpus.read(arguments.valid, model.vocabulary)
    elif (sentences := int(train.document_offsets[-1])) >= _MIN_SENTENCES_TO_SPLIT:
        cut = sentences - sentences // 10
        train, valid = train.part(0, cut), train.part(cut, sentences)
    else:
        raise InputError(f"has only {sentences} sentences; give {_MIN_SENTENCES_TO_SPLIT}, or --valid", arguments.text)
    chosen = arguments.train, arguments.epochs, arguments.seed
    report(finetune(model, train, valid, arguments.out, *chosen, deadline), arguments.out)
