import json
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from lmadapt_rescore.formats.lattice_archives import format_entry
from lmadapt_rescore.formats.lattice_input import LatticeInput
from lmadapt_rescore.lattices.batch import LatticeBatch
from lmadapt_rescore.lattices.lattice import Lattice
from lmadapt_rescore.lattices.paths import nbest_paths
from lmadapt_rescore.scoring import rounds
from tests.lattices.support import SOTU, make_lattice, table

WORDS = SOTU / "lang/words.txt"
KALDI = ["--words", WORDS, "--old-lm", SOTU / "lang/lm.arpa.gz", "--old-lm-backoff", "failure"]
SEGMENTS = ["--segments", SOTU / "data/segments"]
UNPRUNED = ["--beam", "1000", "--max-ngram-order", "0", "--max-active", "1000000"]
SLF = """\
UTTERANCE=talk-1
lmscale=2
N=5 L=6
I=0 t=0.00
I=1 t=0.20
I=2 t=0.50
I=3 t=1.10
I=4 t=1.20
J=0 S=0 E=1 W=<s>
J=1 S=1 E=2 W=the a=-2 l=-1
J=2 S=1 E=2 W=a a=-2 l=-2
J=3 S=2 E=3 W=people a=-9 l=-1
J=4 S=2 E=3 W=$(touch${IFS}ran) a=-8 l=-3
J=5 S=3 E=4 W=!SENT_END l=-1
"""


@pytest.fixture
def run(rescore, exported_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(command, source, *options, out="out", refused=False):
        printed = rescore(command, exported_model, source, "--out", out, *options, refused=refused)
        return printed.err if refused else json.loads(Path(out, "report.json").read_text())

    return run


@pytest.fixture(scope="module")
def lattices():
    return list(LatticeInput(SOTU / "decode", WORDS))


def write(path, lattices):
    Path(path).write_bytes(b"".join(map(format_entry, lattices)))
    return path


def path_costs(source, words=WORDS):
    source = LatticeInput(source, words)
    batch = LatticeBatch(list(source))
    paths = nbest_paths(batch, batch.costs(10), 10_000)
    return {
        (found.key, *source.symbols.decode(found.hypothesis(index))): (found.graph[index], found.acoustic[index])
        for found in paths.nbest_lists(paths.sums(batch.graph))
        for index in range(len(found))
    }


def assert_same_costs(found, expected):
    assert found.keys() == expected.keys()
    np.testing.assert_allclose([found[key] for key in expected], list(expected.values()), atol=5e-3)


@pytest.mark.parametrize("context", ["first-pass", "rescored", "none"])
def test_unpruned_lattices_equal_their_lists_rescored_whole(run, lattices, context):
    batch = LatticeBatch(lattices)
    counts = nbest_paths(batch, batch.costs(10), 400).counts
    small = write("small", [lattice for lattice, count in zip(lattices, counts, strict=True) if count < 400])
    options = [*KALDI, *SEGMENTS, "--context", context]
    assert run("lattice", small, *options, *UNPRUNED)["utterances"] == 7
    run("nbest", small, *options, "--n", "400", "--backward-beam", "0", "--write-lattices", "listed", out="lists")
    assert_same_costs(path_costs("out"), path_costs("listed"))
    assert table("out/text") == table("lists/text")


def test_weight_zero_gives_back_the_first_pass(run, rescore):
    assert run("lattice", SOTU / "decode", *KALDI, *SEGMENTS, "--nn-weight", "0")["changed_utterances"] == 0
    assert Path("out/text").read_text() == rescore("best-path", SOTU / "decode", "--words", WORDS).out
    assert sorted(path.name for path in Path("out").glob("lat.*")) == ["lat.1.gz", "lat.2.gz", "lat.3.gz"]


def test_batching_and_threads_change_nothing(run, monkeypatch):
    run("lattice", SOTU / "decode", *KALDI, *SEGMENTS, "--threads", "1")
    monkeypatch.setattr(rounds, "_UTTERANCES_AT_ONCE", 5)
    monkeypatch.setattr("lmadapt_rescore.lattices.rescoring._BATCH_ARCS", 250)
    run("lattice", SOTU / "decode", *KALDI, *SEGMENTS, "--threads", "3", out="split")
    assert_same_costs(path_costs("split"), path_costs("out"))


def test_context_text_stands_in_for_absent_utterances(run, rescore):
    run("lattice", SOTU / "decode", *KALDI, *SEGMENTS)
    Path("all").write_text(rescore("best-path", SOTU / "decode", "--words", WORDS).out)
    run("lattice", SOTU / "decode/lat.2.gz", *KALDI, *SEGMENTS, "--context-text", "all", out="part")
    assert_same_costs(path_costs("part"), path_costs("out/lat.2.gz"))
    run("lattice", SOTU / "decode/lat.2.gz", *KALDI, *SEGMENTS, out="alone")
    with pytest.raises(AssertionError):
        assert_same_costs(path_costs("alone"), path_costs("part"))


@pytest.mark.parametrize("verb", ["lattice", "nbest"])
def test_an_empty_lattice_is_reported_and_costs_no_other(run, lattices, verb):
    first, middle, last = lattices[:3]
    options = [*KALDI, "--ref", SOTU / "data/text", "--mode", "present"]
    without = run(verb, write("two", [first, last]), *options, out="without")
    report = run(verb, write("three", [first, Lattice.empty(middle.key), last]), *options, "--write-lattices", "new")
    assert report["empty_utterances"] == [middle.key]
    assert table("out/text") == table("without/text") | {middle.key: []}
    lost = len(table(SOTU / "data/text")[middle.key])
    assert report["wer"]["after"]["errors"] == without["wer"]["after"]["errors"] + lost
    assert [bool(len(lattice)) for lattice in LatticeInput("new", WORDS)] == [True, False, True]


@pytest.mark.parametrize("verb", ["lattice", "nbest"])
def test_a_word_outside_the_old_lm_is_reported_and_costs_no_other(run, lattices, verb):
    Path("words.txt").write_text(WORDS.read_text() + "zebra 99999\n")
    odd = make_lattice("odd", [(0, 1, 99999, 20, 5, [1])], [(1, 0, 0, [])])
    report = run(verb, write("in", [lattices[0], odd, lattices[1]]), *KALDI, "--words", "words.txt")
    assert report["utterances_outside_old_lm"] == ["odd"]
    assert all(table("out/text").values())


def test_faults_leave_nothing_written(run, lattices):
    looping = replace(lattices[1], targets=np.where(lattices[1].targets == 2, 0, lattices[1].targets))
    message = run("lattice", write("in", [lattices[0], looping]), *KALDI, "--write-lattices", "new", refused=True)
    assert f"'{looping.key}' has a cycle" in message
    assert "lattice-align-words" in run("lattice", SOTU / "decode", *KALDI, "--ctm", refused=True)
    assert "as --old-lm" in run("lattice", SOTU / "decode", "--words", WORDS, refused=True)
    assert "as --words" in run("nbest", SOTU / "decode", refused=True)
    assert [path.name for path in Path().iterdir()] == ["in"]


def test_input_lattices_are_never_overwritten(run):
    shutil.copytree(SOTU / "decode", "decode")
    assert "would be overwritten" in run("lattice", "decode", *KALDI, out="decode", refused=True)
    for command in "lattice", "nbest":
        message = run(command, "decode", *KALDI, "--write-lattices", "ark:decode/lat.2.gz", refused=True)
        assert "would be overwritten" in message
    assert Path("decode/lat.2.gz").read_bytes() == (SOTU / "decode/lat.2.gz").read_bytes()


def test_slf_is_rescored_against_its_own_lm_scores(run, rescore, exported_model):
    Path("a.slf").write_text(SLF)
    assert run("lattice", "a.slf", "--nn-weight", "1", *UNPRUNED)["weights"]["lm_weight"] == 2
    found = path_costs("out", "out/words.txt")
    Path("text").write_text("".join(f"{number} {' '.join(words)}\n" for number, (_, *words) in enumerate(found)))
    expected = [float(line.split()[1]) for line in rescore("score", exported_model, "text").out.splitlines()]
    assert len(expected) == 4
    np.testing.assert_allclose([graph for graph, _ in found.values()], expected, atol=1e-3)
    assert not Path("ran").exists()


def test_ctm(run):
    Path("a.slf").write_text(SLF)
    Path("segments").write_text("talk-1 talk 60.0 61.2\n")
    run("lattice", "a.slf", "--nn-weight", "0", "--ctm", "--segments", "segments")
    first, second = 1 / (1 + np.exp(-1)), 1 / (1 + np.exp(-1.5))
    assert Path("out/ctm").read_text() == f"talk 1 60.20 0.30 the {first:.3f}\ntalk 1 60.50 0.60 people {second:.3f}\n"


def test_minimum_bayes_risk_prefers_the_words_that_most_paths_share(run):
    sentences = {"of of": 0.4, "the people": 0.33, "the nation": 0.27}
    lines = ["N=5 L=6", *(f"I={node}" for node in range(5))]
    for node, (sentence, probability) in enumerate(sentences.items(), 1):
        first, second = sentence.split()
        lines += [f"J={node} S=0 E={node} W={first} l={np.log(probability)}", f"J={node + 3} S={node} E=4 W={second}"]
    Path("u.slf").write_text("\n".join(lines))
    for options, expected in [([], "of of"), (["--mbr"], "the people")]:
        run("lattice", "u.slf", "--nn-weight", "0", *options)
        assert Path("out/text").read_text() == f"u {expected}\n"


def test_tuning_takes_lattices(rescore, exported_model, run):
    references = ["--ref", SOTU / "data/text"]
    rescore("tune", SOTU / "decode", "--model", exported_model, *KALDI, *references, "--out", "weights.json")
    report = run("lattice", SOTU / "decode", *KALDI, "--weights", "weights.json")
    assert report["weights"]["nn_weight"] == json.loads(Path("weights.json").read_text())["nn_weight"]


@pytest.mark.parametrize("verb", ["nbest", "lattice"])
def test_words_are_read_once_so_they_may_be_a_pipe(run, verb):
    with subprocess.Popen(["cat", WORDS], stdout=subprocess.PIPE) as cat:
        run(verb, SOTU / "decode", *KALDI, "--words", f"/dev/fd/{cat.stdout.fileno()}", out="piped")
    run(verb, SOTU / "decode", *KALDI)
    assert Path("piped/text").read_text() == Path("out/text").read_text()
