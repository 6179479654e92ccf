"""A recogniser's output with every LM's costs attached, so that trying a weight runs no model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lmadapt_rescore.arrays import Bools, Floats, Ints
from lmadapt_rescore.lattices.batch import LatticeBatch


@dataclass
class Evidence:
    """An arc's cost is its fixed cost plus the mixed LM cost of each of its tokens.

    In a lattice an arc has one token or none. In an n-best list an arc is a hypothesis, and its tokens are its words
    and `</s>`; for a log-linear mix they may be lumped into one.
    """

    batch: LatticeBatch
    fixed_costs: Floats  # by arc: all that is not an LM's, already scaled
    lengths: Ints  # by arc: its words, `</s>` included
    token_arcs: Ints
    lm_costs: Floats  # [LMs, tokens]
    previous_words: Ints  # by token; `EPSILON` at the start
    errors: Floats  # by arc: word errors, which add up along a path; 0 where there is no transcript
    transcribed: Bools  # by utterance
    has_first_pass: bool = False  # whether the first LM is the one that the recogniser used

    @cached_property
    def arc_utterances(self) -> Ints:
        return self.batch.state_owners[self.batch.sources]

    def arc_sums(self, token_costs: Floats) -> Floats:
        return np.bincount(self.token_arcs, token_costs, len(self.fixed_costs)).astype(float, copy=False)
