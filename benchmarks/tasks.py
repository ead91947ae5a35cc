"""Twelve public tasks, beside seasonal naive and Chronos-2. Each model is fitted once, at a task's first cutoff.

python benchmarks/tasks.py DATA_FOLDER [--model NAME] [--peer] [--sample SHARE] [--all] [--only TASK ...]

--peer runs Chronos-2 through its own pipeline, with its default context, in place of farcast.
--all adds the 26 tasks of `tasks/catalog.csv`.
--sample treats each task as large data: the fit sees this share of its series, and is carried to the rest.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import peers
from measure import timed
from peers import ENDS
from scipy.special import ndtri

import farcast
from farcast.distributed import sampling, shards
from farcast.io.tables import as_frame
from farcast.models import base

SPARSE = ("carparts", "m5_items", "gefcom_solar")
BIKES = ["Temperature(°C)", "Rainfall(mm)", "Holiday", "Functioning Day"]
# The file, horizon, season, windows, steps between cutoffs, and how to read it.
TASKS = {
    "m3_monthly": ("competitions/m3_monthly.parquet", 18, 12, 1, 0, {}),
    "m3_quarterly": ("competitions/m3_quarterly.parquet", 8, 4, 1, 0, {}),
    "m3_yearly": ("competitions/m3_yearly.parquet", 6, 1, 1, 0, {}),
    "tourism_monthly": ("competitions/tourism_monthly.parquet", 24, 12, 1, 0, {}),
    "m4_hourly": ("competitions/m4_hourly.parquet", 48, 24, 1, 0, {}),
    "etth1": ("long_horizon/ETTh1.parquet", 336, 24, 8, 336, {}),
    "illness": ("long_horizon/national_illness.parquet", 24, 52, 6, 24, {}),
    "prices_de": ("real/epf_DE.csv", 24, 24, 30, 120, {"target": "OT", "known": ["Wind power forecast", "Ampirion zonal load forecast"]}),
    "victoria": ("real/vic_electricity.csv", 336, 48, 16, 336, {"target": "Demand", "known": ["Temperature", "Holiday"], "timezone": "+10:00"}),
    "bikes": ("real/SeoulBikeData.csv", 168, 24, 10, 168, {"target": "Rented Bike Count", "known": BIKES}),
    "beverages": ("real/stallion.parquet", 6, 12, 2, 6, {"target": "volume", "known": ["price_regular", "discount"]}),
    "car_parts": ("real/carparts.csv", 12, 12, 1, 0, {}),
}  # fmt: skip


def catalogue(folder):
    """The further tasks that `tasks/catalog.csv` lists, in the form of TASKS."""
    rows = pd.read_csv(folder / "tasks/catalog.csv", keep_default_na=False).itertuples()
    return {
        row.name: (f"tasks/{row.name}.parquet", row.horizon, row.season, row.windows, row.horizon, {"known": row.known.split(";") if row.known else []})
        for row in rows
    }  # fmt: skip


def table_of(folder, task):
    """As `unique_id, ds, y` and numeric covariates. Of the twelve tasks, series that have gaps or stop early are left out."""
    file, reading = task[0], task[5]
    if file.startswith("tasks/"):
        table = pd.read_parquet(folder / file, columns=["unique_id", "ds", "y", *reading["known"]])
        return table.assign(unique_id=table.unique_id.factorize(sort=True)[0]).sort_values(
            ["unique_id", "ds"]
        ), reading["known"]
    panel = farcast.read(folder / file, **reading)
    table = as_frame(panel, "y").rename(columns={panel.style.time_name: "ds"}).drop(columns=list(panel.ids))
    table = table.assign(
        unique_id=panel.row_series, **{text: table[text].factorize(sort=True)[0] for text in panel.spec.levels}
    )
    table["ds"] = table.ds.dt.tz_localize(None) if panel.axis.dated else table.ds
    return table[table.y.notna().groupby(table.unique_id).transform("all")], list(panel.spec.known)


def ours(model, first, horizon, season, known):
    fitted = farcast.Forecaster(horizon, model).fit(
        first, known=known, season=season if first.ds.dtype.kind == "i" else None
    )
    return lambda history, future: fitted.predict(history, future=future if known else None)


def chronos(_, first, horizon, season, known):
    def predict(*tables):
        history, future = (t.assign(ds=pd.to_datetime(t.ds, unit="D")) if t.ds.dtype.kind == "i" else t for t in tables)
        return peers.chronos(history, future if known else None, None, horizon)

    return predict


def naive(_, first, horizon, season, known):
    """With the textbook normal intervals."""

    def predict(history, future):
        history = history.assign(y=history.groupby("unique_id").y.ffill())
        last, grouped = (
            history.groupby("unique_id").tail(season).y.to_numpy().reshape(-1, season),
            history.groupby("unique_id"),
        )
        sigma = (grouped.tail(2500).groupby("unique_id").y.diff(season) ** 2).groupby(
            history.unique_id
        ).mean().to_numpy() ** 0.5
        mean, spread = (
            last[:, np.arange(horizon) % season].ravel(),
            np.outer(sigma, np.sqrt(1 + np.arange(horizon) // season)).ravel(),
        )
        return pd.DataFrame({"forecast": mean} | {name: mean + ndtri(q) * spread for name, q in ENDS.items()})

    return predict


def splits_of(task, table):
    """The history and the truth at each cutoff, oldest first. A history that ends in a gap ends in its last value."""
    _, horizon, _, windows, stride, _ = task
    left = table.groupby("unique_id").cumcount(ascending=False) - horizon
    for back in stride * np.arange(windows)[::-1]:
        history = table[left >= back]
        y = history.groupby("unique_id").y
        yield (
            history.assign(y=history.y.mask(y.bfill().isna(), y.ffill())),
            table[left.between(back - horizon, back - 1)],
        )


def score(method, model, task, table, known):
    """MASE (RMSSE for sparse data), pinball loss of the ends on the same scale, coverage, and seconds."""
    (file, horizon, season, *_), splits, rows = task, list(splits_of(task, table)), []
    seconds, predict = timed(lambda: method(model, splits[0][0], horizon, season, known))
    for history, truth in splits:
        more, found = timed(lambda: predict(history, truth.drop(columns="y")))
        if not np.isfinite(found[["forecast", *ENDS]]).all(axis=None):
            raise ValueError(f"A forecast for {file} is not finite.")  # masked arithmetic would leave it out
        actual = np.ma.masked_invalid(truth.y.to_numpy())
        miss = {column: (actual - found[column].to_numpy()).reshape(-1, horizon) for column in ("forecast", *ENDS)}
        change, power, seconds = (
            history.groupby("unique_id").y.diff(season).abs(),
            1 + any(name in file for name in SPARSE),
            seconds + more,
        )
        scale, divisor = ((change**p).groupby(history.unique_id).mean().to_numpy() for p in (1, power))
        error = ((np.abs(miss["forecast"]) ** power).mean(axis=1) / divisor) ** (1 / power)
        pinball = sum(np.maximum(q * miss[end], (q - 1) * miss[end]).mean(axis=1) for end, q in ENDS.items()) / len(
            ENDS
        )
        inside = [((miss[f"lo_{level}"] >= 0) & (miss[f"hi_{level}"] <= 0)).mean(axis=1) for level in (80, 95)]
        rows.append(np.ma.column_stack([error, pinball / scale, *inside])[scale > 0])
    return *np.ma.concatenate(rows).mean(axis=0), seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="auto")
    parser.add_argument("--peer", action="store_true")
    parser.add_argument("--sample", type=float)
    parser.add_argument("--all", action="store_true")
    parser.add_argument("--only", nargs="*")
    given, results = parser.parse_args(), []
    TASKS |= catalogue(given.folder) if given.all else {}
    line = "| {} | {:.3f} | {:.3f} | {:.3f} | {:.0%} | {:.0%} | {:.1f} |"
    print("| Task | Error | Error ÷ naive | Interval loss ÷ naive | 80% | 95% | Seconds |\n" + "|---" * 7 + "|")
    for task in given.only or TASKS:
        data = table_of(given.folder, TASKS[task])
        if given.sample:
            base.SAMPLE_VALUES = shards.VALUES = int(given.sample * len(data[0]))
            sampling.SERIES_PER_VALUE, sampling.USUAL_SERIES = 1, 0
        plain, found = (
            score(method, given.model, TASKS[task], *data) for method in (naive, chronos if given.peer else ours)
        )
        results.append((found[0], found[0] / plain[0], found[1] / plain[1], *found[2:]))
        print(line.format(task, *results[-1]), flush=True)
    results = np.array(results)
    print(
        line.format(
            "all", *np.exp(np.log(results[:, :3]).mean(axis=0)), *results[:, 3:5].mean(axis=0), results[:, 5].sum()
        )
    )
