import json
import subprocess

import numpy as np
import pytest
from scipy.stats import binomtest

from lmadapt_rescore.formats.nbest_input import read_nbest
from lmadapt_rescore.metrics import References, WordErrors, compare
from tests.rescore.support import write_archives


def random_sentences(seed, count=60):
    rng = np.random.default_rng(seed)
    return {f"u{index}": " ".join(rng.choice(list("abcd"), rng.integers(9))) for index in range(count)}


def test_wer_equals_kaldis(kaldi, rescore, tmp_path):
    for name, sentences in (("ref", random_sentences(0)), ("hyp", random_sentences(1, 55))):
        (tmp_path / name).write_text("".join(f"{key} {words}\n" for key, words in sentences.items()))
    for mode in ("all", "present"):
        command = ["compute-wer", "--text", f"--mode={mode}", "ark:ref", "ark:hyp"]
        theirs = subprocess.check_output(command, cwd=tmp_path, text=True)
        assert theirs.startswith(rescore("wer", tmp_path / "ref", tmp_path / "hyp", "--mode", mode).out.strip())


def test_case_and_ignored_words(rescore, tmp_path):
    for name, content in {"ref": "u A b c\n", "hyp": "u a [noise] b\n", "ignore": "[NOISE]\n"}.items():
        (tmp_path / name).write_text(content)

    def errors(*options):
        return json.loads(rescore("wer", tmp_path / "ref", tmp_path / "hyp", "--json", *options).out)["errors"]

    assert (errors(), errors("--case-sensitive"), errors("--ignore-words", tmp_path / "ignore")) == (2, 3, 1)


def test_the_errors_of_a_list_equal_those_of_each_hypothesis(tmp_path):
    sentences = random_sentences(2)
    lists = read_nbest(write_archives(tmp_path, {f"u-{key[1:]}": words for key, words in sentences.items()}))
    references = References({"u": list("ABCADB")}, ignored=["d"])
    expected = [references.score({"u": words.split()}).errors[0] for words in sentences.values()]
    assert references.errors_in(lists[0], lists.symbols).tolist() == expected


def test_the_comparison_agrees_with_a_sign_test():
    def system(errors):
        return WordErrors(np.full(1000, 10), np.array(errors), np.zeros(1000, int), np.zeros(1000, int))

    first, second = system([1] * 120 + [0] * 880), system([0] * 120 + [1] * 85 + [0] * 795)
    change = compare(first, second)
    assert change.p_value == pytest.approx(binomtest(85, 205).pvalue, rel=0.25)
    assert change.difference == pytest.approx(-0.35)
    assert [change.low, change.high] == pytest.approx(-0.35 + np.array([-1.96, 1.96]) * 205**0.5 / 100, abs=0.03)
    assert compare(first, first).p_value == 1
