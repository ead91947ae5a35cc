"""Files as people save them."""

import datetime
import gzip
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from python_calamine import load_workbook

import farcast
from farcast import FarcastError
from farcast.io.cells import number
from farcast.io.writing import write_table

CLEAN = "date,sales\n2024-01-13,1234.5\n2024-01-14,-2\n2024-01-15,30\n"
SAME = {
    "semicolons": "date;sales\n13.01.2024;1.234,5\n14.01.2024;-2\n15.01.2024;30\n",
    "tabs": CLEAN.replace(",", "\t"),
    "thousands": 'Date,SALES\r\n1/13/2024,"1,234.50"\r\n1/14/2024,(2)\r\n1/15/2024,30',
    "spaces": 'date, sales\n2024-01-13, "1 234.5"\n2024-01-14, −2\n2024-01-15, 30\n',
    "money": "date,sales\n2024-01-13,$1234.5\n2024-01-14,-$2\n2024-01-15,$30\n",
    "titles": "Sales report\nUpdated,2024-02-01\n\n" + CLEAN,
    "units and total": CLEAN.replace("sales\n", "sales\n,(EUR)\n") + "Total,1262.5\nSource: the shop\n",
    "empty rows and columns": ",date,,sales,\n,,,,\n,2024-01-15,,30,\n\n,2024-01-13,,1234.5,\n,2024-01-14,,-2,\n,,,,\n",
    "no header": CLEAN.removeprefix("date,sales\n"),
    "two files joined": CLEAN + CLEAN,
    "an index column": ",date,sales\n0,2024-01-13,1234.5\n1,2024-01-14,-2\n2,2024-01-15,30\n",
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
}


@pytest.mark.parametrize("name", SAME)
def test_a_messy_file_reads_as_the_clean_one(file, name):
    panel = farcast.read(file(SAME[name]))
    assert (panel.values.tolist(), panel.axis.label(panel.starts[0])) == ([1234.5, -2, 30], "2024-01-13")


def test_gzip_and_encodings(file):
    assert farcast.read(file(gzip.compress(CLEAN.encode()), "a.CSV.gz")).values[0] == 1234.5
    korean = "날짜,전력수요량\n" + "".join(f"2024년 1월 {day}일,{day}\n" for day in range(1, 30))
    assert farcast.read(file(korean.encode("cp949"))).spec.target == ("전력수요량",)
    assert farcast.read(file(CLEAN.replace("sales", "Řeka").encode("cp1250")), encoding="cp1250").spec.target == (
        "Řeka",
    )
    assert farcast.read(file(CLEAN.replace("sales", "Último (°C)").encode("cp1252"))).spec.target == ("Último (°C)",)
    with pytest.raises(FarcastError, match="--encoding"):
        farcast.read(file(korean.encode("cp949")), encoding="utf-8")


def test_a_mark_that_could_be_either_is_not_guessed(file):
    path = file("date;sales\n2024-01-13;1.234\n2024-01-14;2.345\n2024-01-15;987\n")
    with pytest.raises(FarcastError, match=r"'1\.234' in row 2.*--decimal"):
        farcast.read(path)
    assert farcast.read(path, decimal=",").values.tolist() == [1234, 2345, 987]


@given(st.integers(-(10**12), 10**12), st.sampled_from([(",", "."), (".", ","), (" ", ","), ("'", ".")]))
def test_numbers_survive_their_spelling(cents, marks):
    text = f"{cents / 100:,.2f}".translate({ord(","): marks[0], ord("."): marks[1]})
    assert number(text, marks[1]) == (cents / 100, "")


def test_marks_for_a_missing_value(file):
    cells = ["1", "NA", "n/a", "", "#N/A", "…", "-", "null", "-200,0", "inf", "none given", "2,5"]
    path = file("t;y\n" + "".join(f"{t};{cell}\n" for t, cell in enumerate(cells)))
    assert farcast.read(path, missing=[-200, "none given"]).observed.tolist() == [True] + [False] * 10 + [True]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "2024-01-16,1,5\n", "Row 5 has 3 cells"),
        (CLEAN + "2024-13-45,1\n", "Row 5 has '2024-13-45'"),
        (CLEAN + "2024-01-16,1e308\n", "row 5, which is too large"),
        (CLEAN + ",7\n2024-01-17,1\n", "Row 5 has no time"),
        ("date,y\n2024-01-01,1 kg\n2024-01-02,2 t\n", "unit differs"),
    ],
)
def test_a_bad_row_is_named(file, content, message):
    with pytest.raises(FarcastError, match=message):
        farcast.read(file(content))


def test_ids_stay_as_typed(file):
    rows = "".join(f"{name},2024-01-0{day},{day}\n" for name in ("007", "7", "NA") for day in (1, 2, 3))
    assert farcast.read(file("unique_id,ds,y\n" + rows)).ids.unique_id.tolist() == ["007", "7", "NA"]


def test_ids_that_look_alike_are_named(file):
    assert "'Oslo', 'oslo.'" in farcast.read(file("unique_id,ds,y\nOslo,1,1\noslo.,2,1\nOslo,3,1\nRome,1,1\n")).notes[0]


def test_workbooks(tmp_path):
    table = pd.DataFrame({"when": pd.date_range("2024-01-01", periods=5), "a": [1.234, 2, "…", 4, 5], "b": 1.5})
    with pd.ExcelWriter(tmp_path / "b.xlsx") as book:
        pd.DataFrame({"Read me": ["Prices by day"]}).to_excel(book, sheet_name="Notes", index=False)
        table.to_excel(book, sheet_name="Prices", index=False, startrow=3, startcol=2)
    assert farcast.read(tmp_path / "b.xlsx").values[:5].tolist() == [1.234, 2, 2, 4, 5]
    with pd.ExcelWriter(tmp_path / "c.xlsx") as book:
        table.to_excel(book, sheet_name="2023", index=False)
        table[:3].to_excel(book, sheet_name="2024", index=False)
    with pytest.raises(FarcastError, match=r"'2023', '2024'.*--sheet"):
        farcast.read(tmp_path / "c.xlsx")
    assert farcast.read(tmp_path / "c.xlsx", sheet=2024).ends.tolist() == [2, 3]


@pytest.mark.parametrize("name", ["x.xlsx", "x.parquet", "x.csv.gz", "x.json"])
def test_a_file_that_is_not_what_its_name_says(file, name):
    with pytest.raises(FarcastError, match="Cannot read"):
        farcast.read(file(CLEAN, name))


def test_output_formats_keep_text_as_text(tmp_path):
    times = pd.date_range("2024-01-01", periods=2, freq="h", tz="Asia/Seoul")
    table = pd.DataFrame({"=id": ["=1+1", "서울"], "time": times, "forecast": [-1.5, np.pi]})
    for suffix in ("csv", "parquet", "json", "xlsx"):
        write_table(table, tmp_path / f"out.{suffix}")
    assert (tmp_path / "out.csv").read_text("utf-8").splitlines()[:2] == [
        "'=id,time,forecast",
        "'=1+1,2024-01-01T00:00:00+09:00,-1.5",
    ]
    assert pd.read_parquet(tmp_path / "out.parquet")["=id"].tolist() == ["=1+1", "서울"]
    first = ["=1+1", "2024-01-01T00:00:00+09:00", -1.5]
    assert list(json.loads((tmp_path / "out.json").read_bytes())[0].values()) == first
    assert load_workbook(tmp_path / "out.xlsx").get_sheet_by_index(0).to_python()[:2] == [
        list(table),
        ["=1+1", datetime.date(2024, 1, 1), -1.5],
    ]
