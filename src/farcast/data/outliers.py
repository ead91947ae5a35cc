"""Spikes, found and replaced from the past alone."""

from dataclasses import replace

import numpy as np
import pandas as pd

from farcast.data.panel import Panel, consecutive

SCALE_WINDOW = 200  # the past steps whose residuals set the usual size of one
RECENT = 5  # the past steps whose median is the current level
THRESHOLD = 4  # times the 90th percentile of absolute residuals: about 6.5 standard deviations of normal noise


def reach(season: int) -> int:
    """How many earlier rows are read to decide whether a value is a spike."""
    return 3 * season + RECENT + SCALE_WINDOW


def without_spikes(panel: Panel) -> Panel:
    """A value far from what its season and the last few steps suggest is replaced by that suggestion.

    Both are medians, so a lasting shift passes through after three steps.
    """
    values, season, place = panel.values, panel.season, consecutive(0, panel.lengths)

    def median_of(series: np.ndarray, lags: np.ndarray) -> np.ndarray:
        return np.asarray(np.median([series[np.arange(len(series)) - np.minimum(lag, place)] for lag in lags], axis=0))

    level = median_of(values, np.arange(1, RECENT + 1))
    seasonal = median_of(values, season * np.arange(1, 4))
    expected = np.where(
        (season > 1) & (place >= 3 * season + RECENT),
        seasonal + median_of(values - seasonal, np.arange(1, RECENT + 1)),
        level,
    )
    residual = np.abs(values - expected)
    earlier = pd.Series(np.where(panel.observed & (place > 0), residual, np.nan)).groupby(panel.row_series).shift()
    usual = earlier.groupby(panel.row_series).rolling(SCALE_WINDOW, min_periods=12).quantile(0.9).to_numpy()
    return replace(panel, values=np.where((usual > 0) & (residual > THRESHOLD * usual), expected, values))
