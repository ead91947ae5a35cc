"""Totals and peaks over spans: do their quantiles hold?

python benchmarks/spans.py DATA_FOLDER [--model NAME] [--skip WINDOWS]

--skip scores earlier windows, on which the defaults were chosen.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from hierarchies import SETS, splits
from scipy.special import ndtri

import farcast

SERVICE = 0.95


def lead_time(folder, model, skip):
    """The 95% quantile of each item's four-week total, beside the textbook's: the mean plus 1.645 x √28 standard
    deviations of the same model's daily errors in validation."""
    known, rows = SETS["m5_items_daily"][5], []
    for history, truth in splits(folder, "m5_items_daily", skip):
        fitted = farcast.Forecaster(28, model).fit(history, id="unique_id", known=known)
        table = fitted.predict(future=truth[["unique_id", "ds", *known]], total_over=28, quantiles=SERVICE).set_index(
            "unique_id"
        )
        daily = fitted.residuals().groupby("unique_id").residual.apply(lambda errors: np.sqrt(np.mean(errors**2)))
        normal = table.forecast + ndtri(SERVICE) * np.sqrt(28) * daily
        rows.append(
            pd.DataFrame({"paths": table["q_0.95"], "normal": normal, "actual": truth.groupby("unique_id").y.sum()})
        )
    table = pd.concat(rows).dropna()
    for name in ("paths", "normal"):
        error = table.actual - table[name]
        loss = np.maximum(SERVICE * error, (SERVICE - 1) * error).mean()
        print(
            f"m5_items_daily, 95% quantile of four weeks, {name}: covers {np.mean(error <= 0):.1%}, pinball loss {loss:.3f}"
        )


def daily_peak(folder, model, skip):
    """Each day's peak in a year, forecast at 10:00 on the day before, by a model that was fitted before that year."""
    table = pd.read_csv(folder / "real/vic_electricity.csv", usecols=["Time", "Demand", "Temperature", "Holiday"])
    table["Time"] = pd.to_datetime(table.Time).dt.tz_localize(None) + pd.Timedelta(hours=10)
    table = table[table.Time < table.Time.max().normalize() - pd.Timedelta(days=365 * bool(skip))]
    result = farcast.backtest(
        table, "1 day", model, target="Demand", known=["Temperature", "Holiday"], gap="14 hours", peak_over="day",
        windows=365, refit=False,
    )  # fmt: skip
    found = result.scores.iloc[0]
    print(
        f"victoria, daily peak: 80% interval covers {found.coverage_80:.1%}, 95% {found.coverage_95:.1%}; WAPE {found.wape:.1%}, bias {found.bias:+.1%}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="auto")
    parser.add_argument("--skip", type=int, default=0)
    given = parser.parse_args()
    lead_time(given.folder, given.model, given.skip)
    daily_peak(given.folder, given.model, given.skip)
