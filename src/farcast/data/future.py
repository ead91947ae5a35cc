"""Future values of the known covariates, joined on id and time."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from farcast.data import gaps
from farcast.data.index import SeriesIndex
from farcast.data.panel import Origins, Panel, ragged
from farcast.errors import FarcastError, some
from farcast.io import cells
from farcast.io.cells import Numbers
from farcast.io.covariates import encode
from farcast.io.layout import find
from farcast.io.sources import load
from farcast.io.time_columns import conform, read_times
from farcast.io.time_spelling import BAD


@dataclass(frozen=True)
class Future:
    table: pd.DataFrame  # indexed by the labels of `ids`, and then by tick
    ids: tuple[str, ...]  # the id columns that were given; with none, the values serve every series

    @staticmethod
    def of(source: Any, index: SeriesIndex) -> "Future":
        return source if isinstance(source, Future) else _read(source, index)

    def only(self, ids: pd.DataFrame) -> "Future":
        """The part that some series need."""
        keep = np.ones(len(self.table), bool)
        for level, name in enumerate(self.ids):
            keep &= self.table.index.levels[level].isin(_labels(ids[name]))[self.table.index.codes[level]]
        table = self.table[keep]
        return Future(table.set_axis(table.index.remove_unused_levels()) if self.ids else table, self.ids)

    def joined(self, panel: Panel) -> np.ndarray:
        """The panel's known covariates, with these values in the rows that have no observed target."""
        known, rows = panel.known.copy(), np.flatnonzero(~panel.observed)
        wanted = [*(_labels(panel.ids[name])[panel.row_series[rows]] for name in self.ids), panel.row_ticks[rows]]
        found = self.table.reindex(pd.MultiIndex.from_arrays(wanted) if self.ids else wanted[0]).to_numpy(float)
        known[rows] = np.where(np.isnan(found), known[rows], found)
        return known


def shown_steps(panel: Panel, origins: Origins, horizon: int, wanted: int) -> np.ndarray:
    """Origins x steps: the first `wanted` steps that do not fall on a closed holiday."""
    if panel.spec.holidays_worked is None:
        return np.broadcast_to(np.arange(horizon) < wanted, (len(origins), horizon))
    is_open = ~panel.closed(panel.ticks(origins, np.arange(horizon)))
    return np.asarray(is_open & (is_open.cumsum(axis=1) <= wanted))


def with_future(
    panel: Panel, source: Any, horizon: int, origins: Origins, strict: bool = True, wanted: int | None = None
) -> Panel:
    """The panel with rows for every step to be forecast, and the known covariates' values in them.

    Unless `strict`, values that are not given stay as they last were: for steps that will not be scored. So do those
    on closed days, and those after the first `wanted` open steps.
    """
    needed = np.zeros(len(panel), np.int64)
    np.maximum.at(needed, origins.series, origins.position + horizon * bool(panel.known_covariate_names))
    panel = panel.extended(needed)
    known = panel.known if source is None else Future.of(source, panel).joined(panel)
    if not panel.spec.known:
        return panel
    place = ragged(panel.lengths)[1]
    first, asked = np.full(len(panel), np.iinfo(np.int64).max), np.zeros(len(panel), np.int64)
    shown = shown_steps(panel, origins, horizon, wanted or horizon)
    np.maximum.at(asked, origins.series, origins.position + horizon - shown[:, ::-1].argmax(axis=1))
    np.minimum.at(first, origins.series, origins.position)
    ahead = (place >= np.maximum(first, panel.ends)[panel.row_series]) & (place < asked[panel.row_series])
    ahead[ahead] = ~panel.closed(panel.row_ticks[ahead])
    if strict and len(lacking := np.flatnonzero(ahead & np.isnan(known).any(axis=1))):
        ticks = panel.row_ticks
        where = (f"{panel.name(panel.row_series[row])} at {panel.axis.label(ticks[row])}" for row in lacking)
        names = [
            name for name, hole in zip(panel.spec.known, np.isnan(known[lacking]).any(axis=0), strict=True) if hole
        ]
        raise FarcastError(
            f"Future values of {some(names)} are missing for {some(where, len(lacking), 3)}. "
            + (
                "Give them with --future FILE, or as rows with an empty target at the end of the data."
                if source is None
                else f"--future needs a row for every step of the horizon, and the steps are {panel.axis}."
            )
        )
    return replace(panel, known=gaps.carry_forward(known, panel.offsets))


def _read(source: Any, panel: SeriesIndex) -> Future:
    spec = panel.spec
    raw = load(source, replace(spec, sheet=None))
    table = raw.table
    numbers = Numbers(table, spec.decimal, spec.seen_decimal or raw.decimal, spec.missing)
    present = {cells.plain(name): name for name in table}
    time_names = (
        spec.time if spec.time and all(cells.plain(n) in present for n in spec.time) else [panel.style.time_name]
    )
    time = [find(table, name, "future") for name in time_names]
    ids = {name: present[cells.plain(name)] for name in panel.ids if cells.plain(name) in present}
    if not spec.known:
        raise FarcastError("Future values were given, but no column is known in advance. Name them with --known.")
    known = [find(table, name, "future") for name in spec.known]
    harmless = {cells.plain(name) for name in spec.static}
    for name in table:
        extra = name not in (*time, *ids.values(), *known) and not name.startswith("Unnamed: ")
        if extra and cells.plain(name) not in harmless and not np.isnan(numbers.share(table[name])):
            raise FarcastError(
                f"Future values were given for {name!r}, which is not known in advance. "
                "Name it with --known when fitting, or leave it out."
            )
    stamps = read_times([table[name] for name in time], spec)[0]
    if (stamps.local == BAD).any():
        raise FarcastError(f"Row {table.index[np.argmax(stamps.local == BAD)]} of the future values has no valid time.")
    stamps = conform(stamps, panel.axis, "the future values")
    ticks = panel.axis.period(stamps) if spec.resamples else panel.axis.nearest(stamps)
    values = pd.DataFrame(
        {n: encode(table[c], numbers, spec.levels.get(n)) for n, c in zip(spec.known, known, strict=True)}
    )
    given = [*(_labels(table[column]) for column in ids.values()), ticks]
    if not spec.aggregate:  # a row between two steps, or on a closed day, is not the value at either
        slack = panel.axis.duration if panel.axis.unit == "month" else panel.axis.step / 4
        on_grid = np.abs(panel.axis.positions(ticks) - panel.axis.position(stamps)) <= slack
        values, given = values[on_grid], [part[on_grid] for part in given]
    grouped = values.groupby(given)
    if not spec.aggregate and (grouped.nunique() > 1).any(axis=1).sum() > max(1, 0.02 * len(values)):
        raise FarcastError(
            f"The future values repeat times with different values. Add the id column: {some(panel.ids)}."
        )
    return Future(grouped.agg({name: "max" if name in spec.levels else "mean" for name in spec.known}), tuple(ids))


def _labels(column: pd.Series) -> np.ndarray:
    codes, texts = cells.distinct(column)
    return np.array(texts, object)[codes]
