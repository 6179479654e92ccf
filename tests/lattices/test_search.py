from dataclasses import replace

import numpy as np
import pytest

from lmadapt_rescore.errors import InputError
from lmadapt_rescore.lattices import batch as batch_module
from lmadapt_rescore.lattices.batch import LatticeBatch, batches
from lmadapt_rescore.lattices.lattice import Lattice
from lmadapt_rescore.lattices.paths import nbest_paths
from lmadapt_rescore.lattices.pruning import pruned
from lmadapt_rescore.lattices.timing import check_word_times, timed_words
from tests.lattices.support import assert_same_routes, make_lattice, random_lattice, routes

NO_PATH = make_lattice("no-path", [(0, 1, 1, 1, 1, [1])], [(2, 0, 0, [])])
LATTICES = [Lattice.empty("empty"), *map(random_lattice, range(120)), NO_PATH, random_lattice(120)]


@pytest.fixture(scope="module")
def batch():
    return LatticeBatch(LATTICES)


def sausage(key, slots, cost=0.0):
    return make_lattice(
        key, [(s, s + 1, w, cost * w, 0, [1]) for s in range(slots) for w in (1, 2)], [(slots, 0, 0, [])]
    )


@pytest.mark.parametrize("count", [1, 2, 5, 1000])
def test_nbest_equals_enumeration(batch, count):
    paths = nbest_paths(batch, batch.costs(10), count)
    lists = paths.nbest_lists(paths.sums(batch.graph))
    for lattice, found, side_by_side in zip(LATTICES, lists, paths.lattices(), strict=True):
        distinct = {}
        for route in routes(lattice):
            distinct.setdefault(route.words, route)
        expected = list(distinct.values())[:count]
        assert [tuple(found.hypothesis(index)) for index in range(len(found))] == [route.words for route in expected]
        np.testing.assert_allclose(found.graph, [route.graph for route in expected], atol=1e-4)
        np.testing.assert_allclose(found.acoustic, [route.acoustic for route in expected], atol=1e-4)
        assert_same_routes(routes(side_by_side), expected)


def test_paths_that_differ_in_epsilons_are_one_hypothesis():
    arcs = [(0, 1, 1, 1, 0, []), (1, 2, 0, 1, 0, []), (2, 3, 2, 1, 0, []), (1, 3, 2, 5, 0, [])]
    batch = LatticeBatch([make_lattice("u", arcs, [(3, 0, 0, [])])])
    paths = nbest_paths(batch, batch.costs(10), 10)
    assert paths.words()[0].tolist() == [1, 2]
    assert paths.sums(batch.graph).tolist() == [3]


def test_nbest_of_exponentially_many_ties():
    batch = LatticeBatch([sausage("u", 200)])
    words, _ = nbest_paths(batch, batch.costs(10), 50).words()
    assert len(np.unique(words.reshape(50, 200), axis=0)) == 50


def test_a_batch_of_empty_lattices_has_no_paths():
    batch = LatticeBatch([Lattice.empty("u"), Lattice.empty("v")])
    for count in 1, 5:
        assert nbest_paths(batch, batch.costs(10), count).counts.tolist() == [0, 0]


def test_posteriors_equal_enumeration(batch):
    for lattice, found in zip(LATTICES, batch.split(batch.posteriors(batch.costs(10))), strict=True):
        expected, total = np.zeros(len(lattice)), 1e-300
        for route in routes(lattice):
            expected[list(route.arcs)] += np.exp(-route.cost)
            total += np.exp(-route.cost)
        np.testing.assert_allclose(found, expected / total, atol=1e-6)


def test_posteriors_of_a_long_lattice_do_not_underflow():
    batch = LatticeBatch([sausage("u", 2000, cost=2.0)])
    np.testing.assert_allclose(batch.posteriors(batch.costs(10))[batch.words == 1], 1 / (1 + np.exp(-2)))


@pytest.mark.parametrize("beam", [0, 2.5, np.inf])
def test_pruning_keeps_just_the_arcs_of_paths_in_the_beam(batch, beam):
    for lattice, found in zip(LATTICES, pruned(batch, batch.costs(10), beam), strict=True):
        every = routes(lattice)
        arcs = {arc for route in every if route.cost <= every[0].cost + beam for arc in route.arcs}
        assert len(found) == len(arcs)
        assert_same_routes(routes(found), [route for route in every if arcs.issuperset(route.arcs)])


def test_batches_keep_order_and_bound():
    groups = [batch.lattices for batch in batches(LATTICES, max_arcs=100)]
    assert [lattice.key for group in groups for lattice in group] == [lattice.key for lattice in LATTICES]
    assert all(sum(map(len, group[:-1])) < 100 for group in groups)


@pytest.mark.parametrize("back_to", [0, 1, 2])
def test_a_cycle_is_refused_by_name(back_to):
    arcs = [(0, 1, 1, 1, 1, []), (1, 2, 1, 1, 1, []), (2, back_to, 0, 1, 1, [])]
    with pytest.raises(InputError, match="'looping' has a cycle"):
        LatticeBatch([random_lattice(1), make_lattice("looping", arcs, [(2, 0, 0, [])]), random_lattice(2)])


def test_too_deep_a_lattice_is_refused_by_name(monkeypatch):
    monkeypatch.setattr(batch_module, "MAX_DEPTH", 50)
    with pytest.raises(InputError, match="'long' has a path of over 50 arcs"):
        LatticeBatch([random_lattice(1), sausage("long", 60)])


def test_confidence_adds_up_arcs_with_the_same_word_and_time():
    def arc(source, target, word, probability, frames):
        return source, target, word, -np.log(probability), 0, [1] * frames

    arcs = [arc(0, 1, 0, 1, 5), arc(1, 2, 1, 0.5, 10), arc(1, 3, 1, 0.3, 12), arc(1, 3, 2, 0.2, 12)]
    arcs += [arc(2, 4, 3, 1, 10), arc(3, 4, 3, 0.4, 8), arc(3, 4, 1, 0.6, 8)]
    lattice = make_lattice("u", arcs, [(4, 0, 0, [])])
    check_word_times(lattice)
    batch = LatticeBatch([lattice, Lattice.empty("v"), lattice])
    first, empty, last = timed_words(nbest_paths(batch, batch.costs(10), 1), batch.costs(10))
    for found in first, last:
        np.testing.assert_allclose(found, [[1, 3], [5, 15], [10, 10], [0.8, 0.7]], atol=1e-6)
    assert not len(empty.words)


def test_times_need_word_aligned_lattices():
    lattice = make_lattice("u", [(0, 1, 1, 0, 0, []), (1, 2, 2, 0, 0, [1, 1])], [(2, 0, 0, [])])
    with pytest.raises(InputError, match=r"'u' is not aligned.*lattice-align-words"):
        check_word_times(lattice)
    with pytest.raises(InputError, match="'u' has no times"):
        check_word_times(replace(lattice, frames=lattice.frames * 0))
