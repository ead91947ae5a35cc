import logging

import numpy as np
import pandas as pd
import polars as pl
import pytest
from samples import hourly, long, single, wave

import farcast
from farcast import FarcastError

DATA = hourly(2, 200)


def test_seasonal_naive_repeats_the_last_season():
    out = farcast.forecast(long({"a": np.arange(20.0)}, freq="D"), 9, "seasonal-naive")
    assert out.forecast.tolist() == [13, 14, 15, 16, 17, 18, 19, 13, 14]


@pytest.mark.parametrize(
    ("freq", "span", "steps"),
    [
        ("h", "2 days", 48),
        ("D", "4 weeks", 28),
        ("B", "2 weeks", 10),
        ("MS", "1 year", 12),
        ("W", "1 year", 52),
        ("h", "7", 7),
    ],
)
def test_a_horizon_may_be_a_span(freq, span, steps):
    assert len(farcast.forecast(long({"a": wave(80)}, freq=freq), span, "seasonal-naive")) == steps


@pytest.mark.parametrize("horizon", [0, -3, 2.5, "soon", 10**7, None, True])
def test_a_bad_horizon_is_refused(horizon):
    with pytest.raises(FarcastError):
        farcast.forecast(DATA, horizon)


@pytest.mark.parametrize(
    "options",
    [
        {"model": "prophet"},
        {"level": 0.8},
        {"level": 100},
        {"floor": "low"},
        {"seed": -1},
        {"time_limit": 0},
        {"colour": 1},
    ],
)
def test_bad_options_are_refused(options):
    with pytest.raises(FarcastError, match=next(iter(options)).replace("_", " ")):
        farcast.forecast(DATA, 3, **options)


def test_predict_before_fit():
    with pytest.raises(FarcastError, match="fit first"):
        farcast.Forecaster(3).predict()


def test_cutoffs():
    model = farcast.Forecaster(3, "seasonal-naive").fit(DATA[DATA.ds < "2024-01-07"])
    out = model.predict(DATA, cutoffs=["2024-01-08 05:30", "2024-01-10"])  # between steps, and past the data
    assert out.cutoff.astype(str).unique().tolist() == ["2024-01-08 05:00:00", "2024-01-10 00:00:00"]
    assert ((out.ds - out.cutoff) / pd.Timedelta("1h")).tolist() == [1, 2, 3] * 4
    with pytest.raises(FarcastError, match="backtest"):
        model.predict(DATA, cutoffs=["2024-01-06 22:00"])
    with pytest.raises(FarcastError, match="time zone"):
        model.predict(DATA, cutoffs=[pd.Timestamp("2024-01-08", tz="UTC")])


def test_stale_series_start_from_their_own_end_and_are_named(caplog):
    data = long({"old": np.r_[wave(40), [np.nan] * 20], "new": wave(60)}, freq="D")
    with caplog.at_level(logging.INFO, "farcast"):
        out = farcast.forecast(data, 1, "seasonal-naive")
    assert out.ds.astype(str).tolist() == ["2024-03-01", "2024-02-10"]
    assert "1 stale series, forecast from their own end: old" in caplog.text


@pytest.mark.parametrize("ids", [[7, 8], ["7", "007"], pd.Categorical(["b", "a"], ["b", "z", "a"]), [1.0, 2.5]])
def test_ids_come_back_unchanged(ids):
    data = DATA.assign(unique_id=pd.Series(ids).repeat(200).reset_index(drop=True))
    out = farcast.forecast(data, 2, "seasonal-naive")
    assert out.unique_id.dtype == data.unique_id.dtype
    assert set(out.unique_id) == set(ids)


def test_ids_match_across_types():
    data = DATA.assign(unique_id=np.repeat([1.0, 2.0], 200))
    model = farcast.Forecaster(2).fit(data)
    out = model.predict(data.assign(unique_id=np.repeat(["1", "2"], 200)))
    np.testing.assert_allclose(out.hi_80, model.predict().hi_80)


@pytest.mark.parametrize("kind", [pl.Date, pl.Datetime("ms"), pl.Datetime("us"), pl.Datetime("ns")])
def test_polars_in_polars_out(kind):
    data = long({"a": wave(60, period=7)}, freq="D")
    out = farcast.forecast(pl.from_pandas(data).cast({"ds": kind, "y": pl.Float32}), 3, "seasonal-naive")
    assert out.schema["ds"] == kind
    assert out.schema["forecast"] == pl.Float32
    assert str(out["ds"][0])[:10] == "2024-03-01"
    np.testing.assert_allclose(out["forecast"], data.y[-7:-4], rtol=1e-6)


def test_an_indexed_series_and_periods():
    out = farcast.forecast(pd.Series(wave(30), pd.period_range("2020-01", periods=30, freq="M", name="month")), 1)
    assert out.month.tolist() == [pd.Period("2022-07")]


def test_a_model_remembers_how_its_data_was_read(file):
    days = pd.date_range("2024-01-01", "2024-04-05")
    table = single(days.strftime("%d/%m/%Y"), np.r_[np.arange(95.0), -200]).assign(other=1)
    model = farcast.Forecaster(1, "seasonal-naive").fit(table[:60], target="value", missing=-200, season=1)
    out = model.predict(file(table[-4:].to_csv(index=False)))  # alone, these dates could be either way round
    assert (str(out.date[0].date()), out.forecast[0]) == ("2024-04-05", 94)


def test_a_panel_on_another_grid_is_put_on_the_models():
    data = long({"a": wave(60)}, freq="B")
    model = farcast.Forecaster(1, "seasonal-naive").fit(data[:55])
    assert model.predict(farcast.read(data[55:])).ds[0].day_name() == "Monday"
