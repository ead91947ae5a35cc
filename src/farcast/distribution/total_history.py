"""The history of totals, like for like: that of the series that run today.

A series that has ended is left out. Where one has no value, because it had not begun or has a gap, the others are scaled
up by its share of the total's recent size. So a store that opens or closes is no change in a total's level, and no trend.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from farcast.data import gaps
from farcast.data.index import SeriesIndex
from farcast.data.panel import Origins, Panel
from farcast.distribution.scale import history_needed
from farcast.evaluation.metrics import mean, ratio
from farcast.runtime import batches

LEAST_COVERAGE = 0.3  # of a total's size: with less of it observed, the total has a gap
BATCH_VALUES = 2_000_000
MIXED = -1.0  # the code of a text covariate that differs among a total's series: a category of its own


class PartialSums(NamedTuple):
    """What some series add to the totals that hold any of them."""

    totals: np.ndarray  # their places
    size: np.ndarray  # the sum of the series' recent sizes
    # Sums x totals x ticks: the values; the size of the series that have none; and then for each known covariate, its
    # values weighted by size, and those weights.
    sums: np.ndarray

    @staticmethod
    def of(panel: Panel, summing: csr_array, ticks: np.ndarray, origin: int) -> "PartialSums":
        """`summing` is totals x the panel's series. No value at or after the tick `origin` is read."""
        totals, series = np.flatnonzero(np.diff(summing.indptr)), np.unique(summing.indices)
        summing, sizes = summing[totals], recent_sizes(panel, origin - panel.starts)
        sums = np.zeros((2 + 2 * panel.known.shape[1], len(totals), len(ticks)))
        for some in (series[part] for part in batches(len(series), BATCH_VALUES // len(ticks))):
            plain, place = summing[:, some], ticks - panel.starts[some, None]
            weighted, inside = csr_array(plain * sizes[some]), (place >= 0) & (place < panel.lengths[some, None])
            rows = panel.offsets[some, None] + place * inside
            seen = inside & panel.observed[rows] & (ticks < origin)
            sums[0] += plain @ np.where(seen, panel.values[rows], 0)
            sums[1] += weighted @ ~seen
            for column, covariate in enumerate(panel.known.T, 1):
                given = inside & ~np.isnan(covariate[rows])
                sums[2 * column] += weighted @ np.where(given, covariate[rows], 0)
                sums[2 * column + 1] += weighted @ given
        return PartialSums(totals, summing @ sizes, sums)


def recent_sizes(panel: Panel, rows: np.ndarray) -> np.ndarray:
    """Each series' mean absolute value at the end of its first `rows`. It is above 0, so that a series of zeros still counts."""
    origins, length = (
        Origins(np.arange(len(panel)), rows.clip(1, panel.lengths)),
        history_needed(1, panel.season),
    )
    values = np.where(panel.seen(origins, length), np.abs(panel.history(origins, length)), np.nan)
    return np.nan_to_num(mean(values, axis=1)) + 1e-100


def total_history(parts: Iterable[PartialSums], ids: pd.DataFrame, ticks: np.ndarray, like: SeriesIndex) -> list[Panel]:
    """The totals with these ids, in panels of a shard's size, with the known covariates of `like` and no others."""
    size, sums = np.zeros(len(ids)), np.zeros((2 + 2 * len(like.spec.known), len(ids), len(ticks)))
    for part in parts:
        size[part.totals] += part.size
        for own, more in zip(sums, part.sums, strict=True):
            rows = np.flatnonzero(more.any(axis=1))  # rows of zeros take no memory until they are written to
            own[part.totals[rows]] += more[rows]
    return [
        _panel(size[some], sums[:, some], ids.iloc[some], ticks, like)
        for some in batches(len(ids), BATCH_VALUES // len(ticks))
    ]


def _panel(size: np.ndarray, sums: np.ndarray, ids: pd.DataFrame, ticks: np.ndarray, like: SeriesIndex) -> Panel:
    coverage = np.round(1 - sums[1] / size[:, None], 9)
    observed = (coverage > 0) & (coverage >= LEAST_COVERAGE * coverage.max(axis=1, keepdims=True))
    first = observed.argmax(axis=1)
    begun = np.arange(len(ticks)) >= first[:, None]
    values, observed = ratio(sums[0][begun], coverage[begun]), observed[begun]
    known = np.empty((len(values), len(like.spec.known)))
    for column, name in enumerate(like.spec.known):
        known[:, column] = _shared(
            ratio(sums[2 + 2 * column][begun], sums[3 + 2 * column][begun]), name in like.spec.levels
        )
    spec = replace(like.spec, id=tuple(ids), by=None, labels=(), past=(), static=())
    offsets = np.r_[0, np.cumsum(len(ticks) - first)]
    return Panel(
        gaps.fill(values, observed, offsets, like.season), observed, offsets, ticks[first], like.axis, like.seasons,
        ids.reset_index(drop=True), gaps.carry_forward(known, offsets), np.zeros((len(values), 0)), np.zeros((len(ids), 0)),
        spec, like.style,
    )  # fmt: skip


def _shared(means: np.ndarray, is_text: bool) -> np.ndarray:
    """A covariate's weighted means. Where the series agree on a whole number, such as a flag, it is exactly that."""
    agreed = ~(np.abs(means - np.round(means)) > 1e-9)
    return np.where(agreed, np.round(means), MIXED if is_text else means)
