"""The size of error to expect at an origin, from what was known there.

It is the series' usual change over a season, times a power of each feature. The powers are fitted to the residuals.
"""

from dataclasses import dataclass

import numpy as np

from farcast.data.panel import Origins, Panel
from farcast.distribution.forecast import Forecast
from farcast.evaluation.metrics import ratio
from farcast.runtime import batches

# By feature: the power that a short history leans on, and the least that a fit may give it.
PRIOR_POWERS = {"recent volatility": 0.4, "time of season": 0.3, "forecast level": 0.2, "model dispersion": 0.6}
LEAST_POWERS = {"model dispersion": 0.25}
MAX_POWER = 1.2


def history_needed(horizon: int, season: int) -> int:
    return season * (1 + max(min(max(8 * season, 4 * horizon, 40), 4096) // season, 2))


def recent_steps(horizon: int, season: int) -> int:
    return int(np.clip(max(season, horizon // 2, 6), 1, (history_needed(horizon, season) - season) // 3))


def _changes(x: np.ndarray, lag: int, seen: np.ndarray) -> np.ndarray:
    """The size of each change over `lag` steps, or 0 if it was not seen."""
    change = x[:, lag:] - x[:, :-lag]
    np.abs(change, out=change)
    return change if seen.all() else change * seen


@dataclass(frozen=True, eq=False)
class ScaleFeatures:
    usual_change: np.ndarray  # for each origin, in the series' units
    logs: dict[str, np.ndarray]  # by feature, origins x steps: the log of its ratio to what is usual

    @staticmethod
    def of(panel: Panel, origins: Origins, forecast: Forecast) -> "ScaleFeatures":
        horizon, season = forecast.point.shape[1], panel.season
        length, recent = history_needed(horizon, season), recent_steps(horizon, season)
        usual = np.zeros(len(origins))
        volatility, in_season, level = np.zeros((3, len(origins), horizon), np.float32)
        for part in batches(len(origins), 100_000 // length):
            x, seen = panel.history(origins[part], length), panel.seen(origins[part], length)
            pairs, steps = seen[:, season:] & seen[:, :-season], seen[:, 1:] & seen[:, :-1]
            change = _changes(x, season, pairs)
            step = ratio(_changes(x, 1, steps).sum(axis=1), steps.sum(axis=1))
            step = np.where(np.isnan(step), np.ptp(x, axis=1) + np.abs(x[:, -1]) / 4, step)  # no change seen yet
            # A little of the step-to-step change keeps the scale above 0 for a series that repeats exactly.
            usual[part] = (change.sum(axis=1) + step) / (pairs.sum(axis=1) + 1) + 0.05 * step
            base = np.where(usual[part] > 0, usual[part], 1)[:, None]
            # Each mean below includes one made-up value of 1, so that a few observed changes do not decide alone.
            lately = change[:, -recent:].sum(axis=1, keepdims=True) / base + 1
            volatility[part] = np.log(lately / (pairs[:, -recent:].sum(axis=1, keepdims=True) + 1) + 0.1)
            if season > 1:
                by_phase = change.reshape(len(x), -1, season).sum(axis=1) / base + 1
                by_phase /= pairs.reshape(len(x), -1, season).sum(axis=1) + 1
                in_season[part] = np.log(by_phase + 0.02)[:, np.arange(horizon) % season]
            low = x.min(axis=1, keepdims=True)
            height = np.sum(x - low, axis=1, keepdims=True, where=seen) / np.maximum(seen.sum(axis=1, keepdims=True), 1)
            level[part] = np.log(
                np.clip((forecast.point[part] - low) / np.where(height > 0, height, base), 0, 20) + 0.15
            )
        logs = {"recent volatility": volatility, "time of season": in_season, "forecast level": level}
        if forecast.quantiles is not None:
            dispersion = forecast.dispersion / np.where(usual > 0, usual, 1)[:, None]
            logs["model dispersion"] = np.log(np.clip(dispersion, 1e-3, 1e3)).astype(np.float32)
        return ScaleFeatures(usual, logs)

    def scale(self, powers: dict[str, float]) -> np.ndarray:
        """Origins x steps, in the series' units."""
        total = sum(np.float32(powers[name]) * log for name, log in self.logs.items() if name in powers)
        return np.asarray(self.usual_change[:, None] * np.exp(total))

    def fit_powers(self, errors: np.ndarray, windows: float) -> dict[str, float]:
        """By maximum likelihood, for Laplace errors with a size of their own at each step. The fewer independent
        `windows` there are, the more the powers shrink to their prior."""
        names = list(self.logs)
        prior, least = np.array([(PRIOR_POWERS[name], LEAST_POWERS.get(name, 0)) for name in names]).T
        rows = np.flatnonzero(self.usual_change > 0)[:: max(1, errors.size // 200_000)]
        size = np.abs(errors[rows]) / self.usual_change[rows, None]
        seen, size, powers = ~np.isnan(size), np.nan_to_num(size), prior
        if size.any():
            size = np.minimum(size, np.quantile(size[size > 0], 0.995))
            number, shrinkage = np.maximum(seen.sum(axis=0), 1), 4 / windows
            logs = np.array([self.logs[name][rows] for name in names], float)
            logs = (logs - (logs * seen).sum(axis=1, keepdims=True) / number) * seen
            flat = logs.reshape(len(names), -1)
            curvature = flat @ flat.T / seen.sum() + (shrinkage + 1e-3) * np.eye(len(names))
            for _ in range(8):  # damped Newton steps
                scaled = size * np.exp(-np.tensordot(powers, logs, 1))
                scaled /= scaled.sum(axis=0) / number + 1e-300
                slope = -flat @ scaled.ravel() / seen.sum() + shrinkage * (powers - prior)
                powers = np.clip(powers - 0.7 * np.linalg.solve(curvature, slope), least, MAX_POWER)
        return dict(zip(names, powers.tolist(), strict=True))
