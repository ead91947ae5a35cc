"""Write the example tables. They are generated: no real grid, shop or sensor is behind them."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

HERE = Path(__file__).parent


def drift(rng, length, memory, size):
    return lfilter([size * np.sqrt(1 - memory**2)], [1, -memory], rng.standard_normal(length))


def load(rng):
    """Twenty weeks of hourly power load, and one more week of temperature alone: the weather forecast."""
    time = pd.date_range("2024-04-01", periods=21 * 168, freq="h")
    hour = time.hour.to_numpy()
    temperature = np.linspace(13, 24, len(time)) - 4 * np.cos((hour - 3) * np.pi / 12) + drift(rng, len(time), 0.985, 3)
    workday = np.where(time.day_of_week < 5, 1, 0.55)
    shape = 170 * np.exp(-(((hour - 11) / 4.5) ** 2)) * workday + 110 * np.exp(-(((hour - 19) / 2.5) ** 2))
    demand = 520 + shape + 14 * np.maximum(temperature - 19, 0) + drift(rng, len(time), 0.9, 14)
    demand[-168:] = np.nan
    return pd.DataFrame({"time": time.strftime("%Y-%m-%d %H:%M"), "demand": demand, "temperature": temperature}).round(
        1
    )


def sales(rng):
    """Six years of monthly sales of 60 items, from steady sellers to erratic ones."""
    month = pd.date_range("2019-01-01", periods=72, freq="MS")
    season = rng.uniform(0, 0.3, (60, 1)) * np.sin(2 * np.pi * np.arange(72) / 12 + rng.uniform(0, 7, (60, 1)))
    noise = rng.permutation(np.geomspace(0.03, 0.5, 60))[:, None] * rng.standard_normal((60, 72))
    units = rng.uniform(50, 900, (60, 1)) * np.exp(season + noise + rng.normal(0.003, 0.02, (60, 72)).cumsum(axis=1))
    table = pd.DataFrame(units.round().astype(int), columns=month.strftime("%Y-%m"))
    table.insert(0, "item", [f"item {number:02}" for number in range(1, 61)])
    return table


if __name__ == "__main__":
    for make in (load, sales):
        make(np.random.default_rng(0)).to_csv(HERE / f"{make.__name__}.csv", index=False)
