"""How much of a lattice is rescored. Nothing heavy is imported here, as `--help` shows the defaults."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Pruning:
    beam: float = 4.0  # in units of graph cost
    max_ngram_order: int = 4  # paths merge when their last `order − 1` words agree; 0: when all do
    max_active: int = 100  # new arcs of one lattice at one level
    max_arcs: int = 0  # of one new lattice; 0: no limit

    @property
    def first_pass_beam(self) -> float:
        """On the input's own costs, before any model runs. Rescoring seldom lifts a path from further down."""
        return self.beam + 2
