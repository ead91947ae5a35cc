"""The fitted forecast from a series' own past."""

from dataclasses import dataclass

import numpy as np

from farcast.data.panel import Origins, Panel
from farcast.models.ridge.objective import Training
from farcast.models.ridge.plan import Plan
from farcast.models.ridge.weights import Choice, LinearMap, blend, fit_map
from farcast.runtime import batches, parallel


@dataclass(frozen=True, eq=False)
class Lags:
    maps: tuple[LinearMap, ...]  # the first is pooled over all series, and serves those that are new
    choices: tuple[Choice, ...]
    edges: np.ndarray
    own_share: np.ndarray
    keys: np.ndarray
    map_of: np.ndarray
    mean: np.ndarray
    deviation: np.ndarray

    @property
    def lookback(self) -> int:
        return max(len(linear.weights) for linear in self.maps)

    def scale(self, panel: Panel, origins: Origins) -> np.ndarray:
        """Each origin's deviation: its series' in training, or for a new series, its recent one."""
        known = panel.match(self.keys)[origins.series]
        scale = self.deviation[known]
        scale[known < 0] = panel.history(origins[known < 0], self.lookback).std(axis=1)
        return scale

    def __call__(self, panel: Panel, origins: Origins, horizon: int) -> np.ndarray:
        known = panel.match(self.keys)[origins.series]
        map_of = np.where(known < 0, 0, self.map_of[known])
        forecast = np.empty((len(origins), horizon))
        for place in np.unique(map_of):
            linear, members = self.maps[place], np.flatnonzero(map_of == place)
            for part in batches(len(members), 2_000_000 // (len(linear.weights) + horizon)):
                rows = members[part]
                history, new = panel.history(origins[rows], len(linear.weights)), known[rows] < 0
                mean, deviation = self.mean[known[rows]], self.deviation[known[rows]]
                mean[new], deviation[new] = history[new].mean(axis=1), history[new].std(axis=1)
                forecast[rows] = linear(history, mean, deviation, horizon)
        return forecast


def fit_lags(panel: Panel, plan: Plan, hidden: np.ndarray | None = None) -> Lags | None:
    """Learn from no window that touches a `hidden` row. None if the rows are too few."""
    training = Training(panel, panel.ends, int(plan.edges[-1]), plan.weighting, hidden)
    jobs = [(np.arange(len(panel)), plan.pooled), *((unit.series, unit.choice) for unit in plan.units)]
    pooled, *own = parallel(lambda job: fit_map(training, job[0], job[1], plan.edges), jobs)
    if pooled is None:
        return None
    maps, choices, map_of = [pooled], [plan.pooled], np.zeros(len(panel), np.int32)
    for unit, linear in zip(plan.units, own, strict=True):
        if linear is not None:
            map_of[unit.series] = len(maps)
            maps.append(linear.mixed(pooled, plan.own_share @ blend(plan.edges)))
            choices.append(unit.choice)
    return Lags(
        tuple(maps), tuple(choices), plan.edges, plan.own_share, panel.keys, map_of, panel.standard[0], panel.deviation
    )
