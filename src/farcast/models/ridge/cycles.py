"""A season too long for the lookback, as a few harmonics for each series."""

import numpy as np
from scipy.sparse import csr_array

from farcast.data.panel import Panel

HARMONICS = 4


def waves(ticks: np.ndarray, cycle: float) -> np.ndarray:
    """Ticks x each harmonic's sine and cosine."""
    turn = np.exp(2j * np.pi * (ticks % cycle / cycle))
    powers = np.cumprod(np.broadcast_to(turn[:, None], (len(ticks), HARMONICS)), axis=1)
    return np.stack([powers.imag, powers.real], axis=2).reshape(len(ticks), -1)


def fit_amplitudes(panel: Panel, cycle: float) -> np.ndarray:
    """Series x waves, by least squares beside a level and a trend. Zero for a series of under one and a half cycles."""
    first, column = panel.starts.min(), panel.row_ticks - panel.starts.min()
    ticks = np.arange(column.max() + 1)
    table = np.c_[waves(first + ticks, cycle), ticks / cycle, np.ones(len(ticks))]
    centred = (panel.values - np.repeat(panel.standard[0], panel.lengths)) * panel.observed
    values, holes = csr_array((centred, column, panel.offsets)), np.flatnonzero(~panel.observed)
    unseen = csr_array((np.ones(len(holes)), column[holes], np.searchsorted(holes, panel.offsets)), values.shape)

    def over_observed(products: np.ndarray) -> np.ndarray:
        sums = np.r_[0 * products[:1], np.cumsum(products, axis=0)]
        return np.asarray(sums[panel.starts - first + panel.lengths] - sums[panel.starts - first] - unseen @ products)

    gram = np.stack([over_observed(table * one[:, None]) for one in table.T], axis=1)
    # Each series' trend starts from 0 at its own first row.
    own = np.tile(np.eye(table.shape[1]), (len(panel), 1, 1))
    own[:, -2, -1] = (first - panel.starts) / cycle
    gram, right = own @ gram @ own.transpose(0, 2, 1), own @ (values @ table)[..., None]
    return np.linalg.solve(gram + np.eye(table.shape[1]), right)[:, :-2, 0] * (panel.ends >= 1.5 * cycle)[:, None]


def evaluate(amplitudes: np.ndarray, cycle: float, series: np.ndarray, ticks: np.ndarray) -> np.ndarray:
    """The season at some ticks of some series."""
    table, place = waves(np.arange(ticks.min(), ticks.max() + 1), cycle).T, ticks - ticks.min()
    if len(amplitudes) * table.shape[1] <= 4 * ticks.size:  # the series share most of their ticks
        return np.asarray((amplitudes @ table).take(series * np.int64(table.shape[1]) + place))
    return np.asarray(sum(wave[place] * size[series] for wave, size in zip(table, amplitudes.T, strict=True)))
