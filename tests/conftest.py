import gzip
import os
import shutil
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import pytest
from filelock import FileLock

from lmadapt_rescore.cli import main as rescore_main
from tests.lattices.support import SOTU, run_kaldi

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


def pytest_addoption(parser):
    parser.addoption("--thorough", action="store_true", help="200 random kills, and 10,000 mutations of each format")


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("needs the measurement data in ../shared/data")
    return SHARED_DATA


@pytest.fixture(scope="session")
def kaldi():
    if not shutil.which("lattice-best-path"):
        pytest.skip("needs Kaldi's programs on PATH")


@pytest.fixture(scope="session")
def lang(kaldi, tmp_path_factory):
    """A lang directory with the G.fst and G.carpa that Kaldi builds from the sotu cut's trigram."""
    folder = tmp_path_factory.mktemp("lang")
    words = shutil.copy(SOTU / "lang/words.txt", folder)
    arpa = gzip.decompress((SOTU / "lang/lm.arpa.gz").read_bytes()).decode()
    (folder / "lm.arpa").write_text(arpa)
    run_kaldi("arpa2fst", "--disambig-symbol=#0", f"--read-symbol-table={words}", folder / "lm.arpa", folder / "G.fst")

    ids = dict(map(str.split, (folder / "words.txt").read_text().splitlines()))
    rows = (" ".join(ids.get(field, field) for field in line.split()) for line in arpa.splitlines())
    (folder / "lm.int").write_text("\n".join(rows) + "\n")
    symbols = [f"--{name}-symbol={ids[word]}" for name, word in [("bos", "<s>"), ("eos", "</s>"), ("unk", "<unk>")]]
    run_kaldi("arpa-to-const-arpa", *symbols, folder / "lm.int", folder / "G.carpa")
    return folder


@pytest.fixture(scope="session")
def sotu():
    """The demo's text and n-best lists."""
    return Path(__file__).parents[1] / "examples" / "sotu"


@pytest.fixture(scope="session")
def made_once(tmp_path_factory, worker_id):
    """Gives the path `name`, which the first test process to ask for it has had `make` write."""
    folder = tmp_path_factory.getbasetemp()
    folder = folder if worker_id == "master" else folder.parent

    def path_of(name, make):
        with FileLock(folder / f"{name}.lock"):
            if not (folder / name).exists():
                make(folder / name)
        return folder / name

    return path_of


@pytest.fixture(scope="session")
def trained_model(sotu, made_once):
    """The folder of a small model of the default kind, which is just good enough to lower the WER."""
    from keras_lmadapt import Corpus, Settings, fit

    def make(out):
        with gzip.open(sotu / "train.txt.gz", "rt") as text:
            out.with_name("train.txt").write_text("".join(islice(text, 55_000, None)))
        train = Corpus.read(out.with_name("train.txt"))
        valid = Corpus.read(sotu / "valid.txt.gz", train.vocabulary)
        fit(
            train, valid, out, Settings(hidden=48, topics=8, factors=4, window=60, epochs=2, dropout=0.0, batch_size=48)
        )

    return made_once("trained", make)


@pytest.fixture(scope="session")
def exported_model(trained_model, made_once):
    """The folder of `trained_model`, exported."""
    from keras_lmadapt import TrainedModel
    from lmadapt_export.exporting import export

    return made_once("exported", lambda out: export(TrainedModel.load(trained_model), out))


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    def refused(self, *mentions):
        """Whether the command failed with one line that has each of `mentions`, and printed no result."""
        one_line = self.err.count("\n") == 1 and all(str(mention) in self.err for mention in mentions)
        return self.status != 0 and one_line and not self.out


@pytest.fixture
def command(capsys):
    """Runs a command's `main` in this process."""

    def run(main, *arguments):
        capsys.readouterr()
        try:
            status = main(list(map(str, arguments)))
        except SystemExit as stop:
            status = stop.code
        return Outcome(status, *capsys.readouterr())

    return run


@pytest.fixture
def rescore(command):
    """Runs `lmadapt-rescore`."""
    return lambda *arguments: command(rescore_main, *arguments)


@pytest.fixture(scope="session")
def planted(tmp_path_factory):
    """The corpus of `tests.planted.planted_text`."""
    from keras_lmadapt import Corpus
    from tests.planted import planted_text

    (path := tmp_path_factory.mktemp("planted") / "train.txt").write_text(planted_text(300))
    return Corpus.read(path)
