"""From a recogniser's output and some LMs to weights, with few transcripts or none."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from lmadapt_rescore.arrays import Floats, Ints
from lmadapt_rescore.command import note
from lmadapt_rescore.errors import InputError
from lmadapt_rescore.formats.data_directory import Recordings
from lmadapt_rescore.lattices.collection import Lattices
from lmadapt_rescore.lattices.limits import Pruning
from lmadapt_rescore.lattices.paths import best_paths
from lmadapt_rescore.metrics import References
from lmadapt_rescore.mixtures.ensemble import Ensemble, LanguageModel
from lmadapt_rescore.mixtures.mixture import FIRST_PASS, MAX_LMS, Mixture, history_names
from lmadapt_rescore.nbest.collection import NBestLists
from lmadapt_rescore.nbest.decisions import choose
from lmadapt_rescore.ngram.model import NgramModel
from lmadapt_rescore.symbols import SymbolTable
from lmadapt_rescore.text import read_fields
from lmadapt_rescore.tuning.classes import count_classes, tree_classes
from lmadapt_rescore.tuning.criterion import Criterion
from lmadapt_rescore.tuning.entropy import PathDistribution
from lmadapt_rescore.tuning.evidence import Evidence
from lmadapt_rescore.tuning.gathering import lattice_evidence, list_evidence
from lmadapt_rescore.tuning.objective import Measure, Surface, fit, minimize, shares_of
from lmadapt_rescore.tuning.weights import Weights

MIN_WORDS = 200
_WEIGHT_PER_AGREEMENT = 3.0  # chosen on dev sets


@dataclass(frozen=True)
class Plan:
    """What is to be tuned."""

    mix: str | None = None  # by default log-linear for one new LM, else linear where that is possible
    keep_first_pass: bool = True
    classes: str | None = None  # "2", "3" or "tree"
    in_domain_text: Path | None = None

    def mixture(self, lms: Sequence[LanguageModel], source: NBestLists | Lattices) -> Mixture:
        """With equal shares."""
        if self.classes and self.mix == "log-linear":
            raise InputError("--classes needs the linear mix; drop --mix")
        if self.classes in ("2", "3") and not self.in_domain_text:
            raise InputError(f"--classes {self.classes} counts words in a text; give it as --in-domain-text")
        names = [FIRST_PASS] * (self.keep_first_pass and not source.end_to_end)
        is_linear = self.classes or (len(lms) > 1 and (source.old_ngram or not names))
        paths = (lm.path if isinstance(lm, NgramModel) else lm.folder for lm in lms)
        names += [str(path.parent.resolve() / path.name) for path in paths]
        if len(names) > MAX_LMS:
            raise InputError(f"at most {MAX_LMS} LMs can be mixed; leave some out")
        return Mixture(self.mix or ("linear" if is_linear else "log-linear"), names, [[1 / len(names)] * len(names)])


class Tuner:
    """Scores the input once. `weights` gives the LM weight and the word penalty, which stay as they are.

    `references` may cover any part of n-best lists. The other arguments are those of `rescore_lists`.
    """

    def __init__(
        self,
        lms: Sequence[LanguageModel],
        source: NBestLists | Lattices,
        weights: Weights,
        plan: Plan = Plan(),
        recordings: Recordings | None = None,
        context: str = "first-pass",
        ignored: Collection[str] = (),
        references: References | None = None,
    ) -> None:
        self.plan, self._symbols, self._given = plan, source.symbols, weights
        self._end_to_end, self.mixture = source.end_to_end, plan.mixture(lms, source)
        context = "first-pass" if context == "rescored" else context  # which has no meaning before there are weights
        if isinstance(source, Lattices):
            first_pass, name = source.first_pass, source.source.name
        else:
            first_pass = [choose(hypotheses, weights.first_pass_costs(hypotheses)) for hypotheses in source]
            name = str(source.source)
        ensemble = Ensemble(lms, source.symbols, first_pass, name, ignored)
        rounds = ensemble.rounds(source.keys, first_pass, recordings, context)
        weights = replace(weights, nn_weight=1.0, mixture=self.mixture)
        if isinstance(source, Lattices):
            self.evidence = lattice_evidence(ensemble, source, rounds, weights, Pruning())
        else:
            self.evidence = list_evidence(ensemble, source, rounds, weights, references)

    def tune(self, criterion: Criterion = Criterion()) -> Weights:  # noqa: B008 (frozen)
        evidence, mixture = self.evidence, self.mixture
        if criterion.start and (len(criterion.start) != len(mixture.lms) or abs(sum(criterion.start) - 1) > 0.01):
            raise InputError(f"--start needs shares that add up to 1, one for each of: {', '.join(mixture.lms)}")
        if (words := _contested_words(evidence)) < MIN_WORDS:
            found = f"{words} words in utterances with rival hypotheses, where {MIN_WORDS} are needed"
            note(f"Too little data to tune on: {found}. The starting weights are kept.")
            if criterion.start:
                return self._weights(replace(mixture, shares=[list(criterion.start)]))
            return self._given if mixture.is_plain and self.plan.keep_first_pass else self._weights(mixture)

        surface = Surface(evidence, mixture.mix)
        theta = np.full((1, len(mixture.lms) - 1), 0.5)
        classes: dict[str, int] = {}
        if theta.size:
            theta = fit(surface, criterion, theta)[0]
        if theta.size and self.plan.classes:
            by_symbol, classes = self._classes(surface, theta)
            surface = Surface(evidence, mixture.mix, by_symbol[evidence.previous_words])
            theta = fit(surface, criterion, theta.repeat(max(classes.values(), default=0) + 1, axis=0))[0]
        weights = self._weights(replace(mixture, shares=shares_of(theta).round(3).tolist(), classes=classes))
        return self._limited(weights, surface.lm_costs(theta)) if self._end_to_end else weights

    def _weights(self, mixture: Mixture) -> Weights:
        if self._end_to_end:
            return replace(self._given, mixture=None if mixture.is_plain else mixture)
        if mixture.is_plain:
            return replace(self._given, nn_weight=mixture.shares[0][-1])
        return replace(self._given, nn_weight=1.0, mixture=mixture)

    def _classes(self, surface: Surface, theta: Floats) -> tuple[Ints, dict[str, int]]:
        """The class of each symbol, and of each word of the input or the text that is not in class 0."""
        names = SymbolTable()
        histories = names.encode(history_names(self._symbols))
        lines = read_fields(self.plan.in_domain_text) if self.plan.in_domain_text else ()
        text = names.encode(word.casefold() for _, words in lines for word in ["<s>", *words])
        if self.plan.in_domain_text and not len(text):
            raise InputError("is empty; give the in-domain LM's training text", self.plan.in_domain_text)
        counts = np.bincount(text, minlength=len(names.words))
        if self.plan.classes == "tree":
            classes = tree_classes(surface, theta, histories[self.evidence.previous_words], counts)
        else:
            classes = count_classes(counts, int(self.plan.classes or 1))
        return classes[histories], {word: row for word, row in zip(names.words, classes.tolist(), strict=True) if row}

    def _limited(self, weights: Weights, lm_costs: Floats) -> Weights:
        """End-to-end lists keep the fixed weight, unless the LM is too poor a judge of their hypotheses for it.

        Agreement is the scale at which the LM's costs alone best predict which hypothesis the recogniser put first.
        """
        batch, distinct = self.evidence.batch, np.isfinite(self.evidence.fixed_costs)
        first_choices = lm_costs[best_paths(batch, self.evidence.fixed_costs).arcs].sum()

        def surprise(scale: Floats) -> Measure:
            paths = PathDistribution(batch, np.where(distinct, scale.item() * lm_costs, np.inf))
            value = scale.item() * first_choices + paths.log_totals[np.isfinite(paths.log_totals)].sum()
            return float(value), np.array([first_choices - paths.posteriors @ lm_costs])

        limit = round(_WEIGHT_PER_AGREEMENT * minimize(surprise, np.array([0.1])).item(), 2)
        fixed = f"End-to-end lists have no old LM to tune against, so the weight is fixed at {weights.nn_weight:g}"
        if limit >= weights.nn_weight:
            note(f"{fixed}.")
            return weights
        note(f"{fixed} at most. By its agreement with the recogniser, this LM gets {limit:g}.")
        return replace(weights, nn_weight=limit)


def _contested_words(evidence: Evidence) -> int:
    paths = PathDistribution(evidence.batch, np.where(np.isfinite(evidence.fixed_costs), 0.0, np.inf))
    return round((paths.expectation(evidence.lengths * 1.0)[0] - 1)[paths.log_totals > 0].sum())
