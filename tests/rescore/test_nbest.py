import gzip
import itertools
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from lmadapt_rescore.formats.nbest_input import read_nbest
from lmadapt_rescore.nbest.decisions import lowest_cost, lowest_risk
from lmadapt_rescore.tuning.weights import Weights
from tests.rescore.support import read_costs, read_report, read_table, write_archives

# The first pass prefers the ungrammatical hypothesis of u1, and the model the other.
LISTS = {
    "u1-1": ("health the of must we care", 100, 0, 10),
    "u1-2": ("we must reform health care", 101, 0, 10),
    "u2-1": "and we will",
    "u2-2": "",
    "v1-1": "and we will",
}


@pytest.fixture
def nbest(rescore, exported_model, tmp_path):
    """Rescores lists in which u1 and u2 share a recording, and returns the folder written."""
    (tmp_path / "segments").write_text("u1 u 0 1\nu2 u 1 2\nv1 v 0 1\n")
    runs = itertools.count()

    def run(lists, *options):
        folder = tmp_path / str(next(runs))
        common = ["--segments", tmp_path / "segments", "--out", folder / "nested" / "out"]
        outcome = rescore("nbest", exported_model, write_archives(folder, lists), *common, *options)
        assert outcome.status == 0, outcome.err
        return common[-1]

    return run


def test_costs_follow_kaldis_formula(nbest):
    out = nbest(LISTS, "--nn-weight=0.6", "--lm-weight=8", "--word-penalty=0.5", "--trn", "--backward-beam=0")
    neural, costs = read_costs(out / "lmwt.rnn"), read_costs(out / "costs")
    assert list(neural) == list(costs) == list(LISTS)
    assert costs["u2-1"] == pytest.approx(100 / 8 + 1 + 0.6 * neural["u2-1"] + 0.4 * 10 + 0.5 * 3, abs=1e-4)
    assert read_table(out / "text") == {"u1": "we must reform health care", "u2": "", "v1": "and we will"}
    assert (out / "hyp.trn").read_text() == "we must reform health care (u1)\n(u2)\nand we will (v1)\n"


def test_context_modes(nbest):
    def costs(lists, context):
        return read_costs(nbest(lists, "--context", context) / "lmwt.rnn")

    alone, first_pass, rescored = (costs(LISTS, context) for context in ("none", "first-pass", "rescored"))
    assert alone["u2-1"] == pytest.approx(alone["v1-1"], abs=1e-4)
    for shared, dropped in ((first_pass, "u1-2"), (rescored, "u1-1")):
        assert shared["v1-1"] == pytest.approx(alone["v1-1"], abs=1e-4)
        assert (shared["u1-1"] == pytest.approx(alone["u1-1"], abs=1e-4)) == (shared is rescored)  # which is causal
        only_that_context = costs({key: row for key, row in LISTS.items() if key != dropped}, "first-pass")
        assert shared["u2-1"] == pytest.approx(only_that_context["u2-1"], abs=1e-4)
    assert np.diff(sorted(own["u2-1"] for own in (alone, first_pass, rescored))).min() > 1e-2


@pytest.mark.parametrize("context", ["first-pass", "rescored", "none"])
def test_the_right_to_left_model_has_half_the_say_among_the_contenders(nbest, trained_model, tmp_path, context):
    from keras_lmadapt import Corpus, Evaluator, TrainedModel

    lists = {"u1-1": "we must reform health care", "u1-2": ("we must reform wealth care", 500, 1, 10)}
    lists |= {"u2-1": "health care is good", "v1-1": "and we will", "v1-2": "and he will"}
    out = nbest(lists, "--nn-weight=1", "--context", context, "--backward-beam=20")
    forward, neural = read_costs(out / "lmwt.rnn"), {key: cost - 11 for key, cost in read_costs(out / "costs").items()}
    model = TrainedModel.load(trained_model)

    def backward_cost(*read_in_turn):
        (tmp_path / "text").write_text("\n".join(lists[key] for key in reversed(read_in_turn)))
        text = Corpus.read(tmp_path / "text", model.vocabulary).reversed()
        ((_, scores, _),) = Evaluator(model.backward, model.cache, as_rescoring=True).token_scores(text)
        return -scores[text.sentence_offsets[-2] :].sum()

    checked = [["v1-1"], ["v1-2"], *{"first-pass": [["u2-1", "u1-1"]], "rescored": [["u1-1", "u2-1"]]}.get(context, [])]
    for keys in checked:
        assert neural[keys[-1]] == pytest.approx((forward[keys[-1]] + backward_cost(*keys)) / 2, abs=1e-3)
    assert neural["u1-2"] - 40 - forward["u1-2"] == pytest.approx(neural["u1-1"] - forward["u1-1"], abs=1e-3)


def test_non_speech_keeps_its_old_cost_and_is_no_context_and_case_is_kept(nbest):
    noisy = {
        key: row.upper() if isinstance(row, str) else (f"[NOISE] {row[0].upper()} !SIL", *row[1:])
        for key, row in LISTS.items()
    }
    clean, out = nbest(LISTS), nbest(noisy)
    kept = {key: 10 * 2 / (len(row[0].split()) + 1) for key, row in noisy.items() if key.startswith("u1")}
    expected = {key: cost + kept.get(key, 0) for key, cost in read_costs(clean / "lmwt.rnn").items()}
    assert read_costs(out / "lmwt.rnn") == pytest.approx(expected, abs=1e-4)
    assert read_table(out / "text")["u1"] == "[NOISE] WE MUST REFORM HEALTH CARE !SIL"


def test_weight_zero_gives_the_first_pass(nbest, tmp_path):
    lists = {"u1-1": ("zzyzx the", 100, 1, 10), "u1-2": ("thank you", 100, 1, 10), "u1-3": ("thank you", 90, 3, 10)}
    out = nbest(lists, "--nn-weight=0")
    assert read_table(out / "text") == {"u1": "zzyzx the"}
    assert list(read_costs(out / "costs").values()) == [21, 21, 22]
    hypotheses = read_nbest(write_archives(tmp_path / "lists", lists))[0]
    assert Weights.default(nn_weight=0).costs(hypotheses, np.array([np.inf, 1, 1])).tolist() == [21, 21, 22]


def test_a_reference_with_no_list_is_reported_and_counted(nbest, tmp_path):
    (tmp_path / "ref").write_text("u1 we must reform health care\nlost three more words\nu2\nv1 and we will\n")
    report = read_report(nbest(LISTS, "--ref", tmp_path / "ref"))
    assert report["missing_utterances"] == ["lost"]
    assert [report["wer"]["after"][count] for count in ("deletions", "errors", "words")] == [3, 3, 11]
    assert read_report(nbest(LISTS, "--ref", tmp_path / "ref", "--mode=present"))["wer"]["after"]["errors"] == 0


def test_minimum_bayes_risk_prefers_the_words_most_hypotheses_share(tmp_path):
    hypotheses = read_nbest(write_archives(tmp_path, {"u-1": "x y z", "u-2": "a b d", "u-3": "a b c", "u-4": "a e c"}))[
        0
    ]
    costs = -np.log([0.31, 0.24, 0.22, 0.23])
    assert (lowest_cost(hypotheses, costs), lowest_risk(hypotheses, costs)) == (0, 2)


def test_real_lists_from_tuning_to_a_lower_wer(rescore, exported_model, sotu, tmp_path):
    def options(name):
        return [sotu / name / "nbest", "--segments", sotu / name / "segments", "--ref", sotu / name / "text"]

    tuned = rescore("tune", *options("dev"), "--model", exported_model, "--out", tmp_path / "new" / "weights")
    weights = ["--weights", tmp_path / "new" / "weights"]
    assert rescore("nbest", exported_model, *options("dev"), *weights, "--out", tmp_path / "dev").out.startswith(
        tuned.out.split("\n", 1)[1]
    )
    for threads in (1, 3):
        rescore(
            "nbest",
            exported_model,
            *options("test"),
            *weights,
            f"--threads={threads}",
            "--out",
            tmp_path / str(threads),
        )
    assert read_costs(tmp_path / "1" / "costs") == pytest.approx(read_costs(tmp_path / "3" / "costs"), abs=1e-3)
    wer = {stage: counts["wer"] for stage, counts in read_report(tmp_path / "1")["wer"].items()}
    assert wer["oracle"] == pytest.approx(10.68, abs=0.005)  # as Kaldi measures it
    assert wer["after"] < wer["before"] - 0.5
    assert rescore("wer", sotu / "test" / "text", tmp_path / "1" / "text").out.startswith(f"%WER {wer['after']:.2f}")


def test_without_recordings_the_command_says_so(rescore, exported_model, tmp_path):
    outcome = rescore("nbest", exported_model, write_archives(tmp_path / "in", LISTS), "--out", tmp_path / "out")
    assert "scored alone" in outcome.err and read_report(tmp_path / "out")["context"] == "none"


def test_bad_input_leaves_the_earlier_output_whole(rescore, exported_model, tmp_path):
    def run(*options):
        return rescore("nbest", exported_model, tmp_path / "in", "--out", tmp_path / "out", *options)

    def written():
        return {path.name: path.read_bytes() for path in (tmp_path / "out").iterdir()}

    lists = write_archives(tmp_path / "in", LISTS)
    (tmp_path / "other").write_text("x y\n")
    assert run("--ref", tmp_path / "other").refused("other") and not (tmp_path / "out").exists()
    assert run().status == 0
    earlier = written()
    assert run("--utt2spk", tmp_path / "other").refused("other", "'u1'")
    assert run("--weights", tmp_path / "other").refused("other", "no weights file")
    assert run("--nn-weight=nan").refused("--nn-weight")
    assert run("--ref", tmp_path / "out" / "text").refused("text", "input")
    (lists / "acwt.gz").write_bytes(gzip.compress((lists / "acwt").read_bytes())[:-9])
    (lists / "acwt").unlink()
    assert run().refused("acwt.gz", "cut off")
    write_archives(lists, {"u-1": "wir sind das volk und ihr seid es auch nicht mehr"})
    assert run().refused(lists, "100%")
    assert written() == earlier


def test_users_files_are_never_replaced(rescore, exported_model, sotu, tmp_path):
    lists, out = write_archives(tmp_path / "in", LISTS), tmp_path / "out"
    out.mkdir()
    reference = shutil.copy(sotu / "dev" / "text", out / "text")
    assert rescore("nbest", exported_model, lists, "--out", out).refused(reference)
    assert rescore("tune", lists, "--model", exported_model, "--ref", reference, "--out", reference).refused(reference)
    kept = reference.rename(out / "notes")
    for options in (["--trn"], []):
        assert rescore("nbest", exported_model, lists, "--out", out, *options).status == 0
    assert kept.read_bytes() == (sotu / "dev" / "text").read_bytes() and not (out / "hyp.trn").exists()


def test_non_speech_does_not_oust_a_real_word(nbest, tmp_path):
    lists = {"u1-1": ("we must protect our future", 100, 0, 36), "u1-2": ("we must protect our [noise]", 110, 0, 36)}
    assert read_table(nbest(lists) / "text") == {"u1": "we must protect our future"}
    (tmp_path / "arpa").write_text("\\data\\\nngram 1=3\n\\1-grams:\n-1 </s>\n-2 <unk>\n-4 [noise]\n\\end\\\n")
    costs = read_costs(nbest(lists | {"u1-3": "we must protect our"}, "--old-lm", tmp_path / "arpa") / "lmwt.rnn")
    assert costs["u1-2"] - costs["u1-3"] == pytest.approx(4 * np.log(10), abs=1e-3)


def test_nemo_from_pipes_with_the_recognisers_own_choice_before(rescore, exported_model, tmp_path):
    def pipe(text):
        read, write = os.pipe()
        os.write(write, text.encode())
        os.close(write)
        return f"/dev/fd/{read}"

    beams, manifest = pipe("we can\t-1\nwe can do it\t-1.1\n"), pipe('{"audio_filepath": "a.wav", "text": "we can"}\n')
    outcome = rescore("nbest", exported_model, beams, "--manifest", manifest, "--word-penalty=-30", "--out", tmp_path)
    assert [line.split()[2] for line in outcome.out.splitlines()] == ["0.00", "100.00", "0.00"]


def test_the_output_may_go_beside_the_lists_again_and_again(rescore, exported_model, tmp_path):
    write_archives(tmp_path, LISTS)
    assert [rescore("nbest", exported_model, tmp_path, "--out", tmp_path).status for _ in range(2)] == [0, 0]


@pytest.mark.parametrize("form", ["{}", "{}/lat.1.gz", "ark:{}/lat.1.gz", "ark:gunzip -c {}/lat.*.gz|"])
@pytest.mark.parametrize("subcommand", ["nbest", "lattice"])
def test_rescored_lattices_that_are_the_input_stay(rescore, exported_model, tmp_path, subcommand, form):
    recipe = Path(__file__).parents[1] / "lattices" / "sotu"
    options = ["--words", recipe / "lang" / "words.txt", "--old-lm", recipe / "lang" / "lm.arpa.gz", "--out", tmp_path]
    assert rescore("lattice", exported_model, recipe / "decode" / "lat.1.gz", *options).status == 0
    lattices = (tmp_path / "lat.1.gz").read_bytes()
    assert rescore(subcommand, exported_model, form.format(tmp_path), *options).refused("another output folder")
    assert (tmp_path / "lat.1.gz").read_bytes() == lattices
