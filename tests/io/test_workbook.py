"""The workbook, as another library reads it."""

import datetime

import numpy as np
import openpyxl
import pandas as pd
from samples import long, single, wave

import farcast

DATA = long({"=1+1": 1000 * wave(90, period=7), "a rather long name of a store": 500 * wave(90, 1, 7)}, "D")


def test_a_plan_has_the_table_the_periods_across_and_the_notes(tmp_path):
    model = farcast.Forecaster(5, "theta", by="total").fit(DATA.drop(index=40))
    model.predict(output=tmp_path / "plan.xlsx")
    table, (first, across, notes) = model.predict(), openpyxl.load_workbook(tmp_path / "plan.xlsx")
    head, *rows = first.values
    assert list(head) == list(table) and rows[5][:2] == ("=1+1", datetime.datetime(2024, 3, 31))
    np.testing.assert_allclose([row[2:] for row in rows], table.iloc[:, 2:])
    assert [cell.number_format for cell in first[2]][:4] == ["General", "yyyy-mm-dd", "#,##0", "#,##0"]
    assert first["A7"].data_type == "s" and first["C2"].font.bold and not first["C7"].font.bold
    assert (first.freeze_panes, across.freeze_panes) == ("C2", "B2") and first.column_dimensions["A"].width > 29
    head, *rows = across.values
    assert list(head[1:]) == table.ds[:5].tolist()
    np.testing.assert_allclose([row[1:] for row in rows], table.forecast.to_numpy().reshape(3, 5))
    text = " ".join(row[0] for row in notes.values)
    assert "theta" in text and "filled 1 missing value" in text and "lo_80 to hi_80" in text
    assert (
        farcast.score(
            tmp_path / "plan.xlsx", pd.concat([DATA, table[5:].iloc[:, :3].rename(columns={"forecast": "y"})])
        ).scores.mae[0]
        < 1e-9
    )


def test_times_are_local_unless_an_hour_comes_twice(tmp_path):
    for end, expected in (
        ("2024-10-20", datetime.datetime(2024, 10, 20, 1)),
        ("2024-10-27", "2024-10-27T01:00:00+02:00"),
    ):
        data = single(pd.date_range(end=end, periods=200, freq="h", tz="Europe/Berlin"))
        farcast.forecast(data, 5, "naive", output=tmp_path / "plan.xlsx")
        book = openpyxl.load_workbook(tmp_path / "plan.xlsx")
        assert book.active["A2"].value == expected and book["Periods across"].max_column == 5
        assert "Europe/Berlin" in list(book["Notes"].values)[-1][0]
