"""Training a finished model further on a little in-domain text."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_lmadapt.corpus import Corpus
from keras_lmadapt.layers import DomainAdaptation
from keras_lmadapt.network import LanguageModel
from keras_lmadapt.trained_model import TrainedModel, check_model_folder
from keras_lmadapt.training.checkpoint import Checkpoint, Position
from keras_lmadapt.training.recipes import prepare_recipe
from keras_lmadapt.training.run import TrainingRun, share_of
from keras_lmadapt.training.settings import FINETUNED_PARTS, Settings
from lmadapt_rescore.command import note

_RATE_SCALE = 0.15  # when everything is trained


def _copy_to_train(network: LanguageModel, part: str) -> LanguageModel:
    """A copy in which only `part` is trainable. For "lhn" and "lhuc", that is a new layer."""
    config = network.get_config()
    if part != "all":
        inner = keras.saving.deserialize_keras_object(config["adaptation"])
        config["adaptation"] = keras.saving.serialize_keras_object(DomainAdaptation(inner, part))
    copy = LanguageModel.from_config(config)

    def old_layers(model: LanguageModel, adaptation: keras.Layer) -> list[keras.Layer]:
        layers = [model.input_table, model.output_table, *model.lstms, model.topic_features, adaptation]
        return [layer for layer in layers if layer is not None]

    copies = old_layers(copy, copy.adaptation if part == "all" else copy.adaptation.inner)
    for new, old in zip(copies, old_layers(network, network.adaptation), strict=True):
        new.set_weights(old.get_weights())
        new.trainable = part == "all" and new is not copy.topic_features
    return copy


def finetune(
    model: TrainedModel,
    train: Corpus,
    valid: Corpus,
    out: str | Path,
    part: str = "all",
    epochs: int = 8,
    seed: int = 0,
    deadline: float = math.inf,
) -> TrainedModel:
    """Adapt a copy of `model`, and save it in the folder `out`. Both texts must be read with its vocabulary.

    `part` is what is trained: "all", or a new "lhn" or "lhuc" layer alone. The epoch that is best on `valid` is kept,
    which may be the model as it was. `deadline` is as for `fit`.
    """
    if part not in FINETUNED_PARTS:
        raise ValueError(f"`part` must be one of {FINETUNED_PARTS}, not {part!r}")
    check_model_folder(Path(out))
    keras.utils.set_random_seed(seed)
    settings = Settings(epochs=epochs, seed=seed).completed(len(train.tokens))
    # The sample must also cover the words that only the first training text had. The vocabulary ranks them.
    by_rank = 1 / np.arange(1, len(train.counts) + 1)
    counts = train.counts + np.round(by_rank / by_rank.sum() * max(len(train.tokens), 20 * len(by_rank))).astype(int)

    def adapt(
        old: LanguageModel, train: Corpus, valid: Corpus, until: float
    ) -> tuple[LanguageModel, bool, dict[str, Any]]:
        network = _copy_to_train(old, part)
        recipe = prepare_recipe(settings, network, counts, model.self_normalized).scaled(
            _RATE_SCALE if part == "all" else 1
        )
        run = TrainingRun(recipe, train, valid, settings, Checkpoint(Position(), [], []), None, until)
        run.validate({"epoch": 0})
        return network, *run.finish()

    network, self_normalized, record = adapt(
        model.network, train, valid, share_of(deadline, 0.5 if model.backward else 1)
    )
    training, backward = {"finetuned": part, **record, "before": model.training}, None
    if model.backward:
        note("Adapting the right-to-left model.")
        backward, also_normalized, training["backward"] = adapt(
            model.backward, train.reversed(), valid.reversed(), deadline
        )
        self_normalized &= also_normalized
    adapted = replace(model, network=network, backward=backward, self_normalized=self_normalized, training=training)
    adapted.save(out)
    return adapted
