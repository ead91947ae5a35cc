"""Rejection for a fitted pipeline: the risk threshold, whether the score beats chance, and what it promises."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from farcast.data.panel import Origins, Panel
from farcast.data.series_table import Columns, SeriesTable
from farcast.evaluation import metrics
from farcast.evaluation.residuals import Residuals
from farcast.evaluation.splits import non_overlapping
from farcast.models.base import FitContext
from farcast.persistence.components import saved_as
from farcast.risk.error_bound import CONFIDENCE, widest_threshold
from farcast.risk.metrics import rank_correlation, risk_coverage
from farcast.risk.model import Examples, RiskModel, RiskOptions, as_rank, score_quantiles

HELD_OUT = 0.35  # the share of the windows that the risk model is not fitted on
HELD_OUT_FOR_BOUND = 0.6  # a bound on the error needs more windows than a quantile does
CRITICAL_Z = 2.33  # one-sided, at 1%: the rank correlation must pass it for the score to be used


@saved_as("risk.correlation", "pooled within windows useful")
@dataclass(frozen=True)
class HoldoutCorrelation:
    """The score's rank correlation with the error, on windows that it was not fitted on."""

    pooled: float
    within: float
    windows: int  # those that do not overlap
    useful: bool

    @staticmethod
    def of(scores: np.ndarray, held: Examples, by_series: bool) -> "HoldoutCorrelation":
        series, windows = held.origins.series, int(non_overlapping(held.origins, held.horizon).sum())
        pooled, within = rank_correlation(scores, held.errors), rank_correlation(scores, held.errors, series)
        deciding, dof = (within, windows - len(set(series))) if by_series else (pooled, windows - 1)
        return HoldoutCorrelation(pooled, within, windows, bool(deciding * np.sqrt(max(dof, 0)) > CRITICAL_Z))

    def __str__(self) -> str:
        found = f"{self.pooled:.2f} across series and {self.within:.2f} within them"
        verdict = "" if self.useful else ": no better than chance"
        return (
            f"the risk score's rank correlation with the error on {self.windows:,} held-out windows is {found}{verdict}"
        )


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

    def judge(self, panel: Panel, origins: Origins, series: SeriesTable) -> tuple[np.ndarray, np.ndarray]:
        """Each origin's risk, and whether it is rejected."""
        scores = self.model.score(panel, origins, past_errors(panel, origins, series))
        return as_rank(scores, self.quantiles), scores > self.threshold


def past_error_columns(residuals: Residuals) -> Columns:
    """For the series table."""
    return {"past_errors": Examples.of(residuals).past_errors(residuals.panel.latest)}


def past_errors(panel: Panel, origins: Origins, series: SeriesTable) -> np.ndarray:
    """Each origin's series' errors in validation. NaN for a new series, and for an origin before the training end."""
    until = series.lookup(panel, "training_end", np.inf)[origins.series]
    usable = panel.starts[origins.series] + origins.position > until
    return np.where(usable[:, None], series.lookup(panel, "past_errors", np.nan)[origins.series], np.nan)


def fit_selector(residuals: Residuals, options: RiskOptions, ctx: FitContext) -> tuple[Selector, np.ndarray, Columns]:
    """Also gives, for each residual's origin, 1 if it was held out and rejected, 0 if held out and accepted, else -1;
    and the series table's columns.

    The model that was tested is the model that is kept: a refit would void the threshold and the bound.
    """
    panel, examples = residuals.panel, Examples.of(residuals)
    later = examples.later(panel, HELD_OUT if options.max_error is None else HELD_OUT_FOR_BOUND)
    training, held = examples[~later], examples[later]
    # A lone series' running mean error is only a proxy for time, which the trees would overfit.
    model = RiskModel.empty(panel, examples.horizon, options, with_past=len(panel) > 1)
    model = model.with_more_trees(panel, training, ctx, examples.past_errors(training.origins))
    features = model.features(panel, held.origins, examples.past_errors(held.origins))
    scores = model.trees(features)
    correlation = HoldoutCorrelation.of(scores, held, len(panel) == 1 or options.rank == "series")
    if options.max_error is None:
        rejects = correlation.useful and options.reject
        threshold = float(np.quantile(scores, 1 - (options.reject or 0))) if rejects else np.inf
        notes = [str(correlation) if correlation.useful else f"{correlation}, so nothing is rejected"]
    else:
        tried = score_quantiles(model.score(panel, training.origins, examples.past_errors(training.origins)))[4:-1:4]
        tried = tried if correlation.useful else tried[:0]
        threshold, promise = _threshold_for_bound(residuals, held, scores, tried, options.max_error)
        notes = [str(correlation), promise]
    groups = np.full(len(residuals.origins), -1)
    groups[held.rows] = scores > threshold
    curve = risk_coverage(held.errors, {"risk": scores}) if len(scores) else None
    typical = metrics.mean(features, axis=0)
    selector = Selector(model, score_quantiles(scores), threshold, correlation, typical, curve, tuple(notes))
    return selector, groups, {"past_errors": examples.past_errors(panel.latest)}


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
