"""Scores. A term that is undefined is NaN: it is left out and counted, never taken for zero or infinity."""

import numpy as np

from farcast.data.panel import Origins, Panel


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    top, bottom = np.broadcast_arrays(top, bottom)
    return np.divide(top, bottom, out=np.full(top.shape, np.nan), where=bottom > 0)


def mean(values: np.ndarray, axis: int | tuple[int, ...] | None = None) -> np.ndarray:
    """The mean of the defined terms."""
    return ratio(np.nansum(values, axis=axis), np.sum(~np.isnan(values), axis=axis))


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
