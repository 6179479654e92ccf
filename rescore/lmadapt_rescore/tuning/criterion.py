"""What tuning minimises. Nothing heavy is imported here, as `--help` shows the defaults."""

from dataclasses import dataclass

GUARD = 100.0


@dataclass(frozen=True)
class Criterion:
    """H + γ ‖∂H/∂θ‖ + λ ‖θ − θ_init‖, H being the mean entropy of an utterance.

    The slope is also zero where entropy peaks, which may be at a useless weight. So by default θ_init is the θ that
    makes the audio likeliest, less the first pass's bias, and the search sets out from it. The published form starts
    from equal shares and takes the least value anywhere.
    """

    published: bool = False
    slope_weight: float = 1.0  # γ
    distance_weight: float | None = None  # λ; by default 0 in the published form, else `GUARD`
    slope_norm: float = 2.0
    distance_norm: float = 2.0
    start: tuple[float, ...] | None = None  # the shares at θ_init

    @property
    def pull(self) -> float:
        """λ, given or by default."""
        if self.distance_weight is not None:
            return self.distance_weight
        return 0.0 if self.published else GUARD
