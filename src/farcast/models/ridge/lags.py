"""The autoregression: linear maps from a series' own past to its forecast."""

from dataclasses import dataclass, replace

import numpy as np

from farcast.data.panel import Origins, Panel
from farcast.data.series_table import Columns, SeriesTable
from farcast.models.base import Sums
from farcast.models.ridge.objective import Training
from farcast.models.ridge.plan import Plan
from farcast.models.ridge.weights import Choice, LinearMap, blend, map_moments, solve_map
from farcast.persistence.components import saved_as
from farcast.runtime import batches, thread_map


@saved_as("ridge.lags", "maps choices edges own_share")
@dataclass(frozen=True, eq=False)
class Lags:
    """The series table holds each series' `map`, and its `mean` and `deviation` in training."""

    maps: tuple[LinearMap, ...]  # the first is pooled over all series, and serves those that are new
    choices: tuple[Choice, ...]
    edges: np.ndarray
    own_share: np.ndarray

    @property
    def lookback(self) -> int:
        return max(len(linear.weights) for linear in self.maps)

    def scale(self, panel: Panel, series: SeriesTable, origins: Origins) -> np.ndarray:
        """Each origin's deviation: its series' in training, or for a new series, its recent one."""
        scale = series.lookup(panel, "deviation", np.nan)[origins.series]
        scale[np.isnan(scale)] = panel.history(origins[np.isnan(scale)], self.lookback).std(axis=1)
        return scale

    def __call__(self, panel: Panel, series: SeriesTable, origins: Origins, horizon: int) -> np.ndarray:
        known = series.rows(panel)[origins.series]
        map_of = np.where(known < 0, 0, series["map"][known])
        forecast = np.empty((len(origins), horizon))
        for place in np.unique(map_of):
            linear, members = self.maps[place], np.flatnonzero(map_of == place)
            for part in batches(len(members), 2_000_000 // (len(linear.weights) + horizon)):
                rows = members[part]
                history, new = panel.history(origins[rows], len(linear.weights)), known[rows] < 0
                mean, deviation = series["mean"][known[rows]], series["deviation"][known[rows]]
                mean[new], deviation[new] = history[new].mean(axis=1), history[new].std(axis=1)
                forecast[rows] = linear(history, mean, deviation, horizon)
        return forecast

    def moments(self, panel: Panel, map_of: np.ndarray, plan: Plan) -> Sums:
        """By map and warm-up."""
        training = Training(panel, panel.ends, int(self.edges[-1]), plan.weighting)
        found: Sums = {}
        for place, choice in enumerate(self.choices):
            by_warmup = map_moments(training, np.flatnonzero((map_of == place) | (place == 0)), choice, plan.extent)
            found |= {(place, warmup): moments for warmup, moments in by_warmup.items()}
        return found

    def solved(self, sums: Sums) -> "Lags":
        """With maps from these moments."""
        pooled, *own = (
            solve_map(
                {warmup: moments for (owner, warmup), moments in sums.items() if owner == place}, choice, self.edges
            )
            for place, choice in enumerate(self.choices)
        )
        pooled, share = pooled or self.maps[0], self.own_share @ blend(self.edges)
        return replace(self, maps=(pooled, *(linear.mixed(pooled, share) if linear else pooled for linear in own)))


def lag_columns(panel: Panel, map_of: np.ndarray) -> Columns:
    return {"map": map_of, "mean": panel.standard[0], "deviation": panel.deviation}


def fit_lags(panel: Panel, plan: Plan, hidden: np.ndarray | None = None) -> tuple[Lags, Columns] | None:
    """Fit the maps, leaving out any window that touches a `hidden` row. None if the rows are too few."""
    training = Training(panel, panel.ends, int(plan.edges[-1]), plan.weighting, hidden)
    jobs = [(np.arange(len(panel)), plan.pooled), *((unit.series, unit.choice) for unit in plan.units)]
    pooled, *own = thread_map(lambda job: solve_map(map_moments(training, *job), job[1], plan.edges), jobs)
    if pooled is None:
        return None
    maps, choices, map_of = [pooled], [plan.pooled], np.zeros(len(panel), np.int32)
    for unit, linear in zip(plan.units, own, strict=True):
        if linear is not None:
            map_of[unit.series] = len(maps)
            maps.append(linear.mixed(pooled, plan.own_share @ blend(plan.edges)))
            choices.append(unit.choice)
    return Lags(tuple(maps), tuple(choices), plan.edges, plan.own_share), lag_columns(panel, map_of)
