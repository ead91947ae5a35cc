"""`auto` on 100,000 generated series of 1,000 steps: on this machine, on one Dask worker and on two.

    python benchmarks/scale.py FOLDER [--model NAME] [--series N] [--workers N ...] [--split] [--peer PYTHON]

FOLDER gets the generated Parquet files (one for each 20 days, so every series lies in all 50) and the forecasts.
--workers lists the runs, with 0 for this machine alone. --split also times `fit` and `predict` on the largest cluster.
PYTHON is an interpreter with statsforecast, which is timed on a sample of the same series.
"""

import argparse
import contextlib
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from measure import process

STEPS, HORIZON, PEER_SERIES = 1000, 28, 200
COLUMNS = ["forecast", "lo_80", "hi_80", "lo_95", "hi_95"]
PEER = f"""
import sys, time, pandas as pd
from statsforecast import StatsForecast
from statsforecast.models import AutoETS, AutoTheta
data = pd.read_parquet(sys.argv[1])
peer = StatsForecast([AutoETS(season_length=7), AutoTheta(season_length=7)], "D", n_jobs=-1)
started = time.perf_counter()
out = peer.forecast(df=data, h={HORIZON}, level=[80, 95])
print(time.perf_counter() - started)
out.assign(forecast=(out["AutoETS"] + out["AutoTheta"]) / 2).to_parquet(sys.argv[2])
"""


def generate(folder, series):
    """Daily demand with a weekly shape, a yearly wave, a wandering level and noise. The last steps are kept apart."""
    rng = np.random.default_rng(0)
    ids, days = [f"item-{number:07}" for number in range(series)], pd.date_range("2022-01-03", periods=STEPS + HORIZON)
    size, week = rng.lognormal(4, 1, series), rng.normal(0, 1, (7, series)) * rng.uniform(0, 0.2, series)
    wave, phase = rng.uniform(0, 0.3, series), rng.uniform(0, 2 * np.pi, series)
    noise, wander, level = rng.uniform(0.03, 0.3, series), rng.uniform(0, 0.02, series), np.zeros((1, series))
    (folder / "data").mkdir(parents=True)
    for steps in np.split(np.arange(STEPS + HORIZON), np.arange(20, STEPS + 1, 20)):
        level = level[-1] + np.cumsum(wander * rng.standard_normal((len(steps), series)), axis=0)
        logs = level + week[steps % 7] + wave * np.sin(2 * np.pi * steps[:, None] / 365.25 + phase)
        y = size * np.exp(logs + noise * rng.standard_normal(logs.shape))
        table = pd.DataFrame({"unique_id": ids * len(steps), "ds": days[steps].repeat(series), "y": y.ravel().round(2)})
        table.to_parquet(folder / ("truth.parquet" if steps[0] == STEPS else f"data/{days[steps[0]].date()}.parquet"))


@contextlib.contextmanager
def cluster(workers):
    """One-thread workers capped at 2 GB. Gives the address, and a call for the most memory that any has held."""
    from distributed import Client

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    address, local = f"tcp://127.0.0.1:{port}", "--host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0"
    commands = [f"scheduler --port {port} {local}"] + [
        f"worker {address} --nthreads 1 --memory-limit 2GB {local}"
    ] * workers
    started = [
        psutil.Popen([sys.executable, "-m", "dask", *one.split()], stderr=subprocess.DEVNULL) for one in commands
    ]
    try:
        with Client(address, timeout=60) as client:
            client.wait_for_workers(workers)
            first = set(client.nthreads())

            def peak():
                assert set(client.nthreads()) == first, "a worker was restarted"
                own = client.run(lambda: __import__("resource").getrusage(0).ru_maxrss)
                return max(own.values()) / (1e6 if sys.platform == "darwin" else 1e3)

            yield address, peak
    finally:
        for one in [child for parent in started for child in (*parent.children(recursive=True), parent)]:
            one.kill()


def difference(first, other):
    """The largest, over forecasts and bounds, as a share of the series' mean forecast."""
    first, other = pd.read_parquet(first), pd.read_parquet(other)
    assert first[["unique_id", "ds"]].equals(other[["unique_id", "ds"]])
    size = first.groupby("unique_id")["forecast"].transform("mean")
    return (first[COLUMNS] - other[COLUMNS]).abs().max(axis=1).div(size).max()


def smape(folder, table):
    rows = table.merge(pd.read_parquet(folder / "truth.parquet"))
    return (200 * (rows["y"] - rows["forecast"]).abs() / (rows["y"] + rows["forecast"].abs())).mean(), rows


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--series", type=int, default=100_000)
    parser.add_argument("--model", default="auto")
    parser.add_argument("--peer")
    parser.add_argument("--workers", type=int, nargs="+", default=[0, 2, 1])
    parser.add_argument("--split", action="store_true")
    asked = parser.parse_args()
    folder, series = asked.folder / str(asked.series), asked.series
    if not folder.exists():
        generate(folder, series)

    print("| Run | Seconds | Series a second | Client MB | Worker MB | Difference |\n|---|---|---|---|---|---|")
    data, model, first = folder / "data", folder / "model.farcast", folder / f"forecast-{asked.workers[0]}"
    settings = [data, "-H", HORIZON, "-m", asked.model]
    for workers in asked.workers:
        runs = [("forecast", settings, folder / f"forecast-{workers}")]
        if asked.split and workers == max(asked.workers):
            runs += [("fit", settings, model), ("predict", [model, data], folder / "later")]
        with cluster(workers) if workers else contextlib.nullcontext((None, None)) as (address, peak):
            for command, arguments, output in runs:
                flags = ["-o", output, *(["--scheduler", address] if workers else [])]
                seconds, megabytes, _ = process("-m", "farcast", command, *arguments, *flags)
                name, held = (f"{workers} workers", f"{peak():.0f}") if workers else ("this machine", "")
                apart = "" if output in (first, model) else f"{difference(first, output):.0e}"
                cells = f"{seconds:.0f} | {series / seconds:.0f} | {megabytes:.0f} | {held} | {apart}"
                print(f"| `{command}`, {name} | {cells} |", flush=True)
    ours = pd.read_parquet(first)
    if asked.peer:
        ids = ours["unique_id"].unique()[:PEER_SERIES].tolist()
        pd.read_parquet(folder / "data", filters=[("unique_id", "in", ids)]).to_parquet(folder / "sample.parquet")
        seconds = float(process("-c", PEER, folder / "sample.parquet", folder / "peer.parquet", python=asked.peer)[2])
        print(f"| statsforecast, {len(ids)} series | {seconds:.0f} | {len(ids) / seconds:.1f} | | | |")
        theirs, same = pd.read_parquet(folder / "peer.parquet"), ours[ours["unique_id"].isin(ids)]
        print(f"\nsMAPE on those series: ours {smape(folder, same)[0]:.2f}, the peer's {smape(folder, theirs)[0]:.2f}")
    error, rows = smape(folder, ours)
    held = [rows["y"].between(rows[f"lo_{level}"], rows[f"hi_{level}"]).mean() for level in (80, 95)]
    print(f"On all series: sMAPE {error:.2f}, and the intervals cover {held[0]:.1%} and {held[1]:.1%}")


if __name__ == "__main__":
    main()
