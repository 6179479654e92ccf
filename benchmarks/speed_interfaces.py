"""Each feature of the rescorer through each interface, with the default model on one thread."""

import sys
import time
from pathlib import Path

import numpy as np
from bench import HERE, Bench
from harness import print_table, timed

from lmadapt_rescore import Hypothesis, Rescorer
from lmadapt_rescore.formats.data_directory import Recordings
from lmadapt_rescore.formats.nbest_input import read_nbest
from lmadapt_rescore.scoring.model import ExportedModel

PYTHON = """
import sys
from pathlib import Path
from lmadapt_rescore.formats.data_directory import Recordings
from lmadapt_rescore.scoring.model import ExportedModel
model, source, data, lang = ExportedModel(sys.argv[1], "cpu", 1), *map(Path, sys.argv[2:])
"""
PYTHON_SCORE = """
from lmadapt_rescore.scoring.sentences import score_file
list(score_file(model, source))
"""
PYTHON_LISTS = """
from lmadapt_rescore.formats.nbest_input import read_nbest
from lmadapt_rescore.nbest.rescoring import rescore_lists
rescore_lists(model, read_nbest(source), Recordings.from_directory(data)).transcripts()
"""
PYTHON_LATTICES = """
from lmadapt_rescore.formats.lattice_input import LatticeInput
from lmadapt_rescore.lattices.collection import Lattices, OldLm, Pruning, Weights
from lmadapt_rescore.lattices.rescoring import rescore_lattices
from lmadapt_rescore.ngram.reading import read_ngram
source, settings = LatticeInput(source, lang / "words.txt"), (Weights.default(), Pruning())
lattices = Lattices(source, OldLm(read_ngram(lang / "G.fst", source.symbols)), *settings)
list(rescore_lattices(model, lattices, Recordings.from_directory(data), *settings))
"""


def commands(bench: Bench, data: Path) -> dict[tuple[str, str], list]:
    """By feature and interface."""
    model, out, lists = bench.exported("default"), bench.work / "interfaces", bench.lists(data, 100)
    one_thread, graph = ["--device=cpu", "--threads=1"], ["--words", bench.words, "--old-lm", bench.old_lm]
    common = ["--segments", data / "segments", *one_thread]

    def python(script, source):
        return [sys.executable, "-c", PYTHON + script, model, source, data, bench.lang]

    def script(name, *arguments):
        options = ["--cmd", HERE.parent / "tests/lattices/recipe/utils/run.pl", "--skip-scoring", "true"]
        return [name, *options, *arguments, bench.lang, model, data, data, out / name]

    tune = ["tune", lists, "--model", model, *common, "--out", out / "weights"]
    features = {
        "score": (["score", model, lists / "words_text", *one_thread], python(PYTHON_SCORE, lists / "words_text")),
        **{
            f"nbest, {depth:,}-best": (
                ["nbest", model, bench.lists(data, depth), *common, "--out", out / "lists"],
                python(PYTHON_LISTS, bench.lists(data, depth)),
            )
            for depth in (10, 100, 1000)
        },
        "nbest from lattices": (["nbest", model, data, *graph, *common, "--out", out / "lists"], None),
        "lattice": (
            ["lattice", model, data, *graph, *common, "--out", out / "lattices"],
            python(PYTHON_LATTICES, data),
        ),
        "tune": (tune, None),
        "tune --ref": ([*tune, "--ref", data / "text"], None),
        "best-path": (["best-path", data, "--words", bench.words], None),
        "wer": (["wer", data / "text", lists / "text"], None),
    }
    scripts = {
        "score": ["compute_sentence_scores.sh", model, out, lists / "words_text", out / "scores"],
        "nbest from lattices": script("lmrescore_nbest.sh", "--N", "100", "0.75"),
        "lattice": script("lmrescore_pruned.sh"),
    }
    binary, found = bench.arguments.binary, {}
    for feature, (arguments, in_python) in features.items():
        ways = {"command": ["lmadapt-rescore", *arguments], "binary": binary and [binary, *arguments]}
        ways |= {"Python": in_python, "script": scripts.get(feature)}
        found |= {(feature, interface): command for interface, command in ways.items() if command}
    return found


def live_milliseconds(bench: Bench, data: Path, kind: str, device: str = "cpu", **options: float) -> float:
    """The median for a full 100-best list, as the utterances of a recording arrive."""
    rescorer = Rescorer(ExportedModel(bench.exported(kind), device, threads=1), **options)
    lists, places, times = read_nbest(bench.lists(data, 100)), Recordings.from_directory(data).placements, []
    for one in lists:
        texts = [" ".join(lists.symbols.decode(one.hypothesis(row))) for row in range(len(one))]
        hypotheses = list(map(Hypothesis, texts, one.acoustic, one.graph, one.old_lm, strict=True))
        started = time.perf_counter()
        rescorer.rescore(hypotheses, places[one.key].recording)
        times += [time.perf_counter() - started] * (len(one) == 100)
    return 1000 * float(np.median(times))


def run(bench: Bench) -> None:
    sets = [bench.subset(1), bench.subset(bench.arguments.utterances), bench.subset(bench.arguments.utterances, 10)]
    by_size, table = [commands(bench, data) for data in sets], []
    for feature, interface in by_size[0]:
        one, whole, tenfold = (
            timed(found[feature, interface], repeats, one_cpu=True)
            for found, repeats in zip(by_size, (bench.repeats, 1, 1), strict=True)
        )
        share = ""
        if interface == "command" and feature not in ("best-path", "wer"):
            arguments = by_size[1][feature, interface][1:]
            share = timed([sys.executable, HERE / "profiled.py", *arguments]).output.split()[-1]
        seconds = (f"{done.seconds:.2f}" for done in (one, whole, tenfold))
        table.append([feature, interface, *seconds, f"{tenfold.peak_megabytes:.0f}", share])
    print_table(
        ["Feature", "Interface", "One utterance, s", "The set", "Ten times", "Its peak MB", "In products"], table
    )
    for name in "lmadapt", "lmadapt-export", "lmadapt-rescore":
        print(f"{name} --help: {timed([name, '--help'], 5).seconds:.2f} s")
    for kind, options in ("unadapted", {}), ("default", {"backward_beam": 0}), ("default", {}):
        print(f"Rescorer, {kind} {options}: {live_milliseconds(bench, sets[1], kind, **options):.1f} ms")
