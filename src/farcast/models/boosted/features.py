"""What the trees see of each origin and step. Everything about the target is relative to its recent level and size."""

from dataclasses import dataclass

import numpy as np

from farcast.data.panel import Origins, Panel
from farcast.data.time.calendar import phases
from farcast.runtime import batches

CYCLES = 8  # of the first season, in the recent history


@dataclass(frozen=True, eq=False)
class Layout:
    """Fixed at training, so that later features mean the same."""

    season: int
    long_season: int  # a second season that the history covers, or the first again
    length: int
    cycles: tuple[str, ...]
    keys: np.ndarray
    identify: bool  # whether there are few enough series for the trees to know each

    @staticmethod
    def of(panel: Panel, horizon: int) -> "Layout":
        season, typical = panel.season, np.median(panel.ends)
        long_season = max(s for s in (season, *panel.seasons) if s == season or (s % season == 0 and 8 * s <= typical))
        length = max(min(CYCLES * season, 2400), 3 * long_season, min(2 * horizon, 1024), 12)
        years = typical / (panel.axis.year or 1)
        cycles = tuple(
            name for name in phases(panel.axis, np.zeros(1, int), panel.seasons) if name != "time of year" or years >= 2
        )
        return Layout(
            season, long_season, -(-length // long_season) * long_season, cycles, panel.keys, 1 < len(panel) <= 30
        )


def _by_phase(x: np.ndarray, season: int, cycles: int) -> np.ndarray:
    """Origins x cycles (the latest first) x phase."""
    return x[:, -min(cycles, x.shape[1] // season) * season :].reshape(len(x), -1, season)[:, ::-1]


def describe(
    layout: Layout, panel: Panel, origins: Origins, steps: np.ndarray, base: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`steps` is origins x some steps, and `base` ridge's whole forecast. Gives the features, and each origin's level and size."""
    parts = [
        _describe(layout, panel, origins[part], steps[part], base[part])
        for part in batches(len(origins), 1_000_000 // (layout.length + 10 * steps.shape[1]))
    ]
    features, level, size = (np.concatenate(part) for part in zip(*parts, strict=True))
    return features, level, size


def _describe(
    layout: Layout, panel: Panel, origins: Origins, steps: np.ndarray, base: np.ndarray
) -> tuple[np.ndarray, ...]:
    m, big, length = layout.season, layout.long_season, layout.length
    rows, each = panel.rows_before(origins, length), np.arange(len(origins))[:, None]
    raw, recent = panel.values[rows], max(m, 3)
    begun = np.arange(-length, 0) >= -origins.position[:, None]
    level = raw[:, -1:] + (raw[:, -max(big, recent) :] - raw[:, -1:]).mean(axis=1, keepdims=True)
    change = np.abs(raw[:, m:] - raw[:, :-m]) * begun[:, :-m]
    size = change.sum(axis=1, keepdims=True) / np.maximum(begun[:, :-m].sum(axis=1, keepdims=True), 1)
    size += 0.2 * np.abs(raw[:, -2 * recent :] - level).mean(axis=1, keepdims=True)
    divisor = np.where(size > 0, size, np.inf)
    x, ridge = (raw - level) / divisor, (base - level) / divisor
    now, mean = ridge[each, steps], x.mean(axis=1, keepdims=True)
    cycles = _by_phase(x, m, CYCLES)
    ordered, same = np.sort(cycles, axis=1), cycles[each, :, steps % m]

    def last(values: np.ndarray, span: int, skip: int = 0) -> np.ndarray:
        return values[:, max(length - span - skip, 0) : length - skip].mean(axis=1, keepdims=True)

    columns = [
        steps,
        now,
        now - x[:, -1:],
        ridge.mean(axis=1, keepdims=True),
        now - ridge[each, np.maximum(steps - 1, 0)],
    ]
    columns += [
        x[:, -1:],
        x[:, -1:] - x[:, -2:-1],
        last(x, 3),
        last(x, recent) - last(x, recent, recent),
        mean,
        last(x, 2 * recent),
    ]
    columns += [
        x.min(axis=1, keepdims=True),
        x.max(axis=1, keepdims=True),
        last(raw == raw.min(axis=1, keepdims=True), 2 * max(m, 6)),
    ]
    columns += [last(np.abs(np.diff(x, prepend=x[:, :1])), 3 * recent), np.minimum(origins.position, length)[:, None]]
    columns += [same[..., 0] - now, same[..., :3].mean(axis=2) - now, same.mean(axis=2) - mean]
    if m > 1:
        columns += [same[..., 1] - now, x[:, -1:] - x[:, -1 - m, None], last(x, 3) - last(x, 3, m), same.std(axis=2)]
        columns += [ordered[each, place * ordered.shape[1] // 4, steps % m] - now for place in (2, 3)]
    if big > m:
        weeks = _by_phase(x, big, 3)[each, :, steps % big]
        columns += [
            weeks[..., 0] - now,
            weeks[..., 0],
            np.median(weeks, axis=2) - now,
            weeks.max(axis=2),
            last(x, m) - last(x, m, big),
        ]
    ticks = panel.ticks(origins, steps)
    distinct, place = np.unique(ticks, return_inverse=True)
    calendar = phases(panel.axis, distinct, panel.seasons)
    columns += [calendar[name][place.reshape(ticks.shape)] for name in layout.cycles]
    if layout.identify:
        columns.append(panel.match(layout.keys)[origins.series, None])
    columns += list(panel.static[origins.series].T[:, :, None])

    start, stop = panel.offsets[origins.series, None], panel.offsets[origins.series + 1, None] - 1
    target = np.minimum(start + origins.position[:, None] + steps, stop)
    for name, values in zip(panel.known_covariate_names, panel.known_covariates.T, strict=True):
        ahead, past = values[target], values[rows]
        then = _by_phase(past, m, CYCLES)[each, :, steps % m]
        columns += [ahead, then[..., 0]]
        if name not in panel.spec.levels:
            columns += [
                ahead - then[..., 0],
                ahead - then.mean(axis=2),
                ahead - past[:, -1:],
                ahead - last(past, max(big, recent)),
            ]
            # A load follows the last hours' weather, not only this step's.
            for lags in ((1, 2), np.linspace(1, m, 6).astype(int))[: 1 + (m >= 12)]:
                columns.append(np.mean([values[np.maximum(target - lag, start)] for lag in lags], axis=0))
            if big > m:
                columns.append(ahead - past[each, length - big + steps % big])
    for values in panel.past.T:
        past = values[rows]
        columns += [
            past[:, -1:],
            past[:, -1:] - past[:, -2:-1],
            last(past, recent) - last(past, length),
            _by_phase(past, m, 1)[each, 0, steps % m],
        ]

    features = np.empty((len(columns), *steps.shape), np.float32)
    for feature, column in zip(features, columns, strict=True):
        feature[:] = np.round(column, 5)  # so that rounding noise from a change of units moves no split
    return features.reshape(len(columns), -1).T, level, size
