import os
import resource
import shutil
import sys
from importlib import import_module
from pathlib import Path

from lmadapt_rescore.formats.lattice_archives import archive_writer
from tests.lattices.support import make_lattice

STORED = Path(__file__).parents[1] / "stored/v1"
COMMANDS = {"lmadapt": "keras_lmadapt", "lmadapt-export": "lmadapt_export", "lmadapt-rescore": "lmadapt_rescore"}
TEXTS = {
    "segments": "u1 call-A 0.0 1.5\nu2 call-B 1.5 2.0\nu3 call-A 2.5 4.25\n",
    "sides": "call-A call A\ncall-B call B\n",
    "ref": "u1 the sea1 of\nu2 law2\nu3 a b c\n",
    "ignored": "um\n[noise]\n",
    "espnet/1best_recog/text": "u1 THE SEA1\nu2 OF LAW2\n",
    "espnet/1best_recog/score": "u1 tensor(-1.25)\nu2 tensor(-3.5)\n",
    "espnet/2best_recog/text": "u1 THE SEA2\nu2\n",
    "espnet/2best_recog/score": "u1 tensor(-2.25)\nu2 -7.0\n",
    "beams.tsv": "the sea1\t-1.5\nthe sea2\t-2.5\nof law2\t-3\n\t-9.25\n",
    "manifest.json": '{"audio_filepath": "a/u1.wav", "text": "the sea1"}\n{"audio_filepath": "u2.wav", "text": "of"}\n',
    "u.slf": "VERSION=1.0\nUTTERANCE=u1\nlmscale=9.5 wdpenalty=-1\nN=4 L=4\nI=0 t=0.0\nI=1 t=0.3 W=a\nI=2 t=0.4 W=b\n"
    "I=3 t=0.9\nJ=0 S=0 E=1 a=-3.5 l=-1\nJ=1 S=0 E=2 a=-4 l=-2\nJ=2 S=1 E=3 W=c a=-2 l=-1\nJ=3 S=2 E=3 W=!NULL\n",
}


def write_samples():
    shutil.copytree(Path(__file__).parents[1] / "ngram/data", ".", dirs_exist_ok=True)
    for name, text in TEXTS.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    arcs = [(0, 1, 2, 5, 20, [1, 2]), (0, 1, 3, 6, 18, [3, 4]), (1, 2, 0, 1, 2, []), (2, 3, 4, 7, 9, [5])]
    lattices = [make_lattice(key, arcs, [(2, 4, 0, []), (3, 2, 1, [6])]) for key in ("u1", "u2", "u3")]
    for name, compact in ("ark,scp:binary.lat,lat.scp", True), ("ark,t:text.lat", True), ("ark:plain.lat", False):
        with archive_writer(name, compact) as add:
            for lattice in lattices:
                add(lattice)


def run_in_child(line, folder, limits=()):
    """A command, with its messages in the file `messages` above its folder."""
    os.chdir(folder)
    with open(folder.with_name("messages"), "w") as messages:  # noqa: PTH123
        for descriptor in 1, 2:
            os.dup2(messages.fileno(), descriptor)
    for kind, limit in limits:
        resource.setrlimit(kind, (limit, limit))
    name, *arguments = line.split()
    sys.exit(import_module(f"{COMMANDS[name]}.cli").main(arguments))


def contents(path):
    """Of an output file or folder, less the hidden files."""
    return {file.name: file.read_bytes() for file in (path.glob("[!.]*") if path.is_dir() else [path])}
