"""Each recipe runs as written, and does what its text says."""

import numpy as np
import pandas as pd
import pytest
from manual import ROOT, run_blocks

import farcast

RECIPES = (ROOT / "docs/recipes.md").read_text("utf-8").split("\n## ")[1:]


@pytest.fixture
def cook(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda word: run_blocks(next(text for text in RECIPES if word in text.splitlines()[0]), tmp_path)


def test_power_load(cook):
    cook("load")
    noon = pd.read_csv("week.csv")["forecast"][11::24].to_numpy()
    assert noon[0] < noon[1:5].min() and noon[0] < noon[1:5].mean() - 40  # the holiday
    assert pd.read_csv("scores.csv").set_index("model").loc["ridge", "skill"] > 0.2


def test_day_ahead_peak(cook):
    cook("peak")
    scores, (peak,) = pd.read_csv("peak_scores.csv").set_index("model"), pd.read_csv("peak.csv").itertuples()
    assert scores.loc["auto", "wape"] < 0.04 and scores.loc["auto", "skill"] > 0.2
    hours = farcast.load("load.farcast").predict("examples/load_today.csv", gap=14, horizon=24)
    assert peak.time == "2024-09-04T00:00:00" and hours["time"].tolist() == list(
        pd.date_range(peak.time, periods=24, freq="h")
    )
    assert hours["forecast"].max() < peak.forecast < hours["hi_80"].max() < peak.hi_80


def test_safety_stock(cook):
    stock = cook("Safety")["stock"]
    depots, stores = stock.query("store == '(all)' and item != '(all)'"), stock.query("store != '(all)'")
    together, depots = stores.groupby(["region", "item"]).sum(numeric_only=True), depots.set_index(["region", "item"])
    np.testing.assert_allclose(depots["forecast"], together["forecast"])
    assert (stock["safety stock"] > 0).all() and depots["safety stock"].sum() < together["safety stock"].sum()


def test_retail(cook):
    demand = cook("Retail")["demand"].merge(pd.read_csv("examples/retail_plan.csv"))
    lift = (demand["forecast"] / demand.groupby("item")["forecast"].transform("min")).groupby(demand["discount"]).mean()
    assert lift[25] > 1.4 > 1.15 > lift[0]
    history = pd.read_csv("examples/retail.csv").query("discount == 0").groupby("item")["units"]
    noise, rejected = history.std() / history.mean(), demand.groupby("item")["reject"].first()
    assert 4 <= rejected.sum() <= 12 and noise[rejected].min() > noise.median()


def test_traffic(cook):
    edge, expected = cook("Traffic"), farcast.load("road.farcast").predict()
    for name in ("forecast", "lo_80", "hi_80"):
        np.testing.assert_allclose(edge[name][0], expected[name], atol=0.5)
    assert expected["forecast"][8] > 1000 > 5 * expected["forecast"][2]  # Monday's rush hour is about 1,230


def test_sensor(cook):
    cook("sensor")
    daily = pd.read_csv("wear.csv")["forecast"].to_numpy().reshape(30, 24).mean(axis=1)
    np.testing.assert_allclose(daily, 2 + (100.5 + np.arange(30)) * 24 / 1200, atol=0.1)
    events = pd.read_csv("events.csv")
    assert events["start"].str[:10].tolist() == ["2024-04-13", "2024-04-20"]
    assert events["anomaly"].tolist() == ["spike", "slow"]
    assert farcast.load("watch.farcast").predict()["time"][0] == pd.Timestamp("2024-04-30")
