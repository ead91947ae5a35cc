"""The features of each origin and step, by name. Those of the target are relative to its recent level and scale."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from farcast.data.panel import Origins, Panel
from farcast.data.time.calendar import phases
from farcast.persistence.components import saved_as
from farcast.runtime import batches

CYCLES = 8  # of the first season, in the recent history
MAX_NAMED_SERIES = 30  # up to this many series, which one it is becomes a feature
Columns = dict[str, np.ndarray]  # each broadcasts to origins x steps


@saved_as("boosted.layout", "season long_season length cycles named_series")
@dataclass(frozen=True, eq=False)
class Layout:
    """Fixed at training, so that later features mean the same."""

    season: int
    long_season: int  # a second season that the history covers, or the first again
    length: int  # of the recent history
    cycles: tuple[str, ...]  # of the calendar
    named_series: np.ndarray  # their keys; empty for one series, or for many

    @staticmethod
    def of(panel: Panel, horizon: int) -> "Layout":
        season, typical = panel.season, np.median(panel.ends)
        long_season = max(s for s in (season, *panel.seasons) if s == season or (s % season == 0 and 8 * s <= typical))
        length = max(min(CYCLES * season, 2400), 3 * long_season, min(2 * horizon, 1024), 12)
        years = typical / (panel.axis.year or 1)
        cycles = tuple(
            name for name in phases(panel.axis, np.zeros(1, int), panel.seasons) if name != "time of year" or years >= 2
        )
        named = panel.keys if 1 < len(panel) <= MAX_NAMED_SERIES else panel.keys[:0]
        return Layout(season, long_season, -(-length // long_season) * long_season, cycles, named)


@dataclass(frozen=True, eq=False)
class Features:
    names: tuple[str, ...]
    values: np.ndarray  # (origins x steps) x names
    scale: np.ndarray  # origins x 1: the series' usual change, in which the target's features are measured

    @staticmethod
    def of(
        layout: Layout,
        panel: Panel,
        origins: Origins,
        steps: np.ndarray,
        base: np.ndarray,
        names: tuple[str, ...] | None = None,
    ) -> "Features":
        """`steps` is origins x some steps, and `base` ridge's whole forecast. Gives these `names`, or all."""
        values, scales = [], []
        for part in batches(len(origins), 1_000_000 // (layout.length + 10 * steps.shape[1])):
            columns, scale = _columns(layout, panel, origins[part], steps[part], base[part])
            names = names or tuple(columns)
            matrix = np.empty((len(names), *steps[part].shape), np.float32)
            for row, name in zip(matrix, names, strict=True):
                row[:] = np.round(columns[name], 5)  # so that rounding noise from a change of units moves no split
            values.append(matrix.reshape(len(names), -1).T)
            scales.append(scale)
        return Features(names or (), np.concatenate(values), np.concatenate(scales))


def by_phase(x: np.ndarray, season: int, cycles: int) -> np.ndarray:
    """Origins x cycles (the latest first) x phase."""
    return x[:, -min(cycles, x.shape[1] // season) * season :].reshape(len(x), -1, season)[:, ::-1]


def _last(x: np.ndarray, span: int, skip: int = 0) -> np.ndarray:
    """The mean of the last `span` values before the last `skip`."""
    return x[:, max(x.shape[1] - span - skip, 0) : x.shape[1] - skip].mean(axis=1, keepdims=True)


def _columns(
    layout: Layout, panel: Panel, origins: Origins, steps: np.ndarray, base: np.ndarray
) -> tuple[Columns, np.ndarray]:
    season, recent = layout.season, max(layout.season, 3)
    rows = panel.rows_before(origins, layout.length)
    raw, begun = panel.values[rows], np.arange(-layout.length, -season) >= -origins.position[:, None]
    level = raw[:, -1:] + _last(raw - raw[:, -1:], max(layout.long_season, recent))
    change = np.abs(raw[:, season:] - raw[:, :-season]) * begun
    scale = change.sum(axis=1, keepdims=True) / np.maximum(begun.sum(axis=1, keepdims=True), 1)
    scale += 0.2 * np.abs(raw[:, -2 * recent :] - level).mean(axis=1, keepdims=True)
    divisor = np.where(scale > 0, scale, np.inf)

    columns = _of_target(layout, (raw - level) / divisor, (base - level) / divisor, steps, raw, origins)
    columns |= calendar_columns(layout, panel, origins, steps)
    return columns | covariate_columns(
        layout, panel, origins, steps, rows, range(len(panel.known_covariate_names))
    ), scale


def calendar_columns(layout: Layout, panel: Panel, origins: Origins, steps: np.ndarray) -> Columns:
    """And which series it is, if they are few."""
    ticks = panel.ticks(origins, steps)
    distinct, place = np.unique(ticks, return_inverse=True)
    calendar = phases(panel.axis, distinct, panel.seasons)
    columns = {name: calendar[name][place.reshape(ticks.shape)] for name in layout.cycles}
    if len(layout.named_series):
        columns["series"] = panel.match(layout.named_series)[origins.series, None]
    return columns


def _of_target(
    layout: Layout, x: np.ndarray, ridge: np.ndarray, steps: np.ndarray, raw: np.ndarray, origins: Origins
) -> Columns:
    """`x` is the recent history and `ridge` its forecast, both scaled. "Same phase" is the step's place in the season."""
    season, long, recent, each = layout.season, layout.long_season, max(layout.season, 3), np.arange(len(x))[:, None]
    now, last, mean = ridge[each, steps], x[:, -1:], x.mean(axis=1, keepdims=True)
    cycles = by_phase(x, season, CYCLES)
    ordered, same = np.sort(cycles, axis=1), cycles[each, :, steps % season]
    columns = {
        "step": steps,
        "ridge": now,
        "ridge less last value": now - last,
        "ridge mean": ridge.mean(axis=1, keepdims=True),
        "ridge change": now - ridge[each, np.maximum(steps - 1, 0)],
        "last value": last,
        "last change": last - x[:, -2:-1],
        "mean of last 3": _last(x, 3),
        "change in season mean": _last(x, recent) - _last(x, recent, recent),
        "mean": mean,
        "mean of 2 seasons": _last(x, 2 * recent),
        "min": x.min(axis=1, keepdims=True),
        "max": x.max(axis=1, keepdims=True),
        "share at min": _last(raw == raw.min(axis=1, keepdims=True), 2 * max(season, 6)),
        "volatility": _last(np.abs(np.diff(x, prepend=x[:, :1])), 3 * recent),
        "history length": np.minimum(origins.position, layout.length)[:, None],
        "same phase, 1 back": same[..., 0] - now,
        "same phase, mean of 3": same[..., :3].mean(axis=2) - now,
        "seasonal index": same.mean(axis=2) - mean,
    }
    if season > 1:
        columns |= {
            "same phase, 2 back": same[..., 1] - now,
            "seasonal change": last - x[:, -1 - season, None],
            "seasonal change of last 3": _last(x, 3) - _last(x, 3, season),
            "same phase, deviation": same.std(axis=2),
            "same phase, median": ordered[each, ordered.shape[1] // 2, steps % season] - now,
            "same phase, upper quartile": ordered[each, 3 * ordered.shape[1] // 4, steps % season] - now,
        }
    if long > season:
        weeks = by_phase(x, long, 3)[each, :, steps % long]
        columns |= {
            "long season, 1 back less ridge": weeks[..., 0] - now,
            "long season, 1 back": weeks[..., 0],
            "long season, median": np.median(weeks, axis=2) - now,
            "long season, max": weeks.max(axis=2),
            "long season, change": _last(x, season) - _last(x, season, long),
        }
    return columns


def covariate_columns(
    layout: Layout, panel: Panel, origins: Origins, steps: np.ndarray, rows: np.ndarray, known: Iterable[int]
) -> Columns:
    """`rows` are those of the recent history, and `known` the places of the known covariates to use."""
    season, long, recent, each = layout.season, layout.long_season, max(layout.season, 3), np.arange(len(rows))[:, None]
    spec, start, stop = panel.spec, panel.offsets[origins.series, None], panel.offsets[origins.series + 1, None] - 1
    columns = {f"static {name}": panel.static[origins.series, at, None] for at, name in enumerate(spec.static)}
    target = np.minimum(start + origins.position[:, None] + steps, stop)
    for place in known:
        name, values = panel.known_covariate_names[place], panel.known_covariates[:, place]
        ahead, past = values[target], values[rows]
        same = by_phase(past, season, CYCLES)[each, :, steps % season]
        own = {"value": ahead, "1 season back": same[..., 0]}
        if name not in spec.levels:
            own["seasonal change"] = ahead - same[..., 0]
            own["less same phase"] = ahead - same.mean(axis=2)
            own["less last value"] = ahead - past[:, -1:]
            own["less recent mean"] = ahead - _last(past, max(long, recent))
            # A load follows the last hours' weather, not only this step's.
            own["2 steps before"] = np.mean([values[np.maximum(target - lag, start)] for lag in (1, 2)], axis=0)
            if season >= 12:
                lags = np.linspace(1, season, 6).astype(int)
                own["season before"] = np.mean([values[np.maximum(target - lag, start)] for lag in lags], axis=0)
            if long > season:
                own["long seasonal change"] = ahead - past[each, layout.length - long + steps % long]
        label = f"known {name}" if place < len(spec.known) else name
        columns |= {f"{label}: {what}": column for what, column in own.items()}
    for name, values in zip(spec.past, panel.past.T, strict=True):
        past = values[rows]
        columns |= {
            f"past {name}: last value": past[:, -1:],
            f"past {name}: last change": past[:, -1:] - past[:, -2:-1],
            f"past {name}: recent less mean": _last(past, recent) - _last(past, layout.length),
            f"past {name}: 1 season back": by_phase(past, season, 1)[each, 0, steps % season],
        }
    return columns
