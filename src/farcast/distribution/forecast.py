"""A forecast is a distribution for each origin and step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

Probabilities = tuple[float, ...]
DECILES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
GRID = (0.0005, 0.005, 0.025, 0.05, *DECILES, 0.95, 0.975, 0.995, 0.9995)  # enough to draw values from
BAND = (0.1, 0.5, 0.9)  # the median and the 80% interval


def interval_ends(*levels: float) -> Probabilities:
    """The probabilities at the lower and the upper end of each central interval. A level is in percent."""
    return tuple(round(0.5 + side * level / 200, 12) for level in levels for side in (-1, 1))


def piecewise_linear(x: np.ndarray | float, knots: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Interpolate, and go on straight past the outer knots. `knots` rise along their first axis, and may be arrays."""
    found = values[0]
    for left in range(len(knots) - 1):
        share = (x - knots[left]) / (knots[left + 1] - knots[left])
        share = np.clip(share, 0 if left else -np.inf, 1 if left < len(knots) - 2 else np.inf)
        found = found + share * (values[left + 1] - values[left])
    return np.asarray(found)


@dataclass(frozen=True, eq=False)
class Forecast:
    """Forecasts from some origins, in the data's units.

    A model may give a point forecast alone. Calibration gives the mean and quantiles.

    Args:
        point: origins x steps. The median; or for sparse demand, whose median is often 0, the mean.
        probabilities: rising, such as (0.1, 0.5, 0.9).
        quantiles: probabilities x origins x steps.
        mean: origins x steps. Calibration sets it, unless the model is `calibrated`.

    Example:
        >>> Forecast(point, (0.1, 0.5, 0.9), np.array([low, point, high])).quantile(0.99)
    """

    point: np.ndarray
    probabilities: Probabilities = ()
    quantiles: np.ndarray | None = None
    mean: np.ndarray | None = None

    @staticmethod
    def join(parts: "Sequence[Forecast]", horizon: int) -> "Forecast":
        """The origins of several forecasts. Quantiles and the mean are kept if all the parts have them."""
        if len(parts) < 2:
            return parts[0] if parts else Forecast(np.zeros((0, horizon)))

        def joined(name: str) -> np.ndarray | None:
            arrays = [getattr(part, name) for part in parts]
            return None if any(array is None for array in arrays) else np.concatenate(arrays, axis=-2)

        point, quantiles = np.concatenate([part.point for part in parts]), joined("quantiles")
        return Forecast(point, () if quantiles is None else parts[0].probabilities, quantiles, joined("mean"))

    def map(self, change: Callable[[np.ndarray], np.ndarray]) -> "Forecast":
        """The same change to each array. Origins and steps are the last two axes of all of them."""
        quantiles, mean = (None if array is None else change(array) for array in (self.quantiles, self.mean))
        return Forecast(change(self.point), self.probabilities, quantiles, mean)

    def __getitem__(self, origins: slice | np.ndarray) -> "Forecast":
        return self.map(lambda array: array[..., origins, :])

    def steps(self, steps: slice) -> "Forecast":
        return self.map(lambda array: array[..., steps].copy())

    def keeping(self, probabilities: Probabilities, mean: bool) -> "Forecast":
        """With only these of its quantiles, and its mean only if that is wanted."""
        kept = [place for place, one in enumerate(self.probabilities) if one in probabilities]
        quantiles = (
            self.quantiles if self.quantiles is None or len(kept) == len(self.quantiles) else self.quantiles[kept]
        )
        return Forecast(
            self.point, tuple(self.probabilities[at] for at in kept), quantiles, self.mean if mean else None
        )

    def with_mean_at(self, origins: np.ndarray) -> "Forecast":
        """As the point forecast of a mask of origins."""
        assert self.mean is not None
        return replace(self, point=np.where(origins[:, None], self.mean, self.point)) if origins.any() else self

    def quantile(self, probability: float) -> np.ndarray:
        """Off the grid, quantiles are linear in the normal score, so the tails beyond it are normal."""
        if self.quantiles is None:
            raise ValueError("This forecast has no quantiles.")
        if probability in self.probabilities:
            return self.quantiles[self.probabilities.index(probability)]
        return piecewise_linear(ndtri(probability), ndtri(self.probabilities), self.quantiles)

    def at(self, probabilities: Probabilities) -> "Forecast":
        """With quantiles at these rising probabilities in place of its own."""
        quantiles = np.array([self.quantile(one) for one in probabilities]).reshape(
            len(probabilities), *self.point.shape
        )
        return Forecast(self.point, probabilities, quantiles, self.mean)

    def interval(self, level: float) -> tuple[np.ndarray, np.ndarray]:
        low, high = interval_ends(level)
        return self.quantile(low), self.quantile(high)

    def covers(self, actual: np.ndarray, level: float) -> np.ndarray:
        """1 where the interval holds the actual value, 0 where not, and NaN where there is none."""
        low, high = self.interval(level)
        return np.where(np.isnan(actual + low + high), np.nan, (low <= actual) & (actual <= high))

    @property
    def variance(self) -> np.ndarray:
        """That of a normal distribution with the same 80% and 95% intervals, so that rare jumps do not set it."""
        halves = [np.diff(self.interval(level), axis=0)[0] / 2 / ndtri(0.5 + level / 200) for level in (80, 95)]
        return np.asarray(np.mean(np.square(halves), axis=0))

    @property
    def dispersion(self) -> np.ndarray:
        """Half the width of the 80% interval."""
        low, high = self.interval(80)
        return np.asarray((high - low) / 2)
