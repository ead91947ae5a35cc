"""Large data: a fit on a sample, carried to every shard."""

import copy
import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from samples import SHOP, assert_same, long, wave

import farcast
from farcast import FarcastError, Ridge
from farcast.answering import table_of_series
from farcast.distributed.sampling import Job, fit_each, sample_of
from farcast.distributed.shards import Shards
from farcast.distribution.columns import OutputColumns
from farcast.models.base import MODELS
from farcast.models.neural.configs import Network
from farcast.models.registry import resolve
from farcast.models.ridge.objective import Training
from farcast.models.ridge.weights import map_moments, solve_map
from farcast.request import Request

NOTE = "fitted and calibrated on a sample"


def quick(name):
    model = resolve(name)
    if isinstance(model, Network):
        return replace(model, width=8, max_steps=10, batch_size=16)
    return replace(model, rows=1500) if name == "boosted" else model


@pytest.mark.parametrize("name", [name for name in MODELS if name not in ("best", "chronos-2", "chronos-3")])
def test_shards_files_and_parts_change_no_forecast(name, shop, shrink, folder, tmp_path):
    tolerance = 1e-4 if name in ("zero-shot", "auto") else 1e-5  # the network's features are in float32 too
    shrink(10**6)
    expected = farcast.forecast(Shards.of(farcast.read(shop, **SHOP)), 7, quick(name))  # as one shard
    assert len(expected) == 48 * 7 and np.isfinite(expected.iloc[:, 2:]).all(axis=None)
    shrink(1500)
    path = folder(shop)
    model = farcast.Forecaster(7, quick(name)).fit(path, **SHOP)
    assert len(model.fitted) > 2 and "on a sample of" in model.notes[0]
    model.save(tmp_path / "m.farcast")
    model = farcast.load(tmp_path / "m.farcast")
    assert_same(model.predict(), expected, tolerance)
    joined = model.pipeline
    assert_same(table_of_series(joined, joined.history, Request(OutputColumns(), 7))[0], expected, tolerance)
    shrink(900)
    assert_same(model.predict(path), expected, tolerance)
    few = expected[expected["item"].isin(["i00", "i47"])].reset_index(drop=True)
    assert_same(model.predict(shop[shop["item"].isin(few["item"])]), few, tolerance)


def test_pooled_weights_are_those_of_all_the_series_at_once(shop, shrink):
    shrink(700)
    panel = farcast.read(shop[["item", "day", "sold"]].dropna())
    options = farcast.Forecaster(7, Ridge(log=False, weighting="recent")).options
    model = next(fit_each([Job(Shards.of(panel).divided(), options)]))[0].model
    lags, plan = model.lags, model.searched.plan
    training = Training(panel, panel.ends, int(plan.edges[-1]), plan.weighting)
    at_once = solve_map(map_moments(training, np.arange(48), plan.pooled, plan.extent), plan.pooled, plan.edges)
    np.testing.assert_allclose(lags.maps[0].weights, at_once.weights, atol=1e-6)
    sample = options.model.fit(panel.select(np.flatnonzero(panel.match(model.series.keys) >= 0)), 7)
    assert np.abs(sample.lags.maps[0].weights - at_once.weights).max() > 1e-3


def test_series_outside_the_sample_get_their_own_effects_weights_and_widths(shrink, monkeypatch):
    shrink(9000)
    monkeypatch.setattr("farcast.distributed.sampling.LEAST_SERIES", 40)
    rng, steps = np.random.default_rng(0), np.arange(307)
    promo, lift, noise = rng.random((160, 307)) < 0.2, rng.uniform(-3, 9, (160, 1)), np.tile([0.1, 1], 80)[:, None]
    period = np.where(np.arange(160) % 4 < 2, 5, 13)[:, None]
    y = 30 + 3 * np.sin(2 * np.pi * steps / period) + lift * promo + noise * rng.normal(size=promo.shape)
    table = long(dict(enumerate(np.where(steps < 300, y, np.nan))), "D").assign(promo=promo.ravel())
    model = farcast.Forecaster(7, "ridge").fit(table, known="promo")
    out = model.predict().assign(y=y[:, 300:].ravel())
    error = (out["y"] - out["forecast"]).abs().to_numpy().reshape(160, 7).mean(axis=1)
    assert NOTE in model.notes[0] and error[::2].mean() < 0.3 and error[1::2].mean() < 1
    assert 0.7 < out["y"].between(out["lo_80"], out["hi_80"]).mean() < 0.92
    width = (out["hi_80"] - out["lo_80"]).to_numpy().reshape(160, 7).mean(axis=1)
    assert width[1::2].mean() > 1.5 * width[::2].mean()


class Highest(farcast.Model):
    """Forecasts the highest value that it was trained on. It cannot be saved."""

    def fit(self, windows, actual):
        self.highest = np.nanmax(actual)

    def predict(self, windows):
        return np.full((len(windows.values), windows.horizon), self.highest)


@pytest.mark.parametrize("model", [Highest(), [Highest(), Highest()]])
def test_residuals_of_series_outside_the_sample_are_out_of_sample_too(model, shrink, folder):
    shrink(1500)
    table = long({f"s{i}": np.arange(120.0) for i in range(48)}, "D")
    fitted = farcast.Forecaster(3, model).fit(folder(table))
    found = fitted.residuals()
    assert NOTE in fitted.notes[0] and found.unique_id.nunique() == 48
    assert (found.residual > 0).all() and (fitted.predict().forecast == 119).all()


def test_one_negative_series_rules_out_the_logarithm(shrink):
    shrink(2000)
    series = {f"s{i}": np.exp(wave(120, i, period=7, level=5)) for i in range(60)}
    outside = next(i for i in range(60) if i not in sample_of(Shards.of(farcast.read(long(series, "D"))), 300))
    name = sorted(series)[outside]
    out = farcast.forecast(long(series | {name: wave(120, period=7, level=-50)}, "D"), 7, Ridge(log=True))
    assert out.loc[out["unique_id"] == name, "forecast"].between(-60, -40).all()


def test_a_model_in_parts_does_all_that_a_small_one_does(shop, shrink, folder, tmp_path):
    shrink(1500)
    table = shop.dropna()[["item", "day", "sold"]]
    model = farcast.Forecaster(3, "ridge", reject=0.2).fit(folder(table[table["day"] < "2024-05-05"]))
    assert model.explain().by_series["mase"].notna().sum() == 47
    changed = table.assign(
        sold=table["sold"] * np.where((table["item"] == "i30") & (table["day"] >= "2024-05-05"), 9, 1)
    )
    verdicts = model.monitor(changed).series.set_index("item")["verdict"]
    assert verdicts["i30"] == "drift" and (verdicts == "stable").sum() >= 44
    out = model.predict(changed, cutoffs=["2024-05-06", "2024-05-19"])
    assert len(out) == 3 * (47 + 48) and "1 series new to the model: i05" in model.notes
    assert model.export(tmp_path / "m.onnx")["series"]
    assert_same(copy.deepcopy(model).predict(), model.predict())
    model.save(tmp_path / "m.farcast")
    with zipfile.ZipFile(tmp_path / "m.farcast") as archive:  # the weights are stored once, not in every part
        arrays = [archive.read(name) for name in archive.namelist() if name.endswith(".npy")]
    assert len(set(arrays)) == len(arrays)


def test_future_values_reach_each_shard(shop, shrink, folder):
    shrink(1500)
    ahead = shop["day"] >= "2024-05-20"
    path, future = folder(shop[~ahead]), shop.loc[ahead, ["item", "day", "promo"]]
    assert_same(farcast.forecast(path, 7, "ridge", future=future, **SHOP), farcast.forecast(shop, 7, "ridge", **SHOP))
    with pytest.raises(FarcastError, match="missing for i47 at 2024-05-26"):
        farcast.forecast(path, 7, "ridge", future=future[:-1], **SHOP)


def test_a_backtest_adds_up_over_shards_and_sees_nothing_ahead(shop, shrink, folder, tmp_path):
    asked = {"horizon": 7, "models": ["ridge", "theta"], "windows": 2, "reject": 0.2}
    shrink(10**6)
    whole = farcast.backtest(Shards.of(farcast.read(shop, **SHOP)), **asked)
    asked |= SHOP
    shrink(1500)
    spoilt = shop.assign(sold=shop["sold"].mask(shop["day"] >= "2024-05-13", shop["sold"] * -9))
    found = farcast.backtest(folder(shop), **asked)
    assert_same(found.scores.drop(columns="seconds"), whole.scores.drop(columns="seconds"))
    for name in ("by_series", "forecasts"):
        assert_same(getattr(found, name), getattr(whole, name))
    assert found.notes == whole.notes
    assert farcast.backtest(spoilt, **asked, forecasts=tmp_path / "out").forecasts is None
    written = pd.read_parquet(tmp_path / "out").sort_values("model", kind="stable", ignore_index=True)
    assert_same(written.drop(columns="actual"), whole.forecasts.drop(columns="actual"))


def test_outputs_replace_only_their_own_kind(shop, shrink, folder, tmp_path):
    shrink(1500)
    path, asked = folder(shop), {"horizon": 7, "model": "seasonal-naive"} | SHOP
    expected = farcast.forecast(path, **asked)
    for name in ("out", "out", "one.parquet", "one.csv"):
        assert farcast.forecast(path, output=tmp_path / name, **asked) is None
    assert len(list((tmp_path / "out").glob("part-*.parquet"))) > 2
    assert_same(pd.read_parquet(tmp_path / "out"), expected)
    assert_same(pd.read_parquet(tmp_path / "one.parquet"), expected)
    assert_same(pd.read_csv(tmp_path / "one.csv"), expected.assign(day=expected["day"].dt.strftime("%Y-%m-%d")))
    (tmp_path / "out" / "mine.txt").write_text("keep me")
    for output, problem in ((tmp_path / "out", "not a folder that farcast wrote"), (path / "f.parquet", "is inside")):
        with pytest.raises(FarcastError, match=problem):
            farcast.forecast(path, output=output, **asked)
    assert (tmp_path / "out" / "mine.txt").exists() and not list(tmp_path.glob(".*"))


@pytest.mark.parametrize("name", ["theta", "auto"])
def test_shards_change_no_total_and_no_path(name, shop, shrink, folder, tmp_path):
    options = SHOP | {"by": "aisle"}
    shrink(10**6)
    whole = farcast.Forecaster(7, name).fit(Shards.of(farcast.read(shop, **options)))
    shrink(1500)
    farcast.Forecaster(7, name).fit(source := folder(shop), **options).save(tmp_path / "m.farcast")
    in_parts = farcast.load(tmp_path / "m.farcast")
    assert len(in_parts.fitted) > 2 and NOTE in in_parts.notes[0]
    for asked in ({}, {"total_over": 7}, {"paths": 3}):
        assert_same(in_parts.predict(source, **asked), whole.predict(shop, **asked), 1e-3)
    table = farcast.forecast(source, 7, name, **options)
    assert_same(table, whole.predict(shop), 1e-3)
    parts = table[table.iloc[:, 0] != "(all)"].groupby(table.columns[2]).forecast.sum()
    np.testing.assert_allclose(table.forecast[:7], parts[-7:])
