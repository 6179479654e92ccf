"""A picture of what tuning weighs, against one LM's share."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from lmadapt_rescore.arrays import Floats
from lmadapt_rescore.errors import InputError
from lmadapt_rescore.lattices.paths import best_paths
from lmadapt_rescore.metrics import References
from lmadapt_rescore.mixtures.mixture import Mixture
from lmadapt_rescore.outputs import output_file
from lmadapt_rescore.tuning.criterion import Criterion
from lmadapt_rescore.tuning.evidence import Evidence
from lmadapt_rescore.tuning.objective import Surface, fit

SHARES = np.linspace(0.02, 0.98, 33)


def curves(evidence: Evidence, mix: str, criterion: Criterion, reference_words: int) -> tuple[dict[str, Floats], float]:
    """Each quantity at `SHARES` of the second LM, and the share chosen. Transcripts serve only for the WER."""
    surface = Surface(replace(evidence, transcribed=np.zeros_like(evidence.transcribed)), mix)
    chosen, start = fit(surface, criterion, np.full((1, len(evidence.lm_costs) - 1), 0.5))
    rows = []
    for share in SHARES:
        theta = np.column_stack([[share], chosen[:, 1:]])
        entropy, slope = surface.entropy(theta)
        row = {
            "Entropy H (nats an utterance)": entropy,
            "Slope of H": slope[0, 0],
            "H + γ ‖slope‖": surface.objective(theta, start, replace(criterion, distance_weight=0))[0],
            "Likelihood of the audio, ln Z": -surface.audio_cost(theta)[0],
            "Objective, with λ ‖θ − θ_init‖": surface.objective(theta, start, criterion)[0],
        }
        if reference_words:
            best = best_paths(evidence.batch, surface.costs(theta)[0])
            row["WER (%)"] = 100 * evidence.errors[best.arcs].sum() / reference_words
        rows.append(row)
    return {title: np.array([row[title] for row in rows]) for title in rows[0]}, chosen[0, 0]


def draw(path: Path, evidence: Evidence, mixture: Mixture, criterion: Criterion, references: References | None) -> None:
    from matplotlib.figure import Figure

    if len(mixture.lms) < 2 or not len(evidence.token_arcs):
        raise InputError("a plot needs hypotheses, and two LMs or one and the first pass's; drop --plot")
    words = references.count_words(lattice.key for lattice in evidence.batch.lattices) if references else 0
    values, chosen = curves(evidence, mixture.mix, criterion, words)
    figure = Figure((10, 6), layout="constrained")
    for place, (title, curve) in enumerate(values.items(), 1):
        axes = figure.add_subplot(2, 3, place)
        axes.plot(SHARES, curve)
        axes.axvline(chosen, color="C1", linestyle="--", label=f"chosen without transcripts: {chosen:.2f}")
        axes.set_xlim(0, 1)
        axes.set_title(title, fontsize=11)
        axes.ticklabel_format(useOffset=False)
        axes.grid(alpha=0.3)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper right", frameon=False)
    figure.supxlabel(f"Share of {Path(mixture.lms[1]).name} in a {mixture.mix} mix", fontsize=11, parse_math=False)
    with output_file(path) as staged:
        figure.savefig(staged, dpi=100)
