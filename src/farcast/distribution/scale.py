"""How large an error to expect, from what was known at the origin. Intervals are multiples of this unit."""

from dataclasses import dataclass

import numpy as np

from farcast.data.panel import Origins, Panel
from farcast.evaluation.metrics import ratio
from farcast.models.base import Prediction
from farcast.runtime import batches

SIGNS = ("recent volatility", "time of season", "forecast level", "model spread")
PRIOR = np.array([0.4, 0.3, 0.2, 0.6])  # each sign's exponent, before the errors have had their say
LEAST = np.array([0.0, 0.0, 0.0, 0.25])


def history_needed(horizon: int, season: int) -> int:
    return season * (1 + max(min(max(8 * season, 4 * horizon, 40), 4096) // season, 2))


def recent_steps(horizon: int, season: int) -> int:
    return int(np.clip(max(season, horizon // 2, 6), 1, (history_needed(horizon, season) - season) // 3))


@dataclass(frozen=True, eq=False)
class Signs:
    scale: np.ndarray  # for each origin, in the series' units: its usual change
    logs: np.ndarray  # signs x origins x steps: how unusual each of SIGNS is, as a log ratio

    def unit(self, exponents: np.ndarray) -> np.ndarray:
        return self.scale[:, None] * np.exp(np.tensordot(exponents.astype(np.float32), self.logs, 1))


def read_signs(panel: Panel, origins: Origins, prediction: Prediction) -> Signs:
    horizon, season = prediction.mean.shape[1], panel.season
    length = history_needed(horizon, season)
    recent = recent_steps(horizon, season)
    scale, logs = np.zeros(len(origins)), np.zeros((len(SIGNS), len(origins), horizon), np.float32)
    for part in batches(len(origins), 500_000 // length):
        x, seen = panel.history(origins[part], length), panel.seen(origins[part], length)
        pairs, steps = seen[:, season:] & seen[:, :-season], seen[:, 1:] & seen[:, :-1]
        change = np.abs(x[:, season:] - x[:, :-season]) * pairs
        step = np.nan_to_num(ratio(np.sum(np.abs(np.diff(x)) * steps, axis=1), steps.sum(axis=1)), nan=-1)
        step = np.where(step < 0, np.ptp(x, axis=1) + np.abs(x[:, -1]) / 4, step)  # no change seen yet
        # A little of the step-to-step change keeps the scale above 0 for a series that repeats exactly.
        scale[part] = usual = (change.sum(axis=1) + step) / (pairs.sum(axis=1) + 1) + 0.05 * step
        base = np.where(usual > 0, usual, 1)[:, None]
        lately = (change[:, -recent:].sum(axis=1, keepdims=True) / base + 1) / (
            pairs[:, -recent:].sum(axis=1, keepdims=True) + 1
        )
        logs[0, part] = np.log(lately + 0.1)
        by_phase = change.reshape(len(x), -1, season).sum(axis=1) / base + 1
        by_phase /= pairs.reshape(len(x), -1, season).sum(axis=1) + 1
        logs[1, part] = np.log(by_phase + 0.02)[:, np.arange(horizon) % season] * (season > 1)
        low = x.min(axis=1, keepdims=True)
        height = np.sum((x - low) * seen, axis=1, keepdims=True) / np.maximum(seen.sum(axis=1, keepdims=True), 1)
        logs[2, part] = np.log(
            np.clip((prediction.mean[part] - low) / np.where(height > 0, height, base), 0, 20) + 0.15
        )
        if prediction.spread is not None:
            logs[3, part] = np.log(np.clip(prediction.spread[part] / base, 1e-3, 1e3))
    return Signs(scale, logs)


def fit_exponents(signs: Signs, errors: np.ndarray, evidence: float) -> np.ndarray:
    """The exponents under which the errors are likeliest, as Laplace noise with a size of its own at each step."""
    rows = np.flatnonzero(signs.scale > 0)
    rows = rows[:: max(1, errors.size // 200_000)]
    size = np.abs(errors[rows]) / signs.scale[rows, None]
    seen, logs = ~np.isnan(size), signs.logs[:, rows].astype(float)
    size = np.nan_to_num(size)
    if not size.any():
        return PRIOR
    size = np.minimum(size, np.quantile(size[size > 0], 0.995))
    number, exponents, shrinkage = np.maximum(seen.sum(axis=0), 1), PRIOR, 4 / evidence
    logs = (logs - (logs * seen).sum(axis=1, keepdims=True) / number) * seen
    flat = logs.reshape(len(SIGNS), -1)
    curvature = flat @ flat.T / seen.sum() + (shrinkage + 1e-3) * np.eye(len(SIGNS))
    for _ in range(8):
        scaled = size * np.exp(-np.tensordot(exponents, logs, 1))
        scaled /= scaled.sum(axis=0) / number + 1e-300
        slope = -flat @ scaled.ravel() / seen.sum() + shrinkage * (exponents - PRIOR)
        exponents = np.clip(exponents - 0.7 * np.linalg.solve(curvature, slope), LEAST, 1.2)
    return exponents
