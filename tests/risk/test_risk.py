import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import long, wave
from scipy.stats import spearmanr

import farcast
from farcast import FarcastError, Triage
from farcast.data.panel import Origins
from farcast.distribution.forecast import Forecast
from farcast.risk.descriptors import describe
from farcast.risk.error_bound import widest_threshold
from farcast.risk.examples import Examples
from farcast.risk.metrics import percentiles, rank_correlation, window_error


def mixed(seed=0, series=300, length=90):
    """Series whose noise runs from 1% to 20% of their level, at any scale."""
    rng = np.random.default_rng(seed)
    noise = np.geomspace(0.01, 0.2, series)[:, None] * rng.standard_normal((series, length))
    return long(dict(enumerate(np.exp(noise) * 10 ** rng.uniform(0, 5, (series, 1)))), "MS")


DATA = mixed()
PAST = DATA[DATA.ds < DATA.ds[66]]


@pytest.fixture(scope="module")
def result():
    return farcast.backtest(DATA, 6, "theta", windows=4, refit=False, reject=0.2)


def test_about_a_fifth_is_rejected_and_it_is_the_worst(result):
    rows, scores = result.forecasts, result.scores.iloc[0]
    assert list(rows)[7:9] == ["risk", "reject"]
    assert rows.risk.between(0, 1).all() and rows.forecast.notna().all()
    assert (rows.groupby(["unique_id", "cutoff"]).risk.nunique() == 1).all()
    assert rows.reject.mean() == pytest.approx(0.2, abs=0.04)
    assert rows.risk[rows.reject].min() > rows.risk[~rows.reject].max()
    assert scores.rho > 0.85
    kept = result.risk_coverage.set_index("coverage").loc[0.8]
    assert kept.oracle < kept.risk < 0.75 * kept.keep_all
    assert kept.random == pytest.approx(kept.keep_all, rel=0.02)
    assert {"interval_width", "residual_scale", "mean_past_error"} < set(kept.index)


def test_accepted_and_rejected_forecasts_both_get_their_coverage(result):
    rows = result.forecasts
    np.testing.assert_allclose(rows.actual.between(rows.lo_80, rows.hi_80).groupby(rows.reject).mean(), 0.8, atol=0.05)


@pytest.mark.parametrize("descriptors", ["forecast", "native"])
def test_risk_is_saved_and_sees_nothing_after_the_origin(tmp_path, descriptors):
    model, cutoff = (
        farcast.Forecaster(6, ["theta", "ridge"], reject=0.2, descriptors=descriptors).fit(PAST),
        DATA.ds[75],
    )
    model.save(tmp_path / "m")
    garbage = DATA.assign(y=DATA.y.where(DATA.ds <= cutoff, -1))
    pd.testing.assert_frame_equal(
        farcast.load(tmp_path / "m").predict(garbage, cutoffs=[cutoff]), model.predict(DATA, cutoffs=[cutoff])
    )
    pd.testing.assert_frame_equal(model.predict(), model.predict(PAST))


@pytest.mark.parametrize(("series", "length", "level"), [(1, 2000, 100), (1, 2000, 0), (100, 100, 100), (1, 8, 100)])
def test_on_pure_noise_the_honesty_check_fires(series, length, level):
    noise = level + np.random.default_rng(1).standard_normal((series, length))
    model = farcast.Forecaster(6, "theta", reject=0.5).fit(long(dict(enumerate(noise)), "D"))
    assert not model.predict().reject.any()
    assert "no better than chance, so nothing is rejected" in " ".join(model.notes)


@pytest.mark.parametrize(("series", "rank"), [(1, "all"), (10, "series")])
def test_calm_and_wild_spells_are_told_apart_within_a_series(series, rank):
    spells = np.resize(np.repeat([1, 6], 70), 3000) * np.random.default_rng(0).standard_normal((series, 3000))
    data = long(dict(enumerate(100 + spells)), "D")
    scores = farcast.backtest(data, 6, "theta", windows=100, refit=False, reject=0.2, rank=rank).scores
    assert scores.rho_within[0] > 0.5
    assert scores.rejected[0] > 0.1


@given(st.integers(0, 99), st.floats(1e-6, 1e6), st.sampled_from([1, 7, 52]))
def test_descriptors_are_free_of_scale_and_finite(seed, factor, season):
    gappy = np.where(np.arange(60) % 9 < 4, wave(60, seed), np.nan)
    series = {0: wave(60, seed, level=0), 1: gappy, 2: [3.0], 3: [0.0] * 60, 4: [5.0] * 60, 5: [0.0] * 59 + [1.0]}
    found = []
    for scale in (1, factor):
        panel = farcast.read(long({name: scale * np.array(y) for name, y in series.items()}, None), season=season)
        found.append(np.array(list(describe(panel, panel.latest, 36).values())))
    assert np.isfinite(found).all()
    np.testing.assert_allclose(found[0][:, :2], found[1][:, :2], atol=1e-6)


def test_the_tsfel_set_is_finite_and_free_of_scale():
    panel = farcast.read(long({0: wave(40), 1: 1000 * wave(40), 2: [0.0] * 40}, None))
    found = np.array(list(describe(panel, panel.latest, 36, "tsfel").values()))
    assert len(found) > 100 and np.isfinite(found).all()
    np.testing.assert_allclose(found[:, 0], found[:, 1], atol=1e-6)


@given(st.integers(0, 99))
def test_labels_correlations_and_past_errors_equal_slow_versions(seed):
    rng = np.random.default_rng(seed)
    errors, series, position = (
        rng.integers(0, 9, 30).astype(float),
        np.repeat([0, 2], 15),
        np.sort(rng.integers(1, 40, (2, 15))).ravel(),
    )
    np.testing.assert_allclose(percentiles(errors), [(errors < e).sum() / 31 for e in errors])
    np.testing.assert_allclose(
        percentiles(errors, series), [(errors[series == s] < e).sum() / 16 for e, s in zip(errors, series, strict=True)]
    )
    assert rank_correlation(position, errors) == pytest.approx(spearmanr(position, errors).statistic)
    asked = Origins(rng.integers(0, 4, 20), rng.integers(1, 50, 20))
    found = Examples(np.arange(30), Origins(series, position), errors, Forecast(np.zeros((30, 5)))).past_errors(asked)
    for row, one, at in zip(found, asked.series, asked.position, strict=True):
        ended = errors[(series == one) & (position + 5 <= at)]
        np.testing.assert_allclose(
            row, [ended.mean(), np.expm1(np.log1p(ended).mean())] if len(ended) else [np.nan] * 2
        )


def test_the_error_is_smape_but_still_ranks_misses_at_zero():
    panel = farcast.read(long({0: [10.0, 20], 1: [0.0, 8]}, None))
    found = window_error(
        panel,
        Origins(np.array([0, 1, 1]), np.ones(3, int)),
        np.array([[10.0], [0], [0]]),
        np.array([[30.0], [0.1], [4]]),
    )
    assert found.tolist() == [100, 2.5, 100]


def test_the_error_bound_holds_and_is_not_vacuous():
    rng, thresholds = np.random.default_rng(0), np.linspace(0.02, 1, 50)
    found = []
    for _ in range(200):  # errors average 40 x score, so the accepted ones average 20 x threshold
        scores = rng.random(1500)
        found.append(widest_threshold(scores, np.minimum(rng.exponential(40 * scores), 200), thresholds, 12) or 0)
    assert np.mean(20 * np.array(found) > 12.01) <= 0.1
    assert np.median(found) > 0.45


def test_max_error_picks_a_coverage_or_says_that_none_exists():
    rows = farcast.backtest(DATA, 6, "theta", windows=4, refit=False, max_error=5).forecasts.query("not reject")
    assert 0.3 < len(rows) / (300 * 24) < 0.95
    assert rows.eval("200 * abs(actual - forecast) / (actual + forecast)").mean() <= 5
    model = farcast.Forecaster(6, "theta", max_error=0.1).fit(PAST)
    assert model.predict().reject.all()
    assert "no coverage gives" in " ".join(model.notes)
    with pytest.raises(FarcastError, match="not both"):
        farcast.Forecaster(6, reject=0.2, max_error=5)


@pytest.mark.parametrize("descriptors", ["forecast", "native"])
def test_triage_moves_to_other_data_and_adapts(tmp_path, descriptors):
    Triage.fit(DATA, 6, "theta", descriptors=descriptors).save(tmp_path / "risk")
    triage, other = Triage.load(tmp_path / "risk"), mixed(seed=1, series=100)
    table = triage.score(other)
    assert list(table) == ["unique_id", "cutoff", "risk", "reject"]
    assert spearmanr(table.unique_id, table.risk).statistic > 0.9
    assert 15 <= table.reject.sum() <= 25
    adapted = triage.adapt(other, 0.3)
    # The default model's weights move only with long series.
    assert adapted.score(other).risk.equals(table.risk) == (descriptors == "forecast")
    assert adapted.correlation.pooled > 0.8
    with pytest.raises(FarcastError, match="risk model, not a forecaster"):
        farcast.load(tmp_path / "risk")
