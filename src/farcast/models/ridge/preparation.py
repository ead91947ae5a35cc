"""What is done to the series before the lags see them, and undone after. Each step stays only if validation favours it."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from farcast.data.panel import Origins, Panel
from farcast.models.ridge import cycles
from farcast.models.ridge.effects import Effects, Recipe, choose_recipe, fit_effects
from farcast.models.ridge.lags import fit_lags
from farcast.models.ridge.plan import Plan
from farcast.models.ridge.search import usual_lookback
from farcast.models.ridge.solver import Setting
from farcast.models.ridge.weights import Choice
from farcast.runtime import thread_map

PROBE_VALUES = 400_000
MARGIN = 0.99  # a step must bring the error under this share of what it was, in both probes


@dataclass(frozen=True)
class Steps:
    log: bool = False
    cycle: float | None = None  # a season too long for the lookback, in steps
    recipe: Recipe | None = None
    weighting: str = "calm"


@dataclass(frozen=True, eq=False)
class Preparation:
    keys: np.ndarray
    offsets: np.ndarray | None  # added to each series before its logarithm
    cycle: float | None
    amplitudes: np.ndarray | None  # series x harmonics' sines and cosines
    effects: Effects | None

    per_series: ClassVar = {"keys": 0, "offsets": 0, "amplitudes": 0}

    def offsets_of(self, panel: Panel) -> np.ndarray:
        assert self.offsets is not None
        known, offsets = panel.match(self.keys), self.offsets
        if (known >= 0).all():
            return offsets[known]
        rows = np.r_[np.flatnonzero(panel.values > 0), 0]  # a new series has only its first positive value to go by
        first = rows[np.searchsorted(rows[:-1], panel.offsets[:-1])]
        return np.where(known >= 0, offsets[known], np.maximum(0.02 * panel.values[first], 1e-300))

    def scaled(self, panel: Panel) -> Panel:
        if self.offsets is None:
            return panel
        return replace(panel, values=np.log(np.maximum(panel.values, 0) + self.offsets_of(panel)[panel.row_series]))

    def season(self, panel: Panel, series: np.ndarray, ticks: np.ndarray) -> np.ndarray:
        """The long season at some ticks of some series; 0 for a new series."""
        assert self.cycle and self.amplitudes is not None
        known = panel.match(self.keys)
        return cycles.evaluate(self.amplitudes[known] * (known >= 0)[:, None], self.cycle, series, ticks)

    def apply(self, panel: Panel) -> tuple[Panel, np.ndarray | None]:
        """What is left for the lags, and the known covariates' effect on each row."""
        panel, effect = self.scaled(panel), self.effects(panel) if self.effects else None
        if self.cycle:
            panel = replace(panel, values=panel.values - self.season(panel, panel.row_series, panel.row_ticks))
        return panel if effect is None else replace(panel, values=panel.values - effect), effect

    def undo(self, panel: Panel, origins: Origins, forecast: np.ndarray, effect: np.ndarray | None) -> np.ndarray:
        horizon = forecast.shape[1]
        if effect is not None:
            forecast = forecast + effect[panel.rows_after(origins, horizon)]
        if self.cycle and len(origins):
            forecast = forecast + self.season(panel, origins.series[:, None], panel.ticks(origins, np.arange(horizon)))
        if self.offsets is None:
            return forecast
        offsets = self.offsets_of(panel)[origins.series, None]
        highest = np.maximum(panel.history(origins, panel.season).max(axis=1, keepdims=True), 0) + 50 * offsets
        return np.exp(np.minimum(forecast, np.log(20 * highest))) - offsets  # an exponential must not run away


def prepare(panel: Panel, steps: Steps, sample: Effects | None = None) -> Preparation:
    """With the effects of a `sample`, each series' own are tethered to those, and not to this panel's."""
    offsets = np.maximum(0.02 * panel.standard[0], 1e-300) if steps.log else None
    preparation = Preparation(panel.keys, offsets, None, None, None)
    if steps.recipe:
        fit = sample.adopt if sample else fit_effects
        preparation = replace(preparation, effects=fit(preparation.scaled(panel), steps.recipe))
    if not steps.cycle:
        return preparation
    amplitudes = cycles.fit_amplitudes(preparation.apply(panel)[0], steps.cycle)
    return replace(preparation, cycle=steps.cycle, amplitudes=amplitudes)


def _probe(panel: Panel, horizon: int, reach: int, steps: Steps) -> np.ndarray:
    """The scaled absolute error of one usual setting on the last two stretches of the data."""
    held, errors = np.maximum(panel.ends // 7, np.minimum(horizon // 2, panel.ends // 4)), []
    for cut in (panel.ends - 2 * held, panel.ends - held):
        training = panel.until(cut)
        lookback = int(np.clip((np.median(cut) - reach) // 3, 1, min(usual_lookback(panel), 700)))
        choice = Choice((Setting(lookback, 1, 0.05, warmup=lookback),), np.ones((1, 1)))
        preparation = prepare(training, steps)
        plan = Plan(np.array([0, reach]), choice, (), np.zeros(1), steps.weighting)
        lags = fit_lags(preparation.apply(training)[0], plan)
        origins = Origins.sample(np.arange(len(panel)), cut, held, int(np.clip(200_000 // horizon, 200, 4000)))
        if lags is None or not len(origins):
            return np.full(2, np.inf)
        rest, effect = preparation.apply(panel)
        forecast = preparation.undo(panel, origins, lags(rest, origins, horizon), effect)
        missed = panel.actuals(origins, horizon) - forecast
        errors.append(np.nansum(np.abs(missed) / panel.standard[1][origins.series, None]))
    return np.array(errors)


def choose_steps(
    panel: Panel, horizon: int, reach: int, log: bool | None, cycle: bool | None, weighting: str | None
) -> Steps:
    """Try each step that is not pinned, in turn."""
    sample = panel.select(np.arange(0, len(panel), -(-len(panel.values) // PROBE_VALUES)))
    positive, variation = panel.values.min() >= 0, np.median(panel.deviation / (panel.standard[0] + 1e-300))
    can_log = positive and variation > 0.02 and not panel.sparse  # of sparse demand it would aim at the median
    year = panel.axis.year or max(panel.seasons, default=1)
    can_cycle = year > 0.7 * 365 and year > usual_lookback(panel) and np.median(panel.ends) >= 2.5 * year

    def with_recipe(steps: Steps) -> Steps:
        return replace(steps, recipe=choose_recipe(prepare(panel, Steps(steps.log)).scaled(panel), horizon))

    best = with_recipe(Steps(bool(log and positive), year if cycle and year > 1 else None, None, weighting or "calm"))
    changes: list[Any] = [{"log": True}] * bool(log is None and can_log)
    changes += [{"cycle": year}] * bool(cycle is None and can_cycle) + [{"weighting": "recent"}] * (weighting is None)
    errors = None
    for change in changes:
        rival = replace(best, **change)
        rival = with_recipe(rival) if "log" in change else rival
        found = thread_map(lambda steps: _probe(sample, horizon, reach, steps), [rival] + [best] * (errors is None))
        errors = found[1] if errors is None else errors
        if (found[0] < errors).all() and found[0].sum() < MARGIN * errors.sum():
            best, errors = rival, found[0]
    return best
