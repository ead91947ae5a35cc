"""Recalibration of a model whose own quantiles are nearly right: each one's distance from the median is stretched.

The stretch is the one with the least pinball loss in validation. It is built up in parts, each shrunk toward about none
where the independent windows are few: one for both sides, then one for each side, for each tail, and for each range
of the horizon. So a short history keeps the model's own quantiles, and their growth with the horizon.
"""

from dataclasses import dataclass

import numpy as np

from farcast.data.panel import Origins
from farcast.distribution.forecast import Forecast
from farcast.evaluation.splits import independent_windows

INNER, OUTER = 0.9, 0.975  # the probabilities at which stretches are fitted, with their mirror images
# The independent windows at which a part counts half. Tuned on interval loss over 45 public tasks, at windows before
# their test windows.
WINDOWS_FOR_BOTH, WINDOWS_FOR_SIDE, WINDOWS_FOR_TAIL, WINDOWS_FOR_RANGE = 30, 100, 200, 100
UNCHECKED = 0.08  # the log of the stretch with no evidence: real series surprise a model more often than not
LARGEST = np.log(3)
BEYOND_TYPICAL = 0.3  # how far the log of a stretch may exceed that of the typical series, or stretch of time
GROUPS = 5  # of series, and of times
CELLS = 60_000


@dataclass(frozen=True, eq=False)
class Scores:
    """For one side of the median, as origins x steps: each error over a quantile's distance, and its weight."""

    scores: np.ndarray
    weight: np.ndarray

    @staticmethod
    def of(forecast: Forecast, actual: np.ndarray, weight: np.ndarray, probability: float) -> "Scores":
        median = forecast.quantile(0.5)
        distance, width = forecast.quantile(probability) - median, np.ptp(forecast.interval(95), axis=0)
        usable = ~np.isnan(actual) & (np.abs(distance) > 0.005 * width)
        share = np.abs(distance) / np.where(usable, width, np.inf)
        return Scores(np.where(usable, actual - median, 0) / np.where(usable, distance, 1), weight * share)


def fit_stretch(
    forecast: Forecast, actual: np.ndarray, weight: np.ndarray, origins: Origins, by_range: np.ndarray
) -> np.ndarray:
    """Probabilities x steps. `weight` is by origin and step, and `by_range` blends ranges of the horizon into steps."""
    if not len(origins):
        return np.ones((len(forecast.probabilities), by_range.shape[1]))
    centres = 1 + by_range @ np.arange(by_range.shape[1]) / by_range.sum(axis=1)
    windows = independent_windows(origins, int(origins.series.max()) + 1, centres)
    windows = windows.sum(axis=0) / np.sqrt(np.count_nonzero(windows[:, 0]))  # series share their calm and wild spells
    rows = slice(None, None, 1 + actual.size // CELLS)
    sides = {
        one: Scores.of(forecast[rows], actual[rows], weight[rows], one) for one in (1 - OUTER, 1 - INNER, INNER, OUTER)
    }
    groups = _groups(origins[rows])

    def log_stretch(probabilities: tuple[float, ...], steps: np.ndarray | slice = slice(None)) -> float:
        scores, weights = (
            np.hstack([getattr(sides[one], name)[:, steps] for one in probabilities]) for name in ("scores", "weight")
        )
        return _robust_log_quantile(scores, weights, max(*probabilities, 1 - probabilities[0]), groups)

    def trust(needed: float, windows: float = windows.mean()) -> float:
        return windows / (windows + needed)

    both, logs = log_stretch((1 - INNER, INNER)), {}
    for inner, outer in ((1 - INNER, 1 - OUTER), (INNER, OUTER)):
        side = log_stretch((inner,))
        logs[inner] = UNCHECKED + trust(WINDOWS_FOR_BOTH) * (both - UNCHECKED) + trust(WINDOWS_FOR_SIDE) * (side - both)
        logs[outer] = logs[inner] + trust(WINDOWS_FOR_TAIL) * (log_stretch((outer,)) - side)
    in_range = by_range.argmax(axis=0) == np.arange(len(by_range))[:, None]
    ranges = [
        trust(WINDOWS_FOR_RANGE, number) * (log_stretch((1 - INNER, INNER), steps) - both)
        for steps, number in zip(in_range, windows, strict=True)
    ]
    # A later range may be narrowed more than the one before it only as far as it is wider.
    width = np.ptp(forecast[rows].interval(80), axis=0)
    growth = np.diff(
        np.log(
            by_range @ np.sum(width / (width.mean(axis=1, keepdims=True) + 1e-300), axis=0) / by_range.sum(axis=1)
            + 1e-300
        )
    )
    for place, room in enumerate(np.maximum(growth, 0)):
        ranges[place + 1] = max(ranges[place + 1], ranges[place] - room)
    knots = sorted(logs)
    return np.asarray(
        np.exp(np.interp(forecast.probabilities, knots, [logs[one] for one in knots])[:, None] + ranges @ by_range)
    )


def stretched(forecast: Forecast, stretch: np.ndarray) -> Forecast:
    """`stretch` broadcasts to probabilities x origins x steps."""
    median = forecast.quantile(0.5)
    quantiles = median + (forecast.quantiles - median) * stretch
    for place in range(1, len(quantiles)):  # so that none cross
        if forecast.probabilities[place] > 0.5:
            np.maximum(quantiles[place], quantiles[place - 1], out=quantiles[place])
        if forecast.probabilities[-1 - place] < 0.5:
            np.minimum(quantiles[-1 - place], quantiles[-place], out=quantiles[-1 - place])
    return Forecast(forecast.point, forecast.probabilities, quantiles, forecast.mean)


def _groups(origins: Origins) -> list[np.ndarray]:
    """Two ways to part the origins: by series, and by time within their series."""
    series, number = np.unique(origins.series, return_inverse=True)[1], np.bincount(origins.series)[origins.series]
    order = np.lexsort((origins.position, origins.series))
    rank = np.empty(len(order), int)
    rank[order] = np.arange(len(order)) - np.searchsorted(origins.series[order], origins.series[order])
    return [series % GROUPS, (2 * rank + 1) * GROUPS // (2 * number)]


def _robust_log_quantile(
    scores: np.ndarray, weights: np.ndarray, probability: float, groups: list[np.ndarray]
) -> float:
    """That of all the scores, but not far above the median of the groups', so one odd series or shock cannot set it."""
    row, step = np.nonzero(weights)
    order = np.argsort(scores[row, step])
    row, ordered, weights = row[order], scores[row, step][order], weights[row, step][order]

    def log_quantile(weights: np.ndarray) -> float:
        total = np.cumsum(weights)
        return float(np.log(max(ordered[np.searchsorted(total, probability * total[-1])], 1e-9)))

    if len(ordered) < 10:
        return 0.0
    found = log_quantile(weights)
    for group in (labels[row] for labels in groups):
        each = [log_quantile(weights * (group == label)) for label in np.flatnonzero(np.bincount(group))]
        found = min(found, max(float(np.quantile(each, 0.5, method="lower")), 0) + BEYOND_TYPICAL)
    return float(np.clip(found, -LARGEST, LARGEST))
