"""Draw the README's picture from the table of lattice runs in docs/results.md."""

from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"
LABELS = {
    "Kaldi": "Kaldi-RNNLM",
    "Kaldi, with its script's pruning": "Kaldi-RNNLM,\nwider search",
    "Unadapted, no context, as in Kaldi": "lmadapt, Kaldi's model",
    "Default": "lmadapt, adapted model",
}

section = (DOCS / "results.md").read_text(encoding="utf-8").split("### Lattices")[1].split("###")[0]
rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in section.splitlines() if line.startswith("|")]
figure = Figure(figsize=(6.4, 3), layout="constrained")
axes = figure.subplots()
for name, seconds, *_, wer in rows:
    if name in LABELS:
        point = float(seconds), float(wer)
        axes.plot(*point, "o", color="gray" if name.startswith("Kaldi") else "C0")
        axes.annotate(LABELS[name], point, (7, 0), textcoords="offset points", va="center")
axes.set(xscale="log", xlabel="Seconds on one core", ylabel="WER %", title="TED test lattices (synthetic speech)")
axes.set(xlim=(2, 1500))
axes.xaxis.set_major_formatter("{x:g}")
axes.margins(y=0.2)
figure.savefig(DOCS / "lattices.png", dpi=100)
