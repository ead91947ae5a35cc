"""Tables in each file format."""

import os
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd
import pyarrow.parquet

from farcast.data.index import SeriesIndex
from farcast.io.destinations import FORMATS, STREAMED, check_destination, is_folder, replacing, replacing_folder
from farcast.io.workbook import workbook
from farcast.runtime import tell


def iso_times(table: pd.DataFrame, dates: bool = True) -> pd.DataFrame:
    """With times as ISO text: dates alone if every time is midnight, unless more rows may follow that are not."""
    timed = [name for name, dtype in table.dtypes.items() if dtype.kind == "M" or isinstance(dtype, pd.PeriodDtype)]
    return table.assign(**{name: spelled_times(table[name], dates) for name in timed})


def spelled_times(column: pd.Series, dates: bool = True) -> pd.Series | np.ndarray:
    """One column of `iso_times`."""
    if column.dtype.kind != "M":
        return column.astype(str) if isinstance(column.dtype, pd.PeriodDtype) else column
    codes, stamps = column.array.factorize()
    if stamps.tz is None:
        plain, units = stamps.to_numpy(), ("D", "s", "ms") if dates else ("s", "ms")
        unit = next((u for u in units if (plain.astype(f"M8[{u}]") == plain).all()), "us")
        texts = np.datetime_as_string(plain, unit).tolist()  # type: ignore[call-overload]
    else:
        texts = [stamp.isoformat() for stamp in stamps]
    return np.array([*texts, None], object)[codes]


def _escape_formula(text: object) -> object:
    """A spreadsheet that opens a CSV runs text that starts like a formula, unless an apostrophe leads it."""
    risky = isinstance(text, str) and text[:1] in ("=", "+", "-", "@", "\t", "\r") and len(text) > 1
    return f"'{text}" if risky and not str(text)[1:].replace(".", "", 1).isdigit() else text


def write_csv(
    table: pd.DataFrame, file: IO[bytes], separator: str = ",", header: bool = True, dates: bool = True
) -> None:
    labels = {
        name: table[name].astype("category").map(_escape_formula, na_action="ignore")
        for name in table
        if table[name].dtype.kind not in "iufbM"
    }
    text = iso_times(table.assign(**labels), dates=dates).rename(columns=_escape_formula)
    text.to_csv(file, sep=separator, index=False, header=header, encoding="utf-8", lineterminator="\n")


def write_part(table: pd.DataFrame, folder: Path, number: int) -> None:
    write_table(table, folder / f"part-{number:06}.parquet")


def write_parts(parts: Iterable[pd.DataFrame], path: str | os.PathLike[str], dates: bool = False) -> int:
    """Write tables one after another, holding one at a time. Gives the number of rows."""
    suffix, rows = check_destination(path, STREAMED).suffix.lower(), 0
    with replacing(path) as file, ExitStack() as stack:
        for number, part in enumerate(part for part in parts if part.shape[1]):
            if suffix != ".parquet":
                write_csv(part, file, "\t" if suffix == ".tsv" else ",", header=not number, dates=dates)
            else:
                arrow = pyarrow.Table.from_pandas(part, preserve_index=False)
                if not number:
                    writer = stack.enter_context(pyarrow.parquet.ParquetWriter(file, arrow.schema))
                writer.write_table(arrow)
            rows += len(part)
    return rows


def write_table(
    table: pd.DataFrame, path: str | os.PathLike[str], time: str | None = None, notes: Sequence[str] = ()
) -> None:
    """A workbook also holds the `notes`, and a forecast with its `time` across."""
    if is_folder(path):
        with replacing_folder(path) as folder:
            write_part(table, folder, 0)
        return
    suffix = check_destination(path, FORMATS).suffix.lower()
    with replacing(path) as file:
        if suffix == ".parquet":
            table.to_parquet(file, index=False)
        elif suffix == ".json":
            iso_times(table).to_json(file, orient="records", force_ascii=False, double_precision=15)
        elif suffix == ".xlsx":
            file.write(workbook(table, time, notes))
        else:
            write_csv(table, file, "\t" if suffix == ".tsv" else ",")


def is_workbook(path: str | os.PathLike[str] | None) -> bool:
    return path is not None and Path(path).suffix.lower() == ".xlsx"


def write_output(
    tables: Iterable[pd.DataFrame], path: str | os.PathLike[str], data: SeriesIndex, notes: Sequence[str] = ()
) -> None:
    """Write a forecast of this data, a table at a time where the format allows."""
    if Path(path).suffix.lower() in STREAMED and not is_folder(path):
        rows = write_parts(tables, path, data.axis.at_midnight)
    else:
        write_table(whole := pd.concat(tables, ignore_index=True), path, data.style.time_name, notes)
        rows = len(whole)
    tell([f"Wrote {rows:,} rows to {path}."])
