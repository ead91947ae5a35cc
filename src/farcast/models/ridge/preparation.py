"""Transforms that are applied before the autoregression and undone after it, each only if validation favours it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from farcast.data.panel import Origins, Panel
from farcast.data.series_table import SeriesTable
from farcast.evaluation.splits import on_one_clock
from farcast.models.base import FitContext
from farcast.models.encoder import Encoder
from farcast.models.ridge import cycles
from farcast.models.ridge.effects import EffectSettings, PooledEffects, choose_effects, effect_by_column, fit_effects
from farcast.models.ridge.lags import fit_lags
from farcast.models.ridge.plan import Plan
from farcast.models.ridge.search import usual_lookback
from farcast.models.ridge.solver import Setting
from farcast.models.ridge.weights import Choice
from farcast.persistence.components import saved_as
from farcast.runtime import batches, thread_map

LOG_OFFSET = 0.02  # of a series' mean, so that a value of 0 has a logarithm
MAX_GROWTH = 20  # times the recent level: an exponential must not run away
VALIDATION_VALUES = 400_000
MARGIN = 0.99  # a transform must lower the error on both stretches, and their sum to under this share


@dataclass(frozen=True)
class Transforms:
    log: bool = False
    cycle: float | None = None  # a season too long for the lookback, in steps
    effects: EffectSettings | None = None
    weighting: str = "calm"


@saved_as("ridge.preparation", "log cycle encoder")
@dataclass(frozen=True, eq=False)
class Preparation:
    """For the transforms in use, the series table holds `log_offset`, `amplitudes` and `slopes`."""

    log: bool
    cycle: float | None
    encoder: Encoder | None  # of the known covariates
    effects: PooledEffects | None = None  # not saved: only a fit on a sample needs it

    def log_offsets(self, panel: Panel, series: SeriesTable) -> np.ndarray:
        """What is added to each series before its logarithm."""
        offsets = series.lookup(panel, "log_offset", np.nan)
        if not np.isnan(offsets).any():
            return offsets
        rows = np.r_[np.flatnonzero(panel.values > 0), 0]  # a new series has only its first positive value to go by
        first = rows[np.searchsorted(rows[:-1], panel.offsets[:-1])]
        return np.where(np.isnan(offsets), np.maximum(LOG_OFFSET * panel.values[first], 1e-300), offsets)

    def season(self, panel: Panel, series: SeriesTable, which: np.ndarray, ticks: np.ndarray) -> np.ndarray:
        """The long season at some ticks of some series; 0 for a new series."""
        assert self.cycle
        return cycles.evaluate(series.lookup(panel, "amplitudes", 0.0), self.cycle, which, ticks)

    def apply(self, panel: Panel, series: SeriesTable) -> tuple[Panel, np.ndarray | None]:
        """What is left for the lags, and the known covariates' effect on each row."""
        values, effect = panel.values, None
        if self.log:
            values = np.log(np.maximum(values, 0) + self.log_offsets(panel, series)[panel.row_series])
        if self.cycle:
            values = values - self.season(panel, series, panel.row_series, panel.row_ticks)
        if self.encoder is not None:
            # A new series gets no effect, as there is no scale to give it in.
            rows, slopes = np.arange(len(values)), series.lookup(panel, "slopes", 0.0)
            used = np.flatnonzero(slopes.any(axis=0))
            encoder, slopes = self.encoder.only(used), slopes[:, used]
            runs = batches(len(rows), (1 << 18) // (1 + len(used)))
            parts = (effect_by_column(panel, rows[part], encoder, slopes) for part in runs)
            effect = np.concatenate([part.sum(axis=1) for part in parts])
            values = values - effect
        return panel if values is panel.values else replace(panel, values=values), effect

    def undo(
        self, panel: Panel, series: SeriesTable, origins: Origins, forecast: np.ndarray, effect: np.ndarray | None
    ) -> np.ndarray:
        horizon = forecast.shape[1]
        if effect is not None:
            forecast = forecast + effect[panel.rows_after(origins, horizon)]
        if self.cycle and len(origins):
            ticks = panel.ticks(origins, np.arange(horizon))
            forecast = forecast + self.season(panel, series, origins.series[:, None], ticks)
        if not self.log:
            return forecast
        offsets = self.log_offsets(panel, series)[origins.series, None]
        highest = np.maximum(panel.history(origins, panel.season).max(axis=1, keepdims=True), 0) + offsets / LOG_OFFSET
        return np.exp(np.minimum(forecast, np.log(MAX_GROWTH * highest))) - offsets


def prepare(
    panel: Panel, transforms: Transforms, effects: PooledEffects | None = None
) -> tuple[Preparation, SeriesTable]:
    """With the `effects` of a sample, each series' own are shrunk toward those, and not toward this panel's."""
    preparation, series = Preparation(transforms.log, None, None), SeriesTable(panel.keys)
    if transforms.log:
        series = series.with_columns({"log_offset": np.maximum(LOG_OFFSET * panel.standard[0], 1e-300)})
    if transforms.effects:
        scaled = preparation.apply(panel, series)[0]
        effects, slopes = (effects, effects.slopes_of(scaled)) if effects else fit_effects(scaled, transforms.effects)
        preparation = replace(preparation, encoder=effects.encoder, effects=effects)
        series = series.with_columns({"slopes": slopes})
    if transforms.cycle:
        amplitudes = cycles.fit_amplitudes(preparation.apply(panel, series)[0], transforms.cycle)
        preparation = replace(preparation, cycle=transforms.cycle)
        series = series.with_columns({"amplitudes": amplitudes})
    return preparation, series


def prepared(panel: Panel, transforms: Transforms) -> Panel:
    preparation, series = prepare(panel, transforms)
    return preparation.apply(panel, series)[0]


def _validation_error(panel: Panel, horizon: int, reach: int, transforms: Transforms) -> np.ndarray:
    """The scaled absolute error of one usual setting on the last two stretches of the data."""
    held, errors = np.maximum(panel.ends // 7, np.minimum(horizon // 2, panel.ends // 4)), []
    cuts = [on_one_clock(panel, panel.ends - held * times) for times in (2, 1)]
    for cut, stop in zip(cuts, [cuts[1], panel.ends], strict=True):
        training = panel.until(cut)
        lookback = int(np.clip((np.median(training.ends) - reach) // 3, 1, min(usual_lookback(panel), 700)))
        choice = Choice((Setting(lookback, 1, 0.05, warmup=lookback),), np.ones((1, 1)))
        preparation, series = prepare(training, transforms)
        plan = Plan(np.array([0, reach]), choice, (), np.zeros(1), transforms.weighting)
        found = fit_lags(preparation.apply(training, series)[0], plan)
        origins = Origins.sample(
            np.arange(len(panel)), cut, (stop - cut) * (cut > 0), int(np.clip(200_000 // horizon, 40, 4000))
        )
        if found is None or not len(origins):
            return np.full(2, np.inf)
        lags, series, (rest, effect) = found[0], series.with_columns(found[1]), preparation.apply(panel, series)
        forecast = preparation.undo(panel, series, origins, lags(rest, series, origins, horizon), effect)
        residuals = panel.actuals(origins, horizon) - forecast
        errors.append(np.nansum(np.abs(residuals) / panel.standard[1][origins.series, None]))
    return np.array(errors)


def choose_transforms(
    panel: Panel, horizon: int, reach: int, log: bool | None, cycle: bool | None, weighting: str | None, ctx: FitContext
) -> Transforms:
    """Try in turn each transform that the user has not fixed, as far as time allows, and keep those that help."""
    sample = panel.select(np.arange(0, len(panel), -(-len(panel.values) // VALIDATION_VALUES)))
    positive, variation = panel.values.min() >= 0, np.median(panel.deviation / (panel.standard[0] + 1e-300))
    can_log = positive and variation > 0.02 and not panel.sparse  # of sparse demand it would aim at the median
    year = panel.axis.year or max(panel.seasons, default=1)
    can_cycle = year > 0.7 * 365 and year > usual_lookback(panel) and np.median(panel.ends) >= 2.5 * year

    def with_effects(transforms: Transforms) -> Transforms:
        return replace(transforms, effects=choose_effects(prepared(panel, Transforms(transforms.log)), horizon))

    best = with_effects(
        Transforms(bool(log and positive), year if cycle and year > 1 else None, None, weighting or "calm")
    )
    tried = {"log": log is None and can_log, "cycle": cycle is None and can_cycle, "weighting": weighting is None}
    values: dict[str, Any] = {"log": True, "cycle": year, "weighting": "recent"}
    errors = None
    for name in filter(tried.get, tried):
        if ctx.expired:
            break
        candidate = replace(best, **{name: values[name]})
        candidate = with_effects(candidate) if name == "log" else candidate
        unscored = [candidate, best] if errors is None else [candidate]
        found = thread_map(lambda transforms: _validation_error(sample, horizon, reach, transforms), unscored)
        errors = found[1] if errors is None else errors
        if (found[0] < errors).all() and found[0].sum() < MARGIN * errors.sum():
            best, errors = candidate, found[0]
    return best
