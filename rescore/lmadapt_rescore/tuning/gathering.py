"""Scoring n-best lists or lattices once with every LM, to make the `Evidence` that tuning works on."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lmadapt_rescore.arrays import Bools, Ints, row_sums
from lmadapt_rescore.lattices.batch import LatticeBatch
from lmadapt_rescore.lattices.collection import Lattices
from lmadapt_rescore.lattices.expansion import Expansion
from lmadapt_rescore.lattices.lattice import Lattice
from lmadapt_rescore.lattices.limits import Pruning
from lmadapt_rescore.lattices.paths import nbest_paths
from lmadapt_rescore.lattices.rescoring import Part, expander, parts
from lmadapt_rescore.metrics import References, as_strings
from lmadapt_rescore.mixtures.ensemble import Ensemble
from lmadapt_rescore.mixtures.mixer import Mixer
from lmadapt_rescore.nbest.collection import NBestLists
from lmadapt_rescore.nbest.scoring import list_token_costs
from lmadapt_rescore.scoring.scorer import States, take_states
from lmadapt_rescore.symbols import EPSILON
from lmadapt_rescore.tuning.entropy import batch_of_lists
from lmadapt_rescore.tuning.evidence import Evidence
from lmadapt_rescore.tuning.weights import Weights

Rounds = Iterable[tuple[Ints, States]]

# Each is some hours of speech. More would take memory and time, and change no weight.
_MAX_LIST_COSTS = 8_000_000  # tokens times LMs
_MAX_LATTICE_ARCS = 500_000
_DISTINCT_PATHS = 100


def _sampled(rounds: Rounds, sizes: Ints, budget: int, preferred: Bools) -> Iterator[tuple[Ints, States]]:
    """The rounds, keeping at random as many utterances as the budget allows."""
    order = np.lexsort((np.random.default_rng(0).random(len(sizes)), ~preferred))
    kept = np.empty(len(sizes), bool)
    kept[order] = np.cumsum(sizes[order]) - sizes[order] < budget
    for utterances, starts in rounds:
        rows = np.flatnonzero(kept[utterances])
        yield utterances[rows], take_states(starts, rows)


def list_evidence(
    ensemble: Ensemble, lists: NBestLists, rounds: Rounds, weights: Weights, references: References | None = None
) -> Evidence:
    """For the LMs and the mix of `weights.mixture`."""
    assert weights.mixture
    mixer = Mixer(weights.mixture, ensemble, lists.old_ngram)
    transcribed = np.array([bool(references and key in references) for key in lists.keys])
    members, indices = [], []
    columns: list[dict[str, NDArray[Any]]] = []
    sizes = lists.sizes * (lists.longest + 1) * len(weights.mixture.lms)
    for utterances, starts in _sampled(rounds, sizes, _MAX_LIST_COSTS, transcribed):
        for index, one, costs in list_token_costs(ensemble, lists, utterances, starts):
            lm_costs, old_costs, previous_words = mixer.list_tokens(one, costs)
            lengths = counts = one.lengths + 1
            fixed = one.acoustic / weights.lm_weight + one.graph + weights.word_penalty * one.lengths
            fixed = fixed - row_sums(old_costs, lengths)
            if weights.mixture.mix == "log-linear":
                lm_costs = np.array([row_sums(row, lengths) for row in lm_costs])
                counts, previous_words = np.ones_like(lengths), np.full_like(lengths, EPSILON)
            # The same words twice are one hypothesis, at the better cost.
            order = np.argsort(fixed, kind="stable")
            firsts = np.unique(np.array(as_strings(one.words, one.lengths), object)[order], return_index=True)[1]
            fixed[np.delete(order, firsts)] = np.inf
            errors = references.errors_in(one, lists.symbols) if references and transcribed[index] else 0 * lengths
            members.append(one)
            indices.append(index)
            by_arc = {"fixed_costs": fixed, "lengths": lengths, "counts": counts, "errors": errors.astype(float)}
            columns.append({**by_arc, "lm_costs": lm_costs, "previous_words": previous_words})
    joined = {name: np.concatenate([own[name] for own in columns], axis=-1) for name in columns[0]}
    counts = joined.pop("counts")
    return Evidence(
        batch=batch_of_lists(members),
        token_arcs=np.repeat(np.arange(len(counts)), counts),
        transcribed=transcribed[indices],
        has_first_pass=weights.mixture.has_first_pass,
        **joined,
    )


def lattice_evidence(
    ensemble: Ensemble, lattices: Lattices, rounds: Rounds, weights: Weights, pruning: Pruning
) -> Evidence:
    """As `list_evidence`, from the lattices that rescoring with these weights would write."""
    assert weights.mixture
    expand = expander(ensemble, lattices, weights, pruning)

    def score(part: Part) -> list[Expansion]:
        return expand(_unambiguous(part.lattices, weights), part.starts)

    expansions = []
    for utterances, starts in _sampled(rounds, lattices.sizes, _MAX_LATTICE_ARCS, np.ones(len(lattices), bool)):
        expansions += [one for done in ensemble.map(score, parts(lattices, utterances, starts)) for one in done]
    batch = LatticeBatch([expansion.lattice for expansion in expansions])
    costs, previous_words, changes = map(batch.column, list(zip(*expansions, strict=True))[1:])
    tokens = Mixer(weights.mixture, ensemble, lattices.old_ngram).arc_tokens(costs, previous_words, batch.words)
    fixed = batch.costs(weights.lm_weight, weights.word_penalty) - changes - tokens.old_costs
    lengths, arcs = ((batch.words != EPSILON) | batch.ending).astype(int), np.arange(len(fixed))
    untranscribed = np.zeros(len(fixed)), np.zeros(len(batch), bool)
    return Evidence(
        batch, fixed, lengths, arcs, tokens.lm_costs, previous_words, *untranscribed, weights.mixture.has_first_pass
    )


def _unambiguous(lattices: list[Lattice], weights: Weights) -> list[Lattice]:
    """Entropy is that of word sequences, so a lattice that may repeat one gives way to its best distinct paths."""

    def is_deterministic(lattice: Lattice) -> bool:
        inner = lattice.targets != lattice.end
        sources, words = lattice.sources[inner].astype(np.int64), lattice.words[inner]
        has_choice = np.bincount(lattice.sources)[sources] > 1
        return not has_choice[words == EPSILON].any() and np.diff(np.sort(sources << 32 | words)).all().item()

    doubtful = [lattice for lattice in lattices if not is_deterministic(lattice)]
    if not doubtful:
        return lattices
    batch = LatticeBatch(doubtful)
    paths = nbest_paths(batch, batch.costs(weights.lm_weight, weights.word_penalty), _DISTINCT_PATHS)
    replacements = {lattice.key: lattice for lattice in paths.lattices()}
    return [replacements.get(lattice.key, lattice) for lattice in lattices]
