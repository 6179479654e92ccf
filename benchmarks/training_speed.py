"""Time training beside Kaldi's rnnlm-train, in tokens for each second of one core.

Both train a one-layer LSTM with tied embeddings and 512 sampled words, on batches of 128 rows of 20 tokens. Our time
includes making the batches and inferring topics; Kaldi's leaves out making its examples. Needs Kaldi on PATH.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
from harness import print_table, timed, write_kaldi_lstm, write_kaldi_matrix

from keras_lmadapt.cli.startup import start_tensorflow
from keras_lmadapt.corpus import Corpus
from keras_lmadapt.training.settings import Settings

KALDI_RESERVED = 4  # <eps>, <s>, </s> and <brk>


def kaldi_rate(corpus: Corpus, hidden: int, tokens: int) -> float:
    size, sentences = len(corpus.vocabulary) + KALDI_RESERVED - 1, len(corpus.sentence_offsets) - 1
    ids = (corpus.sentences(index, index + 1)[:-1] + KALDI_RESERVED - 1 for index in range(sentences))
    lines = ["1.0 " + " ".join(map(str, words.tolist())) + "\n" for words in ids]
    timed_sentences = min(int(np.searchsorted(corpus.sentence_offsets, tokens)), sentences)
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        (work / "all").write_text("".join(lines))
        (work / "part").write_text("".join(lines[:timed_sentences]))
        write_kaldi_matrix(work / "0.mat", np.random.default_rng(0).normal(0, 0.02, (size, hidden)))
        affine = f"NaturalGradientAffineComponent input-dim={2 * hidden} output-dim={4 * hidden} max-change=0.75"
        write_kaldi_lstm(work / "0.raw", hidden, hidden, affine)
        for command in (
            f"rnnlm-get-sampling-lm --vocab-size={size} --bos-symbol=1 --eos-symbol=2 --brk-symbol=3 all sampler",
            f"rnnlm-get-egs --vocab-size={size} --chunk-length=20 --num-samples=512 sampler part ark:egs",
            "rnnlm-train --use-gpu=no --read-rnnlm=0.raw --read-embedding=0.mat --write-rnnlm=1.raw"
            " --write-embedding=1.mat ark:egs",
        ):
            last = timed(command.split(), folder=work)
    return corpus.sentence_offsets[timed_sentences] / last.processor_seconds


def our_rate(corpus: Corpus, settings: Settings, batches: int) -> float:
    import tensorflow as tf

    from keras_lmadapt import Epoch, fit_topics
    from keras_lmadapt.training.recipes import build_network, prepare_recipe

    settings, topics = settings.completed(len(corpus.tokens)), None
    if settings.adaptation != "none":
        topics = fit_topics(corpus, settings.topics, settings.window, per_word=settings.recipe == "paper")
    recipe = prepare_recipe(settings, build_network(settings, corpus.counts, topics), corpus.counts)
    step, epoch = tf.function(recipe.trainer.train_step), Epoch(corpus, recipe.layout)
    step(next(iter(epoch.dataset(topics).take(1))))  # traces the graph
    recipe.trainer.cost.reset_state()
    started = time.process_time()
    for batch in epoch.dataset(topics).take(batches):
        recipe.set_rates(0.0, 1.0)
        step(batch)
    return float(recipe.trainer.cost.count.numpy()) / (time.process_time() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path)
    parser.add_argument("--hidden", type=int, default=300)
    arguments = parser.parse_args()
    corpus, size = Corpus.read(arguments.text), {"hidden": arguments.hidden, "batch_size": 128}
    rates = {"Kaldi's rnnlm-train": (kaldi := kaldi_rate(corpus, arguments.hidden, 150_000))}
    start_tensorflow(threads=1)
    rates["--adaptation none"] = our_rate(corpus, Settings("none", **size), 150)
    rates["the default"] = our_rate(corpus, Settings(**size), 150)
    rates["--recipe paper (factLSTM, 15 factors)"] = our_rate(corpus, Settings(recipe="paper", **size), 2)
    print(f"{len(corpus.vocabulary):,} words, {arguments.hidden} units")
    rows = [[name, f"{rate:,.0f}", f"{rate / kaldi:.2f}"] for name, rate in rates.items()]
    print_table(["Training", "Tokens per core-second", "Times Kaldi's"], rows)


if __name__ == "__main__":
    main()
