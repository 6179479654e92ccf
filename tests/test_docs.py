"""The commands and the code in the manual, run in a folder that has small files of the names that it uses."""

import gzip
import re
import shlex
import shutil
import subprocess
from itertools import islice
from pathlib import Path

import pytest

import keras_lmadapt.cli
import lmadapt_export.cli
import lmadapt_rescore.cli
from tests.lattices.support import SOTU

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MAINS = {
    "lmadapt": keras_lmadapt.cli.main,
    "lmadapt-export": lmadapt_export.cli.main,
    "lmadapt-rescore": lmadapt_rescore.cli.main,
}
NOT_RUN = ("make ", "pip ", "python benchmarks/")  # CI's own steps, and runs of an hour
QUICK_FIT = ["--adaptation=none", "--hidden=16", "--epochs=1"]


def draw_lists(lang, folder):
    options = ["--words", lang / "words.txt", "--old-lm", lang / "G.fst", "--write-archives", "--out", folder]
    assert lmadapt_rescore.cli.main(list(map(str, ["nbest", lang / "G.fst", SOTU / "decode", *options]))) == 0


@pytest.fixture(scope="module")
def files(sotu, lang, exported_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    with gzip.open(sotu / "train.txt.gz", "rt") as stream:
        lines = list(islice(stream, 60_000, 60_900))
    for name, part in {"valid": lines[:100], "test": lines[100:200], "in-domain": lines[200:400]}.items():
        (folder / f"{name}.txt").write_text("".join(part))
    for name in "general", "domain":
        (folder / f"{name}.txt").write_text("".join(lines[400:]))
        shutil.copy(lang / "lm.arpa", folder / f"{name}.arpa")
    for name, part in {"train": lines[200:], "valid": lines[:100]}.items():
        (folder / f"{name}.txt.gz").write_bytes(gzip.compress("".join(part).encode()))
    for name in "test", "data/test", "examples/sotu/dev", "examples/sotu/test":
        shutil.copytree(SOTU / "data", folder / name)
        draw_lists(lang, folder / name / "nbest")
    copies = {"exported": exported_model, "utils": SOTU.parent / "recipe/utils", "lang": lang, "data/lang": lang}
    for name, source in (copies | {"exp/tri3/decode": SOTU / "decode"}).items():
        shutil.copytree(source, folder / name)
    for name in "train.txt.gz", "valid.txt.gz":
        shutil.copy(folder / name, folder / "examples/sotu")
    (folder / "log").mkdir()
    return folder


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_its_examples_run(page, files, command, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "work"))
    names = {}
    for language, block in re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(), re.M | re.S):
        if language == "python":
            exec(block, names)
            continue
        for line in block.replace("\\\n", "").splitlines():
            if not (words := shlex.split(line, comments=True)) or line.startswith(NOT_RUN):
                continue
            if words[0] in MAINS:
                status, _, errors = command(MAINS[words[0]], *words[1:], *QUICK_FIT * (words[1] == "fit"))
            else:
                done = subprocess.run(["bash", "-eo", "pipefail", "-c", line], capture_output=True, text=True)
                status, errors = done.returncode, done.stderr
            assert status == 0, f"{line}\n{errors}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_its_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
