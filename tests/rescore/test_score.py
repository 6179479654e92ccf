import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from lmadapt_rescore.scoring import devices, model
from lmadapt_rescore.scoring.model import ExportedModel
from lmadapt_rescore.scoring.sentences import score_sentences


@pytest.fixture
def score(rescore, exported_model, tmp_path):
    def run(lines, *options, model=exported_model):
        (tmp_path / "lines").write_text(lines)
        return rescore("score", model, tmp_path / "lines", *options)

    return run


def rows(outcome):
    return {key: list(map(float, costs)) for key, *costs in map(str.split, outcome.out.splitlines())}


def test_the_key_is_not_a_word(score):
    lines = "u-1 we can\nu-2 they can\nu-3\n"
    tokens, totals = rows(score(lines, "--per-token")), rows(score(lines))
    assert [len(costs) for costs in tokens.values()] == [3, 3, 1]
    assert totals["u-1"] != totals["u-2"]
    assert totals == {key: [pytest.approx(sum(costs), abs=1e-4)] for key, costs in tokens.items()}


def test_exact_scores_are_probabilities_and_raw_ones_close(score, exported_model):
    loaded = ExportedModel(exported_model)
    lines = "</s> we must\n" + "".join(f"{word} we must {word}\n" for word in loaded.vocabulary.words[1:])
    for normalize, tolerance in (("exact", 1e-3), ("none", 0.8)):
        costs = [own[2] for own in rows(score(lines, "--per-token", "--normalize", normalize)).values()]
        costs[1] -= loaded.description.unknown_cost
        assert np.logaddexp.reduce(np.negative(costs)) == pytest.approx(0, abs=tolerance)


def test_case_non_speech_and_ignored_words(score, tmp_path):
    (tmp_path / "ignore").write_text("Um\n")
    lines = "a we can\nb WE Can\nc [noise] we !SIL can <SPOKEN_NOISE>\nd <s> we um can </s>\n"
    assert len({cost for (cost,) in rows(score(lines, "--ignore-words", tmp_path / "ignore")).values()}) == 1


def test_an_unknown_word_is_dearer_than_a_rare_one(exported_model):
    loaded = ExportedModel(exported_model)
    for frame in ("{}", "the {} of our nation", "we must {} it", "i thank mister {}", "and {} "):
        rare = score_sentences(loaded, map(frame.format, loaded.vocabulary.words[-200:]))
        unknown, symbol = score_sentences(loaded, [frame.format("zzyzx"), frame.format("<UNK>")])
        assert unknown == symbol > rare.max()


def test_a_fault_late_in_the_text_leaves_no_partial_result(rescore, exported_model, tmp_path):
    (tmp_path / "lines").write_bytes(b"u we can\n" * 40_000 + b"v caf\xe9\n")
    assert rescore("score", exported_model, tmp_path / "lines").refused("lines:40001", "UTF-8")


def test_another_language_is_refused(score):
    assert score("u wir sind das volk und ihr seid es auch nicht mehr\n").refused("lines", "100%")


@pytest.mark.parametrize("name", ["model.json", "words.txt", "weights.bin", "step.onnx"])
def test_a_damaged_model_file_is_named(score, exported_model, tmp_path, name):
    path = shutil.copytree(exported_model, tmp_path / "copy") / name
    path.write_bytes(path.read_bytes()[:-200])
    assert score("u we\n", model=path.parent).refused(path)


def test_a_folder_that_is_no_model_or_a_newer_one(score, trained_model, tmp_path):
    assert score("u we\n", model=trained_model).refused(trained_model, "lmadapt-export")
    (tmp_path / "model.json").write_text(json.dumps({"format": "exported model", "version": 99}))
    assert score("u we\n", model=tmp_path).refused("version 99", "upgrade")


@pytest.mark.skipif(devices.has_gpu(), reason="needs a machine without a GPU")
@pytest.mark.parametrize("driver", [False, True])
def test_cuda_never_falls_back_silently(score, monkeypatch, driver):
    monkeypatch.setattr(model, "has_gpu", lambda: driver)
    assert score("u we\n", "--device=cuda").refused("CUDA")
    automatic = score("u we\n")
    assert list(rows(automatic)) == ["u"] and ("CPU is used" in automatic.err) == driver


@pytest.mark.skipif(not devices.has_gpu(), reason="needs a GPU")
def test_cuda_gives_the_costs_of_the_cpu(score):
    on_cpu, on_gpu = (
        rows(score("u we the people\n", "--per-token", "--device", name))["u"] for name in ("cpu", "cuda")
    )
    assert on_gpu == pytest.approx(on_cpu, abs=1e-3)


@pytest.mark.skipif(not shutil.which("taskset"), reason="needs taskset")
def test_on_one_cpu_in_the_c_locale_with_no_training_libraries(exported_model):
    script = (
        "import sys; sys.modules.update(dict.fromkeys(['tensorflow', 'keras', 'sklearn', 'onnx', 'keras_lmadapt']))\n"
        "from lmadapt_rescore import cli, command\n"
        "assert command.usable_cpus() == 1; sys.exit(cli.main())"
    )
    command = [
        "taskset",
        "-c",
        str(min(os.sched_getaffinity(0))),
        sys.executable,
        "-c",
        script,
        "score",
        exported_model,
    ]
    environment = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    line = "àŠ we 10\xa0000\n".encode()
    done = subprocess.run(
        [*command, "-", "--per-token", "--device=cpu"], input=line, capture_output=True, env=environment
    )
    key, *costs = done.stdout.decode().split()
    assert (done.returncode, done.stderr, key, len(costs)) == (0, b"", "àŠ", 3)


@pytest.mark.parametrize("package", ["keras_lmadapt", "lmadapt_export", "lmadapt_rescore"])
def test_help_has_an_example_and_imports_nothing_heavy(package):
    script = f"import sys; sys.modules['numpy'] = None; from {package}.cli import main; main(['--help'])"
    assert "example:" in subprocess.check_output([sys.executable, "-c", script], text=True)
