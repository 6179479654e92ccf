import gzip

import numpy as np
import pytest

from keras_lmadapt import Corpus, Epoch, Layout, batches, fit_topics
from keras_lmadapt.batches import evaluation_dataset
from lmadapt_rescore.errors import InputError
from lmadapt_rescore.vocabulary import BOUNDARY
from tests.planted import planted_text

CLEAN = "a b a\nb c a\n\nc once a\n"


def read(tmp_path, text, **options):
    (path := tmp_path / "text.txt").write_bytes(text.encode())
    return Corpus.read(path, **options)


def documents(corpus):
    pairs = zip(corpus.document_offsets, corpus.document_offsets[1:], strict=False)
    return [" ".join(corpus.vocabulary.words[id_] for id_ in corpus.sentences(*pair)) for pair in pairs]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "\n\n a\tb  a \nb c a\n \t\n\nc once a",
        "<s> a b a </s>\n<s> b c a </s>\n\n<s> c once <eps> a </s>\n",
    ],
)
def test_text_as_people_save_it(tmp_path, text):
    corpus = read(tmp_path, text)
    assert corpus.vocabulary.words == ["</s>", "<unk>", "a", "b", "c"]
    assert documents(corpus) == ["a b a </s> b c a </s>", "c <unk> a </s>"]


def test_words_split_at_spaces_and_tabs_only(tmp_path):
    words = ["voilà", "Škoda", "10\xa0000", "a\vb", "c\u2028d"]
    corpus = read(tmp_path, (" ".join(words) + "\n") * 2)
    corpus.vocabulary.write(tmp_path / "words.txt")
    assert type(corpus.vocabulary).read(tmp_path / "words.txt", 7, corpus.vocabulary.checksum).words[2:] == words


def test_a_decoders_word_list_as_vocabulary(tmp_path):
    corpus = read(tmp_path, CLEAN, words=["<eps>", "!SIL", "<UNK>", "B", "A", "UNSEEN", "#0", "<s>", "</s>"])
    assert corpus.vocabulary.words == ["</s>", "<unk>", "A", "B", "UNSEEN"]
    assert corpus.counts.tolist() == [3, 3, 4, 2, 0]


def test_text_whose_rare_words_are_already_replaced_keeps_the_rest(tmp_path):
    assert "once" in read(tmp_path, CLEAN + "<unk> a\n").vocabulary.words


def test_a_kaldi_data_directory(tmp_path):
    (tmp_path / "text").write_text("u1 b a\nu2 a a\nu3 a b\nu4\n")
    (tmp_path / "segments").write_text("u1 one 10.0 11\nu2 two 0 1\nu3 one 9.5 10\nu4 one 9.7 10\n")
    assert documents(Corpus.read(tmp_path)) == ["a b </s> b a </s>", "a a </s>"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("empty", b"\n \n", "is empty"),
        ("keyed", "".join(f"utt-{n} a b\n" for n in range(9)).encode(), "each line with a key"),
        ("singletons", b"a b c\n", "no word that occurs twice"),
        ("cut.gz", gzip.compress(CLEAN.encode() * 1000)[:-20], "cut off"),
        ("latin", "a a\ncafé\n".encode("latin-1"), ":2: is not UTF-8"),
        ("wide", CLEAN.encode("utf-16-le"), "UTF-16"),
    ],
)
def test_bad_text(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        Corpus.read(tmp_path / name)


def runs_of(dataset):
    """What each lane reads between two resets, as lists of (word, target, topics)."""
    runs, lanes = [], {}
    for inputs, targets, weights in dataset.as_numpy_iterator():
        for lane, keeps in enumerate(inputs["keeps_state"]):
            if not keeps:
                lanes[lane] = []
                runs.append(lanes[lane])
            real = weights[lane] > 0
            lanes[lane] += zip(
                inputs["words"][lane, real], targets[lane, real], inputs["topics"][lane, real], strict=True
            )
    return [run for run in runs if run]


@pytest.mark.parametrize("layout", [Layout(4, 5), Layout(3, 7, restart_rate=0.2, resegment_rate=0.3)])
def test_an_epoch_predicts_every_token_once_and_rows_continue(planted, layout, monkeypatch):
    monkeypatch.setattr(batches, "_BLOCK_TOKENS", 3000)
    runs = runs_of(Epoch(planted, layout).dataset())
    assert np.bincount([target for run in runs for _, target, _ in run], minlength=len(planted.counts)).tolist() == (
        planted.counts.tolist()
    )
    for run in runs:
        assert [word for word, _, _ in run[1:]] == [target for _, target, _ in run[:-1]]


def test_skipping_batches_gives_the_rest_of_the_epoch(planted, monkeypatch):
    monkeypatch.setattr(batches, "_BLOCK_TOKENS", 3000)
    epoch = Epoch(planted, Layout(8, 10, 0.1, 0.1), seed=3)
    whole, rest = ([targets for _, targets, _ in epoch.dataset(skip=skip).as_numpy_iterator()] for skip in (0, 61))
    assert len(whole) == len(epoch)
    np.testing.assert_array_equal(whole[61:], rest)


@pytest.mark.parametrize("per_word", [False, True])
def test_topics_come_from_the_words_before(planted, tmp_path, per_word):
    layer = fit_topics(planted, topics=3, window=9, per_word=per_word)
    text = planted_text(6, seed=2).replace("\n\n", "\n", 3)  # so that topics change within a document
    runs = runs_of(evaluation_dataset(read(tmp_path, text, vocabulary=planted.vocabulary), layer))
    assert len(runs) == 3
    for run in runs:
        said, windows = [0] * 9, []
        for word, _, _ in run:
            said += [word] * int(word != BOUNDARY)
            windows.append(said[-9:] if per_word or word == BOUNDARY else windows[-1])
        np.testing.assert_allclose([topics for _, _, topics in run], layer(np.array(windows)), atol=1e-5)


def test_an_epoch_reads_each_text_as_often_as_its_weight(tmp_path):
    paths = [tmp_path / word for word in ("rare", "plain", "often")]
    for path in paths:
        path.write_text(f"{path.name} {path.name}\n\n" * 999 + f"{path.name} {path.name}")
    corpus = Corpus.read(paths, weights=[0.25, 1, 3])
    for text in corpus, corpus.reversed():
        read = np.concatenate([targets.numpy().ravel() for _, targets, _ in Epoch(text, Layout(64)).dataset()])
        rare, plain, often = np.bincount(read)[corpus.vocabulary.encode(path.name for path in paths)]
        assert (rare, plain, often) == (pytest.approx(500, abs=100), 2000, 6000)
    with pytest.raises(InputError, match="each of the 3 texts"):
        Corpus.read(paths, weights=[1, 2])
    paths[1].write_text("\n")
    with pytest.raises(InputError, match="plain: is empty"):
        Corpus.read(paths)
