"""What the trees read of each origin and step, by name. Values of the target are in the network's units, from its forecast.

Features of the series' state as a whole, such as its level or range, are left out. They tell one stretch of time from
another, and trees then learn what happened to follow.
"""

from dataclasses import dataclass

import numpy as np

from farcast.data.time.calendar import day_of_month
from farcast.evaluation.metrics import ratio
from farcast.models.auto.base_models import BaseForecasts
from farcast.models.boosted.features import CYCLES, Columns, Layout, by_phase, calendar_columns, covariate_columns
from farcast.persistence.components import saved_as

DETAILED = 6  # known covariates that get all their features: those with the largest effects
LISTED = 30  # and that get their value alone


@saved_as("auto.features", "layout known names")
@dataclass(frozen=True, eq=False)
class Features:
    layout: Layout
    known: np.ndarray  # the places of the known covariates, by the size of their effects
    names: tuple[str, ...] = ()  # in the order that the trees take them; at first, all that there are

    def of(self, base: BaseForecasts) -> tuple[tuple[str, ...], np.ndarray]:
        """The names, and (origins x steps) x names."""
        panel, origins, shape = base.rest, base.origins, base.unit.shape
        steps, rows = np.broadcast_to(np.arange(shape[1]), shape), panel.rows_before(origins, self.layout.length)
        columns = _of_forecasts(base) | _of_history(base, self.layout)
        columns |= calendar_columns(self.layout, panel, origins, steps)
        columns |= covariate_columns(self.layout, panel, origins, steps, rows, self.known[:DETAILED])
        ahead = panel.rows_after(origins, shape[1])
        for place in self.known[DETAILED:LISTED]:
            columns[f"known {panel.known_covariate_names[place]}: value"] = panel.known_covariates[ahead, place]
        columns |= day_of_month(panel.axis, panel.ticks(origins, steps))
        names = self.names or tuple(columns)
        matrix = np.empty((len(names), *shape), np.float32)
        for row, name in zip(matrix, names, strict=True):
            row[:] = np.round(np.clip(columns[name], -1e30, 1e30), 4)  # so that a change of units moves no split
        return names, matrix.reshape(len(names), -1).T


def _of_forecasts(base: BaseForecasts) -> Columns:
    network, point = base.network, base.network.point
    return {
        "step": np.arange(point.shape[1]),
        **{f"member {place}": lean for place, lean in enumerate(base.leans)},
        "skew": base.in_units(network.quantile(0.9) + network.quantile(0.1) - 2 * point),
        "upper tail": base.in_units(network.quantile(0.975) - point),
        "unit over its mean": ratio(base.unit, base.unit.mean(axis=1, keepdims=True)),
        "less its mean": base.in_units(point - point.mean(axis=1, keepdims=True)),
        "change": base.in_units(np.diff(point, prepend=point[:, :1])),
        "factor": base.effect.factor,
        "offset": base.in_units(base.effect.offset),
    }


def _of_history(base: BaseForecasts, layout: Layout) -> Columns:
    """ "Same phase" is the step's place in the season."""
    season, long, (panel, origins, steps) = layout.season, layout.long_season, base.by_clock
    x, each = panel.history(origins, layout.length), np.arange(len(origins))[:, None]

    def as_forecast(values: np.ndarray) -> np.ndarray:
        return base.in_units(base.effect.put_on(values) - base.network.point)

    def as_change(values: np.ndarray) -> np.ndarray:
        return base.in_units(base.effect.factor * values)

    cycles, phase = by_phase(x, season, CYCLES), steps % season
    ordered = np.sort(cycles, axis=1)
    columns = {
        "last value": as_forecast(x[:, -1:]),
        "last change": as_change(x[:, -1:] - x[:, -2:-1]),
        "usual change": as_change(np.abs(x[:, season:] - x[:, :-season]).mean(axis=1, keepdims=True)),
        "same phase, 2 back": as_forecast(cycles[each, 1, phase]),
        "same phase, mean of 3": as_forecast(cycles[:, :3].mean(axis=1)[each, phase]),
        "same phase, median": as_forecast(ordered[each, ordered.shape[1] // 2, phase]),
        "same phase, upper quartile": as_forecast(ordered[each, 3 * ordered.shape[1] // 4, phase]),
        "same phase, deviation": as_change(cycles.std(axis=1)[each, phase]),
        "seasonal index": as_change(cycles.mean(axis=1)[each, phase] - x.mean(axis=1, keepdims=True)),
    }
    if long > season:
        weeks, phase = by_phase(x, long, 3), steps % long
        columns |= {
            "long season, 1 back": as_forecast(weeks[each, 0, phase]),
            "long season, median": as_forecast(np.median(weeks, axis=1)[each, phase]),
            "long season, max": as_forecast(weeks.max(axis=1)[each, phase]),
        }
    return columns
