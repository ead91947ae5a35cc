"""What is inferred from a whole table's times: its grid, its incomplete periods and its last tick with a value.

Only the distinct times are needed, so a table that is read in shards gets the same answer as one that is read whole.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from farcast.data.spec import Spec, no_values
from farcast.data.time import holidays
from farcast.data.time.axis import DAY, Stamps, TimeAxis, weekday
from farcast.data.time.frequency import find_axis
from farcast.errors import some
from farcast.io.audit import Audit
from farcast.io.cells import examples
from farcast.io.grid import Rows, snap
from farcast.io.time_columns import conform

FEW_PERIODS = 10  # new data with fewer is judged by the training data's periods


@dataclass(frozen=True)
class Times:
    """Distinct times, and whether any row has a value at each."""

    stamps: Stamps
    valued: np.ndarray

    @staticmethod
    def of(stamps: Stamps, valued: np.ndarray) -> "Times":
        codes, distinct = pd.factorize(stamps.instants)
        return Times(stamps[examples(codes)], np.bincount(codes[valued], minlength=len(distinct)) > 0)

    @staticmethod
    def join(parts: "Sequence[Times]") -> "Times":
        latest = max((part.stamps for part in parts), key=lambda stamps: stamps.instants.max())  # it names the zone
        local = np.concatenate([part.stamps.local for part in parts])
        utc = None if latest.utc is None else np.concatenate([part.stamps.instants for part in parts])
        return Times.of(replace(latest, local=local, utc=utc), np.concatenate([part.valued for part in parts]))

    def outermost(self, axis: TimeAxis) -> "Times":
        """Only each period's first and last times, which are all that resampling needs, however many rows there are."""
        groups = pd.Series(self.stamps.instants).groupby([axis.period(self.stamps), self.valued])
        keep = np.union1d(groups.idxmin(), groups.idxmax())
        return Times(self.stamps[keep], self.valued[keep])


@dataclass(frozen=True)
class Timeline:
    axis: TimeAxis
    resampled: bool
    first: int  # the first and last ticks that have a value
    last: int
    partial: dict[str, int]  # the "first" or "last" period, if the data covers it only in part
    notes: tuple[str, ...]
    inferred: dict[str, Any] = field(default_factory=dict)  # fields of `Spec`, so that later data is read the same way

    @staticmethod
    def of(times: Times, spec: Spec, years: bool, axis: TimeAxis | None) -> "Timeline":
        """`axis` is that of earlier data, if there was any."""
        stamps, notes = times.stamps, []
        if not times.valued.any():
            if axis is None:
                raise no_values(spec)
            first = int(axis.nearest(conform(stamps, axis, "the new data")).min())  # blank rows may follow a history
            return Timeline(axis, spec.resamples, first, first - 1, {}, ())
        is_new = axis is None
        if axis is None:
            axis = find_axis(stamps, spec.freq, bool(spec.aggregate))
            daily = axis.unit == "clock" and axis.step == DAY and not (spec.freq or axis.slots)
            if daily and (weekday(stamps.local) < 5).all():
                notes.append("no weekend falls in the data, so it was taken as daily; for trading days give --freq B")
            axis = replace(axis, unit="year") if years else axis
        stamps = conform(stamps, axis, "the new data")[times.valued]
        ticks = axis.period(stamps) if spec.resamples else axis.nearest(stamps)
        partial, inferred = dict[str, int](), dict[str, Any]()
        if spec.resamples:
            partial, inferred["period_margins"] = _partial_periods(
                axis.position(stamps), ticks, axis, spec.period_margins
            )
        notes += [f"left out the incomplete {edge} period, {axis.label(tick)}" for edge, tick in partial.items()]
        whole = ticks[~np.isin(ticks, list(partial.values()))]
        if not len(whole):
            return Timeline(axis, True, int(ticks.min()), int(ticks.min()) - 1, partial, tuple(notes))
        if spec.holidays and is_new:
            inferred["holidays_worked"] = worked = holidays.holidays_worked(axis, whole, spec.holidays)
            notes += _holiday_notes(axis, whole, spec, worked)
        return Timeline(axis, spec.resamples, int(whole.min()), int(whole.max()), partial, tuple(notes), inferred)

    def ticks(self, rows: Rows, audit: Audit, notes: list[str]) -> tuple[Rows, np.ndarray]:
        """The rows, blank in an incomplete period, and the tick of each."""
        rows = replace(rows, stamps=conform(rows.stamps, self.axis, "the new data"))
        if not self.resampled:
            return rows, snap(rows, self.axis, audit, notes)
        ticks = self.axis.period(rows.stamps)
        is_partial = np.isin(ticks, list(self.partial.values()))  # the last one's covariates are now the future's
        return replace(rows, values=np.where(is_partial[:, None], np.nan, rows.values)), ticks


def _holiday_notes(axis: TimeAxis, ticks: np.ndarray, spec: Spec, worked: tuple[str, ...] | None) -> list[str]:
    assert spec.holidays
    notes = holidays.uncovered_years(axis, ticks, spec.holidays)
    notes += holidays.nationwide_only(axis, int(ticks.max()), spec.holidays)
    if not spec.timezone and axis.zone in ("UTC", "+00:00") and axis.duration < DAY:
        notes.append("the times are in UTC, so holidays run from midnight UTC; for local days give --timezone")
    if worked is not None:
        notes.append("the data skips holidays, and so do forecasts" + (f", except {some(worked)}" if worked else ""))
    return notes


def _partial_periods(
    positions: np.ndarray, ticks: np.ndarray, axis: TimeAxis, limits: tuple[int, ...] | None
) -> tuple[dict[str, int], tuple[int, ...] | None]:
    """A period is partial if its rows stop (or start) further from its edge than they do in nine periods of ten.

    Also gives `limits` on those margins, for batches of later rows. They are looser, as any batch may be unusual.
    """
    span = pd.Series(positions).groupby(ticks).agg(["min", "max"])
    periods = span.index.to_numpy()
    lead = span["min"].to_numpy() - axis.positions(periods - axis.closing)
    lag = axis.positions(periods + 1 - axis.closing) - span["max"].to_numpy()
    most: Any = limits
    if len(span) >= (FEW_PERIODS if limits else 3):
        least, most = np.quantile([lead[1:-1], lag[1:-1]], [0.1, 0.9], axis=1, method="higher")
        limits = limits or tuple((most + 2 * (most - least)).tolist())
    if most is None:
        return {}, None
    edges = {"first": (periods[0], lead[0] > most[0]), "last": (periods[-1], lag[-1] > most[1])}
    return {name: int(period) for name, (period, is_partial) in edges.items() if is_partial}, limits
