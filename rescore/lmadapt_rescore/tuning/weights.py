"""The weights of a rescoring, their defaults and their file."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Self

from lmadapt_rescore.arrays import Floats
from lmadapt_rescore.errors import InputError
from lmadapt_rescore.mixtures.mixture import Mixture
from lmadapt_rescore.nbest.lists import NBestList
from lmadapt_rescore.outputs import output_file
from lmadapt_rescore.versioned import StoredFormat

WEIGHTS_FORMAT = StoredFormat("weights file", 1, "lmadapt-rescore tune")
_MAX_WEIGHT = 1e18  # as on the command line


@dataclass(frozen=True)
class Weights:
    """A hypothesis costs acoustic / lm_weight + graph + nn_weight · (neural − old LM) + word_penalty · words.

    The first pass, which gives the context and the WER before rescoring, has its own LM weight and penalty.
    With a `mixture`, "neural" is the cost under that.
    """

    nn_weight: float
    lm_weight: float
    word_penalty: float
    first_pass_lm_weight: float
    first_pass_word_penalty: float
    mixture: Mixture | None = None

    def __str__(self) -> str:
        text = f"--nn-weight {self.nn_weight:g} --lm-weight {self.lm_weight:g} --word-penalty {self.word_penalty:g}"
        return f"{text}\n{self.mixture}" if self.mixture else text

    @classmethod
    def default(
        cls,
        end_to_end: bool = False,
        nn_weight: float | None = None,
        lm_weight: float | None = None,
        word_penalty: float | None = None,
    ) -> Self:
        """Values that measured well on dev sets, where none is given."""
        if nn_weight is None:
            nn_weight = 0.5 if end_to_end else 0.75
        if lm_weight is None:
            lm_weight = 1.0 if end_to_end else 10.0
        word_penalty = word_penalty or 0.0
        # An end-to-end recogniser has made its own choice, whereas Kaldi leaves that to the scoring's weights.
        return cls(nn_weight, lm_weight, word_penalty, lm_weight, 0.0 if end_to_end else word_penalty)

    def first_pass_costs(self, hypotheses: NBestList) -> Floats:
        acoustic = hypotheses.acoustic / self.first_pass_lm_weight
        return acoustic + hypotheses.graph + self.first_pass_word_penalty * hypotheses.lengths

    def graph_costs(self, hypotheses: NBestList, neural: Floats) -> Floats:
        """Kaldi's `lmwt.interp`. At weight 0 even an infinite neural cost changes nothing."""
        return hypotheses.graph + self.nn_weight * (neural - hypotheses.old_lm) if self.nn_weight else hypotheses.graph

    def costs(self, hypotheses: NBestList, neural: Floats) -> Floats:
        acoustic = hypotheses.acoustic / self.lm_weight
        return acoustic + self.graph_costs(hypotheses, neural) + self.word_penalty * hypotheses.lengths

    def write(self, path: str | Path) -> None:
        with output_file(path) as staged:
            WEIGHTS_FORMAT.write(staged, asdict(self))

    @classmethod
    def read(cls, path: str | Path) -> Self:
        weights = WEIGHTS_FORMAT.read_as(cls, Path(path))
        *numbers, mixture = vars(weights).values()
        lm_weights = weights.lm_weight, weights.first_pass_lm_weight
        if not all(abs(number) < _MAX_WEIGHT for number in numbers) or min(lm_weights) <= 0:
            raise InputError("weights must be finite, and LM weights above 0; correct the file", path)
        weights = cls(*map(float, numbers))  # type: ignore[arg-type]
        try:
            return weights if mixture is None else replace(weights, mixture=Mixture.parse(mixture))
        except (TypeError, ValueError) as error:
            raise InputError(f"its mixture is not valid ({error}); correct the file", path) from error
