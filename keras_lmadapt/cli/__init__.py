"""Train a topic-adapted LSTM language model, and measure it.

example:
  lmadapt fit train.txt.gz --valid valid.txt --out model/
"""

from collections.abc import Sequence

from keras_lmadapt.cli import finetune, fit, perplexity, plot, sweep, topics
from lmadapt_rescore.command import Parser, run_command


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("lmadapt", __doc__)
    parser.add_commands(
        {"fit": fit, "finetune": finetune, "perplexity": perplexity, "topics": topics, "plot": plot, "sweep": sweep}
    )
    return run_command(parser, argv)
