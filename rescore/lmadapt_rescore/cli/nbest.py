"""Rescore n-best lists.

Writes to DIR: `text`, the best hypotheses; `lmwt.rnn` and `costs`, each hypothesis's neural and total cost; and
`report.json`.

example:
  lmadapt-rescore nbest exported/ test/nbest --segments test/segments --ref test/text --out rescored/
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from lmadapt_rescore.cli import options
from lmadapt_rescore.command import number
from lmadapt_rescore.nbest.limits import BACKWARD_BEAM


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="EXPORTED", help=options.NEW_LM)
    options.add_list_input(parser)
    options.add_rescoring_options(parser)
    parser.add_argument(
        "--backward-beam",
        type=number(float, 0),
        default=BACKWARD_BEAM,
        metavar="B",
        help="a right-to-left model scores the hypotheses this close to the best; at 0, none (default: %(default)g)",
    )
    options.add_lattice_output(parser, "for the rescored hypotheses when INPUT is lattices").add_argument(
        "--write-archives", action="store_true", help="also write to DIR what Kaldi's scripts keep in archives.JOB"
    )


def run(arguments: Namespace) -> None:
    from lmadapt_rescore.cli import lattice_output, loading, reporting, tuning
    from lmadapt_rescore.errors import InputError
    from lmadapt_rescore.formats.kaldi_nbest import ARCHIVE_FILES, write_archives, write_costs
    from lmadapt_rescore.lattices.collection import DrawnLists
    from lmadapt_rescore.nbest.decisions import choose
    from lmadapt_rescore.nbest.rescoring import rescore_lists
    from lmadapt_rescore.outputs import output_folder

    files = [*reporting.report_files(arguments), "lmwt.rnn", "costs", *ARCHIVE_FILES * arguments.write_archives]
    keep_paths = bool(arguments.write_lattices or arguments.write_archives)
    inputs = reporting.input_paths(arguments)
    if loading.reads_lattices(arguments):
        source = loading.load_lattice_input(arguments)
        inputs += source.files
        lattice_output.check_destination(arguments, inputs)
        files += lattice_output.files(arguments, source) if arguments.write_lattices else []
    elif keep_paths:
        raise InputError("is not lattices, which --write-lattices and --write-archives need", arguments.input)
    with output_folder(arguments.out, "rescored n-best lists", files, inputs) as folder:
        ignored = loading.load_ignored(arguments)
        recordings, references = loading.load_recordings(arguments), loading.load_references(arguments, ignored)
        lists = loading.load_lists(arguments, keep_paths)
        weights = loading.load_weights(arguments, lists.end_to_end)
        if references:
            references.missing_from(lists.keys)  # refuses another set's before the work is done
        lms = loading.load_lms(arguments, weights, lists.symbols)
        if arguments.weights == "auto":
            weights = tuning.automatic_weights(arguments, lms, lists, weights, recordings, ignored)
        rescored = rescore_lists(
            lms, lists, recordings, weights, arguments.context, ignored, arguments.mbr, arguments.backward_beam
        )

        write_costs(folder / "lmwt.rnn", zip(lists, rescored.forward_costs, strict=True))
        totals = ((one, weights.costs(one, neural)) for one, neural in zip(lists, rescored.neural_costs, strict=True))
        write_costs(folder / "costs", totals)
        stages = {"before": rescored.transcripts(rescored.first_pass), "after": rescored.transcripts()}
        if references:
            known = (one for one in lists if one.key in references)
            oracle = {one.key: choose(one, references.errors_in(one, lists.symbols) * 1.0) for one in known}
            stages["oracle"] = {key: lists.symbols.decode(words) for key, words in oracle.items()}
        empty = [key for key, size in zip(lists.keys, lists.sizes, strict=True) if not size]
        details = {"hypotheses": int(lists.sizes.sum()), "unknown_word_rate": rescored.unknown_rate}
        if isinstance(lists, DrawnLists):
            details |= lattice_output.old_lm_details(lists.old_lm)
            graph_costs = list(map(weights.graph_costs, lists, rescored.neural_costs)) if keep_paths else []
            if arguments.write_archives:
                write_archives(folder, lists, lists.alignments(arguments.drop_alignments))
                write_costs(folder / f"lmwt.interp.{weights.nn_weight:g}", zip(lists, graph_costs, strict=True))
            if arguments.write_lattices:
                lattice_output.write(folder, arguments, lists.lattice_source, lists.with_graph_costs(graph_costs))
        reporting.write_report(folder, arguments, lms, weights, stages, recordings, references, empty, details)
