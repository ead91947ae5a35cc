"""The lag model's descriptors: scale-free, finite features of the window before an origin."""

import warnings

import numpy as np

from farcast.data.panel import Origins, Panel
from farcast.errors import require
from farcast.runtime import batches

TINY = 1e-9


def recent_window(panel: Panel, horizon: int) -> int:
    """The steps that most descriptors read."""
    return max(min(2 * panel.season, 1024), min(2 * horizon, 512), 12)


def describe(panel: Panel, origins: Origins, lookback: int, kind: str = "native") -> dict[str, np.ndarray]:
    parts = []
    for part in batches(len(origins), 300_000 // lookback) or [slice(0, 0)]:
        x, seen = panel.history(origins[part], lookback), panel.seen(origins[part], lookback)
        level = np.abs(x[:, -lookback // 3 :]).mean(axis=1, keepdims=True)
        level = np.where(level > 0, level, np.abs(x).mean(axis=1, keepdims=True))
        x = x / np.where(level > 0, level, 1)
        parts.append(tsfel(x[:, -lookback // 3 :]) if kind == "tsfel" else native(x, seen, panel.season))
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def native(x: np.ndarray, seen: np.ndarray, season: int) -> dict[str, np.ndarray]:
    """`x` is windows x 36 or more steps, divided by their recent size. Most descriptors read the last third."""
    length = x.shape[1] // 3
    lag, third = season if season < length - 2 else 1, length // 3
    relative, long_volatility, long_step = _changes(x, seen, 1)
    seasonal_relative, long_seasonal, long_season = _changes(x, seen, lag)
    x, seen = x[:, -length:], seen[:, -length:]
    time = np.linspace(-1, 1, length)
    centred = x - x.mean(axis=1, keepdims=True)
    slope = centred @ time / (time @ time)
    rest = centred - slope[:, None] * time
    variance, rest_variance = np.mean(centred**2, axis=1), np.mean(rest**2, axis=1)
    steps, seasonal = np.diff(x), x[:, lag:] - x[:, :-lag]
    pairs = seen[:, lag:] & seen[:, :-lag]
    seasonal_change = np.sum(seasonal_relative * pairs, axis=1) / np.maximum(pairs.sum(axis=1), 1)
    step, recent = np.abs(steps).mean(axis=1), np.abs(x[:, -third:]).mean(axis=1)
    seasonal_residual = np.abs(seasonal - seasonal.mean(axis=1, keepdims=True))
    power = np.abs(np.fft.rfft(rest)[:, 1:]) ** 2 + TINY**2
    power /= power.sum(axis=1, keepdims=True)
    standard = rest / np.sqrt(rest_variance + TINY**2)[:, None]
    cubes = standard * standard * standard
    return {
        "trend": slope,
        "trend strength": 1 - (rest_variance + TINY**2) / (variance + TINY**2),
        "recent level": recent,
        "last value": x[:, -1],
        "level shift": np.abs(x[:, -third:].mean(axis=1) - x[:, -2 * third : -third].mean(axis=1)),
        "seasonality": np.mean(standard[:, lag:] * standard[:, :-lag], axis=1),
        "seasonal change": np.where(pairs.any(axis=1), seasonal_change, relative.mean(axis=1)),
        "seasonal surprise": seasonal_residual.mean(axis=1),
        "recent seasonal change": seasonal_relative[:, -third:].mean(axis=1),
        "variation": np.sqrt(variance),
        "noise": np.sqrt(rest_variance),
        "volatility": relative.mean(axis=1),
        "recent volatility": relative[:, -third:].mean(axis=1),
        "latest volatility": relative[:, -max(third // 3, 2) :].mean(axis=1),
        "baseline volatility": np.minimum(step, seasonal_residual.mean(axis=1)) / (recent + TINY),
        "long-run volatility": long_volatility,
        "long-run seasonal change": long_seasonal,
        "long-run baseline volatility": np.minimum(long_step, long_season) / (recent + TINY),
        "largest jump": np.abs(steps).max(axis=1),
        "skew": cubes.mean(axis=1),
        "tails": np.mean(cubes * standard, axis=1),
        "memory": np.mean(standard[:, 1:] * standard[:, :-1], axis=1),
        "turning points": np.mean(steps[:, 1:] * steps[:, :-1] < -(TINY**2), axis=1),
        "roughness": np.abs(np.diff(steps)).mean(axis=1) / (step + TINY),
        "spectral entropy": -np.sum(power * np.log(power), axis=1) / np.log(power.shape[1]),
        "spectral peak": power.max(axis=1),
        "spectral centre": power @ np.linspace(0, 1, power.shape[1]),
        "lowest value": x.min(axis=1),
        "zeros": np.mean(x == 0, axis=1),
        "missing": 1 - seen.mean(axis=1),
    }


def _changes(x: np.ndarray, seen: np.ndarray, lag: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Over a lag: each relative change in the last third, and the mean relative and plain change between observed values."""
    plain, pairs = np.abs(x[:, lag:] - x[:, :-lag]), seen[:, lag:] & seen[:, :-lag]
    relative = plain / (np.abs(x[:, lag:]) + np.abs(x[:, :-lag]) + TINY)
    latest, number = relative[:, lag - x.shape[1] // 3 :], pairs.sum(axis=1) + 1
    return latest, (np.sum(relative * pairs, axis=1) + 0.05) / number, np.sum(plain * pairs, axis=1) / number


def tsfel(x: np.ndarray) -> dict[str, np.ndarray]:
    """TSFEL's default set (Barandas et al., 2020), which the paper uses. It is about a thousand times as slow."""
    library = require("tsfel", "tsfel", "The TSFEL descriptor set")
    config = library.get_features_by_domain()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # flat windows have no skew, and it says so for each
        # Its column names collide at a sampling rate of 1. The rate only rescales the spectral features.
        rows = [library.calc_window_features(config, row, 100, verbose=0, single_window=True) for row in x if len(x)]
    if not rows:
        return {name: column[:0] for name, column in tsfel(np.ones((1, x.shape[1]))).items()}
    names = [name for name in rows[0] if not name.startswith(("0_Entropy", "0_ECDF_"))]  # the same for every window
    values = np.nan_to_num([row.reindex(columns=names).to_numpy(float)[0] for row in rows], nan=0, posinf=0, neginf=0)
    return dict(zip((name.removeprefix("0_") for name in names), values.T, strict=True))
