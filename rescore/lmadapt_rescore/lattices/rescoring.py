"""Rescoring lattices: each one's context, then its expansion, then the words to output."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

import numpy as np

from lmadapt_rescore.arrays import Floats, Ints, offsets_of, spans
from lmadapt_rescore.command import progress
from lmadapt_rescore.formats.data_directory import Recordings
from lmadapt_rescore.lattices.batch import LatticeBatch
from lmadapt_rescore.lattices.collection import Lattices
from lmadapt_rescore.lattices.expansion import expand, log_linear
from lmadapt_rescore.lattices.lattice import Lattice
from lmadapt_rescore.lattices.limits import Pruning
from lmadapt_rescore.lattices.models import NeuralArcs
from lmadapt_rescore.lattices.paths import Paths, best_paths, nbest_paths
from lmadapt_rescore.lattices.timing import TimedWords, timed_words
from lmadapt_rescore.nbest.decisions import lowest_risk
from lmadapt_rescore.scoring.coverage import match_words
from lmadapt_rescore.scoring.model import ExportedModel
from lmadapt_rescore.scoring.rounds import rounds
from lmadapt_rescore.scoring.scorer import States, take_states
from lmadapt_rescore.spool import Spool
from lmadapt_rescore.tuning.weights import Weights

_BATCH_ARCS = 100_000
_MIN_ARCS = 100  # what a smaller lattice counts as, which bounds the lattices in a batch
_RISK_HYPOTHESES = 100


@dataclass
class RescoredLattices:
    """Iterating gives the new lattices in the input's order. Words are ids in the input's symbols."""

    best: list[Ints]
    unknown_rate: float
    times: dict[str, TimedWords] = field(default_factory=dict)  # by key, if they were asked for
    _spool: Spool[Lattice] = field(default_factory=Spool)
    _places: dict[int, int] = field(default_factory=dict)

    def __iter__(self) -> Iterator[Lattice]:
        return (self._spool[self._places[index]] for index in range(len(self.best)))

    def add(self, index: int, lattice: Lattice, words: Ints, times: TimedWords | None) -> None:
        self._places[index] = len(self._spool)
        self._spool.append(lattice)
        self.best[index] = words
        if times:
            self.times[lattice.key] = times


def choose_paths(batch: LatticeBatch, costs: Floats, mbr: bool = False) -> Paths:
    """Each lattice's path of lowest cost or, among its best word sequences, of lowest risk."""
    if not mbr:
        return best_paths(batch, costs)
    paths = nbest_paths(batch, costs, _RISK_HYPOTHESES)
    totals, firsts = paths.sums(costs), offsets_of(paths.counts)
    lists = zip(firsts, paths.nbest_lists(np.zeros_like(totals)), strict=False)
    chosen = [first + lowest_risk(one, totals[first : first + len(one)]) for first, one in lists if len(one)]
    return paths.take(np.array(chosen, int))


def rescore_lattices(
    model: ExportedModel,
    lattices: Lattices,
    recordings: Recordings | None,
    weights: Weights,
    pruning: Pruning,
    context: str = "first-pass",
    ignored: Collection[str] = (),
    mbr: bool = False,
    timed: bool = False,
) -> RescoredLattices:
    """As `rescore_lists`. With `timed`, the chosen words also get times and confidences."""
    coverage = match_words(model.vocabulary, lattices.symbols, lattices.first_pass, lattices.source.name, ignored)
    model_ids = coverage.model_ids
    mix = log_linear(weights.nn_weight, model_ids)
    rescored = RescoredLattices(list(lattices.first_pass), coverage.unknown_rate)

    def work(utterances: Ints, starts: States) -> Iterator[tuple[list[int], list[Lattice], States]]:
        # Lattices of like depth end together, so every level of their batch is a large product.
        order = np.argsort(-lattices.depths[utterances], kind="stable")
        for span in spans(lattices.sizes[utterances][order].clip(_MIN_ARCS), _BATCH_ARCS):
            indices = utterances[order[span]].tolist()
            yield indices, [lattices[index] for index in indices], take_states(starts, order[span])

    def rescore(item: tuple[list[int], list[Lattice], States]) -> list[tuple[int, Lattice, Ints, TimedWords | None]]:
        indices, members, starts = item
        batch = LatticeBatch(members)
        models = [lattices.old_lm.arc_model(batch), NeuralArcs(batch, model.scorer, model_ids, starts)]
        expansions = expand(batch, batch.costs(weights.lm_weight, weights.word_penalty), models, mix, pruning)
        batch = LatticeBatch([expansion.lattice for expansion in expansions])
        costs = batch.costs(weights.lm_weight, weights.word_penalty)
        chosen = choose_paths(batch, costs, mbr)
        times = timed_words(chosen, costs) if timed else [None] * len(batch)
        return list(zip(indices, batch.lattices, chosen.lattice_words(), times, strict=True))

    schedule = rounds(model, lattices.keys, lambda index: model_ids[rescored.best[index]], recordings, context, ignored)
    with progress("rescoring", len(lattices), "lattices") as advance:
        for utterances, starts in schedule:
            for results in model.map(rescore, work(utterances, starts)):
                for result in results:
                    rescored.add(*result)
                advance(len(results))
    return rescored
