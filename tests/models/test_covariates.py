import holidays
import numpy as np
import pandas as pd
import pytest
from samples import long, single, wave

import farcast
from farcast import FarcastError
from farcast.data.time.calendar import phases

RNG = np.random.default_rng(0)
DATA = long({"a": wave(405), "b": wave(405, 1)}).assign(
    x=RNG.uniform(0, 5, 810), promo=RNG.choice(["none", "tv", "mail"], 810)
)
DATA["y"] += 2 * DATA.x + 4 * (DATA.promo == "tv")
PAST, AHEAD = DATA[DATA.ds < DATA.ds[400]], DATA[DATA.ds >= DATA.ds[400]]
FUTURE = AHEAD.drop(columns="y")


@pytest.fixture(scope="module")
def model():
    return farcast.Forecaster(5, "ridge").fit(PAST, known=["x", "promo"])


def test_ridge_uses_known_numbers_and_text(model):
    out = model.predict(future=FUTURE.sample(frac=1, random_state=0))
    np.testing.assert_allclose(out.forecast, AHEAD.y, atol=1)
    np.testing.assert_allclose(model.predict(future=FUTURE.assign(x=FUTURE.x + 1)).forecast - out.forecast, 2, atol=0.3)


def test_trailing_rows_a_file_cutoffs_and_a_backtest_agree(model, file, tmp_path):
    expected = model.predict(future=FUTURE).forecast
    model.save(tmp_path / "m")
    others = (
        farcast.forecast(pd.concat([PAST, FUTURE]), 5, "ridge", known=["x", "promo"]),
        farcast.load(tmp_path / "m").predict(future=file(FUTURE.to_csv(index=False, sep=";", decimal=","))),
        model.predict(DATA, cutoffs=[DATA.ds[399]]),
        farcast.backtest(DATA, 5, "ridge", windows=1, known=["x", "promo"]).forecasts,
    )
    for other in others:
        np.testing.assert_allclose(other.forecast, expected)


def test_future_values_without_an_id_serve_every_series(model):
    shared = FUTURE[:5].drop(columns="unique_id")
    both = pd.concat([shared.assign(unique_id=name) for name in "ab"])
    pd.testing.assert_frame_equal(model.predict(future=shared), model.predict(future=both))


def test_missing_future_rows_are_listed(model):
    with pytest.raises(FarcastError, match="missing for b at 2024-01-17 19:00:00, b at 2024-01-17 20:00:00"):
        model.predict(future=FUTURE[:-2])
    with pytest.raises(FarcastError, match="--future"):
        model.predict()


def test_future_values_of_a_column_that_is_not_known(model):
    with pytest.raises(FarcastError, match=r"'rain'.*--known"):
        model.predict(future=FUTURE.assign(rain=1.0))
    with pytest.raises(FarcastError, match="--known"):
        farcast.forecast(PAST, 5, future=FUTURE)


def test_an_unseen_category_is_no_error(model):
    assert np.isfinite(model.predict(future=FUTURE.assign(promo="radio")).forecast).all()


def test_ridge_uses_a_leading_past_covariate_and_not_its_future():
    x = np.random.default_rng(1).standard_normal(1004)
    table = long({"a": 10 + x[:-4]}).assign(x=x[4:])  # y follows x by four steps
    model = farcast.Forecaster(6, "ridge").fit(table[:900], past="x")
    out = model.predict(table, cutoffs=[table.ds[950]])
    np.testing.assert_allclose(out.forecast[:4], table.y[951:955], atol=0.3)
    pd.testing.assert_frame_equal(
        out, model.predict(table.assign(x=table.x.mask(table.index > 950, 99)), cutoffs=[table.ds[950]])
    )


def test_a_model_says_what_it_cannot_use():
    table = PAST.assign(size=PAST.unique_id.map({"a": "big", "b": "small"}))
    assert "cannot use x, size" in farcast.Forecaster(2, "seasonal-naive").fit(table, known="x", static="size").notes[0]
    assert "ridge cannot use size" in farcast.Forecaster(2, "ridge").fit(table, known="x", static="size").notes[0]
    with pytest.raises(FarcastError, match="'x' changes within a"):
        farcast.read(table, static="x")


def test_ridge_uses_holidays():
    days = pd.date_range("2019-01-01", "2024-09-22")
    off = np.array([day in holidays.KR(years=day.year) for day in days])
    y = wave(len(days), period=7) - 5 * off
    out = farcast.forecast(single(days[:-10], y[:-10]), 10, "ridge", holidays="KR")  # across Chuseok
    assert off[-10:].sum() == 3
    np.testing.assert_allclose(out.forecast, y[-10:], atol=1)


def test_a_holiday_anywhere_in_a_period_marks_it():
    weeks = farcast.read(single(pd.date_range("2024-06-24", periods=3, freq="W-MON")), holidays="US")
    months = farcast.read(single(pd.date_range("2024-06-30", periods=3, freq="ME")), holidays="US")
    assert (weeks.known_covariates[:, 0].tolist(), months.known_covariates[:, 0].tolist()) == ([0, 1, 0], [1, 1, 0])
    with pytest.raises(FarcastError, match="'XX'"):
        farcast.read(single(pd.date_range("2024-01-01", periods=9)), holidays="XX")


def test_calendar_features_run_on_the_local_clock():
    times = pd.date_range("2024-03-30", periods=72, freq="h", tz="Europe/Berlin")
    panel = farcast.read(single(times))
    found = phases(panel.axis, panel.row_ticks, panel.seasons)
    np.testing.assert_allclose(found["time of day"] * 24, times.hour)
    np.testing.assert_allclose(found["day of week"] * 7, times.day_of_week)
