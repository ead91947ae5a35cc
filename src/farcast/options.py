"""What a fit was asked for, checked before any work."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, TypedDict

import numpy as np

from farcast.data.index import SeriesIndex
from farcast.data.limits import MAX_HORIZON
from farcast.data.outliers import without_spikes
from farcast.data.panel import Panel
from farcast.data.spec import no_option
from farcast.data.time.frequency import steps_in
from farcast.distribution.bounds import Bounds, Limit
from farcast.errors import FarcastError
from farcast.io.reading import ReadOptions
from farcast.models.base import ModelConfig
from farcast.models.registry import ModelChoice, resolve
from farcast.persistence.components import saved_as
from farcast.risk.options import RiskOptions

HOLIDAY_YEARS = 3  # how far past the training end a forecast is sure to have room for the holidays that it skips


class FitOptions(TypedDict, total=False):
    """The options of `Forecaster`, which documents them."""

    reject: float | None
    max_error: float | None
    rank: str
    descriptors: str
    clip_outliers: bool
    floor: Limit
    cap: Limit
    time_limit: float | None
    seed: int


class FitAndReadOptions(FitOptions, ReadOptions, total=False):
    pass


def split_options(options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Those for the fit, and those for `read`."""
    if unknown := options.keys() - FitAndReadOptions.__annotations__.keys():
        raise no_option(unknown)
    return _among(options, FitOptions), _among(options, ReadOptions)


def _among(options: Mapping[str, Any], kind: type) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name in kind.__annotations__}


@saved_as("options", "horizon model bounds risk clip_outliers time_limit seed")
@dataclass(frozen=True)
class Options:
    horizon: int | str
    model: ModelConfig
    bounds: Bounds = field(default_factory=Bounds)
    risk: RiskOptions = field(default_factory=RiskOptions)
    clip_outliers: bool = False
    time_limit: float | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if self.time_limit is not None and not (isinstance(self.time_limit, Real) and self.time_limit > 0):
            raise FarcastError(f"The time limit is a number of seconds above 0, not {self.time_limit!r}.")
        if not isinstance(self.seed, int | np.integer) or not 0 <= self.seed < 2**31:
            raise FarcastError(f"The seed is a whole number from 0 to {2**31 - 1}, not {self.seed!r}.")
        if str(self.horizon).lstrip("+-").isdigit() and not 1 <= int(self.horizon) <= MAX_HORIZON:
            raise FarcastError(f"The horizon must be from 1 to {MAX_HORIZON:,} steps, not {self.horizon}.")

    @staticmethod
    def of(horizon: int | str, model: ModelChoice, **given: Any) -> "Options":
        """From `FitOptions`."""
        config, bounds, risk = (
            resolve(model),
            Bounds(**_among(given, Bounds)),
            RiskOptions(**_among(given, RiskOptions)),
        )
        options = Options(horizon, config, bounds, risk, **_among(given, Options))
        config.check_installed()
        return options

    def steps(self, data: SeriesIndex) -> int:
        """The horizon in the data's steps, checked as one given in steps is."""
        return int(replace(self, horizon=steps_in(self.horizon, data.axis, "the horizon")).horizon)

    def after_gap(self, gap: int, data: SeriesIndex) -> "Options":
        """With a horizon that covers a gap too."""
        return replace(self, horizon=gap + self.steps(data)) if gap else self

    def grid_steps(self, data: SeriesIndex) -> int:
        """The steps to fit for: the horizon, and room for the holidays that a forecast of trading days skips."""
        steps = self.steps(data)
        if data.spec.holidays_worked is None:
            return steps
        ahead = data.last + 1 + np.arange(2 * steps + int(HOLIDAY_YEARS * (data.axis.year or 0)))
        is_open = np.r_[-1, np.flatnonzero(~data.closed(ahead))]
        return int((is_open[steps:] - is_open[:-steps]).max())

    @property
    def learns_from_residuals(self) -> bool:
        """Whether a forecast depends on validation, through its calibration or its risk."""
        return not self.model.calibrated or self.risk.rejects

    @property
    def brief_validation(self) -> bool:
        """Whether the origins that the model itself needs are enough."""
        more_for_risk = self.risk.needs_many_windows or (self.risk.rejects and self.model.pretrained)
        return self.model.calibrated and not more_for_risk

    @property
    def for_totals(self) -> "Options":
        """The same model. A total's bounds and its risk follow from those of its series."""
        return replace(self, bounds=Bounds("auto" if self.bounds.floor == "auto" else None), risk=RiskOptions())

    def training_rows(self, panel: Panel) -> Panel:
        """The rows that a model learns from."""
        return self.as_input(panel if (panel.ends == panel.lengths).all() else panel.until(panel.ends))

    def as_input(self, panel: Panel) -> Panel:
        """The values that a model reads."""
        return without_spikes(panel) if self.clip_outliers else panel
