"""Training a new model from text."""

import math
import time
from dataclasses import asdict
from pathlib import Path

import keras

from keras_lmadapt.corpus import Corpus
from keras_lmadapt.layers import TopicFeatures
from keras_lmadapt.topics import fit_topics
from keras_lmadapt.trained_model import TrainedModel, check_model_folder, unknown_word_cost
from keras_lmadapt.training.checkpoint import Checkpoint, Position, checkpoint_path
from keras_lmadapt.training.recipes import build_network, prepare_recipe
from keras_lmadapt.training.run import TrainingRun
from keras_lmadapt.training.settings import Settings
from lmadapt_rescore.command import note

_TOPICS_TIME_SHARE = 0.15


def fit(
    train: Corpus, valid: Corpus, out: str | Path, settings: Settings | None = None, deadline: float = math.inf
) -> TrainedModel:
    """Train a model and save its best epoch in the folder `out`. Called again after a kill, it resumes.

    `deadline` is a value of `time.monotonic()`. The learning rate's schedule is shortened to end by then.
    """
    check_model_folder(Path(out))
    settings = (settings or Settings()).completed(len(train.tokens))
    keras.utils.set_random_seed(settings.seed)
    path = checkpoint_path(Path(out), settings, train, valid)
    start = Checkpoint.read(path) if path.exists() else Checkpoint(Position(), [], [])
    if start.variables:
        note(f"Resuming from {path}, after {start.position.epoch} epochs and {start.position.batch} batches.")
    network = build_network(settings, train.counts, _topic_features(train, settings, start.position, deadline))
    recipe = prepare_recipe(settings, network, train.counts)
    run = TrainingRun(recipe, train, valid, settings, start, path, deadline)
    del start  # its arrays are as large as the model
    self_normalized, record = run.finish()
    training = {"settings": asdict(settings), **record}
    model = TrainedModel(network, train.vocabulary, unknown_word_cost(train), self_normalized, training)
    model.save(out)
    path.unlink(missing_ok=True)
    return model


def _topic_features(train: Corpus, settings: Settings, position: Position, deadline: float) -> TopicFeatures | None:
    if settings.adaptation == "none":
        return None
    shape = settings.topics, settings.window, settings.recipe == "paper"
    if position.topic_words:  # the checkpoint has the weights
        return TopicFeatures(len(train.vocabulary), position.topic_words, *shape)
    note(f"Fitting {settings.topics} topics.")
    until = time.monotonic() + _TOPICS_TIME_SHARE * (deadline - time.monotonic())
    layer = fit_topics(train, *shape, settings.stop_words, settings.seed, until)
    position.topic_words = layer.topic_words
    return layer
