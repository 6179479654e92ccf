"""What a model's topics are, and how it uses them."""

import numpy as np

from keras_lmadapt.corpus import Corpus
from keras_lmadapt.layers import DomainAdaptation, TopicFeatures
from keras_lmadapt.trained_model import TrainedModel
from lmadapt_rescore.arrays import Floats
from lmadapt_rescore.errors import InputError
from lmadapt_rescore.windows import Windows

_WINDOWS_AT_ONCE = 1024


def _topic_features(model: TrainedModel) -> TopicFeatures:
    if model.network.topic_features is None:
        raise InputError("this model has no topics; give one that was not trained with --adaptation none")
    return model.network.topic_features


def top_words(model: TrainedModel, count: int) -> list[list[str]]:
    """The likeliest words of each topic."""
    layer = _topic_features(model)
    words = np.flatnonzero(rows := layer.rows.numpy().astype(int))
    likeliest = np.argsort(-layer.affinities.numpy()[rows[words]], axis=0, kind="stable")[:count]
    return [[model.vocabulary.words[word] for word in words[column]] for column in likeliest.T]


def sentence_topics(model: TrainedModel, text: Corpus) -> Floats:
    """`(sentences, topics)`: the topic vector of the window that ends with each sentence."""
    layer = _topic_features(model)
    windows, starts, stops = Windows(text.tokens, layer.window), text.document_starts, text.sentence_offsets[1:]
    parts = (slice(first, first + _WINDOWS_AT_ONCE) for first in range(0, len(stops), _WINDOWS_AT_ONCE))
    return np.concatenate([layer(windows.between(starts[part], stops[part])).numpy() for part in parts])


def gate_values(model: TrainedModel, topics: Floats) -> Floats | None:
    """The factor weights γ, or LHUC's gates, for these topic vectors. Other models have none."""
    layer = model.network.adaptation
    while isinstance(layer, DomainAdaptation):
        layer = layer.inner
    return layer.gate(topics).numpy() if hasattr(layer, "gate") else None
