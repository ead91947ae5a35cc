"""A backtest's work on one panel, or one shard of it: forecast from each fold's origins, and sum the errors."""

import time
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from farcast.data.index import SeriesIndex
from farcast.data.panel import Panel
from farcast.distribution.joint import JointForecast
from farcast.evaluation.metrics import score_sums
from farcast.evaluation.splits import Fold
from farcast.io.tables import long_table
from farcast.pipeline import Pipeline
from farcast.request import Request
from farcast.risk.baselines import risk_scores


@dataclass(frozen=True)
class Entry:
    """One model, as fitted for one fold."""

    name: str
    fold: int
    pipeline: Pipeline
    seconds: float  # that the fit took


@dataclass(frozen=True)
class Scored:
    sums: list[pd.DataFrame]  # by model and series
    risks: list[pd.DataFrame]  # by window
    caveats: dict[str, list[str]]  # of the last fold, by model


def score_panel(
    entries: list[Entry], request: Request, keep: bool, panel: Panel, folds: list[Fold], first: int = 0
) -> tuple[pd.DataFrame, Scored]:
    """With `keep`, also gives every forecast. `first` is the place of the panel's first series among all."""
    rows, found = [], Scored([], [], {})
    for entry in (entry for entry in entries if len(folds[entry.fold].origins)):
        started, fold, pipeline = time.perf_counter(), folds[entry.fold], entry.pipeline
        origins, seasons = fold.origins, pipeline.history.seasons
        whole = panel if panel.seasons == seasons else panel.with_seasons(seasons)
        if pipeline.sampled and (fold.ends > 0).any():
            pipeline = pipeline.for_series(whole.until(fold.ends))
        joint, notes = pipeline.joint(whole, origins, request)
        sums, table = scored(whole, whole.ids, joint, request, entry.name if keep else None)
        labels = {"model": entry.name, "series": first + origins.series}
        found.sums.append(sums.assign(seconds=(time.perf_counter() - started) / len(origins), **labels))
        found.caveats[entry.name] = notes if entry.fold == len(folds) - 1 else []
        rows += [table] if keep else []
        if pipeline.selector:
            windows = risk_scores(whole, origins, joint.forecast, pipeline.selector, pipeline.series)
            found.risks.append(windows.assign(**joint.risk, fold=entry.fold, **labels))
    return gathered(rows, found)


def gathered(rows: list[pd.DataFrame], found: Scored) -> tuple[pd.DataFrame, Scored]:
    """The folds' forecasts by series, and their sums by model and series."""
    sums = [pd.concat(found.sums).groupby(["model", "series"]).sum().reset_index()] if found.sums else []
    return pd.concat(rows).sort_index(kind="stable") if rows else pd.DataFrame(), replace(found, sums=sums)


def scored(
    data: SeriesIndex, ids: pd.DataFrame, joint: JointForecast, request: Request, model: str | None
) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """Each origin's sums of errors; and if a model is named, its forecasts beside what happened, indexed by series."""
    cells = request.cells(data, joint)
    forecast = cells.forecast(joint, request.probabilities)
    actual, naive = (
        np.where(cells.shown, cells.over(joint.actuals[name], joint), np.nan) for name in ("actual", "naive")
    )
    assert joint.scale is not None
    sums = score_sums(actual, naive, joint.scale[:, None] * cells.lengths, forecast, request.columns)
    if model is None:
        return sums, None
    columns = request.columns.values(forecast) | joint.risk | {"model": np.full(len(joint), model), "actual": actual}
    table = long_table(data, ids, joint.series, cells.ticks, columns, joint.ticks - 1, cells.shown)
    table["actual"] = table.pop("actual")
    return sums, table.set_axis(np.repeat(joint.series, cells.shown.sum(axis=1)))
