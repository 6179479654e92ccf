"""Two real workers on loopback."""

import json
import os
import socket
import subprocess
from contextlib import ExitStack

import numpy as np
import pytest

from keras_lmadapt import Epoch, Layout, TrainedModel
from keras_lmadapt.cli import main
from keras_lmadapt.training.cluster import slurm_configuration
from tests.planted import planted_text, random_model


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


@pytest.fixture
def start_workers():
    def start(*arguments):
        cluster, workers = {"worker": [free_address(), free_address()]}, []
        for index in range(2):
            configuration = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
            options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
            environment = os.environ | {"TF_CONFIG": configuration}
            workers.append(stack.enter_context(subprocess.Popen(["lmadapt", *arguments], env=environment, **options)))
            stack.callback(workers[-1].kill)
        return workers

    with ExitStack() as stack:
        yield start


def test_two_workers_resume_after_a_kill_and_match_one(command, start_workers, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "train").write_text(planted_text(150))
    (tmp_path / "valid").write_text(planted_text(20, seed=1))
    arguments = ["fit", "train", "--valid=valid", "--hidden=16", "--topics=3", "--epochs=4", "--dropout=0.1"]
    arguments += ["--no-cache", "--threads=1", "--max-minutes=60"]
    chief, other = start_workers(*arguments, "--out=two")
    assert any("Epoch 2/" in line for line in chief.stderr)
    other.kill()
    assert chief.wait(120) != 0 and "another worker" in chief.stderr.read()
    assert not (tmp_path / "two").exists()

    workers = start_workers(*arguments, "--out=two")
    (out, err), (other_out, _) = (worker.communicate(timeout=300) for worker in workers)
    assert [worker.returncode for worker in workers] == [0, 0], err
    assert "Resuming" in err and "Epoch 1/4" not in err and "perplexity" in out and not other_out

    assert command(main, *arguments, "--out=one").status == 0
    one, two = (TrainedModel.load(name).training for name in ("one", "two"))
    assert two["best"]["perplexity"] == pytest.approx(one["best"]["perplexity"], rel=0.02)
    assert two["best"]["perplexity"] < 0.95 * two["history"][0]["perplexity"]
    assert two["backward"]["best"]["perplexity"] == pytest.approx(one["backward"]["best"]["perplexity"], rel=0.05)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["one", "train", "two", "valid"]


def test_the_workers_shards_make_up_each_batch(planted):
    epoch, topics = Epoch(planted, Layout(6, restart_rate=0.1)), random_model(planted).network.topic_features
    datasets = (epoch.dataset(topics, lanes=lanes) for lanes in (slice(None), slice(0, 3), slice(3, 6)))
    for whole, *shards in zip(*datasets, strict=True):
        for name, expected in whole[0].items():
            np.testing.assert_allclose(np.concatenate([shard[0][name] for shard in shards]), expected, atol=1e-5)


def test_slurms_tasks_become_workers(monkeypatch):
    variables = {"JOB_ID": "1", "PROCID": "2", "STEP_NUM_TASKS": "3", "STEP_NODELIST": "n[08-09]"}
    for name, value in (variables | {"STEP_TASKS_PER_NODE": "2,1"}).items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    workers = ["n08:20016", "n08:20017", "n09:20016"]
    assert slurm_configuration() == {"cluster": {"worker": workers}, "task": {"type": "worker", "index": 2}}
