"""Classes of history, each with shares of its own. A history's class is that of its last word."""

import numpy as np

from lmadapt_rescore.arrays import Floats, Ints
from lmadapt_rescore.tuning.entropy import PathDistribution
from lmadapt_rescore.tuning.objective import Surface, shares_of

_COMMON = 50  # a word seen more often than this is in the third class
_THRESHOLDS = 2 ** np.arange(16) - 1
_MAX_LEAVES = 8
_MIN_LEAF_TOKENS = 100
_MIN_GAIN = 10.0  # in nats; about what chance gives the best of a few hundred questions, with room to spare


def count_classes(counts: Ints, number: int) -> Ints:
    """By word, from its count in in-domain text: 0 if unseen, 1 if seen and, with three classes, 2 if common."""
    return np.searchsorted([0, _COMMON][: number - 1], counts)


def tree_classes(surface: Surface, theta: Floats, previous_words: Ints, counts: Ints) -> Ints:
    """By word, the leaves of a decision tree; class 0 has the words that are in neither the text nor the output.

    It asks how common the word is in the text (`counts`) or in the recogniser's output, or whether it is one certain
    word. A question is worth what it would add to ln Z if each side took one Newton step from `theta`.
    """
    evidence = surface.evidence
    costs, slopes = surface.costs(theta)
    posteriors = PathDistribution(evidence.batch, costs).posteriors[evidence.token_arcs]
    slopes = (slopes - shares_of(theta) @ slopes)[1:]  # of a move towards each LM
    # For each word: its expected count as a history, then gradients, then curvatures (the Fisher information).
    rows = [posteriors, *(slopes * posteriors), *(slopes**2 * posteriors)]
    statistics = np.array([np.bincount(previous_words, row, len(counts)) for row in rows])
    heard = statistics[0].round()
    questions = [feature > threshold for feature in (counts, heard) for threshold in _THRESHOLDS]
    questions += [np.arange(len(counts)) == word for word in np.flatnonzero(heard >= _MIN_LEAF_TOKENS)]

    def worth(sums: Floats) -> Floats:
        gradients, curvatures = np.split(sums[1:], 2)
        gains = (gradients**2 / (2 * curvatures + 1e-9)).sum(axis=0)
        return np.where(sums[0] >= _MIN_LEAF_TOKENS, gains, -np.inf)

    classes = np.zeros(len(counts), np.int64)
    for new in range(1, _MAX_LEAVES):
        totals = np.array([np.bincount(classes, row, new) for row in statistics], float)
        best_gain, best_words = _MIN_GAIN, None
        for yes in questions:
            sums = np.array([np.bincount(classes[yes], row, new) for row in statistics[:, yes]], float)
            gains = worth(sums) + worth(totals - sums) - np.maximum(worth(totals), 0)
            if gains.max() > best_gain:
                best_gain, best_words = gains.max(), yes & (classes == gains.argmax())
        if best_words is None:
            break
        classes[best_words] = new
    return classes
