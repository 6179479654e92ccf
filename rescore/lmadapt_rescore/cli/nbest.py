"""Rescore n-best lists.

Writes to DIR: `text`, the best hypotheses; `lmwt.rnn` and `costs`, each hypothesis's neural and total cost; and
`report.json`.

example:
  lmadapt-rescore nbest exported/ test/nbest --segments test/segments --ref test/text --out rescored/
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from lmadapt_rescore.cli import options
from lmadapt_rescore.command import number
from lmadapt_rescore.nbest.limits import BACKWARD_BEAM


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="EXPORTED", help=options.NEW_LM)
    options.add_list_input(parser)
    options.add_rescoring_options(parser)
    parser.add_argument(
        "--backward-beam",
        type=number(float, 0),
        default=BACKWARD_BEAM,
        metavar="B",
        help="a right-to-left model scores the hypotheses this close to the best; at 0, none (default: %(default)g)",
    )
    options.add_lattice_output(parser, "for the rescored hypotheses when INPUT is lattices").add_argument(
        "--write-archives", action="store_true", help="also write to DIR what Kaldi's scripts keep in archives.JOB"
    )


def run(arguments: Namespace) -> None:
    from lmadapt_rescore.cli.rescoring import ListRun

    ListRun(arguments).run()
