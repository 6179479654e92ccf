"""Print a model's exact perplexity on a text.

Every word and every </s> counts as a token, and an unknown word is scored as <unk>. As in rescoring, non-speech
such as [noise] that the model does not know is no word. Each prediction uses only earlier text of the same document.

example:
  lmadapt perplexity model/ test.txt --json
"""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

from keras_lmadapt.cli.startup import add_model_argument, load_model


def add_arguments(parser: ArgumentParser) -> None:
    add_model_argument(parser)
    parser.add_argument("text", type=Path, metavar="TEXT", help="laid out like training text")
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(arguments: Namespace) -> None:
    model = load_model(arguments)
    from keras_lmadapt.corpus import Corpus
    from keras_lmadapt.evaluation import Evaluator

    result = Evaluator(model.network, model.cache).evaluate(Corpus.read(arguments.text, model.vocabulary))
    if arguments.json:
        counts = {"perplexity": result.perplexity, "tokens": result.tokens, "oovs": result.oovs}
        print(
            json.dumps(counts | {"oov_policy": "scored as <unk>", "perplexity_without_oovs": result.known_perplexity})
        )
        return
    print(f"perplexity {result.perplexity:.2f} over {result.tokens} tokens, with </s> and {result.oovs} OOVs as <unk>")
    print(f"without the OOVs {result.known_perplexity:.2f} over {result.tokens - result.oovs} tokens")
