import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import long, single, wave

import farcast
from farcast import FarcastError


def following(times, steps=1, **options):
    return farcast.forecast(single(times), steps, "seasonal-naive", **options).date


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        ("2024/1/5 22:00|2024/1/5 23:00|2024/1/6 0:00", "2024-01-06 01:00"),
        ("12.01.2024|13.01.2024|14.01.2024", "2024-01-15"),
        ("1/12/24 10:00 PM|1/12/24 11:00 PM|1/13/24 12:00 AM", "2024-01-13 01:00"),
        ("Nov-99|Dec-99|Jan-00", "2000-02-01"),
        ("2024-01|2024-02|2024-03", "2024-04-01"),
        ("1960M11|1960M12|1961M01", "1961-02-01"),
        ("2024Q1|2024Q2|2024 q3", "2024-10-01"),
        ("2024년 1월 5일|2024년 1월 6일|2024년 1월 7일", "2024-01-08"),
        ("Jan 5, 2024|Sat, 6 January 2024|7th jan 2024", "2024-01-08"),
        ("20240130|20240131|20240201", "2024-02-02"),
        ("45292.0|45292.0416666667|45292.0833333333", "2024-01-01 03:00"),
        ("2024-W51|2024-W52|2025-W01", "2025-01-06"),
        ("2024-01-01 22:00|2024-01-01 23:00|2024-01-01 24:00", "2024-01-02 01:00"),
        ("01.11.2023|01.12.2023|01.01.2024|01.02.2024", "2024-03-01"),
    ],
)
def test_spellings(texts, expected):
    assert following(texts.split("|"))[0] == pd.Timestamp(expected)


def test_dates_that_read_both_ways_are_not_guessed():
    texts = ["01/02/2024", "01/03/2024", "01/04/2024"]
    with pytest.raises(FarcastError, match="--date-order"):
        following(texts)
    assert [str(following(texts, date_order=order)[0].date()) for order in ("dmy", "mdy")] == [
        "2024-05-01",
        "2024-01-05",
    ]


FREQUENCIES = [
    "s",
    "10s",
    "min",
    "15min",
    "h",
    "3h",
    "D",
    "B",
    "2D",
    "2W",
    "MS",
    "ME",
    "BME",
    "BMS",
    "QS",
    "QE",
    "QS-FEB",
    "YS",
    "YE",
]


@pytest.mark.parametrize(
    "freq", FREQUENCIES + [f"W-{day}" for day in ("MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN")]
)
def test_the_frequency_and_its_anchor_are_found_despite_gaps(freq):
    times = pd.date_range("2001-02-03", periods=130, freq=freq)
    kept = np.r_[np.random.default_rng(0).random(99) > 0.1, True]
    assert following(times[:100][kept], 30).tolist() == times[100:].tolist()


@pytest.mark.parametrize(("day", "expected"), [(15, [15, 15]), (30, [29, 30]), (31, [29, 31])])
def test_a_day_of_the_month_survives_a_leap_february(day, expected):
    times = [pd.Timestamp(2022, 1, day) + pd.DateOffset(months=months) for months in range(25)]
    assert following(times, 2).dt.day.tolist() == expected


def test_closed_days_and_hours_get_no_forecast():
    days = pd.date_range("2024-01-01", periods=90)
    assert set(following(days[days.day_of_week < 6].delete([9, 30]), 20).dt.day_of_week) == {0, 1, 2, 3, 4, 5}
    hours = pd.date_range("2024-01-01", periods=24 * 35, freq="h")
    hours = hours[(hours.day_of_week < 5) & (hours.hour >= 9) & (hours.hour < 17)]
    assert following(hours[:160], 40).tolist() == hours[160:].tolist()
    assert farcast.read(single(hours)).seasons == (8, 40)


@pytest.mark.parametrize(
    ("alias", "real"), [("H", "h"), ("h", "h"), ("M", "ME"), ("ME", "ME"), ("T", "min"), ("Q", "QE"), ("B", "B")]
)
def test_aliases_of_any_pandas(alias, real):
    times = pd.date_range("2020-01-01", periods=21, freq=real)
    assert following(times[:20], freq=alias)[0] == times[20]


@pytest.mark.parametrize(
    ("real", "given"), [("MS", "ME"), ("MS", "D"), ("h", "D"), ("W-MON", "W-SUN"), ("D", "B"), ("D", "fortnightly")]
)
def test_a_contradicting_freq_is_an_error(real, given):
    with pytest.raises(FarcastError):
        following(pd.date_range("2020-01-01", periods=40, freq=real), freq=given)


@pytest.mark.parametrize("zone", ["Europe/Berlin", "Asia/Kolkata", "America/New_York"])
@pytest.mark.parametrize("freq", ["h", "D"])
def test_zones_and_daylight_saving(zone, freq):
    times = pd.date_range("2024-02-01", "2024-11-20", freq=freq, tz=zone)
    history = times[times < "2024-10-20"]
    out = following(history, len(times) - len(history))
    assert str(out.dt.tz) == zone
    assert out.tolist() == times[len(history) :].tolist()
    from_text = following([stamp.isoformat() for stamp in history])  # two offsets, and no zone's name
    assert from_text[0].isoformat() == times[len(history)].isoformat()


def test_zoned_and_bare_times_do_not_mix():
    with pytest.raises(FarcastError, match="time zone"):
        following(["2024-01-01T00:00Z", "2024-01-01T01:00", "2024-01-01T02:00Z"])


def test_a_logger_that_jitters_is_put_on_its_grid():
    times = pd.date_range("2024-01-01", periods=300, freq="5min")
    assert (
        following(times + pd.to_timedelta(np.random.default_rng(0).integers(-9, 9, 300), "s"))[0]
        == times[-1] + times.freq
    )


def test_irregular_events_and_mixed_anchors_are_refused():
    events = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.random.default_rng(0).uniform(0, 1e7, 500).round(), "s")
    weeks = pd.concat([long({day: wave(30)}, f"W-{day}") for day in ("MON", "SUN")])
    for table in (single(events), weeks):
        with pytest.raises(FarcastError, match="--freq with --aggregate"):
            farcast.read(table)


@pytest.mark.parametrize("stray", ["1900-01-01 00:00:00", "2099-01-01 00:00:00"])
def test_a_stray_date_is_named(file, stray):
    table = single(pd.date_range("2024-01-01", periods=500, freq="min").astype(str).tolist())
    table.loc[123, "date"] = stray
    with pytest.raises(FarcastError, match=rf"row 125 \({stray}\)"):
        farcast.read(file(table.to_csv(index=False)))


@given(st.integers(-(10**6), 10**5) | st.integers(10**8, 10**9), st.integers(1, 500))
def test_whole_numbers_continue_at_their_own_step(first, step):
    """Those in between may be dates, such as 202401."""
    table = pd.DataFrame({"ds": first + step * np.array([0, 1, 2, 4, 5, 6]), "y": 1.5})
    assert farcast.forecast(table, 1, "seasonal-naive").ds.tolist() == [first + 7 * step]


def test_unix_time_only_when_said():
    seconds = 1_700_000_100 + 300 * np.arange(20)
    assert following(seconds)[0] == 1_700_006_100
    assert following(seconds, unix="s")[0] == pd.Timestamp(1_700_006_100, unit="s", tz="UTC")


@pytest.mark.parametrize("period", [4, 7, 12, 24, 168])
def test_seasons_come_from_the_values_when_time_is_whole_numbers(period):
    trend = np.linspace(0, 5, 12 * period)
    assert farcast.read(long({"a": wave(12 * period, period=period) + trend}, None)).season == period


def test_noise_and_random_walks_have_no_season():
    rng = np.random.default_rng(0)
    found = [
        farcast.read(long({"a": form(rng.standard_normal(300))}, None)).seasons for form in (np.array, np.cumsum) * 20
    ]
    assert sum(map(bool, found)) <= 2
