"""Tables laid out for the eye: header blocks, totals, merged cells, flags, and time in parts."""

import datetime as dt
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st
from python_calamine import load_workbook

import farcast
from farcast import FarcastError
from farcast.io.reading import read_like
from farcast.io.writing import write_table

MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split()


def lines(text):
    return text.replace("|", "\n") + "\n"


def row(*cells):
    return ",".join(str(cell) for part in cells for cell in ([part] if isinstance(part, str | int) else part))


def seen(panel):
    """The first time, and each series' values under its id."""
    parts = np.split(np.where(panel.observed, panel.values, None), panel.offsets[1:-1])
    names = ["+".join(map(str, ids)) if len(panel) > 1 else "" for ids in panel.ids.to_numpy()]
    values = {name: part[:end].tolist() for name, part, end in zip(names, parts, panel.ends, strict=True)}
    return panel.axis.label(panel.starts.min()), values


def workbook(path, rows, merged=(), form="yyyy-mm-dd"):
    with xlsxwriter.Workbook(path, {"default_date_format": form}) as book:
        sheet = book.add_worksheet()
        for cells in merged:
            sheet.merge_range(cells, "")
        for number, cells in enumerate(rows):
            sheet.write_row(number, 0, cells)
    return path


def count_to(n):
    return {"": list(range(1, n + 1))}


BY_SEX = "2021", {"N+f": [2, 4, 6], "N+m": [1, 3, 5], "S+f": [8, 1, 3], "S+m": [7, 9, 2]}
DAYS = "2024-01-13,1,2,3,4|2024-01-14,5,6,7,8|2024-01-15,9,1,2,3"
BY_PRODUCT = "2024-01-13", {"N / jam": [2, 6, 1], "N / tea": [1, 5, 9], "S / jam": [4, 8, 3], "S / tea": [3, 7, 2]}
TWO = "2024-01-13,1,2|2024-01-14,3,4|2024-01-15,5,6"
A_B = "2024-01-13", {"a": [1, 3, 5], "b": [2, 4, 6]}
ROWS = "2021", {"a": [1, 2, 3], "b": [10, 20, 30]}
NESTED = "2021", {"N+jam": [4, 5, 6], "N+tea": [1, 2, 3], "S+jam": [2, 2, 9], "S+tea": [7, 8, 9]}
QUARTERS = "2022-01-01", count_to(8)
HOURS = [f"{hour:02}:00-{(hour + 1) % 24:02}:00" for hour in range(24)]
CASES = {
    "period over measure": ("r,2021,2021,2022,2022,2023,2023|r,m,f,m,f,m,f|N,1,2,3,4,5,6|S,7,8,9,1,2,3", BY_SEX),
    "merged periods": (
        "People||r,2021,,2022,,2023,|,m,f,m,f,m,f|N,1,2,3,4,5,6|S,7,8,9,1,2,3|Total,8,10,12,5,7,9",
        BY_SEX,
    ),
    "measure over period": ("People|,m,,,f,,|r,2021,2022,2023,2021,2022,2023|N,1,3,5,2,4,6|S,7,9,2,8,1,3", BY_SEX),
    "one measure over periods": ("r,Sales,,|,2021,2022,2023|a,1,2,3|b,10,20,30", ROWS),
    "periods over one measure": (",2021,2022,2023|r,Value,Value,Value|a,1,2,3|b,10,20,30", ROWS),
    "periods, latest first, flagged": ("r,2023 (p),2022*,2021|a,3,2,1|b,30,20,10||Source: the office", ROWS),
    "measures like months": (
        "r,Jan-24,,Feb-24,,Mar-24,|,Margin,Output,Margin,Output,Margin,Output|a,1,2,3,4,5,6",
        ("2024-01-01", {"a+Margin": [1, 3, 5], "a+Output": [2, 4, 6]}),
    ),
    "region over product": ("date,N,,S,|,tea,jam,tea,jam|" + DAYS, BY_PRODUCT),
    "region over product over units": (
        "Sales|,N,N,S,S|date,tea,jam,tea,jam|,kg,kg,kg,kg|Sum,15,9,12,15|" + DAYS,
        BY_PRODUCT,
    ),
    "year over quarter": ("r,2022,,,,,2023,,,,|,Q1,Q2,Q3,Q4,Total,Q1,Q2,Q3,Q4,Total|a,1,2,3,4,10,5,6,7,8,26", QUARTERS),
    "year over numbered quarter": ("r,2022,,,,2023,,,|,1,2,3,4,1,2,3,4|a,1,2,3,4,5,6,7,8", QUARTERS),
    "year over month": (",2023,,2024,|r,Nov,Dec,Jan,Feb|a,1,2,3,4", ("2023-11-01", count_to(4))),
    "one year over months": (",2024,,,|r,Jan,Feb,Mar,Apr|a,1,2,3,4", ("2024-01-01", count_to(4))),
    "year over quarter over measure": (
        ",2023,,2024,,,|,Q4,,Q1,,Q2,|r,m,f,m,f,m,f|a,1,2,3,4,5,6",
        ("2023-10-01", {"a+f": [2, 4, 6], "a+m": [1, 3, 5]}),
    ),
    "facts under the header": (
        ",a,b|Unit,t,t|Frequency,Day,Day|Start,2024-01-13,2024-01-13|Obs,3,3|Series ID,X1,X2|" + TWO,
        A_B,
    ),
    "a total under the header": ("when,a,b|Alle Tage,9.5,12.5|" + TWO, A_B),
    "counts under a blank corner": (",a,b|Count,3,4|" + TWO, A_B),
    "a period as the title": ("2024-01-13 - 2024-01-15|when,a,b|" + TWO, A_B),
    "a total in any words": (f"date,a,b|{TWO}|Samtals,9,12", A_B),
    "a total with no label": (f"date,a,b|{TWO}|,9,12", A_B),
    "a total series": ("r,2021,2022,2023|Insgesamt,11,22,33|a,1,2,3|b,10,20,30", ROWS),
    "a total series with no label": ("r,2021,2022,2023|a,1,2,3|b,10,20,30|,11,22,33", ROWS),
    "a total row and column": ("r,2021,2022,2023,Total|a,1,2,3,6|b,10,20,30,60|合計,11,22,33,66", ROWS),
    "a total in a long table": (
        "r,year,n|a,2021,1|b,2021,10|All,2021,11|a,2022,2|b,2022,20|All,2022,22|a,2023,3|b,2023,30|All,2023,33",
        ROWS,
    ),
    "a shop called Total": (
        "r,2021,2022,2023|a,1,2,3|b,10,20,30|Total Wine,11,20,31",
        ("2021", ROWS[1] | {"Total Wine": [11, 20, 31]}),
    ),
    "a total that includes that shop": (
        "r,2021,2022,2023|Total Wine,1,2,3|b,10,20,30|Total,11,22,33",
        ("2021", {"Total Wine": [1, 2, 3], "b": [10, 20, 30]}),
    ),
    "a total of numbered parts": (
        "part,2021,2022,2023|7,1,2,3|9,4,5,6|Total,5,7,9",
        ("2021", {"7": [1, 2, 3], "9": [4, 5, 6]}),
    ),
    "blank values are not merged cells": (
        "date,Index|2024-01-13,1|2024-01-14,|2024-01-15,3",
        ("2024-01-13", {"": [1, None, 3]}),
    ),
    "prices are not times of day": (
        "date,r,T|2024-01-13,a,12.25|2024-01-13,b,11.25|2024-01-14,a,10.25|2024-01-14,b,9.25",
        ("2024-01-13", {"a": [12.25, 10.25], "b": [11.25, 9.25]}),
    ),
    "short dates and times": (
        "Datum,Zeit,n|13.01.24,22:00,1|13.01.24,23:00,2|14.01.24,00:00,3",
        ("2024-01-13 22:00", count_to(3)),
    ),
    "series named like years": (
        "Year,Month,2001,2002|2023,12,1,2|2024,1,3,4",
        ("2023-12-01", {"2001": [1, 3], "2002": [2, 4]}),
    ),
    "a lone total": ("r,2021,2022,2023|Total,1,2,3", ("2021", count_to(3))),
    "a total column": (
        "date,a,b,Total|2024-01-13,1,2,3|2024-01-14,3,4,7",
        ("2024-01-13", {"Total": [3, 7], "a": [1, 3], "b": [2, 4]}),
    ),
    "ids merged down": ("r,p,2021,2022,2023|N,tea,1,2,3|,jam,4,5,6|S,tea,7,8,9|,jam,2,2,9", NESTED),
    "subtotals": (
        "r,p,2021,2022,2023|N,tea,1,2,3|,jam,4,5,6|N Total,,5,7,9|S,tea,7,8,9|,jam,2,2,9|S Total,,9,10,18|Grand Total,,14,17,27",
        NESTED,
    ),
    "subtotals first": (
        "r,p,2021,2022,2023|합계,소계,14,17,27|N,소계,5,7,9|,tea,1,2,3|,jam,4,5,6|S,소계,9,10,18|,tea,7,8,9|,jam,2,2,9",
        NESTED,
    ),
    "a label under two parents": (
        "r,2021,2022,2023|N,1,2,3|  Other,4,5,6|  Oslo,1,1,1|S,7,8,9|  Other,2,2,9|Source: the office",
        ("2021", {"N": [1, 2, 3], "N / Other": [4, 5, 6], "Oslo": [1, 1, 1], "S": [7, 8, 9], "S / Other": [2, 2, 9]}),
    ),
    "years merged down": ("Year,Quarter,n|2022,Q1,1|,Q2,2|,Q3,3|,Q4,4|2023,Q1,5|,Q2,6|,Q3,7|,Q4,8", QUARTERS),
    "year and month names": (
        "Jahr,Monat,n|2023,November,1|2023,Dezember,2|2024,Januar,3|2024,März,5|2024,Februar,4",
        ("2023-11-01", count_to(5)),
    ),
    "year and coded period": (
        "Year,Period,n|2023,M11,1|2023,M12,2|2023,M13,1.5|2024,M01,3|2024,M02,4",
        ("2023-11-01", count_to(4)),
    ),
    "years by quarters": ("Year,Q1,Q2,Q3,Q4,Annual|2022,1,2,3,4,10|2023,5,6,7,8,26|Average,3,4,5,6,18", QUARTERS),
    "years by Roman quarters": (",I,II,III,IV|2022,1,2,3,4|2023,5,6,7,8", QUARTERS),
    "quarters by years": ("Quarter,2022,2023,2024|Q1,1,5,|Q2,2,6,|Q3,3,7,|Q4,4,8,|Total,10,26,", QUARTERS),
    "quarters by two years": ("Quarter,2022,2023|Q1,1,5|Q2,2,6|Q3,3,7|Q4,4,8", QUARTERS),
    "years by months": (
        "|".join([row("Year", MONTHS, "Total"), row(2023, range(1, 13), 78), row(2024, 13, 14, [""] * 10, 27)]),
        ("2023-01-01", count_to(14)),
    ),
    "years by numbered months": (
        "|".join([row("年", range(1, 13)), row("2023年", range(1, 13)), row("2024年", range(13, 25))]),
        ("2023-01-01", count_to(24)),
    ),
    "stations and years by months": (
        "|".join(
            [
                row("Station,Year", MONTHS, "Annual"),
                *(row(s, 2023 + y, range(12 * y + 1, 12 * y + 13), s + y) for s in (7, 9) for y in (0, 1)),
            ]
        ),
        ("2023-01-01", dict.fromkeys("79", count_to(24)[""])),
    ),
    "months by years": (
        "|".join(["Month,2021,2022,2023", *(row(name, n, n + 12, n + 24) for n, name in enumerate(MONTHS, 1))]),
        ("2021-01-01", count_to(36)),
    ),
    "months by days": (
        "|".join(
            [row("Year,Month", range(1, 32)), row(2023, 1, range(1, 32)), row(2023, 2, range(32, 60), "", "", "")]
        ),
        ("2023-01-01", count_to(59)),
    ),
    "ISO week 53": ("Year,Week,n|2020,52,1|2020,53,2|2021,1,3|2021,2,4", ("2020-12-21", count_to(4))),
    "epidemiological week 53": (
        "MMWR_YEAR,MMWR_WEEK,n|2014,52,1|2014,53,2|2015,1,3|2015,2,4",
        ("2014-12-21", count_to(4)),
    ),
    "weeks by years": (
        "|".join(["Week,2019,2020,2021", *(row(w, w, w + 52, w + 105) for w in range(1, 53)), "53,,105,"]),
        ("2018-12-31", count_to(157)),
    ),
    "hours as intervals": (
        "t,n|13.02.2024 23:00 - 14.02.2024 00:00 (CET),1|14.02.2024 00:00 - 14.02.2024 01:00 (CET),2",
        ("2024-02-13 23:00", count_to(2)),
    ),
    "intervals like offsets": (
        "t,n|2024-02-13 22:00-23:00,1|2024-02-13 23:00-00:00,2|2024-02-14 00:00-01:00,3",
        ("2024-02-13 22:00", count_to(3)),
    ),
    "weeks as intervals": (
        "week,n|2024-01-01 - 2024-01-07,1|2024-01-08/2024-01-14,2|2024-01-15 to 2024-01-21,3",
        ("2024-01-01", count_to(3)),
    ),
    "days by intervals": (
        "|".join(
            [row("date", HOURS, "Sum"), row("2024-01-13", range(1, 25), 300), row("2024-01-14", range(25, 49), 876)]
        ),
        ("2024-01-13 00:00", count_to(48)),
    ),
    "date and interval": (
        "|".join(["date,slot,n", *(row(f"2024-01-{13 + n // 24}", HOURS[n % 24], n + 1) for n in range(48))]),
        ("2024-01-13 00:00", count_to(48)),
    ),
    "hours by days": (
        "|".join(["Hour,2024-01-13,2024-01-14,2024-01-15", *(row(n, n + 1, n + 25, n + 49) for n in range(24))]),
        ("2024-01-13 00:00", count_to(72)),
    ),
    "frequencies stacked down": (
        "Title,Index|Unit,%|2021,9|2022,9|2023,9|2023 Q3,9|2023 Q4,9|2023 OCT,1|2023 NOV,2|2023 DEC,3",
        ("2023-10-01", count_to(3)),
    ),
    "years above a few quarters": (
        "|".join(["period,n", *(row(year, 9) for year in range(2000, 2023)), "2022Q1,1|2022Q2,2|2022Q3,3"]),
        ("2022-01-01", count_to(3)),
    ),
    "frequencies stacked across": (
        "r,2022,2023,2023-Q3,2023-Q4,2023-10,2023-11,2023-12|a,9,9,9,9,1,2,3",
        ("2023-10-01", count_to(3)),
    ),
    "series named like hours": (
        "date,H1,H2,H3,H4|" + DAYS,
        ("2024-01-13", {"H1": [1, 5, 9], "H2": [2, 6, 1], "H3": [3, 7, 2], "H4": [4, 8, 3]}),
    ),
    "times of day by month": (
        "month,06:00,09:00,12:00,15:00|2024-01,1,2,3,4|2024-02,5,6,7,8",
        ("2024-01-01", {"06:00": [1, 5], "09:00": [2, 6], "12:00": [3, 7], "15:00": [4, 8]}),
    ),
    "series named Year1 and Year2": (
        "week,Year1,Year2|1,1,2|2,3,4|3,5,6",
        ("1", {"Year1": [1, 3, 5], "Year2": [2, 4, 6]}),
    ),
    "steps beside a year and a month": (
        "t,year,month|1,2024,1|2,2024,1|3,2024,2",
        ("1", {"month": [1, 1, 2], "year": [2024] * 3}),
    ),
    "flags": (
        "t,n|1,1 e|2,2 (p)|3,3*|4,: u|5,5 bep|6,6¹|7,[x]|8,8 [r]|9,9p|10,10",
        ("1", {"": [1, 2, 3, None, 5, 6, None, 8, 9, 10]}),
    ),
    "flags in columns of their own": (
        "TIME,2021,,2022,,2023,|GEO,,,,,,|a,1,,2,e,3,p|b,10,b,20,,30,p||Flags:|e,estimated",
        ROWS,
    ),
    "error values": (
        "t,n|1,1|2,#SPILL!|3,#CALC!|4,#¡VALOR!|5,#Н/Д|6,#WERT!|7,Err:502|8,#GETTING_DATA|9,2",
        ("1", {"": [1, *[None] * 7, 2]}),
    ),
}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_a_report_reads_as_its_data(file, tmp_path, name, suffix):
    text, (first, values) = CASES[name]
    rows = [[int(cell) if cell.isdecimal() else cell for cell in line.split(",")] for line in text.split("|")]
    path = file(lines(text)) if suffix == "csv" else workbook(tmp_path / "a.xlsx", rows)
    panel = farcast.read(path)
    assert seen(panel)[1] == values
    assert pd.Timestamp(seen(panel)[0]) == pd.Timestamp(first) if panel.axis.dated else seen(panel)[0] == first
    assert seen(read_like(path, panel)) == seen(panel)


@pytest.mark.parametrize(
    ("name", "newer", "expected"),
    [
        ("period over measure", "r,2024,2024|r,m,f|N,1,2", ("2024", {"N+f": [2], "N+m": [1]})),
        ("measure over period", ",m,f|r,2024,2024|N,1,2", ("2024", {"N+f": [2], "N+m": [1]})),
        (
            "region over product",
            "date,N,,S,|,tea,jam,tea,jam|2024-01-16,1,1,1,1",
            ("2024-01-16", {n: [1] for n in BY_PRODUCT[1]}),
        ),
        ("year over month", ",2024|r,Mar|a,5", ("2024-03-01", {"": [5]})),
        ("year over numbered quarter", "r,2024,|,1,2|a,5,6", ("2024-01-01", {"": [5, 6]})),
        ("a total series", "r,2024|Insgesamt,44|a,4|b,40", ("2024", {"a": [4], "b": [40]})),
        (
            "facts under the header",
            ",a,b|Unit,t,t|Obs,1,1|Series ID,X1,X2|2024-01-16,1,2",
            ("2024-01-16", {"a": [1], "b": [2]}),
        ),
        ("years by quarters", "Year,Q1,Q2,Q3,Q4,Annual|2024,9,,,,", ("2024-01-01", {"": [9]})),
        ("months by years", "Month,2024|Jan,1|Feb,2", ("2024-01-01", {"": [1, 2]})),
        ("years merged down", "Year,Quarter,n|2024,Q1,1|,Q2,2", ("2024-01-01", {"": [1, 2]})),
        ("epidemiological week 53", "MMWR_YEAR,MMWR_WEEK,n|2015,3,5", ("2015-01-18", {"": [5]})),
        ("frequencies stacked down", "Title,Index|Unit,%|2024,9|2024 Q1,9|2024 JAN,4", ("2024-01-01", {"": [4]})),
        ("frequencies stacked across", "r,2024,2024-Q1,2024-01|a,9,9,4", ("2024-01-01", {"": [4]})),
    ],
)
def test_a_few_newer_rows_are_read_the_same_way(file, name, newer, expected):
    earlier = farcast.read(file(lines(CASES[name][0])))
    assert seen(read_like(file(lines(newer), "newer.csv"), earlier)) == expected


def test_future_values_by_year_and_week(file):
    weeks = "|".join(row(2020, week, 10 + 5 * (week % 3 == 0), int(week % 3 == 0)) for week in range(1, 53))
    model = farcast.Forecaster(2, "seasonal-naive").fit(file(lines("Year,Week,n,promo|" + weeks)), known="promo")
    out = model.predict(future=file(lines("Year,Week,promo|2020,53,1|2021,1,0"), "future.csv"))
    assert out.Year.astype(str).tolist() == ["2020-12-28", "2021-01-04"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Year,Week,n|2022,52,1|2022,53,2|2023,1,3", "Row 3.*week 53"),
        ("week,n|2022-W52,1|2022-W53,2|2023-W01,3", "Row 3.*week 53"),
        ("|".join([row("Year", MONTHS[9:], MONTHS[:9]), row(2022, range(12)), row(2023, range(12))]), "fiscal year"),
        ("r,,2022,,,,2023,,|,Q1,Q2,Q3,Q4,Q1,Q2,Q3,Q4|a,1,2,3,4,5,6,7,8", "no year above"),
        ("r,2021,2022,2023|N,1,2,3|Other,4,5,6|S,7,8,9|Other,2,2,9", "Rows 3 and 5 are both 'Other'"),
        (
            "date,r,n|2024-01-13,a,1|2024-01-13,b,2|2024-01-14,a,3|2024-01-14,,4|2024-01-15,a,3|2024-01-15,b,4",
            "Row 5 has no value",
        ),
        ("date,n|2024-01-13,1|2024-01-14,2|2024-01-15,3|tomorrow,3", "Row 5 has 'tomorrow'"),
        ("t,n|1,5 k|2,3 M|3,7", "unit differs"),
        ("t,n|1,5 s|2,3 d", "unit differs"),
        ("t,n|1,1.2 B|2,900", "unit differs"),
        ("t,n|1,£1.20|2,50p", "unit differs"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_cause(file, text, message):
    with pytest.raises(FarcastError, match=message):
        farcast.read(file(lines(text)))


def wide(time, names):
    times = {
        "year": range(1990, 2010),
        "date": pd.date_range("2023-03-01", periods=20),
        "month": pd.date_range("2023-03-01", periods=20, freq="MS"),
    }[time]
    values = np.random.default_rng(1).integers(1, 90, (20, len(names)))
    return pd.DataFrame(values, pd.Index(times, name=time), names)


@pytest.mark.parametrize(
    ("time", "names"),
    [
        *(("year", [f"{letter}{n}" for n in range(1, 5)]) for letter in "MWT"),
        *((time, [f"{letter}{n}" for n in range(1, 5)]) for letter in "QTD" for time in ("date", "month")),
        ("year", ["M0", "M1", "M2", "M3"]),
        ("year", ["Q1", "Q2", "Q3", "Q4", "Q5"]),
        ("year", ["April", "May", "June", "August"]),
        ("year", ["April", "May", "June", "August", "Eve"]),
        ("year", ["day", "week", "hour"]),
        ("year", ["2e", "4p", "7r"]),
        ("month", [f"D{n}" for n in range(1, 32)]),
    ],
)
@pytest.mark.parametrize("layout", ["wide", "long", "one series a row"])
def test_series_named_like_parts_of_a_time_stay_series(file, time, names, layout):
    table = wide(time, names)
    long = table.reset_index().melt(time, var_name="who").set_index(time)
    saved = {"wide": table, "long": long, "one series a row": table.T.rename_axis("who")}[layout]
    assert seen(farcast.read(file(saved.to_csv())))[1] == table.to_dict("list")


def test_labels_that_may_be_series_or_time_say_how_to_get_the_other_reading(file):
    table = wide("year", ["Q1", "Q2", "Q3", "Q4"])
    across, down = file(table.to_csv()), file(table.stack().rename_axis(["year", "band"]).to_csv(), "long.csv")
    for path, flag, options in ((across, "--target", {"target": list(table)}), (down, "--id", {"id": "band"})):
        assert (len(farcast.read(path)), flag in farcast.read(path).notes[0]) == (1, True)
        assert seen(farcast.read(path, **options))[1] == table.to_dict("list")
    assert len(farcast.read(file(lines("Année,T1,T2,T3,T4|2022,1,2,3,4|2023,5,6,7,8")))) == 1


@pytest.mark.parametrize(
    ("suspect", "a", "b"),
    [
        ([0, 1, 0, 0, 0, 0], [2, 1, 0, 3, 0, 1], [0, 0, 4, 0, 1, 0]),  # the sum only where it is not zero
        ([0, 1, 0, 0, 1, 0], [0, 1, 0, 0, 0, 0], [0, 0, 0, 0, 1, 0]),  # too few sales to tell
        ([8] * 6, [5] * 6, [3] * 6),
        ([*range(1, 31), *[7] * 30], range(60), [1] * 60),  # the sum only at first
    ],
)
def test_a_series_is_not_a_total_on_weak_evidence(file, suspect, a, b):
    table = pd.DataFrame({"All spice": suspect, "a": a, "b": b}).rename_axis("t")
    for values in (table, table.assign(Total=table.sum(axis=1))):
        panel = farcast.read(file(values.reset_index().melt("t", var_name="item").to_csv(index=False)))
        assert set(panel.ids.item) == set(table)


def test_what_was_skipped_is_said(file):
    assert "spreadsheet's dates" in farcast.read(file(lines("date,n|45292,1|45293,2"))).notes[0]
    assert "skipped 1 total of other rows: 'Insgesamt'" in farcast.read(file(lines(CASES["a total series"][0]))).notes
    assert "finest of several frequencies" in " ".join(
        farcast.read(file(lines(CASES["frequencies stacked down"][0]))).notes
    )


@given(st.integers(0, 999), st.booleans(), st.sampled_from(["frame", "csv", "xlsx"]))
def test_a_pivot_table_reads_as_the_long_table_it_came_from(tmp_path_factory, seed, time_across, form):
    index = pd.MultiIndex.from_product([["N", "S"], ["jam", "tea"], range(2019, 2024)], names=["r", "p", "year"])
    values = pd.Series(np.random.default_rng(seed).integers(1, 3000, len(index)), index)
    source = table = values.unstack(["year", "p"][:: 1 if seed % 2 else -1] if time_across else ["r", "p"])
    if form != "frame":
        source = tmp_path_factory.mktemp("pivot") / f"a.{form}"
        table.to_csv(source) if form == "csv" else table.to_excel(source, engine="xlsxwriter")
    panel = farcast.read(source)
    assert panel.values.tolist() == values.tolist()
    assert (list(panel.ids), panel.style.time_name) == (
        (["r", "series"], "time") if time_across else (["series"], "year")
    )


def test_merged_ranges(tmp_path):
    rows = [
        ["r", "p", 2023, "", 2024],
        ["", "", "Nov", "Dec", "Jan"],
        ["N", "tea", 1, 2, 3],
        ["", "jam", 4, 5, 6],
        ["S", "tea", 7, 8, 9],
    ]
    panel = farcast.read(workbook(tmp_path / "a.xlsx", rows, ["A1:A2", "B1:B2", "C1:D1", "A3:A4"]))
    assert seen(panel) == ("2023-11-01", {"N+jam": [4, 5, 6], "N+tea": [1, 2, 3], "S+tea": [7, 8, 9]})


@pytest.mark.parametrize("form", ["hh:mm", "[h]:mm"])
@pytest.mark.parametrize("across", [False, True])
def test_a_workbooks_24_00(tmp_path, form, across):
    hours, days = [dt.timedelta(hours=hour) for hour in range(1, 25)], ["2024-01-13", "2024-01-14"]
    rows = [["date", "time", "n"], *([days[n // 24], hours[n % 24], n + 1] for n in range(48))]
    if across:
        rows = [["date", *hours], [days[0], *range(1, 25)], [days[1], *range(25, 49)]]
    first, values = seen(farcast.read(workbook(tmp_path / "a.xlsx", rows, form=form)))
    assert (pd.Timestamp(first), values) == (pd.Timestamp("2024-01-13 01:00"), count_to(48))


def test_error_cells(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["t", 1, 2, 3, 4])
        sheet.write_column(0, 1, ["n", 1, "", "", 4])
        sheet.write_formula(2, 1, "=1/0", None, "#DIV/0!")
        sheet.write_formula(3, 1, "=A1:A4", None, "#SPILL!")
    assert seen(farcast.read(tmp_path / "a.xlsx"))[1] == {"": [1, None, None, 4]}


@pytest.mark.parametrize("form", ["pandas", "polars", "parquet", "folder", "json"])
def test_unused_lists_and_records(tmp_path, form):
    records = [
        {"day": f"2024-01-1{n}", "shop": s, "n": n, "tags": ["x"] * n, "about": {"k": n}}
        for n in (3, 4, 5)
        for s in "ab"
    ]
    (tmp_path / "f").mkdir()
    pd.DataFrame(records).to_parquet(tmp_path / "f/a.parquet")
    (tmp_path / "a.json").write_text(json.dumps(records))
    sources = {"pandas": pd.DataFrame(records), "polars": pl.DataFrame(records), "json": tmp_path / "a.json"}
    sources |= {"parquet": tmp_path / "f/a.parquet", "folder": tmp_path / "f"}
    assert seen(farcast.read(sources[form]))[1] == {"a": [3, 4, 5], "b": [3, 4, 5]}


@pytest.mark.parametrize(
    ("kind", "log"),
    [("Delta", "_delta_log/0.json"), ("Iceberg", "metadata/v1.metadata.json"), ("Hudi", ".hoodie/hoodie.properties")],
)
@pytest.mark.parametrize("given", [".", "sales", "sales/data", "sales/data/shop=a"])
def test_a_table_with_a_log_is_refused_by_name(tmp_path, kind, log, given):
    for path in (tmp_path / "sales" / log, part := tmp_path / "sales/data/shop=a/0.parquet"):
        path.parent.mkdir(parents=True)
        path.touch()
    pd.DataFrame({"ds": range(5), "y": 1.0}).to_parquet(part)
    with pytest.raises(FarcastError, match=f"{kind} format.*Export"):
        farcast.read(tmp_path / given)


def test_a_header_longer_than_a_csv_cell_may_be(file):
    names = [f"{'meter ' * 100}{n}" for n in range(250)]
    text = "\n".join([";".join(["date", *names]), *(f"2024-01-1{day}" + ";1" * len(names) for day in (3, 4))])
    assert len(farcast.read(file(text))) == len(names)


def test_long_ids_stay_text_in_a_workbook(tmp_path):
    write_table(pd.DataFrame({"id": [12345678901234567, 7], "shop": [1, 2]}), tmp_path / "a.xlsx")
    assert load_workbook(tmp_path / "a.xlsx").get_sheet_by_index(0).to_python()[1:] == [
        ["12345678901234567", 1],
        ["7", 2],
    ]


def shops(names, rows=3):
    return "shop,t,n\n" + "".join(f"{name},{t},{t}\n" for name in names for t in range(rows))


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1252", ["Conceição", "Straße"]),
        ("cp949", ["부산", "대구", "인천"]),
        ("cp1252", ["Thé", "Crème"]),
        ("cp949", ["강남점", "똠얌꿍"]),
        ("cp932", ["りんご", "みかん"]),
        ("utf-8", ["é", "Ñ"]),
        ("utf-16", ["東京", "é"]),
        ("utf-8", ["…€°", "±½🙂"]),
    ],
)
def test_common_encodings_are_found_and_named(file, encoding, names):
    panel = farcast.read(file(shops(["A" * 40] * 600 + names).encode(encoding)), id="shop")
    assert set(panel.ids.shop) == {"A" * 40, *names}
    assert ("read the text as" in " ".join(panel.notes)) == (encoding != "utf-8")


@pytest.mark.parametrize(("encoding", "names"), [("cp932", ["京都店", "神戸店"]), ("cp1251", ["Омск", "Самара"])])
def test_names_that_fit_several_encodings_stay_apart_and_the_flag_settles_them(file, encoding, names):
    path = file(shops(names).encode(encoding))
    panel = farcast.read(path)
    assert (len(panel), "see --encoding" in " ".join(panel.notes)) == (2, True)
    assert set(farcast.read(path, encoding=encoding).ids.shop) == set(names)
