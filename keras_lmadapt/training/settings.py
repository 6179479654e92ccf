"""What a user can choose about a training run."""

from dataclasses import dataclass, replace
from typing import Self

ADAPTATIONS = ("none", "context", "lhn", "lhuc", "factorized")
RECIPES = ("fast", "paper")
FINETUNED_PARTS = ("all", "lhn", "lhuc")

_FAST_TOKENS = 30_000_000  # to train on, over all epochs
_BACKWARD_EPOCH_SHARE = 0.4


@dataclass(frozen=True)
class Settings:
    """`None` leaves a value to the recipe, which may go by the size of the text."""

    adaptation: str = "factorized"
    recipe: str = "fast"
    hidden: int = 300
    layers: int = 1
    topics: int = 50
    factors: int = 15
    window: int = 200
    lhn_size: int | None = None
    stop_words: tuple[str, ...] = ()
    epochs: int | None = None
    dropout: float | None = None
    batch_size: int | None = None
    cache: bool | None = None
    backward: bool | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        for name, choices in (("adaptation", ADAPTATIONS), ("recipe", RECIPES)):
            if getattr(self, name) not in choices:
                raise ValueError(f"`{name}` must be one of {choices}, not {getattr(self, name)!r}")

    def for_backward(self) -> Self:
        """Of the right-to-left model. It starts from the other's word vectors, so it needs fewer epochs."""
        return replace(self, adaptation="none", epochs=max(round(_BACKWARD_EPOCH_SHARE * (self.epochs or 1)), 1))

    def completed(self, tokens: int) -> Self:
        """With the recipe's values for a text of this many tokens in place of `None`."""
        if self.recipe == "paper":
            defaults = {"epochs": 20, "dropout": 0.5, "batch_size": 128}
        else:
            # A small text is seen more often, so it needs more dropout; and smaller batches, to get enough steps.
            defaults = {
                "epochs": min(max(round(_FAST_TOKENS / tokens), 2), 10),
                "dropout": round(min(0.1 * (6e6 / tokens) ** 0.7, 0.5), 2),
                "batch_size": min(max(8 * round(tokens**0.5 / 300), 8), 128),
            }
        defaults |= dict.fromkeys(("cache", "backward"), (self.recipe, self.adaptation) == ("fast", "factorized"))
        return replace(self, **{name: value for name, value in defaults.items() if getattr(self, name) is None})  # type: ignore[arg-type]
