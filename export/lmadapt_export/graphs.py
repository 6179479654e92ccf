"""The functions that become ONNX graphs. They only call the model's own layers."""

from collections.abc import Callable
from dataclasses import dataclass

import tensorflow as tf
from keras import ops

from keras_lmadapt.layers.adaptation import Tensor
from keras_lmadapt.network import LanguageModel


@dataclass(frozen=True)
class GraphFunction:
    function: Callable[..., list[Tensor]]
    inputs: list[tf.TensorSpec]  # named; the rescorer supplies each by its name


def state_widths(network: LanguageModel) -> dict[str, int]:
    return {f"{kind}_{layer}": network.hidden for layer in range(len(network.lstms)) for kind in ("hidden", "cell")}


def graph_functions(network: LanguageModel) -> dict[str, GraphFunction]:
    def indices(name: str) -> tf.TensorSpec:
        return tf.TensorSpec((None,), tf.int32, name)

    def rows(name: str, width: int) -> tf.TensorSpec:
        return tf.TensorSpec((None, width), tf.float32, name)

    def step(word_inputs: Tensor, topics: Tensor, branches: Tensor, *states: Tensor) -> list[Tensor]:
        return network.step(word_inputs, topics, list(states), branches)

    def scores(outputs: Tensor, topics: Tensor, rows: Tensor, words: Tensor) -> list[Tensor]:
        features = tf.gather(network.features(outputs, topics), rows)
        return [ops.squeeze(network.scores(features, tf.gather(topics, rows), ops.expand_dims(words, 1)), 1)]

    def exact_scores(outputs: Tensor, topics: Tensor, rows: Tensor, words: Tensor) -> list[Tensor]:
        log_probabilities = ops.log_softmax(network.scores(network.features(outputs, topics), topics, None))
        return [tf.gather_nd(log_probabilities, ops.stack([rows, words], axis=1))]

    states = [rows(name, width) for name, width in state_widths(network).items()]
    topics = rows("topics", network.topic_count)
    word_inputs = rows("word_inputs", network.word_inputs(ops.zeros((1,), "int32")).shape[1])
    scoring = [states[-2], topics, indices("rows"), indices("words")]
    functions = {
        "inputs": GraphFunction(lambda words: [network.word_inputs(words)], [indices("words")]),
        "step": GraphFunction(step, [word_inputs, topics, indices("branches"), *states]),
        "scores": GraphFunction(scores, scoring),
        "exact_scores": GraphFunction(exact_scores, scoring),
    }
    if (topic_features := network.topic_features) is not None:
        windows = tf.TensorSpec((None, topic_features.window), tf.int32, "windows")
        functions["topics"] = GraphFunction(lambda windows: [topic_features(windows)], [windows])
    return functions
