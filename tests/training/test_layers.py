"""Each layer against its equation in NumPy."""

import keras
import numpy as np
import pytest
from scipy.special import digamma, expit

from keras_lmadapt import Corpus, Evaluator, LanguageModel, TrainedModel, layers
from keras_lmadapt.layers.topic_features import exp_digamma
from tests.planted import ARCHITECTURES, planted_text, random_model


def dense(layer, inputs):
    return inputs @ layer.kernel.numpy() + (layer.bias.numpy() if layer.use_bias else 0)


def lstm(layer, inputs):
    kernel, recurrent, bias = layer.get_weights()
    hidden = cell = np.zeros(layer.units)
    outputs = []
    for vector in inputs:
        i, f, c, o = np.split(vector @ kernel + hidden @ recurrent + bias, 4)
        cell = expit(f) * cell + expit(i) * np.tanh(c)
        outputs.append(hidden := expit(o) * np.tanh(cell))
    return np.array(outputs)


def logits_by_equation(network, words, a):
    layer, table = network.adaptation, network.output_table.vectors.numpy()
    h = network.input_table.vectors.numpy()[words]
    if isinstance(layer, layers.ContextAdaptation):
        h = h + dense(layer.input_shift, a)
    for recurrent in network.lstms:
        h = lstm(recurrent, h)
    if isinstance(layer, layers.FactorizedAdaptation):
        gamma, outputs = expit(dense(layer.gate, a)), np.split(table, layer.factors, axis=1)
        return sum(gamma[:, [n]] * (h @ one[:, :-1].T + one[:, -1]) for n, one in enumerate(outputs))
    d, extra = h, 0
    if isinstance(layer, layers.LHNAdaptation):
        d = dense(layer.transform, h) + dense(layer.shift, a)
    if isinstance(layer, layers.LHUCAdaptation):
        d = dense(layer.transform, h) * 2 * expit(dense(layer.gate, a))
    if isinstance(layer, layers.SharedFactorsAdaptation):
        gamma, down, up = expit(dense(layer.gate, a)), layer.down.kernel.numpy(), layer.up.kernel.numpy()
        maps, shifts = np.split(up, [-layer.factors])
        for n in range(layer.factors):
            d = d + gamma[:, [n]] * (h @ down[:, n :: layer.factors] @ maps[n :: layer.factors] + shifts[n])
    if isinstance(layer, layers.ContextAdaptation | layers.SharedFactorsAdaptation):
        extra = a @ layer.word_topics.numpy().T
    return d @ table.T + network.output_table.bias.numpy() + extra


@pytest.fixture(scope="module", params=ARCHITECTURES, ids="-".join)
def model(request, planted):
    return random_model(planted, *request.param, layers=2 if request.param[0] in ("context", "lhn") else 1)


@pytest.fixture
def inputs(model):
    rng = np.random.default_rng(1)
    topics = rng.dirichlet(np.ones(model.network.topic_count), (2, 7)).astype("f")
    return {"words": rng.integers(len(model.vocabulary), size=(2, 7), dtype="i"), "topics": topics}


def test_the_model_equals_its_equation(model, inputs):
    expected = [logits_by_equation(model.network, *row) for row in zip(inputs["words"], inputs["topics"], strict=True)]
    np.testing.assert_allclose(model.network(inputs), expected, atol=2e-5)


def test_chosen_words_get_their_scores_in_the_whole_vocabulary(model, inputs):
    network, topics, words = model.network, inputs["topics"][0], inputs["words"][1]
    features = network.features(network.read(inputs["words"], inputs["topics"])[0][0], topics)
    whole = np.asarray(network(inputs))[0]
    np.testing.assert_allclose(network.scores(features, topics, words[:3]), whole[:, words[:3]], atol=1e-5)
    np.testing.assert_allclose(
        network.scores(features, topics, words[:, None])[:, 0], whole[range(7), words], atol=1e-5
    )


def test_a_saved_model_reloads(model, inputs, tmp_path):
    model.save(tmp_path / "model")
    loaded = TrainedModel.load(tmp_path / "model")
    assert type(loaded.network.adaptation) is type(model.network.adaptation)
    assert loaded.vocabulary.words == model.vocabulary.words
    np.testing.assert_array_equal(loaded.network(inputs), model.network(inputs))
    for mine, theirs in zip(loaded.network.get_weights(), model.network.get_weights(), strict=True):
        np.testing.assert_array_equal(mine, theirs)


def test_no_model_sees_the_word_it_predicts(model, tmp_path):
    """Through the whole pipeline. ln Z stands for the distribution at the changed word's own position."""
    (path := tmp_path / "text").write_text(planted_text(1, seed=5))
    corpus, evaluator = Corpus.read(path, model.vocabulary), Evaluator(model.network)

    def scores_of(tokens):
        changed = Corpus(corpus.vocabulary, tokens, corpus.sentence_offsets, corpus.document_offsets, corpus.counts)
        return list(map(np.concatenate, zip(*evaluator.token_scores(changed), strict=True)))[1:]

    scores, log_z = scores_of(corpus.tokens)
    for position in (corpus.sentence_offsets[3], corpus.sentence_offsets[5] - 2):
        tokens = corpus.tokens.copy()
        tokens[position] = next(id_ for id_ in model.vocabulary.encode(["sea1", "law1"]) if id_ not in tokens)
        new_scores, new_log_z = scores_of(tokens)
        np.testing.assert_allclose(new_scores[:position], scores[:position], atol=2e-6)
        np.testing.assert_allclose(new_log_z[: position + 1], log_z[: position + 1], atol=2e-6)
        assert abs(new_log_z[position + 1] - log_z[position + 1]) > 1e-4


def test_lhn_starts_as_the_identity():
    hidden = np.random.default_rng(0).random((3, 5), "f")
    np.testing.assert_allclose(layers.LHNAdaptation()(hidden, np.zeros((3, 2), "f")), hidden)


def test_whole_output_layers_cannot_be_tied():
    with pytest.raises(ValueError, match="tied"):
        LanguageModel(20, 8, adaptation=layers.FactorizedAdaptation(3))


def test_exp_digamma():
    x = np.geomspace(1 / 30, 1e4, 500)
    np.testing.assert_allclose(exp_digamma(keras.ops.array(x)), np.exp(digamma(x)), rtol=2.5e-3)
