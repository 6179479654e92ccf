"""Rescore lattices.

Writes to DIR: `text`, the best hypotheses; `lat.JOB.gz` and `num_jobs`, for Kaldi's scoring; and `report.json`.

example:
  lmadapt-rescore lattice exported/ exp/decode --words lang/words.txt --old-lm lang/G.fst \\
      --segments test/segments --ref test/text --out exp/decode_lmadapt
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from lmadapt_rescore.cli import options
from lmadapt_rescore.command import number
from lmadapt_rescore.lattices.limits import Pruning


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="EXPORTED", help=options.NEW_LM)
    parser.add_argument("input", metavar="INPUT", help=options.LATTICE_INPUTS)
    options.add_lattice_options(parser, "failure")
    options.add_rescoring_options(parser)

    group = options.add_lattice_output(parser, "in place of DIR/lat.JOB.gz")
    group.add_argument("--ctm", action="store_true", help="also write `ctm`; needs SLF or word-aligned lattices")
    group.add_argument(
        "--frame-shift",
        type=number(float, 1e-6),
        default=0.01,
        metavar="SECONDS",
        help="of Kaldi's alignments: 0.03 for chain models (default: %(default)s)",
    )

    group = parser.add_argument_group("pruning")
    for name, kind, metavar, meaning in [
        ("beam", float, "COST", "paths this much worse than the best are dropped"),
        ("max_ngram_order", int, "N", "paths merge when their last N-1 words agree; 0: when all do"),
        ("max_active", int, "N", "most arcs kept at each step through a lattice"),
        ("max_arcs", int, "N", "most arcs in a rescored lattice; 0: no limit"),
    ]:
        group.add_argument(
            f"--{name.replace('_', '-')}",
            type=number(kind, name == "max_active", 100 if name == "max_ngram_order" else 1e9),
            default=getattr(Pruning, name),
            metavar=metavar,
            help=f"{meaning} (default: %(default)s)",
        )


def run(arguments: Namespace) -> None:
    from dataclasses import asdict

    from lmadapt_rescore.cli import lattice_output, loading, reporting, tuning
    from lmadapt_rescore.formats.ctm import write_ctm
    from lmadapt_rescore.formats.slf import FRAME_SHIFT
    from lmadapt_rescore.lattices.collection import Lattices
    from lmadapt_rescore.lattices.rescoring import rescore_lattices
    from lmadapt_rescore.lattices.timing import check_word_times
    from lmadapt_rescore.outputs import output_folder

    pruning = Pruning(arguments.beam, arguments.max_ngram_order, arguments.max_active, arguments.max_arcs)
    source = loading.load_lattice_input(arguments)
    files = [*reporting.report_files(arguments), *lattice_output.files(arguments, source), *["ctm"] * arguments.ctm]
    inputs = [*reporting.input_paths(arguments), *source.files]
    with output_folder(arguments.out, "rescored lattices", files, inputs) as folder:
        lattice_output.check_destination(arguments, inputs)
        ignored = loading.load_ignored(arguments)
        recordings, references = loading.load_recordings(arguments), loading.load_references(arguments, ignored)
        weights = loading.load_weights(arguments)
        lattices = Lattices(source, loading.load_old_lm(arguments, source), weights, pruning)
        if references:
            references.missing_from(lattices.keys)  # refuses another set's before the work is done
        for index in range(len(lattices) * arguments.ctm):
            check_word_times(lattices[index])
        lms = loading.load_lms(arguments, weights, lattices.symbols)
        if arguments.weights == "auto":
            weights = tuning.automatic_weights(arguments, lms, lattices, weights, recordings, ignored)
        rescored = rescore_lattices(
            lms, lattices, recordings, weights, pruning, arguments.context, ignored, arguments.mbr, arguments.ctm
        )

        lattice_output.write(folder, arguments, source, rescored)
        if arguments.ctm:
            frame_shift = FRAME_SHIFT if source.is_slf else arguments.frame_shift
            segments = recordings.placements if arguments.segments else {}
            write_ctm(folder / "ctm", rescored.times, source.symbols, frame_shift, segments)
        stages = {
            stage: dict(zip(lattices.keys, map(source.symbols.decode, sentences), strict=True))
            for stage, sentences in [("before", lattices.first_pass), ("after", rescored.best)]
        }
        details = {"unknown_word_rate": rescored.unknown_rate, "pruning": asdict(pruning)}
        details |= lattice_output.old_lm_details(lattices.old_lm)
        reporting.write_report(folder, arguments, lms, weights, stages, recordings, references, lattices.empty, details)
