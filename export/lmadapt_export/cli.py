"""Write a trained model as ONNX graphs for lmadapt-rescore, and check that they give the costs that Keras gives.

example:
  lmadapt-export model/ exported/
"""

import os
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from keras_lmadapt.cli.startup import add_model_argument, load_model
from lmadapt_rescore.command import Parser, note, run_command


def run(arguments: Namespace) -> None:
    os.environ["CUDA_VISIBLE_DEVICES"] = ""  # the check needs full precision, and no GPU memory
    model = load_model(arguments)
    from lmadapt_export.exporting import export

    difference = export(model, arguments.out, arguments.precision)
    note(f"Wrote {arguments.out}. Its costs are within {difference:.0e} a word of those of Keras.")


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("lmadapt-export", __doc__)
    add_model_argument(parser)
    parser.add_argument("out", type=Path, metavar="OUT", help="the folder to write")
    precisions = parser.add_mutually_exclusive_group()
    for name, device in ("int8", "CPU"), ("float16", "GPU"):
        meaning = f"products in fewer bits, for a {device}; costs are then not exact"
        precisions.add_argument(f"--{name}", dest="precision", action="store_const", const=name, help=meaning)
    parser.set_defaults(run=run, precision="float32")
    return run_command(parser, argv)
