"""A backtest's work on one panel, or one shard of it: forecast from each fold's origins, and sum the errors."""

import time
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from farcast.data.panel import Origins, Panel
from farcast.distribution.columns import OutputColumns
from farcast.distribution.forecast import DECILES
from farcast.evaluation.metrics import score_sums
from farcast.evaluation.splits import Fold
from farcast.io.tables import forecast_table
from farcast.pipeline import Pipeline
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
    entries: list[Entry], asked: OutputColumns, keep: bool, panel: Panel, folds: list[Fold], first: int = 0
) -> tuple[pd.DataFrame, Scored]:
    """With `keep`, also gives every forecast. `first` is the place of the panel's first series among all."""
    rows, found = [], Scored([], [], {})
    for entry in (entry for entry in entries if len(folds[entry.fold].origins)):
        started, fold, pipeline = time.perf_counter(), folds[entry.fold], entry.pipeline
        origins, seasons = fold.origins, pipeline.history.seasons
        whole = panel if panel.seasons == seasons else panel.with_seasons(seasons)
        if pipeline.sampled and (fold.ends > 0).any():
            pipeline = pipeline.for_series(whole.until(fold.ends))
        prediction = pipeline.predict(whole, origins, (*asked.probabilities, *DECILES), asked.mean)
        prediction = prediction._replace(forecast=prediction.forecast.steps(slice(pipeline.steps())))
        labels = {"model": entry.name, "series": first + origins.series}
        seconds = (time.perf_counter() - started) / len(origins)
        found.sums.append(score_sums(whole, origins, prediction.forecast, asked).assign(seconds=seconds, **labels))
        found.caveats[entry.name] = prediction.notes if entry.fold == len(folds) - 1 else []
        if keep:
            rows.append(_beside_actuals(whole, origins, entry.name, prediction.columns(asked)))
        if pipeline.selector:
            windows = risk_scores(whole, origins, prediction.forecast, pipeline.selector, pipeline.series)
            found.risks.append(
                windows.assign(risk=prediction.risk, reject=prediction.rejected, fold=entry.fold, **labels)
            )
    sums = [pd.concat(found.sums).groupby(["model", "series"]).sum().reset_index()] if found.sums else []
    return pd.concat(rows).sort_index(kind="stable") if rows else pd.DataFrame(), replace(found, sums=sums)


def _beside_actuals(panel: Panel, origins: Origins, name: str, columns: dict[str, np.ndarray]) -> pd.DataFrame:
    """A fold's forecasts beside what happened, indexed by series."""
    horizon = columns["forecast"].shape[1]
    extra = {"model": np.full(len(origins), name), "actual": panel.actuals(origins, horizon)}
    table = forecast_table(panel, origins, columns | extra, cutoff=True)
    table["actual"] = table.pop("actual")
    return table.set_axis(np.repeat(origins.series, horizon))
