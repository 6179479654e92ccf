"""LDA inference for a batch of word windows."""

import keras
import numpy as np
from keras import ops

from keras_lmadapt.layers.adaptation import Shape, Tensor
from keras_lmadapt.layers.word_table import word_rows
from lmadapt_rescore.arrays import Floats, Ints

# These floors keep every product a normal float: arithmetic on subnormal ones is many times slower.
_MIN_AFFINITY, _MIN_RATIO = 1e-8, 1e-12
_MIN_EXPONENT = -30.0


def exp_digamma(x: Tensor) -> Tensor:
    """exp ψ(x) to 0.25% for x ≥ 1/30, from ψ(x) = ψ(x + 1) − 1/x. Neither Keras nor ONNX has ψ."""
    return (x + 0.5 + (1 / 24) / (x + 0.678)) * ops.exp(ops.maximum(-1 / x, _MIN_EXPONENT))


@keras.saving.register_keras_serializable("keras_lmadapt")
class TopicFeatures(keras.layers.Layer):
    """The topic distribution of each window of words, by LDA's variational E-step from a constant start.

    `keras_lmadapt.fit_topics` fills in the weights. A window with no topic words gets the uniform distribution.

    Args:
        vocabulary_size: the number of words of the language model.
        topic_words: how many of them LDA uses.
        topics: the number of topics. The Dirichlet prior is its inverse.
        window: how many earlier words the features of a position come from.
        per_word: whether the window moves word by word, or once for each sentence.
        iterations: the number of updates.

    Call arguments:
        windows: `(rows, words)` word ids in any order, padded with 0.

    Returns:
        `(rows, topics)`, each row adding up to 1.
    """

    def __init__(
        self,
        vocabulary_size: int,
        topic_words: int,
        topics: int,
        window: int,
        per_word: bool = False,
        iterations: int = 40,
        **kwargs: object,
    ) -> None:
        super().__init__(**kwargs)
        self.vocabulary_size = vocabulary_size
        self.topic_words = topic_words
        self.topics = topics
        self.window = window
        self.per_word = per_word
        self.iterations = iterations
        self.build()

    def build(self, windows_shape: Shape | None = None) -> None:
        # Row 0 of `affinities` stands for every word that LDA leaves out. Rows are numbered in floats because
        # TensorFlow cannot keep an int32 variable on a GPU.
        self.rows = self.add_weight(name="rows", shape=(self.vocabulary_size,), initializer="zeros", trainable=False)
        self.affinities = self.add_weight(
            name="affinities", shape=(self.topic_words + 1, self.topics), initializer="ones", trainable=False
        )

    def set_topics(self, words: Ints, exp_log_probabilities: Floats) -> None:
        """Take LDA's exp E[ln β], `(topics, topic_words)`, whose columns are the given word ids."""
        rows = np.zeros(self.vocabulary_size, np.float32)
        rows[words] = np.arange(1, len(words) + 1)
        self.rows.assign(rows)
        # Only the ratios within a word matter to the E-step, so a word's row may be scaled up.
        highest = np.maximum(exp_log_probabilities.max(axis=0), 1e-300)
        affinities = np.maximum(exp_log_probabilities / highest, _MIN_RATIO) * np.maximum(highest, _MIN_AFFINITY)
        self.affinities.assign(np.vstack([np.ones(self.topics), affinities.T]))

    def call(self, windows: Tensor) -> Tensor:
        rows = word_rows(self.rows, windows)
        # Most words are stop words. Sorting moves them to the end, where they are cut off.
        fullest = ops.max(ops.sum(ops.minimum(rows, 1), axis=1))
        rows, _ = ops.top_k(rows, ops.cast(ops.maximum(fullest, 1), "int32"))
        counts = ops.expand_dims(ops.minimum(rows, 1), 1)
        by_word = word_rows(self.affinities, ops.cast(rows, "int32"))
        by_topic = ops.transpose(by_word, (0, 2, 1))
        concentrations = ops.ones_like(by_word[:, :1])
        for _ in range(self.iterations):
            weights = exp_digamma(concentrations)
            shares = counts / ops.matmul(weights, by_topic)
            concentrations = 1 / self.topics + weights * ops.matmul(shares, by_word)
        concentrations = ops.squeeze(concentrations, 1)
        return concentrations / ops.sum(concentrations, axis=1, keepdims=True)

    def compute_output_shape(self, windows_shape: Shape) -> Shape:
        return (windows_shape[0], self.topics)
