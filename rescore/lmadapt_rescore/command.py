"""What the three commands share: argument types, messages, progress, and one line for each fault."""

import argparse
import errno
import math
import os
import signal
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import ModuleType
from typing import NoReturn

from lmadapt_rescore.errors import InputError
from lmadapt_rescore.outputs import settle_outputs

_EXTRAS = {"train": ("tensorflow", "keras", "sklearn", "tf2onnx", "onnx"), "plot": ("matplotlib",)}


class Parser(argparse.ArgumentParser):
    """Keeps the layout of descriptions, and reports a wrong command line in one line."""

    def __init__(self, prog: str, description: str | None = None, **options: object) -> None:
        formatter = argparse.RawDescriptionHelpFormatter
        super().__init__(prog, description=description, formatter_class=formatter, suggest_on_error=True, **options)  # type: ignore[arg-type]

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message}; see `{self.prog} --help`\n")

    def add_commands(self, commands: Mapping[str, ModuleType]) -> None:
        """Each module has `add_arguments(parser)`, `run(arguments)`, and a docstring that ends with an example."""
        parsers = self.add_subparsers(title="commands", metavar="COMMAND", required=True)
        for name, module in commands.items():
            description = module.__doc__ or ""
            parser = parsers.add_parser(name, help=description.split("\n")[0], description=description)
            module.add_arguments(parser)
            parser.set_defaults(run=module.run)


def number[Number: (int, float)](
    kind: type[Number], low: float = -math.inf, high: float = math.inf
) -> Callable[[str], Number]:
    """An argparse type for a finite number from `low` to `high`."""

    def parse(text: str) -> Number:
        value = kind(text)
        if not (low <= value <= high and abs(value) < 1e18):
            raise argparse.ArgumentTypeError(f"{text} is not a finite number from {low:g} to {high:g}")
        return value

    parse.__name__ = kind.__name__
    return parse


def usable_cpus() -> int:
    """Those that this process may run on, which under Slurm or `taskset` is not all of them."""
    return os.process_cpu_count() or 1


def note(message: str) -> None:
    """Tell the user something. Standard output is kept for results."""
    print(message, file=sys.stderr, flush=True)


@contextmanager
def progress(label: str, total: int | None, unit: str) -> Iterator[Callable[[int], object]]:
    """Yield a function to call with each amount of work done. It draws a bar, on a terminal only."""
    if not sys.stderr.isatty():
        yield lambda amount: None
        return
    from tqdm import tqdm

    with tqdm(desc=label, total=total, unit=f" {unit}", leave=False, delay=0.3) as bar:
        yield bar.update


def _stop(signal_number: int, _: object) -> None:
    """End at once. Raising an exception would not do: libraries catch them all, and then training carries on."""
    settle_outputs()
    signal.signal(signal_number, signal.SIG_DFL)
    signal.raise_signal(signal_number)


def run_command(parser: Parser, argv: Sequence[str] | None) -> int:
    """Parse the command line, call its `run`, and return the exit status."""
    arguments = parser.parse_args(argv)
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    stoppers = [one for one in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(one) != signal.SIG_IGN]
    earlier_handlers = {one: signal.signal(one, _stop) for one in stoppers}
    try:
        arguments.run(arguments)
        sys.stdout.flush()
        return 0
    except InputError as error:
        message = str(error)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit fails again
        return 141
    except OSError as error:
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            message = f"{error.strerror}; make room for the output and in TMPDIR, and run the command again"
    except MemoryError:
        message = "out of memory; give the job more, or split the input"
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        if not (extra := next((extra for extra, packages in _EXTRAS.items() if package in packages), None)):
            raise
        message = f"this needs {package}; in a checkout of keras-lmadapt, run: pip install '.[{extra}]'"
    finally:
        for one, handler in earlier_handlers.items():
            signal.signal(one, handler)
    note(f"{parser.prog}: error: {message}")
    return 1
