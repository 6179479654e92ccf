"""Pictures of training, and of a text's topics beside the factor weights that they give."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np
from matplotlib.figure import Figure
from sklearn.decomposition import PCA

from keras_lmadapt.analysis import gate_values, sentence_topics
from keras_lmadapt.corpus import Corpus
from keras_lmadapt.trained_model import TrainedModel
from lmadapt_rescore.arrays import Floats
from lmadapt_rescore.errors import InputError

MAX_DOCUMENTS = 10  # as many as can be told apart by colour
MAX_SENTENCES = 5000


def learning_curves(histories: Mapping[str, list[dict[str, float]]]) -> Figure:
    """`histories` has each model's `training["history"]` by name."""
    figure = Figure((7, 4.5), layout="constrained")
    axes = figure.add_subplot(xlabel="Epoch", ylabel="Validation perplexity")
    lines = [
        axes.plot(*([record[key] for record in history] for key in ("epoch", "perplexity")), "o-")[0]
        for history in histories.values()
    ]
    for label in axes.legend(lines, histories).get_texts():
        label.set_parse_math(False)
    axes.grid(alpha=0.3)
    return figure


def _features(model: TrainedModel, text: Corpus) -> tuple[dict[str, Floats], list[int]]:
    """By title, a row for each sentence of the first documents; and where those documents start and end."""
    text = text.part(0, min(int(text.document_offsets[: MAX_DOCUMENTS + 1][-1]), MAX_SENTENCES))
    features = {"Topic features": (topics := sentence_topics(model, text))}
    if (gates := gate_values(model, topics)) is not None:
        features["Factor weights"] = gates
    return features, text.document_offsets.tolist()


def heat_maps(model: TrainedModel, text: Corpus) -> Figure:
    features, documents = _features(model, text)
    figure = Figure((11, 3.2 * len(features)), layout="constrained")
    rows = figure.subplots(len(features), sharex=True, squeeze=False)[:, 0]
    for axes, (title, values) in zip(rows, features.items(), strict=True):
        figure.colorbar(axes.imshow(values.T, aspect="auto", interpolation="nearest"), ax=axes, pad=0.01)
        axes.set(title=title, ylabel=title.split()[0])
        for start in documents[1:-1]:
            axes.axvline(start - 0.5, color="white", linewidth=1)
    rows[-1].set_xlabel("Sentence (white lines divide documents)")
    return figure


def principal_components(model: TrainedModel, text: Corpus) -> Figure:
    features, documents = _features(model, text)
    if min(size for values in features.values() for size in values.shape) < 2:
        raise InputError("two components need at least two sentences, topics and factors; plot a heatmap instead")
    figure = Figure((5 * len(features) + 1, 4.8), layout="constrained")
    for axes, (title, values) in zip(
        figure.subplots(1, len(features), squeeze=False)[0], features.items(), strict=True
    ):
        with np.errstate(invalid="ignore"):  # features that never change have no variance to explain
            points = PCA(2, svd_solver="full").fit_transform(values)
        for number, (start, stop) in enumerate(pairwise(documents), 1):
            axes.scatter(*points[start:stop].T, s=9, alpha=0.7, label=str(number))
        axes.set(title=title, xlabel="First component", ylabel="Second component")
    figure.legend(*axes.get_legend_handles_labels(), title="Document", loc="outside right upper", markerscale=2)
    return figure
