"""Parsed rows become a Panel."""

from dataclasses import replace

import numpy as np
import pandas as pd

from farcast.data import gaps
from farcast.data.ids import id_order, left_out
from farcast.data.index import SeriesIndex, Style
from farcast.data.panel import Panel, ragged
from farcast.data.spec import Spec
from farcast.data.time.axis import TimeAxis
from farcast.errors import FarcastError
from farcast.io import cells, grid, resampling
from farcast.io.audit import Audit
from farcast.io.events import matched
from farcast.io.levels import with_levels
from farcast.io.parsing import Parsed
from farcast.io.timeline import Timeline


def assemble(parsed: Parsed, timeline: Timeline, notes: list[str], audits: list[Audit] | None = None) -> Panel:
    """Put the rows on the grid and build the panel. A shard adds its audit to `audits`, to be checked with the rest.

    Rows that follow earlier data keep their leading blanks and their empty series, until `data/history.py` joins them.
    """
    spec = replace(parsed.spec, **timeline.inferred)
    axis, ids, audit = timeline.axis, parsed.ids, Audit(len(parsed.rows.group))

    def name(group: int) -> str:
        return "/".join(map(str, parsed.ids.iloc[group]))

    rows, ticks = timeline.ticks(parsed.rows, audit, notes)
    if timeline.resampled and parsed.earlier is None:
        spec = replace(spec, row_axis=resampling.find_row_axis(rows, axis, spec))
    if timeline.resampled and spec.row_axis and spec.gaps != "zero":
        rows = resampling.without_partial_periods(rows, ticks, axis, spec, name, notes)
    placed = grid.place(rows, ticks, axis, timeline.last, spec, name, audit, notes)
    if audits is None:
        audit.check(spec, axis)
    else:
        audits.append(audit)
    if spec.stacked:
        ids = _with_column_names(ids, parsed.records.columns, parsed.earlier)
    if spec.events:
        spec = replace(spec, events=matched(spec.events, axis, list(ids)))
    panel = _panel(placed, ids, axis, spec, parsed.style, notes, keep_blanks=parsed.earlier is not None)
    return with_levels(panel, spec.by).with_seasons(parsed.earlier.seasons if parsed.earlier else None)


def _with_column_names(ids: pd.DataFrame, columns: list[str], earlier: SeriesIndex | None) -> pd.DataFrame:
    name = "target" if "series" in ids else "series"
    familiar = {} if earlier is None else {cells.plain(text): text for text in earlier.ids.iloc[:, -1].unique()}
    exact = set() if earlier is None else set(earlier.ids.iloc[:, -1])
    columns = [column if column in exact else familiar.get(cells.plain(column), column) for column in columns]
    stacked = ids.iloc[np.tile(np.arange(len(ids)), len(columns))].reset_index(drop=True)
    return stacked.assign(**{name: np.repeat(columns, len(ids))})


def _panel(
    placed: grid.Grid, ids: pd.DataFrame, axis: TimeAxis, spec: Spec, style: Style, notes: list[str], keep_blanks: bool
) -> Panel:
    """Series in the order of their ids, each from its first observed value, or with `keep_blanks` its first row."""
    cells_, targets = placed.values.shape
    values = placed.values.T.ravel()
    begin = (placed.offsets[:-1] + cells_ * np.arange(targets)[:, None]).ravel()
    stop = begin + np.tile(np.diff(placed.offsets), targets)
    seen = np.r_[np.flatnonzero(~np.isnan(values)), len(values)]
    first = begin if keep_blanks else seen[np.searchsorted(seen, begin)]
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
    return panel.with_known_filled()
