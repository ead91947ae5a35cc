"""Theta (Assimakopoulos and Nikolopoulos, 2000), as simple smoothing with half the trend (Hyndman and Billah, 2003)."""

from dataclasses import dataclass

import numpy as np

from farcast.data.panel import Origins, Panel
from farcast.distribution.forecast import Forecast
from farcast.models.base import DEFAULT_CONTEXT, FITTED_STATE, FitContext, FittedModel, ModelConfig, registered
from farcast.models.smoothing.window import Window, each_origin, history_length
from farcast.persistence.components import saved_as

ALPHAS = np.array([0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0])[:, None]


@registered
@dataclass(frozen=True)
class Theta(ModelConfig):
    """The Theta method: simple exponential smoothing plus half the linear trend, on the seasonally adjusted series.

    The season is multiplicative for a positive series, and additive otherwise. It has no settings, and uses no
    covariates.

    Example:
        >>> farcast.forecast("sales.csv", 12, model=farcast.Theta())
    """

    name = "theta"

    def fit(self, panel: Panel, horizon: int, ctx: FitContext = DEFAULT_CONTEXT) -> FittedModel:
        """Size the history window. The smoothing itself is fitted at each origin, when it is forecast."""
        return FittedTheta(horizon, history_length(panel.season))


@saved_as("theta.fitted", FITTED_STATE)
@dataclass(frozen=True, eq=False)
class FittedTheta(FittedModel):
    learns = False

    def predict(self, panel: Panel, origins: Origins) -> Forecast:
        return Forecast(each_origin(panel, origins, self.context, self.horizon, _theta, 1024))


def _theta(window: Window, horizon: int) -> np.ndarray:
    positive = window.x.min(axis=1, keepdims=True) > 0
    pattern, strength = window.seasonal(positive)
    length = window.x.shape[1]
    phases = np.arange(length + horizon) % window.season
    season = np.maximum(pattern * strength, np.where(positive, -0.99, -np.inf))[:, phases]
    factor, offset = np.where(positive, 1 + season, 1), np.where(positive, 0, season)
    adjusted = (window.x - offset[:, :length]) / factor[:, :length]
    base = adjusted[:, -1:]
    x = adjusted - base

    # The level is linear in its starting value, so the best start has a closed form: smooth from 0, and
    # track the weight that the start still has in the level.
    level, start_weight = np.zeros((len(ALPHAS), len(x))), np.ones((len(ALPHAS), len(x)))
    squares, products, weight_squares = np.zeros((3, *level.shape))
    for value, seen in zip(x.T.copy(), window.seen.T.astype(float), strict=True):
        error, observed_weight = (value - level) * seen, start_weight * seen
        squares += error * error
        products += error * observed_weight
        weight_squares += observed_weight * observed_weight
        level += ALPHAS * error
        start_weight -= ALPHAS * observed_weight
    start = products / np.maximum(weight_squares, 1e-9)
    number = window.seen.sum(axis=1)
    residual_squares = np.maximum(squares - start * products, 1e-12 * squares.max(axis=0))
    neg_log_likelihood = number / 2 * np.log(residual_squares + 1e-300)
    weights = np.exp(neg_log_likelihood.min(axis=0) - neg_log_likelihood)  # each rate by its likelihood
    weights /= weights.sum(axis=0)
    lag = np.sum(weights * (1 - (1 - ALPHAS) ** number) / ALPHAS, axis=0)[:, None]
    drift = window.line(x, window.begun)[0] / 2 * (np.arange(horizon) + lag)
    flat = base + np.sum(weights * (level + start_weight * start), axis=0)[:, None] + drift
    return np.asarray(flat * factor[:, length:] + offset[:, length:])
