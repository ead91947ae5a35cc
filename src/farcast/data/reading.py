"""`read`: a file or a frame becomes a Panel."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from farcast.data import cells, gaps, grid
from farcast.data.cells import Numbers
from farcast.data.covariates import encode, find_levels
from farcast.data.layout import Records, arrange
from farcast.data.panel import Panel, Style, ragged
from farcast.data.sources import Raw, load
from farcast.data.spec import Spec
from farcast.data.tables import as_frame
from farcast.data.time.axis import DAY, TimeAxis, weekday
from farcast.data.time.calendar import holidays_in
from farcast.data.time.columns import conform
from farcast.data.time.frequency import find_axis
from farcast.errors import FarcastError, count, some

VALUE = "\0value"  # a name that no column has
Names = str | Sequence[str] | None


def read(
    source: Any,
    *,
    time: Names = None,
    target: Names = None,
    id: Names = None,
    known: Names = None,
    past: Names = None,
    static: Names = None,
    freq: str | int | None = None,
    season: int | Sequence[int] | None = None,
    aggregate: str | None = None,
    gaps: str | None = None,
    missing: Any = None,
    holidays: str | None = None,
    date_order: str | None = None,
    timezone: str | None = None,
    unix: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> Panel:
    """Read a path ("-" for standard input), or a pandas or polars frame. `None` means "work it out".

    time: the time column, or a date column and a time-of-day column.
    target: the column or columns to forecast.
    id: the column or columns that tell series apart; `[]` for none.
    known, past, static: covariates that are known ahead, known only up to the origin, or fixed for a series.
    freq: the step, such as "h" or "15min". With `aggregate`, the data is resampled to it.
    season: the length of each cycle in steps; 1 for none.
    aggregate: "sum", "mean" or "last", for several rows in one period.
    gaps: whether a period with no row is "zero" or "missing".
    missing: values that mark a missing value, such as -200.
    holidays: a country or region, such as "KR" or "US-CA".
    date_order: "dmy", "mdy" or "ymd".
    timezone: the zone that the times are in, or are to be converted to.
    unix: "s", "ms", "us" or "ns", if whole-number time is Unix time.
    decimal, sheet, encoding: the decimal mark, the workbook's sheet, the text's encoding.
    """
    options = {name: value for name, value in locals().items() if name != "source"}
    if not isinstance(source, Panel):
        return _build(source, Spec().updated(**options), None)
    if any(value is not None for value in options.values()):
        raise FarcastError("A Panel has been read already. Give reading options with the file or the frame.")
    return source


def read_like(source: Any, earlier: Panel, **options: Any) -> Panel:
    """Read new data the way that earlier data was read, onto the same grid and under the same names."""
    spec = earlier.spec.updated(**options)
    if isinstance(source, Panel):
        shared = ("known", "past", "static", "levels", "holidays")
        same = source.axis == earlier.axis and list(source.ids) == list(earlier.ids)
        if same and all(getattr(source.spec, name) == getattr(spec, name) for name in shared):
            return source if source.seasons == earlier.seasons else source.with_seasons(earlier.seasons)
        return _rebuilt(as_frame(source, VALUE), source, earlier)
    return _build(source, spec, earlier)


def continued(earlier: Panel, newer: Panel) -> Panel:
    """The newer series, each preceded by the earlier rows that it lacks. Both are on one grid."""
    known = newer.match(earlier.keys)
    stop = np.zeros(len(earlier), np.int64)
    stop[known[known >= 0]] = np.minimum(newer.starts - earlier.starts[known], earlier.ends[known])[known >= 0]
    if not (stop > 0).any():
        return newer
    head = earlier.until(stop)
    ids = newer.ids.iloc[head.match(newer.keys)].reset_index(drop=True)
    head = replace(head, ids=ids, style=newer.style)
    return _rebuilt(pd.concat([as_frame(head, VALUE), as_frame(newer, VALUE)], ignore_index=True), newer, earlier)


def _rebuilt(table: pd.DataFrame, source: Panel, earlier: Panel) -> Panel:
    """A Panel that was made a long table, read again onto the earlier one's grid."""
    spec = earlier.spec
    roles = (source.style.time_name,), (VALUE,), tuple(source.ids), spec.known, spec.past, spec.static
    settled = Spec(*roles, gaps="missing", holidays=spec.holidays, stacked=False, levels=spec.levels)
    return replace(_build(table, settled, earlier), spec=spec, style=source.style, notes=source.notes)


def _build(source: Any, spec: Spec, earlier: Panel | None) -> Panel:
    raw = load(source, spec)
    numbers = Numbers(raw.table, spec.decimal, spec.seen_decimal or raw.decimal, spec.missing)
    if earlier is not None and spec.stacked and spec.target:  # some of the columns may be absent
        present = {cells.plain(name) for name in raw.table}
        spec = replace(spec, target=tuple(n for n in spec.target if cells.plain(n) in present) or spec.target)
    records = arrange(raw.table, spec, numbers)
    notes = raw.notes + records.notes
    given = spec.known + spec.past + spec.static
    columns = [records.table[name] for name in records.spec.known + records.spec.past + records.spec.static]
    if earlier is None:
        given = tuple(str(column.name) for column in columns)
        levels = {name: found for name, c in zip(given, columns, strict=True) if (found := find_levels(c, numbers))}
        spec = replace(records.spec, levels=levels, seen_decimal=numbers.seen)
    covariates = [encode(column, numbers, spec.levels.get(name)) for name, column in zip(given, columns, strict=True)]
    group, ids = _series_ids(records, raw.typed, earlier)
    notes += _lookalikes(ids)
    rows = _rows(records, group, numbers, covariates)

    axis, rows, ticks = _on_axis(rows, records, spec, earlier, notes)
    text = np.array([name in spec.levels for name in given], bool)
    placed = grid.place(rows, ticks, axis, spec, text, lambda g: "/".join(map(str, ids.iloc[g])), notes)
    grid.settle_absent(placed, spec, axis, notes)
    if spec.stacked:
        ids = _with_column_names(ids, records.columns, earlier)
    panel = _panel(placed, ids, axis, spec, _style(records, raw), notes)
    if spec.holidays:
        holidays_in(axis, panel.starts[:1], spec.holidays)  # refuses an unknown region now, not in the middle of a fit
    return panel.with_seasons(None if earlier is None else earlier.seasons)


def _series_ids(records: Records, typed: bool, earlier: Panel | None) -> tuple[np.ndarray, pd.DataFrame]:
    """Each row's id as a code, and the ids. Ids from a file stay as typed; they are numbers only if that loses nothing."""
    table = records.table
    group, parts = np.zeros(len(table), np.int64), {}
    for name in records.spec.id or ():
        codes, texts = cells.distinct(table[name])
        if "" in texts:
            row = table.index[np.argmax(codes == texts.index(""))]
            raise FarcastError(f"Row {row} has no value in the id column {name!r}. Fill it in, or choose another --id.")
        labels = pd.Series([unicodedata.normalize("NFC", text) for text in texts])
        if typed:
            labels = pd.Series(pd.factorize(table[name])[1])
        elif all(re.fullmatch(r"0|-?[1-9]\d{0,17}", text) for text in texts):
            labels = labels.astype("int64")
        merged, distinct = pd.factorize(labels)
        parts[name] = (merged[codes], pd.Series(distinct))
        group = parts[name][0] if len(parts) == 1 else pd.factorize(group * len(distinct) + parts[name][0])[0]
    example = np.zeros(group.max() + 1, np.int64)
    example[group] = np.arange(len(group))
    columns = {name: labels.iloc[codes[example]].reset_index(drop=True) for name, (codes, labels) in parts.items()}
    return group, pd.DataFrame(columns, index=pd.RangeIndex(len(example)))


def _lookalikes(ids: pd.DataFrame) -> list[str]:
    texts = [pd.Series(ids[name].unique()).astype(str) for name in ids if ids[name].dtype.kind not in "iuf"]
    alike = [text for part in texts for text in part[part.map(cells.plain).str.rstrip(".").duplicated(keep=False)]]
    return [f"kept ids apart that differ only in case, spacing or a final stop: {some(map(repr, alike))}"] * bool(alike)


def _with_column_names(ids: pd.DataFrame, columns: list[str], earlier: Panel | None) -> pd.DataFrame:
    name = "target" if "series" in ids else "series"
    familiar = {} if earlier is None else {cells.plain(text): text for text in earlier.ids.iloc[:, -1].unique()}
    exact = set() if earlier is None else set(earlier.ids.iloc[:, -1])
    columns = [column if column in exact else familiar.get(cells.plain(column), column) for column in columns]
    stacked = ids.iloc[np.tile(np.arange(len(ids)), len(columns))].reset_index(drop=True)
    return stacked.assign(**{name: np.repeat(columns, len(ids))})


def _rows(records: Records, group: np.ndarray, numbers: Numbers, covariates: list[np.ndarray]) -> grid.Rows:
    values = np.column_stack([numbers(records.table[name]) for name in records.columns])
    if np.isnan(values).all():
        raise FarcastError(f"There is no value to forecast in {some(map(repr, records.columns))}.")
    others = np.column_stack(covariates) if covariates else np.zeros((len(values), 0))
    lines = records.table.index.to_numpy()
    if records.column_times is None:
        return grid.Rows(group, records.times(), values, others, lines)
    row = np.repeat(np.arange(len(values)), values.shape[1])
    return grid.Rows(group[row], records.times(), values.reshape(-1, 1), others[row], lines[row])


def _on_axis(
    rows: grid.Rows, records: Records, spec: Spec, earlier: Panel | None, notes: list[str]
) -> tuple[TimeAxis, grid.Rows, np.ndarray]:
    resample = bool(spec.aggregate and spec.freq)
    if earlier is None:
        codes, distinct = pd.factorize(rows.stamps.instants)
        example = np.zeros(len(distinct), np.int64)
        example[codes] = np.arange(len(codes))
        axis = find_axis(rows.stamps[example], spec.freq, bool(spec.aggregate))
        if (
            axis.unit == "clock"
            and axis.step == DAY
            and not (spec.freq or axis.slots)
            and (weekday(rows.stamps.local) < 5).all()
        ):
            notes.append("no weekend falls in the data, so it was taken as daily; for trading days give --freq B")
        axis = replace(axis, unit="year") if records.years else axis
    else:
        axis = earlier.axis
        rows.stamps = conform(rows.stamps, axis, "the new data")
    if not resample:
        return axis, rows, grid.snap(rows, axis, notes)
    ticks = axis.period(rows.stamps)
    keep = grid.whole_periods(rows, ticks, axis, notes)
    return axis, rows[keep], ticks[keep]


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


def _panel(placed: grid.Grid, ids: pd.DataFrame, axis: TimeAxis, spec: Spec, style: Style, notes: list[str]) -> Panel:
    """Series in the order of their ids, each from its first observed value."""
    cells_, targets = placed.values.shape
    values = placed.values.T.ravel()
    begin = (placed.offsets[:-1] + cells_ * np.arange(targets)[:, None]).ravel()
    stop = begin + np.tile(np.diff(placed.offsets), targets)
    seen = np.r_[np.flatnonzero(~np.isnan(values)), len(values)]
    first = seen[np.searchsorted(seen, begin)]
    sortable = ids.apply(lambda c: c if c.dtype.kind in "iufM" else c.astype(str)) if ids.shape[1] else ids
    order = (sortable.sort_values(list(ids)) if ids.shape[1] else ids).index.to_numpy()
    if len(empty := order[first[order] >= stop[order]]):
        names = some(("/".join(map(str, ids.iloc[s])) for s in empty), len(empty))
        notes.append(f"left out {count(len(empty), 'empty series')}: {names}")
    order = order[first[order] < stop[order]]
    if not len(order):
        raise FarcastError("No complete period has a value. Choose a finer --freq.")
    run, place = ragged((stop - first)[order])
    rows = first[order][run] + place
    offsets = np.r_[0, np.cumsum((stop - first)[order])]
    values = values[rows]
    covariates = placed.covariates[rows % cells_] if placed.covariates.shape[1] else np.zeros((len(rows), 0))
    known, past, static = np.split(covariates, np.cumsum([len(spec.known), len(spec.past)]), axis=1)
    panel = Panel(
        values, ~np.isnan(values), offsets, (np.tile(placed.starts, targets) + first - begin)[order], axis, (),
        ids.iloc[order].reset_index(drop=True), known, gaps.carry_forward(past, offsets),
        np.fmax.reduceat(static, offsets[:-1]), spec, style, tuple(notes),
    )  # fmt: skip
    if (varies := np.fmin.reduceat(static, offsets[:-1]) < panel.static).any():
        series, column = np.argwhere(varies)[0]
        raise FarcastError(
            f"{spec.static[column]!r} changes within {panel.name(series)}. Give it as --known or --past."
        )
    if not spec.known:
        return panel
    in_history = (place < panel.ends[run])[:, None]
    return replace(panel, known=np.where(in_history, gaps.carry_forward(known, offsets), known))
