"""The recent history of many origins as one matrix, and what Theta and ETS both need from it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from farcast.data.panel import Origins, Panel
from farcast.runtime import batches, thread_map

SPARSE = 0.4  # the share of zeros from which demand is intermittent


def history_length(season: int) -> int:
    return season * int(np.clip(200 // season, 6 if season < 200 else 3, 200))


@dataclass(frozen=True)
class Window:
    """Origins x steps, a whole number of seasons long and aligned at the origin."""

    x: np.ndarray
    seen: np.ndarray
    begun: np.ndarray  # false before a series' first value
    season: int

    def mean(self, values: np.ndarray) -> np.ndarray:
        return np.sum(values * self.begun, axis=1, keepdims=True) / self.begun.sum(axis=1, keepdims=True)

    def line(self, values: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The weighted least-squares slope, and the line's value one step before each series begins."""
        time, total = np.cumsum(self.begun, axis=1), weight.sum(axis=1, keepdims=True)
        centre, level = (np.sum(part * weight, axis=1, keepdims=True) / total for part in (time, values))
        time_squares = np.maximum(np.sum((time - centre) ** 2 * weight, axis=1, keepdims=True), 1e-9)
        slope = np.sum((time - centre) * (values - level) * weight, axis=1, keepdims=True) / time_squares
        return slope, level - slope * centre

    def seasonal(self, relative: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Classical decomposition: each phase's mean departure from a centred moving average, as a share of it
        where `relative` (origins x 1). Also how much of that pattern stands above its noise, from 0 to 1."""
        m, (rows, length) = self.season, self.x.shape
        if m == 1 or length < 2 * m:
            return np.zeros((rows, m)), np.zeros((rows, 1))
        base, half = self.x[:, -1:], m // 2
        sums = np.c_[np.zeros(rows), np.cumsum(self.x - base, axis=1)]
        average = (sums[:, m:] - sums[:, :-m]) / m
        average = (average if m % 2 else (average[:, 1:] + average[:, :-1]) / 2) + base
        inner, edges = slice(half, length - half), ((0, 0), (half, half))
        departure = (self.x[:, inner] - average) / np.where(relative, average, 1)
        valid = np.pad(self.begun[:, : length - 2 * half] & self.seen[:, inner], edges).reshape(rows, -1, m)
        departure = np.pad(departure, edges).reshape(rows, -1, m) * valid
        number = valid.sum(axis=1)
        pattern = departure.sum(axis=1) / np.maximum(number, 1)
        dof = np.maximum(number - 1, 0).sum(axis=1, keepdims=True)
        noise = np.sum(((departure - pattern[:, None]) * valid) ** 2, axis=(1, 2))[:, None] / np.maximum(dof, 1)
        pattern -= pattern.mean(axis=1, keepdims=True)
        signal = np.sum(number * pattern**2, axis=1, keepdims=True) / (m - 1)
        strength = np.clip(1 - noise / (signal + 1e-300), 0, 1) * (signal > 0) * (number.min(axis=1, keepdims=True) > 0)
        return pattern, np.where(dof > 0, strength, strength / 2)


def intermittent(window: Window) -> np.ndarray:
    """The mean demand, smoothed at several slow rates. Unlike a median, it never collapses to zero."""
    age = np.arange(window.x.shape[1])[::-1]
    weights = np.array([(1 - alpha) ** age for alpha in (0.02, 0.07, 0.15)]).T
    return np.asarray(
        np.mean((window.x * window.seen) @ weights / (window.seen @ weights + 1e-300), axis=1, keepdims=True)
    )


def each_origin(
    panel: Panel, origins: Origins, length: int, horizon: int, method: Callable[[Window, int], np.ndarray], size: int
) -> np.ndarray:
    """Run a method over batches of origins with about as much history. Intermittent ones get their mean demand."""
    order, season = np.argsort(origins.position, kind="stable"), panel.season

    def run(part: slice) -> np.ndarray:
        some = origins[order[part]]
        width = min(length, -(-int(some.position.max()) // season) * season)
        x, seen = panel.history(some, width), panel.seen(some, width)
        window = Window(x, seen, np.arange(-width, 0) >= -some.position[:, None], season)
        sparse = (window.mean(x == 0)[:, 0] >= SPARSE) & (x.min(axis=1) == 0)
        if sparse.any() and season > 1:  # zeros that keep to a season, as solar power's do, are not intermittence
            zeros = Window((x == 0).astype(float), seen, window.begun, season)
            sparse &= (zeros.seasonal(np.zeros((len(x), 1), bool))[1][:, 0] < 0.85) | (some.position < 3 * season)
        forecast = np.repeat(intermittent(window), horizon, axis=1)
        if not sparse.all():
            forecast[~sparse] = method(Window(x[~sparse], seen[~sparse], window.begun[~sparse], season), horizon)
        return forecast

    forecast = np.empty((len(origins), horizon))
    if len(origins):
        forecast[order] = np.concatenate(thread_map(run, batches(len(origins), size)))
    return forecast
