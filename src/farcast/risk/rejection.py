"""Risk for a fitted forecaster: its threshold, whether the score is worth anything, and what it promises."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from farcast.data.panel import Origins, Panel
from farcast.evaluation import metrics
from farcast.evaluation.residuals import Residuals
from farcast.evaluation.splits import non_overlapping
from farcast.models.base import FitContext
from farcast.risk.error_bound import CONFIDENCE, widest_threshold
from farcast.risk.metrics import rank_correlation, risk_coverage
from farcast.risk.model import Examples, RiskModel, RiskOptions, as_rank, reference

HELD_OUT = 0.35
SIGNIFICANT = 2.33  # standard errors: one fit in a hundred passes by chance


@dataclass(frozen=True)
class Honesty:
    """The score's rank correlation with the error, on windows that it did not learn from."""

    pooled: float
    within: float
    windows: int  # those that do not overlap
    useful: bool

    @staticmethod
    def of(scores: np.ndarray, held: Examples, by_series: bool) -> "Honesty":
        series, windows = held.origins.series, int(non_overlapping(held.origins, held.horizon).sum())
        pooled, within = rank_correlation(scores, held.errors), rank_correlation(scores, held.errors, series)
        deciding, free = (within, windows - len(set(series))) if by_series else (pooled, windows - 1)
        return Honesty(pooled, within, windows, bool(deciding * np.sqrt(max(free, 0)) > SIGNIFICANT))

    def __str__(self) -> str:
        found = f"rank correlation with the error on {self.windows:,} held-out windows is {self.pooled:.2f} across series and {self.within:.2f} within them"
        return f"the risk score's {found}" + ("" if self.useful else ": no better than chance")


@dataclass(frozen=True, eq=False)
class Selector:
    model: RiskModel
    quantiles: np.ndarray  # of the held-out scores
    threshold: float  # on the score
    honesty: Honesty
    keys: np.ndarray
    past: np.ndarray  # each series' past errors
    ended: np.ndarray  # the tick by which their windows had ended
    typical: np.ndarray  # each feature's mean, to say what is unusual about a window
    curve: pd.DataFrame | None  # risk against coverage, on the held-out windows
    notes: tuple[str, ...]

    per_series: ClassVar = {"keys": 0, "past": 0, "ended": 0}

    def adopt(self, panel: Panel, table: Residuals) -> "Selector":
        past = Examples.of(panel, table).past_errors(panel.latest)
        return replace(self, keys=panel.keys, past=past, ended=panel.starts + panel.ends)

    def past_errors(self, panel: Panel, origins: Origins) -> np.ndarray:
        known = panel.match(self.keys)[origins.series]
        usable = (known >= 0) & (panel.starts[origins.series] + origins.position >= self.ended[known])
        return np.where(usable[:, None], self.past[known], np.nan)

    def judge(self, panel: Panel, origins: Origins) -> tuple[np.ndarray, np.ndarray]:
        """Each origin's risk, and whether it is rejected."""
        scores = self.model.score(panel, origins, self.past_errors(panel, origins))
        return as_rank(scores, self.quantiles), scores > self.threshold


def fit_selector(
    panel: Panel, table: Residuals, options: RiskOptions, reject: float | None, max_error: float | None, ctx: FitContext
) -> tuple[Selector, np.ndarray]:
    """Also gives, for each row of the table, 1 if it was held out and rejected, 0 if held out and accepted, else -1.

    The model that was tested is the model that is kept: a refit would void the threshold and the guarantee.
    """
    examples = Examples.of(panel, table)
    later = examples.later(panel, HELD_OUT if max_error is None else 0.6)  # a bound needs more windows than a quantile
    taught, held = examples[~later], examples[later]
    # A lone series' running mean error would only tell the trees what time it is.
    model = RiskModel.blank(panel, examples.horizon, options, with_past=len(panel) > 1)
    model = model.taught(panel, taught, ctx, examples.past_errors(taught.origins))
    features = model.features(panel, held.origins, examples.past_errors(held.origins))
    scores = model.trees(features)
    honesty = Honesty.of(scores, held, len(panel) == 1 or options.rank == "series")
    notes = [str(honesty)]
    if max_error is None:
        threshold = float(np.quantile(scores, 1 - (reject or 0))) if honesty.useful and reject else np.inf
        notes[0] += ", so nothing is rejected" * (not honesty.useful)
    else:
        learnt = reference(model.score(panel, taught.origins, examples.past_errors(taught.origins)))
        threshold, note = _bounded(table, held, scores, learnt[4:-1:4] if honesty.useful else [], max_error)
        notes.append(note)
    groups = np.full(len(table.origins), -1)
    groups[held.rows] = scores > threshold
    typical = metrics.mean(features, axis=0)
    curve = risk_coverage(held.errors, {"risk": scores}) if len(scores) else None
    past, ended = examples.past_errors(panel.latest), panel.starts + panel.ends
    selector = Selector(
        model, reference(scores), threshold, honesty, panel.keys, past, ended, typical, curve, tuple(notes)
    )
    return selector, groups


def _bounded(table: Residuals, held: Examples, scores: np.ndarray, tried: Any, max_error: float) -> tuple[float, str]:
    """The widest of the `tried` thresholds, or none at all, that keeps the bound; and what it promises."""
    independent = non_overlapping(held.origins, held.horizon)
    actual, forecast = (part[held.rows[independent]] for part in (table.actual, table.prediction.mean))
    errors = metrics.mean(np.where(np.isnan(actual), np.nan, np.nan_to_num(metrics.smape(actual, forecast))), axis=1)
    found = widest_threshold(scores[independent], errors, np.r_[tried, np.inf], max_error)
    promise = f"a mean sMAPE of at most {max_error:g} with {CONFIDENCE:.0%} confidence"
    if found is None:
        return -np.inf, f"no coverage gives {promise}, so every forecast is marked rejected"
    proviso = "if later windows are like the held-out ones and independent"
    return found, f"accepting about {np.mean(scores <= found):.0%} of forecasts gives {promise}, {proviso}"
