"""Lattices from real decoders, against Kaldi's programs. sotu/ is a cut of the State of the Union dev decoding."""

import gzip
import itertools

import numpy as np
import pytest

from lmadapt_rescore.errors import InputError
from lmadapt_rescore.formats.kaldi_nbest import read_archives
from lmadapt_rescore.formats.lattice_archives import archive_writer, format_entry
from lmadapt_rescore.formats.lattice_input import LatticeInput
from lmadapt_rescore.lattices.batch import LatticeBatch, batches
from lmadapt_rescore.lattices.collection import DrawnLists
from lmadapt_rescore.lattices.old_lm import OldLm
from lmadapt_rescore.lattices.paths import best_paths, nbest_paths
from lmadapt_rescore.nbest.collection import NBestLists
from lmadapt_rescore.ngram.reading import read_ngram
from lmadapt_rescore.tuning.weights import Weights
from tests.lattices.support import SOTU, run_kaldi, table

USERS = ["filipino-weather", "thai-lotus", "punjabi-digits"]


def archives(source):
    return "ark:gunzip -cf " + " ".join(map(str, source.files)) + "|"


def copy(source, path):
    with archive_writer(str(path)) as add:
        for lattice in source:
            add(lattice)
    return f"ark:{path}"


def assert_equivalent(one, other, count):
    log = run_kaldi("lattice-equivalent", "--num-paths=3", one, other).stderr
    assert f"Done {count} lattices, {count} were equivalent" in log.splitlines()[-1]


@pytest.mark.parametrize(
    ("lattices", "words"),
    [(f"kaldi-users/{name}/decode", f"kaldi-users/{name}/words.txt") for name in USERS]
    + [
        (f"formats/kaldi-text/weather-{kind}.txt.gz", "kaldi-users/filipino-weather/words.txt")
        for kind in ("compact", "noncompact")
    ],
)
def test_kaldi_accepts_our_copy(kaldi, shared_data, tmp_path, lattices, words):
    source = LatticeInput(shared_data / lattices, shared_data / words)
    assert_equivalent(archives(source), copy(source, tmp_path / "copy"), len(source.jobs))


def test_a_key_with_a_space(kaldi, shared_data, tmp_path):
    folder = shared_data / "formats/kaldi-text"
    (tmp_path / "mended").write_text((folder / "theanolm.lat").read_text().replace("utterance 123", "utterance_123 "))
    ours = copy(LatticeInput(folder / "theanolm.lat", folder / "theanolm.words.txt"), tmp_path / "copy")
    assert_equivalent(f"ark:{tmp_path}/mended", ours, 1)


def test_slf_files(kaldi, shared_data, tmp_path):
    source = LatticeInput(shared_data / "formats/slf")
    run_kaldi("lattice-best-path", "--acoustic-scale=0.1", copy(source, tmp_path / "copy"), f"ark,t:{tmp_path}/best")
    batch = LatticeBatch(list(source))
    lists = best_paths(batch, batch.costs(10)).nbest_lists(np.zeros(len(batch)))
    assert {found.key: list(map(str, found.words)) for found in lists} == table(tmp_path / "best")
    assert len(lists) == 5

    # The list that the lattice's own toolkit drew from it.
    key = "AMI_ES2011a_H00_FEE041_0003427_0003714"
    expected = [line.split("|")[1].split() for line in (shared_data / f"formats/nbest/{key}.nbest").open()]
    batch = LatticeBatch([lattice for lattice in batch.lattices if lattice.key == key])
    (found,) = nbest_paths(batch, batch.costs(10), 100).nbest_lists(np.zeros(100))
    assert sorted(source.symbols.decode(found.hypothesis(index)) for index in range(len(found))) == sorted(expected)


def compare_nbest_with_kaldi(source, lm, backoff, folder, count=20):
    """Removes the old LM with the programs that Kaldi's lmrescore_nbest.sh uses."""
    lists, removed, negate = f"ark:{folder}/nbest", f"ark:{folder}/removed", "lattice-scale --lm-scale=-1"
    run_kaldi("lattice-to-nbest", "--acoustic-scale=0.1", f"--n={count}", archives(source), lists)
    if lm.name == "G.carpa":
        run_kaldi("lattice-lmrescore-const-arpa", "--lm-scale=-1", lists, lm, removed)
    else:
        phi = f"--phi-label={source.symbols['#0']} ark:- {lm}"
        how = phi if backoff == "failure" else f"ark:- 'fstproject --project_type=output {lm}|'"
        compose = f"lattice-compose {how} ark:- | lattice-1best ark:- ark:-"
        run_kaldi("bash", "-eo", "pipefail", "-c", f"{negate} {lists} ark:- | {compose} | {negate} ark:- {removed}")
    names = [f"ark,t:{folder}/{name}" for name in ("ali", "words", "graph", "acoustic", "rest")]
    run_kaldi("nbest-to-linear", lists, *names[:4])
    run_kaldi("nbest-to-linear", removed, "ark:/dev/null", "ark:/dev/null", names[4])
    ali, words, graph, acoustic, rest = (table(name.removeprefix("ark,t:")) for name in names)
    expected = {}
    for key in words:
        costs = float(graph[key][0]), float(acoustic[key][0]) / 10, float(graph[key][0]) - float(rest[key][0])
        expected.setdefault(key.rpartition("-")[0], {})[tuple(map(int, words[key]))] = costs, ali[key]

    old_lm = OldLm(read_ngram(lm, source.symbols, backoff))
    for batch in batches(source):
        old_lm.check(best_paths(batch, batch.costs(10)))
        paths = nbest_paths(batch, batch.costs(10), count)
        for found, lattice in zip(paths.nbest_lists(old_lm.path_costs(paths)), paths.lattices(), strict=True):
            theirs = expected.pop(found.key)
            totals = found.graph + found.acoustic / 10
            np.testing.assert_allclose(totals, [sum(costs[:2]) for costs, _ in theirs.values()], atol=0.02)
            ids = map(str, lattice.packed().alignments)
            frames = len(next(iter(theirs.values()))[1])
            for index in np.flatnonzero(totals < (totals[-1] - 0.02 if len(found) == count else np.inf)):
                costs, alignment = theirs[tuple(found.hypothesis(index))]  # any of those tied for last may be kept
                ours = found.graph[index], found.acoustic[index] / 10, found.old_lm[index]
                np.testing.assert_allclose(ours, costs, atol=0.02)
                assert list(itertools.islice(ids, frames)) == alignment
    assert not expected


@pytest.mark.parametrize(("name", "backoff"), [("G.fst", "epsilon"), ("G.fst", "failure"), ("G.carpa", "failure")])
def test_nbest_lists_and_old_lm_costs_equal_kaldis(lang, tmp_path, name, backoff):
    compare_nbest_with_kaldi(LatticeInput(SOTU / "decode", lang / "words.txt"), lang / name, backoff, tmp_path)


@pytest.mark.parametrize("name", USERS)
def test_other_systems_nbest_lists_equal_kaldis(kaldi, shared_data, tmp_path, name):
    folder = shared_data / "kaldi-users" / name
    source = LatticeInput(folder / "decode", folder / "words.txt")
    compare_nbest_with_kaldi(source, folder / "G.fst", "epsilon", tmp_path, count=5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text.replace("e", "é").replace("\\énd", "\\end"), r"it lacks \d+% of the words"),
        (lambda text: text.replace("\n-", "\n-1"), "its costs exceed the graph costs"),
    ],
)
def test_an_old_lm_that_did_not_make_the_lattices_is_refused(tmp_path, change, message):
    (tmp_path / "lm").write_text(change(gzip.decompress((SOTU / "lang/lm.arpa.gz").read_bytes()).decode()))
    source = LatticeInput(SOTU / "decode", SOTU / "lang/words.txt")
    batch = LatticeBatch(list(source))
    with pytest.raises(InputError, match=rf"is not the LM that made these lattices: {message}.*as in '\w+"):
        OldLm(read_ngram(tmp_path / "lm", source.symbols)).check(best_paths(batch, batch.costs(10)))


@pytest.mark.parametrize("name", ["sotu/dev", "sotu/test", "ted/dev", "ted/test"])
def test_our_copy_has_the_decoders_bytes(shared_data, name):
    """But for OpenFst's property bits, which are only hints."""
    source = LatticeInput(shared_data / name, (shared_data / name).parent / "lang/words.txt")
    with gzip.open(source.files[0]) as stream:
        for lattice in source:
            ours = format_entry(lattice)
            theirs, hints = stream.read(len(ours)), ours.index(b"compactlattice44") + 24
            assert (ours[:hints], ours[hints + 8 :]) == (theirs[:hints], theirs[hints + 8 :])
        assert not stream.read()


@pytest.mark.parametrize("name", ["sotu", "ted"])
def test_100_best_lists_equal_those_that_kaldi_drew(shared_data, name):
    folder = shared_data / name
    source = LatticeInput(folder / "dev", folder / "lang/words.txt")
    old_lm = OldLm(read_ngram(folder / "lang/G.fst.gz", source.symbols, "epsilon"))
    drawn = DrawnLists(source, old_lm, Weights.default(lm_weight=10), 100)
    kaldis = NBestLists(read_archives(folder / "dev/nbest", source.symbols), source.symbols)

    def by_words(one):
        words = np.split(one.words, np.cumsum(one.lengths))
        costs = np.column_stack([one.graph + one.acoustic / 10, one.graph, one.old_lm])
        return {ids.tobytes(): row for ids, row in zip(words, costs, strict=False)}

    for ours, theirs in zip(map(by_words, drawn), map(by_words, kaldis), strict=True):
        assert len(ours) == len(theirs)
        last = max(row[0] for row in ours.values())
        clear = [words for words, row in ours.items() if row[0] < last or words in theirs]  # not tied for last
        np.testing.assert_allclose([ours[words] for words in clear], [theirs[words] for words in clear], atol=0.02)


@pytest.mark.parametrize("name", ["sotu/test", "ted/test"])
def test_weight_zero_gives_kaldis_best_paths(kaldi, shared_data, rescore, tmp_path, name):
    lang = (shared_data / name).parent / "lang"
    options = ["--words", lang / "words.txt", "--old-lm", lang / "G.fst.gz", "--nn-weight=0", "--lm-weight=10"]
    rescore("lattice", SOTU / "lang/lm.arpa.gz", shared_data / name, *options, "--out", tmp_path / "out")
    for side, folder in [("before", shared_data / name), ("after", tmp_path / "out")]:
        lattices = f"ark:gunzip -c {folder}/lat.1.gz|"
        run_kaldi("lattice-best-path", "--acoustic-scale=0.1", lattices, f"ark,t:{tmp_path}/{side}")
    ids = table(lang / "words.txt")
    ours = {key: [ids[word][0] for word in words] for key, words in table(tmp_path / "out/text").items()}
    assert ours == table(tmp_path / "before") == table(tmp_path / "after")
