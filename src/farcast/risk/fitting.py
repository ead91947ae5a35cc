"""Fitting a risk model, and testing it on windows that it did not learn from."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from farcast.data.panel import Panel
from farcast.data.series_table import Columns
from farcast.evaluation.splits import non_overlapping
from farcast.models.base import FitContext
from farcast.persistence.components import saved_as
from farcast.risk.error_model import ErrorModel
from farcast.risk.examples import Examples
from farcast.risk.lag_model import LagModel
from farcast.risk.metrics import rank_correlation
from farcast.risk.options import RiskOptions

HELD_OUT = 0.35  # the share of the windows that a risk model is not fitted on
LEAST_TO_SPLIT = 200  # independent windows
# The rank correlation must pass a one-sided test for the score to be used: at 1% for fitted weights, and at 10% for
# those that need no fit, which are known to work on most data.
CRITICAL_Z, CRITICAL_Z_UNFITTED = 2.33, 1.28
LEAST_CORRELATION = 0.1
RiskModel = ErrorModel | LagModel


def unfitted_model(panel: Panel, horizon: int, options: RiskOptions) -> RiskModel:
    return (LagModel if options.reads_lags_only else ErrorModel).unfitted(panel, horizon, options)


@saved_as("risk.correlation", "pooled within windows useful")
@dataclass(frozen=True)
class HoldoutCorrelation:
    """The score's rank correlation with the error, on windows that it was not fitted on."""

    pooled: float
    within: float
    windows: int  # those that do not overlap
    useful: bool

    @staticmethod
    def of(scores: np.ndarray, held: Examples, by_series: bool, critical: float) -> "HoldoutCorrelation":
        series, windows = held.origins.series, int(non_overlapping(held.origins, held.horizon).sum())
        pooled, within = rank_correlation(scores, held.errors), rank_correlation(scores, held.errors, series)
        deciding, dof = (within, windows - len(set(series))) if by_series else (pooled, windows - 1)
        useful = deciding > LEAST_CORRELATION and deciding * np.sqrt(max(dof, 0)) > critical
        return HoldoutCorrelation(pooled, within, windows, bool(useful))

    def __str__(self) -> str:
        found = f"{self.pooled:.2f} across series and {self.within:.2f} within them (1 is perfect, 0 chance)"
        verdict = "" if self.useful else ": no better than chance"
        return (
            f"the risk score's rank correlation with the error on {self.windows:,} held-out windows is {found}{verdict}"
        )


class Tested(NamedTuple):
    model: RiskModel
    columns: Columns  # for the series table
    features: np.ndarray  # of all the examples
    held: np.ndarray  # a mask of those that tested it
    scores: np.ndarray  # theirs, out of sample
    correlation: HoldoutCorrelation


def fit_and_test(
    start: RiskModel,
    panel: Panel,
    examples: Examples,
    ctx: FitContext,
    share: float | None = None,
    histories_alone: bool = False,
) -> Tested:
    """Fit on each series' earlier windows, and test on the last `share`.

    If no share is asked for and the windows are too few to split, the weights that need no fit are tested on all of
    them, and are then fitted to all.
    """
    few = non_overlapping(examples.origins, examples.horizon).sum() < LEAST_TO_SPLIT
    whole = bool(few and share is None and isinstance(start, ErrorModel))
    held = examples.later(panel, share or HELD_OUT) | whole
    model, features, columns = start.fitted(panel, examples, ~held | whole, ctx, histories_alone)
    scores = start(np.c_[features[:, :-1], np.zeros(len(held))]) if whole else model(features[held])
    by_series = len(panel) == 1 or start.options.rank == "series"
    correlation = HoldoutCorrelation.of(scores, examples[held], by_series, CRITICAL_Z_UNFITTED if whole else CRITICAL_Z)
    return Tested(model, columns, features, held, scores, correlation)
