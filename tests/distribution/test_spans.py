"""Totals and peaks over spans, and the gap before the first step."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.tseries.holiday import USFederalHolidayCalendar
from samples import assert_same, long, single, wave
from scipy import stats

import farcast
from farcast import FarcastError

DAYS = long({"a": wave(410, period=7), "b": wave(410, 1, period=7, level=30)}, "D", "2023-01-01")  # to 14 February


@pytest.fixture(scope="module")
def model():
    return farcast.Forecaster(50, "theta").fit(DAYS)


@given(st.sampled_from(["day", "week", "month", "quarter", 1, 5, 50]), st.integers(0, 20))
def test_totals_are_the_means_and_the_values_so_far_added_up(model, span, gap):
    steps = model.predict(point="mean").rename(columns={"forecast": "y"}).assign(ahead=True)
    wanted = steps.groupby("unique_id").cumcount() - gap
    if isinstance(span, int):
        groups = steps[wanted >= 0].groupby(["unique_id", wanted // span])
        expected = groups.agg({"ds": "min", "y": "sum"})[groups.size() == span]
    else:
        both = pd.concat([DAYS, steps.assign(wanted=1.0 * (wanted >= 0))], ignore_index=True)
        expected = both.groupby(["unique_id", both.ds.dt.to_period(span[0].upper())]).agg(
            {"ds": "min", "y": "sum", "wanted": "mean"}
        )
        expected = expected[
            (expected.wanted >= 0.5)
            & (expected.index.levels[1].end_time < steps.ds.max() + pd.Timedelta(days=1))[expected.index.codes[1]]
        ]
    if expected.empty:
        with pytest.raises(FarcastError, match="completes no"):
            model.predict(total_over=span, gap=gap)
        return
    table = model.predict(total_over=span, gap=gap)
    assert table.ds.tolist() == expected.ds.tolist()
    np.testing.assert_allclose(table.forecast, expected.y)
    assert (
        (table.lo_95 <= table.lo_80).all()
        and (table.lo_80 < table.forecast).all()
        and (table.forecast < table.hi_80).all()
    )


def test_a_span_that_the_horizon_does_not_complete_is_said(model):
    assert model.predict(total_over="month").ds.dt.month.tolist() == [2, 3] * 2
    assert model.notes[-1] == "left out the last month, of which the horizon covers only 4 steps"


@pytest.mark.parametrize(("flag", "how"), [("total_over", "sum"), ("peak_over", "max")])
def test_quantiles_are_those_of_the_paths(model, flag, how):
    table, paths = model.predict(**{flag: 25}), model.paths(5000)
    spans = paths.groupby(["unique_id", paths.groupby(["unique_id", "path"]).cumcount() // 25, "path"]).value.agg(how)
    low, high = (spans.groupby(level=[0, 1]).quantile(side).to_numpy() for side in (0.1, 0.9))
    assert (np.abs([table.lo_80 - low, table.hi_80 - high]) < 0.08 * (high - low)).all()
    np.testing.assert_allclose(np.sort(model.paths(5000, **{flag: 25}).value), np.sort(spans))


def test_lead_time_demand_of_counts_is_near_the_true_quantile():
    data = long({f"s{i}": np.random.default_rng(i).poisson(0.8, 500) for i in range(20)}, "D")
    found = farcast.forecast(data, 28, "zero-shot", total_over="4 weeks", quantiles=0.95)["q_0.95"]
    assert (found == found.round()).all() and found.mean() == pytest.approx(stats.poisson(0.8 * 28).ppf(0.95), rel=0.15)


def test_the_peak_of_noise_lies_above_its_level():
    data = single(
        pd.date_range("2024-01-01", periods=2400, freq="h"), 100 + np.random.default_rng(0).standard_normal(2400)
    )
    (peak,) = farcast.forecast(data, 24, "ridge", peak_over="day").itertuples()
    true = 100 + stats.norm.ppf(np.array([0.1, 0.5, 0.9]) ** (1 / 24))
    np.testing.assert_allclose([peak.lo_80, peak.forecast, peak.hi_80], true, atol=0.3)


def test_a_peak_that_has_been_reached_today_stands():
    data = single(pd.date_range("2024-01-01", periods=20 * 24 + 18, freq="h"), wave(498))
    data.loc[485, "value"] = 99
    assert farcast.forecast(data, 6, "seasonal-naive", peak_over="day").iloc[0].tolist() == [
        pd.Timestamp("2024-01-21"),
        *[99] * 5,
    ]


def test_a_local_day_may_have_23_hours():
    times = pd.date_range("2024-03-01", "2024-03-29 23:00", freq="h", tz="Europe/Berlin")
    assert farcast.forecast(single(times, np.ones(len(times))), 71, "naive", total_over="day").forecast.tolist() == [
        24,
        23,
        24,
    ]


def test_closed_days_add_nothing_and_gaps_are_filled():
    days = pd.date_range("2024-01-01", "2024-06-20")
    data = single(days, np.where(days.day_of_week == 6, np.nan, 10.0))
    data.loc[days == "2024-06-12", "value"] = np.nan
    model = farcast.Forecaster(10).fit(data)
    assert model.predict(total_over="month").forecast[0] == pytest.approx(250, abs=1)  # June has five Sundays
    assert any("filled values" in note for note in model.notes)


def test_trading_days_skip_holidays_in_spans():
    days = pd.bdate_range(
        "2022-01-03",
        "2024-06-28",
        freq=pd.offsets.CustomBusinessDay(calendar=USFederalHolidayCalendar()),
    )
    table = farcast.forecast(single(days, np.ones(len(days))), 9, "naive", holidays="US", total_over="week")
    assert table.forecast.tolist() == [4, 5]


def test_a_saved_model_keeps_the_year_so_far_or_asks_for_it(tmp_path):
    data = single(pd.date_range("2023-01-01", "2024-12-20"), np.ones(720))
    farcast.Forecaster(11, "naive").fit(data[:400]).update(data[400:]).save(tmp_path / "m.farcast")
    assert farcast.load(tmp_path / "m.farcast").predict(total_over="year").forecast.tolist() == [366]
    hours = single(pd.date_range("2024-01-01", "2024-12-31 11:00", freq="h"), np.ones(8772))
    model = farcast.Forecaster(12, "naive").fit(hours)
    with pytest.raises(FarcastError, match=r"since 2024-01-01.*Give the data"):
        model.predict(total_over="year")
    assert model.predict(hours, total_over="year").forecast.tolist() == [8784]


def test_a_gap_drops_the_first_steps(model):
    expected = model.predict().groupby("unique_id").tail(36).reset_index(drop=True)
    assert_same(model.predict(gap="2 weeks"), expected)
    assert_same(farcast.forecast(DAYS, 36, "theta", gap=14), expected)
    assert_same(model.predict(gap=14, horizon=2), expected.groupby("unique_id").head(2).reset_index(drop=True))
    with pytest.raises(FarcastError, match=r"not 40 after a gap of 14.*horizon of 54"):
        model.predict(gap=14, horizon=40)


@pytest.mark.parametrize("hours", [0, 10])
def test_a_day_ahead_backtest_is_issued_at_ten_and_sees_nothing_later(hours):
    data = single(pd.date_range("2024-01-01", periods=30 * 24 + hours, freq="h"), wave(720 + hours))
    rows = farcast.backtest(data, "1 day", "theta", gap=14, windows=3).forecasts
    assert rows.date.tolist() == data.date[648:720].tolist() and (rows.cutoff.dt.hour == 9).all()
    live = farcast.forecast(data[data.date <= rows.cutoff.max()], 24, "theta", gap=14)
    assert_same(rows[list(live)].tail(24).reset_index(drop=True), live)


@pytest.mark.parametrize(("flag", "how"), [("total_over", "sum"), ("peak_over", "max")])
def test_a_backtest_scores_whole_spans(flag, how):
    result = farcast.backtest(DAYS, 14, "theta", windows=2, **{flag: "1 week"})
    weeks = DAYS.groupby("unique_id").tail(28).groupby(np.arange(56) // 7).y.agg(how)
    np.testing.assert_allclose(result.forecasts.actual, weeks)
    assert result.scores.mae[0] == pytest.approx((result.forecasts.forecast - weeks).abs().mean())


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"total_over": 7, "peak_over": 7}, "not both"),
        ({"total_over": 0}, "at least 1"),
        ({"peak_over": "fortnight"}, "not a span"),
        ({"total_over": "year"}, "completes no year"),
        ({"gap": -1}, "at least 0"),
    ],
)
def test_bad_requests_are_refused(model, options, words):
    with pytest.raises(FarcastError, match=words):
        model.predict(**options)


@pytest.mark.parametrize("how", ["max", "min"])
def test_resampling_by_the_extreme(how):
    data = single(pd.date_range("2024-01-01", periods=240, freq="h"))
    np.testing.assert_array_equal(
        farcast.read(data, freq="D", aggregate=how).values, data.resample("D", on="date").value.agg(how)
    )


def test_a_late_value_does_not_turn_tomorrows_peak_into_todays():
    data = single(pd.date_range("2024-01-01", "2024-01-20 08:00", freq="h"))
    with pytest.raises(FarcastError, match="from 2024-01-20 23:00:00 to 2024-01-21 22:00:00, completes no day"):
        farcast.forecast(data, 24, "naive", gap=14, peak_over="day")
    assert farcast.forecast(data, 26, "naive", gap=14, peak_over="day").date.tolist() == [pd.Timestamp("2024-01-21")]


@pytest.mark.parametrize("end", ["2024-04-03", "2024-10-30"])
def test_day_ahead_windows_keep_to_the_local_clock(end):
    data = single(pd.date_range(end=f"{end} 23:00", periods=900, freq="h", tz="Europe/Berlin"))
    rows = farcast.backtest(data, 25, "naive", gap=14, stride=24, windows=8).forecasts
    assert rows.cutoff.dt.hour.nunique() == 1 and rows.cutoff.dt.date.nunique() == 8
