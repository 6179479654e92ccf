"""Rescore lattices.

Writes to DIR: `text`, the best hypotheses; `lat.JOB.gz` and `num_jobs`, for Kaldi's scoring; and `report.json`.

example:
  lmadapt-rescore lattice exported/ exp/decode --words lang/words.txt --old-lm lang/G.fst \\
      --segments test/segments --ref test/text --out exp/decode_lmadapt
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from lmadapt_rescore.cli import options
from lmadapt_rescore.command import number
from lmadapt_rescore.lattices.limits import Pruning


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="EXPORTED", help=options.NEW_LM)
    parser.add_argument("input", metavar="INPUT", help=options.LATTICE_INPUTS)
    options.add_lattice_options(parser, "failure")
    options.add_rescoring_options(parser)

    group = options.add_lattice_output(parser, "in place of DIR/lat.JOB.gz")
    group.add_argument("--ctm", action="store_true", help="also write `ctm`; needs SLF or word-aligned lattices")
    group.add_argument(
        "--frame-shift",
        type=number(float, 1e-6),
        default=0.01,
        metavar="SECONDS",
        help="of Kaldi's alignments: 0.03 for chain models (default: %(default)s)",
    )

    group = parser.add_argument_group("pruning")
    for name, kind, metavar, meaning in [
        ("beam", float, "COST", "paths this much worse than the best are dropped"),
        ("max_ngram_order", int, "N", "paths merge when their last N-1 words agree; 0: when all do"),
        ("max_active", int, "N", "most arcs kept at each step through a lattice"),
        ("max_arcs", int, "N", "most arcs in a rescored lattice; 0: no limit"),
    ]:
        group.add_argument(
            f"--{name.replace('_', '-')}",
            type=number(kind, name == "max_active", 100 if name == "max_ngram_order" else 1e9),
            default=getattr(Pruning, name),
            metavar=metavar,
            help=f"{meaning} (default: %(default)s)",
        )


def run(arguments: Namespace) -> None:
    from lmadapt_rescore.cli.rescoring import LatticeRun

    LatticeRun(arguments).run()
