import warnings

import numpy as np
import pandas as pd
import pytest
from samples import long
from statsmodels.tsa.exponential_smoothing.ets import ETSModel
from statsmodels.tsa.forecasting.theta import ThetaModel

import farcast
from farcast.models.smoothing.ets import smooth
from farcast.models.smoothing.window import Window

SEASON = 1 + 0.3 * np.sin(2 * np.pi * np.arange(12) / 12)


def monthly(seed, length=120):
    rng = np.random.default_rng(seed)
    return (100 + rng.normal(0.8, 1.5, length).cumsum()) * np.resize(SEASON, length) * rng.normal(1, 0.01, length)


@pytest.mark.parametrize("seed", range(3))
def test_theta_and_ets_agree_with_statsmodels(seed):
    y = monthly(seed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        theta = ThetaModel(y, period=12, method="mul").fit().forecast(12)
        ets = ETSModel(pd.Series(y), "mul", "add", True, "mul", 12).fit(disp=False).forecast(12)
    np.testing.assert_allclose(farcast.forecast(long({"a": y}, "MS"), 12, "theta").forecast, theta, rtol=0.01)
    np.testing.assert_allclose(farcast.forecast(long({"a": y}, "MS"), 12, "ets").forecast, ets, rtol=0.03)


@pytest.mark.parametrize("kind", ["add", "mul"])
def test_the_recursions_equal_statsmodels_at_given_rates(kind):
    y, rates = (
        monthly(0, 48),
        [0.4, 0.05, 0.0 if kind == "mul" else 0.2, 0.9],
    )  # its seasonal update differs under "mul"
    pattern = (SEASON - 1) * (100 if kind == "add" else 1)
    start = {"initial_level": 100, "initial_trend": 1, "initial_seasonal": pattern + (kind == "mul")}
    peer = ETSModel(pd.Series(y), "add", "add", True, kind, 12, initialization_method="known", **start).smooth(rates)
    window = Window(y[None] - 150, *np.ones((2, 1, 48), bool), 12)
    states = np.array([[-50.0]]), np.array([[1.0]]), pattern[None]
    ours = smooth(
        window, window.x, states, np.array(rates)[:, None], np.array([-150.0]) if kind == "mul" else None, 11
    )[1]
    np.testing.assert_allclose(ours[0, 0] + 150, peer.forecast(11), rtol=1e-9)


@pytest.mark.parametrize("model", ["theta", "ets"])
def test_a_series_forecast_does_not_depend_on_its_neighbours_lengths(model):
    series = {"short": monthly(1, 31), "long": monthly(2, 300), "negative": monthly(3, 77) - 150}
    together = farcast.forecast(long(series, "MS"), 6, model)
    for name, y in series.items():
        np.testing.assert_allclose(
            together.forecast[together.unique_id == name],
            farcast.forecast(long({name: y}, "MS"), 6, model).forecast,
            rtol=1e-4,
        )


@pytest.mark.parametrize("model", ["theta", "ets", "auto", "boosted"])
def test_intermittent_demand_keeps_its_mean(model):
    demand = np.random.default_rng(0).poisson(0.25, (150, 48)) * 3.0
    out = farcast.forecast(long(dict(enumerate(demand)), "MS"), 6, model)
    assert out.forecast.mean() == pytest.approx(0.75, rel=0.15)
    assert (out.forecast > 0.05).mean() > 0.97


def test_zeros_at_night_are_a_season_and_not_intermittence():
    sun = np.maximum(np.sin(2 * np.pi * np.arange(504) / 24 + 0.1), 0) * np.random.default_rng(0).uniform(0.9, 1.1, 504)
    np.testing.assert_allclose(farcast.forecast(long({"pv": sun[:480]}), 24, "theta").forecast, sun[480:], atol=0.2)
