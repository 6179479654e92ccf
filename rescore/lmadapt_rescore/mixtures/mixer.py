"""Applying a `Mixture` to the tokens of n-best lists and lattices."""

from typing import NamedTuple

import numpy as np

from lmadapt_rescore.arrays import Floats, Ints, offsets_of, row_sums
from lmadapt_rescore.errors import InputError
from lmadapt_rescore.lattices import expansion
from lmadapt_rescore.mixtures.ensemble import Ensemble
from lmadapt_rescore.mixtures.mixing import MIXES
from lmadapt_rescore.mixtures.mixture import Mixture
from lmadapt_rescore.nbest.lists import NBestList
from lmadapt_rescore.ngram.model import NgramModel
from lmadapt_rescore.symbols import EPSILON
from lmadapt_rescore.vocabulary import SKIPPED


class Tokens(NamedTuple):
    lm_costs: Floats  # [the mixture's LMs, tokens]
    old_costs: Floats  # what the first pass's LM has put in the graph costs
    previous_words: Ints


def _old_token_costs(hypotheses: NBestList, old_lm: NgramModel | None) -> Floats:
    """Without the old LM itself, each hypothesis's cost under it is shared evenly among its tokens."""
    if old_lm:
        return np.nan_to_num(old_lm.token_costs(hypotheses.words, hypotheses.lengths), posinf=0)
    return np.repeat(hypotheses.old_lm / (hypotheses.lengths + 1), hypotheses.lengths + 1)


def unmixed_costs(hypotheses: NBestList, new_costs: Floats, ensemble: Ensemble, old_lm: NgramModel | None) -> Floats:
    """Each hypothesis's cost under the one new LM. Non-speech keeps its old cost: if free, it would oust real words."""
    costs, skipped = new_costs[0], ensemble.model_ids[0][hypotheses.words] == SKIPPED
    if skipped.any():
        skipped = np.insert(skipped, offsets_of(hypotheses.lengths)[1:], False)
        costs = np.where(skipped, _old_token_costs(hypotheses, old_lm), costs)
    return row_sums(costs, hypotheses.lengths + 1)


class Mixer:
    """`ensemble` has the mixture's LMs, but for the first pass's."""

    def __init__(self, mixture: Mixture, ensemble: Ensemble, old_lm: NgramModel | None) -> None:
        self._mixture = mixture
        # The first pass's costs are known for whole hypotheses, which will do unless a linear mix takes them in.
        self._old_lm = None
        if mixture.mix == "linear" and mixture.has_first_pass:
            if not old_lm:
                raise InputError("a linear mix with the first pass's LM needs that LM; give it as --old-lm")
            self._old_lm = old_lm
        self._shares = np.transpose(mixture.shares) / np.sum(mixture.shares, axis=1)
        self._classes = mixture.classes_of(ensemble.symbols)
        self._skipped = ensemble.model_ids == SKIPPED
        self._skipped[:, EPSILON] = False  # which stands for `</s>` too

    def _tokens(self, old_costs: Floats, new_costs: Floats, previous_words: Ints, words: Ints) -> Tokens:
        """Non-speech that an LM skips keeps the first pass's cost."""
        costs = np.where(self._skipped[:, words], old_costs, new_costs)
        if self._mixture.has_first_pass:
            costs = np.vstack([old_costs, costs])
        return Tokens(costs, old_costs, previous_words)

    def arc_tokens(self, costs: Floats, previous_words: Ints, words: Ints) -> Tokens:
        """The arguments are those of an expansion's mix, the old LM being its first model."""
        return self._tokens(costs[:, 0], costs[:, 1:].T, previous_words, words)

    def list_tokens(self, hypotheses: NBestList, new_costs: Floats) -> Tokens:
        """`new_costs` are from `Ensemble.token_costs`."""
        offsets = offsets_of(hypotheses.lengths)
        previous_words, words = (np.insert(hypotheses.words, ends, EPSILON) for ends in (offsets[:-1], offsets[1:]))
        return self._tokens(_old_token_costs(hypotheses, self._old_lm), new_costs, previous_words, words)

    def _changes(self, tokens: Tokens) -> Floats:
        """How much more each token costs in the mixture than in the first pass."""
        shares = self._shares.take(self._classes[tokens.previous_words], axis=1)
        return MIXES[self._mixture.mix](tokens.lm_costs.astype(float))(shares)[0] - tokens.old_costs

    def arc_mix(self, weight: float) -> expansion.Mix:
        return lambda *arcs: weight * self._changes(self.arc_tokens(*arcs))

    def list_costs(self, hypotheses: NBestList, new_costs: Floats) -> Floats:
        """The mixture's cost of each hypothesis."""
        changes = self._changes(self.list_tokens(hypotheses, new_costs))
        return hypotheses.old_lm + row_sums(changes, hypotheses.lengths + 1)
