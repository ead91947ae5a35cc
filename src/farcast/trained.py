"""What a fit leaves behind, and the one path from it to forecast columns."""

from dataclasses import dataclass, replace

import numpy as np

from farcast.data.outliers import reach, without_spikes
from farcast.data.panel import Origins, Panel
from farcast.data.summary import summary
from farcast.errors import count
from farcast.evaluation.table import fit_with_errors
from farcast.models.base import Fitted, Run
from farcast.options import Options
from farcast.runtime import batches, track
from farcast.trust.difficulty import history_needed
from farcast.trust.drift import Baseline
from farcast.trust.floor import floors, went_negative
from farcast.trust.intervals import Intervals, calibrate
from farcast.trust.rejection import Selector, fit_selector
from farcast.trust.validation import Validation


@dataclass(frozen=True, eq=False)
class Trained:
    """Everything that a fit leaves behind, and so everything in a model file."""

    options: Options
    fitted: Fitted
    intervals: Intervals
    selector: Selector | None
    baseline: Baseline
    validation: Validation
    read_as: tuple[str, ...]
    recent: Panel  # only the history that forecasting needs
    negative: np.ndarray  # the keys of the series that have been negative
    notes: tuple[str, ...]
    changed: int | None = None  # the tick of a drift that retraining is still catching up with

    @staticmethod
    def of(panel: Panel, options: Options) -> "Trained":
        horizon, run = options.steps(panel), Run.within(options.time_limit, options.seed)
        history = panel if (panel.ends == panel.lengths).all() else panel.until(panel.ends)
        history = without_spikes(history) if options.clip_outliers else history
        fitted, table = fit_with_errors(options.model, history, horizon, run)
        negative = panel.keys[went_negative(panel, panel.latest)]
        floored = np.maximum(table.prediction.mean, floors(history, table.origins, options.floor, negative))
        table = replace(table, prediction=replace(table.prediction, mean=floored))
        selector, rejected = None, None
        if options.reject is not None or options.max_error is not None:
            selector, rejected = fit_selector(
                history, table, options.risk, options.reject, options.max_error, Run(options.seed)
            )
        intervals = calibrate(history, table, rejected)
        notes = (*options.model.unused(panel), *fitted.notes, *intervals.notes, *(selector.notes if selector else ()))
        whole = Trained(
            options,
            fitted,
            intervals,
            selector,
            Baseline.of(history, table),
            Validation.of(history, table),
            tuple(summary(panel)),
            panel,
            negative,
            notes,
        )
        return replace(whole, recent=replace(panel.tail(whole.context), notes=()))

    @property
    def context(self) -> int:
        """The steps of history that a forecast reads."""
        season, risk = self.recent.season, self.selector.model.lookback if self.selector else 1
        return (
            max(self.fitted.context, history_needed(self.fitted.horizon, season), risk)
            + reach(season) * self.options.clip_outliers
        )

    @property
    def end(self) -> int:
        """The last tick that training saw."""
        return int((self.recent.starts + self.recent.ends).max()) - 1

    def columns(self, panel: Panel, origins: Origins, levels: list[float]) -> tuple[dict[str, np.ndarray], list[str]]:
        """The forecast table's values, and notes on them. Every forecast that farcast gives out is made here."""
        panel = without_spikes(panel) if self.options.clip_outliers else panel
        parts, raised = [], np.zeros(len(panel), bool)
        slices = batches(len(origins), 4_000_000 // self.fitted.horizon)
        for some in (origins[part] for part in track(slices, "forecasting", len(slices))):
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
