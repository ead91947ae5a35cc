"""`zero-shot` beside Chronos-2 on the public tasks that have no covariates; then its speed on one series and on many.

python benchmarks/zero_shot.py DATA_FOLDER [--only PART ...] [--no-peer]

The parts are `tasks`, `one` and `many`.
"""

import argparse
import resource
from pathlib import Path

import numpy as np
import pandas as pd
import tasks
from measure import timed

import farcast
from farcast.models.zero_shot.model import FittedZeroShot

SERIES, STEPS, HORIZON = 100_000, 1000, 28


def network_seconds(work):
    """The seconds that this work spends in the network's last forecast from each table, without reading or validation."""
    calls, predict = [], FittedZeroShot.predict

    def counted(*arguments):
        seconds, forecast = timed(lambda: predict(*arguments))
        calls.append(seconds)
        return forecast

    FittedZeroShot.predict = counted
    try:
        return work(), sum(calls[1:])  # the first call is the fit's validation
    finally:
        FittedZeroShot.predict = predict


def on_tasks(folder, peer):
    plain = {name: task for name, task in (tasks.TASKS | tasks.catalogue(folder)).items() if not task[5].get("known")}
    print("| Task | Error | Interval loss | 80% covers | Seconds | Chronos-2 error | Interval loss | Seconds |")
    print("|---" * 8 + "|")
    line, rows, in_network = "| {} | {:.3f} | {:.3f} | {:.0%} | {:.2f} | {:.3f} | {:.3f} | {:.1f} |", [], 0
    farcast.forecast(pd.DataFrame({"ds": range(30), "y": np.arange(30.0)}), 2, "zero-shot")
    if peer:
        tasks.chronos_pipeline()  # neither model's loading is timed
    for name, task in plain.items():
        data = tasks.table_of(folder, task)
        naive = tasks.score(tasks.naive, None, task, *data)
        ours, seconds = network_seconds(lambda: tasks.score(tasks.ours, "zero-shot", task, *data))
        theirs = tasks.score(tasks.chronos, None, task, *data) if peer else [np.nan] * 5
        rows.append([*np.divide(ours[:2], naive[:2]), ours[2], ours[4], *np.divide(theirs[:2], naive[:2]), theirs[4]])
        in_network += seconds
        print(line.format(name, *rows[-1]), flush=True)
    means, sums = np.exp(np.log(rows).mean(axis=0)), np.sum(rows, axis=0)
    print(line.format("**all**", *means[:2], sums[2] / len(rows), sums[3], *means[4:6], sums[6]))
    print(
        f"\nChronos-2's time over ours: {sums[6] / sums[3]:.0f}; over the network's {in_network:.2f} s, {sums[6] / in_network:.0f}"
    )


def daily(series, rng):
    """A weekly shape, a wandering level and noise."""
    steps = np.arange(STEPS)
    logs = rng.normal(0, 0.1, (series, 7))[:, steps % 7] + rng.normal(0, 0.01, (series, STEPS)).cumsum(axis=1)
    return 100 * np.exp(logs + rng.normal(0, 0.1, logs.shape))


def one_series():
    table = pd.DataFrame({"ds": pd.date_range("2022", periods=STEPS), "y": daily(1, np.random.default_rng(0))[0]})
    print("| Model | `forecast(table)`, ms | `predict(table)` after a fit, ms |\n|---|---|---|")
    for name in ("zero-shot", "ridge"):
        fitted = farcast.Forecaster(HORIZON, name).fit(table)
        calls = (lambda: farcast.forecast(table, HORIZON, name), lambda: fitted.predict(table))
        print("|", name, *(f"| {1000 * np.median([timed(call)[0] for _ in range(30)]):.1f}" for call in calls), "|")


def many_series():
    """Series that are in memory already, 2,000 at a time. `scale.py --model zero-shot` reads them from files."""
    rng, days, ids = np.random.default_rng(0), pd.date_range("2022", periods=STEPS), np.arange(2000)
    rows = {"unique_id": ids.repeat(STEPS), "ds": np.tile(days, len(ids))}
    seconds, model = 0, None
    for _ in range(SERIES // len(ids)):
        panel = farcast.read(pd.DataFrame(rows | {"y": daily(len(ids), rng).ravel()}))
        model = model or farcast.ZeroShot().fit(panel, HORIZON)
        seconds += timed(lambda: model.predict(panel, panel.latest))[0]
    print(f"{SERIES:,} series: {seconds:.1f} s in the model, {resource.getrusage(0).ru_maxrss / 1000:.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="*", default=["many", "one", "tasks"])
    parser.add_argument("--no-peer", action="store_true")
    given = parser.parse_args()
    parts = {"many": many_series, "one": one_series, "tasks": lambda: on_tasks(given.folder, not given.no_peer)}
    for part in given.only:
        parts[part]()
