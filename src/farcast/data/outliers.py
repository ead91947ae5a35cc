"""Spikes, found and replaced from the past alone."""

from dataclasses import replace

import numpy as np
import pandas as pd

from farcast.data.panel import Panel, ragged

MEMORY = 200  # the steps whose surprises say what is usual
RECENT = 5
FAR = 4  # times the 90th percentile of surprise: about six and a half normal deviations


def reach(season: int) -> int:
    """The earlier rows that decide whether a value is a spike."""
    return 3 * season + RECENT + MEMORY


def without_spikes(panel: Panel) -> Panel:
    """A value far from what its season and the last few steps suggest is replaced by that suggestion.

    Both are medians, so a lasting shift passes through after three steps.
    """
    values, season, place = panel.values, panel.season, ragged(panel.lengths)[1]

    def median_of(series: np.ndarray, lags: np.ndarray) -> np.ndarray:
        return np.asarray(np.median([series[np.arange(len(series)) - np.minimum(lag, place)] for lag in lags], axis=0))

    level = median_of(values, np.arange(1, RECENT + 1))
    seasonal = median_of(values, season * np.arange(1, 4))
    expected = np.where(
        (season > 1) & (place >= 3 * season + RECENT),
        seasonal + median_of(values - seasonal, np.arange(1, RECENT + 1)),
        level,
    )
    surprise = np.abs(values - expected)
    earlier = pd.Series(np.where(panel.observed & (place > 0), surprise, np.nan)).groupby(panel.row_series).shift()
    usual = earlier.groupby(panel.row_series).rolling(MEMORY, min_periods=12).quantile(0.9).to_numpy()
    return replace(panel, values=np.where((usual > 0) & (surprise > FAR * usual), expected, values))
