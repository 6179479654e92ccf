"""A text with three disjoint topics, and small random models over it."""

import keras
import numpy as np

from keras_lmadapt import Settings, TrainedModel, fit_topics
from keras_lmadapt.layers import TopicFeatures, WordCache
from keras_lmadapt.training.cache_fitting import word_traits
from keras_lmadapt.training.recipes import build_network
from keras_lmadapt.training.settings import ADAPTATIONS, RECIPES

TOPIC_WORDS = [[f"{topic}{number}" for number in range(12)] for topic in ("sea", "law", "farm")]
FUNCTION_WORDS = ["the", "of", "and", "to", "in", "a", "is", "it"]
ARCHITECTURES = [(adaptation, recipe) for adaptation in ADAPTATIONS for recipe in RECIPES]


def planted_text(documents, seed=0, sentences=8):
    rng = np.random.default_rng(seed)

    def sentence(words):
        return " ".join(f"{rng.choice(FUNCTION_WORDS)} {rng.choice(words)}" for _ in range(rng.integers(1, 5))) + "\n"

    topics = rng.integers(3, size=documents)
    return "\n".join("".join(sentence(TOPIC_WORDS[topic]) for _ in range(sentences)) for topic in topics)


def randomize(weights, seed=0):
    """Weights that start at zero would hide whatever they multiply."""
    rng = np.random.default_rng(seed)
    for weight in weights:
        weight.assign(rng.normal(0, 0.4, weight.shape))


def random_cache(corpus):
    cache = WordCache(len(corpus.vocabulary))
    cache.set_traits(*word_traits(corpus))
    randomize(cache.trainable_weights)
    return cache


def random_model(corpus, adaptation="factorized", recipe="fast", layers=1):
    keras.utils.set_random_seed(0)
    settings = Settings(adaptation, recipe, hidden=10, layers=layers, topics=3, factors=4, window=12, dropout=0.3)
    topics = None
    if adaptation != "none":
        topics = fit_topics(corpus, settings.topics, settings.window, per_word=recipe == "paper", deadline=0)
        weights, topics = topics.get_weights(), TopicFeatures.from_config(topics.get_config() | {"iterations": 4})
        topics.set_weights(weights)  # fewer iterations export sooner
    network = build_network(settings, corpus.counts, topics)
    randomize(network.trainable_weights)
    return TrainedModel(network, corpus.vocabulary, unknown_cost=3.0, self_normalized=recipe == "fast")
