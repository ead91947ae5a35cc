"""What a risk model learns from: past forecasts, and their errors."""

from dataclasses import dataclass

import numpy as np

from farcast.data.panel import Origins, Panel
from farcast.data.series_table import SeriesTable
from farcast.distribution.forecast import Forecast
from farcast.evaluation.metrics import ratio
from farcast.evaluation.residuals import Residuals
from farcast.risk.metrics import window_error


@dataclass(frozen=True, eq=False)
class Examples:
    """The cross-validation windows that can be scored, by series and then by origin."""

    rows: np.ndarray  # of the residuals
    origins: Origins
    errors: np.ndarray
    forecast: Forecast

    def __getitem__(self, which: np.ndarray) -> "Examples":
        return Examples(self.rows[which], self.origins[which], self.errors[which], self.forecast[which])

    @property
    def horizon(self) -> int:
        return self.forecast.point.shape[1]

    @staticmethod
    def of(residuals: Residuals) -> "Examples":
        panel, origins, horizon = residuals.panel, residuals.origins, residuals.horizon
        errors = window_error(panel, origins, residuals.actual, residuals.forecast.point)
        # A window cut short by the end of the data has only its easier steps, so it would look safe.
        rows = np.flatnonzero(~np.isnan(errors) & (origins.position + horizon <= panel.ends[origins.series]))
        rows = rows[np.lexsort((origins.position[rows], origins.series[rows]))]
        return Examples(rows, origins[rows], errors[rows], residuals.forecast[rows])

    def past_errors(self, origins: Origins) -> np.ndarray:
        """Origins x 2: the mean and the typical error of the series' windows that had ended by then, or NaN."""
        span = int(max(self.origins.position.max(initial=0), origins.position.max(initial=0))) + self.horizon + 1
        ended = self.origins.series * span + self.origins.position + self.horizon
        first = np.searchsorted(ended, origins.series * span)
        stop = np.searchsorted(ended, origins.series * span + origins.position, "right")
        sums, logs = (np.r_[0, np.cumsum(part)] for part in (self.errors, np.log1p(self.errors)))
        return np.c_[
            ratio(sums[stop] - sums[first], stop - first), np.expm1(ratio(logs[stop] - logs[first], stop - first))
        ]

    def later(self, panel: Panel, share: float) -> np.ndarray:
        """The windows in the last share of their series' origins."""
        series, position = self.origins.series, self.origins.position
        first = np.full(len(panel), np.inf)
        np.minimum.at(first, series, position)
        return np.asarray(position > first[series] + (1 - share) * (panel.ends[series] - self.horizon - first[series]))


def from_validation(panel: Panel, origins: Origins, series: SeriesTable, column: str) -> np.ndarray:
    """Each origin's row of a column that its series' errors gave. NaN for a new series, and before the training end."""
    until = series.lookup(panel, "training_end", np.inf)[origins.series]
    usable = panel.starts[origins.series] + origins.position > until
    return np.where(usable[:, None], series.lookup(panel, column, np.nan)[origins.series], np.nan)
