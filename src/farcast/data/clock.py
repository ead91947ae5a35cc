"""Series in a time zone, laid out by the local clock. People keep their hours when the clocks change, so there a day is
the same number of steps all year."""

from dataclasses import dataclass, replace

import numpy as np

from farcast.data import gaps
from farcast.data.panel import Origins, Panel, consecutive
from farcast.data.time.axis import HOUR

SUN_MARGIN = 0.9  # a series follows the sun if that leaves under this share of the error


def _shifts(panel: Panel) -> np.ndarray | None:
    """For each row: the steps by which the clock has moved since its series began. None if it never does."""
    axis = panel.axis
    if axis.unit != "elapsed" or axis.zone is None or HOUR % axis.step or axis.slots:
        return None
    ticks = np.arange(panel.starts.min(), (panel.starts + panel.lengths).max())
    ahead = (axis.local(ticks) - axis.positions(ticks)) // axis.step
    return (
        ahead[panel.row_ticks - ticks[0]] - ahead[panel.starts - ticks[0]][panel.row_series] if np.ptp(ahead) else None
    )


def follows_clock(panel: Panel) -> np.ndarray:
    """For each series: true unless the weeks across past changes show that it keeps to the sun, as solar power does."""
    if (shifts := _shifts(panel)) is None:
        return np.ones(len(panel), bool)
    week = 7 * 24 * HOUR // panel.axis.step
    now = np.flatnonzero(consecutive(0, panel.lengths) > week + week // 7)
    now = now[shifts[now] != shifts[now - week]]
    by_sun, by_clock = now - week, now - week + shifts[now] - shifts[now - week]
    seen = panel.observed[now] & panel.observed[by_sun] & panel.observed[by_clock] & panel.observed[now - 1]
    change = np.diff(panel.values, prepend=0)  # which shows a shift in time whatever the level
    sun, clock = (
        np.bincount(panel.row_series[now], seen * np.abs(change[now] - change[then]), len(panel))
        for then in (by_sun, by_clock)
    )
    return np.asarray(~(sun < SUN_MARGIN * clock))


@dataclass(frozen=True, eq=False)
class Clock:
    """An hour that the clock repeats is taken once, and one that it skips is a gap. Its methods change nothing if the
    clock never moves."""

    offsets: np.ndarray  # of the panel that it is for
    place: np.ndarray | None  # for each row: where it lies in its series, by the clock

    @staticmethod
    def of(panel: Panel, follows: np.ndarray) -> "Clock":
        shifts = _shifts(panel)
        return Clock(
            panel.offsets,
            None if shifts is None else consecutive(0, panel.lengths) + shifts * follows[panel.row_series],
        )

    def _reached(self, panel: Panel) -> np.ndarray:
        """For each row: the places in its series up to the furthest so far."""
        assert self.place is not None
        apart = 2 * panel.offsets[panel.row_series] + 100 * panel.row_series.astype(np.int64)
        return np.asarray(np.maximum.accumulate(self.place + apart) - apart + 1)

    def panel(self, panel: Panel) -> Panel:
        """For a model that reads only the values and the past covariates."""
        if self.place is None:
            return panel
        reached = self._reached(panel)
        added = np.diff(reached, prepend=0)
        added[self.offsets[:-1]] = 1
        rows = np.repeat(np.arange(len(added)), added)
        skipped = np.r_[rows[1:] == rows[:-1], False]
        rows, offsets = rows - skipped, np.r_[0, np.cumsum(reached[self.offsets[1:] - 1])]
        observed = panel.observed[rows] & ~skipped
        values = gaps.fill(panel.values[rows], observed, offsets, panel.season)
        return replace(
            panel, values=values, observed=observed, offsets=offsets, known=panel.known[rows], past=panel.past[rows]
        )

    def origins(self, panel: Panel, origins: Origins, horizon: int) -> tuple[Origins, np.ndarray]:
        """The origins by the clock; and as origins x steps, which step by the clock each is. One past the horizon is
        taken from a season before."""
        if self.place is None:
            return origins, np.broadcast_to(np.arange(horizon), (len(origins), horizon))
        position = self._reached(panel)[self.offsets[origins.series] + origins.position - 1]
        steps = np.maximum(self.place[panel.rows_after(origins, horizon)] - position[:, None], 0)
        beyond = steps - panel.season if horizon >= panel.season else horizon - 1
        return Origins(origins.series, position), np.where(steps < horizon, steps, beyond)
