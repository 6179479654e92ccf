"""fLHN: a linear hidden network whose bias depends on the topics."""

import keras

from keras_lmadapt.layers.adaptation import Adaptation, Shape, Tensor


@keras.saving.register_keras_serializable("keras_lmadapt")
class LHNAdaptation(Adaptation):
    """d = V_w h + V_a a + b, with V_w starting as the identity (Hentschel et al. 2019).

    Args:
        size: the width of d. By default it is that of h, and only then can the word table be tied.
    """

    def __init__(self, size: int | None = None, **kwargs: object) -> None:
        super().__init__(**kwargs)
        self.size = size

    def build(self, hidden_shape: Shape, topics_shape: Shape) -> None:
        size = self.size or hidden_shape[-1]
        self.transform = keras.layers.Dense(size, kernel_initializer="identity", name="transform")
        self.transform.build(hidden_shape)
        self.shift = keras.layers.Dense(size, use_bias=False, name="shift")
        self.shift.build(topics_shape)

    def call(self, hidden: Tensor, topics: Tensor) -> Tensor:
        return self.transform(hidden) + self.shift(topics)
