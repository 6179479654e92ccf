"""What the LSTM's step needs of each word, computed once and kept until the table is full."""

import threading

import numpy as np

from lmadapt_rescore.arrays import Floats, Ints
from lmadapt_rescore.scoring.devices import Device
from lmadapt_rescore.scoring.graphs import Graph

_CACHED_WORDS = 8192


class WordInputs:
    """One table for all threads."""

    def __init__(self, graph: Graph, device: Device, vocabulary_size: int) -> None:
        self._graph, self._device, self._lock = graph, device, threading.Lock()
        self._slots = np.full(vocabulary_size, -1, np.int32)
        self._table = np.empty((0, 0), np.float32)
        self._slots_used = 0

    def prepare(self, words: Ints) -> None:
        if self._device.shares_memory:
            with self._lock:
                self._add(np.flatnonzero(np.bincount(words))[:_CACHED_WORDS])

    def of(self, words: Ints) -> Floats:
        if not self._device.shares_memory:  # computing them again is cheaper than sending them
            return self._graph.on_device({"words": words.astype(np.int32)})[0]
        with self._lock:
            if self._slots[words].min() < 0:
                self._add(words)
            return self._table.take(self._slots[words], 0)

    def _add(self, words: Ints) -> None:
        missing, size = np.unique(words[self._slots[words] < 0]), self._device.rows
        if self._slots_used + len(missing) > len(self._table):
            self._slots[:], self._slots_used, missing = -1, 0, np.unique(words)
        for first in range(0, len(missing), size):  # onnxruntime keeps the memory of its largest call
            part = missing[first : first + size]
            (inputs,) = self._graph({"words": part.astype(np.int32)})
            if len(missing) > len(self._table):
                self._table = np.empty((max(len(missing), _CACHED_WORDS), inputs.shape[1]), np.float32)
            start, self._slots_used = self._slots_used, self._slots_used + len(part)
            self._table[start : self._slots_used] = inputs
            self._slots[part] = np.arange(start, self._slots_used)
