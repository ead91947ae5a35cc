"""The forecasts of cross-validation as they would have been given out: calibrated, and within their bounds."""

from dataclasses import dataclass

import numpy as np

from farcast.data.series_table import SeriesTable
from farcast.distribution.bounds import Bounds, clipped
from farcast.distribution.calibration import Calibration
from farcast.distribution.dependence import PROBABILITIES
from farcast.distribution.forecast import Forecast
from farcast.evaluation.residuals import Residuals


@dataclass(frozen=True, eq=False)
class OutOfFold:
    residuals: Residuals
    forecast: Forecast  # with its mean
    floor: np.ndarray
    cap: np.ndarray

    @staticmethod
    def of(residuals: Residuals, calibration: Calibration, bounds: Bounds, series: SeriesTable) -> "OutOfFold":
        panel, origins, shape = residuals.panel, residuals.origins, residuals.actual.shape
        floor, cap = (np.broadcast_to(limit, shape) for limit in bounds.limits(panel, origins, shape[1], series))
        forecast = Forecast(np.zeros(shape), PROBABILITIES, np.zeros((len(PROBABILITIES), *shape)), np.zeros(shape))
        if len(origins):
            forecast = calibration.apply(panel, origins, residuals.forecast, series, PROBABILITIES)
        return OutOfFold(residuals, clipped(forecast, floor, cap), floor, cap)

    def at_cutoffs(self, values: np.ndarray | None) -> np.ndarray:
        """Values by origin and step as series x (shared cutoffs x steps)."""
        assert values is not None
        panel = self.residuals.panel
        return self.residuals.by_cutoff(values, panel.last).reshape(len(panel), -1)
