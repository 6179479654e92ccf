"""factLSTM: a topic-weighted sum of whole output layers."""

import keras
from keras import ops

from keras_lmadapt.layers.adaptation import Adaptation, Shape, Tensor


@keras.saving.register_keras_serializable("keras_lmadapt")
class FactorizedAdaptation(Adaptation):
    """Word scores Σ_n γ_n (L_n h + b_n), with γ = σ(U a + b_a) (Hentschel et al. 2019).

    The layer returns γ ⊗ [h, 1], so the sum is one product with a word table that holds every L_n and b_n side by
    side. That table is too wide to be tied to the embeddings.

    Args:
        factors: the number of output layers.
    """

    uses_word_bias = False

    def __init__(self, factors: int, **kwargs: object) -> None:
        super().__init__(**kwargs)
        self.factors = factors

    def build(self, hidden_shape: Shape, topics_shape: Shape) -> None:
        self.gate = keras.layers.Dense(self.factors, activation="sigmoid", name="gate")
        self.gate.build(topics_shape)

    def call(self, hidden: Tensor, topics: Tensor) -> Tensor:
        extended = ops.concatenate([hidden, ops.ones_like(hidden[..., :1])], axis=-1)
        outer = ops.expand_dims(self.gate(topics), -1) * ops.expand_dims(extended, -2)
        return ops.reshape(outer, (*ops.shape(hidden)[:-1], self.factors * extended.shape[-1]))
