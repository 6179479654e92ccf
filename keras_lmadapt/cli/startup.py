"""Starting TensorFlow, and loading a model, for a command."""

import ctypes
import importlib
import os
import platform
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from lmadapt_rescore.command import number, usable_cpus
from lmadapt_rescore.errors import InputError

if TYPE_CHECKING:
    from keras_lmadapt.trained_model import TrainedModel

_MALLOC_MEGABYTES = {-1: 512, -2: 64, -3: 32}  # M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_THRESHOLD


def add_threads_option(parser: ArgumentParser) -> None:
    parser.add_argument("--threads", type=number(int, 1, 1024), metavar="N", help="default: one for each usable CPU")


def add_model_argument(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="the folder that `lmadapt fit` wrote")
    parser.add_argument(
        "--import",
        dest="modules",
        action="append",
        default=[],
        metavar="MODULE",
        help="a module of yours, in this folder or installed, that registers the model's adaptation layer",
    )
    add_threads_option(parser)


def _keep_freed_memory() -> None:
    """glibc would give each step's tensors back to the kernel, and faulting them in again takes a fifth of the time."""
    if platform.libc_ver()[0] == "glibc":
        for parameter, megabytes in _MALLOC_MEGABYTES.items():
            ctypes.CDLL(None).mallopt(parameter, megabytes << 20)


def start_tensorflow(threads: int | None) -> None:
    """Import TensorFlow without its banners, which no setting silences and which would bury our messages."""
    if "tensorflow" in sys.modules:
        return
    _keep_freed_memory()
    os.environ["KERAS_BACKEND"] = "tensorflow"
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    standard_error = os.dup(2)
    try:
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        import tensorflow as tf

        tf.get_logger().setLevel("ERROR")
        tf.config.threading.set_intra_op_parallelism_threads(threads or usable_cpus())
        tf.config.threading.set_inter_op_parallelism_threads(min(threads or usable_cpus(), 2))
        tf.config.list_physical_devices()
    finally:
        os.dup2(standard_error, 2)
        os.close(standard_error)


def load_model(arguments: Namespace) -> TrainedModel:
    start_tensorflow(arguments.threads)
    from keras_lmadapt.trained_model import TrainedModel

    for module in arguments.modules:
        sys.path.append(str(Path.cwd()))
        try:
            importlib.import_module(module.removesuffix(".py").replace("/", "."))
        except ModuleNotFoundError as error:
            raise InputError(f"--import {module}: {error}; run the command in the folder that holds it") from error
    return TrainedModel.load(arguments.model)
