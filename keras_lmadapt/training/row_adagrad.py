"""An optimiser whose cost depends on the words in the batch, not on the vocabulary."""

from typing import Any

import keras
import tensorflow as tf


@keras.saving.register_keras_serializable("keras_lmadapt")
class RowAdagrad(keras.optimizers.Optimizer):
    """AdaGrad with one accumulator for each row of a word table, which touches only the rows with a gradient.

    Args:
        learning_rate: the root mean square of a row's first step, were its accumulator to start at 0.
        initial_accumulator_value: keeps the first steps small for words that were only drawn as negatives.
    """

    def __init__(self, learning_rate: float = 0.1, initial_accumulator_value: float = 1e-4, **kwargs: Any) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.initial_accumulator_value = initial_accumulator_value

    def build(self, variables: list[keras.Variable]) -> None:
        if not self.built:
            super().build(variables)
            self._accumulators = [self.add_variable(variable.shape[:1]) for variable in variables]

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        if not isinstance(gradient, tf.IndexedSlices):
            gradient = tf.IndexedSlices(gradient, tf.range(variable.shape[0]))
        rows, places = tf.unique(gradient.indices)
        values = tf.math.unsorted_segment_sum(gradient.values, places, tf.size(rows))
        squares = tf.reduce_mean(tf.square(values), axis=list(range(1, len(variable.shape))), keepdims=True)
        accumulator = self._accumulators[self._get_variable_index(variable)]
        totals = tf.gather(accumulator.value, rows) + tf.reshape(squares, (-1,))
        self.assign(accumulator, tf.IndexedSlices(totals, rows))
        rates = learning_rate * tf.math.rsqrt(totals + self.initial_accumulator_value)
        self.assign_sub(variable, tf.IndexedSlices(values * tf.reshape(rates, tf.shape(squares)), rows))

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"initial_accumulator_value": self.initial_accumulator_value}
