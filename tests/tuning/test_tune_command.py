"""`tune`, and applying what it writes, on real decodes of the State of the Union."""

import gzip
import json
import random
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from benchmarks.kneser_ney import write_trigram
from lmadapt_rescore.ngram.reading import read_ngram
from lmadapt_rescore.symbols import SymbolTable
from lmadapt_rescore.tuning import gathering
from tests.lattices.support import SOTU

LANG = ["--words", SOTU / "lang/words.txt", "--old-lm", SOTU / "lang/lm.arpa.gz"]


@pytest.fixture(scope="module")
def files(sotu, tmp_path_factory):
    """A folder with 10-best lists of the dev set, and trigrams of the early and the late addresses."""
    folder = tmp_path_factory.mktemp("tuning")
    (folder / "lists").mkdir()
    for path in (sotu / "dev/nbest").iterdir():
        with gzip.open(path, "rt") as lines:
            (folder / "lists" / path.stem).write_text("".join(filter(re.compile(r"\S+-(\d|10)\s").match, lines)))
    shutil.copy(sotu / "dev/text", folder)
    with gzip.open(sotu / "train.txt.gz", "rt") as lines:
        sentences = [words for line in lines if (words := line.split())]
    early, late = sentences[:1500], sentences[-15_000::4]
    (folder / "late.txt").write_text("\n".join(map(" ".join, late)))
    words = [word for sentence in late for word in sentence]
    shuffled = iter(random.Random(0).sample(words, len(words)))
    write_trigram(early, folder / "early.arpa")
    write_trigram(late, folder / "late.arpa")
    write_trigram(late, folder / "over-confident.arpa", discount=0.01)
    write_trigram([[next(shuffled) for _ in sentence] for sentence in late], folder / "shuffled.arpa")
    rows = "".join(f"-4.5 {word}\n" for word in {"</s>", *words})
    (folder / "uniform.arpa").write_text(f"\\data\\\n\\1-grams:\n-0.2 <unk>\n{rows}\\end\\\n")
    return folder


@pytest.fixture
def tune(rescore, files, tmp_path, monkeypatch):
    """Runs in `files`, and returns the weights file's content and the outcome."""
    monkeypatch.chdir(files)

    def run(*arguments):
        outcome = rescore("tune", *arguments, "--out", tmp_path / "weights.json")
        assert outcome.status == 0, outcome.err
        return json.loads((tmp_path / "weights.json").read_text()), outcome

    return run


@pytest.fixture
def apply(rescore, files, tmp_path, monkeypatch):
    """Runs `nbest` or `lattice` in `files`, by default with the weights last tuned, and returns the report."""
    monkeypatch.chdir(files)

    def run(*arguments, weights=tmp_path / "weights.json"):
        shutil.rmtree(tmp_path / "out", ignore_errors=True)
        outcome = rescore(*arguments, "--out", tmp_path / "out", *(["--weights", weights] if weights else []))
        assert outcome.status == 0, outcome.err
        return json.loads((tmp_path / "out/report.json").read_text())

    return run


def errors(report, stage="after"):
    return report["wer"][stage]["errors"]


def write_weights(folder, **mixture):
    numbers = {"nn_weight": 1, "lm_weight": 10, "word_penalty": 0, "first_pass_lm_weight": 10}
    content = {"format": "weights file", "version": 1, **numbers, "first_pass_word_penalty": 0, "mixture": mixture}
    (folder / "weights.json").write_text(json.dumps(content))
    return folder / "weights.json"


def test_two_ngrams_beat_either_alone_with_no_transcripts(tune, apply):
    weights, outcome = tune("lists", "--lm", "early.arpa", "--lm", "late.arpa", "--replace-first-pass")
    [[early, late]] = weights["mixture"]["shares"]
    assert 0.02 < early < 0.4 and f"{late:.3f}" in outcome.out
    mixed = apply("nbest", "late.arpa", "lists", "--ref", "text")
    for name in "early.arpa", "late.arpa":
        assert errors(mixed) < errors(apply("nbest", name, "lists", "--ref", "text", "--nn-weight", 1, weights=None))


@pytest.mark.parametrize("name", ["shuffled.arpa", "uniform.arpa", "over-confident.arpa"])
def test_a_useless_lm_does_no_harm(apply, name):
    report = apply("nbest", name, "lists", "--ref", "text", weights="auto")
    assert report["weights"]["nn_weight"] < 0.05
    assert errors(report) <= errors(report, "before") + 5


def test_the_published_objective_can_be_chosen_and_has_its_trap(tune):
    assert tune("lists", "--lm", "uniform.arpa", "--objective", "published")[0]["nn_weight"] > 0.5


def test_auto_is_tune_then_rescore_and_never_reads_the_references(tune, apply, exported_model, sotu):
    context = ["--segments", sotu / "dev/segments"]
    weights, _ = tune("lists", "--model", exported_model, *context)
    report = apply("nbest", exported_model, "lists", *context, "--ref", "text", weights="auto")
    assert weights.items() >= report["weights"].items() and not weights["mixture"]
    assert 0.05 < weights["nn_weight"] < 0.7
    assert errors(report) < errors(report, "before")


def test_costs_are_those_of_the_mixture_by_class(apply, tmp_path, files):
    shares = [[0.9, 0.1], [0.3, 0.7]]
    lms = [str(files / "early.arpa"), str(files / "late.arpa")]
    write_weights(tmp_path, mix="linear", lms=lms, shares=shares, classes={"the": 1, "<s>": 1})
    apply("nbest", "early.arpa", "lists")
    found = dict(map(str.split, (tmp_path / "out/lmwt.rnn").read_text().splitlines()))
    symbols = SymbolTable()
    models = [read_ngram(path, symbols) for path in lms]
    for key, *words in map(str.split, (files / "lists/words_text").read_text().splitlines()[::97]):
        probabilities = np.exp([-lm.token_costs(symbols.encode(words), np.array([len(words)])) for lm in models])
        probabilities[:, :-1] /= [
            [1 if word in lm.vocabulary and word != "<unk>" else 20_000 for word in words] for lm in models
        ]
        rows = [shares[word in ("<s>", "the")] for word in ["<s>", *words]]
        assert float(found[key]) == pytest.approx(-np.log((probabilities.T * rows).sum(axis=1)).sum(), abs=0.01)


@pytest.mark.parametrize("context", ["first-pass", "rescored"])
def test_lists_and_lattices_get_the_same_mixture_of_any_lms(apply, tmp_path, files, exported_model, context):
    lms = ["first-pass", str(exported_model), str(files / "late.arpa"), str(exported_model)]
    shares = [[0.1, 0.2, 0.6, 0.1], [0.1, 0.4, 0.1, 0.4]]
    write_weights(tmp_path, mix="linear", lms=lms, shares=shares, classes={"the": 1, "of": 1})
    options = [*LANG, "--old-lm-backoff", "failure", "--segments", SOTU / "data/segments", "--context", context]
    texts = []
    for command, *limits in ["nbest", "--n=1000", "--backward-beam=0"], ["lattice", "--beam=9", "--max-ngram-order=0"]:
        assert apply(command, exported_model, SOTU / "decode", *options, *limits)["changed_utterances"]
        texts.append((tmp_path / "out/text").read_text())
    assert texts[0] == texts[1]


@pytest.mark.parametrize("mix", ["linear", "log-linear"])
def test_the_first_pass_lms_whole_share_changes_nothing(apply, tmp_path, files, mix):
    write_weights(tmp_path, mix=mix, lms=["first-pass", str(files / "late.arpa")], shares=[[1, 0]])
    assert apply("lattice", "late.arpa", SOTU / "decode", *LANG)["changed_utterances"] == 0
    assert apply("nbest", "late.arpa", "lists", *LANG)["changed_utterances"] == 0


def test_lattices_are_tuned_on_as_their_lists_are(tune, apply, tmp_path):
    options = ["--lm", "late.arpa", *LANG, "--old-lm-backoff", "failure", "--mix", "linear"]
    on_lattices = tune(SOTU / "decode", *options)[0]["mixture"]["shares"]
    apply("nbest", "late.arpa", SOTU / "decode", *options[2:-2], "--write-archives", weights=None)
    for path in (tmp_path / "out").glob("lat.*"):
        path.unlink()
    np.testing.assert_allclose(tune(tmp_path / "out", *options)[0]["mixture"]["shares"], on_lattices, atol=0.05)


def test_paths_with_the_same_words_are_one_hypothesis(tune, tmp_path):
    """Each lattice has only one word sequence, by two routes, so there is nothing to tune on."""
    the = SymbolTable.read(SOTU / "lang/words.txt")["the"]
    rows = f"0 1 {the} 9,0,\n0 2 {the} 9,1,\n1 9,0,\n2 9,0,\n\n"
    (tmp_path / "lattices").write_text("".join(f"u{number}\n{rows}" for number in range(300)))
    assert "Too little data to tune on: 0 words" in tune(tmp_path / "lattices", "--lm", "late.arpa", *LANG)[1].err
    (tmp_path / "lists").mkdir()
    for name, value in {"words_text": "the", "acwt": 1, "lmwt.nolm": 1, "lmwt.lmonly": 1}.items():
        (tmp_path / "lists" / name).write_text("".join(f"u{row // 2}-{row % 2 + 1} {value}\n" for row in range(600)))
    assert "Too little data to tune on: 0 words" in tune(tmp_path / "lists", "--lm", "late.arpa")[1].err


def test_too_little_data_gets_a_message_and_the_starting_weights(tune, files, tmp_path):
    for path in (files / "lists").iterdir():
        (tmp_path / path.name).write_text("".join(path.read_text().splitlines(True)[:30]))
    weights, outcome = tune(tmp_path, "--lm", "late.arpa", "--start", 0.6, 0.4)
    assert "Too little data" in outcome.err and weights["nn_weight"] == 0.4
    assert tune(tmp_path, "--lm", "late.arpa", "--lm", "early.arpa")[0]["mixture"]["shares"] == [[1 / 3] * 3]


def test_empty_lattices_cost_no_other(tune, tmp_path):
    options = ["--lm", "late.arpa", *LANG]
    (tmp_path / "empty").write_text("nothing\n\n")
    assert "Too little data" in tune(tmp_path / "empty", *options)[1].err
    archives = b"".join(gzip.decompress(path.read_bytes()) for path in sorted(SOTU.glob("decode/lat.*.gz")))
    (tmp_path / "more").write_bytes(b"nothing \n\n" + archives)
    whole = tune(SOTU / "decode", *options)
    assert "Too little" not in whole[1].err
    assert tune(tmp_path / "more", *options)[0]["nn_weight"] == pytest.approx(whole[0]["nn_weight"], abs=0.002)


def test_the_commands_lm_stands_in_for_one_that_has_moved(tune, apply, files, tmp_path):
    shutil.copy(files / "late.arpa", tmp_path)
    tune("lists", "--lm", tmp_path / "late.arpa", "--lm", "early.arpa")
    before = apply("nbest", "early.arpa", "lists", "--ref", "text")
    (tmp_path / "late.arpa").unlink()
    assert apply("nbest", "late.arpa", "lists", "--ref", "text") == before


def test_a_large_input_is_sampled(tune, monkeypatch):
    options = ["lists", "--lm", "early.arpa", "--lm", "late.arpa", "--replace-first-pass"]
    whole = tune(*options)[0]["mixture"]["shares"]
    monkeypatch.setattr(gathering, "_MAX_LIST_COSTS", 60_000)
    sampled = tune(*options)[0]["mixture"]["shares"]
    assert sampled != whole
    np.testing.assert_allclose(sampled, whole, atol=0.05)


@pytest.mark.parametrize("classes", ["2", "3", "tree"])
def test_classes_trust_the_in_domain_lm_more_after_words_it_has_seen(tune, apply, classes):
    options = ["--replace-first-pass", "--classes", classes, "--in-domain-text", "late.txt"]
    mixture = tune("lists", "--lm", "early.arpa", "--lm", "late.arpa", *options)[0]["mixture"]
    if classes != "tree":
        assert len(mixture["shares"]) == int(classes) == mixture["classes"]["the"] + 1
        assert mixture["shares"][-1][1] > mixture["shares"][0][1]
    assert apply("nbest", "late.arpa", "lists")["weights"]["mixture"] == mixture


def test_some_transcripts_correct_a_bad_start(tune, files, tmp_path):
    (tmp_path / "some").write_text("".join((files / "text").read_text().splitlines(True)[::3]))
    options = ["lists", "--lm", "shuffled.arpa", "--start", 0.3, 0.7]
    assert tune(*options)[0]["nn_weight"] > 0.65
    weights, outcome = tune(*options, "--ref", tmp_path / "some")
    assert weights["nn_weight"] < 0.3 and weights["lm_weight"] == 10 and "after" in outcome.out


def test_references_tune_a_mixture_and_the_scales_that_are_not_held(tune, apply):
    options = ["--lm", "early.arpa", "--lm", "late.arpa", "--replace-first-pass", "--ref", "text"]
    weights, outcome = tune("lists", *options, "--word-penalty", 4.25)
    assert (weights["nn_weight"], weights["word_penalty"]) == (1, 4.25) and weights["lm_weight"] != 10
    assert f"[ {errors(apply('nbest', 'late.arpa', 'lists', '--ref', 'text'))} /" in outcome.out.splitlines()[-1]


def test_end_to_end_lists_keep_a_fixed_weight_unless_the_lm_is_useless(rescore, files, tmp_path):
    """The recogniser prefers real sentences to the same words out of order."""
    rng, rows = random.Random(0), []
    for words in [line.split()[1:] for line in (files / "text").read_text().splitlines()[:100]]:
        rows += [f"{' '.join(words)}\t-1\n", *(f"{' '.join(rng.sample(words, len(words)))}\t-2\n" for _ in range(2))]
    (tmp_path / "beams.tsv").write_text("".join(rows))
    weights = {}
    for name in "late", "shuffled":
        options = ["--beam-size", 3, "--weights", "auto", "--out", tmp_path / name]
        outcome = rescore("nbest", files / f"{name}.arpa", tmp_path / "beams.tsv", *options)
        assert "the weight is fixed" in outcome.err and ("its agreement" in outcome.err) == (name == "shuffled")
        weights[name] = json.loads((tmp_path / name / "report.json").read_text())["weights"]["nn_weight"]
    assert weights["shuffled"] < 0.15 < weights["late"]


def test_the_plot_has_wer_only_with_references(tune, tmp_path):
    matplotlib = pytest.importorskip("matplotlib")
    for references in [], ["--ref", "text"]:
        with matplotlib.rc_context({"svg.fonttype": "none"}):
            tune("lists", "--lm", "late.arpa", "--plot", tmp_path / "plot.svg", *references)
        picture = (tmp_path / "plot.svg").read_text()
        assert all(text in picture for text in ["Entropy", "Slope", "Objective", "late.arpa"])
        assert ("WER" in picture) == bool(references)


@pytest.mark.parametrize(
    ("options", "mention"),
    [
        (["--mix", "linear"], "--old-lm"),
        (["--classes", "2"], "--in-domain-text"),
        (["--classes", "tree", "--mix", "log-linear"], "linear mix"),
        (["--start", 0.5, 0.2], "add up to 1"),
        (["--plot", "text"], ".png"),
        (["--lm", "text"], "ARPA"),
        (["--lm", Path(__file__).parents[1] / "ngram/data/G.fst"], "unknown to the model"),
        (["--lm", "uniform.arpa"] * 7, "at most 8"),
    ],
)
def test_bad_options_are_refused(rescore, files, tmp_path, monkeypatch, options, mention):
    monkeypatch.chdir(files)
    assert rescore("tune", "lists", "--lm", "early.arpa", *options, "--out", tmp_path / "weights.json").refused(mention)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "change",
    [
        {"mix": "cubic"},
        {"mix": []},
        {"lms": "ab"},
        {"lms": ["a", "first-pass"]},
        {"lms": ["early.arpa", "gone.arpa"]},
        {"shares": [[0.5, 0.6]]},
        {"shares": [[float("nan"), 1]]},
        {"shares": [["0.5", "0.5"]]},
        {"shares": [0.5, 0.5]},
        {"shares": []},
        {"classes": {"the": 1}},
        {"classes": ["the"]},
        {"more": 1},
    ],
    ids=str,
)
def test_a_damaged_mixture_is_refused(rescore, files, tmp_path, monkeypatch, change):
    monkeypatch.chdir(files)
    path = write_weights(
        tmp_path, **{"mix": "linear", "lms": ["early.arpa", "late.arpa"], "shares": [[0.5, 0.5]], **change}
    )
    outcome = rescore(
        "nbest", files / "early.arpa", SOTU / "decode", *LANG, "--weights", path, "--out", tmp_path / "out"
    )
    assert outcome.refused(path, "correct the")
