"""The `Scorer` over an exported model's graphs."""

from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from lmadapt_rescore.arrays import Floats, Ints
from lmadapt_rescore.repeats import Repeats, distinct_predictions
from lmadapt_rescore.scoring.description import Description
from lmadapt_rescore.scoring.graphs import Graph
from lmadapt_rescore.scoring.scorer import States
from lmadapt_rescore.vocabulary import UNKNOWN

_MAX_ROWS = 768  # with more, a step's arrays no longer stay in the processor's cache
_MAX_EXACT_SCORES = 1 << 23  # rows times vocabulary, in one call
_TOPIC_ROWS = 64  # windows in one call: their matrices then stay in the processor's cache
_CACHED_WORDS = 8192
_KEPT_BOOSTS = 1 << 25  # utterances times vocabulary, for exact scores


def _distinct(rows: Ints) -> tuple[Ints, Ints]:
    """The distinct rows, and where each row is among them. A trie's are sorted already."""
    steps = rows[1:] - rows[:-1]
    if steps.min(initial=0) < 0:
        distinct, places = np.unique(rows, return_inverse=True)
        return distinct, places.astype(np.int32)
    is_first = np.concatenate([[True], steps > 0])
    return rows[is_first], is_first.cumsum(dtype=np.int32) - 1


class GraphScorer:
    """States hold the recurrent arrays and "topics"; also "window" if topics move word by word. For one thread.

    For the cache, starts may hold "repeats", one `Repeats` object for all rows, and each row's "span" in it.
    """

    def __init__(self, description: Description, graphs: Mapping[str, Graph], exact: bool) -> None:
        self.description = description
        self.max_rows = _MAX_ROWS
        self.step_reads_topics = "topics" in graphs["step"].inputs
        self._graphs = graphs
        self._scored_rows = max(32, _MAX_EXACT_SCORES // description.vocabulary_size) if exact else None
        # What the step needs of each word is computed once and kept until the table is full.
        self._slots = np.full(description.vocabulary_size, -1, np.int32)
        self._word_inputs = np.empty((0, 0), np.float32)
        self._slots_used = 0
        self._all_boosts = lru_cache(_KEPT_BOOSTS // description.vocabulary_size)(self._boost_all_words)

    def topics(self, windows: Ints) -> Floats:
        """The topic vector of each window of words."""
        if not self.description.window:
            return np.ones((len(windows), self.description.topics), np.float32)
        parts = (windows[start : start + _TOPIC_ROWS] for start in range(0, len(windows), _TOPIC_ROWS))
        return np.concatenate([self._graphs["topics"]({"windows": part})[0] for part in parts])

    def prepare(self, words: Ints) -> None:
        self._cache(np.flatnonzero(np.bincount(words))[:_CACHED_WORDS])

    def _cache(self, words: Ints) -> None:
        missing = np.unique(words[self._slots[words] < 0])
        if self._slots_used + len(missing) > len(self._word_inputs):
            self._slots[:], self._slots_used, missing = -1, 0, np.unique(words)
        if len(missing):
            (inputs,) = self._graphs["inputs"]({"words": missing.astype(np.int32)})
            if len(missing) > len(self._word_inputs):
                self._word_inputs = np.empty((max(len(missing), _CACHED_WORDS), inputs.shape[1]), np.float32)
            start, self._slots_used = self._slots_used, self._slots_used + len(missing)
            self._word_inputs[start : self._slots_used] = inputs
            self._slots[missing] = np.arange(start, self._slots_used)

    def step(self, parents: States, branches: Ints, words: Ints, topics: Floats) -> States:
        """The recurrent states after `words[i]` is read, with `topics[i]`, in the state of row `branches[i]`."""
        if self._slots[words].min() < 0:
            self._cache(words)
        inputs = {"word_inputs": self._word_inputs.take(self._slots[words], 0), "branches": branches, "topics": topics}
        return dict(zip(self.description.states, self._graphs["step"](parents | inputs), strict=True))

    def advance(self, states: States, rows: Ints, words: Ints) -> States:
        if self.description.topics_per_word:
            windows = np.column_stack([states["window"][rows, 1:], words.astype(np.int32)])
            context = {"window": windows, "topics": self.topics(windows)}
        else:
            context = {"topics": states["topics"].take(rows, 0)}
        if self._scored_rows and "span" in states:
            context |= {name: states[name][rows] for name in ("repeats", "span")}
        distinct, branches = _distinct(rows)
        parents = {name: states[name].take(distinct, 0) for name in self.description.states}
        return self.step(parents, branches, words, context["topics"]) | context

    def costs(self, states: States, rows: Ints, words: Ints) -> Floats:
        graph = self._graphs["scores"]
        distinct, places = _distinct(rows)
        if self._scored_rows and len(distinct) > self._scored_rows:
            costs = np.empty(len(rows), np.float32)
            for part in range(-(-len(distinct) // self._scored_rows)):
                chosen = places // self._scored_rows == part
                costs[chosen] = self.costs(states, rows[chosen], words[chosen])
            return costs
        inputs: States = {"rows": places, "words": words.astype(np.int32)}
        if "boosts" in graph.inputs:
            inputs["boosts"] = self._boosts(states, distinct)
        if len(distinct) < len(states["topics"]):
            states = {name: array.take(distinct, 0) for name, array in states.items() if name in graph.inputs}
        return self._unknown_costs(words) - graph(states | inputs)[0]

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
