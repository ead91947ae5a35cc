"""`explain`: the facts about a fitted model that the report shows."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pandas as pd

from farcast.data.panel import Origins, Panel
from farcast.data.tables import for_caller, forecast_table
from farcast.errors import count, some
from farcast.evaluation.metrics import ratio
from farcast.explanation import ridge
from farcast.models.base import Fitted
from farcast.models.boosted.model import FittedBoosted
from farcast.models.neural.fitted import FittedNetwork
from farcast.models.ridge.model import FittedRidge
from farcast.selection.ensemble import FittedEnsemble
from farcast.trained import Trained
from farcast.trust.validation import NOMINAL

CELLS = 40_000  # series x steps in the tables that go step by step


@dataclass(frozen=True, eq=False)
class Explanation:
    """`summary` is sentences, `exponent` a number, and the rest are tables, or None where they do not apply."""

    summary: tuple[str, ...]
    leaderboard: Any
    by_step: Any  # MASE in validation, beside seasonal naive's
    by_series: Any  # the same, with skill, risk and whether to check the series by hand
    coverage: Any
    weights: Any = None  # an ensemble's, by step
    settings: Any = None  # ridge's, by group of series and of steps
    exponent: float = np.nan
    lag_weights: Any = None  # a row for each lag, a column for each step
    strongest_lags: Any = None
    alike: Any = None
    split: Any = None  # a ridge forecast's parts, which sum to it
    effects: Any = None  # another model's forecast, and how much of it each covariate accounts for
    oscillation: Any = None  # AOSNet's last window, prior, gate, amplitude, phase and frequency
    rejections: Any = None  # the descriptors that raise each rejected series' risk

    def __str__(self) -> str:
        return "\n".join(self.summary)


def _parts(fitted: Fitted) -> list[Fitted]:
    if isinstance(fitted, FittedEnsemble):
        return [*fitted.members, *(member.base for member in fitted.members if isinstance(member, FittedBoosted))]
    return [fitted, fitted.base] if isinstance(fitted, FittedBoosted) else [fitted]


def shown(trained: Trained, panel: Panel) -> np.ndarray:
    """All the series if they are few; otherwise the largest, and the riskiest or the worst forecast."""
    limit = int(np.clip(CELLS // trained.fitted.horizon, 8, 60))
    if len(panel) <= limit:
        return np.arange(len(panel))
    known = panel.match(trained.recent.keys)
    worry = (
        trained.selector.judge(panel, panel.latest)[0]
        if trained.selector
        else np.nan_to_num(trained.validation.by_series[0, known])
    )
    return np.union1d(
        np.argsort(-np.abs(panel.standard[0]), kind="stable")[: limit // 2],
        np.argsort(-worry, kind="stable")[: limit // 2],
    )


def explain(trained: Trained, panel: Panel) -> Explanation:
    """`panel` has its future rows. The tables that go step by step cover the `shown` series."""
    fitted, validation, origins = trained.fitted, trained.validation, panel.latest[shown(trained, panel)]
    steps, known = np.arange(1, fitted.horizon + 1), panel.match(trained.recent.keys)
    mase, naive = np.where(known >= 0, validation.by_series[:, known], np.nan)
    by_series = panel.ids.assign(
        mase=mase, skill=1 - ratio(mase, naive), check=(mase > 1.2 * naive) | (panel.ends < max(2 * panel.season, 8))
    )
    found: dict[str, Any] = {}
    if trained.selector:
        risk, reject = trained.selector.judge(panel, panel.latest)
        by_series = by_series.assign(risk=risk, check=reject if reject.any() else by_series["check"])
        found["rejections"] = _rejections(
            trained, panel, panel.latest[np.argsort(-risk, kind="stable")[: min(reject.sum(), 200)]]
        )
    board = pd.DataFrame(
        {"model": [trained.options.model.name, "seasonal naive"], "mase": pd.DataFrame(validation.by_step).mean(axis=1)}
    )
    if isinstance(fitted, FittedEnsemble):
        names, scores, shares = fitted.leaderboard.names, fitted.leaderboard.mase, fitted.leaderboard.weights
        board = pd.DataFrame({"model": names, "mase": scores, "weight": np.r_[shares, np.nan, np.nan]}).sort_values(
            "mase", ignore_index=True
        )
        found["weights"] = pd.DataFrame(
            {
                "step": np.tile(steps, len(fitted.names)),
                "model": np.repeat(fitted.names, len(steps)),
                "weight": fitted.weights.ravel(),
            }
        )

    summary = _headline(trained, panel, by_series["check"].to_numpy())
    forecast = trained.columns(panel, origins, [])[0]["forecast"]
    if linear := next((part for part in _parts(fitted) if isinstance(part, FittedRidge)), None):
        lags, weights = linear.lags, ridge.mean_weights(linear.lags)
        summary.append(ridge.sentence(lags, panel))
        summary += ["Growth is multiplicative, so ridge works on logarithms."] * (
            linear.preparation.offsets is not None
        )
        summary += ["Recent data predicts better than old, so it weighs more."] * (linear.weighting == "recent")
        lag_weights = pd.DataFrame(weights, columns=steps[: weights.shape[1]].astype(str))
        lag_weights.insert(0, "lag", np.arange(1, len(weights) + 1))
        found |= {
            "settings": ridge.settings(lags, trained.recent),
            "exponent": ridge.exponent(lags),
            "lag_weights": lag_weights,
        }
        found |= {
            "strongest_lags": ridge.strongest(weights, panel),
            "alike": ridge.alike(lags, trained.recent) if len(lags.keys) > 1 else None,
        }
    if fitted is linear and linear and not trained.options.clip_outliers:
        parts = ridge.split(linear, panel, origins)
        floor = forecast - linear.predict(panel, origins).mean
        found["split"] = forecast_table(
            panel, origins, {"forecast": forecast} | parts | ({"floor": floor} if floor.any() else {})
        )
    elif effects := _effects(trained, panel, origins, forecast):
        found["effects"] = forecast_table(panel, origins, {"forecast": forecast} | effects)
    if network := next(
        (part for part in _parts(fitted) if isinstance(part, FittedNetwork) and part.config.name == "aosnet"), None
    ):
        found["oscillation"] = _oscillation(network, panel, origins)
    by_step = pd.DataFrame({"step": steps, "mase": validation.by_step[0], "seasonal_naive": validation.by_step[1]})
    coverage = pd.DataFrame({"nominal": np.array(NOMINAL) / 100, "held": validation.coverage})
    return Explanation(tuple(summary), board, by_step, by_series, coverage, **found)


def in_callers_frames(explanation: Explanation, panel: Panel) -> Explanation:
    tables = {field.name: getattr(explanation, field.name) for field in fields(explanation)}
    return replace(
        explanation,
        **{name: for_caller(table, panel) for name, table in tables.items() if isinstance(table, pd.DataFrame)},
    )


def _headline(trained: Trained, panel: Panel, check: np.ndarray) -> list[str]:
    skill, held = trained.validation.skill, dict(zip(NOMINAL, trained.validation.coverage, strict=True))
    lines = ["There was too little variation or history to compare it with seasonal naive."]
    if not np.isnan(skill):
        lines = [
            f"In validation its errors were {abs(skill):.0%} {'smaller' if skill >= 0 else 'larger'} than those of seasonal naive, which repeats the last season."
        ]
    if np.isnan(held[80]):
        lines.append("There was too little history to check the intervals.")
    else:
        lines.append(
            f"On the latest validation rows, the 80% interval held {held[80]:.0%} of the time and the 95% interval {held[95]:.0%}."
        )
    if check.any():
        why = (
            "rejected as risky"
            if trained.selector and trained.selector.judge(panel, panel.latest)[1].any()
            else "very short, or well behind seasonal naive"
        )
        return [*lines, f"Check {count(int(check.sum()), 'series')} by hand ({why}): {panel.names(check)}."]
    return [*lines, "No series stands out as needing a check by hand."]


def _effects(trained: Trained, panel: Panel, origins: Origins, forecast: np.ndarray) -> dict[str, np.ndarray]:
    """The forecast less what it would be with one covariate at its usual value: for a known one in the future rows,
    for a past one throughout, and for a static one across series."""
    found, spec = {}, panel.spec
    future = np.arange(len(panel.values)) >= (panel.offsets[:-1] + panel.ends)[panel.row_series]
    for role in ("known", "past", "static"):
        for place, name in enumerate(getattr(spec, role)):
            values = getattr(panel, role).copy()
            column, groups = pd.Series(values[:, place]), np.zeros(len(panel)) if role == "static" else panel.row_series
            history = column if role == "static" else column.mask(future)
            usual = history.groupby(groups).transform("median") if name not in spec.levels else history.mode().max()
            values[:, place] = np.where(future | (role == "past"), usual, column) if role != "static" else usual
            found[name] = forecast - trained.columns(replace(panel, **{role: values}), origins, [])[0]["forecast"]
    if spec.holidays:
        ordinary = replace(panel)
        vars(ordinary)["drivers"] = np.c_[panel.known, panel.drivers[:, -1] * ~future]
        found["holidays"] = forecast - np.maximum(
            trained.fitted.predict(ordinary, origins).mean, np.minimum(forecast.min(), 0)
        )
    return found


def _oscillation(network: FittedNetwork, panel: Panel, origins: Origins) -> pd.DataFrame:
    from scipy.signal import hilbert

    length, known = network.inputs.lookback, panel.match(network.inputs.keys)[origins.series]
    x = panel.history(origins, length)
    x = np.nan_to_num(ratio(x - x.mean(axis=1, keepdims=True), x.std(axis=1, keepdims=True)))
    z, prior = hilbert(x), np.r_[network.prior, network.prior.mean(axis=0, keepdims=True)][known]
    frequency = np.pad(np.angle(z[:, 1:] * z[:, :-1].conj()), ((0, 0), (1, 0)))
    columns = {
        "window": x,
        "prior": prior,
        "gate": network.gate(panel, origins),
        "amplitude": np.abs(z),
        "phase": np.angle(z),
        "frequency": frequency,
    }
    return forecast_table(panel, Origins(origins.series, origins.position - length), columns)


def _rejections(trained: Trained, panel: Panel, origins: Origins) -> pd.DataFrame:
    """For each origin, the descriptors whose return to their usual value would lower its score most."""
    assert trained.selector is not None
    selector, model = trained.selector, trained.selector.model
    x = model.features(panel, origins, selector.past_errors(panel, origins))
    usual = selector.typical
    drops = np.array(
        [
            model.trees(x) - model.trees(np.where(np.arange(len(usual)) == place, usual, x))
            for place in range(len(usual))
        ]
    ).T
    reasons = [
        some(
            f"{'high' if row[place] > usual[place] else 'low'} {model.names[place]}"
            for place in np.argsort(-drop)[:3]
            if drop[place] > 0
        )
        for row, drop in zip(x, drops, strict=True)
    ]
    return (
        panel.ids.iloc[origins.series]
        .reset_index(drop=True)
        .assign(risk=selector.judge(panel, origins)[0], reasons=reasons)
    )
