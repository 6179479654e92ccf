"""The contract that every adaptation layer follows."""

from typing import Any

import keras

Tensor = Any  # a backend tensor, or a `keras.KerasTensor` while a functional model is being built
Shape = tuple[int | None, ...]


@keras.saving.register_keras_serializable("keras_lmadapt")
class Adaptation(keras.layers.Layer):
    """Lets a topic vector steer a language model. This base class changes nothing.

    A subclass creates its weights in `build(hidden_shape, topics_shape)` and overrides any of three methods, using
    only `keras.ops`: `adapt_input`, `call` and `adapt_scores`. Training, export and rescoring then need no change.
    Each position must be treated on its own: the methods see whole sequences in training, but unrelated histories
    side by side in rescoring.

    Call arguments:
        hidden: `(..., hidden)`, the LSTM's output.
        topics: `(..., topics)`, the topic distribution of the words before the one being predicted.

    Returns:
        `(..., features)`, which each word's vector is multiplied with. Tied embeddings need `features == hidden`.
    """

    uses_word_bias = True  # whether each word's score also gets a bias of its own

    def adapt_input(self, embeddings: Tensor, topics: Tensor) -> Tensor:
        """The LSTM's input, `(..., hidden)`, from word embeddings of the same shape."""
        return embeddings

    def call(self, hidden: Tensor, topics: Tensor) -> Tensor:
        return hidden

    def adapt_scores(self, scores: Tensor, topics: Tensor, words: Tensor | None) -> Tensor:
        """Change `scores`, `(rows, chosen)`, given `topics`, `(rows, topics)`. `words` is as for `word_products`."""
        return scores

    @property
    def adapts_input(self) -> bool:
        return type(self).adapt_input is not Adaptation.adapt_input
