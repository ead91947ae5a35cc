"""Cross-validation inside a fit: no hindsight, and residuals that are those of the model served."""

from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import hourly, long, wave

import farcast
from farcast import Forecast
from farcast.distributed.shards import Shards
from farcast.evaluation import metrics
from farcast.evaluation.residuals import Holdout, Residuals
from farcast.models.base import DEFAULT_CONTEXT
from farcast.models.ensemble import Ensemble


def assert_no_hindsight(panel, horizon):
    folds = Holdout.of(panel, horizon).folds
    for fold in folds:
        learned = (panel.starts + fold.ends)[fold.ends > 0].max()
        assert learned <= (panel.starts[fold.origins.series] + fold.origins.position).min()
    return folds


def test_a_long_and_a_short_series_are_cut_at_one_time():
    panel = farcast.read(long({"long": wave(1000), "short": wave(200)}, aligned="end"))
    folds = assert_no_hindsight(panel, 12)
    assert {series for fold in folds for series in fold.origins.series} == {0, 1}


@given(st.lists(st.tuples(st.integers(0, 300), st.integers(1, 400)), min_size=1, max_size=6), st.integers(1, 40))
def test_no_fold_learns_past_any_of_its_origins(spans, horizon):
    blanks = {f"s{i}": np.r_[[np.nan] * start, wave(length)] for i, (start, length) in enumerate(spans)}
    assert_no_hindsight(farcast.read(long(blanks).dropna(), freq="h"), horizon)


@pytest.mark.parametrize("model", [farcast.Theta(), farcast.Naive()])
def test_residuals_are_the_errors_from_shared_cutoffs(model):
    data = long({"a": wave(300), "b": wave(260, seed=1)}, aligned="end")
    found = farcast.Forecaster(3, model).fit(data).residuals()
    assert list(found) == ["unique_id", "ds", "residual", "cutoff"]
    assert found.groupby("cutoff").size().eq(6).all() and found.cutoff.nunique() >= 3
    cutoff = found.cutoff.median().floor("h")
    cutoff = found.cutoff[(found.cutoff - cutoff).abs().idxmin()]
    again = farcast.forecast(data[data.ds <= cutoff], 3, model).merge(data)
    np.testing.assert_allclose(found.residual[found.cutoff == cutoff], again.y - again.forecast, atol=1e-5)


@dataclass(frozen=True)
class Skipping(farcast.SeasonalNaive):
    """Forecasts only every third origin in validation, as Chronos-2 does."""

    costly = True

    def cross_validate(self, holdout, ctx):
        fitted, forecast = super().cross_validate(holdout, ctx)
        return fitted, Forecast(np.where(np.arange(len(forecast.point))[:, None] % 3, np.nan, forecast.point))


def test_an_ensemble_is_calibrated_only_on_the_mix_that_it_serves():
    holdout = Holdout.of(farcast.read(hourly(2, 600, noise=1)), 4)
    fitted, forecast = Ensemble((farcast.Naive(), Skipping())).cross_validate(holdout, DEFAULT_CONTEXT)
    residuals = Residuals.of(holdout, forecast)
    assert len(fitted.members) == 2 and len(residuals.origins) == len(holdout.origins[::3])
    np.testing.assert_allclose(residuals.forecast.point, fitted.predict(holdout.panel, residuals.origins).point)


def test_a_small_fit_makes_no_shards_and_scales_its_errors_once(monkeypatch):
    calls, mase_scale = [], metrics.mase_scale
    monkeypatch.setattr(metrics, "mase_scale", lambda *given: calls.append(1) or mase_scale(*given))
    monkeypatch.setattr(Shards, "__init__", None)
    assert len(farcast.forecast(hourly(2), 4, ["theta", "ets"])) == 8
    assert len(calls) == 1
