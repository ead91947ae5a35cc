"""Rolling-origin backtests, through the same code as live forecasts."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from farcast.data.panel import Origins, Panel
from farcast.data.reading import read
from farcast.data.summary import summary
from farcast.data.tables import for_caller, forecast_table
from farcast.data.time.frequency import steps_in
from farcast.errors import FarcastError, count
from farcast.evaluation import metrics
from farcast.evaluation.origins import backtest_folds
from farcast.evaluation.windows import rank_correlation, risk_coverage, window_error
from farcast.forecaster import Forecaster, split_options
from farcast.models.base import Fold, Prediction
from farcast.models.naive import FittedNaive
from farcast.options import Levels, Options, check_levels
from farcast.runtime import tell, track
from farcast.selection.registry import ModelChoice
from farcast.trained import Trained
from farcast.trust.difficulty import read_signs

RIVALS = ("risk", "interval_width", "residual_scale", "mean_past_error")


@dataclass(frozen=True, eq=False)
class Backtest:
    scores: Any  # a row for each model, best first
    by_series: Any
    forecasts: Any
    policy: str  # the windows, and when models were refitted
    notes: tuple[str, ...]
    risk_coverage: Any = None  # with `reject` or `max_error`: the mean error that each way of rejecting leaves


def backtest(
    data: Any,
    horizon: int | str,
    models: str | Sequence[ModelChoice] = ("auto", "seasonal-naive"),
    *,
    windows: int | None = None,
    stride: int | str | None = None,
    refit: bool = True,
    level: Levels = (80, 95),
    **options: Any,
) -> Backtest:
    """Score models on the last windows of the data. `options` are those of `Forecaster` and of `read`.

    windows: how many; by default 5, or as many as fit in the last half of the data.
    stride: the steps between cutoffs; by default the horizon.
    refit: fit, search and calibrate anew at each cutoff; otherwise once, at the first.
    """
    own, reading = split_options(options)
    choices: Any = models if isinstance(models, list | tuple) else [models]
    entrants = [Forecaster(horizon, choice, **own).options for choice in choices]
    if not entrants:
        raise FarcastError("Name at least one model to backtest.")
    levels, panel = check_levels(level), read(data, **reading)
    steps = entrants[0].steps(panel)
    gap = steps if stride is None else steps_in(stride, panel.axis, "the stride")
    if gap < 1 or (windows is not None and windows < 1):
        raise FarcastError("The windows and the stride must be at least 1.")
    longest = int(panel.ends.max())
    windows = windows or int(np.clip((longest // 2 - steps) // gap + 1, 1, 5))
    if longest <= (needed := steps + (windows - 1) * gap):
        raise FarcastError(
            f"{count(windows, 'window')} of {steps} steps need more than {needed:,} rows, and the longest series has "
            f"{longest:,}. Lower --windows or --horizon."
        )
    folds = list(backtest_folds(panel, steps, windows, gap, refit))
    policy = f"{count(windows, 'window')} of {steps} steps, {gap} apart, at the end of each series; "
    policy += "refitted at every cutoff" if refit else "fitted once, at the first cutoff, and not refitted"
    notes = ["the known covariates' actual values stand in for their forecasts"] * bool(panel.spec.known)
    if (unscored := panel.ends <= steps).any():
        notes.append(f"too short to score: {panel.names(unscored)}")
    tell([*summary(panel), f"Backtest: {policy}.", *notes])

    # Seasons found in the values must not have been found in the windows, so each fold finds its own.
    trainings = (panel.until(fold.ends).with_seasons() for fold in folds)
    judged: list[pd.DataFrame] = []
    names, rows, seconds = _names(entrants), [], dict.fromkeys(_names(entrants), 0.0)
    for fold, training in track(zip(folds, trainings, strict=True), "backtest", len(folds)):
        whole = panel if panel.seasons == training.seasons else panel.with_seasons(training.seasons)
        for name, entrant in zip(names, entrants, strict=True):
            started = time.perf_counter()
            trained = Trained.of(training, replace(entrant, horizon=steps))
            columns, caveats = trained.columns(whole, fold.origins, levels)
            seconds[name] += time.perf_counter() - started
            notes += [f"{name}: {note}" for note in (*trained.notes, *caveats)] * (fold is folds[-1])
            rows.append(_rows(whole, fold, name, columns))
            judged += [_judged(whole, fold.origins, trained, columns).assign(model=name)] if trained.selector else []
    tell(note for note in notes if note.startswith(tuple(names)))
    table = pd.concat(rows, ignore_index=True)
    table = table.iloc[np.lexsort((table["\0series"], pd.Index(names).get_indexer(table["model"])))].reset_index(
        drop=True
    )
    overall = _scores(table, ["model"], levels).assign(seconds=lambda scores: scores["model"].map(seconds))
    by_series = _scores(table, ["model", "\0series"], levels)
    ids = panel.ids.iloc[by_series.pop("\0series")].reset_index(drop=True)
    curves = None
    if judged:
        by_model = pd.concat(judged).dropna(subset="error").groupby("model", sort=False)
        overall = overall.merge(
            pd.DataFrame([_risk_scores(windows) | {"model": name} for name, windows in by_model]), "left"
        )
        found = {
            name: risk_coverage(w["error"].to_numpy(), {rival: w[rival].to_numpy() for rival in RIVALS})
            for name, w in by_model
        }
        curves = for_caller(pd.concat(found, names=["model"]).reset_index("model").reset_index(drop=True), panel)
    return Backtest(
        for_caller(overall.sort_values(["mase", "mae"], kind="stable", ignore_index=True), panel),
        for_caller(pd.concat([ids, by_series], axis=1), panel),
        for_caller(table.drop(columns=[name for name in table if name.startswith("\0")]), panel),
        policy,
        tuple(notes),
        curves,
    )


def _judged(panel: Panel, origins: Origins, trained: Trained, columns: dict[str, np.ndarray]) -> pd.DataFrame:
    """A row for each window: its error, its risk, and the simpler scores that risk has to beat, all free of scale."""
    assert trained.selector is not None
    forecast = Prediction(columns["forecast"])
    size = np.abs(panel.history(origins, trained.selector.model.lookback // 3)).mean(axis=1)
    ends = columns if "lo_80" in columns else trained.columns(panel, origins, [80])[0]
    past = trained.selector.past_errors(panel, origins)[:, 0]
    return pd.DataFrame({
        "series": origins.series,
        "error": window_error(panel, origins, panel.actuals(origins, forecast.mean.shape[1]), forecast.mean),
        "reject": columns["reject"],
        "risk": columns["risk"],
        "interval_width": metrics.ratio((ends["hi_80"] - ends["lo_80"]).mean(axis=1), size),
        "residual_scale": metrics.ratio(read_signs(panel, origins, forecast).scale, size),
        "mean_past_error": np.where(np.isnan(past), metrics.mean(past), past),
    }).fillna(dict.fromkeys(RIVALS, 0))  # fmt: skip


def _risk_scores(windows: pd.DataFrame) -> dict[str, Any]:
    risk, error, series, reject = (windows[name].to_numpy() for name in ("risk", "error", "series", "reject"))
    return {
        "rejected": reject.mean(),
        "accepted_error": float(metrics.mean(error[~reject])),
        "rho": rank_correlation(risk, error),
        "rho_within": rank_correlation(risk, error, series),
    }


def _names(entrants: list[Options]) -> list[str]:
    names = [entrant.model.name for entrant in entrants]
    return [f"{name} ({names[:i].count(name) + 1})" if names.count(name) > 1 else name for i, name in enumerate(names)]


def _rows(panel: Panel, fold: Fold, name: str, columns: dict[str, np.ndarray]) -> pd.DataFrame:
    """A fold's forecasts, with private columns for scoring them."""
    origins: Origins = fold.origins
    horizon = columns["forecast"].shape[1]
    extra = {
        "model": np.full(len(origins), name),
        "actual": panel.actuals(origins, horizon),
        "\0naive": FittedNaive(horizon, panel.season).predict(panel, origins).mean,
        "\0scale": metrics.naive_error(panel, origins),
        "\0series": origins.series,
    }
    table = forecast_table(panel, origins, columns | extra, cutoff=True)
    table.insert(table.columns.get_loc("actual"), "cutoff", table.pop("cutoff"))
    return table


def _scores(table: pd.DataFrame, by: list[str], levels: list[float]) -> pd.DataFrame:
    actual, forecast, scale = (table[name].to_numpy(float) for name in ("actual", "forecast", "\0scale"))
    error, seen = np.abs(actual - forecast), np.where(np.isnan(actual), np.nan, 1)
    terms = {
        "mase": metrics.ratio(error, scale),
        "smape": metrics.smape(actual, forecast),
        "mae": error,
        "rmse": error**2,
    }
    for level in levels:
        terms[f"coverage_{level:g}"] = table["actual"].between(table[f"lo_{level:g}"], table[f"hi_{level:g}"]) * seen
    terms["skill"] = metrics.ratio(np.abs(actual - table["\0naive"].to_numpy(float)), scale)
    terms["undefined"] = (np.isnan(terms["mase"]) | np.isnan(terms["smape"])) & (seen == 1)
    grouped = pd.DataFrame(terms).groupby([table[name] for name in by], sort=False)
    scores = grouped.mean().assign(undefined=grouped["undefined"].sum())
    skill = 1 - metrics.ratio(scores["mase"].to_numpy(), scores["skill"].to_numpy())
    return scores.assign(rmse=np.sqrt(scores["rmse"]), skill=skill).reset_index()
