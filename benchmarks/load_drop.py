"""Does `monitor` catch a 15% drop in real load that lasts a week, and stay quiet without one?

python benchmarks/load_drop.py DATA_FOLDER [--model NAME] [--skip YEARS]

A model for the next day is fitted on a year and a half, at each of 26 dates over a year, and watches the next two weeks.
The second week drops, from an hour that differs by date. --skip uses earlier years, on which the test was tuned.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import farcast

FILES = {"AEP_hourly.csv": "AEP_MW", "vic_electricity.csv": "Demand"}
WEEK, DROP = pd.Timedelta(weeks=1), 0.15


def verdicts(load, end, hour, model):
    """Without the drop, and with it."""
    fitted = farcast.Forecaster(24, model).fit(load[end - 78 * WEEK : end].reset_index())
    onset = end + WEEK + pd.Timedelta(hours=hour)
    new = load[end : onset + WEEK].iloc[1:]
    return [
        fitted.monitor(rows.reset_index()).verdict == "drift" for rows in (new, new * (1 - DROP * (new.index > onset)))
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="auto")
    parser.add_argument("--skip", type=int, default=0)
    given = parser.parse_args()
    for file, column in FILES.items():
        table = pd.read_csv(given.folder / "real" / file)
        load = table[column].set_axis(pd.to_datetime(table.iloc[:, 0]).dt.tz_localize(None)).resample("h").mean()
        ends = load.index[-1] - (3 + 52 * given.skip + 2 * np.arange(26)) * WEEK
        quiet, dropped = np.sum(
            [verdicts(load, end, 7 * place % 24, given.model) for place, end in enumerate(ends)], axis=0
        )
        print(f"{file}: drift in {dropped} of {len(ends)} runs with the drop, and in {quiet} without")
