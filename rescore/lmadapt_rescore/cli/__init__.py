"""Rescore a recogniser's output with a model that `lmadapt-export` wrote.

example:
  lmadapt-rescore nbest exported/ test/nbest --segments test/segments --ref test/text --out rescored/
"""

from collections.abc import Sequence

from lmadapt_rescore.cli import best_path, lattice, nbest, score, tune, wer
from lmadapt_rescore.command import Parser, run_command


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("lmadapt-rescore", __doc__)
    commands = {"score": score, "nbest": nbest, "lattice": lattice, "best-path": best_path, "tune": tune, "wer": wer}
    parser.add_commands(commands)
    return run_command(parser, argv)
