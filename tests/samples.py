"""Small generated tables."""

import numpy as np
import pandas as pd


def wave(length, seed=0, period=24, noise=0.3, level=10.0):
    rng = np.random.default_rng(seed)
    return level + 2 * np.sin(2 * np.pi * np.arange(length) / period + seed) + noise * rng.standard_normal(length)


def shop_days(days, seed=0, noise=0.04):
    """About 100 a day, with a weekly pattern."""
    pattern = np.array([100, 100, 105, 105, 120, 70, 50])[days.day_of_week]
    return pattern * (1 + noise * np.random.default_rng(seed).standard_normal(len(days)))


def long(series, freq="h", start="2024-01-01", aligned="start"):
    """A long table from {id: values}."""
    longest = max(map(len, series.values()))
    times = pd.date_range(start, periods=longest, freq=freq) if freq else np.arange(longest)
    return pd.concat(
        [
            pd.DataFrame({"unique_id": name, "ds": times[: len(y)] if aligned == "start" else times[-len(y) :], "y": y})
            for name, y in series.items()
        ],
        ignore_index=True,
    )


def hourly(series=3, length=400, **options):
    return long({f"s{i}": wave(length, seed=i, **options) for i in range(series)})


def single(times, values=None):
    return pd.DataFrame({"date": times, "value": wave(len(times), period=7) if values is None else values})


SHOP = {"target": "sold", "known": "promo", "static": "aisle"}  # the roles in the `shop` fixture


def assert_same(one, other, tolerance=1e-5):
    pd.testing.assert_frame_equal(one, other, check_dtype=False, rtol=tolerance, atol=tolerance)
