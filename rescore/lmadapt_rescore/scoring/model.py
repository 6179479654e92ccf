"""An exported model, loaded once and shared by threads."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from copy import copy
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Self

from lmadapt_rescore.command import note, usable_cpus
from lmadapt_rescore.errors import InputError
from lmadapt_rescore.scoring.description import BACKWARD, Description
from lmadapt_rescore.scoring.devices import Device, has_gpu, retried
from lmadapt_rescore.scoring.graph_scorer import GraphScorer
from lmadapt_rescore.scoring.graphs import Graph
from lmadapt_rescore.vocabulary import Vocabulary

_MAX_WORKERS = 4  # more would only queue for the interpreter, and each holds a batch in memory
_CUDA_REMEDY = "install the NVIDIA driver and `pip install 'onnxruntime-gpu[cuda,cudnn]'`"


class ExportedModel:
    """The folder that `lmadapt-export` wrote.

    Args:
        folder: its path.
        device: "cpu", "cuda", or "auto" for CUDA where it works.
        threads: how many to use; by default, one for each CPU that this process may run on.
        exact: whether to normalise over the whole vocabulary. A model that is not self-normalised always is.
    """

    def __init__(
        self, folder: str | Path, device: str = "auto", threads: int | None = None, exact: bool = False
    ) -> None:
        self.folder = Path(folder)
        self.description = stated = Description.read(self.folder)
        self.vocabulary = Vocabulary.read(self.folder / "words.txt", stated.vocabulary_size, stated.vocabulary_checksum)
        self.exact = exact or not self.description.self_normalized
        threads = threads or usable_cpus()
        self.reads_backward = False

        cuda = device != "cpu" and has_gpu()
        if cuda:
            self._start(Device.named("cuda"), max(threads, 2))  # one builds a trie while the other waits for the GPU
        if not (cuda and all(graph.on_cuda for graph in self._graphs.values())):
            if device == "cuda":
                raise InputError(f"CUDA was asked for but is not active; {_CUDA_REMEDY}, or use --device cpu")
            if cuda:
                note(f"There is a GPU, but CUDA did not start, so the CPU is used. To use the GPU, {_CUDA_REMEDY}.")
            self._start(Device.named("cpu"), threads)

    def _start(self, device: Device, threads: int) -> None:
        self.device, self.workers = device, min(threads, _MAX_WORKERS)
        # Each worker is one of the threads of the graph that it calls.
        self._open = cache(lambda name: Graph(self.folder / f"{name}.onnx", device, threads - self.workers + 1))
        self._open_graphs()

    def _open_graphs(self) -> None:
        prefix = BACKWARD * self.reads_backward
        names = {"inputs": "inputs", "step": "step", "scores": "exact_scores" if self.exact else "scores"}
        roles = {"topics": self.description.window, "cache": self.description.has_cache}
        roles["boosts"] = self.description.has_cache and self.exact
        roles["store"] = not self.device.shares_memory
        graphs = {role: self._open(prefix + name) for role, name in names.items()}
        self._graphs = graphs | {role: self._open(role) for role, needed in roles.items() if needed}
        self.scorer = GraphScorer(self.description, self._graphs, self.device, self.exact)

    @cached_property
    def backward(self) -> Self:
        """The right-to-left model, given `description.has_backward`. Its scorer takes the words last to first."""
        other = copy(self)
        other.description = replace(self.description, topics=1, window=0, topics_per_word=False)
        other.reads_backward = True
        other._open_graphs()
        return other

    def with_scorers(self, forward: GraphScorer, backward: GraphScorer | None = None) -> Self:
        """The same model, for a caller that wants to follow its scoring."""
        other = copy(self)
        other.scorer = forward
        if backward:
            other.backward = self.backward.with_scorers(backward)
        return other

    def map[Item, Result](self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """`function` of each item, in order, on the model's threads. Items are drawn only just ahead of need.

        It is called again if the device runs out of memory.
        """
        if self.workers == 1:
            yield from (retried(partial(function, item)) for item in items)
            return
        pending: deque[Future[Result]] = deque()
        with ThreadPoolExecutor(self.workers) as pool:
            for item in items:
                pending.append(pool.submit(retried, partial(function, item)))
                if len(pending) > self.workers:
                    yield pending.popleft().result()
            yield from (future.result() for future in pending)
