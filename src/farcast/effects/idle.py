"""Long runs of zeros: before a launch, in a stock-out or after the end. No covariate is at work in them."""

import numpy as np

from farcast.data.panel import Origins, Panel
from farcast.data.time.axis import DAY

IDLE_DAYS = 14
IDLE_STEPS = 4  # of data that is coarser than daily, or has no dates


def unanswered(panel: Panel, origins: Origins, amounts: np.ndarray) -> np.ndarray:
    """Origins x 1: for a series that is idle there, the largest of these amounts by row that has not woken it. Else NaN."""
    found, stop = np.full(len(origins), np.nan), panel.offsets[origins.series] + origins.position
    if len(idle := np.flatnonzero(idle_rows(panel, hindsight=False)[stop - 1])):
        awake = np.r_[0, np.flatnonzero(panel.values) + 1]
        start = np.maximum(awake[np.searchsorted(awake, stop[idle], "right") - 1], panel.offsets[origins.series[idle]])
        found[idle] = np.maximum.reduceat(np.r_[amounts, 0], np.c_[start, stop[idle]].ravel())[::2]
    return found[:, None]


def idle_rows(panel: Panel, hindsight: bool) -> np.ndarray:
    """A mask. Without `hindsight`, a run's rows count only once it has grown long, or if the series began with it."""
    zero = panel.values == 0
    if not zero.any():
        return zero
    by_days = panel.axis.dated and panel.axis.duration <= DAY
    long = IDLE_DAYS * DAY // panel.axis.duration if by_days else max(IDLE_STEPS, panel.season * (not panel.axis.dated))
    begins = np.r_[True, zero[1:] != zero[:-1]]
    begins[panel.offsets[:-1]] = True
    run, first = np.cumsum(begins) - 1, np.flatnonzero(begins)
    length = np.diff(np.r_[first, len(zero)])[run] if hindsight else np.arange(1, len(zero) + 1) - first[run]
    return np.asarray(zero & ((length >= long) | np.isin(first, panel.offsets)[run]))
