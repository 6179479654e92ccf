"""The models and inputs that the speed benchmarks share, each made when it is first needed."""

import gzip
import sys
from argparse import Namespace
from dataclasses import replace
from itertools import islice
from pathlib import Path

from harness import timed

from lmadapt_rescore.formats.lattice_archives import archive_writer
from lmadapt_rescore.formats.lattice_input import LatticeInput
from lmadapt_rescore.text import read_fields

HERE = Path(__file__).resolve().parent


class Bench:
    def __init__(self, arguments: Namespace, work: Path) -> None:
        self.arguments, self.work, self.repeats = arguments, work, arguments.repeats
        self.data = arguments.data.resolve()
        self.test, self.lang = self.data / "test", work / "lang"
        self.words, self.old_lm = self.lang / "words.txt", self.lang / "G.fst"
        self.lang.mkdir(parents=True, exist_ok=True)
        self.words.write_bytes((self.data / "lang/words.txt").read_bytes())
        self.old_lm.write_bytes(gzip.decompress((self.data / "lang/G.fst.gz").read_bytes()))

    def exported(self, kind: str, *options: str) -> Path:
        """`kind` is "unadapted" or "default"."""
        if not (folder := self.work / "".join([kind, *options])).exists():
            timed(["lmadapt-export", getattr(self.arguments, kind), folder, *options])
        return folder

    def kaldi_model(self) -> tuple[list[str], Path, Path]:
        """The options, the network and the embedding with which Kaldi's programs run the unadapted model."""
        if not (folder := self.work / "kaldi").exists():
            timed([sys.executable, HERE / "kaldi_model.py", self.arguments.unadapted, self.words, folder])
        options = (folder / "special_symbol_opts.txt").read_text().split()
        return options, folder / "final.raw", folder / "word_embedding.final.mat"

    def subset(self, utterances: int | None, copies: int = 1) -> Path:
        """A decode and data directory of the first test utterances, several times over as new recordings."""
        if (folder := self.work / f"set-{utterances}-{copies}").exists():
            return folder
        folder.mkdir()
        lattices = list(islice(LatticeInput(self.test, self.words), utterances))
        with archive_writer(folder / "lat.1.gz") as add:
            for copy in range(copies):
                for lattice in lattices:
                    add(replace(lattice, key=f"{copy}_{lattice.key}"))
        (folder / "num_jobs").write_text("1\n")
        keys = {lattice.key for lattice in lattices}
        for name in "text", "segments":
            rows = [fields for _, fields in read_fields(self.test / name) if fields[0] in keys]
            with (folder / name).open("w") as stream:
                for copy in range(copies):
                    for key, *rest in rows:
                        print(f"{copy}_{key}", f"{copy}_" * (name == "segments") + " ".join(rest), file=stream)
        return folder

    def lists(self, subset: Path, depth: int) -> Path:
        """Kaldi's archives of the best hypotheses of a `subset`'s lattices."""
        if not (folder := subset / f"{depth}-best").exists():
            options = ["--words", self.words, "--old-lm", self.old_lm, f"--n={depth}", "--drop-alignments"]
            timed(["lmadapt-rescore", "nbest", self.old_lm, subset, *options, "--write-archives", "--out", folder])
        return folder
