"""The first pass's language model, whose share of the graph costs rescoring takes out."""

import numpy as np

from lmadapt_rescore.arrays import Floats, Ints, row_sums
from lmadapt_rescore.errors import InputError, quoted
from lmadapt_rescore.lattices.batch import LatticeBatch
from lmadapt_rescore.lattices.models import ArcModel, Histories, NgramArcs
from lmadapt_rescore.lattices.paths import Paths
from lmadapt_rescore.ngram.model import NgramModel

# A decoder puts out only its LM's words, and its graph costs include the LM's. These leave room for small edits.
_MAX_UNKNOWN_RATE = 0.02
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
        lacking = ~self.model.knows(batch.words)
        unknown = np.bincount(batch.state_owners[batch.sources[lacking]], minlength=len(batch))
        self.keys_with_unknown_words += [batch.lattices[owner].key for owner in np.flatnonzero(unknown).tolist()]
        if self._tokens_checked > _ENOUGH_TOKENS:
            return
        tokens = len(best.words()[0]) + len(best.lengths)
        self._tokens_checked += tokens
        absent, distinct = len(np.unique(batch.words[lacking])), len(np.unique(batch.words))
        excess = self.path_costs(best) - best.sums(batch.graph)
        if absent >= max(_MAX_UNKNOWN_RATE * distinct, _MIN_UNKNOWN_WORDS):
            fault, worst = f"it lacks {absent / distinct:.0%} of the words that they use", unknown.argmax()
        elif tokens >= _MIN_TOKENS and excess.sum() > _MAX_EXCESS_PER_TOKEN * tokens:
            fault = "its costs exceed the graph costs that should include them"
            worst = np.flatnonzero(best.counts)[excess.argmax()]
        else:
            return
        message = f"is not the LM that made these lattices: {fault}, as in {quoted(batch.lattices[int(worst)].key)}"
        raise InputError(f"{message}; give the decoding graph's LM and words.txt", self.model.path)
