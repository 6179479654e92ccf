from typing import Any

__all__ = ["Hypothesis", "Rescorer"]


def __getattr__(name: str) -> Any:
    """Imported when first used, so that `--help` does not wait for onnxruntime."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from lmadapt_rescore.nbest import live

    return getattr(live, name)
