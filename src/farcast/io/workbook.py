"""A workbook that can be sent on: the table, a forecast with its periods across, and the notes."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from farcast.data.ids import ALL
from farcast.errors import FarcastError
from farcast.runtime import track

ACROSS, NOTES = "Periods across", "Notes"  # the sheets after the first
MAX_ROWS, MAX_COLUMNS = 1_048_575, 16_384
DIGITS = 15  # a worksheet rounds longer numbers
WIDEST = 45  # characters
SHARES = ("coverage_", "wape", "bias", "skill", "rejected")  # the beginnings of the names of percentages
UNITS = ("forecast", "lo_", "hi_", "q_", "actual", "value")  # and of the columns that are in the data's units
HEAD = {"bold": True, "bg_color": "#e8eef5", "bottom": 1}


def workbook(table: pd.DataFrame, time: str | None, notes: Sequence[str]) -> bytes:
    """`time` names the time column, if the table is a forecast."""
    import xlsxwriter

    if len(table) > MAX_ROWS:
        raise FarcastError(f"A worksheet cannot hold {len(table):,} rows. Write .csv or .parquet.")
    zones = {str(kind.tz) for kind in table.dtypes if isinstance(kind, pd.DatetimeTZDtype)}
    notes = [*notes, *(f"Times are on the clock of {zone}." for zone in sorted(zones))]
    table = table.assign(**{name: _plain(table[name]) for name in table})
    measures = list(table.columns[table.columns.get_loc(time) + 1 :]) if time else list(table)
    units = _number_format(
        table[[name for name in measures if name.startswith(UNITS) and table[name].dtype.kind == "f"]]
    )
    formats = {
        name: units if time and name in measures and name.startswith(UNITS) else _format(table[name], name in measures)
        for name in table
    }
    options = {"strings_to_formulas": False, "strings_to_urls": False, "in_memory": True}
    with xlsxwriter.Workbook(buffer := io.BytesIO(), options) as book:
        labels = len(table.columns) - len(measures)
        _add_sheet(book, "Forecast" if time else "Table", table, list(formats.values()), labels)
        if time and (across := _across(table, time)) is not None:
            keys = across.index.names if across.index.names[0] is not None else []
            wide = across.reset_index(drop=not keys)
            _add_sheet(
                book,
                ACROSS,
                wide,
                [*(formats[name] for name in keys), *[units] * across.shape[1]],
                len(keys),
                formats[time],
            )
        elif time:
            notes.append(f"There are too many periods to put across a sheet, which has {MAX_COLUMNS:,} columns.")
        if notes:
            _add_notes(book, notes)
    return buffer.getvalue()


def _plain(column: pd.Series) -> pd.Series:
    """Of a type that a worksheet has. It has no time zones, and no dates before 1900."""
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if column.dtype.kind == "M":
        local = column.dt.tz_localize(None)
        fits = local.nunique() == column.nunique() and not (local.dt.year <= 1900).any()  # no hour comes twice
        return local if fits else column.map(pd.Timestamp.isoformat, na_action="ignore")
    if column.dtype.kind in "fb":
        return column
    text = column.astype(str)
    return text if text.str.fullmatch(rf"-?\d{{{DIGITS + 1},}}").any() else column.astype(object)


def _format(column: pd.Series, is_measure: bool) -> str:
    if column.dtype.kind == "M":
        times = column.dropna()
        if (times == times.dt.normalize()).all():
            return "yyyy-mm-dd"
        return "yyyy-mm-dd hh:mm" if (times == times.dt.floor("min")).all() else "yyyy-mm-dd hh:mm:ss"
    if column.dtype.kind != "f" or not is_measure:
        return "General"
    return "0.0%" if str(column.name).startswith(SHARES) else _number_format(column.to_frame())


def _number_format(columns: pd.DataFrame) -> str:
    """Three digits for all but the smallest numbers."""
    sizes = np.abs(columns.to_numpy(float)).ravel()
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    if not len(sizes) or (sizes == np.round(sizes)).all():
        return "#,##0" if sizes.max(initial=0) < 10**DIGITS else "0.00E+00"
    decimals = int(max(2 - np.floor(np.log10(np.quantile(sizes, 0.25))), 0))
    if decimals > 6 or sizes.max() >= 10**DIGITS:
        return "0.00E+00"
    return "#,##0" + ("." + "0" * decimals if decimals else "")


def _across(table: pd.DataFrame, time: str) -> pd.DataFrame | None:
    """A row for each series, and a column for each time. None if a sheet cannot hold that."""
    value = "forecast" if "forecast" in table else "value"
    keys = [
        *table.columns[: table.columns.get_loc(time)],
        *(name for name in ("model", "cutoff", "path") if name in table),
    ]
    keys, (column, times) = list(dict.fromkeys(keys)), pd.factorize(table[time], sort=True)
    row = table.groupby(keys, sort=False, dropna=False).ngroup().to_numpy() if keys else np.zeros(len(table), int)
    rows = int(row.max(initial=-1)) + 1
    if len(times) + len(keys) > MAX_COLUMNS or rows * len(times) > 20 * MAX_ROWS:
        return None
    cells = np.full((rows, len(times)), np.nan)
    cells[row, column] = table[value]
    index = pd.MultiIndex.from_frame(table[keys].iloc[np.unique(row, return_index=True)[1]]) if keys else None
    return pd.DataFrame(cells, index, times)


def _add_sheet(
    book: Any, name: str, table: pd.DataFrame, formats: list[str], labels: int, head_format: str = "General"
) -> None:
    """The header and the first `labels` columns stay in view. Totals are bold."""
    sheet, totals = book.add_worksheet(name), (table.iloc[:, :labels] == ALL).any(axis=1).to_numpy()
    styles = {
        (form, bold): book.add_format({"num_format": form, "bold": bold} | ({"align": "left"} if form == "General" or "yy" in form else {}))
        for form in set(formats) for bold in (False, True)
    }  # fmt: skip
    heads = [book.add_format(HEAD | {"num_format": head_format, "align": side}) for side in ("left", "right")]
    for place, ((head, column), form) in track(
        enumerate(zip(table.items(), formats, strict=True)), "writing the workbook", len(formats)
    ):
        is_number = form != "General" and "yy" not in form
        sheet.write(0, place, head, heads[is_number])
        given = np.flatnonzero(np.isfinite(column) if column.dtype.kind == "f" else column.notna())
        for row, cell in zip(given.tolist(), column.iloc[given].tolist(), strict=True):
            write = sheet.write_string if isinstance(cell, str) else sheet.write
            write(row + 1, place, cell, styles[form, bool(totals[row])])
        width = max(
            len(head_format) if isinstance(head, pd.Timestamp) else len(str(head)) + 2, _width(column.iloc[given], form)
        )
        sheet.set_column(place, place, min(width + 2, WIDEST))
    sheet.freeze_panes(1, min(labels, 4))
    sheet.repeat_rows(0)
    sheet.set_landscape()
    if name != ACROSS:
        sheet.fit_to_pages(1, 0)
        sheet.autofilter(0, 0, len(table), table.shape[1] - 1)


def _width(column: pd.Series, form: str) -> int:
    if "yy" in form or form == "0.00E+00" or column.empty:
        return len(form) + 1
    if form == "General":
        return int(pd.Series(column.unique()).astype(str).str.len().max())
    return len(f"{-column.abs().max() * (100 if '%' in form else 1):,.0f}") + len(form.partition(".")[2]) + 2


def _add_notes(book: Any, notes: Sequence[str]) -> None:
    sheet = book.add_worksheet(NOTES)
    prose, table = book.add_format({"text_wrap": True, "valign": "top"}), book.add_format({"font_name": "Courier New"})
    sheet.set_column(0, 0, 120)
    sheet.set_landscape()
    sheet.fit_to_pages(1, 0)
    lines = [
        (line, table) if "\n" in note else (f"{line[0].upper()}{line[1:]}".rstrip(".") + ".", prose)
        for note in notes
        for line in note.splitlines()
    ]
    for row, (line, style) in enumerate([(NOTES, book.add_format(HEAD)), *lines]):
        sheet.write_string(row, 0, line, style)
