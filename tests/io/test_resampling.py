"""Resampled readings: a period that a series covers only in part is not its total."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import long

import farcast
from farcast.io.tables import as_frame

METERS = long({"a": np.ones(24 * 20), "b": np.ones(24 * 20)})
IS_B = METERS.unique_id == "b"


def sums(table, **options):
    panel = farcast.read(table, **{"freq": "D", "aggregate": "sum"} | options)
    return {name: rows.set_index("ds").y for name, rows in as_frame(panel, "y").groupby("unique_id")}


@given(st.integers(0, 200), st.integers(280, 480))
def test_a_series_own_first_and_last_periods_count_only_if_whole(begin, stop):
    found = sums(METERS[~IS_B | METERS.index.isin(480 + np.arange(begin, stop))])
    assert found["a"].tolist() == [24] * 20
    assert found["b"].dropna().tolist() == [24] * (stop // 24 + (-begin // 24))


def test_a_late_meter_is_forecast_with_the_rest():
    out = farcast.forecast(METERS[:-7], 2, "seasonal-naive", freq="D", aggregate="sum")
    assert (
        out[["ds", "forecast"]].astype(str).to_numpy().tolist() == [["2024-01-21", "24.0"], ["2024-01-22", "24.0"]] * 2
    )


def test_gaps_says_what_an_absent_reading_is():
    table = METERS.drop(480 + np.r_[30:33, 72:96])
    assert sums(table)["b"][:5].fillna(-1).tolist() == pytest.approx([24, 24, 24, -1, 24])
    assert sums(table, gaps="zero")["b"][:5].tolist() == [24, 21, 24, 0, 24]
    assert sums(table, gaps="missing")["b"][:5].fillna(-1).tolist() == [24, -1, 24, -1, 24]
    assert "lost readings in the sums of 1 period" in " ".join(farcast.read(table, freq="D", aggregate="sum").notes)


def test_a_long_outage_gives_no_sum_and_hours_with_no_event_count_as_zero():
    assert sums(METERS.drop(480 + np.arange(30, 40)))["b"][:3].fillna(-1).tolist() == [24, -1, 24]
    events = METERS.assign(y=1 + METERS.index % 2).drop(480 + np.arange(30, 32))
    assert sums(events)["b"][:3].tolist() == [36, 33, 36]
    assert sums(METERS[:-7], gaps="zero")["b"].iloc[-1] == 17


@pytest.mark.parametrize("ones", [[5], range(300, 480, 2)], ids=["a lone one", "later ones"])
def test_a_meter_that_reads_one_is_still_a_meter(ones):
    table = METERS.assign(y=np.where(METERS.index.isin(ones), 1, 2 + METERS.index % 2)).drop(480 + np.arange(30, 40))
    assert sums(table)["b"][:3].fillna(-1).tolist() == [60, -1, 60]


def test_weekends_and_holidays_do_not_make_trading_months_partial():
    days = pd.bdate_range("2024-01-02", "2024-12-31")
    days = days[~days.isin(pd.to_datetime(["2024-02-19", "2024-05-27", "2024-07-04", "2024-09-02", "2024-12-25"]))]
    found = sums(pd.DataFrame({"unique_id": "a", "ds": days, "y": 1.0}), freq="MS")["a"]
    assert (len(found), found.sum()) == (12, len(days))


def test_transactions_that_pause_are_whole():
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.random.default_rng(0).integers(0, 182, 2000), "D")
    table = pd.DataFrame({"unique_id": np.where(days < "2024-05-10", ["a", "b"] * 1000, "a"), "ds": days, "y": 1.0})
    found = sums(table, freq="MS")
    assert (found["a"].sum() + found["b"].sum(), found["b"].iloc[-1]) == (2000, 0)


@pytest.mark.parametrize(("hours", "start"), [(24, "2024-01-12"), (34, "2024-01-12"), (10, "2024-01-11")])
def test_new_rows_that_end_within_a_period(hours, start):
    model = farcast.Forecaster(7, "seasonal-naive").fit(METERS[METERS.ds < "2024-01-11"], freq="D", aggregate="sum")
    out = model.predict(METERS[METERS.ds.isin(METERS.ds[240 : 240 + hours])])
    assert (str(out.ds[0].date()), set(out.forecast)) == (start, {24})
