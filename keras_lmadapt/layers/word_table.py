"""Weights with a row for each word, read so that only the chosen words cost time."""

import keras
import tensorflow as tf
from keras import ops

from keras_lmadapt.layers.adaptation import Shape, Tensor


def word_rows(table: keras.Variable, words: Tensor) -> Tensor:
    # Through `.value`, the backend reads these rows alone instead of copying the table first. `ops.take` would add a
    # dozen operators to the exported graph, to allow for negative indices.
    return tf.gather(table.value, words)


def word_products(features: Tensor, table: keras.Variable, words: Tensor | None) -> Tensor:
    """Dot products of each row of `features`, `(rows, width)`, with words' rows of `table`, `(vocabulary, width)`.

    `words` is `None` for the whole vocabulary, `(chosen,)` for the same words in every row, or `(rows, 1)` for one
    word in each row. The result is `(rows, vocabulary)`, `(rows, chosen)` or `(rows, 1)`.
    """
    if words is not None and ops.ndim(words) == 2:
        return ops.sum(features * word_rows(table, ops.squeeze(words, 1)), axis=-1, keepdims=True)
    return ops.matmul(features, ops.transpose(table if words is None else word_rows(table, words)))


@keras.saving.register_keras_serializable("keras_lmadapt")
class WordTable(keras.layers.Layer):
    """A vector, and perhaps a bias, for each word. One table can both embed words and score them.

    Args:
        vocabulary_size: the number of words.
        width: the length of a word's vector.
        use_bias: whether `scores` adds a bias for each word.

    Call arguments:
        words: integer ids of any shape.

    Returns:
        Their vectors, `(..., width)`.
    """

    def __init__(self, vocabulary_size: int, width: int, use_bias: bool = False, **kwargs: object) -> None:
        super().__init__(**kwargs)
        self.vocabulary_size = vocabulary_size
        self.width = width
        self.use_bias = use_bias

    def build(self, words_shape: Shape | None = None) -> None:
        self.vectors = self.add_weight(
            name="vectors",
            shape=(self.vocabulary_size, self.width),
            initializer=keras.initializers.RandomNormal(stddev=self.width**-0.5),
        )
        if self.use_bias:
            self.bias = self.add_weight(name="bias", shape=(self.vocabulary_size,), initializer="zeros")

    def call(self, words: Tensor) -> Tensor:
        return word_rows(self.vectors, words)

    def scores(self, features: Tensor, words: Tensor | None) -> Tensor:
        """`word_products` with this table, plus the biases."""
        products = word_products(features, self.vectors, words)
        if not self.use_bias:
            return products
        return products + (self.bias if words is None else word_rows(self.bias, words))

    def compute_output_shape(self, words_shape: Shape) -> Shape:
        return (*words_shape, self.width)
