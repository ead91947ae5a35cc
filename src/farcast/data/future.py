"""Future values of the known covariates, joined on id and time."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from farcast.data import gaps
from farcast.data.ids import labels
from farcast.data.index import SeriesIndex
from farcast.data.panel import Origins, Panel, consecutive
from farcast.data.time.axis import HOUR
from farcast.errors import FarcastError, some


@dataclass(frozen=True)
class Future:
    table: pd.DataFrame  # indexed by the labels of `ids`, and then by tick
    ids: tuple[str, ...]  # the id columns that were given; with none, the values serve every series

    def only(self, ids: pd.DataFrame) -> "Future":
        """The part that some series need."""
        keep = np.ones(len(self.table), bool)
        for level, name in enumerate(self.ids):
            keep &= self.table.index.levels[level].isin(labels(ids[name]))[self.table.index.codes[level]]
        table = self.table[keep]
        return Future(table.set_axis(table.index.remove_unused_levels()) if self.ids else table, self.ids)

    def joined(self, panel: Panel) -> np.ndarray:
        """The panel's known covariates, with these values in the rows that have no observed target."""
        known, rows = panel.known.copy(), np.flatnonzero(~panel.observed)
        wanted = [*(labels(panel.ids[name])[panel.row_series[rows]] for name in self.ids), panel.row_ticks[rows]]
        found = self.table.reindex(pd.MultiIndex.from_arrays(wanted) if self.ids else wanted[0]).to_numpy(float)
        known[rows] = np.where(np.isnan(found), known[rows], found)
        return known


def shown_steps(data: SeriesIndex, ticks: np.ndarray, horizon: int, wanted: int, gap: int = 0) -> np.ndarray:
    """For forecasts that start at these ticks, x steps: the first `wanted` steps that do not fall on a closed holiday,
    less the first `gap` of them."""
    steps = np.arange(horizon)
    if data.spec.holidays_worked is None:
        return np.broadcast_to((gap <= steps) & (steps < wanted), (len(ticks), horizon))
    is_open = ~data.closed(ticks[:, None] + steps)
    return np.asarray(is_open & (gap < is_open.cumsum(axis=1)) & (is_open.cumsum(axis=1) <= wanted))


def with_future(
    panel: Panel, future: Future | None, horizon: int, origins: Origins, strict: bool = True, wanted: int | None = None
) -> Panel:
    """The panel with rows for every step to be forecast, and the known covariates' values in them.

    Unless `strict`, values that are not given stay as they last were: for steps that will not be scored. So do those
    on closed days, and those after the first `wanted` open steps.
    """
    needed = np.zeros(len(panel), np.int64)
    np.maximum.at(needed, origins.series, origins.position + (horizon if panel.known_covariate_names else 0))
    panel = panel.extended(needed)
    known = panel.known if future is None else future.joined(panel)
    if not panel.spec.known:
        return panel
    place = consecutive(0, panel.lengths)
    first, asked = np.full(len(panel), np.iinfo(np.int64).max), np.zeros(len(panel), np.int64)
    shown = shown_steps(panel, panel.starts[origins.series] + origins.position, horizon, wanted or horizon)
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
        axis = panel.axis
        may_be_skipped = axis.dated and not axis.zone and len(np.unique(ticks[lacking])) * axis.duration == HOUR
        raise FarcastError(
            f"Future values of {some(names)} are missing for {some(where, len(lacking), 3)}. "
            + (
                "Give them with --future FILE, or as rows with an empty target at the end of the data."
                if future is None
                else f"--future needs a row for every step of the horizon, and the steps are {panel.axis}."
            )
            + (" If the clocks skip that hour, give --timezone." if may_be_skipped else "")
        )
    return replace(panel, known=gaps.carry_forward(known, panel.offsets))
