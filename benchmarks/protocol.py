"""The long-horizon protocol of the literature: fixed splits, standardised columns, every test origin scored."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

import farcast
from farcast.data.panel import Origins
from farcast.runtime import batches

DATA_SETS = ("ETTh1", "ETTh2", "ETTm1", "ETTm2", "weather", "exchange_rate")
HORIZONS = (96, 192, 336, 720)


@dataclass(frozen=True)
class Splits:
    panel: farcast.Panel
    train: int
    validation: int
    test: int

    def until(self, rows):
        return self.panel.until(np.full(len(self.panel), rows))

    def origins(self, horizon, stride=1):
        positions, series = np.arange(self.validation, self.test - horizon + 1, stride), np.arange(len(self.panel))
        return Origins(np.tile(series, len(positions)), np.repeat(positions, len(series)))

    def mse(self, predict, horizon):
        """`predict(panel, origins)` gives origins x steps."""
        origins, total = self.origins(horizon), 0.0
        for part in batches(len(origins), 4096):
            total += np.sum((predict(self.panel, origins[part]) - self.panel.actuals(origins[part], horizon)) ** 2)
        return total / len(origins) / horizon


def load(folder: Path, name: str) -> Splits:
    """`folder` holds NAME.parquet or NAME.csv, with `date` and one column a series."""
    path = folder / f"{name}.parquet"
    table = pd.read_parquet(path) if path.exists() else pd.read_csv(path.with_suffix(".csv"), parse_dates=["date"])
    dates, ends = table.pop("date"), None
    if name.startswith("ETT"):
        ends = tuple(end * (4 if name.startswith("ETTm") else 1) for end in (8640, 11520, 14400))
    return standardised(table, dates[0], dates[1] - dates[0], ends)


def standardised(table, start, step, ends=None) -> Splits:
    """By the training rows. `ends` are those of the three parts, by default at 70%, 80% and 100%."""
    rows = len(table)
    ends = ends or (int(0.7 * rows), rows - int(0.2 * rows), rows)
    table = (table - table[: ends[0]].mean()) / table[: ends[0]].std(ddof=0)
    # Published scores take the rows as they come, so a repeated or missing stamp must not move them.
    table["date"] = pd.date_range(start, periods=rows, freq=step)
    return Splits(farcast.read(table[: ends[2]]), *ends)
