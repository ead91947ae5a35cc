"""From a window in the data's units to one without units, and without its lone spikes."""

from dataclasses import dataclass

import numpy as np

from farcast.data.panel import scattered
from farcast.models.zero_shot import masked
from farcast.models.zero_shot.history import History, Seasons

SPIKE = 3  # large changes (the 80th percentile) beyond all of a value's neighbours
RARE = 0.005  # the share of a window that a burst may take
LEAST_VALUES = 8  # to judge spikes by
YEAR_IN_UNITS = 60  # the widest range over the years that the network follows
LIMIT = 1e4  # in units: keeps a wild value's square within float32


def lone_spikes(x: np.ndarray, seasons: Seasons) -> np.ndarray:
    """Values far outside the range of their neighbours, both in time and at the same phase of each season."""
    lags = sorted({1, seasons.short, seasons.longest})
    high, low = np.full((2, *x.shape), np.nan)
    for lag in (lag for lag in lags if lag < x.shape[1]):
        for here, there in ((np.s_[:, lag:], np.s_[:, :-lag]), (np.s_[:, :-lag], np.s_[:, lag:])):
            np.fmax(high[here], x[there], out=high[here])
            np.fmin(low[here], x[there], out=low[here])
    large = np.full(len(x), np.inf)
    for lag in lags[:2]:
        change = np.abs(masked.changes(x, lag, max(96, 2 * seasons.short)))
        enough = np.sum(change == change, axis=1) >= LEAST_VALUES
        large = np.where(enough, np.minimum(large, masked.quantiles(change, 0.8)[:, 0]), large)
    lone = np.maximum(x - high, low - x) > SPIKE * large[:, None]
    return np.asarray(lone & ((large > 0)[:, None] | (low != 0)))  # a sale among zeros is no spike


def without_bursts(x: np.ndarray) -> np.ndarray:
    """Cut the rarest values to a few times the range of the rest. The last ones may be a new level, and stay."""
    low, high = masked.quantiles(x, RARE, 1 - RARE).T[..., None]
    room = np.where(high > low, 2 * (high - low), np.inf)
    latest = np.arange(x.shape[1], 0, -1) <= 2 * RARE * np.sum(x == x, axis=1, keepdims=True) + 1
    return np.where(latest, x, np.clip(x, low - room, high + room))


def least_units(history: History, seasons: Seasons) -> np.ndarray | float:
    """A window of some weeks may lie in a quiet off-season, whose own changes would make the rest of the year look wild."""
    if not (seasons.long and seasons.yearly) or history.lengths.max() <= seasons.year:
        return 0
    place = np.arange(400)
    sample = history.at(((place + scattered(place)) / len(place) * seasons.year).astype(int)[None] + 1)
    low, high = masked.quantiles(sample, 0.03, 0.97).T
    return np.asarray((high - low) / YEAR_IN_UNITS * (history.lengths > seasons.year))


@dataclass(frozen=True, eq=False)
class Scaled:
    """A value is `centre + unit * scaled`. Arrays run over origins."""

    raw: np.ndarray  # origins x steps
    clean: np.ndarray  # the same, with a gap for each lone spike, and bursts cut
    centre: np.ndarray
    unit: np.ndarray
    bounds: np.ndarray  # 2 x origins: a wild value is cut to these, or the least weight on it would move the forecast
    zero: np.ndarray  # where the data's 0 lies
    signed: np.ndarray  # whether a value was negative
    at_zero: np.ndarray  # origins x steps: 1 where the value was 0, and NaN in a gap
    flat: np.ndarray  # whether all values were the same

    @staticmethod
    def of(x: np.ndarray, seasons: Seasons, least_unit: np.ndarray | float) -> "Scaled":
        """The unit is about the usual change over a season. Without any change it is the value itself."""
        spikes, memory = lone_spikes(x, seasons), max(6 * seasons.short, 30)
        clean = without_bursts(np.where(spikes, np.nan, x))
        centre = masked.median(clean[:, -max(seasons.short, 3) :])
        size = np.fmax.reduce(np.abs(x - centre[:, None]), axis=1)
        flat = size == 0
        size[flat] = np.abs(centre[flat]) + (centre[flat] == 0)
        rough = ((clean - centre[:, None]) / size[:, None]).astype(np.float32)
        step, season = (
            masked.smoothed(np.abs(masked.changes(rough, lag, x.shape[1])), memory)[:, 0] for lag in (1, seasons.short)
        )
        change = np.where(season > 0, np.minimum(season, 2 * step), step)
        share = change + 0.1 * step + 0.03 * masked.mean(np.abs(rough))  # above 0 even if each cycle is the same
        unit = size * np.where(share > 0, share, 0.1)
        quiet = (least_unit > unit) | (flat & (least_unit > 0))
        unit, flat = np.where(quiet, least_unit, unit), flat & ~quiet
        zero = np.clip(-centre / unit, -LIMIT, LIMIT).astype(np.float32)
        low, high = (edge.reduce(rough, axis=1) * size / unit for edge in (np.fmin, np.fmax))
        room = np.clip(5 * np.abs(zero), 30, 300) + 2 * (high - low) + 2 * YEAR_IN_UNITS * quiet
        bounds = np.clip([low - room, high + room], -LIMIT, LIMIT)
        raw, clean = (_scaled(values, centre, unit, bounds) for values in (x, clean))
        at_zero = np.where(x == x, x == 0, np.float32("nan"))
        return Scaled(raw, clean, centre, unit, bounds, zero, np.fmin.reduce(x, axis=1) < 0, at_zero, flat)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Other values of the same series, on this scale."""
        return _scaled(values, self.centre, self.unit, self.bounds)


def _scaled(values: np.ndarray, centre: np.ndarray, unit: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    each = (slice(None), *[None] * (values.ndim - 1))
    return np.asarray(np.clip((values - centre[each]) / unit[each], bounds[0][each], bounds[1][each]), np.float32)
