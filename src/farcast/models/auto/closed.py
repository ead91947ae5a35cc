"""Hours, weekdays or months that have had no rows for several cycles. They are closed, and not missing."""

import numpy as np

from farcast.data.panel import Origins, Panel
from farcast.runtime import batches

CYCLES = 4  # that are read
LEAST_YEARS = 2  # a year is a cycle of which few are at hand
BY_CHANCE = 0.01  # that gaps at random would close any one phase of a season


def unrecorded_steps(panel: Panel, origins: Origins, horizon: int) -> np.ndarray:
    """Origins x steps: a mask. A series that has been negative is a level and no quantity, so 0 would not mean closed."""
    closed, year = np.zeros((len(origins), horizon), bool), panel.axis.year or 0
    gappy = (panel.counts < panel.ends)[origins.series] & (panel.first_negative[origins.series] >= origins.position)
    periods = [season for season in panel.seasons if abs(season - year) > 1] + ([year] if year >= 4 else [])
    for period in periods if gappy.any() else ():
        least = LEAST_YEARS if period == year else CYCLES
        rows = np.flatnonzero(gappy & (origins.position >= least * period))
        phases = np.minimum(np.round(np.arange(horizon) % period), round(period) - 1).astype(int)
        asked, place = np.unique(phases, return_inverse=True)
        rows = rows[~np.all(_seen(panel, origins[rows], period, least, asked)[0].sum(axis=1), axis=1)]
        for part in batches(len(rows), 1_000_000 // round(period)):
            seen, begun = _seen(panel, origins[rows[part]], period, CYCLES, np.arange(round(period)))
            is_open, cycles = seen.any(axis=1), begun.sum(axis=1)
            chances = np.sum(cycles * is_open, axis=1, keepdims=True)
            missing = (chances - seen.sum(axis=(1, 2))[:, None] + 0.5) / (chances + 1)
            closed[rows[part]] |= (~is_open & (period * missing**cycles < BY_CHANCE))[:, asked][:, place]
    return closed


def _seen(
    panel: Panel, origins: Origins, period: float, cycles: int, phases: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Origins x cycles x phases: which values were observed, and which came after the series' start."""
    back = np.round(period * np.arange(1, cycles + 1)).astype(int)[:, None] - phases
    place = origins.position[:, None, None] - back
    return panel.observed[panel.offsets[origins.series, None, None] + np.maximum(place, 0)] & (place >= 0), place >= 0
