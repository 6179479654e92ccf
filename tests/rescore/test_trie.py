"""The trie against one sentence at a time, with a scorer whose costs depend on the whole history."""

import numpy as np
import pytest

from lmadapt_rescore.scoring.context import empty_start
from lmadapt_rescore.scoring.model import ExportedModel
from lmadapt_rescore.scoring.scorer import Scorer
from lmadapt_rescore.scoring.trie import token_costs
from lmadapt_rescore.vocabulary import BOUNDARY, SKIPPED


def mixed(history, word):
    return (history * 31 + word + 7) % 1009


class HashScorer(Scorer):
    max_rows = 0

    def __init__(self, max_rows):
        self.max_rows, self.steps, self.widest = max_rows, 0, 0

    def advance(self, states, rows, words):
        self.steps += len(rows)
        return {"history": mixed(states["history"][rows], words)}

    def costs(self, states, rows, words):
        self.widest = max(self.widest, len(rows))
        return mixed(states["history"][rows], words).astype("f")


def one_at_a_time(history, words):
    for word in [*words, BOUNDARY]:
        yield 0 if word == SKIPPED else (history := mixed(history, word))


def costs_of(scorer, starts, rows, sentences):
    words, lengths = np.concatenate(sentences).astype("i"), np.array(list(map(len, sentences)))
    return token_costs(scorer, {"history": np.array(starts)}, np.array(rows), words, lengths).tolist()


@pytest.mark.parametrize("seed", range(30))
def test_any_order_and_batch_size(seed):
    rng = np.random.default_rng(seed)
    lengths = rng.choice([0, 1, 2, 3, 5, 8, 300], rng.integers(1, 60), p=[0.14] * 5 + [0.28, 0.02])
    sentences = [rng.choice([SKIPPED, 1, 2, 256, 70_000], length) for length in lengths]
    starts, rows = rng.integers(1000, size=4), rng.integers(4, size=len(sentences))
    scorer = HashScorer(int(rng.choice([1, 3, 16, 1000])))
    expected = [cost for row, words in zip(rows, sentences, strict=True) for cost in one_at_a_time(starts[row], words)]
    assert costs_of(scorer, starts, rows, sentences) == expected
    assert scorer.widest <= scorer.max_rows


def test_each_prefix_is_read_once():
    scorer = HashScorer(100)
    costs_of(scorer, [5], [0] * 5, [[1, 2, 3], [4], [1, 2], [1, SKIPPED, 2, 3], [1, 5]])
    assert scorer.steps == len(["1", "1 2", "1 2 3", "4", "1 5"])


@pytest.mark.parametrize("exact", [False, True])
def test_a_huge_list_under_a_small_budget_equals_one_at_a_time(exported_model, exact, monkeypatch):
    monkeypatch.setattr("lmadapt_rescore.scoring.word_inputs._CACHED_WORDS", 300)
    model = ExportedModel(exported_model, exact=exact)
    model.device.rows, model.device.exact_scores = 100, 32 * len(model.vocabulary)
    scorer, rng = model.scorer, np.random.default_rng(0)
    sentences = np.where(rng.random((1153, 38)) < 0.1, rng.integers(1, 3000, (1153, 38)), rng.integers(1, 3000, 38))

    def costs(rows):
        starts = empty_start(scorer), np.zeros(len(rows), int)
        return token_costs(scorer, *starts, rows.ravel(), np.full(len(rows), 38)).reshape(-1, 39).sum(axis=1)

    alone = [costs(sentences[[row]])[0] for row in range(0, 1153, 97)]
    np.testing.assert_allclose(costs(sentences)[::97], alone, atol=1e-4)


def test_threads_share_one_small_table_of_word_inputs(exported_model, monkeypatch):
    monkeypatch.setattr("lmadapt_rescore.scoring.word_inputs._CACHED_WORDS", 150)
    model = ExportedModel(exported_model, "cpu", threads=4)
    batches, starts = np.random.default_rng(0).integers(1, 3000, (40, 200)), empty_start(model.scorer)

    def costs(words):
        return token_costs(model.scorer, starts, np.zeros(20, int), words, np.full(20, 10))

    np.testing.assert_allclose(list(model.map(costs, batches)), list(map(costs, batches)), atol=1e-4)
