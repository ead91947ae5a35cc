"""Put timed rows on the grid: one cell for each series and tick, with repeats and resampling settled."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from farcast.data.limits import MAX_SPARSITY, SMALL_GRID, max_grid
from farcast.data.spec import Spec
from farcast.data.time.axis import DAY, Stamps, TimeAxis, datetimes
from farcast.errors import FarcastError
from farcast.io.audit import RESAMPLE, Audit, off_grid
from farcast.notes import Tally


@dataclass
class Rows:
    """Timed rows. `values` has a column for each target, `covariates` for each covariate."""

    group: np.ndarray  # which id each row belongs to
    stamps: Stamps
    values: np.ndarray
    covariates: np.ndarray
    lines: np.ndarray  # row numbers in the source

    def __getitem__(self, keep: np.ndarray) -> "Rows":
        return Rows(self.group[keep], self.stamps[keep], self.values[keep], self.covariates[keep], self.lines[keep])

    @property
    def valued(self) -> np.ndarray:
        return np.asarray(~np.isnan(self.values).all(axis=1))

    def describe(self, row: int) -> str:
        time = self.stamps.local[row : row + 1]
        return f"row {self.lines[row]} ({datetimes(time)[0] if self.stamps.dated else time[0]})"


@dataclass
class Grid:
    """Each id's run of ticks, laid end to end."""

    starts: np.ndarray
    offsets: np.ndarray
    values: np.ndarray
    covariates: np.ndarray
    present: np.ndarray  # whether the source had a row for the cell


def snap(rows: Rows, axis: TimeAxis, audit: Audit, notes: list[str]) -> np.ndarray:
    """Each row's tick. A time may be a little off the grid, but the grid must be the data's own."""
    ticks = axis.nearest(rows.stamps)
    distance = np.abs(axis.positions(ticks) - axis.position(rows.stamps))
    if not (off := distance > 0).any():
        return ticks
    far = distance > (axis.duration if axis.unit == "month" else 0.3 * axis.step if axis.step > DAY else axis.step / 4)
    moved_series = np.bincount(rows.group, off) == np.bincount(rows.group)
    shifted = (moved_series[rows.group] & (distance >= DAY if axis.dated else off)).any() and axis.unit != "month"
    audit.far, audit.off_grid = int(far.sum()), rows.describe(int(distance.argmax()))
    if shifted or (axis.slots and (distance >= axis.step).any()):
        raise off_grid(audit.off_grid, axis)
    first = rows.describe(int(off.argmax()))
    notes.append(Tally("moved {count} to the nearest step, first {first}", off.sum(), "time", [first]))
    return ticks


def _check_size(rows: Rows, ticks: np.ndarray, cells: float, axis: TimeAxis) -> None:
    sparse = cells > SMALL_GRID and cells > MAX_SPARSITY * rows.values.size
    if np.ptp(ticks) > 100:
        distinct = np.sort(pd.unique(ticks))
        widest = int(np.diff(distinct).argmax())
        gap = distinct[widest + 1] - distinct[widest]
        early = ticks <= distinct[widest]
        stray = early if early.mean() < 0.5 else ~early
        if gap > max(2 * (np.ptp(distinct) - gap), 100) and (sparse or stray.sum() <= max(1, len(ticks) // 1000)):
            raise FarcastError(
                f"The time in {rows.describe(int(stray.argmax()))} lies {gap:,} steps from all the rest. "
                "Correct or remove that row."
            )
    if cells > (limit := max_grid.get()):
        raise FarcastError(
            f"At '{axis}', these {len(ticks):,} rows would spread over {cells:,.0f} steps, and the limit is {limit:,}. "
            "Check the times, or give less data."
        )
    if sparse:
        raise FarcastError(f"At '{axis}', these {len(ticks):,} rows would spread over {cells:,.0f} steps. {RESAMPLE}")


def place(
    rows: Rows,
    ticks: np.ndarray,
    axis: TimeAxis,
    last: int,
    spec: Spec,
    name: Callable[[int], str],
    audit: Audit,
    notes: list[str],
) -> Grid:
    """`last` is the whole table's last tick with a value; `name` gives an id's name for messages."""
    groups = int(rows.group.max()) + 1
    starts, stops = np.full(groups, ticks.max()), np.full(groups, ticks.min())
    np.minimum.at(starts, rows.group, ticks)
    np.maximum.at(stops, rows.group, ticks)
    if spec.sparse_rows:  # an item that sold nothing lately has not stopped
        stops = np.maximum(stops, last)
    lengths = np.maximum(stops - starts + 1, 1)
    _check_size(rows, ticks, float(lengths.sum(dtype=float)) * rows.values.shape[1], axis)
    offsets = np.r_[0, np.cumsum(lengths)]
    cell = (offsets[:-1] - starts)[rows.group] + ticks
    number = np.bincount(cell, minlength=offsets[-1])
    values, covariates = (np.full((offsets[-1], part.shape[1]), np.nan) for part in (rows.values, rows.covariates))
    values[cell], covariates[cell] = rows.values, rows.covariates
    if (repeated := number[cell] > 1).any():
        again, cell = rows[repeated], cell[repeated]
        # Sorted by time and then by value, so that the order of the rows matters only to "last" at one instant.
        tie = again.lines if spec.aggregate == "last" else again.values[:, 0]
        order = np.lexsort((tie, again.stamps.instants))
        again, cell = again[order], cell[order]
        table = pd.DataFrame(np.c_[again.values, again.covariates], index=cell)
        if not spec.aggregate:
            table = _without_repeats(table, again, name, audit, notes)
        targets, others = table.iloc[:, : values.shape[1]], table.iloc[:, values.shape[1] :].groupby(level=0)
        merged = targets.groupby(level=0).agg(spec.aggregate or "mean")
        if spec.aggregate == "sum":  # a sum with a missing term is not the period's total
            merged = merged.mask(targets.isna().groupby(level=0).any())
        values[merged.index] = merged.to_numpy()
        text = np.array([covariate in spec.levels for covariate in spec.covariates], bool)
        covariates[merged.index] = np.where(text, others.max(), others.mean())
    grid = Grid(starts, offsets, values, covariates, number > 0)
    audit.count_cells(grid.present, values)
    if spec.zero_gaps and not grid.present.all():
        zeros = ~grid.present & (np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], lengths) <= last)
        values[zeros] = 0
        notes.append(Tally("took {count} with no row as 0", zeros.sum(), "period"))
    return grid


def _without_repeats(
    table: pd.DataFrame, rows: Rows, name: Callable[[int], str], audit: Audit, notes: list[str]
) -> pd.DataFrame:
    identical = table.reset_index().duplicated().to_numpy()
    if identical.any():
        notes.append(Tally("counted {count} once", identical.sum(), "identical row"))
    table, rows = table[~identical], rows[~identical]
    conflicts = table.index.duplicated(keep=False)
    if number := table.index[conflicts].nunique():
        first, second = np.flatnonzero(table.index == table.index[conflicts][0])[:2]
        series = f" of {name(rows.group[first])}" if name(rows.group[first]) else ""
        other = f"row {rows.lines[second]} has {rows.values[second, 0]:g}"
        audit.conflicts = number
        audit.repeated = f"{rows.describe(first)}{series} has {rows.values[first, 0]:g} and {other}"
        notes.append(Tally("averaged {count}, first {first}", number, "repeated time", [rows.describe(first)]))
    return table
