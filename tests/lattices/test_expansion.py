from dataclasses import replace

import numpy as np
import pytest

from lmadapt_rescore.lattices.batch import LatticeBatch
from lmadapt_rescore.lattices.expansion import expand, log_linear
from lmadapt_rescore.lattices.lattice import Lattice
from lmadapt_rescore.lattices.limits import Pruning
from lmadapt_rescore.lattices.models import NeuralArcs
from lmadapt_rescore.lattices.old_lm import OldLm
from lmadapt_rescore.ngram.reading import read_ngram
from lmadapt_rescore.symbols import SymbolTable
from lmadapt_rescore.vocabulary import SKIPPED
from tests.lattices.support import WORDS, TableScorer, assert_same_routes, make_lattice, random_lattice, routes

LATTICES = [*map(random_lattice, range(60)), Lattice.empty("empty"), *map(random_lattice, range(60, 120))]
MODEL_IDS = np.array([SKIPPED, 2, 3, 1, 4])
UNPRUNED = Pruning(beam=np.inf, max_ngram_order=0, max_active=10**6)
ARPA = """\\data\\
ngram 1=6
ngram 2=4
ngram 3=2
\\1-grams:
-99 <s> -0.3
-0.9 </s>
-0.5 a -0.2
-0.6 b -0.1
-0.8 c -0.4
-1.1 [noise]
\\2-grams:
-0.2 <s> a -0.1
-1.5 a b -0.3
-0.3 b a
-0.1 c </s>
\\3-grams:
-0.1 <s> a b
-1.9 a b a
\\end\\
"""


@pytest.fixture
def read_lm(tmp_path):
    def read(backoff="failure", text=ARPA):
        (tmp_path / "lm.arpa").write_text(text)
        (symbols := SymbolTable()).encode(WORDS)
        return read_ngram(tmp_path / "lm.arpa", symbols, backoff)

    return read


def rescore(lattices, ngram, scorer, weight, pruning, model_ids=MODEL_IDS):
    batch = LatticeBatch(lattices)
    neural = NeuralArcs(batch, scorer, model_ids, {"history": np.arange(len(batch)) % 8})
    models = [OldLm(ngram).arc_model(batch), neural]
    return expand(batch, batch.costs(10), models, log_linear(weight, model_ids), pruning)


def brute_force(index, ngram, scorer, weight):
    rescored = []
    for route in routes(LATTICES[index]):
        words = np.array(route.words, int)
        old = ngram.token_costs(words, np.array([len(words)])).sum() if ngram else route.graph
        new = scorer.sentence_cost(index % 8, MODEL_IDS[words])
        rescored.append(route._replace(graph=route.graph + weight * (new - old)))
    return sorted(rescored, key=lambda route: route.cost)


@pytest.mark.parametrize("backoff", ["failure", "epsilon", None])
@pytest.mark.parametrize(("memory", "order"), [(None, 0), (1, 2), (2, 3)])
def test_unpruned_rescoring_equals_brute_force(read_lm, backoff, memory, order):
    ngram, scorer = backoff and read_lm(backoff), TableScorer(memory)
    for index, found in enumerate(rescore(LATTICES, ngram, scorer, 0.7, replace(UNPRUNED, max_ngram_order=order))):
        assert_same_routes(routes(found.lattice), brute_force(index, ngram, scorer, 0.7))


def test_each_arc_reports_its_costs_and_previous_word(read_lm):
    scorer = TableScorer()
    for index, found in enumerate(rescore(LATTICES[:30], read_lm(), scorer, 0.7, replace(UNPRUNED))):
        for route in routes(found.lattice):
            arcs = np.array(route.arcs)
            expected = scorer.sentence_cost(index % 8, MODEL_IDS[list(route.words)])
            assert found.model_costs[arcs, 1].sum() == pytest.approx(expected, abs=1e-4)
            scored = arcs[(found.lattice.words[arcs] > 0) | (arcs == arcs[-1])]
            assert found.previous_words[scored].tolist() == [0, *route.words]


@pytest.mark.parametrize("limits", [{"beam": 0.0}, {"beam": 2.0}, {"max_active": 1}, {"max_arcs": 10}])
def test_pruning_leaves_true_paths_and_saves_steps(read_lm, limits):
    ngram, scorer, unpruned = read_lm(), TableScorer(), TableScorer()
    rescore(LATTICES, ngram, unpruned, 0.7, UNPRUNED)
    for index, found in enumerate(rescore(LATTICES, ngram, scorer, 0.7, replace(UNPRUNED, **limits))):
        kept, every = routes(found.lattice), brute_force(index, ngram, scorer, 0.7)
        assert bool(kept) == bool(every)
        assert len({arc for route in kept for arc in route.arcs}) == len(found.lattice) <= limits.get("max_arcs", 999)
        for route in kept:
            assert any(route[:2] == other[:2] and abs(route.cost - other.cost) < 1e-3 for other in every)
    assert scorer.steps < 0.7 * unpruned.steps


def test_merging_keeps_the_best_history_and_every_path(read_lm):
    ngram, scorer = read_lm(), TableScorer()
    for index, found in enumerate(rescore(LATTICES, ngram, scorer, 0.7, replace(UNPRUNED, max_ngram_order=1))):
        kept, every = routes(found.lattice), brute_force(index, ngram, scorer, 0.7)
        assert sorted(route[:2] for route in kept) == sorted(route[:2] for route in every)
        assert not kept or any(kept[0][:2] == other[:2] and abs(kept[0].cost - other.cost) < 1e-3 for other in every)


def test_weight_zero_gives_the_first_pass_whatever_the_models_say(read_lm):
    scorer = TableScorer()
    scorer.table[:, 2] = np.inf
    lacking = read_lm(text=ARPA.replace("-1.1 [noise]\n", "").replace("1=6", "1=5"))
    for lattice, found in zip(LATTICES, rescore(LATTICES, lacking, scorer, 0.0, Pruning(beam=0.5)), strict=True):
        assert [route[:4] for route in routes(found.lattice)[:1]] == [route[:4] for route in routes(lattice)[:1]]


def test_a_word_that_the_old_lm_lacks_is_not_made_cheap(read_lm):
    lacking = read_lm(text=ARPA.replace("-1.1 [noise]\n", "").replace("1=6", "1=5"))
    lattice = make_lattice("u", [(0, 1, 4, 9, 0, [])], [(1, 0, 0, [])])
    scorer = TableScorer()
    (found,) = rescore([lattice], lacking, scorer, 0.5, UNPRUNED)
    assert found.lattice.graph[0] == pytest.approx(9 + 0.5 * scorer.table[0, 4])


def test_a_skipped_word_keeps_its_cost_and_is_no_context(read_lm):
    lattice = make_lattice("u", [(0, 1, 4, 9, 0, []), (1, 2, 1, 0, 0, [])], [(2, 0, 0, [])])
    scorer = TableScorer()
    (found,) = rescore([lattice], read_lm(), scorer, 0.5, UNPRUNED, np.array([SKIPPED, 2, 3, 1, SKIPPED]))
    assert found.lattice.graph[0] == 9
    assert found.model_costs[:, 1].sum() == pytest.approx(scorer.sentence_cost(0, [2]))


def test_only_empty_lattices(read_lm):
    assert not len(rescore([Lattice.empty("u")], read_lm(), TableScorer(), 0.5, Pruning())[0].lattice)
