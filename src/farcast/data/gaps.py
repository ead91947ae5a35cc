"""Missing values: filled from the past only, and split around where the hole is long."""

import numpy as np

DECAY = 0.9  # for each step into a gap, of the last value's departure from its seasonal value


def _last_seen(holes: np.ndarray, period: int, rows: np.ndarray) -> np.ndarray:
    """For some rows, the latest row that is no hole, a whole number of periods back (itself included). It may be negative."""
    cycles = int(max(holes[-1], rows.max())) // period + 2

    def by_phase(rows: np.ndarray) -> np.ndarray:
        return rows % period * cycles + rows // period

    ordered, wanted = np.sort(by_phase(holes), kind="stable"), by_phase(rows)
    run_start = np.maximum.accumulate(np.where(np.diff(ordered, prepend=-2) > 1, ordered, 0))
    place = np.minimum(np.searchsorted(ordered, wanted), len(ordered) - 1)
    return np.where(ordered[place] == wanted, rows - (wanted - run_start[place] + 1) * period, rows)


def fill(values: np.ndarray, observed: np.ndarray, offsets: np.ndarray, season: int) -> np.ndarray:
    """Fill gaps from earlier rows only: start at the last value and decay toward the last season's, never leaving the
    range between the two.
    """
    if observed.all():
        return values
    holes = np.flatnonzero(~observed)
    start = offsets[np.searchsorted(offsets, holes, "right") - 1]
    last = np.maximum(_last_seen(holes, 1, holes), start)
    filled = values.copy()
    filled[holes] = values[last]
    if season > 1:
        same, before = _last_seen(holes, season, np.array([holes, np.maximum(last - season, 0)])).clip(-1)
        usable = (same >= start) & (last - season >= start) & (before >= start)
        guess = values[same] + DECAY ** (holes - last) * (values[last] - values[before])
        low, high = np.minimum(values[same], values[last]), np.maximum(values[same], values[last])
        filled[holes[usable]] = np.clip(guess, low, high)[usable]
    return filled


def carry_forward(columns: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Covariates with each gap filled by the series' last value. NaN stays before the first one."""
    if not np.isnan(columns).any():
        return columns
    start = np.repeat(offsets[:-1], np.diff(offsets))[:, None]
    last = np.maximum.accumulate(np.where(np.isnan(columns), -1, np.arange(len(columns))[:, None]), axis=0)
    return np.take_along_axis(columns, np.maximum(last, start), axis=0)


def longest_short_hole(season: int) -> int:
    """A hole of up to this many steps can be filled well enough to fit on and to forecast across."""
    return max(season, 3)


def stretches(observed: np.ndarray, offsets: np.ndarray, season: int) -> tuple[np.ndarray, np.ndarray]:
    """The first and past-the-last rows of the runs between long holes."""
    if observed.all():
        return offsets[:-1], offsets[1:]
    rows = np.flatnonzero(observed)
    if not len(rows):
        return rows, rows
    series = np.searchsorted(offsets, rows, "right")
    breaks = np.flatnonzero((np.diff(rows) > longest_short_hole(season) + 1) | (np.diff(series) > 0))
    return rows[np.r_[0, breaks + 1]], rows[np.r_[breaks, len(rows) - 1]] + 1
