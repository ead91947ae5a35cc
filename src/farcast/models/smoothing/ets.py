"""Exponential smoothing with a damped trend and an additive or multiplicative season (Hyndman et al., 2008)."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from farcast.data.panel import Origins, Panel
from farcast.distribution.forecast import Forecast
from farcast.models.base import DEFAULT_CONTEXT, FITTED_STATE, FitContext, FittedModel, ModelConfig, registered
from farcast.models.smoothing.window import Window, each_origin, history_length
from farcast.persistence.components import saved_as

ALPHAS = (0.05, 0.15, 0.3, 0.5, 0.75, 1.0)
TRENDS = ((0.0, 0.0), (0.0, 0.98), (0.1, 0.95), (0.35, 0.85))  # the share of alpha that moves the trend; its damping
GAMMAS = (0.0, 0.25)  # the share of what alpha leaves that moves the season


@registered
@dataclass(frozen=True)
class ETS(ModelConfig):
    """Exponential smoothing with a damped trend, and an additive or multiplicative season.

    It averages the forecasts of a grid of smoothing rates, weighted by likelihood with a penalty for each parameter. It
    has no settings, and uses no covariates.

    Example:
        >>> farcast.forecast("sales.csv", 12, model=farcast.ETS())
    """

    name = "ets"

    def fit(self, panel: Panel, horizon: int, ctx: FitContext = DEFAULT_CONTEXT) -> FittedModel:
        """Size the history window. The smoothing itself is fitted at each origin, when it is forecast."""
        return FittedETS(horizon, history_length(panel.season))


@saved_as("ets.fitted", FITTED_STATE)
@dataclass(frozen=True, eq=False)
class FittedETS(FittedModel):
    learns = False

    def predict(self, panel: Panel, origins: Origins) -> Forecast:
        return Forecast(each_origin(panel, origins, self.context, self.horizon, _ets, 512))


def smooth(
    window: Window,
    x: np.ndarray,
    start: tuple[np.ndarray, ...],
    rates: np.ndarray,
    zero: np.ndarray | None,
    horizon: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The recursions, in error-correction form. Gives minus the log-likelihood, and forecasts (rates x origins x steps).

    `rates` has rows alpha, beta, gamma and phi. `start` is the level, trend and season. With `zero`, the value of x
    that stands for 0, the season is a share of the level, and so is the noise.
    """
    alpha, beta, gamma, phi = rates[:, :, None].astype(x.dtype)
    shape = (rates.shape[1], len(x))
    level, trend = (np.broadcast_to(part[:, 0], shape).astype(x.dtype) for part in start[:2])
    season = np.broadcast_to(start[2].T[:, None], (window.season, *shape)).astype(x.dtype)
    squares, logs, slope = np.zeros(shape, x.dtype), np.zeros(shape, x.dtype), np.zeros(shape, x.dtype)
    begins = np.diff(window.begun, prepend=False).T
    for step, (value, seen) in enumerate(zip(x.T.copy(), window.seen.T.astype(x.dtype), strict=True)):
        if begins[step].any():
            slope[:, begins[step]] = trend[:, begins[step]]
        slope *= phi
        level += slope
        now = season[step % window.season]
        if zero is None:
            error = change = (value - level - now) * seen
        else:
            height, factor = np.maximum(1 - level / zero, 1e-3), np.maximum(1 + now, 1e-2)  # as shares of the mean
            miss = (value - level + zero * height * now) * seen
            change, size = miss / factor, height * factor
            error = miss / size
            logs += np.log(size) * seen
        squares += error * error
        level += alpha * change
        slope += beta * change
        now += gamma * (error if zero is None else -error * factor / zero)
    steps = np.arange(horizon)
    path = level[..., None] + slope[..., None] * np.cumsum(phi[..., None] ** (steps + 1), axis=-1)
    ahead = season[(x.shape[1] + steps) % window.season].transpose(1, 2, 0)
    neg_log_likelihood = window.seen.sum(axis=1) / 2 * np.log(squares + 1e-8) + logs
    return neg_log_likelihood, path + ahead * (1 if zero is None else path - zero[:, None])


def _ets(window: Window, horizon: int) -> np.ndarray:
    grid = [
        (alpha, alpha * share, (1 - alpha) * gamma, phi)
        for alpha, (share, phi), gamma in product(ALPHAS, TRENDS, GAMMAS if window.season > 1 else (0,))
        if alpha < 1 or not gamma
    ]
    rates = np.array(grid).T
    penalty = ((rates[1:] > 0).sum(axis=0) + (rates[3] > 0) * 0.5)[:, None]
    centre = window.x[:, -1:] + window.mean(window.x - window.x[:, -1:])
    deviation = np.sqrt(window.mean((window.x - centre) ** 2))
    scale = np.where(deviation > 0, deviation, 1)
    x, positive = (window.x - centre) / scale, window.x.min(axis=1, keepdims=True) > 0
    early = window.begun & (np.cumsum(window.begun, axis=1) <= max(2 * window.season, 10))
    phases, criteria, forecasts = np.arange(x.shape[1]) % window.season, [], []
    for relative in (False, True) if positive.any() else (False,):
        pattern, strength = window.seasonal(positive & relative)
        pattern = np.maximum(pattern * strength, -0.99) * positive if relative else pattern * strength / scale
        zero = np.where(positive, -centre / scale, -1)
        adjusted = (x + zero * pattern[:, phases]) / (1 + pattern[:, phases]) if relative else x - pattern[:, phases]
        slope, level = window.line(adjusted, early)
        trend = (slope + window.line(adjusted, window.begun)[0]) / 2
        start, zeros = (level, trend, pattern), zero[:, 0].astype(np.float32) if relative else None
        with np.errstate(all="ignore"):  # a multiplicative season can blow up near zero; such a fit gets no weight
            neg_log_likelihood, forecast = smooth(window, x.astype(np.float32), start, rates, zeros, horizon)
        valid = (positive.T & np.isfinite(neg_log_likelihood) & (np.abs(forecast).max(axis=2) < 1e3)) | (not relative)
        criteria.append(np.where(valid, neg_log_likelihood + penalty, np.inf))
        forecasts.append(np.where(valid[..., None], forecast, 0))
    criterion = np.concatenate(criteria)
    weights = np.exp((criterion.min(axis=0) - criterion) / 2)
    return np.asarray(
        centre + deviation * np.einsum("gn,gnh->nh", weights / weights.sum(axis=0), np.concatenate(forecasts))
    )
