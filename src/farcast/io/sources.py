"""A file or a frame as a raw table: named columns, indexed by the row numbers that messages cite."""

import csv
import gzip
import io
import json
import os
import re
import sys
import zlib
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from charset_normalizer import from_bytes

from farcast.data.ids import spelled
from farcast.data.limits import MAX_COLUMNS
from farcast.data.spec import Spec
from farcast.errors import FarcastError, count, some
from farcast.io import parquet
from farcast.io.header import HEAD, find_header, joined_labels
from farcast.io.workbook import ACROSS, NOTES

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
SAMPLE_BYTES = 1 << 16  # from which an encoding is found


@dataclass
class Raw:
    table: pd.DataFrame
    frame: str = "pandas"  # the kind of frame to give back
    typed: bool = True  # the cells came with their types, so text is meant as text
    decimal: str | None = "."  # the likely decimal mark
    dates: tuple[str, ...] = ()  # polars Date columns
    notes: list[str] = field(default_factory=list)


def load(source: Any, spec: Spec) -> Raw:
    if isinstance(source, str | os.PathLike):
        raw = _file(os.fspath(source), spec)
    elif isinstance(source, io.BytesIO):
        raw = _text(source.getvalue(), spec)
    elif isinstance(source, pd.DataFrame | pd.Series):
        raw = Raw(_flat(source.to_frame(source.name or "value") if isinstance(source, pd.Series) else source))
    elif type(source).__module__.startswith("polars") and hasattr(source, "lazy"):
        frame = source.lazy().collect()
        dates = tuple(name for name, kind in frame.schema.items() if str(kind) == "Date")
        raw = Raw(_flat(frame.to_pandas()), "polars", dates=dates)
    else:
        raise FarcastError(f"Cannot read a {type(source).__name__}. Give a path, or a pandas or polars frame.")
    if raw.typed and (nested := [name for name, kind in raw.table.dtypes.items() if _is_nested(raw.table, name, kind)]):
        raw.table = raw.table.drop(columns=nested)
        raw.notes.append(f"ignored {count(len(nested), 'column')} of lists or records: {some(nested)}")
    if raw.table.empty:
        raise FarcastError("The table has no rows of data.")
    if raw.table.shape[1] > MAX_COLUMNS:
        raise FarcastError(f"The table has more than {MAX_COLUMNS:,} columns. Give it in long form, with an id column.")
    return raw


def _is_nested(table: pd.DataFrame, name: str, kind: Any) -> bool:
    if isinstance(kind, pd.ArrowDtype):
        return bool(pa.types.is_nested(kind.pyarrow_dtype))
    mixed = pd.api.types.is_object_dtype(kind) and pd.api.types.infer_dtype(table[name]).startswith("mixed")
    return mixed and not all(map(pd.api.types.is_hashable, table[name]))


def _flat(frame: pd.DataFrame) -> pd.DataFrame:
    """A meaningful index becomes columns, and several levels of column names become one."""
    if isinstance(frame.columns, pd.MultiIndex):
        levels = ([text for text in map(spelled, name) if not text.startswith("Unnamed: ")] for name in frame.columns)
        frame = frame.set_axis([joined_labels(labels) for labels in levels], axis=1)
    index = frame.index
    if isinstance(index, pd.DatetimeIndex | pd.PeriodIndex) and index.name is None:
        frame = frame.rename_axis("time" if "time" not in frame else "index")
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(named) if named else frame
    names = _unique([str(name) for name in frame.columns])
    frame = frame if names == list(frame.columns) else frame.set_axis(names, axis=1)
    return frame if frame.index.equals(pd.RangeIndex(len(frame))) else frame.reset_index(drop=True)


def _unique(names: list[str]) -> list[str]:
    seen: Counter[str] = Counter()
    unique = []
    for place, name in enumerate(names, 1):
        seen[name] += 1
        unique.append(f"Unnamed: {place}" if not name else name if seen[name] == 1 else f"{name} ({seen[name]})")
    return unique


def _file(name: str, spec: Spec) -> Raw:
    path = Path(name).expanduser()
    suffix = path.suffix.lower()
    try:
        if name == "-":
            return _text(sys.stdin.buffer.read(), spec)
        if path.is_dir():
            return Raw(parquet.Piece.of(path).frame())
        if suffix in parquet.SUFFIXES:
            return Raw(_flat(pd.read_parquet(path)))
        if suffix in WORKBOOKS:
            return _workbook(path, spec)
        if suffix == ".json":
            return Raw(_flat(pd.DataFrame(json.loads(path.read_bytes()))))
        return _text(gzip.decompress(path.read_bytes()) if suffix == ".gz" else path.read_bytes(), spec)
    except FarcastError:
        raise
    except FileNotFoundError:
        raise FarcastError(f"There is no file {name}.") from None
    except (OSError, EOFError, ValueError, zlib.error, csv.Error, pa.ArrowException) as error:
        raise FarcastError(f"Cannot read {name}: {error}") from error


def _workbook(path: Path, spec: Spec) -> Raw:
    from python_calamine import CalamineError, SheetVisibleEnum, load_workbook

    try:
        with path.open("rb") as file:
            book = load_workbook(file)
        names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        if names[1:] in ([ACROSS, NOTES], [NOTES]) and names[0] in ("Forecast", "Table"):  # as farcast writes them
            names = names[:1]
        if spec.sheet is not None:
            names = [name for name in book.sheet_names if name.casefold() == spec.sheet.casefold()]
            if not names:
                listed = some(book.sheet_names, limit=20)
                raise FarcastError(f"There is no sheet {spec.sheet!r}. The sheets are {listed}.")
        sheets = {name: book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in names}
    except CalamineError as error:
        raise FarcastError(f"Cannot read {path} as a workbook: {error}") from error
    tables = [name for name, rows in sheets.items() if find_header(rows[:HEAD]).found] or names[:1]
    if len(tables) > 1:
        raise FarcastError(f"Several sheets hold a table: {some(map(repr, tables), limit=20)}. Choose with --sheet.")
    raw = _from_rows(sheets[tables[0]] if tables else [], object)
    if len(sheets) > 1:
        raw.notes.append(f"read sheet {tables[0]!r}")
    return raw


def _rows(text: str, separator: str) -> Any:
    padded = separator == " " or f'{separator} "' in text  # otherwise leading spaces are an indent
    return csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=padded)


def _separator(head: str) -> str:
    """The separator that gives the most rows, the header among them, the same width."""

    def agreement(separator: str) -> int:
        with suppress(csv.Error):  # under the wrong separator, a long line is one cell that is too long
            widths = Counter(len(row) for row in islice(_rows(head, separator), HEAD) if len(row) > 1)
            return max(widths.values(), default=0)
        return 0

    return max("\t;|,", key=agreement) if any(mark in head for mark in "\t;|,") else " "


def _decoded(content: bytes, encoding: str | None) -> tuple[str, str]:
    """The text, and its encoding. Valid UTF-8 is never guessed at: charset-normalizer can take it for Korean."""
    try:
        return content.decode(encoding or "utf-8").removeprefix("\ufeff"), encoding or "utf-8"
    except (LookupError, UnicodeError) as error:
        if encoding is None and isinstance(error, UnicodeDecodeError):
            sample = content[content.rfind(b"\n", 0, error.start) + 1 :][:SAMPLE_BYTES]
            if len(sample) == SAMPLE_BYTES and b"\0" not in sample:  # whole lines, so whole characters
                sample = sample.rsplit(b"\n", 1)[0]
            # Of readings that look equally clean, Windows-1252 is by far the commonest.
            ranked = sorted(
                from_bytes(sample), key=lambda match: (match.chaos, "cp1252" not in match.could_be_from_charset)
            )
            if ranked:
                return _decoded(
                    content, "cp1252" if "cp1252" in ranked[0].could_be_from_charset else ranked[0].encoding
                )
        raise FarcastError(f"The text cannot be decoded: {error}. Name its encoding with --encoding.") from error


def _text(content: bytes, spec: Spec) -> Raw:
    text, encoding = _decoded(content, spec.encoding)
    head = text[:4_000_000]
    separator = _separator(head)
    rows = list(islice(_rows(head, separator), HEAD))
    header = find_header(rows)
    try:
        if f'{separator} "' in head or any("\n" in cell for row in rows[: header.body] for cell in row):
            raise pa.ArrowInvalid("quoting that only the csv module reads")
        table = pyarrow.csv.read_csv(
            pa.BufferReader(text.encode()),
            pyarrow.csv.ReadOptions(skip_rows=header.body, column_names=_unique(header.names), block_size=1 << 24),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values='"' in head, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(_unique(header.names), pa.string())),
        ).to_pandas(types_mapper=pd.ArrowDtype)
        raw = _trimmed(table, header.body, header.skipped)
    except pa.ArrowInvalid:  # rows of unequal width
        raw = _from_rows(list(_rows(text, separator)), pd.ArrowDtype(pa.string()))
    if not re.fullmatch(r"(?i)utf.?8(.sig)?", encoding):
        raw.notes.append(f"read the text as {encoding} (see --encoding if names look wrong)")
    raw.decimal = None if separator == ";" or (separator != "," and "," in head) else "."
    return raw


def _from_rows(rows: list[list[Any]], dtype: Any) -> Raw:
    header = find_header(rows[:HEAD])
    width = len(header.names)
    for number, row in enumerate(rows[header.body :], header.body + 1):
        if any(str(cell).strip() for cell in row[width:]):
            raise FarcastError(
                f"Row {number} has {len(row)} cells and the header {width}. Quote the cells that hold the separator."
            )
    body = [(row + [""] * width)[:width] for row in rows[header.body :]]
    return _trimmed(pd.DataFrame(body, columns=_unique(header.names), dtype=dtype), header.body, header.skipped)


def _trimmed(table: pd.DataFrame, rows_above: int, skipped: int) -> Raw:
    """Without empty rows, empty unnamed columns and repeats of the header."""
    table.index = pd.RangeIndex(rows_above + 1, rows_above + 1 + len(table))
    table = table.drop(columns=[n for n in table if n.startswith("Unnamed: ") and not (table[n] != "").any()])
    empty, header = np.ones(len(table), bool), np.ones(len(table), bool)
    for name in table:
        if not (empty | header).any():
            break
        empty &= table[name].isin(["", " "]).to_numpy(bool)
        header &= (table[name] == name).to_numpy(bool)
    notes = [f"skipped {count(skipped, 'title row')}"] if skipped else []
    return Raw(table[~(empty | header)] if (empty | header).any() else table, typed=False, notes=notes)
