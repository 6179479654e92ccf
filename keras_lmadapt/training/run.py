"""A whole training run: topics, epochs, validation, checkpoints and the time limit."""

import math
import time
from dataclasses import asdict
from pathlib import Path

import keras
import tensorflow as tf

from keras_lmadapt.batches import Epoch
from keras_lmadapt.corpus import Corpus
from keras_lmadapt.evaluation import Evaluator
from keras_lmadapt.layers import TopicFeatures
from keras_lmadapt.topics import fit_topics
from keras_lmadapt.trained_model import TrainedModel, check_model_folder, unknown_word_cost
from keras_lmadapt.training.checkpoint import Checkpoint, Position, checkpoint_path
from keras_lmadapt.training.recipes import build_network, prepare_recipe
from keras_lmadapt.training.settings import Settings
from lmadapt_rescore.arrays import Floats
from lmadapt_rescore.command import note, progress
from lmadapt_rescore.errors import InputError

_TOPICS_TIME_SHARE = 0.15
_VALIDATION_TIME_SHARE = 0.05  # for each epoch's
_PROBE_TOKENS = 1000
_CLOSING_SECONDS = 2.5  # to write the model and exit
_CHECKPOINT_SECONDS = 30
_MIN_GAIN = 0.001  # in validation perplexity, under which the learning rate is halved
_MAX_PARTITION_DEVIATION = 1.0  # beyond it, raw scores are no log-probabilities


def fit(
    train: Corpus, valid: Corpus, out: str | Path, settings: Settings | None = None, deadline: float = math.inf
) -> TrainedModel:
    """Train a model and save its best epoch in the folder `out`. Called again after a kill, it resumes.

    `deadline` is a value of `time.monotonic()`. The learning rate's schedule is shortened to end by then.
    """
    check_model_folder(Path(out))
    settings = (settings or Settings()).completed(len(train.tokens))
    checkpoint = checkpoint_path(Path(out), settings, train, valid)
    model = _Run(train, valid, settings, checkpoint, deadline).finish()
    model.save(out)
    checkpoint.unlink(missing_ok=True)
    return model


class _Run:
    def __init__(self, train: Corpus, valid: Corpus, settings: Settings, checkpoint: Path, deadline: float) -> None:
        self._train, self._valid, self._settings, self._checkpoint = train, valid, settings, checkpoint
        self._epochs = settings.epochs or 1
        keras.utils.set_random_seed(settings.seed)
        saved = Checkpoint.read(checkpoint) if checkpoint.exists() else None
        self._position = saved.position if saved else Position()
        self._best_weights: list[Floats] = saved.best_weights if saved else []
        self._network = build_network(settings, train.counts, self._topic_features(deadline))
        self._recipe = prepare_recipe(settings, self._network, train.counts)
        self._variables = [*self._network.variables, *self._recipe.trainer.optimizer.variables]
        parameters = sum(math.prod(weight.shape) for weight in self._network.trainable_weights)
        note(f"{len(train.tokens):,} tokens, {len(train.vocabulary):,} words, {parameters:,} parameters.")
        if saved:
            for variable, value in zip(self._variables, saved.variables, strict=True):
                variable.assign(value)
            note(f"Resuming from {checkpoint}, after {saved.position.epoch} epochs and {saved.position.batch} batches.")
        self._evaluator, self._validation_tokens = Evaluator(self._network), len(valid.tokens)
        self._step = tf.function(self._recipe.trainer.train_step, autograph=False)
        self._save()
        self._stop_time = deadline - self._plan_validation(deadline) - self._save_seconds - _CLOSING_SECONDS
        self._start_time, self._start_progress = time.monotonic(), self._position.progress

    def _topic_features(self, deadline: float) -> TopicFeatures | None:
        settings, per_word = self._settings, self._settings.recipe == "paper"
        if settings.adaptation == "none":
            return None
        if words := self._position.topic_words:  # the checkpoint has the weights
            return TopicFeatures(len(self._train.vocabulary), words, settings.topics, settings.window, per_word)
        note(f"Fitting {settings.topics} topics.")
        until = time.monotonic() + _TOPICS_TIME_SHARE * (deadline - time.monotonic())
        layer = fit_topics(
            self._train, settings.topics, settings.window, per_word, settings.stop_words, settings.seed, until
        )
        self._position.topic_words = layer.topic_words
        return layer

    def _plan_validation(self, deadline: float) -> float:
        """Choose how much text to validate on within a time limit. Returns the seconds to set aside for it."""
        if deadline == math.inf:
            return 0.0
        self._evaluator.evaluate(self._valid, 1)  # traces the graphs, which must not be timed
        started = time.monotonic()
        tokens = self._evaluator.evaluate(self._valid, _PROBE_TOKENS).tokens
        per_token = (time.monotonic() - started) / tokens
        affordable = max(tokens, int(_VALIDATION_TIME_SHARE * (deadline - started) / per_token))
        if affordable < self._validation_tokens:
            self._validation_tokens = affordable
            note(f"To keep to the time limit, validation uses the first {affordable:,} tokens.")
        return per_token * self._validation_tokens

    def _save(self) -> None:
        started = time.monotonic()
        values = [variable.numpy() for variable in self._variables]
        Checkpoint(self._position, values, self._best_weights).write(self._checkpoint)
        self._save_seconds = time.monotonic() - started
        self._next_save = started + max(_CHECKPOINT_SECONDS, 50 * self._save_seconds)

    def _train_epoch(self) -> dict[str, float]:
        position, trainer = self._position, self._recipe.trainer
        epoch = Epoch(self._train, self._recipe.layout, (self._settings.seed, position.epoch))
        batches, started = len(epoch), time.monotonic()
        trainer.cost.reset_state()
        with progress(f"epoch {position.epoch + 1}/{self._epochs}", batches - position.batch, "batches") as advance:
            for batch in epoch.dataset(self._network.topic_features, skip=position.batch):
                self._recipe.set_rates(position.progress, position.rate_scale)
                self._step(batch)
                position.batch += 1
                advance(1)
                time_used = (time.monotonic() - self._start_time) / max(self._stop_time - self._start_time, 1e-9)
                by_time = self._start_progress + (1 - self._start_progress) * time_used
                position.progress = min(1.0, max(by_time, (position.epoch + position.batch / batches) / self._epochs))
                if position.progress == 1:
                    break
                if time.monotonic() > self._next_save and position.batch < batches:
                    self._save()
        return {
            "epoch": position.epoch + position.batch / batches,
            "train_cost": float(trainer.cost.result()),
            "tokens_per_second": float(trainer.cost.count.numpy()) / (time.monotonic() - started),
        }

    def _validate(self, record: dict[str, float]) -> None:
        position = self._position
        result = self._evaluator.evaluate(self._valid, self._validation_tokens)
        if not math.isfinite(result.perplexity):
            self._checkpoint.unlink()
            raise InputError("training diverged; try another --seed or a larger --batch-size")
        best = min((earlier["perplexity"] for earlier in position.history), default=math.inf)
        if result.perplexity < best:
            self._best_weights = [weight.numpy() for weight in self._network.trainable_weights]
        if result.perplexity > best * (1 - _MIN_GAIN):
            position.rate_scale /= 2
        position.history.append(record | asdict(result))
        position.epoch, position.batch = position.epoch + 1, 0
        speed = f"{record['tokens_per_second']:,.0f} tokens/s"
        note(f"Epoch {record['epoch']:.3g}/{self._epochs}: validation perplexity {result.perplexity:.2f} ({speed}).")

    def finish(self) -> TrainedModel:
        while self._position.progress < 1:
            self._validate(self._train_epoch())
            if self._position.progress < 1:
                self._save()
        for weight, value in zip(self._network.trainable_weights, self._best_weights, strict=True):
            weight.assign(value)
        best = min(self._position.history, key=lambda record: record["perplexity"])
        penalised = self._recipe.trainer.partition_penalty > 0
        self_normalized = penalised and best["log_partition_deviation"] < _MAX_PARTITION_DEVIATION
        if self_normalized:  # centres ln Z on 0 and changes no probability
            self._network.output_table.bias.assign_sub(tf.fill([len(self._train.counts)], best["log_partition_mean"]))
        training = {"settings": asdict(self._settings), "best": best, "history": self._position.history}
        unknown_cost = unknown_word_cost(self._train)
        return TrainedModel(self._network, self._train.vocabulary, unknown_cost, self_normalized, training)
