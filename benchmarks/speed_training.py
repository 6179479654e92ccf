"""Training beside Kaldi's rnnlm-train: a one-layer LSTM of 300 units, with tied embeddings and 512 sampled words."""

import gzip
import json
import math
import re
import time
from itertools import islice
from pathlib import Path

import numpy as np
from bench import Bench
from harness import print_table, timed, write_kaldi_lstm, write_kaldi_matrix

from keras_lmadapt.cli.startup import start_tensorflow
from keras_lmadapt.corpus import Corpus
from keras_lmadapt.training.settings import Settings

HIDDEN = 300
KALDI_RESERVED = 4  # <eps>, <s>, </s> and <brk>
UNIGRAM_SCALE = 10
SENTENCES = 60_000  # of the text, for the time to a perplexity
KALDI_EPOCHS, KALDI_SPLITS = 3, 2
# Both parts' rate, which falls tenfold as in train_rnnlm.sh. On 400,000 TED tokens it gave a perplexity of 280, where
# 0.004 gave 307 and that script's own 0.001, with a tenth of it for the embedding, gave 550.
KALDI_RATE = 0.016


def kaldi_lines(corpus: Corpus) -> list[str]:
    ids = (corpus.sentences(index, index + 1)[:-1] + KALDI_RESERVED - 1 for index in range(corpus.document_offsets[-1]))
    return ["1.0 " + " ".join(map(str, words.tolist())) + "\n" for words in ids]


def start_kaldi(corpus: Corpus, work: Path, output_layer: bool) -> str:
    """Writes `0.raw`, `0.mat` and `sampler`. Returns the option that gives the vocabulary's size."""
    size = len(corpus.vocabulary) + KALDI_RESERVED - 1
    (work / "all").write_text("".join(kaldi_lines(corpus)))
    rng, ends = np.random.default_rng(0), corpus.counts[0]
    embedding, projection = (rng.normal(0, HIDDEN**-0.5, shape) for shape in [(size, HIDDEN), (HIDDEN, HIDDEN + 1)])
    if output_layer:  # it starts as the unigram model, as ours does; from Kaldi's own start it learns far more slowly
        counts = np.concatenate([[1, 1, ends, 1], corpus.counts[1:] + 0.5])
        embedding[:, 0] = np.log(counts / counts.sum()) / UNIGRAM_SCALE
        projection[0], projection[:, -1], projection[0, -1] = 0, 0, UNIGRAM_SCALE
    write_kaldi_matrix(work / "0.mat", embedding)
    write_kaldi_matrix(work / "projection.mat", projection)
    affine = f"NaturalGradientAffineComponent input-dim={2 * HIDDEN} output-dim={4 * HIDDEN} max-change=0.75"
    affine += " bias-stddev=0"
    write_kaldi_lstm(work / "0.raw", HIDDEN, HIDDEN, affine, "projected" if output_layer else "hidden")
    command = f"rnnlm-get-sampling-lm --vocab-size={size} --bos-symbol=1 --eos-symbol=2 --brk-symbol=3 all sampler"
    timed(command.split(), folder=work)
    return f"--vocab-size={size}"


def kaldi_pass(work: Path, size: str, lines: list[str], step: int, *options: str) -> float:
    """Trains model `step` into the next. Returns the processor's seconds, less those for making the examples."""
    (work / "part").write_text("".join(lines))
    timed(f"rnnlm-get-egs {size} --chunk-length=20 --num-samples=512 sampler part ark:egs".split(), folder=work)
    files = f"--read-rnnlm={step}.raw --read-embedding={step}.mat --write-rnnlm={step + 1}.raw"
    command = ["rnnlm-train", "--use-gpu=no", *files.split(), f"--write-embedding={step + 1}.mat", *options, "ark:egs"]
    return timed(command, folder=work).processor_seconds


def our_rate(corpus: Corpus, settings: Settings, batches: int) -> float:
    """It includes making the batches and inferring topics."""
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


def rates(bench: Bench) -> None:
    """On batches of 128 rows of 20 tokens."""
    corpus, size = Corpus.read(bench.data / "train.txt.gz"), {"hidden": HIDDEN, "batch_size": 128}
    part = corpus.first(150_000)
    kaldi = len(part.tokens) / kaldi_pass(bench.work, start_kaldi(corpus, bench.work, False), kaldi_lines(part), 0)
    start_tensorflow(threads=1)
    found = {
        "Kaldi's rnnlm-train": kaldi,
        "`--adaptation none`": our_rate(corpus, Settings("none", **size), 150),
        "The default's forward model": our_rate(corpus, Settings(**size), 150),
        "`--recipe paper` (factLSTM, 15 factors)": our_rate(corpus, Settings(recipe="paper", **size), 2),
    }
    print(f"{len(corpus.vocabulary):,} words")
    rows = [[name, f"{rate:,.0f}", f"{rate / kaldi:.2f}"] for name, rate in found.items()]
    print_table(["Training", "Tokens per core-second", "Times Kaldi's"], rows)


def kaldi_perplexity(work: Path, train: Corpus, valid: Corpus) -> tuple[float, float]:
    """And its seconds. The model has the output layer of Kaldi's recipes, without which it has no bias."""
    size, lines, rng = start_kaldi(train, work, True), kaldi_lines(train), np.random.default_rng(0)
    parts = [rows for _ in range(KALDI_EPOCHS) for rows in np.array_split(rng.permutation(len(lines)), KALDI_SPLITS)]
    seconds = 0.0
    for step, (rows, now) in enumerate(zip(parts, np.geomspace(KALDI_RATE, KALDI_RATE / 10, len(parts)), strict=True)):
        timed(["nnet3-copy", f"--learning-rate={now}", f"{step}.raw", f"{step}.raw"], folder=work)
        options = "--rnnlm.max-param-change=0.5", "--embedding.max-param-change=0.5"
        options += (f"--embedding.learning-rate={now}",)
        seconds += kaldi_pass(work, size, [lines[row] for row in rows], step, *options)
    (work / "valid").write_text("".join(kaldi_lines(valid)))
    command = f"rnnlm-get-egs {size} valid ark:- | rnnlm-compute-prob --use-gpu=no {len(parts)}.raw {len(parts)}.mat"
    log = timed(["bash", "-c", f"{command} ark:- 2>&1"], folder=work).output
    return math.exp(-float(re.findall(r"Overall objf.*exact = .*?= (\S+)", log)[-1])), seconds


def time_to_perplexity(bench: Bench) -> None:
    """Each validation sentence is scored alone, as Kaldi does. Our time is the whole command's."""
    work, valid_text = bench.work, bench.data / "valid.txt.gz"
    with gzip.open(bench.data / "train.txt.gz") as lines:
        (work / "train.txt").write_bytes(b"".join(islice(lines, SENTENCES)))
    train = Corpus.read(work / "train.txt")
    valid = Corpus.read(valid_text, train.vocabulary)
    alone = (train.vocabulary.words[id_] + " " if id_ else "\n\n" for id_ in valid.tokens.tolist())
    (work / "alone.txt").write_text("".join(alone))
    perplexity, kaldi = kaldi_perplexity(work, train, valid)
    rows = [[f"Kaldi-RNNLM, {KALDI_EPOCHS} epochs", f"{perplexity:.1f}", f"{kaldi:.0f}"]]
    command = ["lmadapt", "fit", work / "train.txt", "--valid", valid_text, "--out", work / "trained"]
    for threads in 1, 2:
        options = ["--adaptation=none", "--epochs=1", f"--threads={threads}"]
        done = timed([*command, *options], one_cpu=threads == 1)
        result = json.loads(timed(["lmadapt", "perplexity", work / "trained", work / "alone.txt", "--json"]).output)
        rows.append([f"`{' '.join(options)}`", f"{result['perplexity']:.1f}", f"{done.seconds:.0f}"])
    print(f"{len(train.tokens):,} tokens")
    print_table(["Training", "Validation perplexity", "Seconds"], rows)
