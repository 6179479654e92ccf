import numpy as np
import pytest
import tensorflow as tf

from keras_lmadapt import Corpus, Evaluator, LanguageModel
from keras_lmadapt.training.cache_fitting import fit_cache
from lmadapt_rescore.repeats import Repeats, histories_of
from tests.planted import planted_text, random_cache, random_model


@pytest.fixture
def read(planted, tmp_path):
    def corpus(text):
        (tmp_path / "text").write_text(text)
        return Corpus.read(tmp_path / "text", planted.vocabulary)

    return corpus


@pytest.fixture(scope="module")
def evaluator(planted):
    return Evaluator(random_model(planted, "none").network, random_cache(planted))


def costs_of(evaluator, corpus):
    return np.concatenate([log_z - scores for _, scores, log_z in evaluator.token_scores(corpus)])


def unigram_network(counts):
    network = LanguageModel(len(counts), 4)
    network.output_table.vectors.assign(np.zeros((len(counts), 4)))
    network.output_table.bias.assign(np.log(counts / counts.sum()))
    return network


def test_the_layer_equals_its_equation(planted, read):
    cache, text = random_cache(planted), read(planted_text(1, sentences=30))
    spans = text.spans(two_sided=True).repeat(np.diff(text.sentence_offsets), axis=0)
    seen = Repeats(text.tokens).evidence(spans, histories_of(text.tokens), text.tokens)
    traits, size = cache.traits.numpy(), seen.sizes[:, -1:]

    def network(layers, *features):
        first, first_bias, second, second_bias = layers.get_weights()
        return np.tanh(np.hstack(features) @ first + first_bias) @ second + second_bias

    expected = size * ((planted.counts + 0.5) / (planted.counts + 0.5).sum())[seen.words, None]
    amounts = np.log1p(seen.word_counts), np.log1p(expected), np.log1p(seen.sizes) / 4 - 1
    boosts = np.exp(network(cache.boosting, traits[seen.words], *amounts) * size / (size + 10))
    amounts = np.log1p(seen.history_counts), np.log1p(size) / 4 - 1
    odds = np.exp(network(cache.gating, *traits[seen.histories.T], *amounts) - 3) * (seen.history_counts > 0)
    gates = np.hstack([np.ones_like(size), odds]) / (1 + odds.sum(axis=1, keepdims=True))
    parts = np.hstack([boosts * 0.01, seen.ngram_counts / seen.history_counts.clip(1)])
    mixed = cache.mix(np.float32(np.log(0.01)), *cache(seen))
    np.testing.assert_allclose(np.exp(mixed), (gates * parts).sum(axis=1), rtol=1e-4)


def test_probabilities_add_up_to_one_and_no_word_is_seen_early(planted, evaluator, read):
    """Each document has another word, or none, at the same place."""
    words = ["", *planted.vocabulary.words[1:]]
    start = "the sea1 of sea2\nthe sea1 and law3\nof the sea1"
    documents = (f"{start} {word} sea2 it\n" if word else f"{start}\nsea2 it\n" for word in words)
    costs = costs_of(evaluator, read("\n".join(documents))).reshape(len(words), -1)
    assert np.exp(-costs[:, 13]).sum() == pytest.approx(1, abs=1e-4)
    assert np.ptp(costs[:, :13], axis=0).max() < 1e-5 < np.ptp(costs[:, 14])


def test_a_documents_first_sentence_gets_the_lstms_own_costs(planted, evaluator, read):
    text = read(planted_text(6, sentences=1))
    plain = costs_of(Evaluator(random_model(planted, "none").network), text)
    np.testing.assert_allclose(costs_of(evaluator, text), plain, atol=1e-5)


def test_it_learns_that_words_recur_but_little_from_a_line_or_two(planted, read):
    """The network is the unigram model, so it knows nothing of the document's topic."""
    network = unigram_network(planted.counts + 0.5)
    unseen = read(planted_text(10, seed=2, sentences=40))
    plain = Evaluator(network).evaluate(unseen).perplexity
    for sentences, least, most in (300, 0.4, 0.75), (2, 0.8, 1.02):
        cache = fit_cache(network, planted, read(planted_text(max(sentences // 30, 1), 1, min(sentences, 30))))
        result = Evaluator(network, cache).evaluate(unseen)
        assert least < result.perplexity / plain < most and abs(result.log_partition_mean) < 0.15


@pytest.mark.parametrize("seed", range(2))
def test_boosts_stay_normalised_where_the_lstm_all_but_rules_out_words_that_recur(tmp_path, seed):
    rng = np.random.default_rng(seed)

    def corpus(sentences, vocabulary=None):
        """Each sentence has a rare word, which is at times the last sentence's."""
        rare = rng.integers(1000, size=sentences)[np.cumsum(rng.random(sentences) > 0.1) - 1]
        lines = (" ".join([*map("w{}".format, rng.integers(20, size=14)), f"rare{word}\n"]) for word in rare)
        (tmp_path / "text").write_text("".join(lines))
        return Corpus.read(tmp_path / "text", vocabulary)

    train = corpus(5000)
    valid, unseen = corpus(100, train.vocabulary), corpus(100, train.vocabulary)
    network = unigram_network(np.where(train.counts < 500, 1e-4, train.counts))
    result = Evaluator(network, fit_cache(network, train, valid, seed)).evaluate(unseen)
    assert result.perplexity < Evaluator(network).evaluate(unseen).perplexity and abs(result.log_partition_mean) < 0.1


def test_gradients_stay_finite_for_words_that_the_lstm_all_but_rules_out(planted, read):
    cache, text = random_cache(planted), read(planted_text(1))
    spans = text.spans().repeat(np.diff(text.sentence_offsets), axis=0)
    evidence = Repeats(text.tokens).evidence(spans, histories_of(text.tokens), text.tokens)
    with tf.GradientTape() as tape:
        scores = [cache.mix(np.float32(score), *cache(evidence)) for score in (-25, -69, -200)]
    assert all(np.isfinite(gradient).all() for gradient in tape.gradient(scores, cache.trainable_variables))


def test_reversing_a_corpus(read):
    backward = read("the sea1\nof\n\nto a law2\n").reversed()
    expected = read("law2 a to\n\nof\nsea1 the\n")
    for name in ("tokens", "sentence_offsets", "document_offsets"):
        np.testing.assert_array_equal(getattr(backward, name), getattr(expected, name))
