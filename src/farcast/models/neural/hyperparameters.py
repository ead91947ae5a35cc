"""The settings that all networks share, and their checks."""

from dataclasses import dataclass
from typing import ClassVar

from farcast.distribution.forecast import BAND, Probabilities
from farcast.errors import FarcastError, require
from farcast.models.base import ModelConfig

LONGEST_SEASON = 672  # that a blended network's window is made to span: a week of quarter hours
CHOICES = {
    "loss": ("mse", "mae", "huber", "quantile", "frequency"),
    "scaler": ("standard", "robust"),
    "uncertainty": ("quantile", "dropout", "seeds", None),
    "decoder": ("one-pass", "autoregressive"),
}
POSITIVE = ("lookback", "width", "depth", "heads", "learning_rate", "batch_size", "max_steps", "patience", "samples", "kernel", "patch", "factor", "grid", "prior_rate")  # fmt: skip


@dataclass(frozen=True)
class Hyperparameters(ModelConfig):
    """The settings that all networks share. Each network's class documents them."""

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
        """Whether the network reads several series together, as channels."""
        return False

    @property
    def blends_with_ridge(self) -> bool:
        return False

    @property
    def has_quantile_head(self) -> bool:
        return "quantile" in (self.uncertainty, self.loss)

    @property
    def probabilities(self) -> Probabilities:
        """Those of its quantiles, if it gives any. The median is the point forecast."""
        return BAND

    @property
    def sample_values(self) -> float:
        return 5 * super().sample_values  # windows are gathered a batch at a time, so more rows cost little

    def window(self, horizon: int, seasons: tuple[int, ...]) -> int:
        """The default lookback, before it is cut to fit the data.

        Args:
            horizon, seasons: their lengths in steps, shortest first.

        Returns:
            A number of steps.

        Example:
            >>> farcast.TCN().window(48, (24, 168))
        """
        season = min(seasons, default=1)
        usual = max(min(self.horizons_back * horizon, max(horizon, 1024)), min(4 * season, 1024), 12)
        if not self.blends_with_ridge:
            return usual
        # Ridge reads no calendar, so it needs last week to tell a Monday from a Sunday.
        return max(usual, *(one + season for one in (1, *seasons) if one <= LONGEST_SEASON))

    def memory(self, horizon: int) -> int:
        """Estimate the memory that training needs, where the horizon is long enough to matter.

        Args:
            horizon: the steps to forecast.

        Returns:
            A number of bytes.

        Example:
            >>> farcast.TCN().memory(10_000)
        """
        return self.step_bytes * self.batch_size * horizon

    def check_installed(self) -> None:
        """Raise if the `neural` extra is missing."""
        require("torch", "neural", f"The model {self.name}")
