"""Print a model's topics, or follow them through a text.

Without TEXT, prints `topic words…`. With it, prints for each sentence `document sentence topic:share…`, the three
strongest topics of the window that ends there. Documents and sentences count from 1, and topics from 0.

example:
  lmadapt topics model/ --words 12
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from keras_lmadapt.cli.startup import add_model_argument, load_model
from lmadapt_rescore.command import number


def add_arguments(parser: ArgumentParser) -> None:
    add_model_argument(parser)
    parser.add_argument("text", type=Path, metavar="TEXT", nargs="?", help="laid out like training text")
    parser.add_argument("--words", type=number(int, 1), default=10, metavar="N", help="of each topic (default: 10)")


def run(arguments: Namespace) -> None:
    model = load_model(arguments)
    import numpy as np

    from keras_lmadapt.analysis import sentence_topics, top_words
    from keras_lmadapt.corpus import Corpus

    if not arguments.text:
        for topic, words in enumerate(top_words(model, arguments.words)):
            print(topic, *words)
        return
    text = Corpus.read(arguments.text, model.vocabulary)
    for document, rows in enumerate(np.split(sentence_topics(model, text), text.document_offsets[1:-1]), 1):
        for sentence, shares in enumerate(rows, 1):
            print(document, sentence, *(f"{topic}:{shares[topic]:.2f}" for topic in np.argsort(-shares)[:3]))
