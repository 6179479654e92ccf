"""Trains with and without `tf.distribute` on two virtual CPUs, and prints each recipe that ends the same."""

import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf

from keras_lmadapt import Corpus, Epoch, Settings
from keras_lmadapt.training.cluster import Cluster
from keras_lmadapt.training.recipes import prepare_recipe
from tests.planted import planted_text, random_model


def weights_before_and_after(strategy, corpus, recipe):
    topics = random_model(corpus, recipe=recipe).network.topic_features
    with strategy.scope():
        network = random_model(corpus, recipe=recipe).network
        network.dropout.rate = 0.0
        prepared = prepare_recipe(Settings(recipe=recipe, batch_size=4), network, corpus.counts)
    before = network.get_weights()
    step = Cluster(strategy).distributed(prepared.trainer.train_step)
    batches = Epoch(corpus, prepared.layout).dataset(topics).take(5)
    for batch in batches:
        step(batch)
    return [np.concatenate([array.ravel() for array in arrays]) for arrays in (before, network.get_weights())]


if __name__ == "__main__":
    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_visible_devices([], "GPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    mirrored = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "text")).write_text(planted_text(40))
        corpus = Corpus.read(path)
    for recipe in ("fast", "paper"):
        before, alone = weights_before_and_after(tf.distribute.get_strategy(), corpus, recipe)
        _, shared = weights_before_and_after(mirrored, corpus, recipe)
        assert np.abs(alone - before).mean() > 0.01
        np.testing.assert_allclose(shared, alone, atol=1e-3)
        print(recipe)
