"""Rolling origins: for rehearsing a fit on its own training rows, and for a backtest."""

from collections.abc import Iterator

import numpy as np

from farcast.data.index import SeriesIndex
from farcast.data.panel import Origins, Panel, ragged, scattered
from farcast.models.base import Fold

FOLDS = 3
HELD_OUT = 0.4
CELLS = 500_000  # origins x steps in an error table
COHORTS = 4


def _held_from(panel: Panel, horizon: int) -> np.ndarray:
    """Each series' first position that is rehearsed on."""
    held = np.minimum(np.maximum(HELD_OUT * panel.ends, horizon + FOLDS), 0.55 * panel.ends)
    held = np.minimum(held, max(40 * horizon, 60 * max(panel.seasons, default=1), 2000))  # older errors say little
    return np.maximum(panel.ends - np.round(held), 1).astype(np.int64)


def most_origins(horizon: int) -> int:
    return int(np.clip(CELLS // horizon, 600, 8000))


def make_folds(panel: Panel, horizon: int) -> list[Fold]:
    """Expanding windows over the end of each series. The last origins have fewer steps left to be scored on."""
    ends, first, size = panel.ends, _held_from(panel, horizon), most_origins(horizon)
    cuts = np.linspace(first, np.maximum(ends - horizon / 2, (first + ends) / 2), FOLDS + 1).astype(np.int64)
    cuts[-1] = ends
    folds = []
    for begin, stop in zip(cuts[:-1], cuts[1:], strict=False):
        share = (stop - begin).sum() / max((ends - first).sum(), 1)
        folds.append(Fold(begin, Origins.sample(np.arange(len(panel)), begin, stop - begin, int(size * share) + 1)))
    return [fold for fold in folds if len(fold.origins)]


def own_fold(panel: Panel, horizon: int, each: int) -> Fold:
    """Up to `each` origins in every series' held-out rows. They depend on no other series, and so on no sharding."""
    first = _held_from(panel, horizon)
    room = np.maximum(panel.ends - first - horizon + 1, np.minimum(each, panel.ends - first))
    series, place = ragged(np.minimum(room, each))
    share = (place + scattered(place + 1) * (room > 2 * each)[series]) / np.minimum(room, each)[series]
    return Fold(first, Origins(series, first[series] + (share * room[series] + 1e-9).astype(np.int64)))


def non_overlapping(origins: Origins, steps: int) -> np.ndarray:
    """Of sorted origins: a mask of those whose windows do not overlap, counted back from each series' latest."""
    keep, last = np.zeros(len(origins), bool), (-1, 0)
    series, position = origins.series.tolist(), origins.position.tolist()
    for row in reversed(range(len(keep))):
        if series[row] != last[0] or position[row] + steps <= last[1]:
            keep[row], last = True, (series[row], position[row])
    return keep


def independent_windows(origins: Origins, series: int, steps: np.ndarray) -> np.ndarray:
    """Series x steps: how many of the origins lie a step or more apart, and so have errors of their own."""
    first, last = np.full(series, np.inf), np.full(series, -np.inf)
    np.minimum.at(first, origins.series, origins.position)
    np.maximum.at(last, origins.series, origins.position)
    return np.clip(1 + (last - first)[:, None] / steps, 0, np.bincount(origins.series, minlength=series)[:, None])


def backtest_folds(panel: SeriesIndex, horizon: int, windows: int, stride: int, refit: bool) -> Iterator[Fold]:
    """Windows counted back from each series' end, oldest first.

    Dated series share a clock, so a model must not learn from one series' rows after another's cutoff. Series that
    stop early therefore form a few cohorts, each with a model that sees no series past the cohort's first cutoff.
    Whole-number time is taken to be each series' own count.
    """
    last = panel.starts + panel.ends
    cohort = np.zeros(len(panel), int)
    if panel.axis.unit != "number" and (early := last < last.max()).any():
        bounds = np.unique(np.quantile(last[early], np.arange(COHORTS - 1) / (COHORTS - 1), method="higher"))
        cohort[early] = np.searchsorted(bounds, last[early], "right")
    back = horizon + stride * np.arange(windows)[::-1]
    for members in (np.flatnonzero(cohort == label) for label in np.unique(cohort)):
        for steps in back[:, None] if refit else [back]:
            origins = Origins(np.repeat(members, len(steps)), (panel.ends[members, None] - steps).ravel())
            if len(origins := origins[origins.position > 0]):
                first_cutoff = (panel.starts[origins.series] + origins.position).min()
                ends = panel.ends - steps[0] if panel.axis.unit == "number" else first_cutoff - panel.starts
                yield Fold(ends, origins)
