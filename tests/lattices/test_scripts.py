"""A real decode directory through each script, then through Kaldi's lattice-best-path and compute-wer."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from lmadapt_rescore.formats.lattice_input import LatticeInput
from tests.lattices.support import SOTU, table

SCRIPTS = Path(__file__).parents[2] / "rescore"
JOBS = 1, 2, 3


@pytest.fixture
def recipe(lang, exported_model, tmp_path, monkeypatch):
    """Runs a script in a folder laid out as Kaldi's recipes are, where it cannot reach Kaldi unless it scores."""
    shutil.copytree(Path(__file__).parent / "recipe", tmp_path, dirs_exist_ok=True)
    for name, target in [
        ("lang", lang),
        ("model", exported_model),
        ("data", SOTU / "data"),
        ("decode", SOTU / "decode"),
    ]:
        shutil.copytree(target, tmp_path / name)
    monkeypatch.chdir(tmp_path)

    def run(script, *arguments, status=0):
        rest = os.environ["PATH"] if "--skip-scoring" not in arguments else os.defpath
        environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{rest}"}
        command = [SCRIPTS / script, *arguments]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
        assert done.returncode == status, [done.stderr, *(log.read_text() for log in tmp_path.glob("*/log/*"))]
        return done.stderr

    return run


def whole_run(rescore, command, *options):
    """The same work in one process."""
    common = ["--words", "lang/words.txt", "--segments", "data/segments", "--ref", "data/text", "--out", "whole"]
    rescore(command, "model", "decode", *common, *options)
    return json.loads(Path("whole/report.json").read_text())["wer"]["after"]


def assert_scored_alike(folder, wer):
    assert table(f"{folder}/best.txt") == table("whole/text")
    assert Path(f"{folder}/wer_10").read_text().startswith(f"%WER {wer['wer']:.2f} [ {wer['errors']} / {wer['words']}")
    assert Path(f"{folder}/num_jobs").read_text() == "3\n"


def archives(name):
    return {key: row for job in JOBS for key, row in table(f"out/archives.{job}/{name}").items()}


def costs(rows):
    return np.array([float(cost) for (cost,) in rows.values()])


def test_pruned_script(recipe, rescore):
    Path("new dir").mkdir()
    Path("new dir/lat.4.gz").write_text("from an earlier run")
    recipe(
        "lmrescore_pruned.sh", "--weight", "0.6", "--max_ngram-order", "3", "lang", "model", "data", "decode", "new dir"
    )
    wer = whole_run(rescore, "lattice", "--old-lm", "lang/G.fst", "--nn-weight=0.6", "--max-ngram-order=3", "--beam=8")
    assert_scored_alike("new dir", wer)
    # Each recording lies in two archives, so equal costs show that context crossed between jobs.
    for one, other in zip(*(LatticeInput(folder, "lang/words.txt") for folder in ("new dir", "whole")), strict=True):
        np.testing.assert_allclose(one.graph, other.graph, atol=1e-3)


@pytest.mark.parametrize(
    ("old_lm", "options", "backoff"),
    [("G.carpa", [], "failure"), ("G.fst", [], "epsilon"), ("G.fst", ["--use-phi", "true"], "failure")],
)
def test_nbest_script(recipe, rescore, old_lm, options, backoff):
    if old_lm == "G.fst":
        Path("lang/G.carpa").unlink()
    beam = f"--backward-beam={4 * bool(options)}"
    recipe(
        "lmrescore_nbest.sh",
        "--N",
        "20",
        *options,
        "--rescore-opts",
        beam,
        "0.8",
        "lang",
        "model",
        "data",
        "decode",
        "out",
    )
    same = ["--old-lm", f"lang/{old_lm}", "--old-lm-backoff", backoff, "--n", "20", "--nn-weight", "0.8"]
    assert_scored_alike("out", whole_run(rescore, "nbest", *same, beam, "--write-archives"))
    for name in "lmwt.rnn", "lmwt.lmonly", "lmwt.interp.0.8":
        np.testing.assert_allclose(costs(archives(name)), costs(table(f"whole/{name}")), atol=1e-3)

    rest, old, new, mixed = (costs(archives(f"lmwt.{name}")) for name in ("nolm", "lmonly", "rnn", "interp.0.8"))
    assert np.allclose(mixed, rest + 0.8 * new + 0.2 * old, atol=1e-3) == (beam == "--backward-beam=0")
    draw = "lattice-to-nbest --n=20 --acoustic-scale=0.1 'ark:gunzip -c out/lat.*.gz|' ark:-"
    subprocess.run(f"{draw} | nbest-to-linear ark:- ark,t:ali ark,t:words ark,t:mixed", shell=True, check=True)
    ours, theirs = (
        sorted(zip(read("words").values(), read("ali").values(), strict=True)) for read in (archives, table)
    )
    assert ours == theirs
    np.testing.assert_allclose(np.sort(costs(table("mixed"))), np.sort(mixed), atol=2e-3)


def test_nbest_script_without_kaldi_or_alignments_or_changes(recipe, rescore):
    options = ["--skip-scoring", "true", "--keep-ali", "false", "--test", "true", "--context", "none"]
    recipe("lmrescore_nbest.sh", *options, "0.8", "lang", "model", "data", "decode", "out")
    assert not any(lattice.frames.any() for lattice in LatticeInput("out", "lang/words.txt"))
    before, after = (rescore("best-path", folder, "--words", "lang/words.txt").out for folder in ("decode", "out"))
    assert before == after


def test_sentence_scores_script(recipe, rescore):
    recipe("compute_sentence_scores.sh", "--ensure-normalized-probs", "true", "model", "temp", "data/text", "scores")
    assert Path("scores").read_text() == rescore("score", "model", "data/text", "--normalize", "exact").out
    assert list(table("scores")) == list(table("data/text"))


def test_sentence_scores_serve_kaldis_own_nbest_steps(recipe, rescore):
    as_in_kaldi = ["--context=none", "--nn-weight=1", "--backward-beam=0"]
    wer = whole_run(rescore, "nbest", "--old-lm", "lang/G.fst", *as_in_kaldi, "--write-archives")
    recipe("compute_sentence_scores.sh", "model", "temp", "whole/words_text", "scores")
    Path("out").mkdir()
    steps = """paste whole/lmwt.nolm scores | awk '{print $1, $2 + $4}' >graph
        linear-to-nbest ark:whole/ali ark:whole/words ark:graph ark:whole/acwt ark:- |
            nbest-to-lattice ark:- 'ark:|gzip >out/lat.1.gz'
        cp decode/num_jobs out; local/score.sh --cmd run.pl data lang out"""
    subprocess.run(["bash", "-eo", "pipefail", "-c", steps], check=True)
    assert_scored_alike("out", wer)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("lang model data decode decode/.", "holds the input lattices"),
        ("lang lang data decode out", "lang is not an exported model"),
        ("data model data decode out", "expected one of these files: data/G.fst data/G.carpa"),
        ("--beam 3 lang model data decode out", "there is no option --beam"),
        ("--normalize yes lang model data decode out", "--normalize takes true or false"),
        ("lang model data decode", "Usage:"),
    ],
)
def test_a_wrong_command_line_changes_nothing(recipe, arguments, message):
    assert message in recipe("lmrescore_pruned.sh", *arguments.split(), status=1)
    assert len(list(Path("decode").glob("lat.*.gz"))) == 3
    assert not Path("out").exists()


def test_a_failed_job_leaves_no_lattices_to_score(recipe):
    Path("decode/lat.2.gz").write_bytes(Path("decode/lat.2.gz").read_bytes()[:5000])
    arguments = ["--context", "none", "lang", "model", "data", "decode", "out"]
    assert "see out/log/rescorelm.*.log" in recipe("lmrescore_pruned.sh", *arguments, status=1)
    assert "is cut off" in Path("out/log/rescorelm.2.log").read_text()
    assert not list(Path("out").glob("lat.*.gz"))
