"""The epochs of a training run, with their validation, checkpoints and time limit."""

import math
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

import tensorflow as tf

from keras_lmadapt.batches import Epoch
from keras_lmadapt.corpus import Corpus
from keras_lmadapt.evaluation import Evaluation, Evaluator
from keras_lmadapt.topic_cache import TopicCache
from keras_lmadapt.training.checkpoint import Checkpoint
from keras_lmadapt.training.cluster import Cluster
from keras_lmadapt.training.recipes import Recipe
from keras_lmadapt.training.settings import Settings
from lmadapt_rescore.command import note, progress
from lmadapt_rescore.errors import InputError

_VALIDATION_TIME_SHARE = 0.05  # for each epoch's
_PROBE_TOKENS = 1000
_CLOSING_SECONDS = 2.5  # to write the model and exit
_CHECKPOINT_SECONDS = 30
_MIN_GAIN = 0.001  # in validation perplexity, under which the learning rate is halved
_MAX_PARTITION_DEVIATION = 1.0  # beyond it, raw scores are no log-probabilities


def share_of(deadline: float, share: float) -> float:
    """When this share of the time that is left will have passed."""
    return time.monotonic() + share * (deadline - time.monotonic())


class TrainingRun:
    """Goes on from `start`, and keeps a checkpoint at `checkpoint` if that is given."""

    def __init__(
        self,
        recipe: Recipe,
        train: Corpus,
        valid: Corpus,
        settings: Settings,
        start: Checkpoint,
        checkpoint: Path | None,
        deadline: float,
        cluster: Cluster | None = None,
    ) -> None:
        self._cluster = cluster = cluster or Cluster()
        self._recipe, self._network, self._train, self._valid = recipe, recipe.trainer.network, train, valid
        self._epochs, self._seed = settings.epochs or 1, settings.seed
        self._checkpoint = checkpoint if cluster.is_chief else None
        self._position, self._best_weights = start.position, start.best_weights
        self._variables = [*self._network.variables, *recipe.trainer.optimizer.variables]
        for variable, value in zip(self._variables, start.variables, strict=bool(start.variables)):
            variable.assign(value)
        parameters = sum(math.prod(weight.shape) for weight in self._network.trainable_weights)
        note(f"{len(train.tokens):,} tokens, {len(train.vocabulary):,} words, {parameters:,} parameters to train.")
        self._evaluator, self._validation_tokens = Evaluator(self._network), len(valid.tokens)
        self._step = cluster.distributed(recipe.trainer.train_step)
        self._topic_cache = None
        if (topics := self._network.topic_features) is not None and self._epochs > 1:
            windows = len(train.tokens if topics.per_word else train.sentence_offsets)
            self._topic_cache = TopicCache(windows, topics.window, topics.topics)
        self._save()
        self._stop_time = deadline - self._plan_validation(deadline) - self._save_seconds - _CLOSING_SECONDS
        self._start_time, self._start_progress = time.monotonic(), self._position.progress

    def _plan_validation(self, deadline: float) -> float:
        """Choose how much text to validate on within a time limit. Returns the seconds to set aside for it."""
        if planned := self._position.history[:1]:  # the epochs of a resumed run must be comparable
            self._validation_tokens = planned[0]["tokens"]
        if deadline == math.inf or not self._cluster.is_chief:
            return 0.0
        self._evaluator.evaluate(self._valid, 1)  # traces the graphs, which must not be timed
        started = time.monotonic()
        tokens = self._evaluator.evaluate(self._valid, _PROBE_TOKENS).tokens
        per_token = (time.monotonic() - started) / tokens
        affordable = max(tokens, int(_VALIDATION_TIME_SHARE * (deadline - started) / per_token))
        if affordable < self._validation_tokens and not planned:
            self._validation_tokens = affordable
            note(f"To keep to the time limit, validation uses the first {affordable:,} tokens.")
        return per_token * self._validation_tokens

    def _save(self) -> None:
        started = time.monotonic()
        if self._checkpoint:
            values = [variable.numpy() for variable in self._variables]
            Checkpoint(self._position, values, self._best_weights).write(self._checkpoint)
        self._save_seconds = time.monotonic() - started
        self._next_save = started + max(_CHECKPOINT_SECONDS, 50 * self._save_seconds)

    def _progress_by_time(self) -> float:
        time_used = (time.monotonic() - self._start_time) / max(self._stop_time - self._start_time, 1e-9)
        return self._start_progress + (1 - self._start_progress) * time_used

    def _train_epoch(self) -> dict[str, float]:
        position, trainer = self._position, self._recipe.trainer
        epoch = Epoch(self._train, self._recipe.layout, (self._seed, position.epoch))
        batches, started = len(epoch), time.monotonic()
        cluster, lanes = self._cluster, self._recipe.layout.lanes
        shard = epoch.dataset(self._network.topic_features, position.batch, cluster.own_lanes(lanes), self._topic_cache)
        trainer.cost.reset_state()
        with progress(f"epoch {position.epoch + 1}/{self._epochs}", batches - position.batch, "batches") as advance:
            for batch in shard:
                self._recipe.set_rates(position.progress, position.rate_scale)
                self._step(batch)
                position.batch += 1
                advance(1)
                by_time = cluster.on_chief(self._progress_by_time) if self._stop_time < math.inf else 0.0
                position.progress = min(1.0, max(by_time, (position.epoch + position.batch / batches) / self._epochs))
                if position.progress == 1:
                    break
                if time.monotonic() > self._next_save and position.batch < batches:
                    self._save()
        record = {
            "epoch": position.epoch + position.batch / batches,
            "train_cost": float(trainer.cost.result()),
            "tokens_per_second": float(trainer.cost.count.numpy()) / (time.monotonic() - started),
        }
        position.epoch, position.batch = position.epoch + 1, 0
        return record

    def validate(self, record: dict[str, float]) -> None:
        """Add the weights as they are now to the candidates for the best, with a `record` that has their "epoch"."""
        position = self._position
        found = self._cluster.on_chief(lambda: asdict(self._evaluator.evaluate(self._valid, self._validation_tokens)))
        result = Evaluation(**found)
        best = min((earlier["perplexity"] for earlier in position.history), default=math.inf)
        if not math.isfinite(result.perplexity):
            if not position.history:
                if self._checkpoint:
                    self._checkpoint.unlink()
                raise InputError("training diverged; try another --seed or a larger --batch-size")
            note("Training diverged, so it ends here.")
            position.progress = 1.0
            return
        if result.perplexity < best:
            self._best_weights = [weight.numpy() for weight in self._network.trainable_weights]
        if result.perplexity > best * (1 - _MIN_GAIN):
            position.rate_scale /= 2
        position.history.append(record | found)
        speed = f" ({record['tokens_per_second']:,.0f} tokens/s)" if "tokens_per_second" in record else ""
        note(f"Epoch {record['epoch']:.3g}/{self._epochs}: validation perplexity {result.perplexity:.2f}{speed}.")

    def finish(self) -> tuple[bool, dict[str, Any]]:
        """Train, and leave the best weights in the network. Returns whether it is self-normalised, and a record."""
        position = self._position
        while not position.finished:
            self.validate(self._train_epoch())
            out_of_time = self._cluster.on_chief(lambda: time.monotonic() > self._stop_time)
            position.finished = position.progress == 1 or out_of_time or self._recipe.gives_up(position.rate_scale)
            self._save()
        for weight, value in zip(self._network.trainable_weights, self._best_weights, strict=True):
            weight.assign(value)
        best = min(position.history, key=lambda record: record["perplexity"])
        penalised = self._recipe.trainer.partition_penalty > 0
        self_normalized = penalised and best["log_partition_deviation"] < _MAX_PARTITION_DEVIATION
        if self_normalized:  # centres ln Z on 0 and changes no probability
            self._network.output_table.bias.assign_sub(tf.fill([len(self._train.counts)], best["log_partition_mean"]))
        return self_normalized, {"best": best, "history": position.history}
