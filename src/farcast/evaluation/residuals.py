"""The rows that cross-validation holds out, and a model's out-of-fold residuals on them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from farcast.data.panel import Origins, Panel, scattered
from farcast.distribution.forecast import Forecast
from farcast.evaluation import metrics
from farcast.evaluation.splits import Fold, clock_ends, make_folds, most_origins, shard_fold, shared_cutoffs

BRIEF_ORIGINS = 32


@dataclass(frozen=True, eq=False)
class Holdout:
    """A panel with its folds. What every model is compared with is worked out here, once. Arrays run over the origins
    of all the folds in turn."""

    panel: Panel
    horizon: int
    folds: Sequence[Fold] = ()
    cutoffs: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))  # shared: steps before the data's end

    @staticmethod
    def of(panel: Panel, horizon: int, origins: int | None = None) -> "Holdout":
        origins = origins or most_origins(horizon)
        cutoffs = shared_cutoffs(panel, horizon, origins // 4)
        return Holdout(panel, horizon, make_folds(panel, horizon, cutoffs, origins), cutoffs)

    @staticmethod
    def brief(panel: Panel, horizon: int) -> "Holdout":
        """A few origins of each series: enough to report on a model and to monitor it, but not to calibrate it."""
        cutoffs = shared_cutoffs(panel, horizon, BRIEF_ORIGINS)
        return Holdout(panel, horizon, [shard_fold(panel, horizon, cutoffs, panel.last)], cutoffs)

    def at(self, cutoffs: np.ndarray) -> "Holdout":
        """With about half as many origins, and these as the shared cutoffs."""
        folds = make_folds(self.panel, self.horizon, cutoffs, len(self.origins) // 2)
        return Holdout(self.panel, self.horizon, folds, cutoffs)

    @cached_property
    def origins(self) -> Origins:
        return Origins.join([fold.origins for fold in self.folds])

    @cached_property
    def actual(self) -> np.ndarray:
        return self.panel.actuals(self.origins, self.horizon)

    @cached_property
    def seasonal_naive(self) -> np.ndarray:
        return metrics.seasonal_naive(self.panel, self.origins, self.horizon, self.panel.season)

    @cached_property
    def mase_scale(self) -> np.ndarray:
        return metrics.mase_scale(self.panel, self.origins)[:, None]

    def scaled_errors(self, point: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Actual less forecast, on MASE's scale."""
        return metrics.ratio(self.actual[rows] - point, self.mase_scale[rows])


@dataclass(frozen=True, eq=False)
class Residuals:
    """Out-of-fold forecasts beside what happened, as origins x steps."""

    holdout: Holdout
    rows: np.ndarray  # of the holdout's origins: those that the model forecast
    forecast: Forecast

    @staticmethod
    def of(holdout: Holdout, forecast: Forecast) -> "Residuals":
        """A costly model forecasts only some of the origins, and gives NaN for the rest."""
        rows = np.flatnonzero(np.isfinite(forecast.point).all(axis=1))
        return Residuals(holdout, rows, forecast[rows])

    @property
    def panel(self) -> Panel:
        return self.holdout.panel

    @property
    def horizon(self) -> int:
        return self.holdout.horizon

    @cached_property
    def origins(self) -> Origins:
        return self.holdout.origins[self.rows]

    @cached_property
    def fold(self) -> np.ndarray:
        sizes = [len(fold.origins) for fold in self.holdout.folds]
        return np.repeat(np.arange(len(sizes)), sizes)[self.rows]

    @cached_property
    def actual(self) -> np.ndarray:
        """NaN where nothing was observed: a filled value is never scored."""
        return self.holdout.actual[self.rows]

    @cached_property
    def errors(self) -> np.ndarray:
        return np.asarray(self.actual - self.forecast.point)

    def cutoff_places(self, last: int) -> tuple[np.ndarray, np.ndarray]:
        """The origins that lie at a shared cutoff, and the place of each one's cutoff."""
        back = clock_ends(self.panel, last)[self.origins.series] - self.origins.position
        row, cutoff = np.nonzero(back[:, None] == self.holdout.cutoffs)
        return row, cutoff

    def by_cutoff(self, values: np.ndarray, last: int) -> np.ndarray:
        """Values by origin and step as series x shared cutoffs x steps, with NaN where there is no forecast."""
        row, cutoff = self.cutoff_places(last)
        found = np.full((len(self.panel), len(self.holdout.cutoffs), self.horizon), np.nan, values.dtype)
        found[self.origins.series[row], cutoff] = values[row]
        return found

    def thinned(self, cells: int, last: int) -> "Residuals":
        """The origins at the shared cutoffs, and others up to about this many origins x steps."""
        keep = scattered(np.arange(len(self.rows))) * self.errors.size < cells
        keep[self.cutoff_places(last)[0]] = True
        return self if keep.all() else Residuals(self.holdout, self.rows[keep], self.forecast[keep])

    def mase(self) -> tuple[np.ndarray, np.ndarray]:
        """The model's MASE and seasonal naive's: as 2 x steps, and as series x 2."""
        both = np.array([self.forecast.point, self.holdout.seasonal_naive[self.rows]])
        errors, series = np.abs(self.holdout.scaled_errors(both, self.rows)), self.origins.series
        sums = np.array([np.bincount(series, part, len(self.panel)) for part in np.nansum(errors, axis=2)])
        counts = np.bincount(series, np.sum(~np.isnan(errors[0]), axis=1), len(self.panel))
        return metrics.mean(errors, axis=1), metrics.ratio(sums, counts).T.astype(np.float32)


def skill(mase_by_step: np.ndarray) -> float:
    """The share by which the model's errors were smaller than seasonal naive's."""
    return float(1 - metrics.ratio(*metrics.mean(mase_by_step, axis=1)))
