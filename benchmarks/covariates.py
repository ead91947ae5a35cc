"""`auto`'s time and peak memory as covariates and series grow. Each size runs in a process of its own.

python benchmarks/covariates.py [--model NAME]
"""

import argparse
import resource
import subprocess
import sys

import numpy as np
import pandas as pd
from measure import timed

import farcast

SIZES = [(1, 30_000, 10), (1, 30_000, 40), (1, 30_000, 80), (1, 30_000, 160), (100, 1000, 10), (1000, 1000, 10)]
HORIZON = 24


def run(model, series, rows, covariates):
    """A daily shape and noise, with a linear effect of every second covariate."""
    rng, times = np.random.default_rng(0), pd.date_range("2021", periods=rows, freq="h")
    x = rng.normal(size=(series * rows, covariates))
    y = (
        100
        + 10 * np.tile(np.sin(times.hour / 24 * 2 * np.pi), series)
        + x[:, ::2].sum(axis=1)
        + rng.normal(size=len(x))
    )
    table = (
        pd.DataFrame(x).add_prefix("x").assign(unique_id=np.repeat(np.arange(series), rows), ds=np.tile(times, series))
    )
    ahead, known = table.ds >= times[-HORIZON], list(table.columns[:covariates])
    seconds, out = timed(
        lambda: farcast.forecast(table.assign(y=np.where(ahead, np.nan, y)), HORIZON, model, known=known, target="y")
    )
    error, peak = np.abs(out.forecast - y[ahead]).mean(), resource.getrusage(0).ru_maxrss / 1000
    print(f"| {series:,} | {rows:,} | {covariates} | {seconds:.1f} | {peak:,.0f} | {error:.2f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="auto")
    parser.add_argument("--size", nargs=3, type=int, help="series, rows and covariates, in this process")
    given = parser.parse_args()
    if given.size:
        run(given.model, *given.size)
    else:
        print("| Series | Rows | Covariates | Seconds | Peak MB | MAE |\n" + "|---" * 6 + "|", flush=True)
        for size in SIZES:
            subprocess.run([sys.executable, __file__, "--model", given.model, "--size", *map(str, size)], check=True)
