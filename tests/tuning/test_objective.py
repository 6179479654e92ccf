"""Tuning on a simulated recogniser, whose speaker draws words from a known mix of unigram LMs."""

from dataclasses import replace

import numpy as np
import pytest

from lmadapt_rescore.lattices.batch import LatticeBatch
from lmadapt_rescore.tuning.classes import count_classes, tree_classes
from lmadapt_rescore.tuning.criterion import Criterion
from lmadapt_rescore.tuning.evidence import Evidence
from lmadapt_rescore.tuning.objective import Surface, fit, shares_of, theta_of
from tests.lattices.support import make_lattice

WORDS, SLOTS, RIVALS = 40, 6, 4
LMS = np.random.default_rng(0).dirichlet(np.full(WORDS, 0.1), 3) + 1e-4
EVEN = np.array([[0.5]])
pytestmark = pytest.mark.filterwarnings("error")


def simulate(shares, lms=LMS[:2], utterances=400, transcribed=0):
    """`shares` are [histories, LMs]. Each slot has the spoken word and some rivals, with noisy acoustic costs."""
    rng = np.random.default_rng(1)
    shape = (utterances, SLOTS, RIVALS)
    histories = rng.integers(len(shares), size=shape[:2])
    words = rng.integers(WORDS, size=shape)
    thresholds = np.cumsum(np.array(shares) @ LMS[: len(shares[0])], axis=1)[histories]
    words[..., 0] = (thresholds < rng.random((*shape[:2], 1)) * thresholds[..., -1:]).sum(axis=2)
    acoustic = -2 * rng.normal(2 * (np.arange(RIVALS) == 0), 1, shape)
    arcs = [(slot, slot + 1, 1, 0, 0, []) for slot in range(SLOTS) for _ in range(RIVALS)]
    batch = LatticeBatch([make_lattice("u", arcs, [(SLOTS, 0, 0, [])])] * utterances)

    def column(values):
        return batch.column(np.append(row, 0) for row in np.broadcast_to(values, shape))

    known = np.arange(utterances) < transcribed
    errors = column((words != words[..., :1]) * known[:, None, None]).astype(float)
    tokens = np.flatnonzero(batch.words)
    lm_costs = -np.log(np.array(lms)[:, column(words)[tokens]])
    return Evidence(
        batch, column(acoustic), batch.words, tokens, lm_costs, column(histories[..., None])[tokens], errors, known
    )


def word_errors(evidence, theta, mix="linear"):
    costs = Surface(evidence, mix).costs(theta)[0][evidence.token_arcs].reshape(-1, RIVALS)
    return evidence.errors[evidence.token_arcs][costs.argmin(axis=1) + RIVALS * np.arange(len(costs))].sum()


@pytest.mark.parametrize(("mix", "classes"), [("linear", 1), ("linear", 3), ("log-linear", 1)])
@pytest.mark.parametrize("norms", [(2, 2), (1, 3)])
def test_gradients_equal_finite_differences(mix, classes, norms):
    evidence = simulate([[0.2, 0.3, 0.5]] * classes, LMS, utterances=12, transcribed=4)
    surface = Surface(evidence, mix, evidence.previous_words if classes > 1 else None)
    theta, start = np.random.default_rng(0).uniform(0.1, 0.9, (2, classes, 2))
    criterion = Criterion(False, 0.7, 0.4, *norms)
    steps = 1e-5 * np.eye(theta.size).reshape(-1, *theta.shape)
    for measure in (
        surface.audio_cost,
        surface.entropy,
        surface.risk,
        lambda at: surface.objective(at, start, criterion),
    ):
        expected = [(measure(theta + step)[0] - measure(theta - step)[0]) / 2e-5 for step in steps]
        np.testing.assert_allclose(measure(theta)[1].ravel(), expected, atol=1e-4)


def test_the_objective_is_the_formula():
    surface = Surface(simulate([[0.3, 0.7]], utterances=20), "linear")
    entropy, slope = surface.entropy(np.array([[0.1]]))
    value = surface.objective(np.array([[0.1]]), EVEN, Criterion(slope_weight=2, distance_weight=3))[0]
    assert value == pytest.approx(entropy + 2 * abs(slope.item()) + 3 * 0.4, abs=2e-3)


def test_shares_and_parameters_convert_both_ways():
    shares = np.random.default_rng(0).dirichlet(np.full(5, 3), 4)
    np.testing.assert_allclose(shares_of(theta_of(shares)), shares)


@pytest.mark.parametrize("shares", [[0.2, 0.8], [0.7, 0.3], [0.5, 0.1, 0.4]])
def test_the_speakers_mix_is_found(shares):
    surface = Surface(simulate([shares], LMS[: len(shares)]), "linear")
    theta, _ = fit(surface, Criterion(), np.full((1, len(shares) - 1), 0.5))
    np.testing.assert_allclose(shares_of(theta)[0], shares, atol=0.06)


@pytest.mark.parametrize("mix", ["linear", "log-linear"])
@pytest.mark.parametrize("kind", ["uniform", "shuffled", "over-confident"])
def test_a_useless_lm_does_no_harm(kind, mix):
    sharp = (LMS[0] * LMS[1]) ** 3
    useless = {"uniform": np.full(WORDS, 1 / WORDS), "shuffled": LMS[0][::-1], "over-confident": sharp / sharp.sum()}
    lms = [LMS[0], useless[kind]]
    theta, _ = fit(Surface(simulate([[1, 0]], lms), mix), Criterion(), EVEN)
    scored = simulate([[1, 0]], lms, utterances=4000, transcribed=4000)
    assert word_errors(scored, theta, mix) <= 1.03 * word_errors(scored, np.zeros((1, 1)), mix)


def test_the_published_form_is_trapped_where_the_default_is_not():
    surface = Surface(simulate([[1, 0]], [LMS[0], np.full(WORDS, 1 / WORDS)]), "linear")
    published, start = fit(surface, Criterion(published=True), EVEN)
    assert start == 0.5
    assert fit(surface, Criterion(), EVEN)[0] < 0.05 < 0.2 < published


def test_the_odds_of_the_first_pass_are_halved():
    evidence = simulate([[0.5, 0.5]], utterances=50)
    likeliest, start = (
        fit(Surface(replace(evidence, has_first_pass=flag), "linear"), Criterion(), EVEN)[1] for flag in (False, True)
    )
    assert start / (1 - start) == pytest.approx(2 * likeliest / (1 - likeliest))


def test_a_strong_pull_keeps_the_given_start():
    surface = Surface(simulate([[0.2, 0.8]], utterances=50), "linear")
    assert fit(surface, Criterion(distance_weight=100, start=(0.7, 0.3)), EVEN)[0] == pytest.approx(0.3, abs=1e-3)


def test_transcripts_count_for_more_as_they_grow():
    misled = Criterion(start=(0.02, 0.98))
    evidence = [simulate([[0.9, 0.1]], transcribed=count) for count in (0, 1, 300)]
    none, some, many = (fit(Surface(part, "linear"), misled, EVEN)[0].item() for part in evidence)
    assert none >= some > 0.8
    assert many < 0.3


def test_count_classes():
    counts = np.array([0, 1, 50, 51])
    assert count_classes(counts, 2).tolist() == [0, 1, 1, 1]
    assert count_classes(counts, 3).tolist() == [0, 1, 1, 2]


def test_the_tree_finds_planted_classes_and_each_gets_its_own_shares():
    counts = np.arange(30) * 3
    planted = (counts > 31).astype(int)
    planted[20] = 0
    evidence = simulate(np.array([[0.9, 0.1], [0.2, 0.8]])[planted], utterances=1000)
    surface = Surface(evidence, "linear")
    theta, _ = fit(surface, Criterion(), EVEN)
    classes = tree_classes(surface, theta, evidence.previous_words, counts)
    surface = Surface(evidence, "linear", classes[evidence.previous_words])
    theta, _ = fit(surface, Criterion(), theta.repeat(classes.max() + 1, axis=0))
    assert classes.max() == 2
    np.testing.assert_allclose(theta[classes, 0], np.array([0.1, 0.8])[planted], atol=0.08)


def test_the_tree_finds_nothing_in_noise():
    evidence = simulate([[0.5, 0.5]] * 30, utterances=1000)
    assert not tree_classes(Surface(evidence, "linear"), EVEN, evidence.previous_words, np.arange(30) * 3).any()
