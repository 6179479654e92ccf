import signal
import subprocess
import sys

import pytest

STUBBORN_COMMAND = """
import contextlib, sys, time
from lmadapt_rescore.command import Parser, run_command
from lmadapt_rescore.outputs import output_folder

def run(_):
    with output_folder(sys.argv[1], "a test", ["text"]) as folder:
        (folder / "text").write_text("half")
        for _ in range(20):
            with contextlib.suppress(BaseException):
                print("working", flush=True)
                time.sleep(0.5)

parser = Parser("test")
parser.set_defaults(run=run)
run_command(parser, [])
"""


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_a_command_that_swallows_exceptions_and_leaves_nothing(tmp_path, stop):
    command = [sys.executable, "-c", STUBBORN_COMMAND, tmp_path / "out"]
    # A shell starts background jobs, as this test run may be, with SIGINT ignored.
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, preexec_fn=lambda: signal.signal(stop, signal.SIG_DFL)
    ) as job:
        job.stdout.readline()
        job.send_signal(stop)
        assert job.wait() == -stop
    assert not list(tmp_path.iterdir())
