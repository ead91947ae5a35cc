"""Rolling origins: for cross-validating a fit on its own training rows, and for a backtest.

Dated series share a clock, so a fold cuts them all at one time: a model must not learn from one series what happened
after another's origin. Whole-number time is taken to be each series' own count.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from farcast.data.index import SeriesIndex
from farcast.data.panel import Origins, Panel, ragged, scattered

FOLDS = 3
HELD_OUT = 0.4  # the share of the rows that cross-validation forecasts
CELLS = 500_000  # origins x steps in cross-validation
MOST_CELLS = 1_500_000  # which a very long horizon may take, for enough origins
SHARED_CUTOFFS = (3, 64)  # the fewest and the most at which every series is forecast
COHORTS = 4  # in a backtest: groups of series that stop at about the same time


@dataclass(frozen=True)
class Fold:
    """Learn from each series' first `ends` rows, then forecast from origins at or after them."""

    ends: np.ndarray
    origins: Origins

    def of_series(self, run: slice) -> "Fold":
        origins = self.origins[(self.origins.series >= run.start) & (self.origins.series < run.stop)]
        return Fold(self.ends[run], Origins(origins.series - run.start, origins.position))


def on_one_clock(panel: Panel, rows: np.ndarray) -> np.ndarray:
    """Each series' rows before the one time that keeps about as many rows in all as `rows` does."""
    ticks = panel.starts + rows
    if panel.axis.unit == "number" or (ticks == ticks[0]).all():
        return rows
    low, high = int(ticks.min()), int(ticks.max())
    while low < high:
        middle = (low + high) // 2
        enough = np.clip(middle - panel.starts, 0, panel.ends).sum() >= rows.sum()
        low, high = (low, middle) if enough else (middle + 1, high)
    return np.clip(low - panel.starts, 0, panel.ends)


def _held_from(panel: Panel, horizon: int) -> np.ndarray:
    """Each series' first position that would be forecast, if it were alone."""
    held = np.minimum(np.maximum(HELD_OUT * panel.ends, horizon + FOLDS), 0.55 * panel.ends)
    held = np.minimum(held, max(40 * horizon, 60 * max(panel.seasons, default=1), 2000))  # older errors say little
    return np.maximum(panel.ends - np.round(held), 1).astype(np.int64)


def held_out_values(panel: Panel, horizon: int) -> int:
    return int(np.sum(panel.ends - _held_from(panel, horizon)))


def most_origins(horizon: int) -> int:
    return int(min(np.clip(CELLS // horizon, 600, 8000), max(MOST_CELLS // horizon, 50)))


def clock_ends(panel: SeriesIndex, last: int) -> np.ndarray:
    """For each series, the position from which shared cutoffs are counted back. `last` is the data's last tick."""
    return panel.ends if panel.axis.unit == "number" else last + 1 - panel.starts


def shared_cutoffs(panel: Panel, horizon: int, origins: int) -> np.ndarray:
    """Enough for about this many origins, as steps before the data's end, oldest first. Each has a whole horizon after
    it, as far as there is room."""
    first = on_one_clock(panel, _held_from(panel, horizon))
    back = (clock_ends(panel, panel.last) - first)[(first > 0) & (first < panel.ends)]
    oldest = int(np.median(back)) if len(back) else 0
    latest = max(min(horizon, oldest - SHARED_CUTOFFS[0] + 1), 1)
    number = int(np.clip(origins // len(panel), *SHARED_CUTOFFS))
    one = np.zeros(1, np.int64)
    return Origins.sample(one, one + latest, np.maximum(one + oldest - latest + 1, 0), number).position[::-1]


def _at_cutoffs(panel: Panel, cutoffs: np.ndarray, last: int) -> Origins:
    series = np.repeat(np.arange(len(panel)), len(cutoffs))
    return Origins(series, (clock_ends(panel, last)[:, None] - cutoffs).ravel())


def make_folds(panel: Panel, horizon: int, cutoffs: np.ndarray, size: int) -> list[Fold]:
    """Expanding windows over the end of the data. The last origins have fewer steps left to be scored on.

    Every series is forecast from the shared `cutoffs`. The other origins are spread over series and times, so that
    a panel of many series is not judged on a few days alone. `size` is about how many there are in all.
    """
    ends, first = panel.ends, _held_from(panel, horizon)
    own = np.linspace(first, np.maximum(ends - horizon / 2, (first + ends) / 2), FOLDS + 1).astype(np.int64)
    cuts = [*(on_one_clock(panel, cut) for cut in own[:-1]), ends]
    shared = _at_cutoffs(panel, cutoffs, panel.last)
    size -= min(len(shared), size // 2)
    folds = []
    for begin, stop in zip(cuts[:-1], cuts[1:], strict=True):
        stop = np.where(begin > 0, stop, 0)  # a series that has not begun is unknown to this fold's model
        share = (stop - begin).sum() / max((ends - cuts[0]).sum(), 1)
        spread = Origins.sample(np.arange(len(panel)), begin, stop - begin, int(size * share) + 1)
        inside = (begin[shared.series] <= shared.position) & (shared.position < stop[shared.series])
        folds.append(Fold(begin, Origins.join([spread, shared[inside]]).unique()))
    return [fold for fold in folds if len(fold.origins)]


def shard_fold(panel: Panel, horizon: int, cutoffs: np.ndarray, last: int) -> Fold:
    """The shared cutoffs alone, as for series outside a sample. A series that is too short or too old for those gets
    as many origins of its own. None depends on another series of the panel, and so on the sharding."""
    shared = _at_cutoffs(panel, cutoffs, last)
    inside = (shared.position >= panel.ends[shared.series] / 3) & (shared.position < panel.ends[shared.series])
    each = len(cutoffs)
    lacking = np.bincount(shared.series, inside, len(panel)) < each
    first = _held_from(panel, horizon)
    room = np.maximum(panel.ends - first - horizon + 1, np.minimum(each, panel.ends - first))
    series, place = ragged(np.minimum(room, each) * lacking)
    share = (place + scattered(place + 1) * (room > 2 * each)[series]) / np.minimum(room, each)[series]
    own = Origins(series, first[series] + (share * room[series] + 1e-9).astype(np.int64))
    origins = Origins.join([shared[inside], own]).unique()
    ends = panel.ends.copy()
    np.minimum.at(ends, origins.series, origins.position)
    return Fold(ends, origins)


def non_overlapping(origins: Origins, steps: int) -> np.ndarray:
    """Of sorted origins: a mask of those whose windows do not overlap, counted back from each series' latest."""
    keep, last = np.zeros(len(origins), bool), (-1, 0)
    series, position = origins.series.tolist(), origins.position.tolist()
    for row in reversed(range(len(keep))):
        if series[row] != last[0] or position[row] + steps <= last[1]:
            keep[row], last = True, (series[row], position[row])
    return keep


def independent_windows(origins: Origins, series: int, steps: np.ndarray) -> np.ndarray:
    """Series x steps: how many of the origins lie that many steps apart, and so have errors of their own."""
    first, last = np.full(series, np.inf), np.full(series, -np.inf)
    np.minimum.at(first, origins.series, origins.position)
    np.maximum.at(last, origins.series, origins.position)
    return np.clip(1 + (last - first)[:, None] / steps, 0, np.bincount(origins.series, minlength=series)[:, None])


def middle_windows(origins: Origins, series: int, horizon: int) -> np.ndarray:
    """Each series' independent windows, at the middle step."""
    return independent_windows(origins, series, np.array([horizon // 2 + 1]))[:, 0]


def shared_folds(panel: SeriesIndex, horizon: int, cutoffs: np.ndarray, refit: bool) -> Iterator[Fold]:
    """Windows at these cutoffs, as ticks, for every series that was running then: totals need one clock."""
    for ticks in cutoffs[:, None] if refit else [cutoffs]:
        running = [np.flatnonzero(panel.running(horizon, tick)) for tick in ticks]
        origins = Origins.join(
            [Origins(own, tick + 1 - panel.starts[own]) for own, tick in zip(running, ticks, strict=True)]
        )
        if len(origins):
            yield Fold(ticks[0] + 1 - panel.starts, origins)


def backtest_folds(panel: SeriesIndex, back: np.ndarray, refit: bool) -> Iterator[Fold]:
    """Windows that start so many steps before each series' end, oldest first.

    Dated series that stop early form a few cohorts, each with a model that sees no series past its first cutoff.
    """
    last = panel.starts + panel.ends
    cohort = np.zeros(len(panel), int)
    if panel.axis.unit != "number" and (early := last < last.max()).any():
        bounds = np.unique(np.quantile(last[early], np.arange(COHORTS - 1) / (COHORTS - 1), method="higher"))
        cohort[early] = np.searchsorted(bounds, last[early], "right")
    for members in (np.flatnonzero(cohort == label) for label in np.unique(cohort)):
        for steps in back[:, None] if refit else [back]:
            origins = Origins(np.repeat(members, len(steps)), (panel.ends[members, None] - steps).ravel())
            if len(origins := origins[origins.position > 0]):
                first_cutoff = (panel.starts[origins.series] + origins.position).min()
                ends = panel.ends - steps[0] if panel.axis.unit == "number" else first_cutoff - panel.starts
                yield Fold(ends, origins)
