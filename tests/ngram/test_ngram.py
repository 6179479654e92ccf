"""N-gram costs against the definition of back-off and against Kaldi. data/G.* are Kaldi's builds of data/lm.arpa."""

import gzip
import itertools
import math
import struct
import subprocess
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from lmadapt_rescore.arrays import row_sums
from lmadapt_rescore.errors import InputError
from lmadapt_rescore.ngram.reading import read_ngram
from lmadapt_rescore.symbols import SymbolTable

DATA = Path(__file__).parent / "data"
TOY = (DATA / "lm.arpa").read_text()
LN10 = math.log(10)
READINGS = ["failure", "epsilon"]
KINDS = ["lm.arpa", "G.fst", "G.carpa"]


def costs_of(path, sentences, backoff="failure", words=None):
    symbols = SymbolTable()
    model = read_ngram(path, symbols, backoff, words or DATA / "words.txt")
    lengths = np.array([len(sentence) for sentence in sentences])
    return row_sums(model.token_costs(symbols.encode(itertools.chain(*sentences)), lengths), lengths + 1)


def written(folder, content):
    (path := folder / "lm").write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def random_ngrams(rng, order):
    """Unnormalised and pruned at random, so that backing off is often cheaper and suffixes are often missing."""
    ngrams = {(word,): None for word in ["<s>", "</s>", "a", "b", "c"]}
    for n in range(1, order):
        for history in [ngram for ngram in ngrams if len(ngram) == n and ngram[-1] != "</s>"]:
            ngrams |= {(*history, word): None for word in ["</s>", "a", "b", "c"] if rng.random() < 0.6}
    has_backoff = {ngram: len(ngram) < order and ngram[-1] != "</s>" and rng.random() < 0.7 for ngram in ngrams}
    return {ngram: (rng.uniform(-2, 0), rng.uniform(-1, 0.3) * has_backoff[ngram]) for ngram in ngrams}


def arpa_text(ngrams, order):
    rows = [
        [f"{p:.6f}\t{' '.join(ngram)}" + f"\t{b:.6f}" * (b != 0) for ngram, (p, b) in ngrams.items() if len(ngram) == n]
        for n in range(1, order + 1)
    ]
    counts = [f"ngram {n}={len(lines)}" for n, lines in enumerate(rows, 1)]
    sections = ["\n".join([f"\n\\{n}-grams:", *lines]) for n, lines in enumerate(rows, 1)]
    return "\n".join(["\\data\\", *counts, *sections, "\n\\end\\\n"])


def defined_cost(ngrams, order, history, words, backoff):
    if not words:
        return 0.0
    history = history[max(0, len(history) - order + 1) :]
    ways = []
    if (ngram := (*history, words[0])) in ngrams:
        ways.append(-ngrams[ngram][0] * LN10 + defined_cost(ngrams, order, ngram, words[1:], backoff))
    if history and (backoff == "epsilon" or not ways):
        weight = ngrams.get(history, (0, 0))[1]
        ways.append(-weight * LN10 + defined_cost(ngrams, order, history[1:], words, backoff))
    return min(ways)


@pytest.mark.parametrize("backoff", READINGS)
@pytest.mark.parametrize("seed", range(15))
def test_costs_follow_the_definition(tmp_path, seed, backoff):
    rng, order = np.random.default_rng(seed), seed % 5 + 1
    ngrams = random_ngrams(rng, order)
    sentences = [rng.choice(["a", "b", "c"], rng.integers(6)).tolist() for _ in range(30)]
    expected = [defined_cost(ngrams, order, ("<s>",), [*sentence, "</s>"], backoff) for sentence in sentences]
    costs = costs_of(written(tmp_path, arpa_text(ngrams, order)), sentences, backoff)
    np.testing.assert_allclose(costs, expected, atol=1e-4)


@pytest.mark.parametrize("backoff", READINGS)
def test_states_with_one_identity_have_one_future(tmp_path, backoff):
    symbols = SymbolTable()
    model = read_ngram(written(tmp_path, arpa_text(random_ngrams(np.random.default_rng(1), 3), 3)), symbols, backoff)
    histories = symbols.encode(np.ravel(list(itertools.product("abc", repeat=6)))).reshape(-1, 6)
    states = model.start(len(histories))
    for words in histories.T:
        states = model.step(states, words)[0]
    _, firsts, groups = np.unique(model.identities(states), return_index=True, return_inverse=True)
    assert len(firsts) < 60
    for future in histories[::31]:
        current, costs = states, 0
        for word in future:
            current, cost = model.step(current, np.full(len(states), word))
            costs += cost
        np.testing.assert_allclose(costs, costs[firsts][groups], atol=2e-3)


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_is_told_by_content_and_gives_both_readings(tmp_path, kind):
    (path := tmp_path / "model.gz").write_bytes(gzip.compress((DATA / kind).read_bytes()))
    assert costs_of(path, [["c", "a", "b"]]) / LN10 == pytest.approx(0.3 + 0.9 + 0.1 + 0.5 + 2.0 + 0.15 + 0.2)
    assert costs_of(path, [["c", "a", "b"]], "epsilon") / LN10 == pytest.approx(0.3 + 0.9 + 0.1 + 0.5 + 0.2 + 0.6 + 0.2)


@pytest.mark.parametrize("backoff", READINGS)
@pytest.mark.parametrize("kind", KINDS)
def test_markers_case_and_unknown_words(kind, backoff):
    sentences = [["a", "<unk>"], ["<s>", "a", "<eps>", "<unk>", "</s>"], ["A", "<UNK>"], ["a", "d"], ["a", "new"]]
    np.testing.assert_allclose(costs_of(DATA / kind, sentences, backoff) / LN10, 0.3 + 0.1 + 0.2 + 1.5 + 0.8, 1e-6)


@pytest.mark.parametrize("backoff", READINGS)
def test_without_unk_an_unknown_word_is_impossible_not_cheap(tmp_path, backoff):
    symbols = SymbolTable()
    model = read_ngram(written(tmp_path, TOY.replace("-1.5\t<unk>\n", "")), symbols, backoff)
    words = symbols.encode(["a", "d", "b"])
    assert model.knows(words).tolist() == [True, False, True]
    np.testing.assert_allclose(model.token_costs(words, np.array([3])) / LN10, [0.3, np.inf, 0.6, 0.2], 1e-6)


def test_an_empty_top_order_with_padded_counts(tmp_path):
    text = "\\data\\\nngram  1=   3\nngram  2=   1\nngram  3=   0\n\\1-grams:\n-1 </s>\n-9 <s> -.5\n-2 a\n"
    path = written(tmp_path, text + "\\2-grams:\n-.25 <s> a\n\\3-grams:\n\\end\\")
    np.testing.assert_allclose(costs_of(path, [["a", "a"], []]) / LN10, [3.25, 1.5], 1e-6)


@pytest.mark.parametrize("word", ["x\vy", "à\u00a0Š", "\\end\\", "-1.5", "nan"])
def test_words_are_split_at_spaces_and_tabs_only(tmp_path, word):
    path = written(tmp_path, f"\\data\\\n\\1-grams:\n-1\t</s>\n-9\t<s>\n-2\t{word}\n\\end\\\n")
    assert costs_of(path, [[word, word]]) / LN10 == pytest.approx(5)


@pytest.mark.parametrize(
    "text",
    ["\ufeff" + TOY.replace("\n", "\r\n"), TOY.replace("\t", "  ").replace("\n", " \n\n "), "a preamble\n" + TOY[:-1]],
)
def test_untidy_files_read_as_the_tidy_one(tmp_path, text):
    assert (
        costs_of(written(tmp_path, text), ["aba", "bac"]).tolist()
        == costs_of(DATA / "lm.arpa", ["aba", "bac"]).tolist()
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", r"no \\data\\ line"),
        (TOY[:-20], r":24: expected a log-probability, a 3-gram"),
        (TOY.replace("\\end\\", ""), "cut off"),
        (TOY.replace("-0.4\t", "nan\t"), ":17: expected a log-probability"),
        (TOY.replace("-0.25", "-0,25"), ":11: expected a log-probability"),
        (TOY.replace("\\2-grams", "\\3-grams"), ":14: expected the 2-grams"),
        (TOY.replace("c c", "a c"), "'a c' twice"),
        (TOY.replace("</s>", "end"), "no probability for </s>"),
        ("\\data\\\n\\1-grams:\n\\end\\\n", "no unigrams"),
        ("iARPA\n" + TOY, "compile-lm"),
        ((DATA / "G.fst").read_bytes().replace(b"\6\0\0\0vector", b"\5\0\0\0const"), "fstconvert"),
        (b"\0B\4\0\0\0\0", "untagged"),
    ],
    ids=lambda value: value[:12],
)
def test_bad_files_are_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        costs_of(written(tmp_path, text), [])


def test_another_words_txt_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"unlike words\.txt"):
        costs_of(DATA / "G.carpa", [], words=written(tmp_path, "a 1\n<s> 2\n</s> 3\n"))


def test_carpa_children_reached_through_the_overflow_table(tmp_path):
    data = (DATA / "G.carpa").read_bytes()
    start = data.index(b"<LmStates> ") + len(b"<LmStates> ") + 9
    ints = np.frombuffer(data[start : data.index(b"</LmStates>")], "<i4").copy()
    overflow, place = [], 0
    while place < len(ints):
        for info in range(place + 4, place + 4 + 2 * ints[place + 2], 2):
            if ints[info] % 2:
                overflow.append(place + ints[info] // 2 + 1)
                ints[info] = -2 * (len(overflow) - 1) - 1
        place += 3 + 2 * ints[place + 2]
    table = struct.pack(f"<bi{len(overflow)}q", 4, len(overflow), *overflow)
    data = data[:start] + ints.tobytes() + data[start + ints.nbytes :].replace(b"w> \4\0\0\0\0", b"w> " + table)
    assert len(overflow) == 3
    assert costs_of(written(tmp_path, data), ["aba", "bac"]) == pytest.approx(
        costs_of(DATA / "lm.arpa", ["aba", "bac"])
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", KINDS)
def test_damaged_files_give_a_message_or_costs(tmp_path, kind):
    rng, clean, words = np.random.default_rng(0), (DATA / kind).read_bytes(), SymbolTable.read(DATA / "words.txt")
    patches = [struct.pack("<i", value) for value in (0, 1, 2, 3, -1, -3, 2**31 - 1, -(2**31), 0x7F800000, 0x7F7FFFFF)]
    refused = 0
    tracemalloc.start()
    for trial in range(600):
        data = bytearray(clean[: rng.integers(len(clean))] if trial % 10 == 0 else clean)
        for place in rng.integers(len(clean), size=rng.integers(1, 3)):
            patch = patches[rng.integers(len(patches))] if trial % 3 else rng.bytes(1)
            data[place : place + len(patch)] = patch
        try:
            costs = costs_of(written(tmp_path, bytes(data)), ["abac", "ccb", ""], READINGS[trial % 2], words)
            assert (costs > -np.inf).all()
        except InputError:
            refused += 1
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 100 < refused < 600
    assert peak < 20e6


def run(command, folder, text=None):
    return subprocess.run(
        command, shell=True, cwd=folder, input=text, text=True, check=True, capture_output=True
    ).stdout


def kaldi_costs(folder, program, sentences, words):
    lattices = "".join(
        f"u{number}\n"
        + "".join(f"{i} {i + 1} {words[w]} 0,0,\n" for i, w in enumerate(sentence))
        + f"{len(sentence)}\n\n"
        for number, sentence in enumerate(sentences)
    )
    to_costs = "lattice-1best ark:- ark:- | nbest-to-linear ark:- ark:/dev/null ark:/dev/null ark,t:-"
    return [float(line.split()[1]) for line in run(f"{program} ark:- | {to_costs}", folder, lattices).splitlines()]


def check_against_kaldi(folder, text, kinds=KINDS):
    """Build G.fst and G.carpa with Kaldi, and compare all three kinds with what its programs make of those."""
    (folder / "lm.arpa").write_text(text)
    words, numbered, ngrams, order = SymbolTable(), [], [], 0
    words.encode(["#0", "<s>", "</s>"])
    for fields in map(str.split, text[text.rindex("\\data\\") :].splitlines()):
        if fields and fields[0].startswith("\\"):
            order += fields[0].endswith("-grams:")
        elif fields and order:
            ngrams.append([word for word in fields[1 : order + 1] if word not in ("<s>", "</s>")])
            fields[1 : order + 1] = map(str, words.encode(fields[1 : order + 1]))
        numbered.append(" ".join(fields) + "\n")
    (folder / "words.txt").write_text("".join(f"{word} {id_}\n" for word, id_ in words.items()))
    rng = np.random.default_rng(0)
    sentences = [[word for row in rng.integers(len(ngrams), size=3) for word in ngrams[row]] for _ in range(60)]

    run("arpa2fst --disambig-symbol='#0' --read-symbol-table=words.txt lm.arpa G.fst", folder)
    run("arpa2fst --read-symbol-table=words.txt --keep-symbols lm.arpa boundaries.fst", folder)
    run("fstproject --project_type=output G.fst projected.fst", folder)
    epsilon = kaldi_costs(folder, "lattice-lmrescore ark:- projected.fst", sentences, words)
    failure = kaldi_costs(folder, "lattice-compose --phi-label=1 ark:- G.fst", sentences, words)
    if "G.carpa" in kinds:
        run("arpa-to-const-arpa --bos-symbol=2 --eos-symbol=3 - G.carpa", folder, "".join(numbered))
        const_arpa = kaldi_costs(folder, "lattice-lmrescore-const-arpa ark:- G.carpa", sentences, words)
    for kind, backoff in itertools.product([*kinds, "projected.fst", "boundaries.fst"], READINGS):
        expected = epsilon if backoff == "epsilon" else const_arpa if kind == "G.carpa" else failure
        costs = costs_of(folder / kind, sentences, backoff, words)
        np.testing.assert_allclose(costs, expected, 1e-5, 2e-3, err_msg=f"{kind} {backoff}")


@pytest.mark.parametrize("order", [2, 3, 4, 5])
def test_random_models_against_kaldi(kaldi, tmp_path, order):
    check_against_kaldi(tmp_path, arpa_text(random_ngrams(np.random.default_rng(order), order), order))


@pytest.mark.parametrize(
    "name",
    [
        "formats/arpa/kaldi-input.arpa",
        *(f"formats/arpa/{name}" for name in ["kenlm-test.arpa", "kenlm-test_nounk.arpa", "quicklm-turtle.lm"]),
        *(f"formats/arpa/{name}.gz" for name in ["srilm-weather.arpa", "irstlm-phones.arpa", "cmuclmtk-100.lm"]),
        *(f"kaldi-users/{name}/lm.arpa" for name in ["filipino-weather", "thai-lotus"]),
    ],
)
def test_other_toolkits_files_against_kaldi(kaldi, shared_data, tmp_path, name):
    data = (shared_data / name).read_bytes()
    check_against_kaldi(tmp_path, (gzip.decompress(data) if name.endswith(".gz") else data).decode())


@pytest.mark.parametrize(("name", "kinds"), [("unused", ["lm.arpa", "G.fst"]), ("missing", ["G.fst"])])
def test_files_with_unlisted_histories_which_kaldi_makes_no_carpa_of(kaldi, shared_data, tmp_path, name, kinds):
    check_against_kaldi(tmp_path, (shared_data / f"formats/arpa/kaldi-{name}_backoffs.arpa").read_text(), kinds)


def test_files_that_are_not_whole_models(shared_data, capsys):
    costs = costs_of(shared_data / "formats/arpa/kaldi-missing_backoffs.arpa", ["bab"])
    assert costs / LN10 == pytest.approx(2.5 + 3.456783 + 5.234679 + 3.3 + 3.456783 + 4.333333)
    assert "left out 1 n-grams" in capsys.readouterr().err
    with pytest.raises(InputError, match="IRSTLM"):
        costs_of(shared_data / "formats/arpa/irstlm-intermediate.ilm.gz", [])
    # With no <s>, a sentence starts from no history.
    assert costs_of(shared_data / "formats/arpa/kaldi-missing_bos.arpa", [[]]) / LN10 == pytest.approx(4.333333)


@pytest.mark.parametrize("name", ["filipino-weather", "thai-lotus", "punjabi-digits"])
def test_users_grammars_against_kaldi(kaldi, shared_data, tmp_path, name):
    folder = shared_data / "kaldi-users" / name
    words = SymbolTable.read(folder / "words.txt")
    sentences = [[w for w in line.split()[1:] if w in words] for line in (folder / "text").read_text().splitlines()]
    run(f"fstproject --project_type=output {folder}/G.fst G.fst", tmp_path)
    expected = kaldi_costs(tmp_path, "lattice-lmrescore ark:- G.fst", sentences, words)
    np.testing.assert_allclose(costs_of(folder / "G.fst", sentences, "epsilon", words), expected, 1e-5, 2e-3)


def test_the_epsilon_reading_is_the_old_lm_cost_of_kaldis_lists(shared_data):
    def rows(name):
        with gzip.open(shared_data / "sotu/dev/nbest" / name, "rt") as stream:
            return [line.split()[1:] for line in stream][::10]

    lang = shared_data / "sotu/lang"
    costs = costs_of(lang / "G.fst.gz", rows("words_text.gz"), "epsilon", lang / "words.txt")
    np.testing.assert_allclose(costs, np.array(rows("lmwt.lmonly.gz"), float)[:, 0], 1e-5, 2e-3)
