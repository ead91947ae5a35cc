"""Fit, calibrate and forecast 720 steps of generated hourly panels, each in a process of its own.

python benchmarks/ridge_scale.py
"""

import sys

import numpy as np
import pandas as pd
from measure import process, timed
from scipy.signal import lfilter

import farcast


def generated(series, rows):
    """Daily and weekly shapes that differ by series, over persistent noise."""
    rng, hours = np.random.default_rng(0), np.arange(rows)
    columns = {}
    for name in range(series):
        shape = np.tile(rng.standard_normal(24).cumsum(), 7) * np.repeat(rng.uniform(0.5, 1, 7), 24)
        columns[f"s{name}"] = (
            50 + shape[hours % 168] + lfilter([1], [1, -rng.uniform(0.5, 0.99)], rng.standard_normal(rows))
        )
    return pd.DataFrame(columns, index=pd.date_range("2000-01-01", periods=rows, freq="h"))


if __name__ == "__main__":
    if sys.argv[1:]:
        table = generated(*map(int, sys.argv[1:]))
        print(timed(lambda: farcast.forecast(table, 720, "ridge"))[0])
    else:
        print("| Series | Rows | Seconds | Times the first | Peak MB |\n|---|---|---|---|---|")
        first = None
        for shape in ((86, 17_544), (862, 17_544), (86, 175_440)):
            _, megabytes, output = process(__file__, *shape)
            first = first or float(output)
            print(
                f"| {shape[0]} | {shape[1]:,} | {float(output):.0f} | {float(output) / first:.1f} | {megabytes:,.0f} |",
                flush=True,
            )
