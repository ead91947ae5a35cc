"""How the shape of the day changes over the year, such as load that peaks in the afternoon in summer only.

A forecast of a few days can take the shape of the last ones. One of weeks or months cannot.
"""

import numpy as np

from farcast.data.panel import Panel
from farcast.data.time.axis import DAY, MONTH
from farcast.effects.daily import days_of

LEAST_HORIZON = 14 * DAY
LEAST_DAYS = 330
YEARS = 4  # that are read
HARMONICS = 3  # of the year
SLOTS = 96  # the most times of day that are told apart
SPELL = 7  # days that weather makes alike, which count as one


def has_daily_shape(panel: Panel, horizon: int) -> bool:
    """Whether it is needed, and can be learned."""
    axis = panel.axis
    return bool(
        axis.dated
        and 4 * axis.duration <= DAY
        and horizon * axis.duration >= LEAST_HORIZON
        and panel.ends.max() > 0.9 * (axis.year or 0)
    )


def measure_shapes(panel: Panel) -> np.ndarray:
    """Series x times of day x waves of the year: the amplitudes in each value's departure from its day's mean."""
    slot, waves = _slots_and_waves(panel, panel.row_ticks)
    day, found = days_of(panel, panel.row_ticks), np.zeros((len(panel), _slots(panel), 2 * HARMONICS), np.float32)
    for series, (start, stop) in enumerate(zip(panel.offsets[:-1], panel.offsets[:-1] + panel.ends, strict=True)):
        rows = np.arange(max(start, stop - int(YEARS * (panel.axis.year or 0))), stop)
        rows = rows[panel.observed[rows]]
        _, which, steps = np.unique(day[rows], return_inverse=True, return_counts=True)
        whole = steps >= 0.9 * np.median(steps) if len(rows) else steps > 0
        if len(np.unique(day[rows][whole[which]] % 365)) < LEAST_DAYS:
            continue
        departure = panel.values[rows] - (np.bincount(which, panel.values[rows]) / steps)[which]
        for place in range(found.shape[1]):
            if len(at := np.flatnonzero(whole[which] & (slot[rows] == place))) >= LEAST_DAYS / 2:
                found[series, place] = _amplitudes(waves[rows[at]], departure[at], int(whole.sum()))
    return found


def shapes_at(panel: Panel, shapes: np.ndarray, series: np.ndarray, ticks: np.ndarray) -> np.ndarray:
    """At some ticks of some series, which broadcast to each other."""
    slot, waves = _slots_and_waves(panel, ticks)
    return np.asarray(np.einsum("...k,...k->...", shapes[series, slot], waves), float)


def _amplitudes(waves: np.ndarray, values: np.ndarray, days: int) -> np.ndarray:
    """By least squares, each harmonic shrunk by the share of it that noise explains."""
    x = np.c_[waves, np.ones(len(waves))].astype(float)
    values = np.clip(values, *np.quantile(values, [0.005, 0.995]))
    found = np.linalg.solve(x.T @ x, x.T @ values)
    noise = 4 * np.var(values - x @ found) * SPELL / days
    power = np.repeat(np.sum(found[:-1].reshape(-1, 2) ** 2, axis=1), 2)
    return np.asarray(found[:-1] * np.maximum(1 - noise / (power + 1e-300), 0))


def _slots(panel: Panel) -> int:
    return min(DAY // panel.axis.duration, SLOTS)


def _slots_and_waves(panel: Panel, ticks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each tick's time of day; and along a last axis, the year's sines and cosines."""
    local = panel.axis.local(np.arange(ticks.min(), ticks.max() + 1))
    angles = 2 * np.pi * (local // DAY * DAY / (12 * MONTH))[:, None] * np.arange(1, HARMONICS + 1)
    waves = np.stack([np.sin(angles), np.cos(angles)], axis=2).reshape(len(local), -1).astype(np.float32)
    return (local % DAY * _slots(panel) // DAY)[ticks - ticks.min()], waves[ticks - ticks.min()]
