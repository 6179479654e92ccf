"""How much of a lattice is rescored. Nothing heavy is imported here, as `--help` shows the defaults."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Pruning:
    """Beams are in units of graph cost."""

    first_pass_beam: float = 7.0  # on the input's own costs, before any model runs
    beam: float = 5.0
    max_ngram_order: int = 4  # paths merge when their last `order − 1` words agree; 0: when all do
    max_active: int = 100  # new arcs of one lattice at one level
    max_arcs: int = 0  # of one new lattice; 0: no limit
