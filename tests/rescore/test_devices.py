"""The GPU's way of running graphs, and its running out of memory. Most tests act them out on a CPU."""

from dataclasses import replace

import numpy as np
import onnxruntime
import pytest

from lmadapt_rescore.lattices.expansion import _Search
from lmadapt_rescore.scoring import devices
from lmadapt_rescore.scoring.context import empty_start
from lmadapt_rescore.scoring.graphs import Resident
from lmadapt_rescore.scoring.model import ExportedModel
from lmadapt_rescore.scoring.trie import token_costs
from tests.lattices.support import SOTU
from tests.rescore.support import read_costs

LATTICES = [SOTU / "decode", "--words", SOTU / "lang/words.txt", "--old-lm", SOTU / "lang/lm.arpa.gz"]


@pytest.fixture
def results(rescore, exported_model, tmp_path):
    def run(*options):
        common = [exported_model, *LATTICES, "--segments", SOTU / "data/segments", "--device=cpu", *options]
        for verb in "nbest", "lattice":
            outcome = rescore(verb, *common, "--out", tmp_path / verb)
            assert outcome.status == 0, outcome.err
        return read_costs(tmp_path / "nbest/costs"), (tmp_path / "lattice/text").read_text()

    return run


def assert_same(found, expected):
    assert found[0] == pytest.approx(expected[0], abs=1e-3)
    assert found[1] == expected[1]


def act_as_a_gpu(monkeypatch):
    monkeypatch.setitem(devices._DEVICES, "cpu", replace(devices.Device.named("cuda"), name="cpu"))


def limit_memory(monkeypatch, rows):
    """Returns a list that grows with each failure."""
    bind, failures = onnxruntime.IOBinding.bind_cpu_input, []

    def limited(binding, name, array):
        if name in ("branches", "windows") and len(array) > rows:
            failures.append(name)
            raise RuntimeError("BFCArena::AllocateRawInternal Failed to allocate memory for requested buffer of size 9")
        bind(binding, name, array)

    monkeypatch.setattr(onnxruntime.IOBinding, "bind_cpu_input", limited)
    return failures


@pytest.mark.parametrize("normalize", ["none", "exact"])
def test_the_path_of_a_gpu_gives_the_same_results(results, monkeypatch, normalize):
    expected = results("--normalize", normalize)
    act_as_a_gpu(monkeypatch)
    assert_same(results("--normalize", normalize), expected)


@pytest.mark.skipif(not devices.has_gpu(), reason="needs a GPU")
@pytest.mark.parametrize("option", ["--normalize=none", "--normalize=exact", "--context=rescored"])
def test_a_real_gpu_gives_the_same_results(results, option):
    assert_same(results(option, "--device=cuda"), results(option))


def forbid_copies(monkeypatch):
    for copying in "__array__", "__getitem__":
        monkeypatch.setattr(Resident, copying, lambda *_, **__: pytest.fail("a state was copied to the host"))


def test_no_state_of_a_lattice_leaves_the_device(rescore, exported_model, monkeypatch, tmp_path):
    act_as_a_gpu(monkeypatch)
    run, searches = _Search.run, []

    def watched(search):
        searches.append(search)
        with monkeypatch.context() as patch:
            forbid_copies(patch)
            return run(search)

    monkeypatch.setattr(_Search, "run", watched)
    assert rescore("lattice", exported_model, *LATTICES, "--device=cpu", "--threads=1", "--out", tmp_path).status == 0
    assert searches


def test_no_state_of_a_trie_leaves_the_device(exported_model, monkeypatch):
    act_as_a_gpu(monkeypatch)
    scorer = ExportedModel(exported_model, "cpu").scorer
    starts = empty_start(scorer)
    forbid_copies(monkeypatch)
    words = np.random.default_rng(0).integers(2, 6, 300)
    assert token_costs(scorer, starts, np.zeros(50, int), words, np.full(50, 6)).min() > 0


@pytest.mark.parametrize("threads", [1, 2])
def test_batches_shrink_until_they_fit(results, monkeypatch, threads):
    expected = results()
    act_as_a_gpu(monkeypatch)
    failures = limit_memory(monkeypatch, rows=20)
    assert_same(results("--threads", threads), expected)
    assert failures


def test_a_device_with_no_room_gives_one_line(rescore, exported_model, monkeypatch, tmp_path):
    limit_memory(monkeypatch, rows=0)
    (tmp_path / "text").write_text("u we the people\n")
    assert rescore("score", exported_model, tmp_path / "text", "--device=cpu").refused("out of memory")
