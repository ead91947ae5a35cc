"""Rejection for a fitted pipeline: the risk threshold, whether the score beats chance, and what it promises."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from farcast.data.series_table import Columns
from farcast.evaluation import metrics
from farcast.evaluation.residuals import Residuals
from farcast.evaluation.splits import non_overlapping
from farcast.models.base import FitContext
from farcast.persistence.components import saved_as
from farcast.risk.error_bound import CONFIDENCE, widest_threshold
from farcast.risk.examples import Examples
from farcast.risk.fitting import HoldoutCorrelation, RiskModel, fit_and_test, unfitted_model
from farcast.risk.metrics import as_rank, risk_coverage, score_quantiles
from farcast.risk.options import RiskOptions
from farcast.runtime import stage

HELD_OUT_FOR_BOUND = 0.6  # a bound on the error needs more windows than a quantile does


@saved_as("risk.selector", "model quantiles threshold correlation typical curve notes")
@dataclass(frozen=True, eq=False)
class Selector:
    """The selection function of selective forecasting: it accepts or rejects each forecast."""

    model: RiskModel
    quantiles: np.ndarray  # of the held-out scores
    threshold: float  # on the score
    correlation: HoldoutCorrelation
    typical: np.ndarray  # each feature's mean, to say what is unusual about a window
    curve: pd.DataFrame | None  # risk against coverage, on the held-out windows
    notes: tuple[str, ...]

    def judge(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each forecast's risk, and whether it is rejected, from the risk model's features of it."""
        scores = self.model(features)
        return as_rank(scores, self.quantiles), scores > self.threshold

    def measure(self, residuals: Residuals) -> Columns:
        """The series table's columns, for series that it was not fitted on."""
        panel, examples = residuals.panel, Examples.of(residuals)
        return self.model.measure(panel, examples) | {"past_errors": examples.past_errors(panel.latest)}


@stage("fitting the risk model")
def fit_selector(residuals: Residuals, options: RiskOptions, ctx: FitContext) -> tuple[Selector, np.ndarray, Columns]:
    """Also gives, for each residual's origin, 1 if it was held out and rejected, 0 if held out and accepted, else -1;
    and the series table's columns.

    With a bound, the model that was tested is the model that is kept: a refit would void it.
    """
    panel, examples = residuals.panel, Examples.of(residuals)
    start, share = unfitted_model(panel, examples.horizon, options), options.max_error and HELD_OUT_FOR_BOUND
    tested = fit_and_test(start, panel, examples, ctx, share)
    model, correlation, held = tested.model, tested.correlation, examples[tested.held]
    scores = model(tested.features[tested.held])
    if options.max_error is None:
        rejects = correlation.useful and options.reject
        threshold = float(np.quantile(scores, 1 - (options.reject or 0))) if rejects else np.inf
        notes = [str(correlation) if correlation.useful else f"{correlation}, so nothing is rejected"]
    else:
        tried = score_quantiles(model(tested.features[~tested.held]))[4:-1:4]
        tried = tried if correlation.useful else tried[:0]
        threshold, promise = _threshold_for_bound(residuals, held, scores, tried, options.max_error)
        notes = [str(correlation), promise]
    groups = np.full(len(residuals.origins), -1)
    groups[held.rows] = scores > threshold
    curve = risk_coverage(held.errors, {"risk": tested.scores}) if len(scores) else None
    typical = metrics.mean(tested.features[tested.held], axis=0)
    selector = Selector(model, score_quantiles(scores), threshold, correlation, typical, curve, tuple(notes))
    return selector, groups, tested.columns | {"past_errors": examples.past_errors(panel.latest)}


def _threshold_for_bound(
    residuals: Residuals, held: Examples, scores: np.ndarray, tried: np.ndarray, max_error: float
) -> tuple[float, str]:
    """The widest of the `tried` thresholds, or none at all, that keeps the bound; and what it promises."""
    independent = non_overlapping(held.origins, held.horizon)
    actual, forecast = (part[held.rows[independent]] for part in (residuals.actual, residuals.forecast.point))
    errors = metrics.mean(np.where(np.isnan(actual), np.nan, np.nan_to_num(metrics.smape(actual, forecast))), axis=1)
    found = widest_threshold(scores[independent], errors, np.r_[tried, np.inf], max_error)
    promise = f"a mean sMAPE of at most {max_error:g} with {CONFIDENCE:.0%} confidence"
    if found is None:
        return -np.inf, f"no coverage gives {promise}, so every forecast is marked rejected"
    proviso = "if later windows are like the held-out ones and independent"
    return found, f"accepting about {np.mean(scores <= found):.0%} of forecasts gives {promise}, {proviso}"
