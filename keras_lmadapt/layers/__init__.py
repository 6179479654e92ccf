"""Keras layers. All of a model's arithmetic is here; training and export both call it."""

from keras_lmadapt.layers.adaptation import Adaptation
from keras_lmadapt.layers.context import ContextAdaptation
from keras_lmadapt.layers.domain import DomainAdaptation
from keras_lmadapt.layers.factorized import FactorizedAdaptation
from keras_lmadapt.layers.lhn import LHNAdaptation
from keras_lmadapt.layers.lhuc import LHUCAdaptation
from keras_lmadapt.layers.shared_factors import SharedFactorsAdaptation
from keras_lmadapt.layers.stepwise_lstm import StepwiseLSTM
from keras_lmadapt.layers.topic_features import TopicFeatures
from keras_lmadapt.layers.word_cache import WordCache
from keras_lmadapt.layers.word_table import WordTable, word_products

__all__ = [
    "Adaptation",
    "ContextAdaptation",
    "DomainAdaptation",
    "FactorizedAdaptation",
    "LHNAdaptation",
    "LHUCAdaptation",
    "SharedFactorsAdaptation",
    "StepwiseLSTM",
    "TopicFeatures",
    "WordCache",
    "WordTable",
    "word_products",
]
