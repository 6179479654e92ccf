from itertools import pairwise

import numpy as np
import pytest

from lmadapt_rescore import repeats
from lmadapt_rescore.repeats import Repeats, distinct_predictions, histories_of


@pytest.mark.parametrize("seed", range(5))
def test_counts_equal_brute_force(seed, monkeypatch):
    monkeypatch.setattr(repeats, "REACHES", reaches := np.array([3, 10, 40]))
    rng = np.random.default_rng(seed)
    tokens = np.append(rng.integers(4, size=150), 0).astype(np.int32)
    padded = [0, 0, *tokens]
    before = [(last, earlier * (last != 0)) for earlier, last in pairwise(padded[:-1])]
    assert histories_of(tokens).tolist() == list(map(list, before))

    spans = np.sort(rng.integers(len(tokens) + 1, size=(60, 4)), axis=1)
    histories, words = rng.integers(5, size=(60, 2)), rng.integers(5, size=60)
    counted = Repeats(tokens)
    evidence = counted.evidence(spans, histories, words)
    for row, (floor, start, stop, ceiling) in enumerate(spans):
        for column, reach in enumerate(reaches):
            near = [at for at in range(floor, ceiling) if start - reach <= at < start or stop <= at < stop + reach]
            assert evidence.sizes[row, column] == len(near)
            assert evidence.word_counts[row, column] == sum(tokens[near] == words[row])
            all_counts = counted.all_word_counts(spans[row], 5)[2]
            assert all_counts[:, column].tolist() == np.bincount(tokens[near], minlength=5).tolist()
        for size in (1, 2):
            followers = [tokens[at] for at in near if before[at][:size] == tuple(histories[row, :size])]
            assert evidence.history_counts[row, size - 1] == len(followers)
            assert evidence.ngram_counts[row, size - 1] == followers.count(words[row])


def test_only_equal_predictions_are_merged():
    rows = np.random.default_rng(0).choice([0, 1, 1_999_999], size=(400, 4))
    firsts, places = distinct_predictions(rows[:, 0], rows[:, 1:3], rows[:, 3])
    assert (rows[firsts][places] == rows).all() and len(firsts) == len(np.unique(rows, axis=0))
