import numpy as np
import pytest

from keras_lmadapt import Corpus, Epoch, Layout, fit_topics
from keras_lmadapt.layers import TopicFeatures
from keras_lmadapt.topic_cache import TopicCache
from keras_lmadapt.topics import choose_topic_words, count_words, fit_lda
from tests.planted import FUNCTION_WORDS, TOPIC_WORDS, planted_text, random_model


def test_features_agree_with_scikit_learn(sotu):
    corpus, rng = Corpus.read(sotu / "train.txt.gz"), np.random.default_rng(0)
    counts = count_words(corpus, rng)
    words = choose_topic_words(counts, np.zeros(0, int))
    lda = fit_lda(counts[:, words], 50, rng)
    layer = TopicFeatures(len(corpus.vocabulary), len(words), 50, 200)
    layer.set_topics(words, lda.exp_dirichlet_component_)
    held_out = Corpus.read(sotu / "valid.txt.gz", corpus.vocabulary).tokens
    for size in (50, 200):
        windows = held_out[rng.integers(len(held_out) - size, size=(300, 1)) + np.arange(size)]
        expected = lda.transform([np.bincount(window, minlength=len(corpus.vocabulary))[words] for window in windows])
        assert np.abs(layer(windows).numpy() - expected).sum(axis=1).mean() < 0.06


def test_planted_topics_are_recovered(planted):
    layer = fit_topics(planted, topics=3, window=12)
    features = layer(np.array([planted.vocabulary.encode(words) for words in TOPIC_WORDS])).numpy()
    assert sorted(features.argmax(axis=1)) == [0, 1, 2]
    assert features.max(axis=1).min() > 0.9


def test_common_words_stop_words_and_padding_say_nothing(planted):
    layer, encode = fit_topics(planted, topics=3, stop_words=["SEA3"]), planted.vocabulary.encode
    for window in (encode([*FUNCTION_WORDS, "sea3", "unheard"]), np.zeros(5, "i")):
        np.testing.assert_allclose(layer(window[None]), 1 / 3, rtol=1e-6)
    among_others = layer(np.array([[0, 0, *encode(["law1"])], encode(["sea1", "sea2", "farm1"])]))[0]
    np.testing.assert_allclose(among_others, layer(encode(["law1"])[None])[0], atol=1e-6)


def test_text_without_documents_is_cut_into_runs_of_ten_sentences(tmp_path):
    (path := tmp_path / "text").write_text(planted_text(1, sentences=35))
    counts = count_words(Corpus.read(path), np.random.default_rng(0))
    assert sorted(counts.toarray()[:, 0]) == [5, 10, 10, 10]


@pytest.mark.parametrize("expected_windows", [3, 5000])
def test_cached_topics_equal_computed_ones(planted, expected_windows):
    topics, layout = random_model(planted).network.topic_features, Layout(16, restart_rate=0.05, resegment_rate=0.05)
    cache, stored = TopicCache(expected_windows, topics.window, topics.topics), []
    store = cache.store
    cache.store = lambda windows, vectors: (stored[-1].append(len(windows)), store(windows, vectors))[1]
    for seed in range(2):
        stored.append([])
        epoch = Epoch(planted, layout, seed)
        for (cached, *_), (computed, *_) in zip(epoch.dataset(topics, cache=cache), epoch.dataset(topics), strict=True):
            np.testing.assert_allclose(cached["topics"], computed["topics"], atol=1e-5)
    assert (sum(stored[1]) < 0.5 * sum(stored[0])) == (expected_windows == 5000)
