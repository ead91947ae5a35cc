"""The public object: it ties a model, its intervals and the way its data was read together."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from farcast import storage
from farcast.data.covariates import with_future
from farcast.data.cutoffs import cutoff_ticks, origins_at
from farcast.data.limits import MAX_FORECAST_ROWS, MAX_HORIZON
from farcast.data.panel import Origins, Panel
from farcast.data.reading import read, read_like
from farcast.data.summary import summary
from farcast.data.tables import for_caller, forecast_table
from farcast.data.time.frequency import steps_in
from farcast.errors import FarcastError, count
from farcast.evaluation.table import fit_with_errors
from farcast.models.base import Fitted, Model, Run
from farcast.runtime import batches, tell, track
from farcast.selection.registry import ModelChoice, resolve
from farcast.trust.difficulty import history_needed
from farcast.trust.floor import floors, went_negative
from farcast.trust.intervals import Intervals, calibrate

Levels = float | Sequence[float] | None


def check_levels(level: Levels) -> list[float]:
    levels = [] if level is None else list(np.atleast_1d(level).tolist())
    if not all(isinstance(one, Real) and 1 <= float(one) < 100 for one in levels):
        raise FarcastError(f"A level is a percentage from 1 to under 100, such as 80 or 95, not {level!r}.")
    return sorted(set(levels))


@dataclass(frozen=True)
class Options:
    horizon: int | str
    model: Model
    floor: float | str | None
    time_limit: float | None
    seed: int

    def __post_init__(self) -> None:
        if not (self.floor in ("auto", None) or (isinstance(self.floor, Real) and np.isfinite(self.floor))):
            raise FarcastError(f'The floor is a number, "auto" or none, not {self.floor!r}.')
        if self.time_limit is not None and not (isinstance(self.time_limit, Real) and self.time_limit > 0):
            raise FarcastError(f"The time limit is a number of seconds above 0, not {self.time_limit!r}.")
        if not isinstance(self.seed, int | np.integer) or not 0 <= self.seed < 2**31:
            raise FarcastError(f"The seed is a whole number from 0 to {2**31 - 1}, not {self.seed!r}.")
        if str(self.horizon).lstrip("+-").isdigit() and not 1 <= int(self.horizon) <= MAX_HORIZON:
            raise FarcastError(f"The horizon must be from 1 to {MAX_HORIZON:,} steps, not {self.horizon}.")

    def steps(self, panel: Panel) -> int:
        steps = int(replace(self, horizon=steps_in(self.horizon, panel.axis, "the horizon")).horizon)
        if steps * len(panel) > MAX_FORECAST_ROWS:
            raise FarcastError(
                f"{steps:,} steps of {len(panel):,} series pass {MAX_FORECAST_ROWS:,} rows. Ask for fewer."
            )
        return steps


@dataclass(frozen=True, eq=False)
class Trained:
    """Everything that a fit leaves behind, and so everything in a model file."""

    options: Options
    fitted: Fitted
    intervals: Intervals
    recent: Panel  # only the history that forecasting needs
    negative: np.ndarray  # the keys of the series that have been negative
    notes: tuple[str, ...]

    @staticmethod
    def of(panel: Panel, options: Options) -> "Trained":
        horizon, run = options.steps(panel), Run.within(options.time_limit, options.seed)
        history = panel if (panel.ends == panel.lengths).all() else panel.until(panel.ends)
        fitted, table = fit_with_errors(options.model, history, horizon, run)
        negative = panel.keys[went_negative(panel, panel.latest)]
        floored = np.maximum(table.prediction.mean, floors(history, table.origins, options.floor, negative))
        table = replace(table, prediction=replace(table.prediction, mean=floored))
        intervals = calibrate(history, table)
        recent = replace(panel.tail(max(fitted.context, history_needed(horizon, panel.season))), notes=())
        notes = (*options.model.unused(panel), *fitted.notes, *intervals.notes)
        return Trained(options, fitted, intervals, recent, negative, notes)

    @property
    def end(self) -> int:
        """The last tick that training saw."""
        return int((self.recent.starts + self.recent.ends).max()) - 1

    def columns(self, panel: Panel, origins: Origins, levels: list[float]) -> tuple[dict[str, np.ndarray], list[str]]:
        """The forecast table's values, and notes on them. Every forecast that farcast gives out is made here."""
        parts, raised = [], np.zeros(len(panel), bool)
        slices = batches(len(origins), 4_000_000 // self.fitted.horizon)
        for some in (origins[part] for part in track(slices, "forecasting", len(slices))):
            prediction = self.fitted.predict(panel, some)
            floor = floors(panel, some, self.options.floor, self.negative)
            raised[
                some.series[
                    (prediction.mean < floor - 1e-9 * np.abs(prediction.mean).max(axis=1, keepdims=True)).any(axis=1)
                ]
            ] = True
            prediction = replace(prediction, mean=np.maximum(prediction.mean, floor))
            bounds = self.intervals.bounds(panel, some, prediction, levels)
            parts.append({"forecast": prediction.mean} | {name: np.maximum(end, floor) for name, end in bounds.items()})
        notes = self.fitted.caveats(panel, origins)
        if raised.any():
            notes.append(
                f"the floor raised the forecast of {count(int(raised.sum()), 'series')}: {panel.names(raised)}"
            )
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}, notes

    def strangers(self, panel: Panel) -> list[str]:
        known = panel.match(self.recent.keys)
        behind = (known >= 0) & (panel.starts + panel.ends < (self.recent.starts + self.recent.ends)[known])
        groups = {"new to the model": known < 0, "older than the training data, so no test of accuracy": behind}
        return [f"{count(int(s.sum()), 'series')} {what}: {panel.names(s)}" for what, s in groups.items() if s.any()]


class Forecaster:
    """Fit once, forecast often.

    horizon: a number of steps, or a span such as "4 weeks".
    model: a name, or a configured model such as `Ridge(lookback=512)`.
    floor: "auto" keeps a series that has never been negative at or above 0. Or a number, or None.
    time_limit: seconds after which the fit stops searching and uses the best so far.
    seed: for the models that draw random numbers.

    Nothing is printed. What the latest fit and forecast had to say is in `notes`, and goes to the `farcast` logger.
    """

    def __init__(
        self,
        horizon: int | str,
        model: ModelChoice = "auto",
        *,
        floor: float | str | None = "auto",
        time_limit: float | None = None,
        seed: int = 0,
    ) -> None:
        self.options = Options(horizon, resolve(model), floor, time_limit, seed)
        self.options.model.check_installed()
        self.notes: list[str] = []
        self._trained: Trained | None = None

    def __repr__(self) -> str:
        return f"<Forecaster: {self.options.model.name}, horizon {self.horizon}{', not fitted' * (not self._trained)}>"

    @property
    def trained(self) -> Trained:
        if self._trained is None:
            raise FarcastError("This Forecaster has not been fitted. Call fit first.")
        return self._trained

    @property
    def horizon(self) -> int | str:
        """In steps, once fitted."""
        return self._trained.fitted.horizon if self._trained else self.options.horizon

    def fit(self, data: Any, **reading: Any) -> "Forecaster":
        """`data` is a path, a frame or a Panel; `reading` takes the options of `farcast.read`."""
        panel = read(data, **reading)
        self.options.steps(panel)
        tell(summary(panel))
        self._trained = Trained.of(panel, self.options)
        self.notes = list(self._trained.notes)
        tell(self.notes)
        return self

    def read(self, data: Any, **reading: Any) -> Panel:
        """New data, read the way that the training data was."""
        return read_like(data, self.trained.recent, **reading)

    def predict(
        self, data: Any = None, *, future: Any = None, level: Levels = (80, 95), cutoffs: Any = None, **reading: Any
    ) -> Any:
        """Forecast from the end of `data`, or of the training data, with no refit.

        future: a path or frame with the time and the known covariates, and the id if they differ by series.
        level: the intervals' coverage, in percent.
        cutoffs: forecast from each of these times, seeing nothing after it.
        """
        trained, levels = self.trained, check_levels(level)
        panel, notes = trained.recent, []
        if data is not None:
            panel = self.read(data, **reading)
            tell(summary(panel))
            notes = trained.strangers(panel)
        origins = panel.latest
        if cutoffs is not None:
            ticks = cutoff_ticks(cutoffs, panel)
            if ticks[0] < trained.end:
                raise FarcastError(
                    f"The cutoff {panel.axis.label(ticks[0])} is before the model's training end, "
                    f"{panel.axis.label(trained.end)}, so it has seen what follows. For past origins, use backtest."
                )
            origins = origins_at(ticks, panel)
            if (late := panel.starts > ticks[0]).any():
                notes.append(f"no forecast before their first value for {panel.names(late)}")
        panel = with_future(panel, future, trained.fitted.horizon, origins)
        columns, caveats = trained.columns(panel, origins, levels)
        self.notes = [*trained.notes, *notes, *caveats]
        tell(notes + caveats)
        return for_caller(forecast_table(panel, origins, columns, cutoff=cutoffs is not None), panel)

    def save(self, path: str | os.PathLike[str]) -> None:
        storage.save(self.trained, path)


def load(path: str | os.PathLike[str]) -> Forecaster:
    """Open a model that `Forecaster.save` or `farcast fit` wrote."""
    trained = storage.load(path)
    if not isinstance(trained, Trained):
        raise FarcastError(f"{path} is not a farcast model file.")
    forecaster = Forecaster(1, trained.options.model)
    forecaster.options, forecaster._trained, forecaster.notes = trained.options, trained, list(trained.notes)
    return forecaster


def split_options(options: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Those for `Forecaster`, and those for `read`."""
    own = {name: value for name, value in options.items() if name in Options.__dataclass_fields__}
    reading = {name: value for name, value in options.items() if name not in own}
    if unknown := reading.keys() - (read.__kwdefaults__ or {}).keys():
        raise FarcastError(f"There is no option {min(unknown)!r}. See `farcast.Forecaster` and `farcast.read`.")
    return own, reading


def prepared(forecaster: Forecaster, data: Any, future: Any, level: Levels, reading: dict[str, Any]) -> Panel:
    """The data, with everything checked that a forecast from its end could otherwise refuse after the fit."""
    check_levels(level)
    panel = read(data, **reading)
    return with_future(panel, future, forecaster.options.steps(panel), panel.latest)


def forecast(
    data: Any,
    horizon: int | str,
    model: ModelChoice = "auto",
    *,
    future: Any = None,
    level: Levels = (80, 95),
    **options: Any,
) -> Any:
    """Fit and forecast in one go. `options` are those of `Forecaster` and of `read`."""
    own, reading = split_options(options)
    forecaster = Forecaster(horizon, model, **own)
    return forecaster.fit(prepared(forecaster, data, future, level, reading)).predict(level=level)
