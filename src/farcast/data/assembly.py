"""A raw table becomes a Panel in two steps: its cells are parsed, and then its rows are put on a timeline."""

import unicodedata
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from farcast.data import cells, gaps, grid
from farcast.data.audit import Audit
from farcast.data.cells import Numbers
from farcast.data.covariates import encode, find_levels
from farcast.data.layout import Records, arrange
from farcast.data.panel import Panel, ragged
from farcast.data.roster import Roster, Style
from farcast.data.sources import Raw
from farcast.data.spec import Spec
from farcast.data.time.axis import TimeAxis
from farcast.data.time.calendar import holidays_in
from farcast.data.timeline import Timeline, Times
from farcast.errors import FarcastError, some
from farcast.notes import Tally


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

    def _name(self, group: int) -> str:
        return "/".join(map(str, self.ids.iloc[group]))

    def panel(self, timeline: Timeline, notes: list[str], audits: list[Audit] | None = None) -> Panel:
        """A shard adds its audit to `audits`, to be checked with the others'."""
        spec, axis, ids, audit = self.spec, timeline.axis, self.ids, Audit(len(self.rows.group))
        rows, ticks = timeline.ticks(self.rows, audit, notes)
        placed = grid.place(rows, ticks, axis, timeline.last, spec, self._name, audit, notes)
        if audits is None:
            audit.check(spec, axis)
        else:
            audits.append(audit)
        if spec.stacked:
            ids = _with_column_names(ids, self.records.columns, self.earlier)
        panel = _panel(placed, ids, axis, spec, self.style, notes)
        if spec.holidays:
            holidays_in(axis, panel.starts[:1], spec.holidays)  # refuses an unknown region now, not during a fit
        return panel.with_seasons(self.earlier.seasons if self.earlier else None)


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


def id_order(ids: pd.DataFrame) -> np.ndarray:
    """The order of series: by each id column in turn, numbers by size and the rest as text."""
    keys = {name: ids[name] if ids[name].dtype.kind in "iufM" else ids[name].astype(str) for name in ids}
    if not keys:
        return np.arange(len(ids))
    return np.asarray(pd.DataFrame(keys).reset_index(drop=True).sort_values(list(ids), kind="stable").index)


def left_out(ids: pd.DataFrame) -> str:
    names = ("/".join(map(str, row)) for row in ids.itertuples(index=False))
    return Tally("left out {count}: {names}", len(ids), "empty series", names)


def _with_column_names(ids: pd.DataFrame, columns: list[str], earlier: Roster | None) -> pd.DataFrame:
    name = "target" if "series" in ids else "series"
    familiar = {} if earlier is None else {cells.plain(text): text for text in earlier.ids.iloc[:, -1].unique()}
    exact = set() if earlier is None else set(earlier.ids.iloc[:, -1])
    columns = [column if column in exact else familiar.get(cells.plain(column), column) for column in columns]
    stacked = ids.iloc[np.tile(np.arange(len(ids)), len(columns))].reset_index(drop=True)
    return stacked.assign(**{name: np.repeat(columns, len(ids))})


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


def _panel(placed: grid.Grid, ids: pd.DataFrame, axis: TimeAxis, spec: Spec, style: Style, notes: list[str]) -> Panel:
    """Series in the order of their ids, each from its first observed value."""
    cells_, targets = placed.values.shape
    values = placed.values.T.ravel()
    begin = (placed.offsets[:-1] + cells_ * np.arange(targets)[:, None]).ravel()
    stop = begin + np.tile(np.diff(placed.offsets), targets)
    seen = np.r_[np.flatnonzero(~np.isnan(values)), len(values)]
    first = seen[np.searchsorted(seen, begin)]
    order = id_order(ids)
    if len(empty := order[first[order] >= stop[order]]):
        notes.append(left_out(ids.iloc[empty]))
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
