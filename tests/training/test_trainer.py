import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

from keras_lmadapt import Epoch, Evaluator, LanguageModel, Layout, Settings, Trainer, WordSampler, fit_topics
from keras_lmadapt.training.recipes import build_network, prepare_recipe
from keras_lmadapt.training.row_adagrad import RowAdagrad
from tests.planted import random_model


def test_the_sample_estimates_a_sum_without_bias():
    counts = (1e5 / np.arange(1, 301) ** 1.3).astype(int)
    sampler, values = WordSampler(counts, samples=40, always=8), np.sqrt(counts + 1.0)
    draws = [[part.numpy() for part in sampler.draw(step)] for step in range(400)]
    assert all(len(set(words)) == 40 and set(range(8)) <= set(words) for words, _ in draws)
    estimates = [values[words] @ np.exp(-log_chances) for words, log_chances in draws]
    assert np.mean(estimates) == pytest.approx(values.sum(), rel=0.003)


def test_row_adagrad_adds_up_repeated_rows_and_leaves_the_others():
    table, optimizer = keras.Variable(np.ones((4, 2), "f")), RowAdagrad(0.5, 0.0)
    for _ in range(2):
        optimizer.apply([tf.IndexedSlices(tf.constant([[1.0, 2], [6, 8], [2, 2]]), tf.constant([1, 3, 1]))], [table])
    moved = 1 - 0.5 * np.array([3, 4]) / np.sqrt(12.5) * (1 + 0.5**0.5)
    np.testing.assert_allclose(table.numpy(), [[1, 1], moved, [1, 1], moved], rtol=1e-5)


@pytest.mark.parametrize("adaptation", ["context", "factorized"])
def test_a_sample_of_every_word_trains_like_the_full_softmax(planted, adaptation):
    """It also sets the LSTM that works word by word against Keras's own, with the state carried."""
    results = []
    for sampler in (None, WordSampler(planted.counts)):
        network = random_model(planted, adaptation, layers=2).network
        network.dropout.rate = 0.0
        trainer = Trainer(network, 4, sampler, partition_penalty=0.1)
        trainer.compile(keras.optimizers.SGD(0.02))
        trainer.fit(Epoch(planted, Layout(4, 5)).dataset(network.topic_features).take(6), shuffle=False, verbose=0)
        results.append(network.get_weights())
    for full, sampled in zip(*results, strict=True):
        np.testing.assert_allclose(sampled, full, atol=1e-4)


def test_the_state_is_carried_between_batches(planted):
    network = LanguageModel(len(planted.vocabulary), 8)
    for weight in network.weights:
        weight.assign(weight * 4)
    costs = []
    for steps in (3, 60):
        trainer = Trainer(network, 1)
        trainer.compile(keras.optimizers.SGD(0.0))
        costs.append(
            trainer.fit(Epoch(planted, Layout(1, steps)).dataset(), shuffle=False, verbose=0).history["cost"][0]
        )
    assert costs == pytest.approx([np.log(Evaluator(network).evaluate(planted).perplexity)] * 2, rel=1e-4)


@pytest.mark.parametrize("recipe", ["fast", "paper"])
def test_each_recipe_learns_under_model_fit(planted, recipe):
    settings = Settings(recipe=recipe, hidden=16, topics=3, factors=3, dropout=0.0, batch_size=8)
    network = build_network(settings, planted.counts, fit_topics(planted, 3, 20, per_word=recipe == "paper"))
    prepared = prepare_recipe(settings, network, planted.counts)
    prepared.trainer.fit(
        Epoch(planted, prepared.layout).dataset(network.topic_features), epochs=3, shuffle=False, verbose=0
    )
    result = Evaluator(network).evaluate(planted)
    assert result.perplexity < 11  # 15.5 without knowing the topic, and 9.7 at best
    assert recipe == "paper" or abs(result.log_partition_mean) + result.log_partition_deviation < 0.7


def test_two_replicas_train_like_one():
    """In a process of its own, since devices cannot be split once TensorFlow has started."""
    command = [sys.executable, "-m", "tests.training.two_replicas"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    assert done.stdout.split() == ["fast", "paper"]


def test_the_papers_rate_warms_up(planted):
    settings = Settings("none", "paper", hidden=8, batch_size=4)
    recipe = prepare_recipe(settings, build_network(settings, planted.counts, None), planted.counts)
    for steps, expected in (0, 0.0025), (39, 0.1), (5000, 0.1):
        recipe.trainer.optimizer.iterations.assign(steps)
        recipe.set_rates(0.5, 1.0)
        assert float(recipe.trainer.optimizer.learning_rate.numpy()) == pytest.approx(expected)
