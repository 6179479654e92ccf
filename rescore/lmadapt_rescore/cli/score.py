"""Print the cost of each line of text.

Reads `key words…` and prints `key cost`. A cost is −ln P from <s> through </s>, and each line stands alone.

example:
  echo "utt-1 we the people" | lmadapt-rescore score exported/ - --normalize exact
"""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from lmadapt_rescore.cli import options
from lmadapt_rescore.command import progress


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="EXPORTED", help="the folder that lmadapt-export wrote")
    parser.add_argument("text", type=Path, metavar="TEXT", help="a file, or - for standard input")
    parser.add_argument("--per-token", action="store_true", help="print a cost for each word and one for </s>")
    options.add_model_options(parser)


def run(arguments: Namespace) -> None:
    import shutil
    import tempfile

    from lmadapt_rescore.cli import loading
    from lmadapt_rescore.scoring.sentences import score_file

    model, ignored = loading.load_model(arguments), loading.load_ignored(arguments)
    # Held back until the end, so that a fault in the input leaves no partial result.
    with tempfile.SpooledTemporaryFile(1 << 24, "w+", encoding="utf-8") as held:
        with progress("scoring", None, "lines") as advance:
            for keys, costs in score_file(model, arguments.text, ignored, arguments.per_token):
                lines = (f"{key} {' '.join(map('{:.5f}'.format, own))}\n" for key, own in zip(keys, costs, strict=True))
                held.write("".join(lines))
                advance(len(keys))
        held.seek(0)
        shutil.copyfileobj(held, sys.stdout)
