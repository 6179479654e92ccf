"""The functions that become ONNX graphs. They only call the model's own layers."""

from collections.abc import Callable
from dataclasses import dataclass

import tensorflow as tf
from keras import ops

from keras_lmadapt.layers import WordCache
from keras_lmadapt.layers.adaptation import Tensor
from keras_lmadapt.network import LanguageModel
from keras_lmadapt.trained_model import TrainedModel
from lmadapt_rescore.repeats import HISTORY, REACHES, Evidence
from lmadapt_rescore.scoring.description import BACKWARD


@dataclass(frozen=True)
class GraphFunction:
    function: Callable[..., list[Tensor]]
    inputs: list[tf.TensorSpec]  # named; the rescorer supplies each by its name


def state_widths(network: LanguageModel) -> dict[str, int]:
    return {f"{kind}_{layer}": network.hidden for layer in range(len(network.lstms)) for kind in ("hidden", "cell")}


def _indices(name: str, *widths: int) -> tf.TensorSpec:
    return tf.TensorSpec((None, *widths), tf.int32, name)


def _rows(name: str, *widths: int) -> tf.TensorSpec:
    return tf.TensorSpec((None, *widths), tf.float32, name)


def graph_functions(model: TrainedModel) -> dict[str, GraphFunction]:
    functions = _network_functions(model.network, bool(model.cache))
    stored = [_rows("old", model.network.hidden), _rows("new", model.network.hidden), _indices("rows")]
    functions["store"] = GraphFunction(lambda old, new, rows: [tf.gather(tf.concat([old, new], 0), rows)], stored)
    if model.backward:
        backward = _network_functions(model.backward, bool(model.cache))
        functions |= {BACKWARD + name: function for name, function in backward.items()}
    return functions | _cache_functions(model.cache) if model.cache else functions


def _network_functions(network: LanguageModel, has_cache: bool) -> dict[str, GraphFunction]:
    """`parents` picks rows of the states inside the graph, so that the states need never leave a GPU."""

    def step(word_inputs: Tensor, topics: Tensor, parents: Tensor, branches: Tensor, *states: Tensor) -> list[Tensor]:
        return network.step(word_inputs, topics, [tf.gather(state, parents) for state in states], branches)

    def scores(outputs: Tensor, parents: Tensor, topics: Tensor, rows: Tensor, words: Tensor) -> list[Tensor]:
        features = tf.gather(network.features(tf.gather(outputs, parents), topics), rows)
        return [ops.squeeze(network.scores(features, tf.gather(topics, rows), ops.expand_dims(words, 1)), 1)]

    def exact_scores(
        outputs: Tensor, parents: Tensor, topics: Tensor, rows: Tensor, words: Tensor, boosts: Tensor
    ) -> list[Tensor]:
        """With a cache, they add up to 1 only once its boosts are added again."""
        logits, chosen = (
            network.scores(network.features(tf.gather(outputs, parents), topics), topics, None),
            ops.stack([rows, words], 1),
        )
        if not has_cache:
            return [tf.gather_nd(ops.log_softmax(logits), chosen)]
        return [tf.gather_nd(ops.log_softmax(logits + boosts), chosen) - tf.gather_nd(boosts, chosen)]

    states = [_rows(name, width) for name, width in state_widths(network).items()]
    topics = _rows("topics", network.topic_count)
    word_inputs = _rows("word_inputs", network.word_inputs(ops.zeros((1,), "int32")).shape[1])
    scoring = [states[-2], _indices("parents"), topics, _indices("rows"), _indices("words")]
    functions = {
        "inputs": GraphFunction(lambda words: [network.word_inputs(words)], [_indices("words")]),
        "step": GraphFunction(step, [word_inputs, topics, _indices("parents"), _indices("branches"), *states]),
        "scores": GraphFunction(scores, scoring),
        "exact_scores": GraphFunction(exact_scores, [*scoring, _rows("boosts", network.vocabulary_size)]),
    }
    if (topic_features := network.topic_features) is not None:
        windows = _indices("windows", topic_features.window)
        functions["topics"] = GraphFunction(lambda windows: [topic_features(windows)], [windows])
    return functions


def _cache_functions(cache: WordCache) -> dict[str, GraphFunction]:
    def mix(scores: Tensor, rows: Tensor, *evidence: Tensor) -> list[Tensor]:
        return [cache.mix(scores, *(tf.gather(term, rows) for term in cache(Evidence(*evidence), recognized=True)))]

    counts = [_indices("words"), _rows("sizes", len(REACHES)), _rows("word_counts", len(REACHES))]
    ngrams = [_rows("history_counts", HISTORY), _rows("ngram_counts", HISTORY)]
    return {
        "cache": GraphFunction(
            mix, [_rows("scores"), _indices("rows"), _indices("histories", HISTORY), *counts, *ngrams]
        ),
        "boosts": GraphFunction(lambda *counts: [cache.boosts(*counts)], counts),
    }
