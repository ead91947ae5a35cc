"""A raw table's cells as ids, times and numbers."""

import unicodedata
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from farcast.data import cells, grid
from farcast.data.cells import Numbers
from farcast.data.covariates import encode, find_levels
from farcast.data.layout import Records, arrange
from farcast.data.roster import Roster, Style
from farcast.data.sources import Raw
from farcast.data.spec import Spec
from farcast.data.timeline import Times
from farcast.errors import FarcastError, some


@dataclass(frozen=True)
class Parsed:
    records: Records
    spec: Spec
    ids: pd.DataFrame
    rows: grid.Rows
    style: Style
    notes: list[str]
    earlier: Roster | None

    @staticmethod
    def of(raw: Raw, spec: Spec, earlier: Roster | None, settled: bool) -> "Parsed":
        """A `settled` spec was worked out from other rows, and stays as it is."""
        numbers = Numbers(raw.table, spec.decimal, spec.seen_decimal or raw.decimal, spec.missing)
        if settled and spec.stacked and spec.target:  # some of the columns may be absent
            present = {cells.plain(name) for name in raw.table}
            spec = replace(spec, target=tuple(n for n in spec.target if cells.plain(n) in present) or spec.target)
        records = arrange(raw.table, spec, numbers)
        columns = [records.table[name] for name in records.spec.covariates]
        if not settled:
            levels = {str(column.name): found for column in columns if (found := find_levels(column, numbers))}
            spec = replace(records.spec, levels=levels, seen_decimal=numbers.seen)
        named = zip(spec.covariates, columns, strict=True)
        covariates = [encode(column, numbers, spec.levels.get(name)) for name, column in named]
        group, ids = _series_ids(records, raw.typed)
        rows = _rows(records, group, numbers, covariates)
        return Parsed(records, spec, ids, rows, _style(records, raw), raw.notes + records.notes, earlier)

    @property
    def times(self) -> Times:
        return Times.of(self.rows.stamps, self.rows.valued)


def _series_ids(records: Records, typed: bool) -> tuple[np.ndarray, pd.DataFrame]:
    """Each row's id as a code, and the ids. Ids from a file stay as typed; they are numbers only if that loses nothing."""
    table = records.table
    group, parts = np.zeros(len(table), np.int64), {}
    for name in records.spec.id or ():
        codes, labels = pd.factorize(table[name], use_na_sentinel=False) if typed else _text_ids(table[name])
        try:
            blank = labels.isna() | (labels.astype(str).str.strip() == "")
        except UnicodeDecodeError as error:
            raise FarcastError(f"The id column {name!r} is binary. Turn it into text, such as hex digits.") from error
        if blank.any():
            row = table.index[np.argmax(blank[codes])]
            raise FarcastError(f"Row {row} has no value in the id column {name!r}. Fill it in, or choose another --id.")
        parts[name] = (codes, pd.Series(labels))
        group = codes if len(parts) == 1 else pd.factorize(group * len(labels) + codes)[0]
    example = cells.examples(group)
    columns = {name: labels.iloc[codes[example]].reset_index(drop=True) for name, (codes, labels) in parts.items()}
    return group, pd.DataFrame(columns, index=pd.RangeIndex(len(example)))


def _text_ids(column: pd.Series) -> tuple[np.ndarray, pd.Index]:
    codes, texts = cells.distinct(column)
    labels = pd.Series([unicodedata.normalize("NFC", text) for text in texts])
    merged, distinct = pd.factorize(labels.astype("int64") if cells.all_whole(texts) else labels)
    return merged[codes], distinct


def lookalikes(ids: pd.DataFrame) -> list[str]:
    texts = [pd.Series(ids[name].unique()).astype(str) for name in ids if ids[name].dtype.kind not in "iuf"]
    alike = [text for part in texts for text in part[part.map(cells.plain).str.rstrip(".").duplicated(keep=False)]]
    return [f"kept ids apart that differ only in case, spacing or a final stop: {some(map(repr, alike))}"] * bool(alike)


def _rows(records: Records, group: np.ndarray, numbers: Numbers, covariates: list[np.ndarray]) -> grid.Rows:
    values = np.column_stack([numbers(records.table[name]) for name in records.columns])
    others = np.column_stack(covariates) if covariates else np.zeros((len(values), 0))
    lines = records.table.index.to_numpy()
    if records.column_times is None:
        return grid.Rows(group, records.times(), values, others, lines)
    row = np.repeat(np.arange(len(values)), values.shape[1])
    return grid.Rows(group[row], records.times(), values.reshape(-1, 1), others[row], lines[row])


def _style(records: Records, raw: Raw) -> Style:
    dtype = records.table[records.time_name].dtype if records.row_times is not None else None
    if records.time_name in raw.dates and len(records.spec.time or ()) == 1 and records.column_times is None:
        time_type = "date"
    elif isinstance(dtype, pd.PeriodDtype) or (isinstance(dtype, np.dtype) and dtype.kind == "i"):
        time_type = str(dtype)
    else:
        time_type = pd.DatetimeIndex(records.table[records.time_name][:1]).unit if dtype and dtype.kind == "M" else "us"
    narrow = all(records.table[name].dtype == np.float32 for name in records.columns)
    return Style(raw.frame, records.time_name, time_type, "float32" if narrow else "float64", records.layout)
