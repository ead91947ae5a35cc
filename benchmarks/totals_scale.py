"""A generated panel of M5's shape, with and without its twelve levels: seconds and peak memory of the command.

python benchmarks/totals_scale.py [--days N] [--folder PATH]

30,490 items of 10 stores, as a folder of Parquet files. --folder keeps them for another run.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from hierarchies import M5_LEVELS
from measure import process

ITEMS, STORES, DEPARTMENTS = 3049, 10, 7


def write(folder, days):
    rng, time = np.random.default_rng(0), pd.date_range("2011-01-29", periods=days)
    item, size = np.arange(ITEMS), rng.lognormal(-0.5, 1.2, ITEMS)
    wander = np.exp(0.01 * rng.standard_normal((ITEMS, days)).cumsum(axis=1))
    season = (1 + 0.25 * (time.day_of_week > 4)) * (1 + 0.1 * np.sin(2 * np.pi * time.day_of_year.to_numpy() / 365.25))
    labels = {"item": item, "dept": item % DEPARTMENTS, "cat": item % DEPARTMENTS // 3}
    for store in range(STORES):
        rate = (size * rng.lognormal(0, 0.4, ITEMS))[:, None] * wander * season * rng.lognormal(0, 0.05, days)
        columns = labels | {"store": np.full(ITEMS, store), "state": np.full(ITEMS, store // 4)}
        table = {
            name: pd.Categorical([f"{name}{code}" for code in codes]).repeat(days) for name, codes in columns.items()
        }
        table |= {"ds": np.tile(time, ITEMS), "y": rng.negative_binomial(3, 3 / (3 + rate)).ravel().astype(np.int16)}
        pd.DataFrame(table).to_parquet(folder / f"{store}.parquet", row_group_size=500_000)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--days", type=int, default=1941)
    parser.add_argument("--folder", type=Path)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as room:
        folder = given.folder or Path(room, "sales")
        if not folder.exists():
            folder.mkdir()
            write(folder, given.days)
        command = [
            "-m",
            "farcast",
            "forecast",
            folder,
            "-H",
            28,
            "--id",
            "item",
            "--id",
            "store",
            "-o",
            Path(room, "out.parquet"),
        ]
        levels = [word for level in M5_LEVELS for word in ("--by", ",".join(level))]
        (plain, plain_peak, _), (seconds, peak, _) = process(*command), process(*command, *levels)
    print(
        f"plain: {plain:.1f} s, {plain_peak:,.0f} MB; 12 levels: {seconds:.1f} s ({seconds / plain:.2f} times), {peak:,.0f} MB"
    )
