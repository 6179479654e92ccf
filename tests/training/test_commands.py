import json
import re
import shutil
import subprocess
import sys
import time
import types
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import log_softmax

from keras_lmadapt import Corpus, Evaluator, TrainedModel
from keras_lmadapt.cli import main
from keras_lmadapt.training import fitting, run
from tests.planted import planted_text, random_model


@pytest.fixture
def fit_arguments(tmp_path):
    (tmp_path / "train").write_text(planted_text(60))
    (tmp_path / "valid").write_text(planted_text(5, seed=1))
    return [
        "fit",
        tmp_path / "train",
        "--valid",
        tmp_path / "valid",
        "--out",
        tmp_path / "model",
        "--hidden=8",
        "--topics=3",
        "--no-cache",
        "--no-backward",
    ]


def test_the_best_epoch_is_kept(command, fit_arguments, tmp_path, monkeypatch):
    evaluate, results = Evaluator.evaluate, []

    def third_epoch_is_worse(*arguments):
        results.append(evaluate(*arguments))
        return replace(results[-1], perplexity=99.0) if len(results) == 3 else results[-1]

    monkeypatch.setattr(Evaluator, "evaluate", third_epoch_is_worse)
    fitted = command(main, *fit_arguments, "--epochs=3")
    assert fitted.status == 0 and fitted.err.count("validation perplexity") == 3
    measured = json.loads(command(main, "perplexity", tmp_path / "model", tmp_path / "valid", "--json").out)
    assert measured["perplexity"] == pytest.approx(results[1].perplexity, rel=1e-4)
    assert measured["perplexity"] != pytest.approx(results[2].perplexity, rel=1e-3)
    assert abs(results[3].log_partition_mean) < 1e-3


def test_a_killed_run_resumes(command, fit_arguments, tmp_path):
    arguments = [*map(str, fit_arguments), "--epochs=12"]
    with subprocess.Popen(["lmadapt", *arguments], stderr=subprocess.PIPE, text=True) as process:
        assert any("Epoch 3/" in line for line in process.stderr)
        process.kill()
    assert not (tmp_path / "model").exists()
    resumed = command(main, *arguments)
    assert resumed.status == 0 and "Resuming" in resumed.err
    assert "Fitting" not in resumed.err and "Epoch 2/" not in resumed.err
    history = TrainedModel.load(tmp_path / "model").training["history"]
    assert [record["epoch"] for record in history] == list(range(1, len(history) + 1)) and len(history) > 3
    costs = [record["train_cost"] for record in history]
    assert max(costs[2:]) < costs[0]
    assert not list(tmp_path.glob("*.npz"))


def test_a_run_killed_in_its_last_stage_does_not_train_the_first_again(command, fit_arguments, tmp_path, monkeypatch):
    arguments = [*fit_arguments, "--epochs=3", "--backward", "--cache"]
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(fitting, "add_cache", lambda *_: 1 / 0)
        command(main, *arguments)
    resumed = command(main, *arguments)
    assert "/3" not in resumed.err and "Epoch 1/1" in resumed.err and not list(tmp_path.glob("*.npz"))
    measured = command(main, "perplexity", tmp_path / "model", tmp_path / "valid").out
    assert measured.split()[1] == resumed.out.split()[-1]


def test_the_time_limit_shortens_the_schedule(command, fit_arguments, tmp_path, monkeypatch):
    """On a clock that ticks whenever it is read."""
    clock = iter(time.monotonic() + 0.5 * np.arange(10_000))
    for module in (run, fitting):
        monkeypatch.setattr(module, "time", types.SimpleNamespace(monotonic=lambda: float(next(clock))))
    deadline = time.monotonic() + 60
    assert command(main, *fit_arguments, "--epochs=1000", "--max-minutes=1").status == 0
    assert deadline - 15 < next(clock) <= deadline + 1
    assert 1 < TrainedModel.load(tmp_path / "model").training["history"][-1]["epoch"] < 10


def test_perplexity_is_exact_and_states_its_oovs(command, planted, tmp_path):
    model = random_model(planted, "none")
    model.save(tmp_path / "model")
    words = ["the", "sea1", "of", "sea2", "unheard", "and", "sea3", "to", "sea4"]
    (tmp_path / "text").write_text(" ".join(words))
    ids = np.array([0, *model.vocabulary.encode(words), 0])
    logits = model.network({"words": ids[None, :-1], "topics": np.ones((1, 10, 1))})[0]
    costs = -log_softmax(logits, axis=1)[range(10), ids[1:]]
    result = json.loads(command(main, "perplexity", tmp_path / "model", tmp_path / "text", "--json").out)
    assert (result["tokens"], result["oovs"]) == (10, 1)
    assert result["perplexity"] == pytest.approx(np.exp(costs.mean()), rel=1e-5)
    assert result["perplexity_without_oovs"] == pytest.approx(np.exp(np.delete(costs, 4).mean()), rel=1e-5)
    printed = command(main, "perplexity", tmp_path / "model", tmp_path / "text").out
    assert re.search(r"10 tokens.*1 OOVs as <unk>\n.*9 tokens", printed)


def test_documents_are_scored_apart(planted, tmp_path):
    model = random_model(planted)
    evaluator, costs = Evaluator(model.network), []
    texts = [planted_text(1, seed, sentences) for seed, sentences in enumerate([2, 30, 25, 3])]
    for text in [*texts, "\n".join(texts)]:
        (tmp_path / "text").write_text(text)
        result = evaluator.evaluate(Corpus.read(tmp_path / "text", model.vocabulary))
        costs.append(result.tokens * np.log(result.perplexity))
    assert costs[-1] == pytest.approx(sum(costs[:-1]), rel=1e-5)


def test_bad_input_gets_one_line_and_no_output(command, fit_arguments, tmp_path):
    assert command(main, "perplexity", tmp_path, tmp_path / "valid").refused(tmp_path, "no trained model")
    assert command(main, *fit_arguments, "--hidden=0").refused("--hidden")
    (tmp_path / "valid").write_text("wir sind das volk und ihr seid es auch nicht mehr\n")
    assert command(main, *fit_arguments).refused("valid", "100%")
    (tmp_path / "train").write_text("")
    assert command(main, *fit_arguments).refused("train", "empty")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["train", "valid"]


def test_another_programs_folder_is_not_overwritten(command, fit_arguments, tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "words.txt").write_text("mine")
    assert command(main, *fit_arguments).refused("words.txt", "overwritten")
    assert (tmp_path / "model" / "words.txt").read_text() == "mine"


@pytest.mark.parametrize("name", ["model.keras", "cache.keras", "words.txt", "description.json"])
def test_a_damaged_model_file_is_named(command, trained_model, sotu, tmp_path, name):
    path = shutil.copytree(trained_model, tmp_path / "model") / name
    path.write_bytes(path.read_bytes()[:500])
    assert command(main, "perplexity", path.parent, sotu / "valid.txt.gz").refused(path)


def test_without_the_train_extra(fit_arguments):
    script = "import sys; sys.modules['tensorflow'] = None; from keras_lmadapt.cli import main; sys.exit(main())"
    done = subprocess.run([sys.executable, "-c", script, *fit_arguments], capture_output=True, text=True)
    assert done.returncode == 1 and done.stderr.count("\n") == 1 and "[train]" in done.stderr
