"""The base forecasts of the validation origins, beside what happened: all that the later stages learn from."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from farcast.data.panel import Origins, Panel
from farcast.distribution.forecast import Forecast
from farcast.evaluation.metrics import ratio
from farcast.evaluation.splits import middle_windows
from farcast.models.zero_shot.network import INNER_SHARES

HEAVIEST = 2  # times the median weight, so that no series and no wild spell decides alone


@dataclass(frozen=True, eq=False)
class Validation:
    """Arrays are origins x steps, unless said."""

    panel: Panel
    origins: Origins
    network: Forecast
    unit: np.ndarray
    leans: np.ndarray  # members x origins x steps
    features: np.ndarray  # (origins x steps) x features
    actual: np.ndarray
    mase_scale: np.ndarray  # origins x 1

    def plus(self, later: "Validation") -> "Validation":
        unit, features, actual, scale = (
            np.concatenate([getattr(self, name), getattr(later, name)])
            for name in ("unit", "features", "actual", "mase_scale")
        )
        origins, network = Origins.join([self.origins, later.origins]), Forecast.join([self.network, later.network], 0)
        return Validation(
            self.panel, origins, network, unit, np.hstack([self.leans, later.leans]), features, actual, scale
        )

    def before(self, ends: np.ndarray) -> "Validation":
        """With only what was known once each series had this many rows."""
        known = self.origins.position[:, None] + np.arange(self.unit.shape[1]) < ends[self.origins.series, None]
        return replace(self, actual=np.where(known, self.actual, np.nan))

    @cached_property
    def errors(self) -> np.ndarray:
        """The network's, in units."""
        return ratio(self.actual - self.network.point, self.unit)

    def sizes(self, errors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """2 x origins x steps: how far errors from the point went below the median and above it, as multiples of what
        the network expected; and the weight of each."""
        errors = errors + ratio(self.network.point - self.network.quantile(0.5), self.unit)
        return ratio(np.maximum([-errors, errors], 0), self._expected), self.weight * self._expected

    @cached_property
    def _expected(self) -> np.ndarray:
        median, total = self.network.quantile(0.5), np.zeros((2, *self.unit.shape))
        for share, probability in zip(INNER_SHARES, self.network.probabilities, strict=True):
            total[int(probability > 0.5)] += share * np.abs(self.network.quantile(probability) - median)
        return np.nan_to_num(ratio(total, self.unit))

    @cached_property
    def weight(self) -> np.ndarray:
        """What a unit of error adds to the MASE."""
        weight = np.nan_to_num(ratio(self.unit, self.mase_scale))
        return np.minimum(weight, HEAVIEST * np.median(weight[weight > 0])) if weight.any() else np.ones(weight.shape)

    @cached_property
    def windows(self) -> float:
        """How many of the origins are independent, at the middle step."""
        return float(middle_windows(self.origins, len(self.panel), self.unit.shape[1]).sum())
