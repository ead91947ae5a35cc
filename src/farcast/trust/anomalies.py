"""From surprises to events, at a stated false-alarm rate and with thresholds from the past only."""

import numpy as np

TAIL = 0.05
UPDATES = 200  # how often the thresholds are renewed


def thresholds(scores: np.ndarray, ticks: np.ndarray, rate: float, prior: np.ndarray) -> np.ndarray:
    """For each score, the level that earlier ones would pass at this rate. `prior` stands for those of validation.

    A rare rate has few examples, so it is reached by an exponential tail fitted above the 95th percentile. Scores
    that passed their threshold count as equal to it: an anomaly must not hide the next one.
    """
    order, found, past = np.argsort(ticks, kind="stable"), np.full(len(scores), np.inf), prior
    cuts = np.unique(np.searchsorted(ticks[order], ticks[order][:: max(len(order) // UPDATES, 1)]))
    for rows in np.split(order, cuts[1:]):
        base = np.quantile(past, 1 - max(TAIL, rate))
        excess = past[past > base] - base
        found[rows] = limit = base + (excess.mean() if len(excess) else 0) * np.log(max(TAIL / rate, 1))
        past = np.r_[past[-200_000:], np.minimum(scores[rows][~np.isnan(scores[rows])], limit)]
    return found


def merge(series: np.ndarray, ticks: np.ndarray, gap: int) -> np.ndarray:
    """An event number for each flagged point, in order of series and time. Points within `gap` steps share one."""
    return np.cumsum(np.r_[True, (np.diff(series) != 0) | (np.diff(ticks) > gap)][: len(series)]) - 1
