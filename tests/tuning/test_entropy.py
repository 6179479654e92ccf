import math

import numpy as np
import pytest

from lmadapt_rescore.lattices.batch import LatticeBatch
from lmadapt_rescore.lattices.lattice import Lattice
from lmadapt_rescore.nbest.lists import NBestList
from lmadapt_rescore.tuning.entropy import PathDistribution, batch_of_lists
from tests.lattices.support import make_lattice, random_lattice, routes

pytestmark = pytest.mark.filterwarnings("error")


def entropy_of(costs):
    log_probabilities = -np.array(costs) - np.logaddexp.reduce(-np.array(costs))
    return -np.exp(log_probabilities) @ log_probabilities


def test_entropy_and_totals_equal_enumeration_of_paths():
    lattices = [random_lattice(seed) for seed in range(200)]
    batch = LatticeBatch(lattices)
    paths = PathDistribution(batch, batch.costs(10))
    costs = [[route.cost for route in routes(lattice)] for lattice in lattices]
    np.testing.assert_allclose(paths.entropy()[0], list(map(entropy_of, costs)), atol=1e-9)
    np.testing.assert_allclose(paths.log_totals, [np.logaddexp.reduce(-np.array(row)) for row in costs], atol=1e-9)


@pytest.mark.parametrize("seed", range(10))
def test_derivatives_equal_finite_differences(seed):
    batch = LatticeBatch([random_lattice(3 * seed + offset) for offset in range(3)])
    costs, values = batch.costs(10), np.random.default_rng(seed).normal(size=len(batch.words))

    def measures(costs):
        paths = PathDistribution(batch, costs)
        return np.array([-paths.log_totals.sum(), paths.entropy()[0].sum(), paths.expectation(values)[0].sum()])

    expected = np.array([measures(costs + step) - measures(costs - step) for step in 1e-5 * np.eye(len(costs))]) / 2e-5
    paths = PathDistribution(batch, costs)
    np.testing.assert_allclose(
        [paths.posteriors, paths.entropy()[1], paths.expectation(values)[1]], expected.T, atol=1e-7
    )


@pytest.mark.parametrize("offset", [-3000, 0, 3000])
def test_a_2000_word_lattice_neither_underflows_nor_overflows(offset):
    arcs = [(state, state + 1, word, offset + word, 0, []) for state in range(2000) for word in (1, 2)]
    batch = LatticeBatch([make_lattice("long", arcs, [(2000, 0, 0, [])])])
    entropies, gradient = PathDistribution(batch, batch.costs(10)).entropy()
    second = 1 / (1 + math.e)
    assert entropies == pytest.approx(2000 * entropy_of([1, 2]))
    np.testing.assert_allclose(gradient[:-1], np.tile([1, -1], 2000) * second * (1 - second), atol=1e-6)


def test_a_lattice_with_no_path_has_no_entropy_and_costs_no_other():
    stranded = make_lattice("stranded", [(0, 1, 1, 0, 0, [])], [(2, 0, 0, [])])
    batch = LatticeBatch([Lattice.empty("empty"), stranded, random_lattice(1)])
    entropies, gradient = PathDistribution(batch, batch.costs(10)).entropy()
    assert entropies == pytest.approx([0, 0, entropy_of([route.cost for route in routes(batch.lattices[2])])])
    assert np.isfinite(gradient).all()


def test_nbest_lists():
    costs = [np.random.default_rng(size).uniform(900, 905, size) for size in (5, 0, 1, 40)]
    unused = np.zeros(0, int)
    batch = batch_of_lists([NBestList("u", unused, 0 * row, unused, 5 * row, row / 2, 0 * row) for row in costs])
    np.testing.assert_allclose(batch.costs(10), np.concatenate(costs))
    entropies = PathDistribution(batch, batch.costs(10)).entropy()[0]
    assert entropies == pytest.approx([entropy_of(row) for row in costs])
