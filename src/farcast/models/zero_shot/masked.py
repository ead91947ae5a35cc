"""Statistics along the last axis of float32 arrays in which NaN is a gap. With nothing observed, each gives 0."""

from functools import lru_cache
from types import ModuleType
from typing import Any

import numpy as np

TINY = np.float32(1e-20)


def filled(x: np.ndarray) -> np.ndarray:
    """With 0 for each gap. Clearing the bits is three times as fast as `np.where`."""
    return np.asarray(x.view(f"i{x.itemsize}") * (x == x)).view(x.dtype)


def gaps_of(x: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The values, with gaps where `x` has them."""
    return np.asarray(values + 0 * x)


def seen(x: np.ndarray) -> np.ndarray:
    return (x == x).astype(np.float32)


def total(x: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The last axis times a vector or a matrix, as one matrix product: much faster than `sum` on a short axis."""
    return (x.reshape(-1, x.shape[-1]) @ weights).reshape(x.shape[:-1] + weights.shape[1:])


def mean(x: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Weights that are a matrix give one mean for each of their columns."""
    weights, rows = _ones(x.shape[-1]) if weights is None else weights, x.reshape(-1, x.shape[-1])
    observed = rows == rows
    if observed.all():
        found = rows @ weights / (_ones(x.shape[-1]) @ weights + TINY)
    else:
        found = filled(rows) @ weights / (observed.astype(np.float32) @ weights + TINY)
    return np.asarray(found).reshape(x.shape[:-1] + weights.shape[1:])


@lru_cache(256)
def _ones(length: int) -> np.ndarray:
    return np.ones(length, np.float32)


@lru_cache(256)
def decays(length: int, memories: tuple[float, ...]) -> np.ndarray:
    """Length x memories: weights that fall by a factor of e over each memory, and a faint tail that spans gaps."""
    age = np.arange(length)[::-1, None]
    return np.asarray(np.exp(-age / np.array(memories)) + 1e-4 / (1 + age) ** 2, np.float32)


def smoothed(x: np.ndarray, *memories: float) -> np.ndarray:
    """Exponentially weighted means, along a new last axis."""
    return mean(x, decays(x.shape[-1], memories))


def quantiles(x: np.ndarray, *probabilities: float) -> np.ndarray:
    """Along a new last axis. Between two values, it is their midpoint."""
    ordered = np.sort(x, axis=-1).ravel()  # gaps come last
    count = total(seen(x), np.ones((x.shape[-1], 1), np.float32))
    place = np.maximum(count - 1, 0) * np.array(probabilities, np.float32)
    first = np.arange(0, x.size, x.shape[-1]).reshape(count.shape)
    return filled(ordered[first + place.astype(int)] + ordered[first + np.ceil(place).astype(int)]) / 2


def median(x: np.ndarray) -> np.ndarray:
    return quantiles(x, 0.5)[..., 0]


def median_of_four(a: np.ndarray, b: np.ndarray, c: np.ndarray, d: np.ndarray) -> np.ndarray:
    """Without a sort. It passes over gaps, though with one it is only near the median. With four it is a gap."""
    lower, upper = np.fmax(np.fmin(a, b), np.fmin(c, d)), np.fmin(np.fmax(a, b), np.fmax(c, d))
    return np.asarray((lower + upper) / 2)


def middle(a: np.ndarray, b: np.ndarray, c: np.ndarray | float) -> np.ndarray:
    """The median of three arrays without gaps. With 0 as the third, it is what the other two agree on."""
    return np.asarray(np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c)))


def last(x: np.ndarray, length: int) -> np.ndarray:
    """The last values, with gaps in front if there are fewer."""
    if x.shape[-1] >= length:
        return x[..., x.shape[-1] - length :]
    return np.concatenate([np.full((*x.shape[:-1], length - x.shape[-1]), np.nan, x.dtype), x], axis=-1)


def cycles(x: np.ndarray, period: int, number: int | None = None) -> np.ndarray:
    """Origins x cycles x phases. The last cycle ends at the origin, so the first step to forecast has phase 0."""
    number = number or -(-x.shape[-1] // period)
    return last(x, number * period).reshape(len(x), number, period)


def changes(x: np.ndarray, lag: int, length: int) -> np.ndarray:
    """The last changes over a lag: at most `length` of them."""
    length = max(min(length, x.shape[-1] - lag), 1)
    x = last(x, length + lag)
    return np.asarray(x[..., lag:] - x[..., :length])


def compressed(x: Any, xp: ModuleType = np) -> Any:
    """Linear near 0 and logarithmic far from it, for a network's input. `xp` is NumPy or torch."""
    return xp.copysign(xp.log(abs(x) + 1), x)


def log_size(x: np.ndarray) -> np.ndarray:
    return np.asarray(np.log(x + np.float32(0.02)) / 2)


def columns(parts: list[np.ndarray], axes: int) -> np.ndarray:
    """Side by side along the last of this many axes. A part with an axis fewer is one column."""
    return np.concatenate([x if x.ndim == axes else x[..., None] for x in parts], axis=-1, dtype=np.float32)
