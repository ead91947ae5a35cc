"""Anomalies in sensors: the generated faults of drift.py and a lone spike, and then NAB's machine temperature.

python benchmarks/faults.py [--nab FILE] [--models NAME ...] [--runs N]

A model for 24 steps is fitted on 2,000, and judges new draws of the process. A fault is found if a point is flagged in
its first four days, and is named well if the first such event is slow, or for the spike a spike.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from drift import ONSET, TIME, TRAINED, generated
from measure import markdown

import farcast

# Numenta's labelled windows. They are used only to count, after the events are found.
LABELS = [
    ("2013-12-10 06:25", "2013-12-12 05:35"),
    ("2013-12-15 17:50", "2013-12-17 17:00"),
    ("2014-01-27 14:20", "2014-01-29 13:30"),
    ("2014-02-07 14:55", "2014-02-09 14:05"),
]


def study(name, process, runs):
    rng, rows = np.random.default_rng(0), []
    model = farcast.Forecaster(24, name).fit(pd.DataFrame(generated(process, 1, rng, 0)[0], TIME)[:TRAINED])
    for _ in range(runs):
        values, changes = generated(process, 1, rng, 0)
        changes["spike"], row = 6.0 * (np.arange(len(TIME)) == ONSET)[:, None], {}
        for fault, change in changes.items():
            found = model.anomalies(pd.DataFrame(values + change, TIME))
            if fault == "none":
                row["Flagged with no fault, per 1,000"] = 1000 * found.points.anomaly.mean()
                continue
            kinds = found.events.anomaly[(found.events.end >= TIME[ONSET]) & (found.events.start < TIME[ONSET + 96])]
            row[f"{fault}: found"] = len(kinds) > 0
            row[f"{fault}: named well"] = list(kinds[:1]) == ["spike" if fault == "spike" else "slow"]
        rows.append(row)
    return pd.DataFrame(rows).mean()


def machine(path, model):
    events = farcast.anomalies(path, model=model).events
    inside = np.array(
        [(events.start <= pd.Timestamp(end)) & (events.end >= pd.Timestamp(start)) for start, end in LABELS]
    )
    return f"NAB, {model}: {inside.any(axis=1).sum()} of 4 windows, {(~inside.any(axis=0)).sum()} false events"


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--nab", type=Path)
    parser.add_argument("--models", nargs="*", default=["ridge", "tcn"])
    parser.add_argument("--runs", type=int, default=40)
    given = parser.parse_args()
    pairs = [(name, process) for name in given.models for process in ("seasonal", "AR(0.9)")]
    print(markdown(pd.DataFrame({", ".join(pair): study(*pair, given.runs) for pair in pairs})), flush=True)
    for name in given.models if given.nab else ():
        print(machine(given.nab, name), flush=True)
