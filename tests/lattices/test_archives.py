import gzip
import io
import struct
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from lmadapt_rescore.errors import InputError
from lmadapt_rescore.formats import automata, binary_lattice, lattice_archives
from lmadapt_rescore.formats.lattice_archives import archive_writer, format_entry, read_archive
from lmadapt_rescore.formats.lattice_input import LatticeInput
from lmadapt_rescore.lattices.batch import LatticeBatch
from lmadapt_rescore.lattices.lattice import Lattice
from lmadapt_rescore.lattices.paths import nbest_paths
from tests.lattices.support import WORDS, assert_same_routes, make_lattice, random_lattice, routes, run_kaldi

LATTICES = [*map(random_lattice, range(20)), Lattice.empty("empty"), replace(random_lattice(20), key="à\u00a0Š")]
FORMS = pytest.mark.parametrize(("text", "compact"), [(False, True), (False, False), (True, True), (True, False)])
TEXT = "u \n7\t3\t1\t1.5,20,4_4_9\n7\t3\t2\n3\t5\t0\t0,1e1,\n3\t0.5,0,6\n5\n\nv \n0\t1\t3\t1,2,\n1\n\n"


@pytest.fixture
def words(tmp_path):
    (path := tmp_path / "words.txt").write_text("".join(f"{word} {id_}\n" for id_, word in enumerate(WORDS)))
    return path


def archive(lattices=LATTICES, text=False, compact=True):
    return b"".join(format_entry(lattice, text, compact) for lattice in lattices)


def parse(data):
    return list(read_archive(io.BytesIO(data), "in.ark"))


def assert_same(found, expected=LATTICES):
    found = list(found)
    assert [lattice.key for lattice in found] == [lattice.key for lattice in expected]
    for one, other in zip(found, expected, strict=True):
        assert_same_routes(routes(one), routes(other))


@FORMS
@pytest.mark.parametrize("block", [7, 1 << 20])
def test_round_trip(monkeypatch, text, compact, block):
    monkeypatch.setattr(lattice_archives, "_ARCHIVE_BLOCK", block)
    monkeypatch.setattr(lattice_archives, "_MAX_KEY_BYTES", 20)
    assert_same(parse(archive(text=text, compact=compact)))


@FORMS
def test_kaldi_and_we_read_each_other(kaldi, tmp_path, text, compact):
    lattices = LATTICES[:-1]
    (tmp_path / "ours").write_bytes(archive(lattices, text, compact))
    for flags in "ark", "ark,t":
        for kind in "true", "false":
            run_kaldi("lattice-copy", f"--write-compact={kind}", f"ark:{tmp_path}/ours", f"{flags}:{tmp_path}/theirs")
            assert_same(parse((tmp_path / "theirs").read_bytes()), lattices)


def test_text_rows_mean_what_kaldi_means():
    assert [route[:4] for route in routes(parse(TEXT.encode())[0])] == [
        ((2,), (6,), 0.5, 0),
        ((2,), (), 0, 10),
        ((1,), (4, 4, 9, 6), 2, 20),
        ((1,), (4, 4, 9), 1.5, 30),
    ]
    (frames,) = parse(b"u\n0 1 8 2\n1 2 9 0 1,2\n2 3 0 0 Infinity,Infinity\n2\n3\n\n")
    assert [route[:4] for route in routes(frames)] == [((2,), (8, 9), 1, 2)]
    assert len(frames) == 3  # the two frames are one arc


@pytest.mark.parametrize(
    "saved",
    [
        TEXT.replace("\n", "\r\n"),
        TEXT.replace("\t", "  "),
        TEXT.replace("\n", " \n"),
        "\ufeff" + TEXT,
        "\n\n" + TEXT.replace("\n\n", "\n\n\n"),
        TEXT.rstrip(),
        TEXT.replace("7", "700000000"),
    ],
)
def test_text_as_people_save_it(saved):
    assert_same(parse(saved.encode()), parse(TEXT.encode()))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0\t1\t3\t1,2,", "0\t1\tword\t1,2,", r"in.ark:9: the lattice of 'v' has the row '0\\t1\\tword"),
        ("1,2,", "BadNumber,2,", "in.ark:9: the lattice of 'v' has the row"),
        ("1,2,", "nan,2,", "'v' has a cost that is NaN"),
        ("1,2,", "1,-Infinity,", "'v' has a cost that is NaN or minus infinity"),
        ("4_4_9", "4__9", "'u' has the row"),
        ("4_4_9", "4_44444444444", "'u' has the row"),
        ("7\t3\t2\n", "7\t3\t2\t2\n", "'u' mixes rows"),
        ("7\t3\t2\n", "\n7\t3\t2\n", "where an utterance id should be"),
        ("\n5\n", "\n5\n5\n", "'u' gives a state two final weights"),
        ("\n1\n\n", "\n", "'v' is cut off"),
    ],
)
def test_bad_text_is_refused(old, new, message):
    with pytest.raises(InputError, match=message):
        parse(TEXT.replace(old, new).encode())


def test_double_precision():
    header = b"u " + binary_lattice._OPENINGS[True, 2] + struct.pack("<iiQqqq", 2, 0, 3, 1, 2, 0)
    final = struct.pack("<ddiiq", 0.25, 1, 1, 7, 0)
    start = struct.pack("<ddiq", np.inf, np.inf, 0, 1) + struct.pack("<iiddiii", 3, 3, 2, 4, 1, 6, 0)
    assert [route[:4] for route in routes(parse(header + final + start)[0])] == [((3,), (6, 7), 2.25, 5)]


@pytest.mark.parametrize("compact", [True, False])
def test_a_binary_lattice_cut_anywhere_is_refused_by_name(compact):
    first, second = (format_entry(lattice, compact=compact) for lattice in LATTICES[1:3])
    for size in range(1, len(second)):
        with pytest.raises(InputError, match="'utt-2' is cut off" if size > 9 else "cut off|utterance id"):
            parse(first + second[:size])


@FORMS
def test_damaged_bytes_give_a_message_or_a_lattice(text, compact):
    rng = np.random.default_rng(0)
    clean = archive(LATTICES[:3], text, compact)
    patches = [b"\0", b"\xff", b"\xff\xff\xff\x7f", b"\xff" * 8, b"\0\0\xc0\x7f", b"\0\0\x40\0", b"\n", b"9" * 9, b","]
    refused = 0
    tracemalloc.start()
    for _ in range(400):
        data = bytearray(clean)
        for place in rng.integers(len(data), size=rng.integers(1, 4)):
            patch = patches[rng.integers(len(patches))] if rng.random() < 0.7 else rng.bytes(1)
            data[place : place + len(patch) * (rng.random() < 0.9)] = patch
        try:
            batch = LatticeBatch(parse(data))
            nbest_paths(batch, batch.costs(10), 2)
            archive(batch.lattices)
        except InputError:
            refused += 1
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 100 < refused < 400
    assert peak < 30 << 20


@FORMS
def test_an_oversized_lattice_is_refused_by_name(monkeypatch, text, compact):
    data = archive([make_lattice("huge", [(0, 1, 1, 0, 0, [1])] * 500, [(1, 0, 0, [])])], text, compact)
    with monkeypatch.context() as patch:
        patch.setattr(automata, "MAX_ARCS", 100)
        with pytest.raises(InputError, match=r"'huge' is damaged or has over.*lattice-prune"):
            parse(data)
    monkeypatch.setattr(lattice_archives, "_ARCHIVE_BLOCK", 100)
    monkeypatch.setattr(lattice_archives, "_MAX_KEY_BYTES", 20)
    monkeypatch.setattr(lattice_archives, "MAX_BYTES", 1000)
    with pytest.raises(InputError, match="'huge' is damaged or has over"):
        parse(data)


@pytest.mark.parametrize(
    ("write", "read"),
    [
        ("a", "a"),
        ("a.gz", "ark,s,cs:gunzip -c a.gz |"),
        ("ark,t:|gzip -c >a.gz", "a.gz"),
        ("ark,scp:a b.ark,a.scp", "scp:a.scp"),
        ("ark,t,scp:a.ark,a.scp", "scp,p:cat a.scp|"),
    ],
)
def test_specifiers(tmp_path, monkeypatch, words, write, read):
    monkeypatch.chdir(tmp_path)
    with archive_writer(write) as add:
        for lattice in LATTICES:
            add(lattice)
    assert_same(LatticeInput(read, words))


def test_kaldi_and_we_read_each_others_scp(kaldi, tmp_path, monkeypatch, words):
    monkeypatch.chdir(tmp_path)
    with archive_writer("ark,scp:ours.ark,ours.scp") as add:
        for lattice in LATTICES[:5]:
            add(lattice)
    run_kaldi("lattice-copy", "scp:ours.scp", "ark,scp:theirs.ark,theirs.scp")
    assert_same(LatticeInput("scp:theirs.scp", words), LATTICES[:5])


def test_a_failed_command_is_an_error(tmp_path, words):
    (tmp_path / "a").write_bytes(archive())
    with pytest.raises(InputError, match="failed with status 3"):
        list(LatticeInput(f"ark:cat {tmp_path}/a; exit 3|", words))
    with pytest.raises(InputError, match="failed with status 4"), archive_writer("ark:|exit 4") as add:
        for lattice in LATTICES * 50:
            add(lattice)


def test_nothing_in_a_file_is_run(tmp_path, monkeypatch, words):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.scp").write_text("u touch ran |\n")
    with pytest.raises(InputError, match=r"a.scp:1: the place of 'u' is a command"):
        list(LatticeInput("scp:a.scp", words))
    lattices = [replace(LATTICES[0], key=key) for key in ("$(touch${IFS}ran)", "`>ran`|")]
    with archive_writer("ark,scp:a.ark,a.scp") as add:
        for lattice in lattices:
            add(lattice)
    assert_same(LatticeInput("scp:a.scp", words), lattices)
    assert not (tmp_path / "ran").exists()


def test_a_decode_directory(tmp_path, words):
    for job in range(1, 13):
        (tmp_path / f"lat.{job}.gz").write_bytes(gzip.compress(archive(LATTICES[job - 1 : job], text=job % 2)))
    (tmp_path / "num_jobs").write_text("11\r\n")  # so the last is left over from an earlier run
    assert_same(source := LatticeInput(tmp_path, words), LATTICES[:11])
    assert source.jobs == list(range(1, 12))
    (tmp_path / "lat.3.gz").write_bytes((tmp_path / "lat.2.gz").read_bytes())
    with pytest.raises(InputError, match=r"lat.3.gz: has a second lattice for 'utt-1'"):
        list(LatticeInput(tmp_path, words))
    (tmp_path / "lat.3.gz").unlink()
    with pytest.raises(InputError, match=r"lacks lat.3.gz of 11 jobs"):
        LatticeInput(tmp_path, words)


@pytest.mark.parametrize("word", [5, 2**31 - 1, -1])
def test_a_word_id_outside_the_table_is_refused_by_name(tmp_path, words, word):
    (tmp_path / "a").write_bytes(archive([make_lattice("u", [(0, 1, word, 0, 0, [])], [(1, 0, 0, [])])]))
    with pytest.raises(InputError, match=f"'u' has word id {word}, which is not in words.txt"):
        list(LatticeInput(tmp_path / "a", words))
