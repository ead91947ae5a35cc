"""Missing values: filled from the past only, and split around where the hole is long."""

import numpy as np

DECAY = 0.9  # for each step into a gap, of the last value's departure from its seasonal value


def _last_seen(observed: np.ndarray, period: int) -> np.ndarray:
    """For each row, the latest observed row a whole number of periods back (itself included), or -1."""
    rows = np.full(-(-len(observed) // period) * period, -1)
    rows[: len(observed)] = np.where(observed, np.arange(len(observed)), -1)
    return np.maximum.accumulate(rows.reshape(-1, period), axis=0).ravel()[: len(observed)]


def fill(values: np.ndarray, observed: np.ndarray, offsets: np.ndarray, season: int) -> np.ndarray:
    """Fill gaps from earlier rows only: start at the last value and decay toward the last season's, never leaving the
    range between the two.
    """
    if observed.all():
        return values
    holes = np.flatnonzero(~observed)
    start = offsets[np.searchsorted(offsets, holes, "right") - 1]
    last = np.maximum(_last_seen(observed, 1)[holes], start)
    filled = values.copy()
    filled[holes] = values[last]
    if season > 1:
        in_phase = _last_seen(observed, season)
        same, before = in_phase[holes], in_phase[np.maximum(last - season, 0)]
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
