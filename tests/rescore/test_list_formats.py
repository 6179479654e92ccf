import gzip
import json
import random

import pytest

from lmadapt_rescore import text
from lmadapt_rescore.errors import InputError
from lmadapt_rescore.formats.data_directory import Recordings, read_transcripts
from lmadapt_rescore.formats.nbest_input import read_nbest
from lmadapt_rescore.formats.nemo import read_manifest
from tests.rescore.support import write_archives

HYPOTHESES = {
    "a-b-1": ("voilà 10\xa0000", 10.5, 1.0, 2.0),
    "a-b-2": ("", 11.5, -1.5, 3.0),
    "c-1": ("null Škoda", 1e3, 0.25, 4.0),
}
EXPECTED = {
    "a-b": {1: (["voilà", "10\xa0000"], 10.5, 3.0, 2.0), 2: ([], 11.5, 1.5, 3.0)},
    "c": {1: (["null", "Škoda"], 1e3, 4.25, 4.0)},
}


def contents(source, **options):
    lists = read_nbest(source, **options)
    return {
        one.key: {
            rank: (lists.symbols.decode(one.hypothesis(row)), one.acoustic[row], one.graph[row], one.old_lm[row])
            for row, rank in enumerate(one.ranks)
        }
        for one in lists
    }


@pytest.fixture(params=[8, 1 << 18], ids=["tiny blocks", "one block"], autouse=True)
def block_size(request, monkeypatch):
    monkeypatch.setattr(text, "_BLOCK_CHARACTERS", request.param)


def shuffled(content):
    lines = content.splitlines(keepends=True)
    random.Random(len(content)).shuffle(lines)
    return "".join(lines)


@pytest.mark.parametrize(
    "resave",
    [
        str,
        lambda content: "\ufeff" + content.replace("\n", "\r\n"),
        lambda content: content.replace(" ", " \t").rstrip(),
        lambda content: "\n" + content.replace("\n", " \n\n"),
        lambda content: content.replace("null Škoda", "<s> null <eps> Škoda </s>"),
        shuffled,
    ],
)
def test_archives_as_people_save_them(tmp_path, resave):
    for path in write_archives(tmp_path, HYPOTHESES).iterdir():
        path.write_bytes(resave(path.read_text("utf-8")).encode())
    assert contents(tmp_path) == EXPECTED


@pytest.mark.parametrize("absent", ["lmwt.nolm", "lmwt.lmonly"])
def test_any_two_graph_costs_serve_and_may_be_gzipped(tmp_path, absent):
    (write_archives(tmp_path, HYPOTHESES) / absent).unlink()
    (tmp_path / "lmwt.withlm.gz").write_bytes(gzip.compress(b"a-b-1 3\na-b-2 1.5\nc-1 4.25\n"))
    assert contents(tmp_path) == EXPECTED


def test_jobs_are_read_in_order(tmp_path):
    for job in (10, 2, 1):
        write_archives(tmp_path / f"archives.{job}", {f"u{job}-1": "a"})
    assert read_nbest(tmp_path).keys == ["u1", "u2", "u10"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("acwt", "a-b-1 1\na-b-2 1\n", "acwt: lacks a line for 'c-1'"),
        ("acwt", "a-b-1 1\na-b-2 1\nd-1 1\n", "acwt: lacks a line for 'c-1'"),
        ("acwt", "a-b-1 1\na-b-2 1\nc-1 1\nc-2 1\n", "acwt: has a line for 'c-2'"),
        ("lmwt.nolm", "a-b-1 1\na-b-2 nan\nc-1 1\n", "lmwt.nolm:2: the cost 'nan'"),
        ("lmwt.nolm", "a-b-1 1\na-b-2 1\nc-1 1,5\n", "lmwt.nolm:3: the cost '1,5'"),
        ("lmwt.nolm", "a-b-1\na-b-2 1 2\nc-1 1\n", "lmwt.nolm:1: expected a key and a cost"),
        ("words_text", "a-b-1 x\nx y z\n", "words_text:2: the key 'x'"),
        ("words_text", "a-b-1 x\na-b-2" + " y" * 10_001, "words_text:2: has over 10,000 words"),
    ],
    ids=lambda value: value[:30],
)
def test_faulty_archives(tmp_path, name, content, message):
    (write_archives(tmp_path, HYPOTHESES) / name).write_text(content)
    with pytest.raises(InputError, match=message):
        read_nbest(tmp_path)


def test_a_hypothesis_in_two_jobs(tmp_path):
    for job in (1, 2):
        write_archives(tmp_path / f"archives.{job}", HYPOTHESES)
    with pytest.raises(InputError, match="'a-b-1' twice"):
        read_nbest(tmp_path)


def test_espnet(tmp_path):
    ranks = {
        "output.1/1best_recog": ("u1 A B\nu2\n", "u1 tensor(-5.5)\nu2 0.0\n"),
        "output.1/2best_recog": ("u1 A\n", "u1 tensor(-6.25, device='cuda:0')\n"),
        "output.2/1best_recog": ("u3 C\n", "u3 -1e1\n"),
    }
    for name, files in ranks.items():
        (folder := tmp_path / "logdir" / name).mkdir(parents=True)
        for file, content in zip(("text", "score"), files, strict=True):
            (folder / file).write_text(content)
    first_job = {"u1": {1: (["A", "B"], 5.5, 0, 0), 2: (["A"], 6.25, 0, 0)}, "u2": {1: ([], 0, 0, 0)}}
    assert contents(tmp_path) == contents(tmp_path / "logdir") == first_job | {"u3": {1: (["C"], 10, 0, 0)}}
    assert contents(tmp_path / "logdir" / "output.1") == first_job
    (folder / "score").write_text("u4 -1\n")
    with pytest.raises(InputError, match="score: lacks a line for 'u3'"):
        read_nbest(tmp_path)


def test_nemo(tmp_path):
    beams, manifest = tmp_path / "beams.tsv", tmp_path / "manifest.json"
    beams.write_text('null\t-1.5\n\t-2\n"a b\t-3\r\n\na\t-4')
    expected = [{1: (["null"], 1.5, 0, 0), 2: ([], 2, 0, 0)}, {1: (['"a', "b"], 3, 0, 0), 2: (["a"], 4, 0, 0)}]
    assert contents(beams, beam_size=2) == dict(zip(["000001", "000002"], expected, strict=True))
    manifest.write_text("".join(json.dumps({"audio_filepath": f"/x/{key}.wav", "text": "a"}) + "\n" for key in "pq"))
    assert contents(beams, manifest=read_manifest(manifest)) == dict(zip("pq", expected, strict=True))
    for options, message in [
        ({}, "--manifest or --beam-size"),
        ({"beam_size": 3}, "exactly 3 rows"),
        ({"beam_size": 1, "manifest": read_manifest(manifest)}, "exactly 1 rows"),
    ]:
        with pytest.raises(InputError, match=message):
            read_nbest(beams, **options)
    with pytest.raises(InputError, match=":1: is not a JSON object"):
        read_manifest(beams)
    manifest.write_text("\n")
    with pytest.raises(InputError, match=r"manifest\.json: is empty"):
        read_manifest(manifest)


def test_context_order(tmp_path):
    keys = ["s-10", "s-9", "t-1"]
    (tmp_path / "utt2spk").write_text("s-10 s\nt-1 t\ns-9 s\n")
    assert Recordings.from_directory(tmp_path).group(keys) == [[1, 0], [2]]
    (tmp_path / "segments").write_text("s-10 call-A 9.5 10\ns-9 call-A 100 101\nt-1 call-B 20 21\n")
    assert Recordings.from_directory(tmp_path).group(keys) == [[0, 1], [2]]
    (tmp_path / "reco2file_and_channel").write_text("call-A call A\ncall-B call B\n")
    assert Recordings.from_directory(tmp_path).group(keys) == [[0, 2, 1]]
    with pytest.raises(InputError, match="segments: has no line for the utterance 'other'"):
        Recordings.from_directory(tmp_path).group(["other"])


def test_a_no_break_space_after_a_key_is_named(tmp_path):
    (tmp_path / "text").write_text("u1 a b\nu2\xa0a b\n", encoding="utf-8")
    with pytest.raises(InputError, match="text:2: the key"):
        read_transcripts(tmp_path / "text")
