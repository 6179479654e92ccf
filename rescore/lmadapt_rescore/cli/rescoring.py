"""The work of `nbest` and `lattice`, kept apart from the options so that `--help` is quick."""

from abc import ABC, abstractmethod
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lmadapt_rescore.cli import lattice_output, loading, reporting
from lmadapt_rescore.command import note
from lmadapt_rescore.errors import InputError
from lmadapt_rescore.formats.ctm import write_ctm
from lmadapt_rescore.formats.data_directory import Transcripts
from lmadapt_rescore.formats.kaldi_nbest import ARCHIVE_FILES, write_archives, write_costs
from lmadapt_rescore.formats.slf import FRAME_SHIFT
from lmadapt_rescore.lattices.collection import DrawnLists, Lattices
from lmadapt_rescore.lattices.limits import Pruning
from lmadapt_rescore.lattices.rescoring import RescoredLattices, rescore_lattices
from lmadapt_rescore.lattices.timing import check_word_times
from lmadapt_rescore.mixtures.ensemble import Ensemble
from lmadapt_rescore.nbest.collection import NBestLists
from lmadapt_rescore.nbest.decisions import choose
from lmadapt_rescore.nbest.rescoring import Rescored, rescore_lists
from lmadapt_rescore.outputs import check_output_folder, output_folder
from lmadapt_rescore.tuning.weights import Weights

if TYPE_CHECKING:
    from lmadapt_rescore.jobs import Record


class _Run[Source: (NBestLists, Lattices), Result: (Rescored, RescoredLattices)](ABC):
    """A subclass's constructor adds to `files` and `inputs`, so that a clash is refused before any work."""

    kind: str
    source: Source
    weights: Weights

    def __init__(self, arguments: Namespace) -> None:
        self.arguments = arguments
        self.files, self.inputs = reporting.report_files(arguments), reporting.input_paths(arguments)

    @abstractmethod
    def read(self) -> None:
        """Set `source` and `weights`."""

    @abstractmethod
    def rescore(self, source: Source) -> Result: ...

    @abstractmethod
    def merge(self, records: Iterator[tuple[int, Record]]) -> Result: ...

    @abstractmethod
    def write(self, folder: Path, result: Result) -> tuple[dict[str, Transcripts], dict[str, Any]]:
        """Write its own files. Returns any further stages for the report, and its details."""

    def run(self) -> None:
        arguments = self.arguments
        lattice_output.check_destination(arguments, self.inputs)
        check_output_folder(arguments.out, self.kind, self.files, self.inputs)
        self.ignored, self.recordings = loading.load_ignored(arguments), loading.load_recordings(arguments)
        self.references = loading.load_references(arguments, self.ignored)
        self.read()
        if self.references:
            self.references.missing_from(self.source.keys)  # refuses another set's before the work is done
        self.lms = loading.load_lms(arguments, self.weights, self.source.symbols)
        job = None
        if arguments.job:
            from lmadapt_rescore.cli.jobs import job_of

            job = job_of(arguments, self.lms, self.source, self.weights, self.recordings, self.ignored)
        if arguments.weights == "auto":
            self.weights = job.shared_weights(self._tune) if job else self._tune()
            note(f"Rescoring with {self.weights}")
        if job:
            job.run(
                lambda own: self.rescore(self.source.take(own)).records(), lambda all_: self._publish(self.merge(all_))
            )
        else:
            self._publish(self.rescore(self.source))

    def _tune(self) -> Weights:
        """What `tune` would write with no options. References, if there are any, are for the report alone."""
        from lmadapt_rescore.tuning.tuner import Plan, Tuner

        context = self.recordings, self.arguments.context, self.ignored
        return Tuner(self.lms, self.source, self.weights, Plan(), *context).tune()

    def _publish(self, result: Result) -> None:
        source, arguments = self.source, self.arguments
        with output_folder(arguments.out, self.kind, self.files, self.inputs) as folder:
            further, details = self.write(folder, result)
            stages = {
                stage: dict(zip(source.keys, map(source.symbols.decode, sentences), strict=True))
                for stage, sentences in [("before", result.first_pass), ("after", result.best)]
            }
            ensemble = Ensemble(self.lms[0], source.symbols, result.first_pass, arguments.input, self.ignored)
            details["unknown_word_rate"] = ensemble.unknown_rate
            empty = [key for key, size in zip(source.keys, source.sizes, strict=True) if not size]
            scoring = self.recordings, self.references, empty
            reporting.write_report(folder, arguments, self.lms, self.weights, stages | further, *scoring, details)


class ListRun(_Run[NBestLists, Rescored]):
    kind = "rescored n-best lists"

    def __init__(self, arguments: Namespace) -> None:
        super().__init__(arguments)
        self.files += ["lmwt.rnn", "costs", *ARCHIVE_FILES * arguments.write_archives]
        self._keep_paths = bool(arguments.write_lattices or arguments.write_archives)
        self._lattices = loading.load_lattice_input(arguments) if loading.reads_lattices(arguments) else None
        if lattices := self._lattices:
            self.inputs += lattices.files
            self.files += lattice_output.files(arguments, lattices) if arguments.write_lattices else []
        elif self._keep_paths:
            raise InputError("is not lattices, which --write-lattices and --write-archives need", arguments.input)

    def read(self) -> None:
        self.source = loading.load_lists(self.arguments, self._lattices, self._keep_paths)
        self.weights = loading.load_weights(self.arguments, self.source.end_to_end)

    def rescore(self, source: NBestLists) -> Rescored:
        options = self.arguments.context, self.ignored, self.arguments.mbr, self.arguments.backward_beam
        return rescore_lists(self.lms, source, self.recordings, self.weights, *options)

    def merge(self, records: Iterator[tuple[int, Record]]) -> Rescored:
        return Rescored.from_records(self.source, self.weights, records)

    def write(self, folder: Path, result: Rescored) -> tuple[dict[str, Transcripts], dict[str, Any]]:
        lists, weights, arguments, stages = self.source, self.weights, self.arguments, {}
        write_costs(folder / "lmwt.rnn", zip(lists, result.forward_costs, strict=True))
        totals = ((one, weights.costs(one, neural)) for one, neural in zip(lists, result.neural_costs, strict=True))
        write_costs(folder / "costs", totals)
        if references := self.references:
            known = (one for one in lists if one.key in references)
            oracle = {one.key: choose(one, references.errors_in(one, lists.symbols) * 1.0) for one in known}
            stages["oracle"] = {key: lists.symbols.decode(words) for key, words in oracle.items()}
        details = {"hypotheses": int(lists.sizes.sum())}
        if isinstance(lists, DrawnLists):
            details |= lattice_output.old_lm_details(lists.old_lm)
            graph_costs = (
                list(map(weights.graph_costs, lists, result.neural_costs, strict=True)) if self._keep_paths else []
            )
            if arguments.write_archives:
                write_archives(folder, lists, lists.alignments(arguments.drop_alignments))
                write_costs(folder / f"lmwt.interp.{weights.nn_weight:g}", zip(lists, graph_costs, strict=True))
            if arguments.write_lattices:
                lattice_output.write(folder, arguments, lists.lattice_source, lists.with_graph_costs(graph_costs))
        return stages, details


class LatticeRun(_Run[Lattices, RescoredLattices]):
    kind = "rescored lattices"

    def __init__(self, arguments: Namespace) -> None:
        super().__init__(arguments)
        self._pruning = Pruning(arguments.beam, arguments.max_ngram_order, arguments.max_active, arguments.max_arcs)
        self._input = loading.load_lattice_input(arguments)
        self.files += [*lattice_output.files(arguments, self._input), *["ctm"] * arguments.ctm]
        self.inputs += self._input.files

    def read(self) -> None:
        self.weights = loading.load_weights(self.arguments)
        old_lm = loading.load_old_lm(self.arguments, self._input)
        self.source = Lattices(self._input, old_lm, self.weights, self._pruning)
        for index in range(len(self.source) * self.arguments.ctm):
            check_word_times(self.source[index])

    def rescore(self, source: Lattices) -> RescoredLattices:
        options = self.arguments.context, self.ignored, self.arguments.mbr, self.arguments.ctm
        return rescore_lattices(self.lms, source, self.recordings, self.weights, self._pruning, *options)

    def merge(self, records: Iterator[tuple[int, Record]]) -> RescoredLattices:
        return RescoredLattices.from_records(self.source, records)

    def write(self, folder: Path, result: RescoredLattices) -> tuple[dict[str, Transcripts], dict[str, Any]]:
        arguments = self.arguments
        lattice_output.write(folder, arguments, self._input, result)
        if arguments.ctm:
            frame_shift = FRAME_SHIFT if self._input.is_slf else arguments.frame_shift
            segments = self.recordings.placements if arguments.segments else {}
            write_ctm(folder / "ctm", result.times, self._input.symbols, frame_shift, segments)
        return {}, {"pruning": asdict(self._pruning), **lattice_output.old_lm_details(self.source.old_lm)}
