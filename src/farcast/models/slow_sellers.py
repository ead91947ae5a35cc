"""A slow seller's median is 0, which is of no use for planning. So its point forecast is the mean."""

import numpy as np

from farcast.data.panel import Origins, Panel
from farcast.distribution.forecast import Forecast

RECENT = 256  # steps
OVERDUE = 7  # the sales that were due since the last one, from which a series has ended. By chance: 1 in 1,000.


def slow_sellers(panel: Panel, origins: Origins, forecast: Forecast) -> np.ndarray:
    """A mask of the origins where 0 is likely at every step, the medians add up to under half of the means, and the
    series has not ended."""
    assert forecast.mean is not None
    median, least = forecast.quantile(0.5).sum(axis=1), forecast.quantile(0.1)
    slow = (least == 0).all(axis=1) & (2 * median < forecast.mean.sum(axis=1))
    some = origins[np.flatnonzero(slow)]
    seen = panel.seen(some, RECENT)[:, ::-1]  # the newest first
    sold, steps = (panel.history(some, RECENT)[:, ::-1] > 0) & seen, np.cumsum(seen, axis=1)
    idle, sales = steps[np.arange(len(some)), sold.argmax(axis=1)] - 1, sold.sum(axis=1)
    slow[slow] = (sales > 0) & (idle * sales < OVERDUE * (steps[:, -1] - idle))
    return slow
