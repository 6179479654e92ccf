"""Which utterances can be scored together, and the state that each begins in."""

from collections.abc import Callable, Collection, Iterator, Sequence

import numpy as np

from lmadapt_rescore.arrays import Ints, spans
from lmadapt_rescore.formats.data_directory import Recordings
from lmadapt_rescore.scoring.context import LiveReader, first_pass_starts
from lmadapt_rescore.scoring.devices import retried
from lmadapt_rescore.scoring.graph_scorer import GraphScorer
from lmadapt_rescore.scoring.model import ExportedModel
from lmadapt_rescore.scoring.scorer import States, take_states

CONTEXTS = ("first-pass", "rescored", "none")
_UTTERANCES_AT_ONCE = 4096  # whose starts are held in memory


def rounds(
    model: ExportedModel,
    keys: Sequence[str],
    best_words: Callable[[int], Ints],
    recordings: Recordings | None,
    context: str,
    ignored: Collection[str] = (),
) -> Iterator[tuple[Ints, States]]:
    """Yield indices into `keys`, each once, with a row of starts for each.

    `best_words` gives an utterance's best hypothesis so far, in the model's ids: the first pass's until its round is
    over. `context` is one of `CONTEXTS`.
    """
    if context not in CONTEXTS:
        raise ValueError(f"`context` must be one of {CONTEXTS}, not {context!r}")
    if not recordings or context == "none":
        recordings = Recordings({})
    # Utterances that are only context are numbered after the input's.
    own = set(keys)
    others = [key for key in recordings.context_text if key not in own and key in recordings.placements]
    groups = [group for group in recordings.group([*keys, *others]) if min(group) < len(keys)]
    direction = -1 if model.reads_backward else 1
    if context == "first-pass":  # in turns, later utterances are not known, so earlier ones stand in for them
        groups = [group[::direction] for group in groups]

    def sentence(index: int) -> Ints:
        if index < len(keys):
            return best_words(index)[::direction]
        return model.vocabulary.encode(recordings.context_text[others[index - len(keys)]], ignored)[::direction]

    schedule = _in_turns if context == "rescored" else _all_at_once
    for span in spans(np.array([len(group) for group in groups]), _UTTERANCES_AT_ONCE):
        for utterances, starts in schedule(model.scorer, groups[span], sentence):
            if len(rows := np.flatnonzero(utterances < len(keys))):
                yield utterances[rows], take_states(starts, rows)


def _all_at_once(
    scorer: GraphScorer, groups: list[list[int]], sentence: Callable[[int], Ints]
) -> Iterator[tuple[Ints, States]]:
    utterances = np.sort(np.concatenate(groups))
    rows = {index: row for row, index in enumerate(utterances.tolist())}
    recordings = [[rows[index] for index in group] for group in groups]
    sentences = list(map(sentence, rows))
    yield utterances, retried(lambda: first_pass_starts(scorer, recordings, sentences))


def _in_turns(
    scorer: GraphScorer, groups: list[list[int]], sentence: Callable[[int], Ints]
) -> Iterator[tuple[Ints, States]]:
    reader = LiveReader(scorer, len(groups))
    yield np.array([group[0] for group in groups]), reader.first_starts
    going = list(range(len(groups)))
    for turn in range(1, max(map(len, groups))):
        going = [row for row in going if len(groups[row]) > turn]
        starts = reader.read(scorer, np.array(going), [sentence(groups[row][turn - 1]) for row in going])
        yield np.array([groups[row][turn] for row in going]), starts
