"""What users ask of the distribution: quantiles, the mean, counts and the cap."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import hourly, long, wave
from scipy.stats import norm, poisson

import farcast
from farcast import FarcastError, Forecast
from farcast.cli.main import app


@given(st.floats(1e-6, 1 - 1e-6))
def test_a_normal_forecast_is_exact_between_its_quantiles_and_beyond_them(probability):
    grid = (0.1, 0.5, 0.9)
    forecast = Forecast(np.full((1, 1), 3.0), grid, norm.ppf(grid, 3, 2)[:, None, None])
    assert forecast.quantile(probability).item() == pytest.approx(norm.ppf(probability, 3, 2), abs=1e-9)


@pytest.mark.parametrize(("series", "length"), [(10, 700), (40, 300)])
def test_the_mean_and_the_quantiles_of_lognormal_noise(series, length):
    rng = np.random.default_rng(0)
    data = long({f"s{i}": 100 * rng.lognormal(0, 1, length) for i in range(series)}, "D")
    model = farcast.Forecaster(7, "ridge").fit(data)
    assert model.predict(point="mean").forecast.mean() == pytest.approx(100 * np.exp(0.5), rel=0.05)
    out = model.predict(quantiles=[0.25, 0.9])
    assert out.forecast.mean() == pytest.approx(100, rel=0.15)
    assert out["q_0.9"].mean() == pytest.approx(100 * np.exp(norm.ppf(0.9)), rel=0.15)


def test_with_even_noise_the_mean_is_the_median_though_the_level_has_moved():
    y = wave(600, noise=1, level=50) + np.where(np.arange(600) > 450, 4, 0)
    model = farcast.Forecaster(24, "ridge").fit(long({"a": y}))
    assert (model.predict(point="mean").forecast - model.predict().forecast).abs().max() < 0.4


def test_quantiles_of_small_counts_are_whole_and_near_the_true_ones():
    rng = np.random.default_rng(0)
    series = {f"s{i}": rng.poisson(4, 400) for i in range(10)} | {"large": rng.poisson(4000, 400), "x": wave(400)}
    out = farcast.forecast(long(series, "D"), 5, "ridge", quantiles="deciles").set_index("unique_id")
    whole = (out.filter(regex="^(q|lo|hi)_") % 1 == 0).all(axis=1).groupby("unique_id").all()
    assert whole[whole].index.tolist() == [f"s{i}" for i in range(10)]
    found = out.drop(["large", "x"]).filter(like="q_").median()
    np.testing.assert_allclose(found, poisson.ppf(np.arange(1, 10) / 10, 4), atol=1)


@pytest.mark.parametrize("series", [1, 20])
def test_sparse_demand_has_its_mean_as_the_forecast_and_a_median_of_zero(series):
    rng = np.random.default_rng(0)
    data = long({f"s{i}": (rng.random(400) < 0.15) * rng.integers(1, 6, 400) for i in range(series)}, "D")
    model = farcast.Forecaster(5).fit(data)
    out = model.predict(quantiles=0.5)
    assert out.forecast.mean() == pytest.approx(0.45, rel=0.2) and (out["q_0.5"] == 0).all()
    assert model.predict(point="mean").forecast.equals(out.forecast)
    assert (model.predict(point="median").forecast == 0).all()


@pytest.mark.parametrize("asked", [{"quantiles": 90}, {"quantiles": [0]}, {"quantiles": "halves"}, {"point": "mode"}])
def test_a_wrong_request_is_refused(asked):
    with pytest.raises(FarcastError, match=r"quantile is between|median or the mean"):
        farcast.forecast(hourly(1), 2, **asked)


def test_a_cap_bounds_every_number_and_is_saved(tmp_path):
    model = farcast.Forecaster(24, "ridge", cap=11).fit(hourly(2))
    model.save(tmp_path / "m")
    out = (model := farcast.load(tmp_path / "m")).predict(quantiles=[0.999], point="mean").iloc[:, 2:]
    assert out.max().max() == 11 and out.forecast.min() < 8.5
    assert "the cap lowered the forecast of 2 series: s0, s1" in model.notes


@pytest.mark.parametrize("capped_so_far", [False, True])
def test_under_a_cap_the_mean_is_that_of_the_capped_values(capped_so_far):
    values = np.random.default_rng(0).lognormal(0, 1, (30, 300))
    data = long(dict(enumerate(np.minimum(values, 2) if capped_so_far else values)), "D")
    found = {cap: farcast.forecast(data, 5, "ridge", cap=cap, point="mean").forecast for cap in (2, 1e6, None)}
    assert found[2].mean() == pytest.approx(np.minimum(values, 2).mean(), rel=0.07)
    np.testing.assert_allclose(found[1e6], found[None])


def test_a_cap_from_a_known_column_follows_it():
    seats = np.where(np.arange(424) % 5, 20, 9.0)
    data = long({"a": np.r_[np.minimum(wave(400), seats[:400]), [np.nan] * 24]}).assign(seats=seats)
    out = farcast.forecast(data, 24, "ridge", known="seats", cap="seats")
    assert (out.hi_95 <= seats[400:]).all() and out.forecast.max() > 11
    forecasts = farcast.backtest(data, 24, ["ridge"], windows=1, known="seats", cap="seats").forecasts
    assert (forecasts.hi_95 <= seats[376:400]).all()
    for wrong, problem in (({"cap": "seats"}, "--known"), ({"cap": 1, "floor": 2}, "above the cap")):
        with pytest.raises(FarcastError, match=problem):
            farcast.forecast(hourly(1), 2, **wrong)


def test_the_flags_give_what_python_does(tmp_path):
    (data := hourly(2)).to_csv(path := tmp_path / "d.csv", index=False)
    flags = ["-H", "3", "-m", "ridge", "--quantile", "0.99", "--quantile", "deciles", "--point", "mean", "--cap", "12"]
    app(["forecast", str(path), *flags, "-o", str(tmp_path / "f.csv")], standalone_mode=False)
    expected = farcast.forecast(data, 3, "ridge", quantiles=[0.99, "deciles"], point="mean", cap=12)
    found = pd.read_csv(tmp_path / "f.csv")
    assert list(found) == list(expected) and list(found)[-2:] == ["q_0.9", "q_0.99"]
    np.testing.assert_allclose(found.iloc[:, 2:], expected.iloc[:, 2:], rtol=1e-5)
