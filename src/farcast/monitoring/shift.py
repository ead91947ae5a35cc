"""How far a column's distribution has moved: PSI and KS, each beside what the training history itself reached.

Textbook thresholds assume independent draws. Seasons and persistence move a window's distribution far more than
that, so the yardstick here is the largest value among the history's own windows of about the same length.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from farcast.data.panel import scattered
from farcast.evaluation.metrics import ratio

BINS = 10
SHARES = np.array([1 / 64, 1 / 16, 1 / 4, 1 / 2])  # of the history: the window lengths with a yardstick
LEAST = 8  # values


def _resampled(values: np.ndarray, begin: np.ndarray, stop: np.ndarray, size: int) -> np.ndarray:
    """Up to `size` values of each stretch, spread in step with no season, and padded with NaN."""
    length, place = (stop - begin)[:, None], np.arange(size)
    rows = np.where(length > size, ((place + scattered(place)) * length / size).astype(np.int64), place)
    return np.where(rows < length, values[np.minimum(begin[:, None] + rows, len(values) - 1)], np.nan)


def _below(sample: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The share at or under each edge, with a first edge just under the least value, so that ties keep a bin."""
    counts = np.sum(sample[:, None] <= edges[:, :, None], axis=2)
    return (counts + 0.5 * np.arange(1, edges.shape[1] + 1) / BINS) / (
        np.sum(~np.isnan(sample), axis=1, keepdims=True) + 0.5 * (edges.shape[1] + 1) / BINS
    )


def distances(expected: np.ndarray, found: np.ndarray) -> np.ndarray:
    """PSI and KS (2 x series), from the shares at or under the same edges."""
    before, after = (np.diff(shares, prepend=0, append=1) for shares in (expected, found))
    return np.array([np.sum((after - before) * np.log(after / before), axis=1), np.abs(found - expected).max(axis=1)])


@dataclass(frozen=True, eq=False)
class Distribution:
    """One column of every series, as it was in training."""

    edges: np.ndarray
    below: np.ndarray
    rows: np.ndarray
    usual: np.ndarray  # PSI and KS x series x SHARES

    per_series: ClassVar = {"edges": 0, "below": 0, "rows": 0, "usual": 1}

    @staticmethod
    def of(values: np.ndarray, begin: np.ndarray, stop: np.ndarray, among: int) -> "Distribution":
        """The more series these are `among`, the fewer values and windows of each are read."""
        size = int(np.clip(2_000_000 // among // BINS, 32, 1000))
        sample = np.sort(_resampled(values, begin, stop, min(size, int((stop - begin).max()))), axis=1)
        number = np.maximum(np.sum(~np.isnan(sample), axis=1, keepdims=True), 1)
        edges = np.take_along_axis(sample, (np.linspace(0, 1, BINS + 1) * (number - 1)).astype(int), axis=1)
        edges[:, 0] = np.nextafter(edges[:, 0], -np.inf)
        below, usual = _below(sample, edges), np.zeros((2, len(begin), len(SHARES)))
        for column, share in enumerate(SHARES):
            length = np.minimum(np.maximum(share * (stop - begin), LEAST), stop - begin).astype(np.int64)
            for place in np.linspace(0, 1, int(np.clip(20_000 // among, 3, 2 / share))):
                start = begin + (place * (stop - begin - length)).astype(np.int64)
                window = _resampled(values, start, start + length, min(size, int(length.max())))
                usual[:, :, column] = np.maximum(usual[:, :, column], distances(below, _below(window, edges)))
        return Distribution(edges, below.astype(np.float32), stop - begin, usual.astype(np.float32))

    def compare(
        self, known: np.ndarray, values: np.ndarray, begin: np.ndarray, stop: np.ndarray
    ) -> dict[str, np.ndarray]:
        """For new stretches of the series `known`. NaN where there are too few values to say."""
        size = np.clip((stop - begin).max(initial=1), 1, max(2_000_000 // max(len(begin), 1), 32))
        sample = _resampled(values, begin, stop, int(size))
        enough = (np.sum(~np.isnan(sample), axis=1) >= LEAST) & ~np.isnan(self.edges[known, 0])
        psi, ks = np.where(
            enough, distances(self.below[known].astype(float), _below(sample, self.edges[known])), np.nan
        )
        column = np.maximum(np.searchsorted(SHARES, ratio(stop - begin, self.rows[known]), "right") - 1, 0)
        usual_psi, usual_ks = self.usual[:, known, column]
        return {
            "psi": psi,
            "usual_psi": usual_psi,
            "ks": ks,
            "usual_ks": usual_ks,
            "shifted": (psi > np.maximum(2 * usual_psi, 0.2)) & (ks > 1.25 * usual_ks),
        }
