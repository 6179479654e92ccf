"""Dropping the arcs that no good path uses."""

import numpy as np

from lmadapt_rescore.arrays import Floats
from lmadapt_rescore.lattices.batch import LatticeBatch
from lmadapt_rescore.lattices.lattice import Lattice

_ROUNDING = 1e-6


def pruned(batch: LatticeBatch, costs: Floats, beam: float) -> list[Lattice]:
    """Each lattice with just the arcs on paths within `beam` of its best."""
    before, after = batch.forward(costs), batch.backward(costs)
    with np.errstate(invalid="ignore"):
        excess = (before - after[batch.starts][batch.state_owners])[batch.sources] + costs + after[batch.targets]
    kept = np.isfinite(excess) & (excess <= beam + _ROUNDING)
    used = np.zeros(batch.states, bool)
    used[batch.sources[kept]] = used[batch.targets[kept]] = used[batch.starts] = used[batch.ends] = True
    counts = np.cumsum(used, dtype=np.int32)
    lattices = []
    for lattice, start, flags in zip(batch.lattices, batch.starts.tolist(), batch.split(kept), strict=True):
        arcs, numbers = np.flatnonzero(flags), counts[start : start + lattice.states] - counts[start]
        sources, targets = numbers[lattice.sources[arcs]], numbers[lattice.targets[arcs]]
        lattices.append(lattice.rewired(arcs, int(numbers[-1]) + 1, sources, targets))
    return lattices
