import numpy as np
import pandas as pd
import pytest
from samples import hourly, long

import farcast
from farcast.distribution.forecast import Forecast
from farcast.evaluation.residuals import Holdout
from farcast.models import best
from farcast.models.best import Best, blended
from farcast.models.chronos import QUANTILES, Chronos2, FittedChronos


def test_its_quantiles_are_the_weighted_mean_of_its_members(chronos):
    data = hourly(3, 420)
    model = farcast.Forecaster(4, "best").fit(data)
    fitted, panel = model.pipeline.model, farcast.read(data)
    share = fitted.weights[1, 0]
    assert fitted.names == ("auto", "chronos-2") and 0 < share < 1
    auto, other = farcast.forecast(data, 4), Chronos2().fit(panel, 4).predict(panel, panel.latest)
    for column, probability in (("forecast", 0.5), ("lo_80", 0.1), ("hi_95", 0.975)):
        expected = (1 - share) * auto[column] + share * other.quantile(probability).ravel()
        np.testing.assert_allclose(model.predict()[column], expected, atol=1e-5)


def test_a_closed_day_and_a_missing_forecast_are_left_alone():
    point = np.array([[0.0, 10, 10]])
    first = Forecast(point, (0.1, 0.5, 0.9), np.array([0.5 * point, point, 2 * point]), point)
    found = blended(first, Forecast(np.array([[4, 14, np.nan]])), 0.5)
    assert found.point.tolist() == found.mean.tolist() == [[0, 12, 10]]
    assert found.quantile(0.9).tolist() == [[0, 22, 20]]


def test_a_share_follows_the_evidence_once_there_is_enough():
    rng = np.random.default_rng(0)
    holdout = Holdout.of(farcast.read(long(dict(enumerate(10 + rng.normal(size=(200, 60)))), "MS")), 3)

    def share(noise, origins=None):
        points = np.nan_to_num(holdout.actual) + np.array([1, noise])[:, None, None] * rng.normal(
            size=(2, *holdout.actual.shape)
        )
        points[1, origins:] = np.nan if origins else points[1]
        first = Forecast(points[0], (0.1, 0.5, 0.9), points[0] + np.array([-1.28, 0, 1.28])[:, None, None], points[0])
        return best._share(holdout, first, 0.4, Forecast(points[1]))[0]

    assert share(1) == 0.5 and share(2) == pytest.approx(0.2) and share(10) == 0
    assert share(2, origins=1) == pytest.approx(0.4)


def test_a_hopeless_member_is_stopped_early_and_is_not_run_again(monkeypatch):
    asked = []

    def predict(self, panel, origins):
        asked.append(len(origins))
        point = np.random.default_rng(0).normal(size=(len(origins), 3)) * 100
        return Forecast(point, QUANTILES, np.tile(point, (len(QUANTILES), 1, 1)))

    monkeypatch.setattr(FittedChronos, "predict", predict)
    monkeypatch.setattr(Chronos2, "fit", lambda self, panel, horizon: FittedChronos(horizon, 8, self.name, ""))
    monkeypatch.setattr(Chronos2, "_patches", lambda *arguments: 10)
    monkeypatch.setattr("farcast.models.chronos.CALIBRATION_PATCHES", 1e6)
    data = long(dict(enumerate(10 + np.random.default_rng(0).normal(size=(200, 60)))), "MS")
    pd.testing.assert_frame_equal(farcast.forecast(data, 3, "best"), farcast.forecast(data, 3))
    assert asked == [150]


def test_other_members_can_be_asked_for_and_one_that_fails_is_left_out(tmp_path):
    members = Chronos2(str(tmp_path)), farcast.Ridge()
    model = farcast.Forecaster(8, Best(members)).fit(hourly(2, 700, period=17, noise=0.1))
    assert model.pipeline.model.leaderboard.names[:-2] == ("auto", "ridge")
    assert any("chronos-2 failed and was left out" in note for note in model.notes)
    model.save(tmp_path / "m")
    assert farcast.load(tmp_path / "m").predict().equals(model.predict())
