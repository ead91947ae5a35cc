"""How a model did in cross-validation, beside seasonal naive: the part of its residuals that reports show."""

import numpy as np

from farcast.evaluation.metrics import mean, ratio
from farcast.evaluation.residuals import Residuals


def validation_mase(residuals: Residuals) -> tuple[np.ndarray, np.ndarray]:
    """The model's MASE and seasonal naive's: as 2 x steps, and as series x 2."""
    holdout, rows, series, number = residuals.holdout, residuals.rows, residuals.origins.series, len(residuals.panel)
    errors = np.abs(holdout.scaled_errors(np.array([residuals.forecast.point, holdout.seasonal_naive[rows]]), rows))
    sums = np.array([np.bincount(series, part, number) for part in np.nansum(errors, axis=2)])
    counts = np.bincount(series, np.sum(~np.isnan(errors[0]), axis=1), number)
    return mean(errors, axis=1), ratio(sums, counts).T.astype(np.float32)


def skill(mase_by_step: np.ndarray) -> float:
    """The share by which the model's errors were smaller than seasonal naive's."""
    return float(1 - ratio(*mean(mase_by_step, axis=1)))
