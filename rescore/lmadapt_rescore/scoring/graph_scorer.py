"""The `Scorer` over an exported model's graphs."""

from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache

import numpy as np

from lmadapt_rescore.arrays import Floats, Ints
from lmadapt_rescore.repeats import Repeats, distinct_predictions
from lmadapt_rescore.scoring.description import Description
from lmadapt_rescore.scoring.devices import Device
from lmadapt_rescore.scoring.graphs import Graph, Resident
from lmadapt_rescore.scoring.scorer import Level, Scorer, States, take_states
from lmadapt_rescore.scoring.word_inputs import WordInputs
from lmadapt_rescore.vocabulary import UNKNOWN

_KEPT_BOOSTS = 1 << 25  # utterances times vocabulary, for exact scores
_FEW_WORDS = 256  # fewer take less time to score than the call itself


def _distinct(rows: Ints) -> tuple[Ints, Ints]:
    """The distinct rows, and where each row is among them. A trie's are sorted already."""
    steps = rows[1:] - rows[:-1]
    if steps.min(initial=0) < 0:
        distinct, places = np.unique(rows, return_inverse=True)
        return distinct, places.astype(np.int32)
    is_first = np.concatenate([[True], steps > 0])
    return rows[is_first], is_first.cumsum(dtype=np.int32) - 1


def _runs(levels: Iterable[Level], max_words: int) -> Iterator[list[Level]]:
    """Narrow levels together, and each wide one alone, as soon as it comes, while its states are in the cache."""
    run: list[Level] = []
    size = 0
    for level in levels:
        width = len(level[1])
        if run and (width >= _FEW_WORDS or size + width > max_words):
            yield run
            run, size = [], 0
        if width >= _FEW_WORDS:
            yield [level]
        else:
            run.append(level)
            size += width
    if run:
        yield run


class GraphScorer(Scorer):
    """States hold the recurrent arrays and "topics"; also "window" if topics move word by word. Threads may share it.

    The recurrent arrays that a step returns are `Resident`, so they stay on the device until they are indexed.
    For the cache, starts may hold "repeats", one `Repeats` object for all rows, and each row's "span" in it.
    """

    def __init__(self, description: Description, graphs: Mapping[str, Graph], device: Device, exact: bool) -> None:
        self.description = description
        self.step_reads_topics = "topics" in graphs["step"].inputs
        self._graphs, self._device, self._exact = graphs, device, exact
        self._word_inputs = WordInputs(graphs["inputs"], device, description.vocabulary_size)
        self._all_boosts = lru_cache(_KEPT_BOOSTS // description.vocabulary_size)(self._boost_all_words)

    @property
    def max_rows(self) -> int:
        return self._device.rows

    def topics(self, windows: Ints) -> Floats:
        """The topic vector of each window of words."""
        if not self.description.window:
            return np.ones((len(windows), self.description.topics), np.float32)
        size = self._device.windows
        parts = (windows[start : start + size] for start in range(0, len(windows), size))
        return np.concatenate([self._graphs["topics"]({"windows": part})[0] for part in parts])

    def prepare(self, words: Ints) -> None:
        self._word_inputs.prepare(words)

    def _chosen(self, states: States, parents: Ints) -> States:
        """The recurrent arrays, and as "parents" the rows of them that a graph is to read."""
        arrays = {name: states[name] for name in self.description.states if name in states}
        if self._device.shares_memory or isinstance(next(iter(arrays.values())), Resident):
            return arrays | {"parents": parents.astype(np.int32, copy=False)}
        return take_states(arrays, parents) | {"parents": np.arange(len(parents), dtype=np.int32)}

    def step(self, states: States, parents: Ints, branches: Ints, words: Ints, topics: Floats) -> States:
        """The recurrent states after `words[i]` is read, with `topics[i]`, in row `parents[branches[i]]`."""
        inputs = {"word_inputs": self._word_inputs.of(words), "branches": branches, "topics": topics}
        outputs = self._graphs["step"].on_device(self._chosen(states, parents) | inputs)
        return dict(zip(self.description.states, outputs, strict=True))

    def advance(self, states: States, rows: Ints, words: Ints) -> States:
        if self.description.topics_per_word:
            windows = np.column_stack([states["window"][rows, 1:], words.astype(np.int32)])
            context = {"window": windows, "topics": self.topics(windows)}
        else:
            context = {"topics": states["topics"].take(rows, 0)}
        if self._exact and "span" in states:
            context |= {name: states[name][rows] for name in ("repeats", "span")}
        return self.step(states, *_distinct(rows), words, context["topics"]) | context

    def stored(self, store: States, rows: Ints, states: States) -> States:
        if self._device.shares_memory:
            return super().stored(store, rows, states)
        recurrent = self.description.states
        store = super().stored(store, rows, {name: array for name, array in states.items() if name not in recurrent})
        for name in recurrent:
            size = len(store[name])
            sources = np.arange(max(size, rows[-1] + 1), dtype=np.int32) % size
            sources[rows] = np.arange(size, size + len(rows))
            (store[name],) = self._graphs["store"].on_device({"old": store[name], "new": states[name], "rows": sources})
        return store

    def costs(self, states: States, rows: Ints, words: Ints) -> Floats:
        graph = self._graphs["scores"]
        distinct, places = _distinct(rows)
        most = max(self._device.exact_scores // self.description.vocabulary_size, 1)
        if self._exact and len(distinct) > most:
            costs = np.empty(len(rows), np.float32)
            for part in range(-(-len(distinct) // most)):
                chosen = places // most == part
                costs[chosen] = self.costs(states, rows[chosen], words[chosen])
            return costs
        inputs: States = {"topics": states["topics"].take(distinct, 0), "rows": places, "words": words.astype(np.int32)}
        if "boosts" in graph.inputs:
            inputs["boosts"] = self._boosts(states, distinct)
        return self._unknown_costs(words) - graph(self._chosen(states, distinct) | inputs)[0]

    def level_costs(self, levels: Iterable[Level]) -> Floats:
        joinable = self._device.shares_memory and not self._exact
        return super().level_costs(map(self._joined, _runs(levels, self.max_rows)) if joinable else levels)

    def _joined(self, levels: list[Level]) -> Level:
        if len(levels) == 1:
            return levels[0]
        names = ["topics", *(name for name in self.description.states if name in self._graphs["scores"].inputs)]
        states = {name: np.concatenate([own[name][rows] for own, rows, _ in levels]) for name in names}
        words = np.concatenate([words for *_, words in levels])
        return states, np.arange(len(words)), words

    def _unknown_costs(self, words: Ints) -> Floats:
        return (words == UNKNOWN) * np.float32(self.description.unknown_cost)

    def _boosts(self, states: States, rows: Ints) -> Floats:
        if "span" not in states:
            return np.zeros((len(rows), self.description.vocabulary_size), np.float32)
        return np.stack([self._all_boosts(states["repeats"][row], *states["span"][row].tolist()) for row in rows])

    def _boost_all_words(self, repeats: Repeats, *span: int) -> Floats:
        counts = repeats.all_word_counts(np.array(span), self.description.vocabulary_size)
        return self._graphs["boosts"](dict(zip(("words", "sizes", "word_counts"), counts, strict=True)))[0]

    def adapt(self, costs: Floats, starts: States, start_rows: Ints, histories: Ints, words: Ints) -> Floats:
        if "span" not in starts or not len(words):
            return costs
        firsts, rows = distinct_predictions(start_rows, histories, words)
        evidence = starts["repeats"][0].evidence(starts["span"][start_rows[firsts]], histories[firsts], words[firsts])
        unknown = self._unknown_costs(words)
        return unknown - self._graphs["cache"](evidence._asdict() | {"scores": unknown - costs, "rows": rows})[0]
