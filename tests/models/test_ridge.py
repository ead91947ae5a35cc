import numpy as np
import pandas as pd
import pytest
from samples import hourly, long, wave
from scipy.signal import lfilter

import farcast
from farcast import FarcastError, Ridge
from farcast.models.ridge.objective import Training, splits
from farcast.models.ridge.weights import blend


def autoregression(coefficient, length, seed):
    return lfilter([1], [1, -coefficient], np.random.default_rng(seed).standard_normal(length))


def settings(fitted):
    return [setting for choice in fitted.lags.choices for setting in choice.settings]


def test_the_search_finds_a_long_cycle_that_the_calendar_does_not_know():
    rng = np.random.default_rng(0)
    y = np.tile(rng.standard_normal(130), 25) + 0.2 * rng.standard_normal(3250)
    out = farcast.forecast(long({"a": y[:-60]}), 60, "ridge")
    assert np.mean((out.forecast - y[-60:]) ** 2) < 0.08


def test_every_axis_can_be_pinned():
    model = Ridge(
        lookback=48,
        trailing_share=0.25,
        alpha=0.3,
        augmentation="frequency",
        strength=0.2,
        horizon_group=5,
        series_group=2,
    )
    fitted = model.fit(farcast.read(hourly(4)), 12)
    assert {(s.lookback, s.span, s.alpha, s.noise, s.strength) for s in settings(fitted)} == {
        (48, 12, 0.3, "frequency", 0.2)
    }
    assert fitted.lags.edges.tolist() == [0, 5, 10, 12]
    assert np.bincount(fitted.series["map"]).tolist() == [0, 2, 2]
    assert {s.span for s in settings(Ridge(scope="global").fit(farcast.read(hourly(1)), 12))} == {0}


def test_shared_settings_with_own_weights():
    fitted = Ridge(share_weights=False).fit(farcast.read(hourly(3)), 12)
    lags = fitted.lags
    assert fitted.series["map"].tolist() == [1, 2, 3]
    assert lags.choices[1].settings == lags.choices[3].settings
    assert not np.allclose(lags.maps[1].weights, lags.maps[3].weights)


def test_validation_lets_unlike_series_go_their_own_way_and_pools_like_ones():
    def own_share(coefficients):
        series = {i: autoregression(c, 1500, i) for i, c in enumerate(coefficients)}
        return Ridge().fit(farcast.read(long(series, freq=None), season=1), 2).lags.own_share.mean()

    assert own_share([0.9, -0.9, 0.9, -0.9]) == 1
    assert own_share([0.7] * 4) < 0.5


def test_many_series_are_clustered_by_behaviour():
    series = {i: autoregression(0.9 if i % 2 else -0.9, 300, i) for i in range(48)}
    maps = Ridge().fit(farcast.read(long(series, freq=None), season=1), 2).series["map"]
    assert not set(maps[::2]) & set(maps[1::2])


def test_horizon_groups_fade_into_each_other():
    shares = blend(np.array([0, 48, 96, 144]))
    np.testing.assert_allclose(shares.sum(axis=0), 1)
    assert np.abs(np.diff(shares)).max() <= 1 / 48 + 1e-12


def test_tpe_is_seeded_and_about_as_good_as_the_grid():
    y = wave(900)
    data = long({"a": y[:-24]})
    first, again = (farcast.forecast(data, 24, Ridge(search="tpe", trials=8)) for _ in range(2))
    pd.testing.assert_frame_equal(first, again)
    assert np.mean((first.forecast - y[-24:]) ** 2) < 1.5 * np.mean(
        (farcast.forecast(data, 24, "ridge").forecast - y[-24:]) ** 2
    )


def test_a_horizon_longer_than_the_history_continues_the_pattern():
    y = wave(500, period=12, noise=0.02)
    out = farcast.forecast(long({"a": y[:200]}, freq="MS"), 300, "ridge")
    assert np.corrcoef(out.forecast, y[200:])[0, 1] > 0.95


def test_short_series_fall_back_and_are_named():
    model = farcast.Forecaster(4, "ridge").fit(
        long({"one": [1.0], "two": [1.0, 2.0], "long": wave(500)}, aligned="end")
    )
    out = model.predict()
    assert out.forecast[out.unique_id != "long"].tolist() == [1] * 4 + [2] * 4
    assert any("seasonal naive for 2 series" in note and "one, two" in note for note in model.notes)


def test_a_long_hole_is_not_bridged_and_folds_do_not_overlap_training():
    y = wave(600)
    y[200:260] = y[400:402] = np.nan
    panel = farcast.read(long({"a": y}))
    runs = Training(panel, panel.ends, 10, "equal").runs(np.array([0]), 30)
    assert list(zip(runs.first, runs.first + runs.count - 1 + 10, strict=True)) == [(30, 200), (290, 600)]
    for fold in splits(panel, 10, "calm"):
        runs = fold.training.runs(np.array([0]), 30)
        assert (runs.first + runs.count - 1 + 10).max() <= fold.validation.first[0]


@pytest.mark.parametrize("options", [{"lookback": 0}, {"scope": "wide"}, {"trailing_share": 2}, {"search": "random"}])
def test_bad_settings_are_refused(options):
    with pytest.raises(FarcastError, match=next(iter(options))):
        Ridge(**options)


def test_validation_keeps_a_log_scale_only_for_multiplicative_growth():
    rng, time = np.random.default_rng(0), np.arange(180)
    season, noise = np.sin(2 * np.pi * time / 12), rng.standard_normal((20, 180))
    growing = np.exp(0.02 * time + 0.4 * season + 0.03 * noise.cumsum(axis=1))
    for values, expected in ((growing, True), (5 + 0.5 * time + 3 * season + 0.2 * noise, False)):
        assert Ridge().searched(farcast.read(long(dict(enumerate(values)), "MS")), 12).transforms.log == expected


def test_validation_keeps_a_yearly_season_and_recent_weights_only_where_they_help():
    def steps(y, horizon):
        return Ridge().searched(farcast.read(long({"a": y}, "D")), horizon).transforms

    weekly, yearly = wave(1800, period=7), wave(1800, period=365.25, noise=0)
    assert (steps(weekly + yearly, 90).cycle, steps(weekly, 90).cycle) == (pytest.approx(365.2425), None)
    changed = np.r_[autoregression(-0.9, 1000, 0), autoregression(0.9, 1000, 1)]
    assert (steps(changed, 1).weighting, steps(autoregression(0.9, 2000, 0), 1).weighting) == ("recent", "calm")
