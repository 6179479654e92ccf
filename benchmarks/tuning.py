"""Word error rates of weights tuned without transcripts, against weights tuned on a dev set's.

DATA holds ted/ and sotu/, each with train.txt.gz, lang/, dev/ and test/, and librispeech/. MODELS holds a model
exported for each, as ted.exported and so on. The LM weight and the word penalty are the defaults throughout.

example:
  python benchmarks/tuning.py data/ models/ mixes harm end-to-end speed
"""

import argparse
import random
import tarfile
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
from harness import print_table
from kneser_ney import write_trigram

from lmadapt_rescore.arrays import Floats
from lmadapt_rescore.formats.data_directory import Recordings
from lmadapt_rescore.formats.lattice_input import LatticeInput
from lmadapt_rescore.formats.nbest_input import read_nbest
from lmadapt_rescore.lattices.batch import LatticeBatch
from lmadapt_rescore.lattices.collection import Lattices
from lmadapt_rescore.lattices.limits import Pruning
from lmadapt_rescore.lattices.old_lm import OldLm
from lmadapt_rescore.lattices.paths import best_paths
from lmadapt_rescore.metrics import References, WordErrors, compare
from lmadapt_rescore.mixtures.ensemble import LanguageModel
from lmadapt_rescore.mixtures.mixing import MIXES
from lmadapt_rescore.nbest.collection import NBestLists
from lmadapt_rescore.nbest.decisions import choose
from lmadapt_rescore.nbest.rescoring import rescore_lists
from lmadapt_rescore.ngram.reading import read_ngram
from lmadapt_rescore.scoring.model import ExportedModel
from lmadapt_rescore.symbols import SymbolTable
from lmadapt_rescore.text import read_fields
from lmadapt_rescore.tuning.criterion import Criterion
from lmadapt_rescore.tuning.evidence import Evidence
from lmadapt_rescore.tuning.supervised import tune_on_references
from lmadapt_rescore.tuning.tuner import Plan, Tuner
from lmadapt_rescore.tuning.weights import Weights

OTHER = {"ted": "sotu", "sotu": "ted"}
SMALL_WORDS = 150_000
USELESS = ["shuffled", "uniform", "over-confident"]
PUBLISHED = Criterion(published=True)


@dataclass(frozen=True)
class Data:
    folder: Path
    models: Path
    scratch: Path
    exact: bool

    @cache  # noqa: B019 (there is one, for the whole run)
    def small_text(self, corpus: str) -> Path:
        """Whole documents of the training text, drawn at random."""
        documents: list[list[str]] = []
        last = -1
        for line, words in read_fields(self.folder / corpus / "train.txt.gz"):
            documents += [[]] if line > last + 1 else []
            documents[-1].append(" ".join(words))
            last = line
        random.Random(0).shuffle(documents)
        totals = np.cumsum([sum(line.count(" ") + 1 for line in document) for document in documents])
        lines = (line for document in documents[: np.searchsorted(totals, SMALL_WORDS) + 1] for line in document)
        (path := self.scratch / f"{corpus}.txt").write_text("\n".join(lines), encoding="utf-8")
        return path

    def lm(self, corpus: str, kind: str, symbols: SymbolTable) -> LanguageModel:
        if kind == "neural":
            return ExportedModel(self.models / f"{corpus}.exported", threads=1, exact=self.exact)
        if kind in OTHER:
            return read_ngram(
                self.folder / kind / "lang/G.fst.gz", symbols, words=self.folder / kind / "lang/words.txt"
            )
        if not (path := self.scratch / f"{corpus}.{kind}.arpa").exists():
            sentences = [words for _, words in read_fields(self.small_text(corpus))]
            words = [word for sentence in sentences for word in sentence]
            if kind == "shuffled":
                stream = iter(random.Random(0).sample(words, len(words)))
                sentences = [[next(stream) for _ in sentence] for sentence in sentences]
            if kind == "uniform":
                vocabulary = sorted({"</s>", *words})
                rows = "".join(f"{-np.log10(len(vocabulary) + 20_000):.5f} {word}\n" for word in vocabulary)
                unknown = np.log10(20_000 / (len(vocabulary) + 20_000))
                path.write_text(f"\\data\\\n\\1-grams:\n{unknown:.5f} <unk>\n{rows}\\end\\\n", encoding="utf-8")
            else:
                write_trigram(sentences, path, discount=0.01 if kind == "over-confident" else 0.8)
        return read_ngram(path, symbols)

    @cache  # noqa: B019
    def lists(self, corpus: str, split: str) -> NBestLists:
        folder = self.folder / corpus / split
        if corpus == "librispeech":
            with tarfile.open(folder / "nbest.tar.gz") as archive:
                archive.extractall(self.scratch, filter="data")
            return read_nbest(self.scratch / split)
        lists, lang = read_nbest(folder / "nbest"), self.folder / corpus / "lang"
        lists.old_ngram = read_ngram(lang / "G.fst.gz", lists.symbols, "epsilon", lang / "words.txt")
        return lists


class Trial:
    """Two LMs on one set. Tuning sees no transcripts; they serve only to count errors afterwards."""

    def __init__(self, data: Data, corpus: str, split: str, kinds: list[str], mix: str) -> None:
        folder, self._lists = data.folder / corpus / split, data.lists(corpus, split)
        lms = [data.lm(corpus, kind, self._lists.symbols) for kind in kinds]
        references = References.read(folder / "text")
        plan = Plan(mix, keep_first_pass=len(kinds) == 1, in_domain_text=data.small_text(corpus))
        recordings = Recordings.from_directory(folder)
        self.tuner = Tuner(lms, self._lists, Weights.default(), plan, recordings, references=references)
        self.tuner.evidence.transcribed[:] = False
        self._words = np.array([references.count_words([one.key]) for one in self.tuner.evidence.batch.lattices])

    def errors(self, shares: float | Floats) -> WordErrors:
        """With this share for the second LM, or one for each token."""
        evidence, second = self.tuner.evidence, np.atleast_1d(shares)
        costs = MIXES[self.tuner.mixture.mix](evidence.lm_costs)(np.array([1 - second, second]))[0]
        errors = best_paths(evidence.batch, evidence.fixed_costs + evidence.arc_sums(costs)).sums(evidence.errors)
        return WordErrors(self._words, errors.astype(int), 0 * self._words, 0 * self._words)

    def tuned(self, criterion: Criterion = Criterion(), classes: str | None = None) -> float | Floats:  # noqa: B008
        self.tuner.plan = replace(self.tuner.plan, classes=classes)
        weights = self.tuner.tune(criterion)
        if not (mixture := weights.mixture):
            return weights.nn_weight
        if not classes:
            return mixture.shares[0][1]
        return np.array(mixture.shares)[mixture.classes_of(self._lists.symbols)[self.tuner.evidence.previous_words], 1]

    def best_share(self) -> float:
        return min(np.arange(21) / 20, key=lambda share: self.errors(share).wer)

    def cell(self, shares: float | Floats) -> str:
        return f"{self.errors(shares).wer:.2f}" + f" ({np.mean(shares):.2f})" * (np.ndim(shares) == 0)


def pairs() -> Iterator[tuple[str, str, list[str], str]]:
    for corpus in OTHER:
        yield f"{corpus}: two n-grams", corpus, [OTHER[corpus], "small"], "linear"
    for mix in "log-linear", "linear":
        for corpus in OTHER:
            yield f"{corpus}: neural, {mix}", corpus, ["neural"], mix


def mixes(data: Data, split: str) -> None:
    columns = {}
    for name, corpus, kinds, mix in pairs():
        trial, on_dev = Trial(data, corpus, split, kinds, mix), Trial(data, corpus, "dev", kinds, mix).best_share()
        default = trial.tuned()
        cells = {
            row: f"{trial.errors(share).wer:.2f}" for row, share in [("First LM alone", 0), ("Second LM alone", 1)]
        }
        cells["Fixed 0.5"] = f"{trial.errors(0.5).wer:.2f}"
        cells["Entropy alone"] = trial.cell(trial.tuned(replace(PUBLISHED, slope_weight=0)))
        cells["Published objective"] = trial.cell(trial.tuned(PUBLISHED))
        cells["**Default**"] = trial.cell(default)
        for row, classes in [("2 classes", "2"), ("3 classes", "3"), ("Tree", "tree")]:
            cells[row] = trial.cell(trial.tuned(classes=classes)) if mix == "linear" else ""
        cells["Dev references"] = trial.cell(on_dev)
        better = min([0, 1], key=lambda share: trial.errors(share).wer)
        for row, share in [("Default − dev references", on_dev), ("Default − better LM alone", better)]:
            comparison = compare(trial.errors(share), trial.errors(default))
            cells[row] = f"{comparison.difference:+.2f}, p = {comparison.p_value:.2f}"
        columns[name] = cells
    print_table(["WER (share)", *columns], [[row, *(cells[row] for cells in columns.values())] for row in cells])


def harm(data: Data, split: str) -> None:
    rows: list[list[object]] = []
    for corpus in OTHER:
        for kind in USELESS:
            trials = [Trial(data, corpus, split, [kind], mix) for mix in MIXES]
            cells = [trial.cell(trial.tuned(criterion)) for trial in trials for criterion in (Criterion(), PUBLISHED)]
            rows.append([f"{corpus}: {kind}", f"{trials[0].errors(0).wer:.2f}", *cells])
    print_table(["WER (share)", "First pass", *(f"{mix}{form}" for mix in MIXES for form in ("", ", published"))], rows)


def guard(data: Data, split: str) -> None:
    """How γ and λ were chosen: run it with --split dev."""
    cases = [(corpus, [kind], mix) for corpus in OTHER for kind in USELESS for mix in MIXES]
    groups = [[case for _, *case in pairs()], cases]
    criteria = [Criterion(False, gamma, pull) for gamma in (0, 0.3, 1) for pull in (0.3, 1, 3, 10, 30, 100)]
    columns = []
    for group in groups:
        excess = []
        for corpus, kinds, mix in group:
            trial = Trial(data, corpus, split, kinds, mix)
            least = trial.errors(trial.best_share()).wer
            excess.append([trial.errors(trial.tuned(criterion)).wer - least for criterion in criteria])
        columns += [np.mean(excess, axis=0), np.max(excess, axis=0)]
    rows = [
        [one.slope_weight, one.distance_weight, *row] for one, row in zip(criteria, np.round(columns, 2).T, strict=True)
    ]
    print_table(["γ", "λ", "WER above the best share's: mean", "most", "useless LMs: mean", "most"], rows)


def end_to_end(data: Data, split: str) -> None:
    def scored(kind: str, split: str) -> tuple[Tuner, NBestLists, list[Floats], References]:
        folder, lists = data.folder / "librispeech" / split, data.lists("librispeech", split)
        lm, recordings = data.lm("librispeech", kind, lists.symbols), Recordings.from_directory(folder)
        tuner = Tuner([lm], lists, Weights.default(True), recordings=recordings)
        return tuner, lists, list(rescore_lists(lm, lists, recordings).neural_costs), References.read(folder / "text")

    rows: list[list[object]] = []
    for kind in ["neural", "ted", "small", *USELESS]:
        _, lists, costs, references = scored(kind, "dev_clean")
        counted = [
            (one, cost, references.errors_in(one, lists.symbols)) for one, cost in zip(lists, costs, strict=True)
        ]
        on_dev = tune_on_references(counted, True)
        tuner, lists, costs, references = scored(kind, "test_clean" if split == "test" else "dev_other")
        rows.append([kind])
        for weights in Weights.default(True, 0), Weights.default(True), tuner.tune(), on_dev:
            best = {one.key: choose(one, weights.costs(one, cost)) for one, cost in zip(lists, costs, strict=True)}
            errors = references.score({key: lists.symbols.decode(words) for key, words in best.items()})
            rows[-1].append(f"{errors.wer:.2f} ({weights.nn_weight:.2f})")
    print_table(["WER (weight)", "First pass", "Fixed", "Auto", "Dev references"], rows)


def speed(data: Data, split: str) -> None:
    """One share, after scoring, on TED's lists and on its lattices once and several times over."""
    import scipy.optimize  # noqa: F401 (so that no row pays for the import)

    def row(name: str, tuner: Tuner, hours: float) -> list[object]:
        started = time.perf_counter()
        tuner.tune()
        seconds, size = time.perf_counter() - started, len(tuner.evidence.token_arcs)
        return [name, tuner.mixture.mix, f"{hours:.2f}", f"{size:,}", f"{seconds:.2f}", f"{1e6 * seconds / size:.1f}"]

    def durations(corpus: str) -> dict[str, float]:
        lines = read_fields(data.folder / corpus / split / "segments")
        return {key: (float(end) - float(start)) / 3600 for _, (key, _, start, end) in lines}

    lang, hours = data.folder / "ted/lang", durations("ted")
    source = LatticeInput(data.folder / "ted" / split, lang / "words.txt")
    lattices = Lattices(source, OldLm(read_ngram(lang / "G.fst.gz", source.symbols)), Weights.default(), Pruning())
    rows = []
    for mix in MIXES:
        tuner = Tuner([data.lm("ted", "neural", source.symbols)], lattices, Weights.default(), Plan(mix))
        whole = tuner.evidence
        for copies in 1, 2, 4:
            tuner.evidence = repeated(whole, copies)
            rows.append(row("lattices", tuner, copies * sum(hours[one.key] for one in whole.batch.lattices)))
        rows.append(row("lists", Trial(data, "ted", split, ["neural"], mix).tuner, sum(hours.values())))
    print_table(["Input", "Mix", "Hours", "Arcs or tokens", "Seconds", "µs each"], rows)


def repeated(evidence: Evidence, copies: int) -> Evidence:
    """The same lattices several times over."""
    batch = LatticeBatch(list(evidence.batch.lattices) * copies)
    arcs = batch.column(evidence.batch.split(np.arange(len(evidence.fixed_costs))) * copies)
    fixed, lengths, words, errors = (
        column[arcs] for column in (evidence.fixed_costs, evidence.lengths, evidence.previous_words, evidence.errors)
    )
    costs = evidence.lm_costs.take(arcs, axis=1)
    return Evidence(batch, fixed, lengths, np.arange(len(arcs)), costs, words, errors, np.zeros(len(batch), bool), True)


def main() -> None:
    tables = {"mixes": mixes, "harm": harm, "guard": guard, "end-to-end": end_to_end, "speed": speed}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("models", type=Path)
    parser.add_argument("tables", nargs="+", choices=tables)
    parser.add_argument("--split", choices=("dev", "test"), default="test")
    parser.add_argument("--exact", action="store_true", help="normalise the neural models' scores, which is slow")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        data = Data(arguments.data, arguments.models, Path(scratch), arguments.exact)
        for name in arguments.tables:
            tables[name](data, arguments.split)
            print(flush=True)


if __name__ == "__main__":
    main()
