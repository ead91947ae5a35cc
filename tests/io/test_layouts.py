"""Roles, layouts, repeats and gaps."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import long, single, wave

import farcast
from farcast import FarcastError
from farcast.data import gaps
from farcast.data.summary import summary

DAYS = pd.date_range("2024-01-01", periods=30)
SHOPS = pd.DataFrame(
    [
        (day, city, sku, float(i), 2.0)
        for i, day in enumerate(DAYS)
        for city in ("Oslo", "Rome")
        for sku in ("tea", "jam")
    ],
    columns=["day", "city", "sku", "sold", "price"],
)


def naive(data, **options):
    return farcast.forecast(data, 1, "seasonal-naive", **{"season": 1} | options)


def test_several_id_columns_are_found_and_several_targets_are_asked_about():
    with pytest.raises(FarcastError, match=r"'sold', 'price'.*--target"):
        farcast.read(SHOPS)
    assert list(naive(SHOPS, target="SOLD"))[:3] == ["city", "sku", "day"]
    out = naive(SHOPS, target=["sold", "price"])
    assert (len(out), out.groupby("series").forecast.mean().to_dict()) == (8, {"price": 2, "sold": 29})


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        (["a", None], "Row 30 has no value"),
        (["a", " "], "Row 30 has no value"),
        (pd.array([1, None], "Int64"), "Row 30 has no value"),
        (pd.Categorical(["a", None]), "Row 30 has no value"),
        ([b"a", b"\xff"], "is binary"),
    ],
)
def test_an_unusable_id_is_named(ids, message):
    table = pd.DataFrame({"unique_id": pd.Series(ids).repeat(30), "ds": [*range(30)] * 2, "y": np.arange(60.0)})
    with pytest.raises(FarcastError, match=message):
        farcast.read(table.reset_index(drop=True))


def test_wide():
    out = naive(pd.DataFrame({"when": DAYS, "b": 2.0, "a": 1.0, "comment": "fine"}))
    assert out[["series", "forecast"]].to_numpy().tolist() == [["a", 1], ["b", 2]]


@pytest.mark.parametrize(
    ("header", "following"), [("Nov-98,Dec-98,Jan-99,Feb-99", "1999-03-01"), ("2013,2014,2015,2016", "2017")]
)
def test_one_series_a_row(file, header, following):
    path = file(f"Parts list\n\nPart,{header}\n101,1,2,3,4\n102,5,6,,\n103,,,,\n")
    assert naive(path).astype(str).iloc[0, :3].str[:10].tolist() == ["101", following, "4.0"]
    said = summary(farcast.read(path))[-1]
    assert "empty series: 103" in said
    assert "own end: 102" in said


@pytest.mark.parametrize("label", ["{}시", "H{}", "{}", "{:02}:00"])
def test_one_day_a_row(file, label):
    rows = [",".join([str(day.date()), *(str(24 * i + h) for h in range(24))]) for i, day in enumerate(DAYS[:3])]
    path = file("\n".join([",".join(["날짜", *(label.format(h) for h in range(1, 25))]), *rows]))
    assert farcast.read(path).values.tolist() == list(range(72))
    assert naive(path)["날짜"].tolist() == [pd.Timestamp("2024-01-04 01:00")]


@pytest.mark.parametrize(("name", "form"), [("Hour", "%H"), ("Time", "%H.%M.%S"), ("Clock", "%I:%M %p")])
def test_date_and_time_of_day_in_two_columns(name, form):
    times = pd.date_range("2024-01-12", periods=60, freq="h")
    table = pd.DataFrame({"Date": times.strftime("%d/%m/%Y"), "y": np.arange(60.0), name: times.strftime(form)})
    for options in ({}, {"time": ["Date", name]}):
        assert naive(table, **options).iloc[0, :2].tolist() == [pd.Timestamp("2024-01-14 12:00"), 59]


def test_year_and_month_columns():
    table = pd.DataFrame({"Year": np.repeat([2022, 2023], 12), "Month": np.tile(range(1, 13), 2), "y": 1.5})
    assert naive(table).Year.tolist() == [pd.Timestamp("2024-01-01")]


def test_two_possible_time_columns_are_listed():
    with pytest.raises(FarcastError, match=r"'ordered', 'shipped'.*--time"):
        farcast.read(pd.DataFrame({"ordered": DAYS, "shipped": DAYS + pd.Timedelta(days=2), "y": 1.0}))


def test_few_repeats_are_merged_and_many_stop_the_run():
    table = single(pd.date_range("2024-01-01", periods=200, freq="h"), np.full(200, 10.0))
    panel = farcast.read(pd.concat([table, table[:50], table[60:61].assign(value=20.0), table[60:61]]))
    assert (len(panel.values), panel.values[60], panel.values.sum()) == (200, 15, 2005)
    assert "averaged 1 repeated time" in " ".join(panel.notes)
    with pytest.raises(FarcastError, match=r"has 10 and row \d+ has 11.*--id.*--aggregate sum\|mean\|last"):
        farcast.read(pd.concat([table, table.assign(value=11.0)]))


def test_transactions(file):
    path = file(
        "day,item,n\n2024-01-01,a,2\n2024-01-01,a,2\n2024-01-02,a,5\n2024-01-02,a,1\n2024-01-04,a,3\n2024-01-03,b,9\n"
    )
    assert farcast.read(path, id="item", aggregate="sum").values.tolist() == [4, 6, 0, 3, 9, 0]
    assert farcast.read(path, id=[], aggregate="sum").values.tolist() == [4, 6, 9, 3]
    last = farcast.read(path, id="item", aggregate="last")
    assert (last.values[last.observed].tolist(), last.observed.sum()) == ([2, 1, 3, 9], 4)


@pytest.mark.parametrize(("freq", "alias"), [("D", "D"), ("W", "W"), ("M", "ME"), ("MS", "MS"), ("6h", "6h")])
def test_resampling_equals_pandas_without_the_incomplete_ends(freq, alias):
    table = single(pd.date_range("2024-01-03 05:00", "2024-06-12 15:00", freq="h"))
    expected = table.resample(alias, on="date").value.sum()
    panel = farcast.read(table, freq=freq, aggregate="sum")
    np.testing.assert_allclose(panel.values[panel.observed], expected[1:-1])
    assert naive(table, freq=freq, aggregate="sum").date[0] == expected.index[-1]


def test_a_complete_last_period_is_kept():
    assert farcast.read(
        single(pd.date_range("2024-01-01", "2024-06-30"), 1.0), freq="MS", aggregate="sum"
    ).values.tolist() == [31, 29, 31, 30, 31, 30]


def test_sparse_counts_must_say_what_an_absent_row_means():
    rng = np.random.default_rng(0)
    table = single(pd.date_range("2024-01-01", periods=200), rng.integers(1, 5, 200))[rng.random(200) < 0.5]
    with pytest.raises(FarcastError, match=r"--gaps zero.*--gaps missing"):
        farcast.read(table)
    assert farcast.read(table, gaps="zero").values.sum() == table.value.sum()
    assert farcast.read(table, gaps="missing").observed.sum() == len(table)


def test_a_deleted_row_and_an_empty_one_give_the_same_forecast():
    table = long({"a": wave(300)})
    holes = table.index.isin([50, 51, 297])
    pd.testing.assert_frame_equal(
        farcast.forecast(table[~holes], 5), farcast.forecast(table.assign(y=table.y.mask(holes)), 5)
    )
    assert "filled 3 missing values" in summary(farcast.read(table[~holes]))[-1]


@given(st.integers(0, 999), st.integers(1, 9), st.integers(1, 59))
def test_a_fill_reads_only_its_own_series_past(seed, season, cut):
    rng = np.random.default_rng(seed)
    values, observed = rng.standard_normal(100), rng.random(100) < 0.6
    observed[[0, 40]] = True
    whole = gaps.fill(np.where(observed, values, np.nan), observed, np.array([0, 40, 100]), season)
    alone = gaps.fill(values[40 : 40 + cut], observed[40 : 40 + cut], np.array([0, cut]), season)
    np.testing.assert_array_equal(whole[40 : 40 + cut], alone)


def test_a_fill_follows_the_season():
    y = np.tile([1.0, 5, 9, 3], 10)
    assert (
        farcast.read(long({"a": np.where(np.arange(40) // 5 == 4, np.nan, y)}, None), season=4).values.tolist()
        == y.tolist()
    )
