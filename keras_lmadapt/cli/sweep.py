"""Train a model for each value of one option of `fit`, and print a table of them.

Each is kept in --out, as OPTION-VALUE, and a rerun trains only those that are missing. --max-minutes is for each.

example:
  lmadapt sweep train.txt.gz --valid valid.txt --out sweep/ --no-backward --vary topics 10 30 50
"""

from argparse import ArgumentParser, Namespace
from dataclasses import replace

from keras_lmadapt.cli import fit
from keras_lmadapt.cli.startup import start_tensorflow
from lmadapt_rescore.command import Parser
from lmadapt_rescore.errors import InputError

_OPTIONS = ("topics", "factors", "window", "lhn-size", "adaptation", "hidden", "layers", "epochs", "dropout")


def add_arguments(parser: ArgumentParser) -> None:
    fit.add_arguments(parser)
    parser.add_argument(
        "--vary", nargs="+", required=True, metavar=("OPTION", "VALUE"), help=f"one of {', '.join(_OPTIONS)}"
    )


def run(arguments: Namespace) -> None:
    option, *values = arguments.vary
    if option not in _OPTIONS or not values:
        raise InputError(f"--vary needs one of {', '.join(_OPTIONS)}, and then its values")
    fit.add_model_options(parser := Parser("lmadapt sweep"))
    field = option.replace("-", "_")
    values = [getattr(parser.parse_args([f"--{option}={value}"]), field) for value in values]
    train, valid, settings = fit.read_inputs(arguments)
    start_tensorflow(arguments.threads)
    from keras_lmadapt.training.fitting import fit_once

    print(option, "parameters", "validation perplexity", "without a cache", sep="\t")
    for value in values:
        folder, varied = arguments.out / f"{option}-{value}", replace(settings, **{field: value})
        model = fit_once(train, valid, folder, varied, fit.deadline_of(arguments))
        perplexities = model.validation_perplexity, model.training["best"]["perplexity"]
        print(value, model.parameters, *(f"{one:.2f}" for one in perplexities), sep="\t", flush=True)
