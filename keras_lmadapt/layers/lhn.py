"""fLHN: a linear hidden network whose bias depends on the topics."""

import keras

from keras_lmadapt.layers.adaptation import Adaptation, Shape, Tensor


@keras.saving.register_keras_serializable("keras_lmadapt")
class LHNAdaptation(Adaptation):
    """d = V_w h + V_a a + b, with V_w starting as the identity (Hentschel et al. 2019)."""

    def build(self, hidden_shape: Shape, topics_shape: Shape) -> None:
        self.transform = keras.layers.Dense(hidden_shape[-1], kernel_initializer="identity", name="transform")
        self.transform.build(hidden_shape)
        self.shift = keras.layers.Dense(hidden_shape[-1], use_bias=False, name="shift")
        self.shift.build(topics_shape)

    def call(self, hidden: Tensor, topics: Tensor) -> Tensor:
        return self.transform(hidden) + self.shift(topics)
