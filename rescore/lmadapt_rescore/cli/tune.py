"""Find the weights for `nbest` and `lattice`. No transcripts are needed.

Without --ref, it weighs the LMs by the recogniser's own output. With transcripts for some utterances, it uses both.
With transcripts for nine in ten or more, it goes by word errors, and also finds LMWT and the word penalty.

examples:
  lmadapt-rescore tune test/nbest --model exported/ --segments test/segments --out weights.json
  lmadapt-rescore tune dev/nbest --model exported/ --segments dev/segments --ref dev/text --out weights.json
  lmadapt-rescore tune test/nbest --lm general.arpa --lm domain.arpa --replace-first-pass --out weights.json
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from lmadapt_rescore.cli import options
from lmadapt_rescore.command import number
from lmadapt_rescore.tuning.criterion import GUARD, Criterion


def add_arguments(parser: ArgumentParser) -> None:
    options.add_list_input(parser)
    parser.add_argument(
        "--model",
        "--lm",
        dest="lms",
        type=Path,
        action="append",
        required=True,
        metavar="LM",
        help="an exported model, an ARPA file, a G.fst or a G.carpa; repeat it for more",
    )
    parser.add_argument("--out", type=Path, required=True, metavar="WEIGHTS", help="the file to write")
    parser.add_argument("--ref", type=Path, metavar="TEXT", help="transcripts of some or all utterances")
    parser.add_argument("--plot", type=Path, metavar="F", help="draw the objective to a .png, .svg or .pdf file")
    parser.set_defaults(weights=None, nn_weight=None)

    group = parser.add_argument_group("what is tuned")
    group.add_argument(
        "--mix",
        choices=("linear", "log-linear"),
        help="of probabilities or of costs (default: log-linear for one LM, or if linear would need --old-lm)",
    )
    group.add_argument("--replace-first-pass", action="store_true", help="give the first pass's LM no share")
    group.add_argument("--classes", choices=("2", "3", "tree"), help="shares that depend on the previous word")
    group.add_argument("--in-domain-text", type=Path, metavar="TEXT", help="the text whose counts make the classes")
    group.add_argument("--lm-weight", type=number(float, 1e-6), metavar="LMWT", help="hold it at this value")
    group.add_argument("--word-penalty", type=number(float), metavar="P", help="hold it at this value")

    group = parser.add_argument_group("the objective", "entropy + GAMMA * |its slope| + LAMBDA * |shares - start|")
    group.add_argument(
        "--objective",
        choices=("guarded", "published"),
        default="guarded",
        help="start from the shares that make the audio likeliest (default), or search everywhere as Rastrow et al. do",
    )
    weight, norm = number(float, 0, 1e6), number(float, 1, 1000)
    group.add_argument("--gamma", type=weight, default=Criterion.slope_weight, help="default: %(default)g")
    group.add_argument(
        "--lambda", dest="pull", type=weight, metavar="LAMBDA", help=f"default: {GUARD:g}, or 0 if published"
    )
    for name, default in ("slope", Criterion.slope_norm), ("distance", Criterion.distance_norm):
        group.add_argument(f"--{name}-norm", type=norm, default=default, metavar="P", help="default: %(default)g")
    group.add_argument(
        "--start", type=number(float, 0, 1), nargs="+", metavar="SHARE", help="of each LM, the first pass's first"
    )
    options.add_context_options(parser)
    options.add_model_options(parser)


def run(arguments: Namespace) -> None:
    from lmadapt_rescore.cli import tuning

    tuning.run(arguments)
