"""Keras's LSTM, with one step taken apart so that no product is computed twice."""

import keras
import tensorflow as tf
from keras import ops

from keras_lmadapt.layers.adaptation import Tensor


@keras.saving.register_keras_serializable("keras_lmadapt")
class StepwiseLSTM(keras.layers.LSTM):
    """Called on a sequence it is `keras.layers.LSTM`, cuDNN included. `project` and `step` give the same result.

    The input's share of the gates depends on the word alone, so `project` can run once for each distinct word.
    The state's share is the same for every word that follows a history, so `step` computes it once for all of them.
    """

    def project(self, inputs: Tensor) -> Tensor:
        return ops.matmul(inputs, self.cell.kernel) + self.cell.bias

    def step(self, projected: Tensor, hidden: Tensor, cell: Tensor, branches: Tensor | None = None) -> list[Tensor]:
        """The next hidden and cell states. Row i of `projected` follows the state in row `branches[i]`, or row i."""
        recurrent = ops.matmul(hidden, self.cell.recurrent_kernel)
        if branches is not None:
            recurrent, cell = tf.gather(recurrent, branches), tf.gather(cell, branches)
        write, keep, candidate, show = ops.split(projected + recurrent, 4, axis=-1)
        cell = ops.sigmoid(keep) * cell + ops.sigmoid(write) * ops.tanh(candidate)
        return [ops.sigmoid(show) * ops.tanh(cell), cell]
