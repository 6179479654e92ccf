"""The check that every export passes: the rescorer's costs against those of Keras's own LSTM."""

from pathlib import Path

import numpy as np

from keras_lmadapt.corpus import Corpus
from keras_lmadapt.evaluation import Evaluator
from keras_lmadapt.trained_model import TrainedModel
from lmadapt_rescore.arrays import offsets_of
from lmadapt_rescore.scoring.context import first_pass_starts
from lmadapt_rescore.scoring.model import ExportedModel
from lmadapt_rescore.scoring.trie import token_costs
from lmadapt_rescore.vocabulary import BOUNDARY, UNKNOWN

_LENGTHS = np.array([9, 0, 1, 24, 5, 13])


def largest_difference(model: TrainedModel, exported: Path) -> float:
    """Over the tokens of one random document, with context, for exact scores and any self-normalised ones."""
    size, rng = len(model.vocabulary), np.random.default_rng(0)
    words = np.minimum(size ** rng.random(_LENGTHS.sum()), size - 1).astype(np.int32)  # by Zipf's law, and never 0
    ends = offsets_of(_LENGTHS)[1:]
    tokens, rows = np.insert(words, ends, BOUNDARY), np.arange(len(_LENGTHS))
    document = Corpus(model.vocabulary, tokens, offsets_of(_LENGTHS + 1), np.array([0, len(rows)]), np.bincount(tokens))
    sentences, differences = np.split(words, ends[:-1]), []
    loaded = [ExportedModel(exported, "cpu", exact=exact) for exact in {True, not model.self_normalized}]
    for network in filter(None, (model.network, model.backward)):
        blocks = Evaluator(network, model.cache, as_rescoring=True).token_scores(document)
        _, scores, log_partitions = map(np.concatenate, zip(*blocks, strict=True))
        for one in loaded:
            scorer = (one if network is model.network else one.backward).scorer
            starts = first_pass_starts(scorer, [rows.tolist()], sentences)
            expected = one.exact * log_partitions - scores + model.unknown_cost * (tokens == UNKNOWN)
            differences.append(np.abs(token_costs(scorer, starts, rows, words, _LENGTHS) - expected).max())
    return float(np.max(differences))
