"""The GPUs and machines that train one model together."""

import io
import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr
from functools import partial
from typing import Any, Self

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from lmadapt_rescore.errors import InputError

_FIRST_PORT, _PORTS = 20_000, 10_000


def slurm_configuration() -> dict[str, Any]:
    """The `TF_CONFIG` of this task of an `srun` step. The port goes by the job, as jobs may share a machine."""
    port = _FIRST_PORT + 16 * int(os.environ["SLURM_JOB_ID"]) % _PORTS
    # It lists a task only if it can allot it a GPU. These are imaginary: Slurm gives each task its real ones.
    resolver = tf.distribute.cluster_resolver.SlurmClusterResolver(
        port_base=port, gpus_per_node=int(os.environ["SLURM_STEP_NUM_TASKS"]), gpus_per_task=1, auto_set_gpu=False
    )
    return {"cluster": resolver.cluster_spec().as_dict(), "task": {"type": "worker", "index": resolver.task_id}}


class Cluster:
    """Every worker runs the same code. What depends on the clock is decided by the chief, which alone writes."""

    def __init__(self, strategy: tf.distribute.Strategy | None = None) -> None:
        self.strategy = strategy or tf.distribute.get_strategy()
        self.replicas = self.strategy.num_replicas_in_sync
        ids = self.strategy.experimental_distribute_values_from_function(lambda one: one.replica_id_in_sync_group)
        own_ids = self.strategy.experimental_local_results(ids)
        self._own_replicas = len(own_ids)
        self.workers, self.index = self.replicas // len(own_ids), int(own_ids[0]) // len(own_ids)
        self.is_chief = self.index == 0

    @classmethod
    def from_environment(cls) -> Self:
        """The workers of `TF_CONFIG` or of an `srun` step, or else this machine's GPUs. Call it before any tensor."""
        if "TF_CONFIG" not in os.environ and int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) > 1:
            os.environ["TF_CONFIG"] = json.dumps(slurm_configuration())
        if os.environ.get("TF_CONFIG"):
            try:
                return cls(tf.distribute.MultiWorkerMirroredStrategy())
            except (ValueError, KeyError, TypeError, AttributeError) as error:
                raise InputError(f"TF_CONFIG is not valid ({error}); correct it or unset it") from error
        return cls(tf.distribute.MirroredStrategy() if len(tf.config.list_physical_devices("GPU")) > 1 else None)

    @contextmanager
    def running(self) -> Iterator[None]:
        """For a command: only the chief's messages are shown, and a lost worker gets one line."""
        try:
            with redirect_stderr(sys.stderr if self.is_chief else io.StringIO()):
                yield
        except tf.errors.ResourceExhaustedError as error:
            raise InputError("out of memory; give a smaller --batch-size or --hidden") from error
        except tf.errors.OpError as error:
            if self.workers == 1:
                raise
            cause = type(error).__name__
            raise InputError(f"another worker has stopped ({cause}); start them all again, and they resume") from error

    def own_lanes(self, lanes: int) -> slice:
        """This worker's rows of each batch."""
        return slice(self.index * lanes // self.workers, (self.index + 1) * lanes // self.workers)

    def distributed(self, train_step: Callable[[Any], object]) -> Callable[[Any], object]:
        """A compiled function that shares a batch of `own_lanes` out among this worker's replicas, and steps."""

        def share(batch: Any, replica: Any) -> Any:
            place = replica.replica_id_in_sync_group % self._own_replicas
            return tf.nest.map_structure(lambda rows: tf.split(rows, self._own_replicas)[place], batch)

        def step(batch: Any) -> None:
            shares = self.strategy.experimental_distribute_values_from_function(partial(share, batch))
            self.strategy.run(train_step, (shares,))

        return tf.function(step, autograph=False)

    def chiefs_array(self, array: NDArray[Any]) -> NDArray[Any]:
        """Every worker must call it, with the same shape and type."""
        if self.workers == 1:
            return array
        values = self.strategy.experimental_distribute_values_from_function(
            lambda replica: tf.constant(array if replica.replica_id_in_sync_group == 0 else np.zeros_like(array))
        )
        return self.strategy.reduce("SUM", values, axis=None).numpy()

    def on_chief(self, work: Callable[[], Any]) -> Any:
        """The others wait, and get the result too, by way of JSON."""
        if self.workers == 1:
            return work()
        codes = np.array(list(json.dumps(work()).encode()) if self.is_chief else [], np.int64)
        (size,) = self.chiefs_array(np.array([len(codes)]))
        return json.loads(bytes(self.chiefs_array(np.resize(codes, size)).tolist()))
