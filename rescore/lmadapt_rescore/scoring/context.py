"""The state in which the model begins each utterance, given what was said before it in the recording."""

from collections.abc import Iterable, Sequence

import numpy as np

from lmadapt_rescore.arrays import Ints, offsets_of, ranges
from lmadapt_rescore.repeats import HISTORY, REACHES, Repeats
from lmadapt_rescore.scoring.description import Description
from lmadapt_rescore.scoring.graph_scorer import GraphScorer
from lmadapt_rescore.scoring.scorer import States, take_states
from lmadapt_rescore.vocabulary import BOUNDARY, SKIPPED
from lmadapt_rescore.windows import Windows

_BOUNDARY = np.array([BOUNDARY], np.int32)
_NO_WORDS = np.zeros(0, np.int32)
_RECORDINGS_AT_ONCE = 64  # enough for efficient products, and their states are held twice


def _zero_states(description: Description, rows: int) -> States:
    widths = description.states | {"topics": description.topics}
    return {name: np.zeros((rows, width), np.float32) for name, width in widths.items()}


def _stream(sentences: Iterable[Ints]) -> Ints:
    tokens = np.concatenate([part for words in sentences for part in (words, _BOUNDARY)])
    return tokens[tokens != SKIPPED]


class ContextReader:
    """Follows several recordings side by side, keeping each one's LSTM state and topic window."""

    def __init__(self, description: Description, recordings: int) -> None:
        self._states = _zero_states(description, recordings)
        self._windows = np.full((recordings, description.window), BOUNDARY, np.int32)

    def read(self, scorer: GraphScorer, recordings: Ints, sentences: Sequence[Sequence[Ints]]) -> States:
        """Read some more sentences of each of these recordings. Returns the start of the utterance after each.

        A recording's first sentence must be an empty one: it stands for the silence before the first utterance.
        """
        description = scorer.description
        streams = list(map(_stream, sentences))
        lengths = np.array([len(stream) for stream in streams])
        # Each stream follows its recording's earlier window, which is looked at but not read again.
        tokens = np.concatenate(
            [part for pair in zip(self._windows[recordings], streams, strict=True) for part in pair]
        )
        floors = offsets_of(lengths + description.window)[:-1]
        firsts, windows = floors + description.window, Windows(tokens, description.window)
        read = ranges(firsts, lengths)
        boundaries = read[tokens[read] == BOUNDARY]
        start_rows = np.full(len(tokens), -1)
        start_rows[boundaries] = np.arange(len(boundaries))

        starts = _zero_states(description, len(boundaries))
        start_windows = windows.between(floors[np.searchsorted(floors, boundaries, "right") - 1], boundaries)
        starts["topics"] = scorer.topics(start_windows)
        scorer.prepare(tokens[read])
        lanes = np.argsort(-lengths, kind="stable")  # so that those still being read are always the first ones
        states, branches = take_states(self._states, recordings[lanes]), np.arange(len(lanes), dtype=np.int32)
        positions = firsts[lanes]
        for step in range(1, lengths.max() + 1):
            rows, topics = start_rows[positions], states["topics"]
            beginning = np.flatnonzero(rows >= 0)
            if description.topics_per_word and scorer.step_reads_topics:
                topics = scorer.topics(windows.between(floors[lanes], positions + 1))
            topics[beginning] = starts["topics"][rows[beginning]]
            states = scorer.step(states, branches, branches, tokens[positions], topics) | {"topics": topics}
            if len(beginning):
                for name in description.states:
                    starts[name][rows[beginning]] = states[name][beginning]
            if lengths[lanes[-1]] == step:
                left = slice(np.count_nonzero(lengths > step))
                lanes, states = lanes[left], take_states(states, left)
                branches, positions = branches[left], positions[left]
            positions += 1

        last_rows = start_rows[firsts + lengths - 1]
        self._windows[recordings] = start_windows[last_rows]
        for name, array in self._states.items():
            array[recordings] = starts[name][last_rows]
        return starts | {"window": start_windows} if description.topics_per_word else starts

    def skip(self, recordings: Ints, sentences: Sequence[Ints], endings: States) -> None:
        """Take each recording to the end of a sentence, whose state there is known. Read an empty sentence next."""
        for row, sentence in zip(recordings, sentences, strict=True):
            words = sentence[sentence != SKIPPED]
            self._windows[row] = np.append(self._windows[row], words)[len(words) :]
        for name, array in self._states.items():
            array[recordings] = endings[name]

    def begin(self, scorer: GraphScorer) -> States:
        """The start of each recording's first utterance."""
        return self.read(scorer, np.arange(len(self._windows)), [[_NO_WORDS]] * len(self._windows))


def _surroundings(streams: Sequence[Ints], spans: Ints) -> States:
    """What `GraphScorer.adapt` needs, given the spans in the streams laid end to end."""
    return {"repeats": np.full(len(spans), Repeats(np.concatenate(streams)), object), "span": spans}


class LiveReader:
    """Gives each utterance a start that depends only on those before it, for recordings that go on side by side."""

    def __init__(self, scorer: GraphScorer, recordings: int) -> None:
        self._reader = ContextReader(scorer.description, recordings)
        self.first_starts = self._reader.begin(scorer)
        self._recent: list[Ints] = [_NO_WORDS] * recordings

    def read(
        self, scorer: GraphScorer, recordings: Ints, sentences: Sequence[Ints], endings: States | None = None
    ) -> States:
        """Read one more sentence of each of these recordings. Returns the start of the utterance after each.

        `endings`, the states after the sentences' last words, spare the LSTM from reading them.
        """
        if endings:
            self._reader.skip(recordings, sentences, endings)
        starts = self._reader.read(scorer, recordings, [[_NO_WORDS if endings else words] for words in sentences])
        if not scorer.description.has_cache:
            return starts
        for row, sentence in zip(recordings, sentences, strict=True):
            self._recent[row] = np.append(self._recent[row], _stream([sentence]))[-REACHES[-1] - HISTORY :]
        streams = [self._recent[row] for row in recordings]
        offsets = offsets_of(np.array([len(stream) for stream in streams]))
        return starts | _surroundings(streams, np.column_stack([offsets[:-1], *[offsets[1:]] * 3]))


def empty_start(scorer: GraphScorer) -> States:
    """One row: the start of an utterance with nothing before it."""
    return ContextReader(scorer.description, 1).begin(scorer)


def first_pass_starts(scorer: GraphScorer, recordings: Sequence[Sequence[int]], sentences: Sequence[Ints]) -> States:
    """A row for each utterance, from the `sentences` (the model's ids) of the others in its recording.

    The LSTM and the topics read those before it, and the cache counts those on both sides.
    `recordings` lists each one's utterances in order. An utterance that is in none of them has no context.
    """
    starts = take_states(empty_start(scorer), np.zeros(len(sentences), int))
    shared = [recording for recording in recordings if len(recording) > 1]
    for first in range(0, len(shared), _RECORDINGS_AT_ONCE):
        group = shared[first : first + _RECORDINGS_AT_ONCE]
        earlier = [[_NO_WORDS, *(sentences[utterance] for utterance in recording[:-1])] for recording in group]
        utterances, reader = np.concatenate(group), ContextReader(scorer.description, len(group))
        for name, array in reader.read(scorer, np.arange(len(group)), earlier).items():
            starts[name][utterances] = array
    if not shared or not scorer.description.has_cache:
        return starts
    utterances, sizes = np.concatenate(shared), np.array([len(recording) for recording in shared])
    stream = _stream(sentences[utterance] for utterance in utterances)
    offsets = np.flatnonzero(np.concatenate([[True], stream == BOUNDARY]))
    limits, spans = offsets[offsets_of(sizes)], np.zeros((len(sentences), 4), int)
    spans[utterances] = np.column_stack(
        [limits[:-1].repeat(sizes), offsets[:-1], offsets[1:], limits[1:].repeat(sizes)]
    )
    return starts | _surroundings([stream], spans)
