import numpy as np
import pandas as pd
import pytest

from farcast.distributed import sampling, shards
from farcast.models import base


@pytest.fixture
def shrink(monkeypatch):
    """Make small data count as large: a sample of about ten series, and shards of this many values."""
    monkeypatch.setattr(base, "SAMPLE_VALUES", 300)
    monkeypatch.setattr(sampling, "LEAST_SERIES", 10)
    monkeypatch.setattr(sampling, "USUAL_SERIES", 10)
    return lambda values: monkeypatch.setattr(shards, "VALUES", values)


@pytest.fixture
def folder(tmp_path):
    """Write a table as Parquet files, with its rows shuffled so that each series lies in all of them."""

    def write(table, files=4, name="data", seed=0):
        (tmp_path / name).mkdir()
        for number, rows in enumerate(np.array_split(np.random.default_rng(seed).permutation(len(table)), files)):
            table.iloc[rows].to_parquet(tmp_path / name / f"{number}.parquet", index=False, row_group_size=500)
        return tmp_path / name

    return write


@pytest.fixture(scope="session")
def shop():
    """48 daily series of unequal length and size, with promotions, gaps and a week of future rows."""
    rng, days, tables = np.random.default_rng(0), pd.date_range("2024-01-01", periods=147), []
    for item in range(48):
        promo, week = rng.random(147) < 0.15, np.sin(2 * np.pi * np.arange(147) / 7 + item)
        y = 10 ** rng.uniform(0, 3) * (
            3 + week * (item % 3) / 2 + promo + rng.uniform(0.02, 0.5) * rng.normal(size=147)
        )
        y[:130][rng.random(130) < 0.02 * (item % 2)] = y[140:] = np.nan
        table = pd.DataFrame({"item": f"i{item:02}", "day": days, "sold": y, "promo": promo, "aisle": "abc"[item % 3]})
        tables.append(table[138 if item == 5 else rng.integers(40) :])
    return pd.concat(tables, ignore_index=True)
