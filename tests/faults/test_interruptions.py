"""Kills, full disks and closed pipes leave the earlier output whole, and a rerun finishes."""

import os
import random
import resource
import signal
import subprocess
import sys
import time
from itertools import count
from pathlib import Path

import pytest

from lmadapt_rescore.outputs import finish_replacing, output_folder
from lmadapt_rescore.scoring.description import Description
from tests.faults.support import contents, run_in_child

LATTICES = "binary.lat --words words.txt --old-lm G.fst --utt2spk utt2spk"
TRAINING = "text.txt --valid text.txt --epochs 2 --threads 1"
# Each command, with an option that changes its output, and how often it is killed in a thorough run.
COMMANDS = {
    "nbest": ("lmadapt-rescore nbest exported lists --trn --out out", "--nn-weight 0.1 --html", 50),
    "lattice": (f"lmadapt-rescore lattice exported {LATTICES} --out out", "--nn-weight 0.1", 50),
    "job": (f"lmadapt-rescore nbest exported {LATTICES} --job 1/1 --out out", "--nn-weight 0.1", 40),
    "tune": ("lmadapt-rescore tune lists --model exported --ref ref --out out", "--lm-weight 3", 30),
    "export": ("lmadapt-export trained out --threads 1", "--float16", 10),
    "fit": (f"lmadapt fit {TRAINING} --hidden 4 --adaptation none --out out", "--seed 1", 15),
    "finetune": (f"lmadapt finetune trained {TRAINING} --out out", "--train lhuc", 5),
}
SLOW = ("export", "fit", "finetune")


@pytest.fixture
def start(processes, samples):
    def start(line, limits=()):
        process = processes.Process(target=run_in_child, args=(line, Path.cwd(), limits))
        process.start()
        return process

    return start


def finish(process):
    process.join(300)
    return process.exitcode, Path("../messages").read_text()


def assert_no_litter():
    assert not [path for path in Path().rglob("*") if "lmadapt-p" in path.name or "checkpoint" in path.name]


def is_whole_model(folder):
    from keras_lmadapt import TrainedModel

    return bool(Description.read(folder) if (folder / "model.json").exists() else TrainedModel.load(folder))


@pytest.mark.parametrize("name", COMMANDS)
def test_random_kills(start, thorough, name):
    if name in SLOW[::2] and not thorough:
        pytest.skip("runs with --thorough")
    (line, change, kills), out, rng = COMMANDS[name], Path("out"), random.Random(0)
    assert finish(start(f"{line} {change}"))[0] == 0
    started, outcomes = time.monotonic(), [contents(out)]
    assert finish(start(line))[0] == 0
    seconds = time.monotonic() - started
    outcomes.append(contents(out))
    assert outcomes[0] != outcomes[1]
    landed = 0
    while landed < (kills if thorough else 3):
        earlier = contents(out)
        process = start(f"{line} {change}" if earlier == outcomes[1] else line)
        time.sleep(rng.uniform(0, seconds))
        if process.is_alive():
            os.kill(process.pid, rng.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGINT]))
        status, _ = finish(process)
        landed += status != 0
        finish_replacing(out)  # as the next command does
        if name in SLOW:  # their files hold times or arbitrary names, so no two are alike
            assert contents(out) == earlier or is_whole_model(out)
        else:
            assert contents(out) in outcomes
    for last in f"{line} {change}", line:
        assert finish(start(last))[0] == 0
    assert_no_litter()


def write_folder(path, names, text):
    with output_folder(path, "a test", names) as folder:
        for name in names:
            (folder / name).write_text(text)


def test_a_kill_at_each_step_of_replacing_a_folder(tmp_path):
    script = """
import os, sys
from itertools import count
from tests.faults.test_interruptions import write_folder
steps = count(-int(sys.argv[2]))
sys.addaudithook(lambda event, _: event in ("os.rename", "os.remove", "os.rmdir") and not next(steps) and os._exit(9))
write_folder(sys.argv[1], "bcd", "new")
"""
    old, new, seen = dict.fromkeys("abc", b"old"), dict.fromkeys("bcd", b"new"), []
    for step in count():
        write_folder(folder := tmp_path / str(step), "abc", "old")
        (folder / "mine").write_text("")
        status = subprocess.run([sys.executable, "-c", script, folder, str(step)], cwd=Path(__file__).parents[2])
        finish_replacing(folder)
        seen.append([old | {"mine": b""}, new | {"mine": b""}].index(contents(folder)))
        write_folder(folder, "abc", "old")
        assert sorted(path.name for path in folder.iterdir()) == [".lmadapt-files", "a", "b", "c", "mine"]
        if status.returncode != 9:
            break
    assert status.returncode == 0 and seen == sorted(seen) and 0 < sum(seen) < len(seen) > 5


@pytest.mark.parametrize("name", list(COMMANDS)[:-1])
def test_a_full_disk(start, name):
    """No file may grow to the size of the largest that is needed."""
    line, change, _ = COMMANDS[name]
    assert finish(start(line))[0] == 0
    earlier = contents(Path("out"))
    room = max(map(len, earlier.values())) * 9 // 10
    status, messages = finish(start(f"{line} {change}", [(resource.RLIMIT_FSIZE, room)]))
    assert status == 1 and "Traceback" not in messages and "make room" in messages, messages
    assert contents(Path("out")) == earlier
    assert finish(start(f"{line} {change}"))[0] == 0 and contents(Path("out")) != earlier
    assert_no_litter()


def test_a_closed_pipe_ends_a_command_quietly(samples):
    Path("long").write_text("u the sea1 of law2\n" * 50_000)
    command = "lmadapt-rescore score exported long | head -n 1; exit ${PIPESTATUS[0]}"
    done = subprocess.run(["bash", "-c", command], capture_output=True, text=True)
    assert (done.returncode, done.stdout.count("\n"), done.stderr) == (141, 1, "")
