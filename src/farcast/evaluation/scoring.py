"""A backtest's work on one shard: forecast from each fold's origins, and sum the errors."""

import time
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from farcast.data.panel import Origins, Panel
from farcast.distributed.sampling import Learned
from farcast.distributed.shards import Shard
from farcast.evaluation.scores import score_sums
from farcast.io.tables import forecast_table
from farcast.models.base import Fold
from farcast.risk import baselines


@dataclass(frozen=True)
class Entry:
    """One model, as fitted for one fold."""

    name: str
    fold: int
    learned: Learned


def within(fold: Fold, run: slice) -> Fold:
    origins = fold.origins[(fold.origins.series >= run.start) & (fold.origins.series < run.stop)]
    return Fold(fold.ends[run], Origins(origins.series - run.start, origins.position))


@dataclass(frozen=True)
class Scored:
    """What one shard adds to the result."""

    sums: list[pd.DataFrame]  # by model and series
    judged: list[pd.DataFrame]
    caveats: dict[str, list[str]]  # of the last fold, by model


def score_shard(
    entries: list[Entry], levels: list[float], keep: bool, job: tuple[Shard, int, list[Fold]]
) -> tuple[pd.DataFrame, Scored]:
    (shard, first, folds), rows, found = job, [], Scored([], [], {})
    panel = shard.open()
    for entry in (entry for entry in entries if len(folds[entry.fold].origins)):
        started, fold, trained = time.perf_counter(), folds[entry.fold], entry.learned.trained
        origins, seasons = fold.origins, trained.recent.seasons
        whole = panel if panel.seasons == seasons else panel.with_seasons(seasons)
        if entry.learned.sampled and (fold.ends > 0).any():
            trained = trained.adopt(whole.until(fold.ends))
        columns, caveats = trained.columns(whole, origins, levels)
        columns = {name: x[:, : trained.steps()] if x.ndim == 2 else x for name, x in columns.items()}
        labels = {"model": entry.name, "series": first + origins.series}
        seconds = (time.perf_counter() - started) / len(origins)
        found.sums.append(score_sums(whole, origins, columns, levels).assign(seconds=seconds, **labels))
        found.caveats[entry.name] = caveats * (entry.fold == len(folds) - 1)
        rows += [_rows(whole, origins, entry.name, columns)] if keep else []
        if trained.selector:
            columns = columns if 80 in levels else trained.columns(whole, origins, [80])[0]
            windows = baselines.judged(whole, origins, trained.selector, columns)
            found.judged.append(windows.assign(fold=entry.fold, **labels))
    sums = [pd.concat(found.sums).groupby(["model", "series"]).sum().reset_index()] if found.sums else []
    return pd.concat(rows).sort_index(kind="stable") if rows else pd.DataFrame(), replace(found, sums=sums)


def _rows(panel: Panel, origins: Origins, name: str, columns: dict[str, np.ndarray]) -> pd.DataFrame:
    """A fold's forecasts beside what happened, indexed by series."""
    horizon = columns["forecast"].shape[1]
    extra = {"model": np.full(len(origins), name), "actual": panel.actuals(origins, horizon)}
    table = forecast_table(panel, origins, columns | extra, cutoff=True)
    table["actual"] = table.pop("actual")
    return table.set_axis(np.repeat(origins.series, horizon))
