"""The calendar's effects."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import long, shop_days, single

import farcast
from farcast.effects.daily import baseline
from farcast.effects.model import Effects
from farcast.effects.named_days import named_days

DAYS = pd.date_range("2021-01-01", "2024-12-31")
PAST = DAYS < "2024-01-01"


def ahead(table, horizon=366, **reading):
    """The effect on each series' next steps."""
    panel = farcast.read(table, **reading)
    effects, series = Effects.fit(panel, horizon)
    panel = panel.extended(panel.ends + horizon)
    return effects.split(panel, series, panel.latest, horizon)[1].effect


@pytest.mark.parametrize(
    ("name", "rule"),
    [
        ("the last working day of the month", pd.offsets.BMonthEnd()),
        ("the first working day of the month", pd.offsets.BMonthBegin()),
        ("the last day of the month", pd.offsets.MonthEnd()),
        ("the third Friday of the month", pd.offsets.WeekOfMonth(week=2, weekday=4)),
        ("the last Monday of the month", pd.offsets.LastWeekOfMonth(weekday=0)),
        ("Easter Sunday", pd.offsets.Easter()),
        ("31 December", pd.offsets.YearEnd()),
    ],
)
def test_names_fall_where_pandas_puts_them(name, rule):
    on = named_days((DAYS[0] - pd.Timestamp(0)).days, len(DAYS), None).only((name,)).falls_on.toarray()[0] > 0
    assert DAYS[on].equals(pd.date_range(DAYS[0], DAYS[-1], freq=rule))


@given(st.integers(0, 999), st.integers(1, 70))
def test_the_baseline_is_a_trimmed_mean_of_the_same_weekday(seed, days):
    rng = np.random.default_rng(seed)
    values = np.where(rng.random(days) < 0.2, np.nan, rng.normal(size=days))
    for day, found in enumerate(baseline(values[None])[0]):
        around = [values[at] for at in range(day - 21, day + 22, 7) if 0 <= at < days and at != day]
        kept = sorted(value for value in around if value == value)[1:-1]
        assert found == pytest.approx(np.mean(kept) if kept else np.nan, nan_ok=True)


PAYDAYS = pd.DatetimeIndex([pd.offsets.BDay().rollback(day) for day in DAYS[DAYS.day == 25]])
GOOD_FRIDAYS = pd.date_range(DAYS[0], DAYS[-1], freq=pd.offsets.Easter()) - pd.Timedelta(days=2)


@pytest.mark.parametrize(
    ("on", "factor"),
    [
        (DAYS.day == 10, 2),
        (DAYS.is_month_end, 3),
        (DAYS.is_quarter_end, 3),
        (DAYS.isin(PAYDAYS), 1.6),
        ((DAYS - DAYS[0]).days % 14 == 0, 2),
        ((DAYS.month == 11) & (DAYS.day == 11), 4),
        ((DAYS.month == 12) & (DAYS.day == 25), 0),
        (DAYS.isin(GOOD_FRIDAYS), 0.4),
    ],
)
def test_a_kind_of_day_is_learned_in_full_and_no_other(on, factor):
    found = ahead(single(DAYS[PAST], (shop_days(DAYS) * np.where(on, factor, 1))[PAST])).factor[0]
    on, same_weekday = on[~PAST], np.isin(DAYS[~PAST].day_of_week, DAYS[on].day_of_week)
    usual = np.median(found[~on & same_weekday])  # one week of a fortnight is high, or the other is low
    np.testing.assert_allclose(found[on] / usual, factor, rtol=0.1)
    assert np.mean(np.abs(np.log(found[~on & ~same_weekday] if usual != 1 else found[~on])) > 0.05) < 0.01


def test_an_amount_is_learned_as_an_amount():
    growing = (shop_days(DAYS) * np.linspace(1, 4, len(DAYS)) + 500 * (DAYS.day == 5))[PAST]
    only = (500 * shop_days(DAYS) / 100 * (DAYS.day == 5))[PAST]
    found = ahead(long({"growing": growing, "only": only, "signed": growing - 400}, "D", "2021-01-01"), 31)
    np.testing.assert_allclose(found.offset[:, 4], [500, 465, 500], rtol=0.1)
    assert (found.factor == 1).all() and np.abs(np.delete(found.offset, 4, axis=1)).max() < 25


def test_noise_one_wild_day_and_sparse_demand_give_no_effects():
    rng = np.random.default_rng(0)
    series = {
        f"typo {seed}": shop_days(DAYS, seed) * np.where(np.arange(len(DAYS)) == 40 * seed, 50, 1)
        for seed in range(1, 21)
    }
    series |= {f"sparse {seed}": rng.poisson(0.2, len(DAYS)) * rng.integers(1, 9, len(DAYS)) for seed in range(20)}
    found = ahead(long(series, "D", "2021-01-01"))
    assert np.mean((np.abs(found.factor - 1) > 0.1) | (found.offset != 0)) < 0.001 and found.factor.min() > 0.5


def test_series_share_an_effect_but_one_without_it_does_not_get_it():
    lift = np.where((DAYS.month == 2) & (DAYS.day == 14), 2, 1)
    series = {f"s{seed}": (shop_days(DAYS, seed) * lift)[PAST] for seed in range(5)}
    series |= {"young": shop_days(DAYS, 7)[PAST][-200:], "without": shop_days(DAYS, 8)[PAST]}
    found = ahead(long(series, "D", "2021-01-01", aligned="end")).factor[:, 44]
    np.testing.assert_allclose(found, [2, 2, 2, 2, 2, 1, 1.85], rtol=0.1)


def test_stores_that_shut_stay_shut_beside_others_that_open():
    christmas = (DAYS.month == 12) & (DAYS.day == 25)
    series = {f"s{seed}": (shop_days(DAYS, seed) * ~(christmas & (seed < 5)))[PAST][365:] for seed in range(8)}
    found = ahead(long(series, "D", "2022-01-01")).factor[:, christmas[~PAST]].ravel()
    assert not found[:5].any() and found[5:].min() > 0.9


@pytest.mark.parametrize("seed", range(4))
def test_a_ramp_that_was_seen_twice_belongs_to_its_dates(seed):
    ramp = np.where((DAYS.month == 12) & (DAYS.day <= 24), 1 + DAYS.day / 12, 1)
    found = ahead(single(DAYS[PAST][365:], (shop_days(DAYS, seed) * ramp)[PAST][365:])).factor[0]
    late = (DAYS[~PAST].month == 12) & (DAYS[~PAST].day > 12)
    np.testing.assert_allclose(found[late], ramp[~PAST][late], rtol=0.25)


def test_each_holiday_has_its_own_effect_and_so_have_the_days_around_it():
    thanksgiving = pd.DatetimeIndex(["2021-11-25", "2022-11-24", "2023-11-23", "2024-11-28"])
    labor_day = pd.DatetimeIndex(["2021-09-06", "2022-09-05", "2023-09-04", "2024-09-02"])
    factor = np.select(
        [DAYS.isin(thanksgiving), DAYS.isin(labor_day), DAYS.isin(labor_day - pd.Timedelta(days=2))], [0.3, 1.5, 2], 1
    )
    found = ahead(single(DAYS[PAST], (shop_days(DAYS) * factor)[PAST]), holidays="US").factor[0]
    np.testing.assert_allclose(found, factor[~PAST], atol=0.16)


def test_easter_moves_with_its_week_and_working_days_with_their_month():
    weeks = pd.date_range("2019-01-06", "2024-12-29", freq="W")
    easter = weeks.isin(pd.date_range(weeks[0], weeks[-1], freq=pd.offsets.Easter()))
    noise = 1 + 0.02 * np.random.default_rng(0).normal(size=len(weeks))
    found = ahead(single(weeks[:-52], (100 * noise * (1 + easter))[:-52]), 52).factor[0]
    np.testing.assert_allclose(found, 1 + easter[-52:], rtol=0.06)
    months = pd.date_range("2015", periods=121, freq="MS").to_numpy("M8[D]")
    working = np.busday_count(months[:-1], months[1:])
    out = farcast.forecast(single(months[:108], (working * noise[:120] ** 0.3)[:108]), 12)
    assert np.abs(out.forecast - working[108:]).max() < 0.6


def test_a_summer_day_gets_its_own_shape_from_the_winter():
    hours = pd.date_range("2022-01-01", "2024-01-01", freq="h", inclusive="left")
    summer, afternoon = np.cos(2 * np.pi * (hours.day_of_year - 196) / 365), np.cos(2 * np.pi * (hours.hour - 15) / 24)
    values = 100 + (20 + 15 * summer) * afternoon + np.random.default_rng(0).normal(size=len(hours))
    found = ahead(single(hours, values), 24 * 200).offset[0].reshape(-1, 24)
    np.testing.assert_allclose(found[[13, 195], 15], [-15, 15], atol=1)
