"""Random lattices, brute force over their paths, and a scorer that is only a table."""

import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lmadapt_rescore.arrays import offsets_of
from lmadapt_rescore.lattices.lattice import Lattice
from lmadapt_rescore.scoring.scorer import Scorer

SOTU = Path(__file__).parent / "sotu"
WORDS = ["<eps>", "a", "b", "c", "[noise]"]


def make_lattice(key, arcs, finals):
    """Arcs are (source, target, word, graph, acoustic, ids) and finals (state, graph, acoustic, ids)."""
    end = 1 + max([0, *(state for arc in arcs for state in arc[:2]), *(final[0] for final in finals)])
    *columns, ids = zip(*arcs, *((state, end, 0, *rest) for state, *rest in finals), strict=True)
    columns = map(np.array, columns, [np.int32] * 3 + [np.float32] * 2, strict=True)
    frames = np.array([len(row) for row in ids], np.int32)
    alignments = np.array([id_ for row in ids for id_ in row], np.int32)
    return Lattice(key, end + 1, *columns, frames, offsets_of(frames)[:-1], alignments)


def random_lattice(seed):
    """It has epsilons, several finals, repeated word sequences, dead ends, and states in no useful order."""
    rng = np.random.default_rng(seed)
    size = rng.integers(2, 9)
    names = [0, *(1 + rng.permutation(size - 1)).tolist()]

    def weight():
        return rng.uniform(0, 4), rng.uniform(-10, 30), rng.integers(1, 99, rng.integers(4)).tolist()

    pairs = [sorted(rng.choice(size, 2, replace=False)) for _ in range(rng.integers(1, 3 * size))]
    pairs += [(0, 1), (1, size - 1)][: size - 1]
    arcs = [(names[source], names[target], rng.integers(len(WORDS)), *weight()) for source, target in pairs]
    finals = [(name, *weight()) for name in names if name == names[-1] or rng.random() < 0.25]
    return make_lattice(f"utt-{seed}", arcs, finals)


class Route(NamedTuple):
    words: tuple
    ids: tuple
    graph: float
    acoustic: float
    arcs: tuple

    @property
    def cost(self):
        return self.graph + self.acoustic / 10


def routes(lattice):
    """Every path, best first."""
    found, stack = [], [(0, ())]
    while stack:
        state, arcs = stack.pop()
        if state == lattice.end:
            found.append(arcs)
        stack += [(lattice.targets[arc], (*arcs, arc)) for arc in np.flatnonzero(lattice.sources == state)]
    ids = [
        lattice.alignments[start : start + length].tolist()
        for start, length in zip(lattice.alignment_starts, lattice.alignment_lengths, strict=True)
    ]
    found = [
        Route(
            tuple(int(lattice.words[arc]) for arc in arcs if lattice.words[arc]),
            tuple(id_ for arc in arcs for id_ in ids[arc]),
            sum(float(lattice.graph[arc]) for arc in arcs),
            sum(float(lattice.acoustic[arc]) for arc in arcs),
            arcs,
        )
        for arcs in found
    ]
    return sorted(found, key=lambda route: route.cost)


def assert_same_routes(found, expected):
    found, expected = (sorted(side, key=lambda route: (*route[:2], route.acoustic)) for side in (found, expected))
    assert [route[:2] for route in found] == [route[:2] for route in expected]
    np.testing.assert_allclose([route[2:4] for route in found], [route[2:4] for route in expected], atol=2e-3)


class TableScorer(Scorer):
    """A word's cost depends on the last `memory` words, or on all, and on the number that its lattice starts with."""

    max_rows = 7

    def __init__(self, memory=None):
        self.table = np.random.default_rng(0).uniform(0, 6, (1009, 8)).astype(np.float32)
        self.modulus = 8**memory if memory else len(self.table)
        self.steps = 0

    def advance(self, states, rows, words):
        assert len(rows) <= self.max_rows
        self.steps += len(rows)
        return {"history": (states["history"][rows] * 8 + words) % self.modulus}

    def costs(self, states, rows, words):
        assert len(rows) <= self.max_rows
        return self.table[states["history"][rows], words]

    def sentence_cost(self, history, words):
        cost = 0.0
        for word in [*words, 0]:
            cost += float(self.table[history, word])
            history = (history * 8 + word) % self.modulus
        return cost


def table(path):
    return {key: fields for key, *fields in map(str.split, Path(path).read_text().splitlines())}


def run_kaldi(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done
