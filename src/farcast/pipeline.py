"""What a fit leaves behind, and the one path from it to forecast columns."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from farcast.data.future import shown_steps, with_future
from farcast.data.history import updated
from farcast.data.outliers import reach, without_spikes
from farcast.data.panel import Origins, Panel
from farcast.data.summary import summary
from farcast.data.time.frequency import steps_in
from farcast.data.time.holidays import uncovered_years
from farcast.distribution.bounds import floors, went_negative
from farcast.distribution.calibration import Intervals, calibrate
from farcast.distribution.scale import history_needed
from farcast.errors import FarcastError
from farcast.evaluation.residuals import Residuals, fit_with_errors
from farcast.evaluation.splits import most_origins, own_fold
from farcast.evaluation.validation import Validation
from farcast.io.tables import forecast_table
from farcast.models.base import FitContext, FittedModel, Prediction
from farcast.monitoring.reference import Baseline
from farcast.options import Options
from farcast.risk.rejection import Selector, fit_selector
from farcast.runtime import batches, track

BEHIND = 0.1  # the share by which a model must trail seasonal naive to be told of
WATCHED_BLOCKS = 32  # of the rows since training, `update` keeps this many of `monitor`'s blocks
OWN_ORIGINS = 3  # at least, for a series outside the sample: the fewest that show what errors are usual


@dataclass(frozen=True, eq=False)
class Trained:
    """Everything that a fit leaves behind, and so everything in a model file."""

    options: Options
    fitted: FittedModel
    intervals: Intervals
    selector: Selector | None
    baseline: Baseline
    validation: Validation
    read_as: tuple[str, ...]
    recent: Panel  # only the history that forecasting needs
    negative: np.ndarray  # the keys of the series that have been negative
    notes: tuple[str, ...]
    trained_until: np.ndarray  # for each of `keys`, the last tick that training saw
    changed: int | None = None  # the tick of a drift that retraining is still catching up with

    per_series: ClassVar = {"negative": 0, "trained_until": 0}

    @staticmethod
    def of(panel: Panel, options: Options, sampled: bool = False) -> "Trained":
        horizon, history = options.grid_steps(panel), options.history(panel)
        ctx = replace(FitContext.within(options.time_limit, options.seed), sampled=sampled)
        fitted, table = fit_with_errors(options.model, history, horizon, ctx)
        negative = panel.keys[went_negative(panel, panel.latest)]
        table, selector, rejected = _floored(table, history, options, negative), None, None
        if options.reject is not None or options.max_error is not None:
            asked = options.risk, options.reject, options.max_error
            selector, rejected = fit_selector(history, table, *asked, FitContext(options.seed))
        intervals = calibrate(history, table, rejected)
        notes = (*options.model.unused(panel), *fitted.notes, *intervals.notes, *(selector.notes if selector else ()))
        validation = Validation.of(history, table)
        if validation.skill < -BEHIND:
            remedy = "a longer time limit or another model" if options.time_limit else "another model"
            behind = f"{options.model.name}'s errors were {-validation.skill:.0%} larger than seasonal naive's"
            notes += (f"in validation, {behind}: try {remedy}",)
        trust = intervals, selector, Baseline.of(history, table), validation
        read_as, until = tuple(summary(panel, horizon)), panel.starts + panel.ends - 1
        return Trained(options, fitted, *trust, read_as, panel, negative, notes, until)._trimmed()

    def adopt(self, panel: Panel) -> "Trained":
        """This fit on a sample, for some of all the series. Each is forecast from a few past origins, for its errors."""
        horizon, history = self.fitted.horizon, self.options.history(panel)
        each = max(round(most_origins(horizon) / len(self.intervals.keys)), OWN_ORIGINS)
        fold = own_fold(history, horizon, 0 if self.options.model.costly else each)
        early = self.fitted.adopt(history.until(fold.ends))
        parts = [early.predict(history, fold.origins[part]) for part in _batches(fold.origins, horizon)]
        negative = panel.keys[went_negative(panel, panel.latest)]
        table = _floored(
            Residuals.of(history, [fold], Prediction.join(parts, horizon)), history, self.options, negative
        )
        return replace(
            self,
            fitted=self.fitted.adopt(history),
            intervals=self.intervals.adopt(history, table),
            selector=self.selector and self.selector.adopt(history, table),
            baseline=Baseline.of(history, table, self.baseline),
            validation=self.validation.adopt(history, table),
            recent=panel,
            negative=negative,
            trained_until=panel.starts + panel.ends - 1,
        )._trimmed()

    def updated(self, newer: Panel) -> "Trained":
        """With these rows in its history, and no refit."""
        panel = updated(self.recent, newer)
        negative = np.union1d(self.negative, panel.keys[went_negative(panel, panel.latest)])
        unjudged = np.clip(panel.ends - self.first_new(panel), 0, WATCHED_BLOCKS * self.baseline.block)
        return replace(self, recent=panel, negative=negative)._trimmed(unjudged)

    def _trimmed(self, more: np.ndarray | int = 0) -> "Trained":
        return replace(self, recent=replace(self.recent.tail(self.context + more), notes=()))

    def without_history(self) -> "Trained":
        """All that `columns` needs, and light to send to a worker."""
        first = np.zeros(1, np.int64)
        return replace(self, recent=self.recent.cut(first, first, first + 1))

    @property
    def context(self) -> int:
        """The steps of history that a forecast reads."""
        season, risk = self.recent.season, self.selector.model.lookback if self.selector else 1
        spikes = reach(season) * self.options.clip_outliers
        return max(self.fitted.context, history_needed(self.fitted.horizon, season), risk) + spikes

    @property
    def end(self) -> int:
        """The last tick that training saw."""
        return int(self.trained_until.max())

    @property
    def keys(self) -> np.ndarray:
        """The series that training saw. `update` may have added others to `recent`."""
        return self.baseline.keys

    @property
    def training_rows(self) -> np.ndarray:
        """For each of `keys`, the steps of history that it learned from."""
        return self.baseline.columns[""].rows

    @property
    def training_series(self) -> Panel:
        """The stored history of `keys`, in their order."""
        return self.recent.select(self.recent.find(self.keys))

    def first_new(self, panel: Panel) -> np.ndarray:
        """Each series' first position that training did not see, and that has the usual history before it."""
        known = panel.match(self.keys)
        unseen = np.where(known < 0, self.end, self.trained_until[known]) + 1 - panel.starts
        return np.maximum(unseen, np.where(known < 0, 1, np.minimum(self.training_rows[known], self.context)))

    def steps(self, horizon: int | str | None = None) -> int:
        """The steps in a forecast: the model's horizon, or a shorter one."""
        most = self.options.steps(self.recent)
        steps = most if horizon is None else steps_in(horizon, self.recent.axis, "the horizon")
        if not 1 <= steps <= most:
            raise FarcastError(
                f"This model forecasts from 1 to {most:,} steps, not {steps:,}. For more, fit again with that horizon."
            )
        return steps

    def columns(self, panel: Panel, origins: Origins, levels: list[float]) -> tuple[dict[str, np.ndarray], list[str]]:
        """The forecast table's values, and notes on them. Every forecast that farcast gives out is made here."""
        panel = without_spikes(panel) if self.options.clip_outliers else panel
        parts, raised = [], np.zeros(len(panel), bool)
        slices = _batches(origins, self.fitted.horizon)
        for some in (origins[part] for part in track(slices, "forecasting origins", len(slices))):
            prediction = self.fitted.predict(panel, some)
            floor = floors(panel, some, self.options.floor, self.negative)
            rounding = 1e-9 * np.abs(prediction.mean).max(axis=1, keepdims=True)
            raised[some.series[(prediction.mean < floor - rounding).any(axis=1)]] = True
            prediction = replace(prediction, mean=np.maximum(prediction.mean, floor))
            risk = dict(zip(("risk", "reject"), self.selector.judge(panel, some), strict=True)) if self.selector else {}
            bounds = self.intervals.bounds(panel, some, prediction, levels, risk.get("reject"))
            parts.append(
                {"forecast": prediction.mean} | {name: np.maximum(end, floor) for name, end in bounds.items()} | risk
            )
        notes = self.fitted.caveats(panel, origins) + panel.noted(
            "the floor raised the forecast of {count}: {names}", raised
        )
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}, notes

    def table(
        self,
        panel: Panel,
        future: Any,
        levels: list[float],
        origins: Origins,
        steps: int | None = None,
        cutoff: bool = False,
    ) -> tuple[pd.DataFrame, list[str]]:
        """The forecast's first `steps` from some origins, and its notes. `cutoff` adds that column."""
        horizon, steps = self.fitted.horizon, steps or self.steps()
        panel = with_future(panel, future, horizon, origins, wanted=steps)
        columns, caveats = self.columns(panel, origins, levels)
        if "reject" in columns:
            rejected = np.isin(np.arange(len(panel)), origins.series[columns["reject"]])
            caveats += panel.noted("rejected a forecast of {count} as risky: {names}", rejected)
        if panel.spec.holidays:
            caveats += uncovered_years(
                panel.axis, panel.ticks(origins, np.array([0, horizon - 1])), panel.spec.holidays
            )
        table, shown = forecast_table(panel, origins, columns, cutoff), shown_steps(panel, origins, horizon, steps)
        return table if shown.all() else table[shown.ravel()].reset_index(drop=True), caveats


def _batches(origins: Origins, horizon: int) -> list[slice]:
    return batches(len(origins), 4_000_000 // horizon)


def _floored(table: Residuals, history: Panel, options: Options, negative: np.ndarray) -> Residuals:
    mean = np.maximum(table.prediction.mean, floors(history, table.origins, options.floor, negative))
    return replace(table, prediction=replace(table.prediction, mean=mean))
