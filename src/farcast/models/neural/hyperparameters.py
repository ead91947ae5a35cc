"""The settings that all networks share, and their checks."""

from dataclasses import dataclass
from typing import ClassVar

from farcast.errors import FarcastError, require
from farcast.models.base import ModelConfig

CHOICES = {
    "loss": ("mse", "mae", "huber", "quantile", "frequency"),
    "scaler": ("standard", "robust"),
    "uncertainty": ("quantile", "dropout", "seeds", None),
    "decoder": ("one-pass", "autoregressive"),
}
POSITIVE = ("lookback", "width", "depth", "heads", "learning_rate", "batch_size", "max_steps", "patience", "samples", "kernel", "patch", "factor", "grid")  # fmt: skip


@dataclass(frozen=True)
class Hyperparameters(ModelConfig):
    """The settings that all networks share.

    lookback: the window; by default a few horizons or seasons, as far as the data allows.
    loss: "mse", "mae", "huber", "quantile" (the median, with the quantile head) or "frequency".
    scaler: each series is scaled by its "standard" mean and deviation, or its "robust" median and quartiles.
    window_norm: also centre and scale each window by itself.
    batch_size: the windows in a step, over all channels.
    patience: stop after this many checks without a better validation loss. There are 20 checks in `max_steps`.
    validation: the share at the end of each series that decides when to stop.
    uncertainty: its quantiles come from a "quantile" head, MC "dropout", or an ensemble of "seeds".
    samples: the dropout passes, or the seeds.
    tune: Optuna trials over window, width, depth, heads and dropout.
    """

    lookback: int | None = None
    width: int = 256
    depth: int | None = 2
    dropout: float = 0.1
    loss: str = "huber"
    scaler: str = "standard"
    window_norm: bool = True
    learning_rate: float = 1e-3
    batch_size: int = 256
    max_steps: int = 1000
    patience: int = 4
    validation: float = 0.15
    uncertainty: str | None = "quantile"
    samples: int = 5
    tune: int = 0

    cost = 2
    horizons_back: ClassVar[int] = 3  # the default window, in horizons
    step_bytes: ClassVar[int] = 250  # training's peak for each window and step: measured at 10,000 steps
    least_channels: ClassVar[int] = 1  # what a window counts for in `batch_size`, if it has fewer

    def __post_init__(self) -> None:
        given, kind = vars(self), type(self).__name__
        for name, choices in CHOICES.items():
            if name in given and given[name] not in choices:
                raise FarcastError(f"{kind}'s {name} is one of {', '.join(map(str, choices))}, not {given[name]!r}.")
        for name in POSITIVE:
            if given.get(name) is not None and not given[name] > 0:
                raise FarcastError(f"{kind}'s {name} must be above 0, not {given[name]!r}.")
        if not (0 <= self.dropout < 1 and 0 < self.validation < 1 and self.tune >= 0):
            raise FarcastError(f"{kind}'s dropout and validation are shares under 1, and tune is 0 or more.")
        if self.width % given.get("heads", 1):
            raise FarcastError(f"{kind}'s width, {self.width}, must be a multiple of its {given['heads']} heads.")
        if self.uncertainty in ("dropout", "seeds") and (
            self.samples < 2 or not (self.dropout or self.uncertainty == "seeds")
        ):
            raise FarcastError(
                f"Uncertainty from {self.uncertainty} needs 2 or more samples, and MC dropout a dropout above 0."
            )

    @property
    def across_series(self) -> bool:
        return False

    @property
    def has_quantile_head(self) -> bool:
        return "quantile" in (self.uncertainty, self.loss)

    @property
    def sample_values(self) -> float:
        return 5 * super().sample_values  # windows are gathered a batch at a time, so more rows cost little

    def window(self, horizon: int, season: int) -> int:
        return max(min(self.horizons_back * horizon, max(horizon, 1024)), min(4 * season, 1024), 12)

    def memory(self, horizon: int) -> int:
        """About the bytes that training needs, where the horizon is long enough to matter."""
        return self.step_bytes * self.batch_size * horizon

    def check_installed(self) -> None:
        require("torch", "neural", f"The model {self.name}")
