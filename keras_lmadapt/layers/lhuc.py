"""fLHUC: the topics scale each hidden unit's contribution."""

import keras

from keras_lmadapt.layers.adaptation import Adaptation, Shape, Tensor


@keras.saving.register_keras_serializable("keras_lmadapt")
class LHUCAdaptation(Adaptation):
    """d = (V_w h + b) ⊙ 2σ(U a + b_a), with V_w starting as the identity (Hentschel et al. 2019)."""

    def build(self, hidden_shape: Shape, topics_shape: Shape) -> None:
        self.transform = keras.layers.Dense(hidden_shape[-1], kernel_initializer="identity", name="transform")
        self.transform.build(hidden_shape)
        self.gate = keras.layers.Dense(hidden_shape[-1], activation="sigmoid", name="gate")
        self.gate.build(topics_shape)

    def call(self, hidden: Tensor, topics: Tensor) -> Tensor:
        return self.transform(hidden) * (2 * self.gate(topics))
