"""A backtest's work on one panel, or one shard of it: forecast from each fold's origins, and sum the errors."""

import time
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from farcast.answering import joint_forecast
from farcast.data.index import SeriesIndex
from farcast.data.panel import Panel
from farcast.distribution.joint import JointForecast
from farcast.evaluation.metrics import score_sums
from farcast.evaluation.splits import Fold
from farcast.io.tables import long_table
from farcast.pipeline import Pipeline
from farcast.request import Request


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


@dataclass(frozen=True, eq=False)
class Scorer:
    """Takes a backtest's forecasts as they are made."""

    data: SeriesIndex
    ids: pd.DataFrame  # of the forecasts' series
    request: Request
    keep: bool  # whether to keep every forecast
    first: int = 0  # the place of the first of those ids among all
    rows: list[pd.DataFrame] = field(default_factory=list)
    found: Scored = field(default_factory=lambda: Scored([], [], {}))

    def add(self, entry: Entry, joint: JointForecast, notes: list[str], started: float) -> None:
        request, cells = self.request, self.request.cells(self.data, joint)
        forecast, labels = (
            cells.forecast(joint, request.probabilities),
            {"model": entry.name, "series": self.first + joint.series},
        )
        actual, naive = (
            np.where(
                cells.shown, cells.over(joint.summable(name) if request.span else joint.actuals[name], joint), np.nan
            )
            for name in ("actual", "naive")
        )
        assert joint.scale is not None
        seconds = (time.perf_counter() - started) / len(joint)
        sums = score_sums(actual, naive, joint.scale[:, None] * cells.lengths, forecast, request.columns)
        self.found.sums.append(sums.assign(seconds=seconds, **labels))
        self.found.caveats[entry.name] = notes
        if joint.risk_scores:
            self.found.risks.append(pd.DataFrame(joint.risk_scores | joint.risk).assign(fold=entry.fold, **labels))
        if self.keep:
            extra = {"model": np.full(len(joint), entry.name), "actual": actual}
            columns = request.columns.values(forecast) | joint.risk | extra
            table = long_table(self.data, self.ids, joint.series, cells.ticks, columns, joint.ticks - 1, cells.shown)
            table["actual"] = table.pop("actual")
            self.rows.append(table.set_axis(np.repeat(joint.series, cells.shown.sum(axis=1))))

    def result(self) -> tuple[pd.DataFrame, Scored]:
        """The forecasts beside what happened, by series; and the sums of errors by model and series."""
        sums = [pd.concat(self.found.sums).groupby(["model", "series"]).sum().reset_index()] if self.found.sums else []
        return pd.concat(self.rows).sort_index(kind="stable") if self.rows else pd.DataFrame(), replace(
            self.found, sums=sums
        )


def score_panel(
    entries: list[Entry], request: Request, keep: bool, panel: Panel, folds: list[Fold], first: int = 0
) -> tuple[pd.DataFrame, Scored]:
    """With `keep`, also gives every forecast. `first` is the place of the panel's first series among all."""
    scorer = Scorer(panel, panel.ids, request, keep, first)
    for entry in (entry for entry in entries if len(folds[entry.fold].origins)):
        started, fold, pipeline = time.perf_counter(), folds[entry.fold], entry.pipeline
        seasons = pipeline.history.seasons
        whole = panel if panel.seasons == seasons else panel.with_seasons(seasons)
        if pipeline.sampled and (fold.ends > 0).any():
            pipeline = pipeline.for_series(whole.until(fold.ends))
        joint, notes = joint_forecast(pipeline, whole, fold.origins, request)
        scorer.add(entry, joint, notes if entry.fold == len(folds) - 1 else [], started)
    return scorer.result()
