"""The language model as a Keras functional model."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import keras
from keras import ops

from keras_lmadapt.layers import Adaptation, StepwiseLSTM, TopicFeatures, WordTable
from keras_lmadapt.layers.adaptation import Tensor


class _WholeVocabulary(keras.Operation):
    """Scores every word at every position, as one node of the functional graph."""

    def __init__(self, scores: Callable[[Tensor, Tensor, None], Tensor], vocabulary_size: int) -> None:
        super().__init__()
        self.scores = scores
        self.vocabulary_size = vocabulary_size

    def call(self, features: Tensor, topics: Tensor) -> Tensor:
        scores = self.scores(as_rows(features), as_rows(topics), None)
        return ops.reshape(scores, (*ops.shape(features)[:-1], self.vocabulary_size))

    def compute_output_spec(self, features: Tensor, topics: Tensor) -> Tensor:
        return keras.KerasTensor((*features.shape[:-1], self.vocabulary_size), features.dtype)


def as_rows(sequences: Tensor) -> Tensor:
    """`(lanes, steps, width)` to `(lanes * steps, width)`."""
    return ops.reshape(sequences, (-1, sequences.shape[-1]))


@keras.saving.register_keras_serializable("keras_lmadapt")
class LanguageModel(keras.Model):
    """An LSTM language model whose predictions an `Adaptation` layer steers by topic.

    Called on `{"words": (lanes, steps), "topics": (lanes, steps, topics)}`, it starts from a zero state and returns
    the logits of each next word, `(lanes, steps, vocabulary_size)`. The methods are the same computation in parts,
    for callers that carry the state or score only some words.

    Args:
        vocabulary_size: the number of words, `</s>` and `<unk>` included.
        hidden: the width of the embeddings and of each LSTM layer.
        lstm_layers: the number of LSTM layers.
        adaptation: an adaptation layer, or `None` for a plain LSTM.
        topic_features: the fitted layer that makes the topic vectors. It is saved and exported with the model.
            Without it, the "topics" input is a single constant.
        tied: whether one table both embeds and scores words.
        dropout: the rate on the input and the output of each LSTM layer.
    """

    def __init__(
        self,
        vocabulary_size: int,
        hidden: int = 300,
        lstm_layers: int = 1,
        adaptation: Adaptation | None = None,
        topic_features: TopicFeatures | None = None,
        tied: bool = True,
        dropout: float = 0.0,
        **kwargs: Any,
    ) -> None:
        if adaptation is None:
            adaptation = Adaptation()
        words = keras.Input((None,), dtype="int32", name="words")
        self.topic_count = 1 if topic_features is None else topic_features.topics
        topics = keras.Input((None, self.topic_count), name="topics")
        width = adaptation(keras.KerasTensor((None, None, hidden)), topics).shape[-1]
        if tied and width != hidden:
            raise ValueError(f"`tied` needs {hidden} features from the adaptation layer, which returns {width}")

        self.vocabulary_size, self.hidden, self.tied = vocabulary_size, hidden, tied
        self.adaptation, self.topic_features = adaptation, topic_features
        self.output_table = WordTable(vocabulary_size, width, adaptation.uses_word_bias, name="output_table")
        self.output_table.build()
        self.input_table = self.output_table if tied else WordTable(vocabulary_size, hidden, name="input_table")
        self.lstms = [StepwiseLSTM(hidden, return_sequences=True, return_state=True) for _ in range(lstm_layers)]
        self.dropout = keras.layers.Dropout(dropout)

        outputs, _ = self.read(words, topics)
        logits = _WholeVocabulary(self.scores, vocabulary_size)(self.features(outputs, topics), topics)
        super().__init__({"words": words, "topics": topics}, logits, **kwargs)

    def zero_states(self, rows: int) -> list[Tensor]:
        """The hidden and the cell state of each LSTM layer in turn."""
        return [ops.zeros((rows, self.hidden)) for _ in range(2 * len(self.lstms))]

    def read(
        self, words: Tensor, topics: Tensor, states: Sequence[Tensor] | None = None, training: bool = False
    ) -> tuple[Tensor, list[Tensor]]:
        """Run the LSTM over sequences. Returns its outputs and its last states."""
        inputs = self.adaptation.adapt_input(self.dropout(self.input_table(words), training=training), topics)
        last_states = []
        for index, lstm in enumerate(self.lstms):
            if index:
                inputs = self.dropout(inputs, training=training)
            initial_state = None if states is None else list(states[2 * index : 2 * index + 2])
            inputs, *state = lstm(inputs, initial_state=initial_state)
            last_states += state
        return inputs, last_states

    def word_inputs(self, words: Tensor, training: bool = False) -> Tensor:
        """As much of a `step` as depends on the word alone."""
        embeddings = self.dropout(self.input_table(words), training=training)
        return embeddings if self.adaptation.adapts_input else self.lstms[0].project(embeddings)

    def step(
        self,
        word_inputs: Tensor,
        topics: Tensor,
        states: list[Tensor],
        branches: Tensor | None = None,
        training: bool = False,
    ) -> list[Tensor]:
        """The states after one more word in each row; the last but one is the output. See `StepwiseLSTM.step`."""
        first, *others = self.lstms
        if self.adaptation.adapts_input:
            word_inputs = first.project(self.adaptation.adapt_input(word_inputs, topics))
        next_states = first.step(word_inputs, states[0], states[1], branches)
        for lstm, hidden, cell in zip(others, states[2::2], states[3::2], strict=True):
            projected = lstm.project(self.dropout(next_states[-2], training=training))
            next_states += lstm.step(projected, hidden, cell, branches)
        return next_states

    def features(self, outputs: Tensor, topics: Tensor, training: bool = False) -> Tensor:
        """What words are scored against, from the LSTM's outputs."""
        return self.adaptation(self.dropout(outputs, training=training), topics)

    def scores(self, features: Tensor, topics: Tensor, words: Tensor | None) -> Tensor:
        """Logits for rows of `features`. `words` chooses which, as for `word_products`."""
        return self.adaptation.adapt_scores(self.output_table.scores(features, words), topics, words)

    def get_config(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "vocabulary_size": self.vocabulary_size,
            "hidden": self.hidden,
            "lstm_layers": len(self.lstms),
            "adaptation": keras.saving.serialize_keras_object(self.adaptation),
            "topic_features": keras.saving.serialize_keras_object(self.topic_features),
            "tied": self.tied,
            "dropout": self.dropout.rate,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: dict[str, Any] | None = None) -> Self:
        layers = {
            name: keras.saving.deserialize_keras_object(config[name], custom_objects)
            for name in ("adaptation", "topic_features")
        }
        return cls(**config | layers)
