"""What each format version stored must keep opening, and keep giving what it gave then. Never write `v*` again."""

import json
import shutil
from pathlib import Path

import pytest

from keras_lmadapt.cli import main as train_main
from lmadapt_export.cli import main as export_main
from lmadapt_rescore.errors import InputError
from lmadapt_rescore.tuning.weights import Weights
from tests.rescore.support import read_costs

VERSIONS = sorted(Path(__file__).parent.glob("v*"))
pytestmark = pytest.mark.parametrize("stored", VERSIONS, ids=lambda path: path.name)


@pytest.fixture
def assert_rescores_as_then(rescore, stored, tmp_path):
    def check(exported):
        options = ["--utt2spk", stored / "utt2spk", "--weights", stored / "weights.json", "--out", tmp_path / "out"]
        assert rescore("nbest", exported, stored / "lists", *options).status == 0
        assert read_costs(tmp_path / "out/costs") == pytest.approx(read_costs(stored / "costs"), abs=1e-3)

    return check


def test_an_exported_model_and_weights(stored, assert_rescores_as_then):
    assert_rescores_as_then(stored / "exported")


def test_a_trained_model(command, stored, assert_rescores_as_then, tmp_path):
    printed = command(train_main, "perplexity", stored / "trained", stored / "text.txt", "--json").out
    assert json.loads(printed)["perplexity"] == pytest.approx(float((stored / "perplexity").read_text()), rel=1e-4)
    assert command(export_main, stored / "trained", tmp_path / "exported").status == 0
    assert_rescores_as_then(tmp_path / "exported")


def test_a_mixture(stored):
    mixture = Weights.read(stored / "mixture.json").mixture
    assert vars(mixture) == json.loads((stored / "mixture.json").read_text())["mixture"]


def test_a_newer_version_says_so(command, rescore, stored, tmp_path):
    copy = shutil.copytree(stored, tmp_path / "copy")
    for name in "trained/description.json", "exported/model.json", "weights.json":
        (copy / name).write_text(json.dumps(json.loads((copy / name).read_text()) | {"version": 1000}))
    rest = copy / "lists", "--out", tmp_path / "out"
    assert command(export_main, copy / "trained", tmp_path / "out").refused("description.json", "upgrade")
    assert rescore("nbest", copy / "exported", *rest).refused("model.json", "upgrade")
    assert rescore("nbest", stored / "exported", *rest, "--weights", copy / "weights.json").refused("upgrade")


@pytest.mark.parametrize("kind", ["trained", "exported"])
def test_any_one_changed_file_is_named(command, rescore, stored, tmp_path, kind):
    for original in (stored / kind).glob("[!.]*"):
        path = shutil.copytree(stored / kind, tmp_path / original.name) / original.name
        content = path.read_bytes()

        damaged = content.replace(b"sea1 ", b"sea2 ", 1) if path.name == "words.txt" else content[:-9]
        path.write_bytes(damaged)
        if kind == "trained":
            assert command(train_main, "perplexity", path.parent, stored / "text.txt").refused(path)
        else:
            assert rescore("score", path.parent, stored / "text.txt").refused(path)


@pytest.mark.parametrize("penalty", ["9" * 20, "9" * 400, "NaN"])
def test_an_absurd_weight_is_refused(stored, tmp_path, penalty):
    (tmp_path / "weights").write_text((stored / "weights.json").read_text().replace("0.5", penalty))
    with pytest.raises(InputError, match="must be finite"):
        Weights.read(tmp_path / "weights")
