"""`explain`: the facts about a fitted model that the report shows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from farcast.data.panel import Origins, Panel
from farcast.distribution.calibration import CHECKED_LEVELS
from farcast.distribution.total_history import recent_sizes
from farcast.errors import count, some
from farcast.evaluation.metrics import ratio
from farcast.evaluation.residuals import skill
from farcast.explain import effects, probes, ridge
from farcast.explain.outliers import outliers
from farcast.io.tables import Table, for_caller, forecast_table
from farcast.models.auto.fitted import FittedAuto
from farcast.models.base import FittedModel
from farcast.models.boosted.model import FittedBoosted
from farcast.models.ensemble import FittedEnsemble
from farcast.models.neural.fitted import FittedNetwork
from farcast.models.ridge.model import FittedRidge
from farcast.pipeline import Pipeline

CELLS = 40_000  # series x steps in the tables that go step by step
RIDGE_SHARE = 0.1  # with less of auto's weight, what ridge has learned does not describe the forecast


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """`summary` is sentences, `exponent` a number, and the rest are tables, or None where they do not apply."""

    summary: tuple[str, ...]
    leaderboard: Table
    by_step: Table  # MASE in validation, beside seasonal naive's
    by_series: Table  # the same, with skill, risk, the units at stake and whether to check the series by hand
    coverage: Table
    weights: Table = None  # an ensemble's, by step
    settings: Table = None  # ridge's, by group of series and of steps
    exponent: float = np.nan
    lag_weights: Table = None  # a row for each lag, a column for each step
    strongest_lags: Table = None
    alike: Table = None
    split: Table = None  # a ridge forecast's parts, which sum to it
    effects: Table = None  # another model's forecast, and how much of it each covariate accounts for
    named_effects: Table = None  # auto's, for each series: of covariates, holidays, events and dates
    outliers: Table = None  # the values that were treated as such
    about_ridge: tuple[str, ...] = ()  # the last of the summary's sentences
    oscillation: Table = None  # AOSNet's last window, prior, gate, amplitude, phase and frequency
    rejections: Table = None  # the signals that raise each rejected series' risk

    def __repr__(self) -> str:
        return "\n".join(self.summary)


def explain(pipeline: Pipeline, panel: Panel, latest: Origins) -> tuple[Explanation, np.ndarray]:
    """`panel` has its future rows, and `latest` an origin for each series. Also gives the series that the
    step-by-step tables cover."""
    fitted, mase, selector = pipeline.model, pipeline.mase_by_step, pipeline.selector
    risk, reject = None, np.zeros(len(panel), bool)
    found: dict[str, Any] = {}
    if selector:
        features = pipeline.risk_features(panel, latest)
        risk, reject = selector.judge(features)
        found["rejections"] = probes.rejections(selector, panel, features, risk, reject)
    by_series = _by_series(pipeline, panel, risk, reject)
    series = _shown(pipeline, panel, by_series)
    summary = [*accuracy(pipeline), _checks(panel, by_series, reject.any())]
    origins, steps = latest[series], np.arange(1, fitted.horizon + 1)

    found |= _attribution(pipeline, panel, origins)
    if isinstance(fitted, FittedEnsemble | FittedAuto):
        found["weights"] = _weights(fitted, steps)
    parts = _component_models(fitted)
    if auto := next((part for part in parts if isinstance(part, FittedAuto)), None):
        found["named_effects"] = effects.named_effects(auto.base, panel, origins)
        summary += effects.sentences(found["named_effects"], len(origins))
    if odd := outliers(parts, panel, origins, pipeline.options.clip_outliers):
        found["outliers"] = odd[0]
        summary.append(odd[1])
    if linear := next((part for part in parts if isinstance(part, FittedRidge)), None):
        if not auto or auto.weights[auto.names.index("ridge")].mean() >= RIDGE_SHARE:
            found["about_ridge"] = tuple(ridge.sentences(linear, panel))
            summary += found["about_ridge"]
        found |= ridge.tables(linear, pipeline.training_series, panel)
    networks = (part for part in parts if isinstance(part, FittedNetwork))
    if aosnet := next((network for network in networks if network.config.name == "aosnet"), None):
        found["oscillation"] = probes.oscillation(aosnet, panel, origins)

    by_step = pd.DataFrame({"step": steps, "mase": mase[0], "seasonal_naive": mase[1]})
    coverage = pd.DataFrame({"nominal": np.array(CHECKED_LEVELS) / 100, "held": pipeline.calibration.coverage})
    return Explanation(tuple(summary), _leaderboard(pipeline), by_step, by_series, coverage, **found), series


def in_callers_frames(explanation: Explanation, panel: Panel) -> Explanation:
    tables = {name: value for name, value in vars(explanation).items() if isinstance(value, pd.DataFrame)}
    return replace(explanation, **{name: for_caller(table, panel) for name, table in tables.items()})


def against_naive(skill: float) -> str:
    return f"its errors were {abs(skill):.0%} {'smaller' if skill >= 0 else 'larger'} than those of seasonal naive"


def _component_models(fitted: FittedModel) -> list[FittedModel]:
    members = list(fitted.members) if isinstance(fitted, FittedEnsemble) else [fitted]
    inner = [member.base for member in members if isinstance(member, FittedBoosted)]
    return members + inner + [one for member in members if isinstance(member, FittedAuto) for one in member.base.others]


def _shown(pipeline: Pipeline, panel: Panel, by_series: pd.DataFrame) -> np.ndarray:
    """All the series if they are few; otherwise the largest, and the largest of those to check."""
    limit = int(np.clip(CELLS // pipeline.model.horizon, 8, 60))
    if len(panel) <= limit:
        return np.arange(len(panel))
    at_stake, check = by_series["at_stake"].to_numpy(), by_series["check"].to_numpy()
    largest, flagged = (
        np.argsort(-at_stake, kind="stable"),
        np.lexsort((-at_stake, ~check))[: min(check.sum(), limit // 2)],
    )
    return np.sort(pd.unique(np.r_[flagged, largest])[:limit])


def _by_series(pipeline: Pipeline, panel: Panel, risk: np.ndarray | None, reject: np.ndarray) -> pd.DataFrame:
    """The units `at_stake` are what a series would come to over the horizon at its recent size: none, if it has ended."""
    (mase, naive), steps = pipeline.series.lookup(panel, "mase", np.nan).T, pipeline.steps()
    doubtful = (mase > 1.2 * naive) | (panel.ends < max(2 * panel.season, 8))
    running = panel.running(steps) | (panel.axis.unit == "number" and panel.spec.by is None)
    at_stake = np.round(steps * recent_sizes(panel, panel.ends) * running, 12)
    table = panel.ids.assign(
        mase=mase, skill=1 - ratio(mase, naive), check=reject if reject.any() else doubtful, at_stake=at_stake
    )
    return table if risk is None else table.assign(risk=risk)


def _leaderboard(pipeline: Pipeline) -> pd.DataFrame:
    if not isinstance(pipeline.model, FittedEnsemble | FittedAuto):
        mase = pd.DataFrame(pipeline.mase_by_step).mean(axis=1)
        return pd.DataFrame({"model": [pipeline.options.model.name, "seasonal naive"], "mase": mase})
    board = pipeline.model.leaderboard
    table = pd.DataFrame({"model": board.names, "mase": board.mase, "weight": board.shares})
    return table.sort_values("mase", ignore_index=True)


def _weights(fitted: FittedEnsemble | FittedAuto, steps: np.ndarray) -> pd.DataFrame:
    step, model = np.tile(steps, len(fitted.names)), np.repeat(fitted.names, len(steps))
    return pd.DataFrame({"step": step, "model": model, "weight": fitted.weights.ravel()})


def _attribution(pipeline: Pipeline, panel: Panel, origins: Origins) -> dict[str, pd.DataFrame]:
    """Ridge's exact `split` of the forecast, or else the covariates' `effects` on it, if there are any."""
    fitted, forecast = pipeline.model, probes.point_forecast(pipeline, panel, origins)
    if isinstance(fitted, FittedRidge) and not pipeline.options.clip_outliers:
        name, parts = "split", ridge.split(fitted, panel, origins)
        moved = forecast - fitted.predict(panel, origins).point
        parts |= {name: part for name, part in (("floor", moved.clip(0)), ("cap", moved.clip(None, 0))) if part.any()}
    else:
        name, parts = "effects", probes.effects(pipeline, panel, origins, forecast)
    return {name: forecast_table(panel, origins, {"forecast": forecast} | parts)} if parts else {}


def accuracy(pipeline: Pipeline) -> list[str]:
    """A sentence on the errors, and one on the intervals."""
    gain, held = skill(pipeline.mase_by_step), dict(zip(CHECKED_LEVELS, pipeline.calibration.coverage, strict=True))
    errors = "There was too little variation or history to compare it with seasonal naive."
    if not np.isnan(gain):
        errors = f"In validation {against_naive(gain)}, which repeats the last season."
    if np.isnan(held[80]):
        return [errors, "There was too little history to check the intervals."]
    intervals = f"the 80% interval held {held[80]:.0%} of the time and the 95% interval {held[95]:.0%}"
    return [errors, f"On the {'latest ' if pipeline.calibration.applied else ''}validation rows, {intervals}."]


def _checks(panel: Panel, by_series: pd.DataFrame, rejected: bool | np.bool_) -> str:
    check = by_series[by_series["check"]].sort_values("at_stake", ascending=False, kind="stable").index
    if check.empty:
        return "No series stands out as needing a check by hand."
    why = "rejected as risky" if rejected else "very short, or well behind seasonal naive"
    return f"Check {count(len(check), 'series')} by hand ({why}): {some(map(panel.name, check), len(check))}."
