"""Topic-adapted LSTM language models in Keras."""

from importlib import import_module
from typing import Any

# Imported when first used: TensorFlow takes seconds to load, which `lmadapt --help` must not wait for.
_HOMES = {
    "Cluster": "training.cluster",
    "Corpus": "corpus",
    "Epoch": "batches",
    "Evaluator": "evaluation",
    "LanguageModel": "network",
    "Layout": "batches",
    "Settings": "training.settings",
    "TrainedModel": "trained_model",
    "Trainer": "training.trainer",
    "WordSampler": "training.sampling",
    "finetune": "training.finetuning",
    "fit": "training.fitting",
    "fit_topics": "topics",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
