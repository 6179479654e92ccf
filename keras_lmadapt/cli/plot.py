"""Draw learning curves, or a text's topic features beside the factor weights.

curves   validation perplexity by epoch, for one model or several
heatmap  the features and the weights at each sentence of the first ten documents of --text
pca      their first two principal components, coloured by document

example:
  lmadapt plot heatmap model/ --text test.txt --out topics.png
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from keras_lmadapt.cli.startup import add_model_argument, load_model
from lmadapt_rescore.errors import InputError
from lmadapt_rescore.outputs import check_picture_path, output_file


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("kind", choices=("curves", "heatmap", "pca"))
    add_model_argument(parser)
    parser.add_argument("others", type=Path, nargs="*", metavar="MODEL", help="more models, for curves")
    parser.add_argument("--text", type=Path, metavar="TEXT", help="laid out like training text")
    parser.add_argument("--out", type=Path, required=True, metavar="F", help="a .png, .svg or .pdf file")


def run(arguments: Namespace) -> None:
    check_picture_path(arguments.out)
    if arguments.kind != "curves" and (arguments.others or not arguments.text):
        raise InputError(f"a {arguments.kind} is of one model and a text; give one MODEL and --text")
    model = load_model(arguments)
    from keras_lmadapt import plots
    from keras_lmadapt.corpus import Corpus

    if arguments.kind == "curves":
        others = {path: model.load(path).training for path in arguments.others}
        records = {arguments.model: model.training} | others
        if lacking := [path for path, record in records.items() if "history" not in record]:
            raise InputError("has no record of its training; give a model from `lmadapt fit`", lacking[0])
        figure = plots.learning_curves({str(path): record["history"] for path, record in records.items()})
    else:
        draw = plots.heat_maps if arguments.kind == "heatmap" else plots.principal_components
        figure = draw(model, Corpus.read(arguments.text, model.vocabulary))
    with output_file(arguments.out) as staged:
        figure.savefig(staged, dpi=100)
