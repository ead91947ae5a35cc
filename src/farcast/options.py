"""What a fit was asked for, checked before any work."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from numbers import Real

import numpy as np

from farcast.data.index import SeriesIndex
from farcast.data.limits import MAX_FORECAST_ROWS, MAX_HORIZON
from farcast.data.outliers import without_spikes
from farcast.data.panel import Panel
from farcast.data.time.frequency import steps_in
from farcast.distributed.shards import Shards
from farcast.errors import FarcastError
from farcast.memory import check_memory
from farcast.models.base import Model
from farcast.risk.model import RiskOptions

ROW_BYTES = 90  # the peak memory for each row of a forecast table
HOLIDAY_YEARS = 3  # how far past the training end a forecast is sure to have that room
Levels = float | Sequence[float] | None


def check_levels(level: Levels) -> list[float]:
    levels = [] if level is None else list(np.atleast_1d(level).tolist())
    if not all(isinstance(one, Real) and 1 <= float(one) < 100 for one in levels):
        raise FarcastError(f"A level is a percentage from 1 to under 100, such as 80 or 95, not {level!r}.")
    return sorted(set(levels))


def check_share(share: float, name: str) -> None:
    if not (isinstance(share, Real) and 0 <= share < 1):
        raise FarcastError(f"{name} is from 0 to under 1, such as 0.2, not {share!r}.")


def check_rate(rate: float) -> None:
    if not (isinstance(rate, Real) and 0 < rate <= 0.2):
        raise FarcastError(f"The false-alarm rate is above 0 and at most 0.2, such as 0.001, not {rate!r}.")


def check_rows(steps: int, series: int) -> None:
    """For a forecast that is to be held in memory."""
    if steps * series > MAX_FORECAST_ROWS:
        raise FarcastError(
            f"{steps:,} steps of {series:,} series pass {MAX_FORECAST_ROWS:,} rows. Ask for fewer, or go from one "
            "folder of Parquet files to another."
        )
    check_memory(ROW_BYTES * steps * series, f"A forecast of {steps:,} steps for {series:,} series")


@dataclass(frozen=True)
class Options:
    horizon: int | str
    model: Model
    floor: float | str | None
    time_limit: float | None
    seed: int
    reject: float | None = None
    max_error: float | None = None
    clip_outliers: bool = False
    risk: RiskOptions = field(default_factory=RiskOptions)

    def __post_init__(self) -> None:
        if not (self.floor in ("auto", None) or (isinstance(self.floor, Real) and np.isfinite(self.floor))):
            raise FarcastError(f'The floor is a number, "auto" or none, not {self.floor!r}.')
        if self.time_limit is not None and not (isinstance(self.time_limit, Real) and self.time_limit > 0):
            raise FarcastError(f"The time limit is a number of seconds above 0, not {self.time_limit!r}.")
        if not isinstance(self.seed, int | np.integer) or not 0 <= self.seed < 2**31:
            raise FarcastError(f"The seed is a whole number from 0 to {2**31 - 1}, not {self.seed!r}.")
        if self.reject is not None:
            check_share(self.reject, "The share to reject")
        if self.max_error is not None and not (isinstance(self.max_error, Real) and 0 < self.max_error <= 200):
            raise FarcastError(f"The max error is an sMAPE above 0 and at most 200, not {self.max_error!r}.")
        if self.reject is not None and self.max_error is not None:
            raise FarcastError("Give --reject or --max-error, not both: each sets the threshold.")
        if str(self.horizon).lstrip("+-").isdigit() and not 1 <= int(self.horizon) <= MAX_HORIZON:
            raise FarcastError(f"The horizon must be from 1 to {MAX_HORIZON:,} steps, not {self.horizon}.")

    def steps(self, data: SeriesIndex) -> int:
        steps = int(replace(self, horizon=steps_in(self.horizon, data.axis, "the horizon")).horizon)
        if not isinstance(data, Shards) or data.in_memory:
            check_rows(steps, len(data))
        return steps

    def grid_steps(self, data: SeriesIndex) -> int:
        """The steps to fit for: the horizon, and room for the holidays that a forecast of trading days skips."""
        steps = self.steps(data)
        if data.spec.holidays_worked is None:
            return steps
        ahead = data.last + 1 + np.arange(2 * steps + int(HOLIDAY_YEARS * (data.axis.year or 0)))
        is_open = np.r_[-1, np.flatnonzero(~data.closed(ahead))]
        return int((is_open[steps:] - is_open[:-steps]).max())

    def history(self, panel: Panel) -> Panel:
        """The rows that a model learns from."""
        history = panel if (panel.ends == panel.lengths).all() else panel.until(panel.ends)
        return without_spikes(history) if self.clip_outliers else history
