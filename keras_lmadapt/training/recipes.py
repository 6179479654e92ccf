"""The two recipes: which network each builds, and how it is trained."""

from dataclasses import dataclass, replace
from typing import Self

import keras
import numpy as np

from keras_lmadapt import layers
from keras_lmadapt.batches import Layout
from keras_lmadapt.network import LanguageModel
from keras_lmadapt.training.row_adagrad import RowAdagrad
from keras_lmadapt.training.sampling import WordSampler
from keras_lmadapt.training.settings import Settings
from keras_lmadapt.training.trainer import Trainer
from lmadapt_rescore.arrays import Ints

# At the full rate, the adaptation layer learns the training documents by heart and does more harm than good.
_ADAPTATION_RATE_SCALE = 0.2
_MIN_RATE_SCALE = 0.25
# AdaGrad's first step moves every weight by the whole rate, which can saturate the LSTM for good.
_PAPER_WARM_UP_STEPS = 40


def build_adaptation(settings: Settings, vocabulary_size: int) -> layers.Adaptation:
    match settings.adaptation, settings.recipe:
        case "context", _:
            return layers.ContextAdaptation(vocabulary_size)
        case "lhn", _:
            return layers.LHNAdaptation(settings.lhn_size)
        case "lhuc", _:
            return layers.LHUCAdaptation()
        case "factorized", "paper":
            return layers.FactorizedAdaptation(settings.factors)
        case "factorized", _:
            return layers.SharedFactorsAdaptation(vocabulary_size, settings.factors)
    return layers.Adaptation()


def build_network(settings: Settings, counts: Ints, topic_features: layers.TopicFeatures | None) -> LanguageModel:
    """`counts` has each word's count in the training text."""
    fast = settings.recipe == "fast"
    adaptation = build_adaptation(settings, len(counts))
    tied = fast and (settings.adaptation != "lhn" or settings.lhn_size in (None, settings.hidden))
    network = LanguageModel(
        len(counts), settings.hidden, settings.layers, adaptation, topic_features, tied, settings.dropout or 0.0
    )
    if fast:  # starting as the unigram model, it is self-normalised from the first step
        network.output_table.bias.assign(np.log((counts + 0.5) / (counts + 0.5).sum()))
    return network


@dataclass(frozen=True)
class Recipe:
    """A compiled trainer, with its batches and its schedule."""

    trainer: Trainer
    layout: Layout
    learning_rates: list[tuple[keras.optimizers.Optimizer, float]]
    fast: bool  # whether the rates fall to 0 by the end, and training stops once it no longer helps

    def set_rates(self, progress: float, scale: float) -> None:
        """`progress` runs from 0 to 1 over the whole of training."""
        if self.fast:
            share = 1.5 * (1 - progress)
        else:
            share = (int(self.trainer.optimizer.iterations.numpy()) + 1) / _PAPER_WARM_UP_STEPS
        for optimizer, rate in self.learning_rates:
            optimizer.learning_rate = rate * scale * min(1.0, share)

    def gives_up(self, scale: float) -> bool:
        """Whether to stop, now that epochs with no gain have halved the rates down to `scale`."""
        return self.fast and scale <= _MIN_RATE_SCALE

    def scaled(self, factor: float) -> Self:
        return replace(self, learning_rates=[(optimizer, rate * factor) for optimizer, rate in self.learning_rates])


def _fast_optimizer(network: LanguageModel, table_rate_scale: float) -> keras.optimizers.Optimizer:
    """Row-wise AdaGrad for weights with a row for each word, whose gradients are sparse, and Adam for the rest."""
    adapting = {id(weight) for weight in network.adaptation.weights}
    optimizers = {
        is_adapting: (RowAdagrad(0.2 * scale * table_rate_scale), keras.optimizers.Adam(0.005 * scale, beta_2=0.99))
        for is_adapting, scale in ((False, 1.0), (True, _ADAPTATION_RATE_SCALE))
    }

    def choose(weight: keras.Variable) -> keras.optimizers.Optimizer:
        rows, dense = optimizers[id(weight) in adapting]
        return rows if weight.shape[:1] == (network.vocabulary_size,) else dense

    return keras.optimizers.MultiOptimizer(choose)


def prepare_recipe(
    settings: Settings, network: LanguageModel, counts: Ints, self_normalize: bool = True, table_rate_scale: float = 1.0
) -> Recipe:
    """The last three are for the fast recipe: its sample of words, its penalty on ln Z, and its word tables."""
    lanes = settings.batch_size or Layout.lanes
    if settings.recipe == "paper":
        optimizer = keras.optimizers.Adagrad(0.1, initial_accumulator_value=0.0, global_clipnorm=5.0)
        trainer, layout = Trainer(network, lanes), Layout(lanes)
    else:
        optimizer = _fast_optimizer(network, table_rate_scale)
        trainer = Trainer(network, lanes, WordSampler(counts), partition_penalty=0.1 * self_normalize)
        layout = Layout(lanes, restart_rate=1 / 40, resegment_rate=0.05)
    trainer.compile(optimizer, jit_compile=False)
    optimizer.build(network.trainable_variables)
    rates = [(part, float(part.learning_rate.numpy())) for part in getattr(optimizer, "optimizers", [optimizer])]
    return Recipe(trainer, layout, rates, fast=settings.recipe == "fast")
