"""The default model on a GPU, beside the same machine's CPUs."""

from bench import Bench
from harness import print_table, timed
from speed_interfaces import live_milliseconds

from lmadapt_rescore.formats.data_directory import read_transcripts


def run(bench: Bench) -> None:
    one, whole, tenfold = bench.subset(1), bench.subset(None), bench.subset(None, 10)
    lattice = ["--words", bench.words, "--old-lm", bench.old_lm]
    tasks = {
        "One 100-best list": ("nbest", one, bench.lists(one, 100)),
        "100-best lists": ("nbest", whole, bench.lists(whole, 100)),
        "Ten times as many": ("nbest", tenfold, bench.lists(tenfold, 100)),
        "10-best lists, `--normalize exact`": ("nbest", whole, bench.lists(whole, 10), "--normalize=exact"),
        "Lattices": ("lattice", whole, whole, *lattice),
    }
    ways = {
        "CPU": [bench.exported("default"), "--device=cpu"],
        "GPU": [bench.exported("default"), "--device=cuda"],
        "GPU, `--float16`": [bench.exported("default", "--float16"), "--device=cuda"],
    }
    table = []
    for task, (verb, data, *source) in tasks.items():
        table.append([task])
        texts, out = [], bench.work / verb
        for model in ways.values():
            done = timed(["lmadapt-rescore", verb, *model, *source, "--segments", data / "segments", "--out", out])
            texts.append(read_transcripts(out / "text"))
            table[-1].append(f"{done.seconds:.1f} s, {done.peak_megabytes:,.0f} MB")
        table[-1].append(", ".join(str(sum(text[key] != texts[0][key] for key in text)) for text in texts[1:]))
    print_table(["Input", *ways, "Utterances with other words than the CPU's"], table)
    for device in "cpu", "cuda":
        print(f"Rescorer, {device}: {live_milliseconds(bench, bench.subset(200), 'default', device):.1f} ms")
