"""Calibration: from any model's forecast to quantiles that hold, by split conformal prediction on its residuals.

A quantile is

    point forecast + scale * shape(score)

- The scale is the mean absolute error to expect. It is the product of three factors: one from what was known at the
  origin (`scale.py`), one for the step, and one for the series.
- The shape is the quantile transform from a normal distribution to the model's own, if the model gave quantiles.
  Otherwise it changes nothing.
- A score is an out-of-fold residual with the two above undone. The scores' quantiles are pooled over series, by step.
  A series with many residuals, and forecasts that the risk model rejects, get multipliers of their own on those.

The mean is the point forecast plus a fitted number of scales. Evidence is counted in independent windows: origins that
lie far enough apart for their forecasts not to overlap. `conformal.py` has the estimators.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from farcast.data.panel import Origins, Panel, scattered
from farcast.data.series_table import Columns, SeriesTable
from farcast.distribution import conformal
from farcast.distribution.conformal import LEVELS, normal_width
from farcast.distribution.forecast import Forecast, Probabilities, piecewise_linear
from farcast.distribution.recalibration import stretched
from farcast.distribution.scale import ScaleFeatures
from farcast.evaluation.metrics import mean, ratio
from farcast.evaluation.residuals import Residuals
from farcast.evaluation.splits import independent_windows, middle_windows
from farcast.persistence.components import saved_as

MODEL_SHAPE = 0.75  # the weight of a model's own shape. The rest is normal, so that no side can have zero width.
OWN_WINDOWS = 30  # the independent windows that earn a series its own multipliers
CHECKED_LEVELS = (50.0, 80.0, 90.0, 95.0)  # in percent: the intervals whose coverage reports show
DESCRIBED_CELLS = 100_000  # origins x steps that are enough, if the model's own quantiles are given out
NORMAL_SIZE = np.sqrt(2 / np.pi)  # a standard normal's mean absolute value; a score's is 1


@saved_as("calibration", "powers step_sizes shape_weight median widths multiples by_risk mean_shift coverage applied")
@dataclass(frozen=True, eq=False)
class Calibration:
    """What all series share. The series table holds each one's `scale_factor`, `multiples_row` and `mean_shift`."""

    powers: dict[str, float]  # the exponent of each scale feature
    step_sizes: np.ndarray  # the scale's factor for each step
    shape_weight: float  # MODEL_SHAPE, or 0 if the model gives no quantiles
    median: np.ndarray  # the median score at each step: 0, unless the point forecast is a mean
    widths: np.ndarray  # 2 x LEVELS x steps: from that median down to each interval's lower end, and up to its upper
    multiples: np.ndarray  # rows x LEVELS: multipliers of the widths. Row 0, for most series, is all ones.
    by_risk: np.ndarray  # 2 x LEVELS: further multipliers, for accepted and for rejected forecasts
    mean_shift: float  # for a new series
    coverage: np.ndarray  # at CHECKED_LEVELS: in the last fold, of quantiles from the earlier folds
    applied: bool  # otherwise the model's own mean and quantiles are given out, and the rest only describes its errors

    def apply(
        self,
        panel: Panel,
        origins: Origins,
        forecast: Forecast,
        series: SeriesTable,
        probabilities: Probabilities,
        rejected: np.ndarray | None = None,
    ) -> Forecast:
        """The model's forecast with its mean, and with calibrated quantiles at these rising probabilities."""
        if not self.applied:
            if rejected is not None:
                levels = np.abs(2 * np.array(forecast.probabilities) - 1)
                stretch = np.array([np.interp(levels, LEVELS, multiples) for multiples in self.by_risk])
                forecast = stretched(forecast, stretch[rejected.astype(int)].T[..., None])
            return forecast.at(probabilities)
        # After a gap, a step is further from the last value than its number says.
        distance = np.arange(len(self.step_sizes)) + panel.steps_unobserved(origins)[:, None]
        scale = ScaleFeatures.of(panel, origins, forecast).scale(self.powers)
        scale *= np.maximum(self.step_sizes, self.step_sizes.take(distance, mode="clip"))
        scale *= series.lookup(panel, "scale_factor", 1.0)[origins.series, None]
        scores = self.scores(probabilities, series.lookup(panel, "multiples_row", 0)[origins.series], rejected)
        quantiles = forecast.point + scale * _shaped(scores, forecast, self.shape_weight)
        shift = series.lookup(panel, "mean_shift", self.mean_shift)[origins.series, None]
        return Forecast(forecast.point, probabilities, quantiles, forecast.point + scale * shift)

    def scores(self, probabilities: Probabilities, rows: np.ndarray, rejected: np.ndarray | None = None) -> np.ndarray:
        """Probabilities x origins x steps. `rows` is each origin's row of `multiples`."""
        # Origins with the same row and the same verdict have the same scores, so each such pair is worked out once.
        kinds, kind_of = np.unique(2 * rows + (0 if rejected is None else rejected), return_inverse=True)
        multiples = self.multiples[kinds // 2] * (1 if rejected is None else self.by_risk[kinds % 2])
        widths = np.maximum.accumulate(self.widths[:, None] * multiples[:, :, None], axis=2)  # so that none cross
        grid, found = normal_width(LEVELS), np.empty((len(probabilities), len(rows), len(self.median)))
        for place, z in enumerate(ndtri(probabilities)):
            next_level = int(np.clip(np.searchsorted(grid, abs(z)), 1, len(grid) - 1))
            near = slice(next_level - 1, next_level + 1)
            width = piecewise_linear(abs(z), grid[near], widths[int(z > 0), :, near].swapaxes(0, 1))
            found[place] = (self.median + np.sign(z) * width)[kind_of]
        return found

    def measure(self, residuals: Residuals) -> Columns:
        """The series table's columns for series outside the sample that this was fitted on."""
        scale = _features(residuals).scale(self.powers) * self.step_sizes
        series, number = residuals.origins.series, len(residuals.panel)
        relative, shifts = ratio(residuals.errors, scale), np.zeros(number)
        factors, _ = conformal.series_factors(relative, series, residuals.fold, _windows(residuals))
        if self.mean_shift:  # with none in the sample, as for sparse demand, the point forecast is the mean
            shifts, _ = _mean_shifts(residuals, scale * factors[series, None], self.mean_shift)
        return {"scale_factor": factors, "multiples_row": np.zeros(number, np.int32), "mean_shift": shifts}


def calibrate(
    residuals: Residuals, rejected: np.ndarray | None = None, applied: bool = True
) -> tuple[Calibration, Columns]:
    """Fit to a model's out-of-fold residuals. Also gives the series table's columns.

    `rejected` is 1 or 0 for the origins whose risk was judged out of sample, and -1 for the others.
    """
    coverage = None if applied else _own_coverage(residuals)
    if not applied and (stride := residuals.errors.size // DESCRIBED_CELLS) > 1:
        rows = np.flatnonzero(scattered(np.arange(len(residuals.rows))) * stride < 1)
        residuals = Residuals(residuals.holdout, residuals.rows[rows], residuals.forecast[rows])
        rejected = None if rejected is None else rejected[rows]
    panel, errors, forecast, series = residuals.panel, residuals.errors, residuals.forecast, residuals.origins.series
    windows, windows_by_step = _windows(residuals), _windows_by_step(residuals)

    features = _features(residuals)
    powers = features.fit_powers(errors, max(windows.sum(), 1))
    scale = features.scale(powers)
    step_sizes = conformal.step_sizes(ratio(errors, scale), windows_by_step, panel.season)
    scale *= step_sizes
    relative = ratio(errors, scale)
    factors, other_folds_factors = np.ones(len(panel)), np.ones(len(series))
    if len(np.unique(series[~np.isnan(relative).all(axis=1)])) > 1:  # a lone series is the pool
        factors, other_folds_factors = conformal.series_factors(relative, series, residuals.fold, windows)

    # A factor that had seen an origin's own error would make its score look too small.
    shape_weight = 0.0 if forecast.quantiles is None else MODEL_SHAPE
    scores = _shaped(relative / other_folds_factors[:, None], forecast, shape_weight, inverse=True)
    median, widths = conformal.pooled_widths(scores, windows_by_step, panel.sparse)

    multiples, rows = [np.ones(len(LEVELS))], np.zeros(len(panel), np.int32)
    several = np.count_nonzero(windows) > 1
    for one in np.flatnonzero(several & (windows >= OWN_WINDOWS)):
        own = _shaped(relative[series == one] / factors[one], forecast[series == one], shape_weight, inverse=True)
        rows[one] = len(multiples)
        multiples.append(conformal.width_multiples(own - median, widths, windows[one]))

    shifts, mean_shift = np.zeros(len(panel)), 0.0
    if not panel.sparse:  # there the point forecast is the mean already
        shifts, mean_shift = _mean_shifts(residuals, scale * factors[series, None])
    by_risk = _by_risk(residuals, scores - median, widths, rejected)
    coverage = _coverage(scores, residuals.fold) if coverage is None else coverage
    calibration = Calibration(
        powers, step_sizes, shape_weight, median, widths, np.array(multiples), by_risk, mean_shift, coverage, applied
    )
    return calibration, {"scale_factor": factors, "multiples_row": rows, "mean_shift": shifts}


def _features(residuals: Residuals) -> ScaleFeatures:
    return ScaleFeatures.of(residuals.panel, residuals.origins, residuals.forecast)


def _windows(residuals: Residuals) -> np.ndarray:
    return middle_windows(residuals.origins, len(residuals.panel), residuals.horizon)


def _windows_by_step(residuals: Residuals) -> np.ndarray:
    knots = np.unique(np.geomspace(1, residuals.horizon, 16).astype(int))
    at_knots = independent_windows(residuals.origins, len(residuals.panel), knots).sum(axis=0)
    windows = np.interp(np.arange(1, residuals.horizon + 1), knots, at_knots)
    return np.minimum(windows, np.sum(~np.isnan(residuals.actual), axis=0))


def _shaped(scores: np.ndarray, forecast: Forecast, weight: float, inverse: bool = False) -> np.ndarray:
    """The quantile transform from normal scores to the shape of the model's own quantiles, or its inverse."""
    if not weight or forecast.quantiles is None:
        return scores
    normal = ndtri(forecast.probabilities)[:, None, None]
    own = ratio(forecast.quantiles - forecast.quantile(0.5), forecast.dispersion) * normal_width(0.8)
    mixed = np.where(np.isnan(own), normal, weight * own + (1 - weight) * normal)
    return piecewise_linear(scores * NORMAL_SIZE, *((mixed, normal) if inverse else (normal, mixed))) / NORMAL_SIZE


def _mean_shifts(residuals: Residuals, scale: np.ndarray, pooled: float | None = None) -> tuple[np.ndarray, float]:
    panel, origins = residuals.panel, residuals.origins
    steps = min(residuals.horizon, int(panel.ends.max()))
    distinct_actuals = independent_windows(origins, len(panel), np.array([steps]))[:, 0] * steps
    return conformal.mean_shifts(residuals.errors, scale, origins.series, distinct_actuals, pooled)


def _by_risk(residuals: Residuals, scores: np.ndarray, widths: np.ndarray, rejected: np.ndarray | None) -> np.ndarray:
    """The multipliers that accepted and rejected forecasts need, relative to those for both together."""
    if rejected is None or not {0, 1} <= set(rejected):
        return np.ones((2, len(LEVELS)))

    def multiples(rows: np.ndarray) -> np.ndarray:
        windows = independent_windows(residuals.origins[rows], len(residuals.panel), np.array([residuals.horizon]))
        return conformal.width_multiples(scores[rows], widths, windows.sum())

    return np.asarray(np.array([multiples(rejected == 0), multiples(rejected == 1)]) / multiples(rejected >= 0))


def _own_coverage(residuals: Residuals) -> np.ndarray:
    return np.array([mean(residuals.forecast.covers(residuals.actual, level)) for level in CHECKED_LEVELS])


def _coverage(scores: np.ndarray, fold: np.ndarray) -> np.ndarray:
    """The share of the last fold's scores that lie within intervals from the earlier folds' scores."""
    is_last = fold == fold.max(initial=0)
    earlier, last = (np.abs(part[~np.isnan(part)]) for part in (scores[~is_last], scores[is_last]))
    if not len(earlier) or not len(last):
        return np.full(len(CHECKED_LEVELS), np.nan)
    half_widths = conformal.conformal_quantiles(earlier, np.array(CHECKED_LEVELS) / 100, np.sum(~is_last))
    return np.asarray(np.mean(last <= half_widths[:, None], axis=1))
