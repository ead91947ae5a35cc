"""Calibration: from any model's forecast to quantiles that hold, by split conformal prediction on its residuals.

A quantile is

    point forecast + scale * shape(score)

- The scale is the size of error to expect. It is the product of three parts: one from what was known at the origin
  (`scale.py`), one for the step, and one for the series.
- The shape bends a score as the model's own quantiles are bent, if it gave any. Otherwise it changes nothing.
- The score is a quantile of the out-of-fold residuals, after the two above have been undone. It is pooled over series,
  by step. A series with many residuals, and forecasts that the risk model rejects, get a multiple of their own.

The mean is the point forecast plus a fitted number of scales. `conformal.py` has the estimators.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from farcast.data.panel import Origins, Panel
from farcast.data.series_table import Columns, SeriesTable
from farcast.distribution import conformal
from farcast.distribution.conformal import LEVELS, normal_width
from farcast.distribution.forecast import Forecast, Probabilities, piecewise_linear
from farcast.distribution.scale import ScaleFeatures
from farcast.evaluation.metrics import ratio
from farcast.evaluation.residuals import Residuals
from farcast.evaluation.splits import independent_windows
from farcast.persistence.components import saved_as

MODEL_SHAPE = 0.75  # the weight of a model's own shape. The rest is normal, so that no side can have zero width.
OWN_WINDOWS = 30  # the independent windows that earn a series its own multiples
CHECKED_LEVELS = (50.0, 80.0, 90.0, 95.0)
NORMAL_SIZE = np.sqrt(2 / np.pi)  # the mean size of a standard normal; that of a score is 1


@saved_as("calibration", "powers step_sizes shape_weight median widths multiples by_risk mean_shift coverage")
@dataclass(frozen=True, eq=False)
class Calibration:
    """What all series share. The series table holds each one's `scale_factor`, `multiples_row` and `mean_shift`."""

    powers: dict[str, float]  # of the scale features
    step_sizes: np.ndarray
    shape_weight: float
    median: np.ndarray  # the median score at each step: 0, unless the point forecast is a mean
    widths: np.ndarray  # below and above the median x LEVELS x steps
    multiples: np.ndarray  # of the widths: rows x LEVELS. Row 0, for most series, is all ones.
    by_risk: np.ndarray  # more multiples: accepted and rejected forecasts x LEVELS
    mean_shift: float  # for a new series
    coverage: np.ndarray  # at CHECKED_LEVELS: in the last fold, of quantiles from the earlier folds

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
        # After a gap, a step is further from the last value than its number says.
        distance = np.arange(len(self.step_sizes)) + panel.steps_unobserved(origins)[:, None]
        scale = ScaleFeatures.of(panel, origins, forecast).scale(self.powers)
        scale *= np.maximum(self.step_sizes, self.step_sizes.take(distance, mode="clip"))
        scale *= series.lookup(panel, "scale_factor", 1.0)[origins.series, None]
        scores = self.scores(probabilities, series.lookup(panel, "multiples_row", 0)[origins.series], rejected)
        quantiles = forecast.point + scale * _shaped(scores, forecast, self.shape_weight)
        mean = forecast.point + scale * series.lookup(panel, "mean_shift", self.mean_shift)[origins.series, None]
        return Forecast(forecast.point, probabilities, quantiles, mean)

    def scores(self, probabilities: Probabilities, rows: np.ndarray, rejected: np.ndarray | None = None) -> np.ndarray:
        """Probabilities x origins x steps. `rows` is each origin's row of `multiples`."""
        kinds, kind_of = np.unique(2 * rows + (0 if rejected is None else rejected), return_inverse=True)
        multiples = self.multiples[kinds // 2] * (1 if rejected is None else self.by_risk[kinds % 2])
        widths = np.maximum.accumulate(self.widths[:, None] * multiples[:, :, None], axis=2)  # so that none cross
        grid, found = normal_width(LEVELS), np.empty((len(probabilities), len(rows), len(self.median)))
        for place, z in enumerate(ndtri(probabilities)):
            above = int(np.clip(np.searchsorted(grid, abs(z)), 1, len(grid) - 1))
            near = slice(above - 1, above + 1)
            width = piecewise_linear(abs(z), grid[near], widths[int(z > 0), :, near].swapaxes(0, 1))
            found[place] = (self.median + np.sign(z) * width)[kind_of]
        return found

    def measure(self, residuals: Residuals) -> Columns:
        """The series table's columns for series outside the sample that this was fitted on."""
        scale = _features(residuals).scale(self.powers) * self.step_sizes
        series, number = residuals.origins.series, len(residuals.panel)
        factors = conformal.series_factors(ratio(residuals.errors, scale), series, residuals.fold, _windows(residuals))[
            0
        ]
        shifts = _mean_shifts(residuals, scale * factors[series, None], self.mean_shift, not self.mean_shift)[0]
        return {"scale_factor": factors, "multiples_row": np.zeros(number, np.int32), "mean_shift": shifts}


def calibrate(residuals: Residuals, rejected: np.ndarray | None = None) -> tuple[Calibration, Columns]:
    """Fit to a model's out-of-fold residuals. Also gives the series table's columns.

    `rejected` is 1 or 0 for the origins whose risk was judged out of sample, and -1 for the others.
    """
    panel, errors, forecast, series = residuals.panel, residuals.errors, residuals.forecast, residuals.origins.series
    windows, windows_by_step = _windows(residuals), _windows_by_step(residuals)

    features = _features(residuals)
    powers = features.fit_powers(errors, max(windows.sum(), 1))
    scale = features.scale(powers)
    step_sizes = conformal.step_sizes(ratio(errors, scale), windows_by_step, panel.season)
    scale *= step_sizes
    relative = ratio(errors, scale)
    factors, out_of_fold = np.ones(len(panel)), np.ones(len(series))
    if len(np.unique(series[~np.isnan(relative).all(axis=1)])) > 1:  # a lone series is the pool
        factors, out_of_fold = conformal.series_factors(relative, series, residuals.fold, windows)

    # A factor that had seen an origin's own error would make its score look too small.
    shape_weight = 0.0 if forecast.quantiles is None else MODEL_SHAPE
    scores = _shaped(relative / out_of_fold[:, None], forecast, shape_weight, inverse=True)
    median, widths = conformal.pooled_widths(scores, windows_by_step, panel.sparse)

    multiples, rows = [np.ones(len(LEVELS))], np.zeros(len(panel), np.int32)
    for one in np.flatnonzero(windows >= OWN_WINDOWS) if np.count_nonzero(windows) > 1 else ():
        own = _shaped(relative[series == one] / factors[one], forecast[series == one], shape_weight, inverse=True)
        rows[one] = len(multiples)
        multiples.append(conformal.width_multiples(own - median, widths, windows[one]))

    shifts, mean_shift = _mean_shifts(residuals, scale * factors[series, None], None, panel.sparse)
    calibration = Calibration(
        powers, step_sizes, shape_weight, median, widths, np.array(multiples),
        _by_risk(residuals, scores - median, widths, rejected), mean_shift, _coverage(scores, residuals.fold),
    )  # fmt: skip
    return calibration, {"scale_factor": factors, "multiples_row": rows, "mean_shift": shifts}


def _features(residuals: Residuals) -> ScaleFeatures:
    return ScaleFeatures.of(residuals.panel, residuals.origins, residuals.forecast)


def _windows(residuals: Residuals) -> np.ndarray:
    """Each series' independent windows, at the middle step."""
    return independent_windows(residuals.origins, len(residuals.panel), np.array([residuals.horizon // 2 + 1]))[:, 0]


def _windows_by_step(residuals: Residuals) -> np.ndarray:
    knots = np.unique(np.geomspace(1, residuals.horizon, 16).astype(int))
    at_knots = independent_windows(residuals.origins, len(residuals.panel), knots).sum(axis=0)
    windows = np.interp(np.arange(1, residuals.horizon + 1), knots, at_knots)
    return np.minimum(windows, np.sum(~np.isnan(residuals.actual), axis=0))


def _shaped(scores: np.ndarray, forecast: Forecast, weight: float, inverse: bool = False) -> np.ndarray:
    """Scores bent by the shape of the model's own quantiles, or with `inverse` straightened again."""
    if not weight or forecast.quantiles is None:
        return scores
    normal = ndtri(forecast.probabilities)[:, None, None]
    own = ratio(forecast.quantiles - forecast.quantile(0.5), forecast.dispersion) * normal_width(0.8)
    bent = np.where(np.isnan(own), normal, weight * own + (1 - weight) * normal)
    return piecewise_linear(scores * NORMAL_SIZE, *((bent, normal) if inverse else (normal, bent))) / NORMAL_SIZE


def _mean_shifts(residuals: Residuals, scale: np.ndarray, pooled: float | None, none: bool) -> tuple[np.ndarray, float]:
    """With `none`, the point forecast is the mean already."""
    panel, origins = residuals.panel, residuals.origins
    if none:
        return np.zeros(len(panel)), 0.0
    steps = min(residuals.horizon, int(panel.ends.max()))
    values = independent_windows(origins, len(panel), np.array([steps]))[:, 0] * steps
    return conformal.mean_shifts(residuals.errors, scale, origins.series, values, pooled)


def _by_risk(residuals: Residuals, scores: np.ndarray, widths: np.ndarray, rejected: np.ndarray | None) -> np.ndarray:
    if rejected is None or not {0, 1} <= set(rejected):
        return np.ones((2, len(LEVELS)))

    def multiples(rows: np.ndarray) -> np.ndarray:
        windows = independent_windows(residuals.origins[rows], len(residuals.panel), np.array([residuals.horizon]))
        return conformal.width_multiples(scores[rows], widths, windows.sum())

    return np.asarray(np.array([multiples(rejected == 0), multiples(rejected == 1)]) / multiples(rejected >= 0))


def _coverage(scores: np.ndarray, fold: np.ndarray) -> np.ndarray:
    is_last = fold == fold.max(initial=0)
    earlier, last = (np.abs(part[~np.isnan(part)]) for part in (scores[~is_last], scores[is_last]))
    if not len(earlier) or not len(last):
        return np.full(len(CHECKED_LEVELS), np.nan)
    reach = conformal.conformal_quantiles(earlier, np.array(CHECKED_LEVELS) / 100, np.sum(~is_last))
    return np.asarray(np.mean(last <= reach[:, None], axis=1))
