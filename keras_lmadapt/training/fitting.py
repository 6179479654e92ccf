"""Training a new model from text."""

import json
import math
import time
from dataclasses import asdict, replace
from pathlib import Path

import keras

from keras_lmadapt.corpus import Corpus
from keras_lmadapt.evaluation import Evaluator
from keras_lmadapt.layers import TopicFeatures
from keras_lmadapt.topics import fit_topics
from keras_lmadapt.trained_model import TrainedModel, check_model_folder, unknown_word_cost
from keras_lmadapt.training.cache_fitting import fit_cache
from keras_lmadapt.training.checkpoint import Checkpoint, Position, checkpoint_path, fingerprint
from keras_lmadapt.training.cluster import Cluster
from keras_lmadapt.training.recipes import build_network, prepare_recipe
from keras_lmadapt.training.run import TrainingRun, share_of
from keras_lmadapt.training.settings import Settings
from lmadapt_rescore.command import note
from lmadapt_rescore.errors import InputError

_TOPICS_TIME_SHARE, _CACHE_TIME_SHARE, _BACKWARD_TIME_SHARE = 0.15, 0.08, 0.27
_MIN_STAGE_SECONDS = 10
_BACKWARD_TABLE_RATE_SCALE = 0.25  # AdaGrad's first steps would otherwise undo the vectors that it starts from
_MAX_BACKWARD_RATIO = 1.3  # of its perplexity to the forward model's


def fit(
    train: Corpus,
    valid: Corpus,
    out: str | Path,
    settings: Settings | None = None,
    deadline: float = math.inf,
    cluster: Cluster | None = None,
) -> TrainedModel:
    """Train a model and save its best epoch in the folder `out`. Called again after a kill, it resumes.

    `deadline` is a value of `time.monotonic()`. The learning rate's schedule is shortened to end by then.
    Every worker of a `cluster` makes the same call, and the chief's result is the whole model.
    """
    out, cluster = Path(out), cluster or Cluster()
    check_model_folder(out)
    settings = (settings or Settings()).completed(len(train.tokens))
    settings = replace(settings, batch_size=math.ceil((settings.batch_size or 1) / cluster.replicas) * cluster.replicas)
    keras.utils.set_random_seed(settings.seed)
    checkpoints = [path := checkpoint_path(out, settings, train, valid), path.with_suffix(".backward.npz")]
    seen = [[path.name, path.exists()] for path in checkpoints]
    if cluster.on_chief(lambda: seen) != seen:
        raise InputError("all workers must have the same text and options, and share the folder that holds this", out)
    later = _CACHE_TIME_SHARE * bool(settings.cache) + _BACKWARD_TIME_SHARE * bool(settings.backward)
    model = _fit_forward(train, valid, settings, checkpoints[0], share_of(deadline, 1 - later), cluster)
    if settings.cache and cluster.is_chief and _has_time_for("the cache", deadline):
        model = add_cache(model, train, valid, settings.seed, share_of(deadline, _CACHE_TIME_SHARE / later))
    if settings.backward and cluster.on_chief(lambda: _has_time_for("the right-to-left model", deadline)):
        model = add_backward(model, train, valid, settings.for_backward(), checkpoints[1], deadline, cluster)
    model.training["text"] = fingerprint(train, valid)

    def save() -> None:
        model.save(out)
        for path in checkpoints:
            path.unlink(missing_ok=True)

    cluster.on_chief(save)
    return model


def fit_once(train: Corpus, valid: Corpus, out: Path, settings: Settings, deadline: float = math.inf) -> TrainedModel:
    """`fit`, unless `out` already holds the model of these texts and settings."""
    if (out / "description.json").exists():
        model = TrainedModel.load(out)
        wanted = json.loads(json.dumps(asdict(settings.completed(len(train.tokens)))))
        if (model.training.get("settings"), model.training.get("text")) == (wanted, fingerprint(train, valid)):
            return model
    return fit(train, valid, out, settings, deadline)


def _has_time_for(part: str, deadline: float) -> bool:
    if not (enough := deadline - time.monotonic() > _MIN_STAGE_SECONDS):
        note(f"There is no time for {part}, so it is left out.")
    return enough


def _fit_forward(
    train: Corpus, valid: Corpus, settings: Settings, path: Path, deadline: float, cluster: Cluster
) -> TrainedModel:
    start = Checkpoint.read(path)
    if start.variables:
        note(f"Resuming from {path}, after {start.position.epoch} epochs and {start.position.batch} batches.")
    topic_features = _topic_features(train, settings, start.position, deadline if cluster.is_chief else 0)
    for weight in topic_features.weights if topic_features else ():  # the others took one step, for the shapes
        weight.assign(cluster.chiefs_array(weight.numpy()))
    with cluster.strategy.scope():
        network = build_network(settings, train.counts, topic_features)
        recipe = prepare_recipe(settings, network, train.counts)
    run = TrainingRun(recipe, train, valid, settings, start, path, deadline, cluster)
    del start  # its arrays are as large as the model
    self_normalized, record = run.finish()
    training = {"settings": asdict(settings), **record}
    return TrainedModel(network, train.vocabulary, unknown_word_cost(train), self_normalized, training)


def add_cache(model: TrainedModel, train: Corpus, valid: Corpus, seed: int, deadline: float) -> TrainedModel:
    note("Fitting the cache.")
    tokens = model.training["best"]["tokens"]  # as many as the time limit let each epoch validate on
    cache = fit_cache(model.network, train, valid.first(tokens), seed, share_of(deadline, 0.7))
    result = Evaluator(model.network, cache).evaluate(valid, tokens)
    if not result.perplexity < model.validation_perplexity:
        note("The cache does not lower the validation perplexity, so it is left out.")
        return model
    note(f"With the cache: validation perplexity {result.perplexity:.2f}.")
    return replace(model, cache=cache, training=model.training | {"with_cache": asdict(result)})


def add_backward(
    model: TrainedModel, train: Corpus, valid: Corpus, settings: Settings, path: Path, deadline: float, cluster: Cluster
) -> TrainedModel:
    note("Training the right-to-left model.")
    with cluster.strategy.scope():
        network = build_network(settings, train.counts, None)
        recipe = prepare_recipe(settings, network, train.counts, table_rate_scale=_BACKWARD_TABLE_RATE_SCALE)
    if model.network.tied:
        network.output_table.set_weights(model.network.output_table.get_weights())
    texts = train.reversed(), valid.first(model.training["best"]["tokens"]).reversed()
    self_normalized, record = TrainingRun(
        recipe, *texts, settings, Checkpoint.read(path), path, deadline, cluster
    ).finish()
    ratio = record["best"]["perplexity"] / model.training["best"]["perplexity"]
    if ratio > _MAX_BACKWARD_RATIO or self_normalized < model.self_normalized:
        note("The right-to-left model is too weak to help, so it is left out. It needs more time or text.")
        return model
    return replace(model, backward=network, training=model.training | {"backward": record})


def _topic_features(train: Corpus, settings: Settings, position: Position, deadline: float) -> TopicFeatures | None:
    if settings.adaptation == "none":
        return None
    shape = settings.topics, settings.window, settings.recipe == "paper"
    if position.topic_words:  # the checkpoint has the weights
        return TopicFeatures(len(train.vocabulary), position.topic_words, *shape)
    note(f"Fitting {settings.topics} topics.")
    until = share_of(deadline, _TOPICS_TIME_SHARE)
    layer = fit_topics(train, *shape, settings.stop_words, settings.seed, until)
    position.topic_words = layer.topic_words
    return layer
