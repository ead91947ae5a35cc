"""A raw table's cells as ids, times and numbers."""

import unicodedata
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from farcast.data.ids import distinct, spelled
from farcast.data.index import SeriesIndex, Style
from farcast.data.spec import Spec
from farcast.errors import FarcastError, count, some
from farcast.io import cells, grid, outline
from farcast.io.cells import Numbers
from farcast.io.covariates import encode, find_levels
from farcast.io.layout import Records, arrange
from farcast.io.sources import Raw
from farcast.io.time_spelling import BAD
from farcast.io.timeline import Times


@dataclass(frozen=True)
class Parsed:
    records: Records
    spec: Spec
    ids: pd.DataFrame
    rows: grid.Rows
    style: Style
    notes: list[str]
    earlier: SeriesIndex | None

    @staticmethod
    def of(raw: Raw, spec: Spec, earlier: SeriesIndex | None, settled: bool) -> "Parsed":
        """A `settled` spec was worked out from other rows, and stays as it is."""
        numbers = Numbers(raw.table, spec.decimal, spec.seen_decimal or raw.decimal, spec.missing)
        if settled and spec.stacked and spec.target:  # some of the columns may be absent
            present = {cells.plain(name) for name in raw.table}
            spec = replace(spec, target=tuple(n for n in spec.target if cells.plain(n) in present) or spec.target)
        records = arrange(raw.table, spec, numbers, earlier.axis.duration if earlier and earlier.axis.dated else None)
        columns = [records.table[name] for name in records.spec.covariates]
        if not settled:
            levels = {str(column.name): found for column in columns if (found := find_levels(column, numbers))}
            spec = replace(records.spec, levels=levels, seen_decimal=numbers.seen)
        named = zip(spec.covariates, columns, strict=True)
        covariates = [encode(column, numbers, spec.levels.get(name)) for name, column in named]
        group, ids = _series_ids(records, raw.typed)
        rows, ids, first = _rows(records, group, ids, numbers, covariates)
        if len(ids) > 1 and (records.measures or not raw.typed):
            rows, ids, first = _without_totals(records, rows, ids, first, raw.typed, earlier)
        _check_ids(records, ids, first)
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
        parts[name] = (codes, pd.Series(labels))
        group = codes if len(parts) == 1 else pd.factorize(group * len(labels) + codes)[0]
    example = cells.examples(group)
    columns = {name: labels.iloc[codes[example]].reset_index(drop=True) for name, (codes, labels) in parts.items()}
    return group, pd.DataFrame(columns, index=pd.RangeIndex(len(example)))


def _text_ids(column: pd.Series) -> tuple[np.ndarray, pd.Index]:
    codes, texts = distinct(column)
    labels = pd.Series([unicodedata.normalize("NFC", text) for text in texts])
    merged, names = pd.factorize(labels.astype("int64") if cells.all_whole(texts) else labels)
    return merged[codes], names


def _check_ids(records: Records, ids: pd.DataFrame, first: np.ndarray) -> None:
    for name in records.spec.id or ():
        codes, labels = pd.factorize(ids[name], use_na_sentinel=False)
        try:
            blank = labels.isna() | (labels.astype(str).str.strip() == "")
        except UnicodeDecodeError as error:
            raise FarcastError(f"The id column {name!r} is binary. Turn it into text, such as hex digits.") from error
        if blank.any():
            row = records.table.index[first[blank[codes]].min()]
            raise FarcastError(f"Row {row} has no value in the id column {name!r}. Fill it in, or choose another --id.")


def lookalikes(ids: pd.DataFrame) -> list[str]:
    if len(ids) < 2:
        return []
    texts = [pd.Series(ids[name].unique()).astype(str) for name in ids if ids[name].dtype.kind not in "iuf"]
    alike = [text for part in texts for text in part[part.map(cells.plain).str.rstrip(".").duplicated(keep=False)]]
    if not alike:
        return []
    return [f"kept ids apart that differ only in case, spacing or a final stop: {some(map(repr, alike))}"]


def _rows(
    records: Records, group: np.ndarray, ids: pd.DataFrame, numbers: Numbers, covariates: list[np.ndarray]
) -> tuple[grid.Rows, pd.DataFrame, np.ndarray]:
    """The timed rows, the ids with the header's measures added, and the first row of the table that has each id."""
    values = np.column_stack([numbers(records.table[name]) for name in records.columns])
    others = np.column_stack(covariates) if covariates else np.zeros((len(values), 0))
    lines = records.table.index.to_numpy()
    first = len(group) - 1 - cells.examples(group[::-1])
    rows = grid.Rows(group, records.stamps, values, others, lines)
    if records.measures:
        if records.spec.id and not records.spec.time and not records.spec.aggregate:
            _refuse_repeated_rows(ids, group, values, lines)
        measure, names = pd.factorize(np.array(records.measures, object))
        row, series = np.repeat(np.arange(len(values)), len(measure)), (group[:, None] + measure * len(ids)).ravel()
        rows = grid.Rows(series, records.stamps, values.reshape(-1, 1), others[row], lines[row])
        if len(names) > 1:
            ids, first = _with_measures(ids, list(names)), np.tile(first, len(names))
    if (bad := rows.stamps.local == BAD).any():  # such as 30 February, in a table of months by days
        if (bad & rows.valued).any():
            line = rows.lines[np.argmax(bad & rows.valued)]
            if records.weeks:
                raise FarcastError(f"Row {line} has a value in a week that its year lacks.{outline.WEEK_53}")
            raise FarcastError(f"Row {line} has a value on a day that its month lacks.")
        rows = rows[~bad]
    if records.measures and records.spec.time and not covariates and rows.valued.any():
        # In a table of years by months, the blank rest of the last year is only padding.
        rows = rows[rows.stamps.instants <= rows.stamps.instants[rows.valued].max()]
    return rows, ids, first


def _with_measures(ids: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    stacked = ids.iloc[np.tile(np.arange(len(ids)), len(names))].reset_index(drop=True)
    return stacked.assign(**{"target" if "series" in ids else "series": np.repeat(names, len(ids))})


def _refuse_repeated_rows(ids: pd.DataFrame, group: np.ndarray, values: np.ndarray, lines: np.ndarray) -> None:
    """Where each row is a series, two rows with one label are two series that cannot be told apart."""
    again = pd.Series(group).duplicated(keep=False).to_numpy()
    differ = (pd.DataFrame(values[again]).groupby(group[again]).nunique() > 1).any(axis=1)
    if differ.any():
        name, (one, other) = "/".join(map(str, ids.iloc[differ.idxmax()])), lines[group == differ.idxmax()][:2]
        raise FarcastError(
            f"Rows {one} and {other} are both {name!r}, with different values. Name a column that tells them "
            "apart with --id, indent them under their parents, or combine them with --aggregate."
        )


def _without_totals(
    records: Records, rows: grid.Rows, ids: pd.DataFrame, first: np.ndarray, typed: bool, earlier: SeriesIndex | None
) -> tuple[grid.Rows, pd.DataFrame, np.ndarray]:
    """Drop the series that are totals of others, except those that earlier data had as series."""
    own = list(records.spec.id or ())
    others = [name for name in records.table.columns[:2] if name not in (*records.columns, *(records.spec.time or ()))]
    labels = records.table[list(dict.fromkeys(own + others))].iloc[first]
    measure = pd.factorize(ids.iloc[:, -1])[0] if ids.shape[1] > len(own) else np.zeros(len(ids), int)
    total = outline.total_series(labels.set_axis(measure), own, rows, 1 if earlier else 2)
    if total.any() and earlier and list(earlier.ids) == list(ids):
        had = set(earlier.ids.astype(str).itertuples(index=False))
        total[total] = [row not in had for row in ids[total].astype(str).itertuples(index=False)]
    if not total.any():
        return rows, ids, first
    names = dict.fromkeys(" ".join(filter(None, map(spelled, row))) for row in labels[total].to_numpy())
    records.notes.append(f"skipped {count(len(names), 'total')} of other rows: {some(map(repr, names))}")
    rows, ids = rows[~total[rows.group]], ids[~total].reset_index(drop=True)
    rows.group = (np.cumsum(~total) - 1)[rows.group]
    whole = [name for name in own if not typed and cells.all_whole(map(str, ids[name]))]
    return rows, ids.astype(dict.fromkeys(whole, "int64")), first[~total]


def _style(records: Records, raw: Raw) -> Style:
    dtype = records.table[records.time_name].dtype if records.spec.time else None
    if records.time_name in raw.dates and len(records.spec.time or ()) == 1 and not records.measures:
        time_type = "date"
    elif isinstance(dtype, pd.PeriodDtype) or (isinstance(dtype, np.dtype) and dtype.kind == "i"):
        time_type = str(dtype)
    else:
        time_type = pd.DatetimeIndex(records.table[records.time_name][:1]).unit if dtype and dtype.kind == "M" else "us"
    narrow = all(records.table[name].dtype == np.float32 for name in records.columns)
    return Style(raw.frame, records.time_name, time_type, "float32" if narrow else "float64", records.layout)
