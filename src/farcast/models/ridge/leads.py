"""Past covariates, known only up to the origin: a second ridge from their lags to the autoregression's residuals."""

from dataclasses import dataclass

import numpy as np

from farcast.data.panel import Origins, Panel
from farcast.data.series_table import SeriesTable
from farcast.models.encoder import Encoder
from farcast.models.ridge.lags import Lags
from farcast.persistence.components import saved_as

LAGS = 48
ORIGINS = 6000
PENALTIES = (1e-4, 1e-2, 1e-1, 1.0, 10.0)


@saved_as("ridge.leads", "encoder length weights")
@dataclass(frozen=True, eq=False)
class Leads:
    encoder: Encoder
    length: int
    weights: np.ndarray  # (the series' own lags, then each column's) x steps

    def __call__(self, panel: Panel, origins: Origins, scale: np.ndarray) -> np.ndarray:
        return self.inputs(panel, origins, scale) @ self.weights * scale[:, None]

    def inputs(self, panel: Panel, origins: Origins, scale: np.ndarray) -> np.ndarray:
        """The series' own lags come too, so that what they already say about a covariate is not counted twice."""
        rows = panel.rows_before(origins, self.length)
        own = (panel.values[rows] - panel.values[rows[:, -1:]]) / np.where(scale > 0, scale, 1)[:, None]
        return np.c_[own, self.encoder(panel.past[rows]).swapaxes(1, 2).reshape(len(rows), -1)]


def fit_leads(panel: Panel, lags: Lags, series: SeriesTable, horizon: int) -> Leads | None:
    """Each step keeps the penalty that does best on the latest quarter of the origins, if any gains there."""
    encoder = Encoder.of(panel, "past")
    first = np.minimum(lags.lookback, panel.ends // 4) + 1
    origins = Origins.sample(np.arange(len(panel)), first, np.maximum(panel.ends - first, 0), ORIGINS)
    if not len(encoder) or len(origins) < 20:
        return None
    length = int(np.clip(min(len(origins) // 8, 600) // (len(encoder) + 1), 1, LAGS))
    scale = lags.scale(panel, series, origins)
    residuals = panel.actuals(origins, horizon) - lags(panel, series, origins, horizon)
    residuals = residuals / np.where(scale > 0, scale, 1)[:, None]
    x, y = Leads(encoder, length, np.zeros(0)).inputs(panel, origins, scale), np.nan_to_num(residuals)
    late = origins.position > 0.75 * panel.ends[origins.series]

    def solve(rows: np.ndarray | slice, penalty: float) -> np.ndarray:
        return np.linalg.solve(x[rows].T @ x[rows] + penalty * len(x) * np.eye(x.shape[1]), x[rows].T @ y[rows])

    errors = [np.nansum((residuals[late] - x[late] @ solve(~late, penalty)) ** 2, axis=0) for penalty in PENALTIES]
    best = np.argmin([0.98 * np.sum(y[late] ** 2, axis=0), *errors], axis=0) - 1
    if (best < 0).all():
        return None
    weights = np.sum([solve(slice(None), p) * (best == place) for place, p in enumerate(PENALTIES)], axis=0)
    return Leads(encoder, length, weights)
