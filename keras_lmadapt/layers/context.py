"""contLSTM: topics as an extra input to the LSTM and to the softmax."""

import keras

from keras_lmadapt.layers.adaptation import Adaptation, Shape, Tensor
from keras_lmadapt.layers.word_table import word_products


@keras.saving.register_keras_serializable("keras_lmadapt")
class ContextAdaptation(Adaptation):
    """The LSTM reads U w + U_a a + b, and the word scores are V h + V_a a + b (Hentschel et al. 2019).

    Args:
        vocabulary_size: the number of rows of V_a.
    """

    def __init__(self, vocabulary_size: int, **kwargs: object) -> None:
        super().__init__(**kwargs)
        self.vocabulary_size = vocabulary_size

    def build(self, hidden_shape: Shape, topics_shape: Shape) -> None:
        self.input_shift = keras.layers.Dense(hidden_shape[-1], name="input_shift")
        self.input_shift.build(topics_shape)
        self.word_topics = self.add_weight(
            name="word_topics", shape=(self.vocabulary_size, topics_shape[-1]), initializer="zeros"
        )

    def adapt_input(self, embeddings: Tensor, topics: Tensor) -> Tensor:
        return embeddings + self.input_shift(topics)

    def adapt_scores(self, scores: Tensor, topics: Tensor, words: Tensor | None) -> Tensor:
        return scores + word_products(topics, self.word_topics, words)
