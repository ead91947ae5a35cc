from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import hourly
from scipy.optimize import minimize

import farcast
from farcast import FarcastError
from farcast.distribution.forecast import Forecast
from farcast.errors import BugWarning
from farcast.models.base import FittedModel, ModelConfig
from farcast.models.ensemble_weights import fit_weights
from farcast.models.registry import resolve


@dataclass(frozen=True)
class Scripted(ModelConfig):
    """Knows the noiseless wave, and is off by a given amount at each step."""

    name = "scripted"
    bias: tuple = ()
    spoils: int = -1

    def fit(self, panel, horizon, ctx=None):
        if not self.bias:
            raise FarcastError("out of order")
        return FittedScript(horizon, 1, self)


@dataclass(frozen=True, eq=False)
class FittedScript(FittedModel):
    config: Scripted

    def predict(self, panel, origins):
        steps = origins.position[:, None] + np.arange(self.horizon)
        mean = 10 + 2 * np.sin(2 * np.pi * steps / 24 + origins.series[:, None]) + self.config.bias
        return Forecast(np.where(origins.series[:, None] == self.config.spoils, np.nan, mean))


def test_each_member_takes_the_range_where_it_is_better():
    early, late = Scripted((0,) * 12 + (3,) * 36), Scripted((3,) * 12 + (0,) * 36)
    weights = farcast.Forecaster(48, [early, late]).fit(hourly(3, 3000)).pipeline.model.weights
    assert weights[0, :6].min() > 0.8 and weights[1, 20:].min() > 0.8
    np.testing.assert_allclose(weights.sum(axis=0), 1)


@given(st.integers(0, 99), st.booleans())
def test_weights_reach_the_optimum_and_shrink_when_evidence_is_thin(seed, squared):
    rng = np.random.default_rng(seed)
    errors = rng.standard_normal((3, 500)) * [[1], [1.5], [3]] + rng.standard_normal(500)

    def loss(weights):
        return np.mean(np.abs(weights @ errors) ** (1 + squared))

    best = minimize(loss, np.ones(3) / 3, bounds=[(0, 1)] * 3, constraints={"type": "eq", "fun": lambda w: w.sum() - 1})
    sure, unsure = fit_weights(errors, 1e9, squared), fit_weights(errors, 0.2, squared)
    assert sure.min() >= 0
    assert loss(sure) <= 1.005 * best.fun
    assert np.ptp(unsure) < 0.5 * np.ptp(sure)


def test_a_failing_member_and_an_odd_series_are_survived_and_reported():
    model = farcast.Forecaster(4, [Scripted(), Scripted((0,) * 4, spoils=1), "theta"]).fit(hourly(3))
    assert np.isfinite(model.predict().forecast).all()
    assert "scripted failed and was left out: out of order" in model.notes
    assert any("scripted gave no finite forecast for s1" in note for note in model.notes)
    with pytest.raises(FarcastError, match="No model could be fitted"):
        farcast.forecast(hourly(1), 4, [Scripted(), Scripted()])


def test_settings_follow_a_models_name():
    assert resolve("ridge: lookback=48, log=false, alpha=0.5") == farcast.Ridge(lookback=48, log=False, alpha=0.5)
    assert resolve("tcn:uncertainty=none,loss=mae,max-steps=5") == farcast.TCN(
        uncertainty=None, loss="mae", max_steps=5
    )
    for text, problem in (
        ("ridge:depth=2", "no setting 'depth'"),
        ("kan:width=wide", "type int"),
        ("auto:x=1", "none"),
    ):
        with pytest.raises(farcast.FarcastError, match=problem):
            resolve(text)


def test_a_model_that_trails_seasonal_naive_says_so():
    data = hourly(2, 600)
    assert "larger than seasonal naive's" in farcast.Forecaster(12, farcast.Ridge(lookback=1)).fit(data).notes[-1]
    assert not farcast.Forecaster(12, "ridge").fit(data).notes


def test_a_bug_in_a_member_fails_a_test_and_warns_a_user(monkeypatch):
    monkeypatch.setattr(Scripted, "fit", lambda *arguments: None + 1)
    with pytest.raises(BugWarning, match="TypeError"):
        farcast.forecast(hourly(1), 4, [Scripted(), "theta"])
    with pytest.warns(BugWarning):
        assert len(farcast.forecast(hourly(1), 4, [Scripted(), "theta"])) == 4
