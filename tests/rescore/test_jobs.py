import gzip
import subprocess
from pathlib import Path

import numpy as np
import pytest

from lmadapt_rescore.cli import rescoring
from lmadapt_rescore.formats.lattice_input import LatticeInput
from lmadapt_rescore.jobs import share_out
from tests.lattices.support import SOTU
from tests.rescore.support import read_costs, read_report, write_archives

LATTICES = [SOTU / "decode", "--words", SOTU / "lang/words.txt", "--old-lm", SOTU / "lang/lm.arpa.gz"]
COMMON = ["--segments", SOTU / "data/segments", "--ref", SOTU / "data/text", "--trn", "--html"]


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def visible(folder):
    return sorted(path.name for path in Path(folder).glob("[!.]*"))


@pytest.mark.parametrize(
    ("verb", "context"), [("nbest", "first-pass"), ("nbest", "rescored"), ("lattice", "first-pass")]
)
def test_the_merged_result_equals_one_jobs(rescore, exported_model, verb, context):
    arguments = [verb, exported_model, *LATTICES, *COMMON, "--context", context]
    printed = rescore(*arguments, "--out=one").out
    for job in 3, 1:  # there are two recordings, so one job has none
        assert rescore(*arguments, "--out=many", f"--job={job}/3")[:2] == (0, "") and not visible("many")
    assert rescore(*arguments, "--out=many", "--job=2/3").out == printed != ""
    assert visible("many") == visible("one")
    for name in "text", "hyp.trn", "report.json", "report.html":
        assert Path("many", name).read_text() == Path("one", name).read_text()
    if verb == "nbest":
        merged, whole = read_costs(Path("many/costs")), read_costs(Path("one/costs"))
        assert list(merged) == list(whole) and merged == pytest.approx(whole, abs=1e-3)
        return
    for merged, whole in zip(*(LatticeInput(name, SOTU / "lang/words.txt") for name in ("many", "one")), strict=True):
        assert merged.key == whole.key and np.array_equal(merged.alignments, whole.alignments)
        np.testing.assert_allclose(merged.graph, whole.graph, atol=1e-3)


def test_word_times_survive_a_job(rescore, exported_model):
    Path("u.slf").write_text("N=3 L=2\nI=0 t=0\nI=1 t=0.4\nI=2 t=0.9\nJ=0 S=0 E=1 W=the\nJ=1 S=1 E=2 W=people\n")
    rescore("lattice", exported_model, "u.slf", "--ctm", "--out=out", "--job=1/1")
    assert Path("out/ctm").read_text() == "u 1 0.00 0.40 the 1.000\nu 1 0.40 0.50 people 1.000\n"


def test_a_rerun_does_only_what_is_missing_and_never_uses_stale_results(rescore, exported_model, monkeypatch):
    scored, rescore_lists = [], rescoring.rescore_lists
    monkeypatch.setattr(rescoring, "rescore_lists", lambda *all_: scored.extend(all_[1].keys) or rescore_lists(*all_))

    def run(jobs, *options):
        scored.clear()
        for job in jobs:
            assert rescore("nbest", exported_model, "lists", "--out=out", f"--job={job}/2", *options).status == 0
        return sorted(scored)

    write_archives(Path("lists"), {"a-1": "we the people", "b-1": "the people"})
    assert sorted(run([1]) + run([1, 2])) == ["a", "b"]
    assert run([1, 2]) == run([2], "--trn") == []
    assert run([1, 2], "--nn-weight=0.3") == ["a", "b"]
    write_archives(Path("lists"), {"a-1": "we the people", "b-1": "people the"})
    assert run([1, 2], "--nn-weight=0.3") == ["a", "b"]
    assert Path("out/text").read_text() == "a we the people\nb people the\n"
    (stored,) = Path("out/.lmadapt-jobs").glob("*.1")
    stored.write_bytes(stored.read_bytes()[:200])
    assert rescore("nbest", exported_model, "lists", "--out=out", "--job=2/2", "--nn-weight=0.3").status == 1


def test_jobs_side_by_side_share_weights_tuned_on_all_their_utterances(rescore, exported_model, sotu):
    rows = {}
    for name in "words_text", "acwt", "lmwt.nolm", "lmwt.lmonly":
        (path,) = (sotu / "dev/nbest").glob(f"{name}*")
        for key, _, value in (line.partition(" ") for line in gzip.decompress(path.read_bytes()).decode().splitlines()):
            if int(key.rpartition("-")[2]) <= 5:
                rows[key] = (*rows.get(key, ()), value)
    lists = write_archives(Path("lists"), rows)
    arguments = ["nbest", exported_model, lists, "--segments", sotu / "dev/segments", "--weights=auto"]
    jobs = [subprocess.Popen(["lmadapt-rescore", *arguments, "--out=many", f"--job={job}/2"]) for job in (1, 2)]
    assert [job.wait() for job in jobs] == [0, 0]
    rescore(*arguments, "--out=one")
    assert read_report(Path("many")) == read_report(Path("one"))
    assert read_report(Path("one"))["weights"]["nn_weight"] != 0.75


def test_recordings_stay_whole_and_loads_are_even():
    rng = np.random.default_rng(0)
    groups, sizes = np.split(rng.permutation(2000), np.arange(10, 2000, 20)), rng.integers(1, 100, 2000)
    owners = share_out(groups, sizes, 7)
    assert all(len(set(owners[group])) == 1 for group in groups)
    assert np.ptp(np.bincount(owners, sizes)[1:]) <= max(sizes[group].sum() for group in groups)


@pytest.mark.parametrize("job", ["0/2", "3/2", "3", "JOB/2"])
def test_a_wrong_job_number(rescore, job):
    assert rescore("nbest", "model", "lists", "--out=out", "--job", job).refused("3/16")
