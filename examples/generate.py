"""Write the example tables. They are generated: no real grid, shop or sensor is behind them."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

HERE = Path(__file__).parent


def drift(rng, length, memory, size):
    return lfilter([size * np.sqrt(1 - memory**2)], [1, -memory], rng.standard_normal(length))


def load(rng):
    """Twenty weeks of hourly power load, and one more week of temperature alone: the weather forecast. Also the
    rows since, as they stand at 10:00 on the second day of that week."""
    time = pd.date_range("2024-04-15", periods=21 * 168, freq="h")
    hour = time.hour.to_numpy()
    temperature = np.linspace(13, 24, len(time)) - 4 * np.cos((hour - 3) * np.pi / 12) + drift(rng, len(time), 0.985, 3)
    holiday = time.normalize().isin(
        pd.to_datetime(["2024-05-27", "2024-06-19", "2024-07-04", "2024-09-02"])
    )  # the US's
    workday = np.where((time.day_of_week < 5) & ~holiday, 1, 0.55)
    shape = 170 * np.exp(-(((hour - 11) / 4.5) ** 2)) * workday + 110 * np.exp(-(((hour - 19) / 2.5) ** 2))
    demand = 520 + shape + 14 * np.maximum(temperature - 19, 0) + drift(rng, len(time), 0.9, 14)
    table = pd.DataFrame({"time": time, "demand": demand.round(1), "temperature": temperature.round(1)})

    def known_until(now):
        return table.assign(demand=table["demand"].where(time < now))

    return {"load": known_until("2024-09-02"), "load_today": known_until("2024-09-03 10:00")[-168:-72]}


def sales(rng):
    """Six years of monthly sales of 60 items, from steady sellers to erratic ones."""
    month = pd.date_range("2019-01-01", periods=72, freq="MS")
    season = rng.uniform(0, 0.3, (60, 1)) * np.sin(2 * np.pi * np.arange(72) / 12 + rng.uniform(0, 7, (60, 1)))
    noise = rng.permutation(np.geomspace(0.03, 0.5, 60))[:, None] * rng.standard_normal((60, 72))
    units = rng.uniform(50, 900, (60, 1)) * np.exp(season + noise + rng.normal(0.003, 0.02, (60, 72)).cumsum(axis=1))
    table = pd.DataFrame(units.round().astype(int), columns=month.strftime("%Y-%m"))
    table.insert(0, "item", [f"item {number:02}" for number in range(1, 61)])
    return {"sales": table}


def retail(rng):
    """Two years of weekly sales of 40 items, which a discount lifts; and the discounts planned for eight more weeks."""
    week = pd.date_range("2023-01-02", periods=112, freq="7D")
    discount = rng.choice([0, 10, 25], (40, 112), p=[0.8, 0.1, 0.1])
    noise = rng.permutation(np.geomspace(0.04, 0.6, 40))[:, None] * rng.standard_normal((40, 112))
    logs = discount * rng.uniform(0.01, 0.03, (40, 1)) + noise + rng.normal(0, 0.01, (40, 112)).cumsum(axis=1)
    table = pd.DataFrame(
        {"item": np.repeat([f"item {number:02}" for number in range(1, 41)], 112), "week": np.tile(week, 40)}
    )
    table = table.assign(
        discount=discount.ravel(), units=(rng.uniform(40, 600, (40, 1)) * np.exp(logs)).astype(int).ravel()
    )
    planned = table["week"] >= week[104]
    return {"retail": table[~planned], "retail_plan": table[planned].drop(columns="units")}


def stores(rng):
    """A year of daily sales of 6 items in 5 stores of 2 regions. Demand wanders, by item, by region and by shelf."""
    day, regions = pd.date_range("2024-01-01", "2024-12-15"), ["North"] * 2 + ["South"] * 3
    names = pd.MultiIndex.from_product([list("ABCDE"), ["bread", "butter", "coffee", "eggs", "jam", "tea"]])
    wander = {name: drift(rng, len(day), 0.97, 0.07) for name in (*names.levels[1], "North", "South")}
    ids = names.to_frame(index=False, name=["store", "item"]).assign(region=np.repeat(regions, 6))
    rate = np.outer(rng.uniform(0.5, 2, 5), [30, 8, 5, 15, 0.8, 2]).reshape(-1, 1) * (1 + 0.4 * (day.day_of_week > 4))
    rate = rate * np.exp(
        [
            wander[item] + wander[region] + drift(rng, len(day), 0.9, 0.15)
            for item, region in zip(ids["item"], ids["region"], strict=True)
        ]
    )
    units = pd.DataFrame(rng.poisson(rate), columns=day.strftime("%Y-%m-%d"))
    return {"stores": ids[["region", "store", "item"]].join(units)}


def traffic(rng):
    """Ten weeks of vehicles an hour on one road, with two rush hours on working days."""
    time = pd.date_range("2024-03-04", periods=10 * 168, freq="h")
    hour = time.hour.to_numpy()
    rush = (time.day_of_week < 5) * (900 * np.exp(-((hour - 8) ** 2) / 2) + 750 * np.exp(-((hour - 17) ** 2) / 4))
    vehicles = (80 + 600 * np.exp(-(((hour - 14) / 6) ** 2)) + rush) * np.exp(drift(rng, len(time), 0.8, 0.06))
    return {"traffic": pd.DataFrame({"time": time, "vehicles": rng.poisson(vehicles)})}


def sensor(rng):
    """A bearing's hourly vibration, which grows as it wears. After day 100 come a knock, and later a lasting fault."""
    time, hour = pd.date_range("2024-01-01", periods=120 * 24, freq="h"), np.arange(120 * 24)
    vibration = 2 + hour / 1200 + 0.2 * np.sin(2 * np.pi * hour / 24) + drift(rng, len(time), 0.5, 0.04)
    vibration += 0.6 * (hour == 103 * 24 + 9) + 0.3 * (hour >= 110 * 24) * np.sin(2 * np.pi * hour / 7)
    table = pd.DataFrame({"time": time, "vibration": vibration.round(3)})
    return {"sensor": table[: 100 * 24], "sensor_later": table}


if __name__ == "__main__":
    for make in (load, sales, retail, stores, traffic, sensor):
        for name, table in make(np.random.default_rng(0)).items():
            timed = "%Y-%m-%d" if "week" in table else "%Y-%m-%d %H:%M"
            table.to_csv(HERE / f"{name}.csv", index=False, date_format=timed)
