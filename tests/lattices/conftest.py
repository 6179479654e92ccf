import gzip
import shutil

import pytest

from tests.lattices.support import SOTU, run_kaldi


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


@pytest.fixture
def rescore(rescore):
    """The suite's `rescore`, made to insist on success or, with `refused`, on a one-line refusal."""

    def run(*arguments, refused=False):
        outcome = rescore(*arguments)
        assert outcome.refused() if refused else outcome.status == 0, outcome.err
        return outcome

    return run
