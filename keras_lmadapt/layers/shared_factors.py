"""The default adaptation: factLSTM's form, with all factors sharing one word table."""

import keras
from keras import ops

from keras_lmadapt.layers.adaptation import Adaptation, Shape, Tensor
from keras_lmadapt.layers.word_table import word_products


@keras.saving.register_keras_serializable("keras_lmadapt")
class SharedFactorsAdaptation(Adaptation):
    """d = h + Σ_n γ_n (B_n A_n h + b_n), with γ = σ(U a + b_a), and word scores E d + T a + b.

    Each factor is a map of low rank between the LSTM and the word table E, and T gives each word a bias for each
    topic. B, b_n and T start at zero, so that training starts from the unadapted model.

    Args:
        vocabulary_size: the number of rows of T.
        factors: the number of factors.
        rank: the rank of each.
    """

    def __init__(self, vocabulary_size: int, factors: int = 15, rank: int = 4, **kwargs: object) -> None:
        super().__init__(**kwargs)
        self.vocabulary_size = vocabulary_size
        self.factors = factors
        self.rank = rank

    def build(self, hidden_shape: Shape, topics_shape: Shape) -> None:
        width = self.factors * self.rank
        self.gate = keras.layers.Dense(
            self.factors, activation="sigmoid", kernel_initializer=keras.initializers.RandomNormal(0, 2), name="gate"
        )
        self.gate.build(topics_shape)
        self.down = keras.layers.Dense(width, use_bias=False, name="down")
        self.down.build(hidden_shape)
        # Its last `factors` rows are the b_n.
        self.up = keras.layers.Dense(hidden_shape[-1], use_bias=False, kernel_initializer="zeros", name="up")
        self.up.build((None, width + self.factors))
        self.word_topics = self.add_weight(
            name="word_topics", shape=(self.vocabulary_size, topics_shape[-1]), initializer="zeros"
        )

    def call(self, hidden: Tensor, topics: Tensor) -> Tensor:
        gates = self.gate(topics)
        gated = self.down(hidden) * ops.concatenate([gates] * self.rank, axis=-1)
        return hidden + self.up(ops.concatenate([gated, gates], axis=-1))

    def adapt_scores(self, scores: Tensor, topics: Tensor, words: Tensor | None) -> Tensor:
        return scores + word_products(topics, self.word_topics, words)
