"""Print the words of each lattice's best path, with no rescoring.

Prints `key words…`. Jobs that share a recording pool these lines and read them back as --context-text.

example:
  lmadapt-rescore best-path exp/decode/lat.1.gz --words lang/words.txt --lm-weight 10
"""

from argparse import ArgumentParser, Namespace

from lmadapt_rescore.cli import options
from lmadapt_rescore.command import number


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("input", metavar="INPUT", help=options.LATTICE_INPUTS)
    options.add_words_option(parser)
    parser.add_argument("--lm-weight", type=number(float, 1e-6), metavar="LMWT", help="default: SLF's lmscale, or 10")
    parser.add_argument("--word-penalty", type=number(float), default=0.0, metavar="P")


def run(arguments: Namespace) -> None:
    from lmadapt_rescore.formats.lattice_input import LatticeInput
    from lmadapt_rescore.lattices.batch import batches
    from lmadapt_rescore.lattices.paths import best_paths
    from lmadapt_rescore.tuning.weights import Weights

    source = LatticeInput(arguments.input, arguments.words)
    lm_weight = Weights.default(lm_weight=arguments.lm_weight or source.lm_weight).lm_weight
    lines = []  # held back, so that a fault in the input leaves no partial result
    for batch in batches(source):
        sentences = best_paths(batch, batch.costs(lm_weight, arguments.word_penalty)).lattice_words()
        for lattice, words in zip(batch.lattices, sentences, strict=True):
            lines.append(" ".join([lattice.key, *source.symbols.decode(words)]))
    print("\n".join(lines))
