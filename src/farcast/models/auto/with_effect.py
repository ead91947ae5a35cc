"""The network's distribution with the effects put back."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from farcast.distribution.forecast import Forecast
from farcast.effects.effect import Effect
from farcast.models.zero_shot.network import SHARES


def with_effect(forecast: Forecast, effect: Effect, deviation: np.ndarray, counts: np.ndarray) -> Forecast:
    """`deviation` is that of a further error, from doubt in the effect. `counts` is a mask of origins."""
    found, normal = forecast.map(effect.put_on), ndtri(forecast.probabilities)[:, None, None]
    assert found.quantiles is not None and found.mean is not None
    quantiles, point = found.quantiles, found.point
    if (raised := counts[:, None] & (effect.factor > 1) & (forecast.quantile(0.1) <= 0)).any():
        share = 1 - 1 / effect.factor[raised]
        quantiles[:, raised] += share * (_of_counts(forecast, effect, raised) - quantiles[:, raised])
        point = np.where(
            point == found.mean, point, found.quantile(0.5)
        )  # the mean of sparse demand, or else the median
    if deviation.any():
        median = found.quantile(0.5)
        quantiles = median + np.sign(normal) * np.hypot(quantiles - median, normal * deviation)
    return replace(found, point=point, quantiles=quantiles)


def _of_counts(forecast: Forecast, effect: Effect, cells: np.ndarray) -> np.ndarray:
    """Ten times the rate of a rare sale is several sales on most days, and not ten on a few. So Poisson's part of the
    variance grows with the factor, and only the rest with its square. Gives a gamma's quantiles, by Wilson and Hilferty."""
    assert forecast.quantiles is not None and forecast.mean is not None
    mean, factor = np.maximum(forecast.mean[cells], 1e-9), effect.factor[cells]
    variance = SHARES @ (forecast.quantiles[:, cells] - mean) ** 2
    skew = np.minimum((1 / factor + np.maximum(variance / mean - 1, 0)) / mean / 9, 1)
    normal = ndtri(forecast.probabilities)[:, None]
    return np.asarray(factor * mean * np.maximum(1 - skew + normal * np.sqrt(skew), 0) ** 3 + effect.offset[cells])
