"""How the model did on its own held-out rows: the part of the error table that is kept."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from farcast.data.panel import Panel
from farcast.distribution.calibration import calibrate
from farcast.evaluation.metrics import mase_scale, mean, ratio
from farcast.evaluation.residuals import Residuals
from farcast.models.naive import FittedNaive

NOMINAL = (50.0, 80.0, 90.0, 95.0)


@dataclass(frozen=True, eq=False)
class Validation:
    by_step: np.ndarray  # MASE of the model and of seasonal naive x steps
    by_series: np.ndarray  # the same x series
    coverage: np.ndarray  # at NOMINAL: in the last fold, of intervals that were calibrated on the earlier ones

    per_series: ClassVar = {"by_series": 1}

    @property
    def skill(self) -> float:
        return float(1 - ratio(*mean(self.by_step, axis=1)))

    def adopt(self, panel: Panel, table: Residuals) -> "Validation":
        return replace(self, by_series=_scaled_errors(panel, table)[1])

    @staticmethod
    def of(panel: Panel, table: Residuals) -> "Validation":
        last, coverage = table.fold == table.fold.max(initial=0), np.full(len(NOMINAL), np.nan)
        if not last.all():
            late = table[last]
            ends = calibrate(panel, table[~last]).bounds(panel, late.origins, late.prediction, list(NOMINAL))
            hits = (
                (ends[f"lo_{level:g}"] <= late.actual) & (late.actual <= ends[f"hi_{level:g}"]) for level in NOMINAL
            )
            coverage = np.array([mean(np.where(np.isnan(late.actual), np.nan, hit)) for hit in hits])
        return Validation(*_scaled_errors(panel, table), coverage)


def _scaled_errors(panel: Panel, table: Residuals) -> tuple[np.ndarray, np.ndarray]:
    """MASE of the model and of seasonal naive, by step and by series."""
    origins = table.origins
    naive = FittedNaive(table.actual.shape[1], panel.season).predict(panel, origins).mean
    errors = ratio(np.abs(table.actual - np.array([table.prediction.mean, naive])), mase_scale(panel, origins)[:, None])
    sums = np.array([np.bincount(origins.series, part, len(panel)) for part in np.nansum(errors, axis=2)])
    counts = np.bincount(origins.series, np.sum(~np.isnan(errors[0]), axis=1), len(panel))
    return mean(errors, axis=1), ratio(sums, counts).astype(np.float32)
