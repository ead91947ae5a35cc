import numpy as np
import pandas as pd
import pytest
from samples import long, shop_days, single, wave

import farcast
from farcast import FarcastError

DAYS = pd.date_range("2024-01-01", "2024-12-31")
FAIRS = ["2024-02-06", "2024-05-15", "2024-09-19", "2025-01-09"]
LIFT = np.select(
    [DAYS.isin(pd.DatetimeIndex(FAIRS)), DAYS.isin(pd.DatetimeIndex(FAIRS) + pd.Timedelta(days=1))], [3, 0.5], 1
)
SHOPS = long({"north": shop_days(DAYS) * LIFT, "south": shop_days(DAYS, 1)}, "D").rename(columns={"unique_id": "store"})
EVENTS = pd.DataFrame({"name": "fair", "date": FAIRS, "after": 1, "store": "north"})


@pytest.fixture(scope="module")
def model():
    return farcast.Forecaster(14).fit(SHOPS, events=EVENTS)


def by_store(table):
    return table.forecast.to_numpy().reshape(2, -1)


def test_a_file_as_people_save_it_marks_the_right_rows(tmp_path):
    path = tmp_path / "events.csv"
    path.write_text(
        "\ufeffName;Date;End;Before;STORE;\nsale;01.03.2024;13.03.2024;;;\nfair;05.06.2024;;2;south;\n;;;;;\n"
    )
    panel = farcast.read(SHOPS, events=path)
    assert panel.known_covariate_names == ("2 days before fair", "the day before fair", "fair", "sale")
    north, south = panel.known_covariates.reshape(2, len(DAYS), -1) > 0
    assert [str(DAYS[south[:, column]].item().date()) for column in range(3)] == [
        "2024-06-03",
        "2024-06-04",
        "2024-06-05",
    ]
    assert not north[:, :3].any() and DAYS[north[:, 3]].equals(pd.date_range("2024-03-01", "2024-03-13"))
    with pytest.raises(FarcastError, match="is also an input"):
        farcast.forecast(SHOPS, 2, events=path, output=path)


def test_an_event_marks_the_hours_of_its_local_day_and_the_month_that_holds_it():
    hours = pd.date_range("2024-02-04", periods=120, freq="h", tz="Asia/Seoul")
    events = pd.DataFrame({"name": ["a"], "date": ["2024-02-06"], "end": ["2024-02-07"]})
    assert np.flatnonzero(farcast.read(single(hours), events=events).known_covariates).tolist() == list(range(48, 96))
    months = farcast.read(single(pd.date_range("2023-12-31", periods=5, freq="ME")), events=events)
    assert months.known_covariates.ravel().tolist() == [0, 0, 2, 0, 0]


def test_three_sightings_are_learned_for_their_own_series_and_saved(model, tmp_path):
    model.save(tmp_path / "m.farcast")
    north, south = by_store(farcast.load(tmp_path / "m.farcast").predict())
    np.testing.assert_allclose(north[8:10] / north[1:3], [3, 0.5], rtol=0.12)
    np.testing.assert_allclose(south[8:10] / south[1:3], 1, rtol=0.05)
    parts = model.explain().effects
    assert parts.fair[8] == pytest.approx(north[8] - north[1], rel=0.1) and parts.fair[14:].abs().max() == 0


def test_ridge_reads_events_too():
    north = by_store(farcast.forecast(SHOPS, 14, "ridge", events=EVENTS))[0]
    assert north[8] > 2 * north[1]


def test_a_later_table_moves_a_date_and_keeps_the_past_ones(model):
    moved = pd.DataFrame({"name": "fair", "date": ["2025-01-02"], "store": "north"})
    north = by_store(model.predict(SHOPS.groupby("store").tail(3), events=moved))[0]
    assert north[1] == pytest.approx(3 * north[8], rel=0.12)
    with pytest.raises(FarcastError, match="fitted without 'gala'"):
        model.predict(SHOPS, events=moved.assign(name="gala"))
    with pytest.raises(FarcastError, match="fitted without 'fair'"):
        farcast.Forecaster(3, "naive").fit(SHOPS).predict(SHOPS, events=moved)


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"shop": "north"}, "column 'shop'"),
        ({"date": ["2024-02-06", "soon", "2024-09-19", "2025-01-09"]}, "Row 1 of the events has no valid date"),
        ({"end": "2024-03-01"}, "Row 1 of the events must end"),
        ({"before": -1}, "whole number of days"),
        ({"before": 1.5}, "whole number of days"),
        ({"name": ["a", "", "b", "c"]}, "has no name"),
        ({"name": list("abcd"), "before": 30}, "the limit is 100"),
    ],
)
def test_a_bad_table_is_refused(change, problem):
    with pytest.raises(FarcastError, match=problem):
        farcast.read(SHOPS, events=EVENTS.assign(**change))


def test_events_need_dates():
    with pytest.raises(FarcastError, match="--events needs dates"):
        farcast.read(long({"a": wave(30)}, None), events=EVENTS[["name", "date"]])
