"""The default risk model: its signals, and the level and the moment."""

import numpy as np
import pandas as pd
import pytest
from samples import long, wave
from scipy.stats import spearmanr

import farcast
from farcast.data.panel import Origins
from farcast.distribution.forecast import Forecast
from farcast.models.base import FitContext
from farcast.risk import error_model
from farcast.risk.error_model import PRIOR, ErrorModel
from farcast.risk.examples import Examples
from farcast.risk.options import RiskOptions
from farcast.risk.signals import signals


def test_signals_are_finite_and_free_of_scale_and_of_other_series():
    gappy = np.where(np.arange(200) % 9 < 4, wave(200), np.nan)
    series = {0: wave(200), 1: wave(200, level=0), 2: gappy, 3: [3.0], 4: [0.0] * 200, 5: [5.0] * 200}
    found = []
    for scale in (1, 1e6):
        data = long({name: scale * np.array(y) for name, y in series.items()})
        panel = farcast.read(data.assign(price=scale * (data.index % 5)), known="price")
        network = farcast.ZeroShot().fit(panel, 8)
        origins = Origins(np.arange(6), np.maximum(panel.ends - 8, 1))
        forecast = farcast.SeasonalNaive().fit(panel, 8).predict(panel, origins)
        found.append(pd.DataFrame(signals(network, panel, origins, forecast)))
    assert list(found[0]) == list(PRIOR) and np.isfinite(found).all()
    np.testing.assert_allclose(found[0][:3], found[1][:3], atol=1e-3)
    np.testing.assert_allclose(
        pd.DataFrame(signals(network, panel, origins[1:2], forecast[1:2])), found[1][1:2], atol=1e-4
    )


def test_the_moments_weights_are_a_regression_with_an_intercept_for_each_series(monkeypatch):
    rng, panel = np.random.default_rng(0), farcast.read(long({name: wave(3000) for name in "abc"}))
    series, x = np.repeat(np.arange(3), 400), rng.normal(size=(1200, len(PRIOR)))
    x[:, 1] += series  # between series it goes with the error, and within them it does not
    x[:, 0] -= 12  # so that the expected error pads nothing
    logs = series + 0.6 * x[:, 2] + 0.3 * rng.normal(size=1200)
    examples = Examples(series, Origins(series, np.tile(100 + 6 * np.arange(400), 3)), np.exp(logs), Forecast(x[:, :6]))
    monkeypatch.setattr(ErrorModel, "_signals", lambda *arguments: x)
    monkeypatch.setattr(error_model, "PRIOR_WINDOWS", 1e-6)
    monkeypatch.setattr(error_model, "LEAST_WEIGHTS", {})
    model, features, _ = ErrorModel.unfitted(panel, 6, RiskOptions()).fitted(panel, examples, series >= 0, FitContext())
    np.testing.assert_allclose(model.weights, np.linalg.lstsq(np.c_[x, np.eye(3)[series]], logs)[0][:-3], atol=1e-3)
    assert abs(model.weights[1]) < 0.05
    np.testing.assert_allclose(np.diff(pd.Series(model(features)).groupby(series).mean()), 1, atol=0.15)


def test_a_single_series_is_rejected_when_its_promotions_come():
    rng, promotion = np.random.default_rng(0), (np.arange(1400) // 7 % 5 == 0).astype(float)
    data = long({"a": 100 + rng.normal(size=1400) + promotion * rng.normal(40, 15, 1400)}, "D").assign(
        promotion=promotion
    )
    result = farcast.backtest(data, 7, "ridge", windows=30, refit=False, reject=0.2, known="promotion")
    rows = result.forecasts.merge(data[["ds", "promotion"]])
    assert rows.reject[rows.promotion == 1].mean() > 0.9 and rows.reject[rows.promotion == 0].mean() < 0.2


@pytest.mark.parametrize("model", ["auto", "ridge"])
def test_a_saved_models_history_is_enough_for_its_risk(model):
    noise = np.random.default_rng(0).normal(size=2600) * np.resize(np.repeat([1, 4], 90), 2600)
    data = long({"a": 100 + noise}, "D")
    fitted = farcast.Forecaster(7, model, reject=0.2).fit(data)
    assert fitted.pipeline.selector.correlation.useful
    pd.testing.assert_frame_equal(fitted.predict(), fitted.predict(data))
    assert fitted.predict().forecast.equals(farcast.forecast(data, 7, model).forecast)


def test_pretrained_triage_needs_no_fit_and_can_be_saved(tmp_path):
    noise = np.geomspace(0.01, 0.2, 100)[:, None] * np.random.default_rng(0).standard_normal((100, 60))
    farcast.Triage.pretrained(6).save(tmp_path / "risk")
    table = farcast.Triage.load(tmp_path / "risk").score(long(dict(enumerate(np.exp(noise))), "MS"))
    assert spearmanr(table.unique_id, table.risk).statistic > 0.9 and 15 <= table.reject.sum() <= 25


def test_triage_by_series_ranks_each_against_its_own_past():
    rng, noise = np.random.default_rng(0), np.geomspace(0.01, 0.1, 40)[:, None]
    wild = np.where((np.arange(40)[:, None] % 2 == 0) & (np.arange(300) >= 270), 3, 1)
    data = long(dict(enumerate(np.exp(noise * wild * rng.normal(size=(40, 300))))), "D")
    table = farcast.Triage.fit(data, 6, "theta", rank="series").score(data)
    risk = table.risk.to_numpy()
    assert risk[0:10:2].mean() > risk[31::2].mean() + 0.3


def test_a_short_history_does_not_count_for_the_years_that_risk_could_read():
    pipeline = farcast.Forecaster(6, "seasonal-naive", reject=0.2).fit(long({"a": wave(240)})).pipeline
    assert pipeline.steps_read(240) < pipeline.context / 5
