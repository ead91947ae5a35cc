"""Resampling regular readings, such as a meter's: the periods that a series covers only in part.

Transactions are different: a period with few of them is still whole.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from farcast.data.spec import Spec
from farcast.data.time.axis import Stamps, TimeAxis
from farcast.data.time.frequency import find_axis
from farcast.io.cells import examples
from farcast.io.grid import Rows
from farcast.notes import Tally

REGULAR = 0.9  # the share of rows that come one step after their series' last
REGULAR_WITH_GAPS = 0.5  # the same, where the user has said that absent rows are missing
LEAST_READINGS = 0.8  # the share of a period's readings from which its sum is estimated


def _in_order(rows: Rows, row_axis: TimeAxis) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows with a value, by series and time; their ticks; and each one's step to the next, or -1 at an end."""
    order = np.flatnonzero(rows.valued)
    ticks = row_axis.nearest(rows.stamps[order])
    by_time = np.lexsort((ticks, rows.group[order]))
    order, ticks = order[by_time], ticks[by_time]
    return order, ticks, np.where(np.diff(rows.group[order], append=-1) == 0, np.diff(ticks, append=0), -1)


def _are_event_counts(rows: Rows) -> bool:
    """Counts that are often 1 and never 0 have a row only when something happened.

    The earliest fifth of the rows decides, so that later ones do not change how these are read.
    """
    values = rows.values[rows.stamps.instants <= np.quantile(rows.stamps.instants, 0.2)]
    values = values[~np.isnan(values)]
    often_one = (values == 1).sum() >= max(3, 0.01 * len(values))
    return bool(often_one and values.min() == 1 < values.max() and not (values % 1).any())


def find_row_axis(rows: Rows, axis: TimeAxis, spec: Spec) -> TimeAxis | None:
    """The grid of the rows themselves, if they are regular readings that are finer than `axis`."""
    distinct = rows.stamps[examples(pd.factorize(rows.stamps.instants)[0])]
    if spec.gaps == "zero" or len(np.unique(distinct.local)) < 2:
        return None
    row_axis = find_axis(distinct, None, resample=False)
    steps = _in_order(rows, row_axis)[2]
    least = REGULAR_WITH_GAPS if spec.gaps == "missing" else REGULAR
    regular = (steps == 1).sum() > least * (steps >= 0).sum()
    if not spec.gaps and row_axis.within_day and _are_event_counts(rows):
        return None
    return row_axis if regular and row_axis.duration < axis.duration else None


def without_partial_periods(
    rows: Rows, periods: np.ndarray, axis: TimeAxis, spec: Spec, name: Callable[[int], str], notes: list[str]
) -> Rows:
    """With blanks in each period in which a series starts late or stops early, and under `--gaps missing` in each
    sum that lacks a reading. A meter's sum that lacks a few is scaled up. `periods` holds each row's tick on `axis`."""
    row_axis = spec.row_axis
    assert row_axis is not None
    order, ticks, steps = _in_order(rows, row_axis)
    series, period = rows.group[order], periods[order]
    cell = pd.factorize(rows.group * (np.ptp(periods) + 1) + periods)[0]

    def period_of(ticks: np.ndarray) -> np.ndarray:
        times = row_axis.index(ticks)
        return axis.period(Stamps.of(times) if axis.dated else Stamps(times.to_numpy(), dated=False))

    def cut_short(before: np.ndarray, after: np.ndarray, margin: int) -> np.ndarray:
        """The series' periods that go on for over `margin` steps before some of its rows, or after others."""
        sides = ((before, -margin - 1), (after, margin + 1))
        return np.union1d(*(cell[order[at]][period_of(ticks[at] + shift) == period[at]] for at, shift in sides))

    def tally(template: str, cells: np.ndarray) -> None:
        first = examples(cell)[cells[:1]]
        names = (f"{name(rows.group[row])} {axis.label(periods[row])}".strip() for row in first)
        if len(cells):
            notes.append(Tally(template, len(cells), "period", names))

    # Where short holes are common, as holidays are among trading days, one at an edge is no sign of a stop.
    holes = steps > 1
    margin = int(np.median(steps[holes])) - 1 if holes.sum() > 0.2 * cell.max() + 1 and not spec.gaps else 0
    regular = (np.bincount(series, holes) <= (1 - REGULAR) * np.bincount(series) + 1)[series] | bool(spec.gaps)
    partial = cut_short(np.roll(steps < 0, 1) & regular, (steps < 0) & regular, margin)
    if spec.aggregate == "sum":
        lacking = cut_short(np.roll(holes, 1), holes, 0)
        if spec.gaps == "missing":
            partial = np.union1d(partial, lacking)
        elif spec.metered and len(lacking := np.setdiff1d(lacking, partial)):
            expected = pd.Series(period_of(np.arange(ticks.min(), ticks.max() + 1))).value_counts()
            share = np.ones(cell.max() + 1)
            share[lacking] = np.bincount(cell[order[steps != 0]])[lacking] / expected[periods[examples(cell)[lacking]]]
            rows, few = replace(rows, values=rows.values / share[cell, None]), share[lacking] < LEAST_READINGS
            tally(
                "made up for lost readings in the sums of {count}, first {first} (or give --gaps zero)", lacking[~few]
            )
            partial = np.union1d(partial, lacking[few])
        elif not spec.metered:
            tally("took absent rows as 0 in the sums of {count}, first {first} (or give --gaps missing)", lacking)
    tally("left out {count} that a series covers only in part, first {first}", partial)
    return replace(rows, values=np.where(np.isin(cell, partial)[:, None], np.nan, rows.values))
