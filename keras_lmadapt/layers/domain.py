"""Model-based adaptation: a small layer, trained on in-domain text, inside a finished model."""

from typing import Any, Self

import keras
from keras import ops

from keras_lmadapt.layers.adaptation import Adaptation, Shape, Tensor

# Adam moves every weight at one pace. These give the H² weights of an LHN and the H of an LHUC a like effect.
_LHN_PACE, _LHUC_PACE = 0.3, 20.0


@keras.saving.register_keras_serializable("keras_lmadapt")
class DomainAdaptation(Adaptation):
    """Changes the LSTM's output h before another adaptation layer sees it. It starts as no change.

    Args:
        inner: the finished model's own adaptation layer.
        kind: "lhn" for W h + b, or "lhuc" for h ⊙ 2σ(r).
    """

    def __init__(self, inner: Adaptation, kind: str, **kwargs: object) -> None:
        super().__init__(**kwargs)
        if kind not in ("lhn", "lhuc"):
            raise ValueError(f"`kind` must be 'lhn' or 'lhuc', not {kind!r}")
        self.inner, self.kind, self.uses_word_bias = inner, kind, inner.uses_word_bias

    def build(self, hidden_shape: Shape, topics_shape: Shape) -> None:
        if not self.inner.built:
            self.inner.build(hidden_shape, topics_shape)
        self.vector = self.add_weight(name="vector", shape=hidden_shape[-1:], initializer="zeros")
        if self.kind == "lhn":
            self.matrix = self.add_weight(name="matrix", shape=hidden_shape[-1:] * 2, initializer="zeros")

    def call(self, hidden: Tensor, topics: Tensor) -> Tensor:
        if self.kind == "lhn":
            return self.inner(hidden + _LHN_PACE * ops.matmul(hidden, self.matrix) + self.vector, topics)
        return self.inner(hidden * (2 * ops.sigmoid(_LHUC_PACE * self.vector)), topics)

    def adapt_input(self, embeddings: Tensor, topics: Tensor) -> Tensor:
        return self.inner.adapt_input(embeddings, topics)

    def adapt_scores(self, scores: Tensor, topics: Tensor, words: Tensor | None) -> Tensor:
        return self.inner.adapt_scores(scores, topics, words)

    @property
    def adapts_input(self) -> bool:
        return self.inner.adapts_input

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"inner": keras.saving.serialize_keras_object(self.inner), "kind": self.kind}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**config | {"inner": keras.saving.deserialize_keras_object(config["inner"])})
