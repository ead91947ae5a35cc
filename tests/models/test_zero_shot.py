"""What the pretrained network must know, and how it is served."""

import subprocess
import sys
from importlib.resources import files

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import assert_same, hourly, long, wave

import farcast
from farcast.models.zero_shot import model as zero_shot
from farcast.models.zero_shot.history import Seasons
from farcast.models.zero_shot.seasons import possible_seasons

NUMBERS = ["lo_95", "lo_80", "forecast", "hi_80", "hi_95"]


def forecast(values, freq, horizon, **options):
    return farcast.forecast(long({"a": values}, freq), horizon, "zero-shot", freq=freq, **options)


def noise(length, size=1.0, seed=0):
    return np.random.default_rng(seed).normal(0, size, length)


def test_the_weights_are_small():
    assert sum(weight.size for weight in zero_shot.pretrained_weights().values()) < 2_000_000
    assert len(files("farcast.models.zero_shot").joinpath("weights.npz").read_bytes()) < 6_000_000


def test_it_needs_neither_torch_nor_catboost():
    code = "import sys, farcast; farcast.forecast(sys.argv[1], 6, 'zero-shot'); print({'torch', 'catboost'} & set(sys.modules))"
    sales = files("farcast").parent.parent / "examples/sales.csv"
    assert subprocess.run([sys.executable, "-c", code, sales], capture_output=True, text=True).stdout == "set()\n"


def test_a_saved_model_keeps_its_weights_when_the_package_has_others(tmp_path, monkeypatch):
    data = hourly(2, 200)
    model = farcast.Forecaster(6, "zero-shot").fit(data)
    model.save(tmp_path / "m.farcast")
    others = {name: weight * np.float16(0.9) for name, weight in zero_shot.pretrained_weights().items()}
    monkeypatch.setattr(zero_shot, "pretrained_weights", lambda: others)
    pd.testing.assert_frame_equal(farcast.load(tmp_path / "m.farcast").predict(), model.predict())
    assert not np.allclose(farcast.forecast(data, 6, "zero-shot").hi_95, model.predict().hi_95, atol=1e-3)


@pytest.mark.parametrize(
    ("freq", "season", "expected"),
    [
        ("YS", None, Seasons()),
        ("MS", None, Seasons(12)),
        ("W", None, Seasons(52)),
        ("D", None, Seasons(7, 0, True)),
        ("B", None, Seasons(5, 0, True)),
        ("h", None, Seasons(24, 168, True)),
        ("10s", None, Seasons(360, 8640)),
        ("D", 7, Seasons(7)),
        ("D", (7, 30), Seasons(7, 30)),
        ("h", (24, 168, 8766), Seasons(24, 168, True)),
    ],
)
def test_seasons_come_from_the_calendar_or_the_user(freq, season, expected):
    assert possible_seasons(farcast.read(long({"a": wave(40)}, freq), season=season)) == [expected]


@pytest.mark.parametrize("days", [5, 7])
def test_an_undated_day_finds_its_week(days):
    steps = np.arange(24 * days * 7)
    y = (10 + 3 * np.sin(2 * np.pi * steps / 24)) * np.where(steps // 24 % days == 2, 0.5, 1) + noise(len(steps), 0.1)
    out = farcast.forecast(pd.DataFrame({"ds": steps, "y": y})[: -24 * days], 24 * days, "zero-shot", season=24)
    assert np.abs(out.forecast - y[-24 * days :]).mean() < 0.3


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    st.sampled_from(["YS", "QS", "MS", "W", "D", "B", "h", "15min"]),
    st.integers(1, 120),
    st.integers(1, 60),
    st.sampled_from([1e-12, 1e-3, 7.0, 1e15]),
    st.sampled_from([0, 5, -20]),
)
def test_any_frequency_history_and_horizon_in_any_units(freq, length, horizon, unit, level):
    y = level + noise(length, seed=length).cumsum()
    plain, scaled = (forecast(y * one, freq, horizon)[NUMBERS].to_numpy() / one for one in (1, unit))
    assert np.isfinite(plain).all() and (np.diff(plain) >= 0).all()
    np.testing.assert_allclose(scaled, plain, atol=1e-3 * np.abs(plain).max())


def test_a_longer_horizon_or_an_odd_neighbour_changes_nothing():
    data = {"a": wave(300)}
    alone = farcast.forecast(long(data), 6, "zero-shot")
    assert_same(farcast.forecast(long(data), 500, "zero-shot")[:6], alone)
    assert_same(farcast.forecast(long(data | {"odd": np.exp(np.arange(300) / 9)}), 6, "zero-shot")[:6], alone)


def test_a_gap_is_masked_and_not_filled():
    panel = farcast.read(long({"a": np.where(np.arange(300) % 17 == 3, np.nan, wave(300))}))
    other = farcast.Panel(**panel.__getstate__() | {"values": np.where(panel.observed, panel.values, 1e6)})
    model = farcast.ZeroShot().fit(panel, 6)
    np.testing.assert_array_equal(*(model.predict(one, one.latest).quantiles for one in (panel, other)))


def test_after_a_gap_the_forecast_reaches_further():
    model, table = farcast.Forecaster(12, "zero-shot").fit(long({"a": wave(300)})), long({"a": wave(310)})
    table.loc[300:304, "y"] = np.nan
    later = model.predict(table, cutoffs=[table.ds[304]])
    np.testing.assert_allclose(later[NUMBERS][:7], model.predict()[NUMBERS][5:], atol=1e-4)


def test_a_few_values_after_a_long_gap_keep_the_seasons_from_before_it():
    y = wave(4000)
    gappy = np.where((np.arange(4000) > 2000) & (np.arange(4000) < 3950), np.nan, y)[:3952]
    out = farcast.forecast(long({"before": wave(3952, 1), "gappy": gappy}), 48, "zero-shot")[48:]
    assert np.abs(out.forecast - y[3952:]).mean() < 0.4 and (out.hi_95 < 16).all()


@pytest.mark.parametrize("off", [0, 1, 10])
def test_a_quiet_summer_does_not_hide_the_winter(off):
    times = pd.date_range("2020-01-01", "2023-10-31 23:00", freq="h")
    y = np.where(times.month.isin([11, 12, 1, 2, 3]), 100, off) * (1 + noise(len(times), 0.05))
    out = farcast.forecast(pd.DataFrame({"ds": times, "y": y}), 1440, "zero-shot", point="median")[336:]
    assert 50 < out.forecast.mean() < 125 and out.hi_95.mean() > 100  # it falls short, as the model card says


def test_a_constant_is_the_surer_the_longer_it_has_lasted():
    short, lasting = (forecast([1000.5] * length, "D", 28) for length in (2, 300))
    assert (short.forecast == 1000.5).all() and (lasting.forecast == 1000.5).all()
    assert (short.hi_95 > 1100).all() and (lasting.hi_95 < 1030).all()
    assert (forecast([0.0] * 9, "D", 28)[NUMBERS] == 0).all(axis=None)


def test_a_third_season_is_named():
    assert "ignores that of 90" in str(farcast.Forecaster(3, "zero-shot").fit(hourly(1), season=(5, 30, 90)).notes)
    assert "ignores" not in str(farcast.Forecaster(3, "zero-shot").fit(long({"a": wave(60)}, "D")).notes)


def test_retraining_renews_the_validation_though_the_weights_stay(tmp_path):
    data = long({"a": wave(900) + noise(900, 2) * (np.arange(900) >= 600)})
    farcast.Forecaster(24, "zero-shot").fit(data[:600]).save(path := tmp_path / "m.farcast")
    assert farcast.retrain(path, data).replaced
    assert farcast.load(path).pipeline.end == farcast.read(data).last


def test_it_follows_a_line_and_a_wave():
    steps = np.arange(96)
    y = 100 + 2 * steps + 15 * np.sin(2 * np.pi * steps / 12)
    np.testing.assert_allclose(forecast(y[:84], "MS", 12).forecast, y[84:], rtol=0.012)


@pytest.mark.parametrize(("freq", "length"), [("MS", 40), ("W", 120), ("D", 90), ("h", 400)])
@pytest.mark.parametrize(("place", "factor"), [(-1, 10), (-1, 0.2), (-9, 0.1), (-9, 1000)])
def test_one_wrong_value_moves_the_forecast_little(freq, length, place, factor):
    y = 500 + noise(length, 15)
    y[place] *= factor
    assert forecast(y, freq, 14).forecast.between(460, 540).all()


def test_a_change_that_lasts_is_followed():
    out = forecast(np.r_[np.full(150, 100), np.full(21, 250)] + noise(171, 4), "D", 14)
    assert out.forecast.between(230, 270).all()


def test_a_lockdown_long_ago_leaves_no_trace():
    y = 1000 + noise(120, 40)
    y[50:68] *= 0.05
    out = forecast(y, "MS", 12)
    assert out.forecast.between(920, 1080).all() and (out.hi_95 < 1400).all()


def test_growth_goes_on_after_a_reset():
    y = 200 + 2.0 * np.arange(300) - 350 * (np.arange(300) >= 240) + noise(300)
    assert 0.75 < (forecast(y, "D", 30).forecast.iloc[-1] - y[-1]) / 60 < 1.15


def test_a_peak_that_came_twice_comes_again():
    out = forecast(np.where(np.arange(27) % 12 == 7, 300, 100) + noise(27, 4), "MS", 12).forecast
    assert 260 < out[4] < 340 and out.drop(4).between(85, 115).all()


def test_closed_hours_and_days_stay_closed():
    steps = np.arange(24 * 42)
    is_open = (steps % 24 >= 9) & (steps % 24 < 18) & (steps // 24 % 7 != 6)
    out = forecast(np.random.default_rng(0).poisson(40 * is_open), "h", 168, point="median")
    assert (out.hi_95[~is_open[:168]] == 0).all() and np.abs(out.forecast[is_open[:168]] - 40).mean() < 2.5


def test_sparse_demand_is_not_taken_for_closed_nor_a_winter_dawn_for_night():
    sparse = long(dict(enumerate(np.random.default_rng(0).poisson(0.2, (100, 60)))), "MS")
    assert (farcast.forecast(sparse, 12, "zero-shot").forecast > 0).mean() > 0.97
    steps = np.arange(8766 * 3)
    sun = np.maximum(-np.cos(2 * np.pi * steps / 24) - 0.5 * np.cos(2 * np.pi * steps / 8766), 0)
    days = forecast(sun, "h", 4800).hi_95.to_numpy().reshape(200, 24)[:, (np.arange(24) - len(steps)) % 24]
    assert (days[:, 0] == 0).all() and (days[:7, 6] == 0).all() and (days[170:190, 6] > 0.1).all()


def test_a_series_that_ended_stays_ended():
    assert (forecast(np.r_[50 + noise(40, 5), np.zeros(14)], "MS", 6).forecast < 1).all()


def test_a_year_ahead_has_the_summer_and_its_daily_shape():
    steps = np.arange(8766 * 4)
    summer = (1 - np.cos(2 * np.pi * steps / 8766)) / 2
    y = 100 + 30 * summer + (5 + 20 * summer) * np.sin(2 * np.pi * steps / 24) + noise(len(steps), 2)
    days = forecast(y[:-8766], "h", 8760).forecast.to_numpy().reshape(365, 24)[170:200]
    assert 124 < days.mean() < 136 and 40 < np.ptp(days, axis=1).mean() < 58


@pytest.mark.parametrize("kind", ["walk", "noise", "lognormal"])
def test_its_own_intervals_hold(kind):
    shocks = noise((400, 92))
    y = {"walk": 200 + shocks.cumsum(axis=1), "noise": 50 + shocks, "lognormal": np.exp(0.6 * shocks)}[kind]
    model = farcast.Forecaster(12, "zero-shot").fit(long(dict(enumerate(y[:, :80])), "MS"))
    out = model.predict().assign(y=y[:, 80:].ravel())
    assert 0.74 < (held := out.y.between(out.lo_80, out.hi_80).mean()) < 0.9
    assert out.y.between(out.lo_95, out.hi_95).mean() > 0.92
    assert model.explain().coverage.set_index("nominal").held[0.8] == pytest.approx(held, abs=0.07)


@pytest.mark.parametrize(("draw", "mean"), [(lambda rng: rng.poisson(0.3, (60, 400)), 0.3), (lambda rng: rng.lognormal(0, 0.8, (60, 400)), np.exp(0.32))])  # fmt: skip
def test_the_mean_is_that_of_skewed_demand(draw, mean):
    table = long(dict(enumerate(draw(np.random.default_rng(0)))), "D")
    assert farcast.forecast(table, 7, "zero-shot", point="mean").forecast.mean() == pytest.approx(mean, rel=0.08)


def test_it_is_calibrated_in_an_ensemble_and_validated_in_full_for_rejection():
    data = hourly(3, 400)
    assert farcast.Forecaster(6, ["zero-shot", "theta"]).fit(data).pipeline.calibration.applied
    brief, full = (farcast.Forecaster(6, "zero-shot", **options).fit(data) for options in ({}, {"reject": 0.2}))
    assert len(full.residuals()) > 3 * len(brief.residuals()) > 0
    assert_same(full.predict()[NUMBERS], brief.predict()[NUMBERS])
