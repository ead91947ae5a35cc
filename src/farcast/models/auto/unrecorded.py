"""Hours, weekdays or months that have had no rows for several cycles. They are closed, and not missing."""

import numpy as np

from farcast.data.panel import Origins, Panel
from farcast.runtime import batches

CYCLES = 4  # that are read
LEAST_YEARS = 2  # a year is a cycle of which few are at hand
BY_CHANCE = 0.01  # that gaps at random would close any one phase of a season
OFF_SEASON = 3  # gaps that come every year are a pattern too if they are this many times the other gaps
OPENED_CYCLES = 210  # that are read for earlier days on which an event opened a closed phase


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
            missing = chances - seen.sum(axis=(1, 2))[:, None]
            is_pattern = period * ((missing + 0.5) / (chances + 1)) ** cycles < BY_CHANCE
            if period == year:
                is_pattern |= np.sum(cycles * ~is_open, axis=1, keepdims=True) >= OFF_SEASON * missing
            found = (~is_open & is_pattern)[:, asked][:, place]
            closed[rows[part]] |= found & ~_opened(panel, origins[rows[part]], found, period)
    for column in panel.known_covariates.T[len(panel.spec.known) :] if gappy.any() else ():
        closed |= gappy[:, None] & _never_recorded(panel, origins, horizon, column == 1)
    return closed


def _never_recorded(panel: Panel, origins: Origins, horizon: int, marked: np.ndarray) -> np.ndarray:
    """Origins x steps: the holidays, or the days of an event, if none has had a value though other days mostly have."""
    start = panel.offsets[origins.series]

    def so_far(rows: np.ndarray) -> np.ndarray:
        total = np.r_[0, np.cumsum(rows)]
        return np.asarray(total[np.minimum(start + origins.position, panel.offsets[origins.series + 1])] - total[start])

    missing, times = (so_far(~marked & ~panel.observed) + 0.5) / origins.position, so_far(marked & ~np.roll(marked, 1))
    is_pattern = (so_far(marked & panel.observed) == 0) & (times >= CYCLES) & (missing**times < BY_CHANCE**2)
    return np.asarray(is_pattern[:, None] & marked[panel.rows_after(origins, horizon)])


def _opened(panel: Panel, origins: Origins, closed: np.ndarray, period: float) -> np.ndarray:
    """Origins x steps: the closed steps with a flag or an event under which that phase has mostly had a value."""
    opened, (origin, step) = np.zeros(closed.shape, bool), np.nonzero(closed)
    target, start = (
        panel.rows_after(origins, closed.shape[1])[origin, step],
        panel.offsets[origins.series[origin], None],
    )
    for column in panel.known_covariates.T:
        cells = np.flatnonzero(column[target] == 1)
        back = np.round(period * np.arange(1, int(min(panel.ends.max() / period, OPENED_CYCLES)) + 1)).astype(int)
        for some in (cells[part] for part in batches(len(cells), 1_000_000 // OPENED_CYCLES)):
            place = origins.position[origin[some], None] + step[some, None] - back
            rows = start[some] + np.clip(place, 0, origins.position[origin[some], None] - 1)
            flagged = (column[rows] == 1) & (place >= 0) & (step[some, None] < back)
            opened[origin[some], step[some]] |= 2 * np.sum(flagged & panel.observed[rows], axis=1) > flagged.sum(axis=1)
    return opened


def _seen(
    panel: Panel, origins: Origins, period: float, cycles: int, phases: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Origins x cycles x phases: which values were observed, and which came after the series' start."""
    back = np.round(period * np.arange(1, cycles + 1)).astype(int)[:, None] - phases
    place = origins.position[:, None, None] - back
    return panel.observed[panel.offsets[origins.series, None, None] + np.maximum(place, 0)] & (place >= 0), place >= 0
