"""Generated tables for timing. No default was chosen on them."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter


def demand(series, rows, freq="h", covariates=1, seed=0):
    """A daily and a weekly shape that differ by series, a wandering level, and an effect of every second covariate."""
    rng, times = np.random.default_rng(seed), pd.date_range("2015-01-05", periods=rows, freq=freq)
    x = lfilter([0.3], [1, -0.95], rng.standard_normal((covariates, series, rows)))
    shape = 0.05 * rng.standard_normal((series, 24)).cumsum(axis=1)[:, times.hour]
    shape += 0.1 * rng.standard_normal((series, 7))[:, times.dayofweek]
    level = lfilter([0.02], [1, -0.99], rng.standard_normal((series, rows))) + rng.normal(5, 1, (series, 1))
    effect = 0.1 * x[::2].sum(axis=0) / np.sqrt(max(covariates, 1))
    y = np.exp(level + shape + effect + 0.05 * rng.standard_normal((series, rows)))
    table = {
        "unique_id": np.repeat([f"s{n}" for n in range(series)], rows),
        "ds": np.tile(times, series),
        "y": y.ravel(),
    }
    return pd.DataFrame(table | {f"x{n}": column.ravel() for n, column in enumerate(x)}).round({"y": 2})


def write(table, horizon, folder):
    """`data.csv`, whose last horizon is blank; `truth.csv`, with it; and `older.csv`, which ends four horizons sooner."""
    folder.mkdir()
    left = table.groupby("unique_id").cumcount(ascending=False)
    table.to_csv(folder / "truth.csv", index=False)
    table.assign(y=table.y.mask(left < horizon)).to_csv(folder / "data.csv", index=False)
    table[left >= 5 * horizon].to_csv(folder / "older.csv", index=False)
