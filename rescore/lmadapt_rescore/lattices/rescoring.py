"""Rescoring lattices: each one's context, then its expansion, then the words to output."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from lmadapt_rescore.arrays import Floats, Ints, offsets_of, spans
from lmadapt_rescore.command import progress
from lmadapt_rescore.formats.data_directory import Recordings
from lmadapt_rescore.lattices.batch import LatticeBatch
from lmadapt_rescore.lattices.collection import Lattices
from lmadapt_rescore.lattices.expansion import Expansion, expand, log_linear
from lmadapt_rescore.lattices.lattice import Lattice
from lmadapt_rescore.lattices.limits import Pruning
from lmadapt_rescore.lattices.paths import Paths, best_paths, nbest_paths
from lmadapt_rescore.lattices.timing import TimedWords, timed_words
from lmadapt_rescore.mixtures.ensemble import Ensemble, LanguageModel
from lmadapt_rescore.mixtures.mixer import Mixer
from lmadapt_rescore.nbest.decisions import lowest_risk
from lmadapt_rescore.scoring.scorer import States, take_states
from lmadapt_rescore.spool import Spool
from lmadapt_rescore.tuning.weights import Weights

_BATCH_ARCS = 100_000
_MIN_ARCS = 100  # what a smaller lattice counts as, which bounds the lattices in a batch
_RISK_HYPOTHESES = 100


@dataclass
class RescoredLattices:
    """Iterating gives the new lattices in the input's order. Words are ids in the input's symbols."""

    inputs: Lattices
    best: list[Ints]
    times: dict[str, TimedWords] = field(default_factory=dict)  # by key, if they were asked for
    _spool: Spool[Lattice] = field(default_factory=Spool)
    _places: dict[int, int] = field(default_factory=dict)

    @property
    def first_pass(self) -> list[Ints]:
        return self.inputs.first_pass

    def __iter__(self) -> Iterator[Lattice]:
        for index in range(len(self.inputs)):
            yield replace(self._spool[self._places[index]], alignments=self.inputs[index].alignments)

    def add(self, index: int, lattice: Lattice, words: Ints, times: TimedWords | None) -> None:
        self._places[index] = len(self._spool)
        self._spool.append(replace(lattice, alignments=lattice.alignments[:0]))  # they are the input's
        self.best[index] = words
        if times:
            self.times[lattice.key] = times

    def records(self) -> Iterator[Sequence[NDArray[Any]]]:
        """Each utterance's results, for a job to store."""
        for index, key in enumerate(self.inputs.keys):
            _, *columns = vars(self._spool[self._places[index]]).values()
            yield [self.best[index], *map(np.asarray, columns), *self.times.get(key, ())]

    @classmethod
    def from_records(cls, inputs: Lattices, records: Iterable[tuple[int, Sequence[NDArray[Any]]]]) -> Self:
        whole, arc_columns = cls(inputs, list(inputs.first_pass)), len(fields(Lattice)) - 2
        for index, (words, states, *rest) in records:
            times = TimedWords(*rest[arc_columns:]) if rest[arc_columns:] else None
            whole.add(index, Lattice(inputs.keys[index], int(states), *rest[:arc_columns]), words, times)
        return whole


def choose_paths(batch: LatticeBatch, costs: Floats, mbr: bool = False) -> Paths:
    """Each lattice's path of lowest cost or, among its best word sequences, of lowest risk."""
    if not mbr:
        return best_paths(batch, costs)
    paths = nbest_paths(batch, costs, _RISK_HYPOTHESES)
    totals, firsts = paths.sums(costs), offsets_of(paths.counts)
    lists = zip(firsts, paths.nbest_lists(np.zeros_like(totals)), strict=False)
    chosen = [first + lowest_risk(one, totals[first : first + len(one)]) for first, one in lists if len(one)]
    return paths.take(np.array(chosen, int))


class Part(NamedTuple):
    indices: list[int]
    lattices: list[Lattice]
    starts: States


def parts(lattices: Lattices, utterances: Ints, starts: States) -> Iterator[Part]:
    """Lattices of like depth end together, so every level of their batch is a large product."""
    order = np.argsort(-lattices.depths[utterances], kind="stable")
    for span in spans(lattices.sizes[utterances][order].clip(_MIN_ARCS), _BATCH_ARCS):
        indices = utterances[order[span]].tolist()
        yield Part(indices, [lattices[index] for index in indices], take_states(starts, order[span]))


def expander(
    ensemble: Ensemble, lattices: Lattices, weights: Weights, pruning: Pruning
) -> Callable[[list[Lattice], States], list[Expansion]]:
    """A function that rescores some of the lattices, given the state that each begins in."""
    if weights.mixture:
        mix = Mixer(weights.mixture, ensemble, lattices.old_ngram).arc_mix(weights.nn_weight)
    else:
        mix = log_linear(weights.nn_weight, ensemble.model_ids[0])

    def expand_all(members: list[Lattice], starts: States) -> list[Expansion]:
        batch = LatticeBatch(members)
        models = [lattices.old_lm.arc_model(batch), *ensemble.arc_models(batch, starts)]
        return expand(batch, batch.costs(weights.lm_weight, weights.word_penalty), models, mix, pruning)

    return expand_all


def rescore_lattices(
    model: LanguageModel | Sequence[LanguageModel],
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
    ensemble = Ensemble(model, lattices.symbols, lattices.first_pass, lattices.source.name, ignored)
    expand_all = expander(ensemble, lattices, weights, pruning)
    rescored = RescoredLattices(lattices, list(lattices.first_pass))

    def rescore(part: Part) -> list[tuple[int, Lattice, Ints, TimedWords | None]]:
        expansions = expand_all(part.lattices, part.starts)
        batch = LatticeBatch([expansion.lattice for expansion in expansions])
        costs = batch.costs(weights.lm_weight, weights.word_penalty)
        chosen = choose_paths(batch, costs, mbr)
        times = timed_words(chosen, costs) if timed else [None] * len(batch)
        return list(zip(part.indices, batch.lattices, chosen.lattice_words(), times, strict=True))

    with progress("rescoring", len(lattices), "lattices") as advance:
        for utterances, starts in ensemble.rounds(lattices.keys, rescored.best, recordings, context):
            for results in ensemble.map(rescore, parts(lattices, utterances, starts)):
                for result in results:
                    rescored.add(*result)
                advance(len(results))
    return rescored
