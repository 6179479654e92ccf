"""The first pass's language model, whose share of the graph costs rescoring takes out."""

import numpy as np

from lmadapt_rescore.arrays import Floats, Ints, row_sums
from lmadapt_rescore.errors import InputError, quoted
from lmadapt_rescore.lattices.batch import LatticeBatch
from lmadapt_rescore.lattices.models import ArcModel, Histories, NgramArcs
from lmadapt_rescore.lattices.paths import Paths
from lmadapt_rescore.ngram.model import NgramModel

# A decoder puts out only its LM's words, and its graph costs include the LM's. These leave room for small edits.
_MAX_UNKNOWN_RATE = 0.03
_MAX_EXCESS_PER_TOKEN = 1.0
_MIN_UNKNOWN_WORDS = _MIN_TOKENS = 10
_ENOUGH_TOKENS = 2000


def _removable(costs: Floats) -> Floats:
    """Nothing is taken out for a word that the LM cannot score, so that it never comes out cheap."""
    return np.where(costs < np.inf, costs, 0)


class _OldLmArcs(NgramArcs):
    def read(self, histories: Histories, arcs: Ints) -> tuple[Histories, Floats]:
        following, costs = super().read(histories, arcs)
        return following, _removable(costs)


class OldLm:
    """With no `model`, the graph costs are the LM's alone, as SLF's `l=` scores are."""

    def __init__(self, model: NgramModel | None) -> None:
        self.model = model
        self.keys_with_unknown_words: list[str] = []  # of the lattices checked so far
        self._tokens_checked = 0

    def arc_model(self, batch: LatticeBatch) -> ArcModel:
        return _OldLmArcs(batch, self.model) if self.model else ArcModel(batch)

    def path_costs(self, paths: Paths) -> Floats:
        if not self.model:
            return paths.sums(paths.batch.graph)
        words, lengths = paths.words()
        return row_sums(_removable(self.model.token_costs(words, lengths)), lengths + 1)

    def check(self, best: Paths) -> None:
        """Refuse an LM that plainly did not make the lattices whose best paths these are."""
        if not self.model:
            return
        batch = best.batch
        owners = np.unique(batch.state_owners[batch.sources[~self.model.knows(batch.words)]])
        self.keys_with_unknown_words += [batch.lattices[owner].key for owner in owners]
        if self._tokens_checked > _ENOUGH_TOKENS:
            return
        words, lengths = best.words()
        unknown = row_sums(~self.model.knows(words), lengths)
        excess = self.path_costs(best) - best.sums(batch.graph)
        tokens = len(words) + len(lengths)
        self._tokens_checked += tokens
        if unknown.sum() >= max(_MAX_UNKNOWN_RATE * len(words), _MIN_UNKNOWN_WORDS):
            fault, worst = f"it lacks {unknown.sum() / len(words):.0%} of the words on best paths", unknown.argmax()
        elif tokens >= _MIN_TOKENS and excess.sum() > _MAX_EXCESS_PER_TOKEN * tokens:
            fault, worst = "its costs exceed the graph costs that should include them", excess.argmax()
        else:
            return
        key = batch.lattices[np.flatnonzero(best.counts)[worst]].key
        message = f"is not the LM that made these lattices: {fault}, as in {quoted(key)}"
        raise InputError(f"{message}; give the decoding graph's LM and words.txt", self.model.path)
