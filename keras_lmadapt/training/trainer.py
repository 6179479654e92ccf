"""The training step of both recipes."""

from typing import Any

import keras
import tensorflow as tf
from keras import ops

from keras_lmadapt.layers.adaptation import Tensor
from keras_lmadapt.network import LanguageModel, as_rows
from keras_lmadapt.training.sampling import WordSampler


class _CarriedStates:
    """Each replica's own LSTM states. Not a Keras object, so they are neither saved nor averaged."""

    def __init__(self, zero_states: list[Tensor]) -> None:
        self.variables = [
            tf.Variable(zeros.numpy(), trainable=False, synchronization=tf.VariableSynchronization.ON_READ)
            for zeros in zero_states
        ]


class Trainer(keras.Model):
    """Trains a `LanguageModel` on an `Epoch`'s batches, carrying the LSTM state from each to the next.

    Compile it with an optimiser and no loss. Then call `fit`, or `strategy.run(trainer.train_step, ...)`.
    The loss is summed over a row's steps and averaged over the rows of all replicas.

    Args:
        network: the model to train.
        lanes: the rows of a batch, over all replicas.
        sampler: estimates the normaliser Z from a sample of words. `None` uses the whole vocabulary.
        partition_penalty: the weight of (ln Z)² in the loss, which lets raw scores serve as log-probabilities.
    """

    def __init__(
        self, network: LanguageModel, lanes: int, sampler: WordSampler | None = None, partition_penalty: float = 0.0
    ) -> None:
        super().__init__()
        self.network, self.lanes, self.sampler, self.partition_penalty = network, lanes, sampler, partition_penalty
        self.cost = keras.metrics.Mean(name="cost")
        self._carried = _CarriedStates(network.zero_states(lanes // tf.distribute.get_strategy().num_replicas_in_sync))
        # A GPU is better off with cuDNN. With a full softmax the LSTM hardly counts, so dropout stays the paper's.
        self._steps_by_word = sampler is not None and not tf.config.list_logical_devices("GPU")
        self.built = True

    def _read_by_word(self, words: Tensor, topics: Tensor, states: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        """`network.read` with the input projection, a third of the arithmetic, done once for each distinct word."""
        distinct, places = tf.unique(ops.reshape(ops.transpose(words), (-1,)))
        inputs = tf.gather(self.network.word_inputs(distinct, training=True), places)
        outputs = []
        for step_inputs, step_topics in zip(tf.split(inputs, words.shape[1]), tf.unstack(topics, axis=1), strict=True):
            states = self.network.step(step_inputs, step_topics, states, training=True)
            outputs.append(states[-2])
        return ops.transpose(ops.stack(outputs), (1, 0, 2)), states

    def _costs(self, features: Tensor, topics: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Each target's cost, and ln Z; or their estimates."""
        if self.sampler is None:
            scores = self.network.scores(features, topics, None)
            costs = tf.nn.sparse_softmax_cross_entropy_with_logits(targets, scores)
            return costs, costs + tf.gather(scores, targets, batch_dims=1)
        words, log_chances = self.sampler.draw(self.optimizer.iterations)
        target_scores = self.network.scores(features, topics, targets[:, None])
        # The target counts exactly once, so the sample stands for the other words only.
        others = self.network.scores(features, topics, words) - tf.where(words == targets[:, None], 1e4, log_chances)
        log_partitions = ops.logaddexp(target_scores[:, 0], ops.logsumexp(others, axis=1))
        return log_partitions - target_scores[:, 0], log_partitions

    def train_step(self, data: tuple[dict[str, Tensor], Tensor, Tensor]) -> dict[str, Any]:
        inputs, targets, weights = data
        words, topics, weights = inputs["words"], inputs["topics"], ops.reshape(weights, (-1,))
        states = [variable * inputs["keeps_state"][:, None] for variable in self._carried.variables]
        with tf.GradientTape() as tape:
            if self._steps_by_word:
                outputs, states = self._read_by_word(words, topics, states)
            else:
                outputs, states = self.network.read(words, topics, states, training=True)
            features = self.network.features(as_rows(outputs), as_rows(topics), training=True)
            costs, log_partitions = self._costs(features, as_rows(topics), ops.reshape(targets, (-1,)))
            losses = costs + self.partition_penalty * ops.square(log_partitions) if self.partition_penalty else costs
            loss = ops.sum(weights * losses) / self.lanes
        variables = self.network.trainable_variables
        self.optimizer.apply(tape.gradient(loss, variables), variables)
        for variable, state in zip(self._carried.variables, states, strict=True):
            variable.assign(state)
        self.cost.update_state(costs, sample_weight=weights)
        return {"cost": self.cost.result()}
