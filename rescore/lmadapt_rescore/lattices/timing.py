"""When the words of a path were said, and how sure the lattice is of each."""

from typing import NamedTuple

import numpy as np

from lmadapt_rescore.arrays import Floats, Ints, offsets_of, ranges, row_sums
from lmadapt_rescore.errors import InputError, quoted
from lmadapt_rescore.lattices.lattice import Lattice
from lmadapt_rescore.lattices.paths import Paths
from lmadapt_rescore.symbols import EPSILON

_TIME_BITS = 40


class TimedWords(NamedTuple):
    """Times are in frames from the start of the utterance."""

    words: Ints
    starts: Ints
    durations: Ints
    confidences: Floats


def check_word_times(lattice: Lattice) -> None:
    """Refuse a lattice whose arcs plainly do not last as long as their words."""
    durations = lattice.frames[lattice.words != EPSILON]
    if len(durations) and not lattice.frames.any():
        fault = "has no times; give lattices with alignments, or SLF with t= fields"
    elif len(lattice.alignments) and (not durations.all() or lattice.frames[lattice.targets == lattice.end].any()):
        fault = "is not aligned to word boundaries; pass it through Kaldi's lattice-align-words"
    else:
        return
    raise InputError(f"no CTM can be made: the lattice of {quoted(lattice.key)} {fault}")


def timed_words(chosen: Paths, costs: Floats) -> list[TimedWords]:
    """The words of each lattice's one chosen path.

    A word's confidence is the posterior of all arcs that have the same word at the moment when it is half said.
    """
    batch = chosen.batch
    frames = batch.column(lattice.frames for lattice in batch.lattices).astype(np.int64)
    starts = np.nan_to_num(batch.forward(frames.astype(np.float64)), posinf=0).astype(np.int64)[batch.sources]
    posteriors = batch.posteriors(costs)
    spoken = batch.words[chosen.arcs] != EPSILON
    arcs = chosen.arcs[spoken]

    moments = (batch.state_owners[batch.sources] << _TIME_BITS) + starts  # one time line for the whole batch
    middles = moments[arcs] + frames[arcs] // 2
    order = np.argsort(middles, kind="stable")
    firsts, lasts = np.searchsorted(middles[order], [moments, moments + frames])
    rivals, covered = np.repeat(np.arange(len(frames)), lasts - firsts), order[ranges(firsts, lasts - firsts)]
    agreeing = posteriors[rivals] * (batch.words[rivals] == batch.words[arcs][covered])
    confidences = np.bincount(covered, agreeing, len(arcs)).clip(posteriors[arcs], 1.0)

    cuts = offsets_of(row_sums(row_sums(spoken, chosen.lengths), chosen.counts))[1:-1]
    columns = (np.split(column, cuts) for column in (batch.words[arcs], starts[arcs], frames[arcs], confidences))
    return [TimedWords(*parts) for parts in zip(*columns, strict=True)]
