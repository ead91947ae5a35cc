"""Jumps in level that last. A model follows one within a day, so its errors soon look usual, and the drift test misses it.

A jump is a change in the error from one step to the next, far beyond the usual such changes. It lasts if nothing like it
undoes it, and the values stay on its side of those before it.
"""

import numpy as np
import pandas as pd

from farcast.data.panel import Origins, Panel
from farcast.evaluation.metrics import mean

# Tuned on hourly load, against false alarms on other public series.
USUAL, RARE = 0.9, 0.995  # quantiles of the changes' sizes
TIMES_USUAL, TIMES_RARE = 3.5, 1.6  # a jump is beyond both
UNDONE = 0.7  # of the jump: a change the other way that ends it
KEPT = 0.3  # of the jump: how far the values must stay moved
BLOCKS = 3  # for which they must
LEAST_CHANGES = 100  # that show what is usual


def lasting_jumps(
    panel: Panel, begin: np.ndarray, errors: np.ndarray, validation: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each series: the step of its first lasting jump among the new rows, or -1; and its size.

    Args:
        begin: each series' position of its first new row.
        errors, validation: series x blocks x steps, of the new rows and of validation. Each block has its own origin.
    """
    block, (new, old) = (
        errors.shape[2],
        (np.diff(part, prepend=0).reshape(len(panel), -1) for part in (errors, validation)),
    )
    sizes = pd.DataFrame(np.abs(np.c_[new, old]).T)
    usual, rare = sizes.quantile([USUAL, RARE]).to_numpy()
    limit = np.where(sizes.count() >= LEAST_CHANGES, np.maximum(TIMES_USUAL * usual, TIMES_RARE * rare), np.inf)
    series, step = np.nonzero(np.abs(new) > limit[:, None])
    jump, length = new[series, step], BLOCKS * max(block, 3)
    later = np.pad(new, ((0, 0), (0, length)), constant_values=np.nan)[
        series[:, None], step[:, None] + 1 + np.arange(length)
    ]
    origins = Origins(series, begin[series] + step)
    lasts = ~(later / jump[:, None] < -UNDONE).any(axis=1) & _stay_moved(panel, origins, jump, length)
    first, size = np.full(len(panel), -1), np.full(len(panel), np.nan)
    first[series[lasts][::-1]], size[series[lasts][::-1]] = step[lasts][::-1], jump[lasts][::-1]
    return first, size


def _stay_moved(panel: Panel, origins: Origins, jump: np.ndarray, length: int) -> np.ndarray:
    """Whether the values of each block after the jump differ from those of one of the cycles before it."""
    actual, moved = panel.actuals(origins, length), np.zeros(len(origins), bool)
    for season in panel.seasons[:2] or (1,):
        shares = (actual - panel.history(origins, season)[:, np.arange(length) % season]) / jump[:, None]
        most = mean(
            np.where(np.isnan(shares), np.nan, shares > KEPT).reshape(len(origins), BLOCKS, length // BLOCKS), axis=2
        )
        moved |= (most > 0.5).all(axis=1) & (origins.position >= season)
    return moved & (origins.position + length <= panel.ends[origins.series])
