"""Rolling origins: for rehearsing a fit on its own training rows, and for a backtest."""

from collections.abc import Iterator

import numpy as np

from farcast.data.panel import Origins, Panel
from farcast.models.base import Fold

FOLDS = 3
HELD_OUT = 0.4
CELLS = 500_000  # origins x steps in an error table
COHORTS = 4


def make_folds(panel: Panel, horizon: int) -> list[Fold]:
    """Expanding windows over the end of each series. The last origins have fewer steps left to be scored on."""
    ends = panel.ends
    held = np.minimum(np.maximum(HELD_OUT * ends, horizon + FOLDS), 0.55 * ends)
    held = np.minimum(held, max(40 * horizon, 60 * max(panel.seasons, default=1), 2000))  # older errors say little
    first = np.maximum(ends - np.round(held), 1)
    cuts = np.linspace(first, np.maximum(ends - horizon / 2, (first + ends) / 2), FOLDS + 1).astype(np.int64)
    cuts[-1] = ends
    size = np.clip(CELLS // horizon, 600, 8000)
    folds = []
    for begin, stop in zip(cuts[:-1], cuts[1:], strict=False):
        share = (stop - begin).sum() / max((ends - first).sum(), 1)
        folds.append(Fold(begin, Origins.sample(np.arange(len(panel)), begin, stop - begin, int(size * share) + 1)))
    return [fold for fold in folds if len(fold.origins)]


def independent_windows(origins: Origins, series: int, steps: np.ndarray) -> np.ndarray:
    """Series x steps: how many of the origins lie a step or more apart, and so have errors of their own."""
    first, last = np.full(series, np.inf), np.full(series, -np.inf)
    np.minimum.at(first, origins.series, origins.position)
    np.maximum.at(last, origins.series, origins.position)
    return np.clip(1 + (last - first)[:, None] / steps, 0, np.bincount(origins.series, minlength=series)[:, None])


def backtest_folds(panel: Panel, horizon: int, windows: int, stride: int, refit: bool) -> Iterator[Fold]:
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
