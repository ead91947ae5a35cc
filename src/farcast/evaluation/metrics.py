"""Measures of accuracy. To add one to backtests, add its two terms in `score_sums`.

A term that is undefined is NaN: it is left out and counted, never taken for zero or infinity.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from farcast.data.panel import Origins, Panel
from farcast.distribution.columns import OutputColumns
from farcast.distribution.forecast import DECILES, Forecast
from farcast.distribution.joint import JointForecast


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """NaN unless the bottom is above 0."""
    return np.asarray(top / np.where(bottom > 0, bottom, np.nan), float)


def mean(values: np.ndarray, axis: int | tuple[int, ...] | None = None) -> np.ndarray:
    """The mean of the defined terms."""
    defined = ~np.isnan(values)
    return ratio(np.where(defined, values, 0).sum(axis=axis), defined.sum(axis=axis))


def smape(actual: np.ndarray, forecast: np.ndarray) -> np.ndarray:
    """Each term, from 0 to 200."""
    return 200 * ratio(np.abs(actual - forecast), np.abs(actual) + np.abs(forecast))


def mase_scale(panel: Panel, origins: Origins) -> np.ndarray:
    """MASE's divisor: the mean absolute change over a season before each origin, or over a step if there is none."""
    start = panel.offsets[origins.series]
    scale = np.full(len(origins), np.nan)
    for lag in dict.fromkeys((panel.season, 1)):
        pairs = panel.observed[lag:] & panel.observed[:-lag]
        # Standard units keep a small series from drowning in the running sum of the large ones before it.
        change = np.abs(panel.values[lag:] - panel.values[:-lag]) / panel.standard[1][panel.row_series[lag:]]
        pairs &= panel.row_series[lag:] == panel.row_series[:-lag]
        sums, counts = np.r_[0, np.cumsum(change * pairs)], np.r_[0, np.cumsum(pairs)]
        begin = np.minimum(start, len(pairs))
        stop = np.clip(start + origins.position - lag, begin, len(pairs))
        found = ratio(sums[stop] - sums[begin], counts[stop] - counts[begin]) * panel.standard[1][origins.series]
        scale = np.where(np.isnan(scale), found, scale)
        if not np.isnan(scale).any():
            break
    return scale


def pinball(error: np.ndarray, probability: float) -> np.ndarray:
    """The quantile loss of each error, which is the actual value less the quantile."""
    return np.maximum(probability * error, (probability - 1) * error)


def seasonal_naive(panel: Panel, origins: Origins, horizon: int, season: int) -> np.ndarray:
    """The benchmark forecast: the last season again, or the last value where the history is shorter."""
    last = panel.history(origins, season)
    return np.where(origins.position[:, None] >= season, last[:, np.arange(horizon) % season], last[:, -1:])


def with_actuals(joint: JointForecast, panel: Panel, origins: Origins) -> JointForecast:
    """With what happened, and what it is compared with."""
    steps = joint.horizon
    actuals = {
        "actual": panel.actuals(origins, steps),
        "naive": seasonal_naive(panel, origins, steps, panel.season),
        "ended": origins.position[:, None] + np.arange(steps) >= panel.ends[origins.series, None],
    }
    return replace(joint, actuals=joint.actuals | actuals, scale=mase_scale(panel, origins))


def score_sums(
    actual: np.ndarray, naive: np.ndarray, scale: np.ndarray, forecast: Forecast, asked: OutputColumns
) -> pd.DataFrame:
    """A row for each origin; the arrays are origins x steps. Each measure is one sum over another, so that it adds up
    across series and shards: the first is under its name, and the second under "per NAME"."""
    point = asked.point(forecast)
    error = np.abs(actual - point)
    quantile_loss = np.mean([2 * pinball(actual - forecast.quantile(one), one) for one in DECILES], axis=0)
    terms: dict[str, tuple[np.ndarray, np.ndarray | int]] = {
        "mase": (ratio(error, scale), 1),
        "smape": (smape(actual, point), 1),
        "mae": (error, 1),
        "rmse": (error**2, 1),
        "wape": (error, np.abs(actual)),
        "bias": (point - actual, np.abs(actual)),
        "sql": (ratio(quantile_loss, scale), 1),
        **{f"coverage_{level:g}": (forecast.covers(actual, level), 1) for level in asked.levels},
        "skill": (ratio(np.abs(actual - naive), scale), 1),
    }
    sums = {name: np.nansum(term, axis=1) for name, (term, _) in terms.items()}
    divisors = {f"per {name}": np.nansum(~np.isnan(term) * per, axis=1) for name, (term, per) in terms.items()}
    undefined = np.sum(~np.isnan(actual) & (np.isnan(terms["mase"][0]) | np.isnan(terms["smape"][0])), axis=1)
    return pd.DataFrame(sums | divisors | {"undefined": undefined})


def scores(sums: pd.DataFrame) -> pd.DataFrame:
    """From `score_sums`, added up in any groups."""
    names = [name for name in sums if f"per {name}" in sums]
    found = {name: ratio(sums[name].to_numpy(), sums[f"per {name}"].to_numpy()) for name in names}
    found |= {"rmse": np.sqrt(found["rmse"]), "skill": 1 - ratio(found["mase"], found["skill"])}
    return pd.DataFrame(found, sums.index).assign(undefined=sums["undefined"])
