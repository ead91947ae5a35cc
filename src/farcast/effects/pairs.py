"""Pairs of values a step or a season apart. Their level and season cancel, so their difference shows an effect alone.

For an additive effect, the pair's difference is regressed on that of the terms. For a multiplicative one, the later
value's share of the pair's sum is: that is a logistic regression, which needs no logarithm of a value, and so takes
zeros as they come.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit

from farcast.data.panel import Panel
from farcast.data.series_table import Columns
from farcast.data.time.axis import DAY
from farcast.effects.terms import Terms

MOST_ROWS = 10_000  # of one series
YEARS = 6  # of a series that is daily or finer
MEMORY, LEAST_MEMORY = 1.5, 300  # in years, and in steps: effects drift, so a pair this old counts half
HUBER = 2.0  # a residual counts in full up to this many times the mean size
BLOCKS = 16  # of time, over which residuals are taken to be independent


def pair_lags(panel: Panel) -> list[int]:
    """Within a day, neighbouring steps share a pattern with the weather that is no effect of it, and so they do not
    pair. Tuned on earlier windows of the public tasks with covariates."""
    axis, length = panel.axis, np.median(panel.ends)
    within_day = axis.duration < DAY if axis.dated else panel.season >= 24 and panel.season not in (52, 365)
    seasons = [season for season in panel.seasons if (within_day or season < 360) and 2 * season <= length][:2]
    if within_day and seasons:
        return [seasons[-1], 2 * seasons[-1]] if 12 * seasons[-1] <= length else seasons
    return [1, *(seasons or [3])]


def recent_rows(panel: Panel) -> int:
    """How many of each series' last rows are learned from."""
    return max(int(YEARS * (panel.axis.year or 0)), 2000)


@dataclass(frozen=True, eq=False)
class Pairs:
    """Series x lags x rows, with the latest row first. A pair that does not exist has no weight."""

    terms: np.ndarray  # the differences, with the terms along a last axis
    target: np.ndarray
    weight: np.ndarray
    multiplicative: bool

    @staticmethod
    def of(panel: Panel, terms: Terms, series: Columns, lags: list[int], multiplicative: bool) -> "Pairs":
        length = np.minimum(panel.ends, recent_rows(panel))
        stride = (1 + length // MOST_ROWS) | 1  # odd, so that it meets every hour of the day
        stride += 2 * (stride % 3 == 0)
        back = np.arange(-(-length // stride).min()) * stride[:, None]
        place = (panel.ends[:, None] - 1 - back)[:, None]
        earlier = place - np.array(lags)[:, None]
        now, then = (panel.offsets[:-1, None, None] + np.maximum(at, 0) for at in (place, earlier))
        exists = (earlier >= 0) & (back < length[:, None])[:, None] & panel.observed[now] & panel.observed[then]
        differences = np.empty((len(terms), *then.shape), np.float32)
        for difference, column in zip(differences, terms.columns(panel, series), strict=True):
            np.subtract(column[now], column[then], out=difference)
        differences = np.ascontiguousarray(np.moveaxis(differences, 0, -1))

        weight = exists / (1 + (back / max(MEMORY * (panel.axis.year or 0), LEAST_MEMORY)) ** 2)[:, None]
        level = series["level"][:, None, None]
        if not multiplicative:
            return Pairs(differences, (panel.values[now] - panel.values[then]) / level, weight, False)
        later = np.maximum(panel.values[now], 0)
        total = later + np.maximum(panel.values[then], 0)
        share = later / np.where(total > 0, total, 1)
        return Pairs(differences, share, weight * np.minimum(total / level, 3), True)

    def linear(self, slopes: np.ndarray) -> np.ndarray:
        """`slopes` is series x terms."""
        return np.asarray(self.terms @ slopes.astype(np.float32)[:, None, :, None], float)[..., 0]

    def unsteadiness(self, slopes: np.ndarray) -> np.ndarray:
        """For each series: how much its effect varies from one time to the next, as a share of the effect."""
        fitted = self.linear(slopes)
        target = logit(np.clip(self.target, 0.05, 0.95)) if self.multiplicative else self.target
        size, error, weight = (
            part.reshape(len(fitted), -1) for part in (np.abs(fitted), np.abs(target - fitted), self.weight)
        )
        size = size - np.sum(weight * size, axis=1, keepdims=True) / (weight.sum(axis=1, keepdims=True) + 1e-300)
        squares = np.sum(weight * size**2, axis=1) + 1e-300
        noise = np.sqrt(np.sum((weight * size * error) ** 2, axis=1))
        return np.asarray(1.5 * np.maximum(np.sum(weight * size * error, axis=1) - noise, 0) / squares)

    def linearised(self, slopes: np.ndarray) -> "Linearised":
        """One step of iteratively reweighted least squares, with Huber's weights, from these slopes."""
        fitted = self.linear(slopes)
        residual, weight = self.target - fitted, self.weight
        if self.multiplicative:
            share = np.clip(expit(fitted), 0.005, 0.995)
            residual, weight = (self.target - share) / (share * (1 - share)), weight * share * (1 - share)
        size, count = np.abs(residual) * np.sqrt(weight), np.sum(weight > 0, axis=2, keepdims=True)
        # The noise of each series and lag. A floor keeps exact data, and a few lucky pairs, from infinite weight.
        usual = (size.sum(axis=2, keepdims=True) + size.max(axis=2, keepdims=True)) / np.maximum(count, 1)
        usual += 1e-4 * np.sum(np.abs(fitted) * np.sqrt(weight), axis=2, keepdims=True) / np.maximum(count, 1) + 1e-15
        usual = np.where(count > 0, usual, np.inf)
        least = np.minimum(usual.min(axis=1, keepdims=True), 1e15)
        root = np.sqrt(weight * HUBER / np.maximum(size / usual, HUBER)) * least / usual
        weighted = (self.terms * root[..., None].astype(np.float32)).reshape(len(root), -1, self.terms.shape[-1])
        return Linearised(weighted, (root * residual).astype(np.float32), 1 / (1.5 * least.ravel() ** 2), slopes)


@dataclass(frozen=True, eq=False)
class Linearised:
    """A least-squares problem for each series, in the change from `slopes`."""

    terms: np.ndarray  # series x pairs x terms
    residual: np.ndarray  # series x lags x rows
    precision: np.ndarray  # of each series' residuals
    slopes: np.ndarray

    def equations(self) -> tuple[np.ndarray, np.ndarray]:
        """Each series' normal equations for the slopes themselves: series x terms x terms, and series x terms."""
        gram = self.precision[:, None, None] * (self.terms.swapaxes(1, 2) @ self.terms)
        right = self.precision[:, None] * (self.residual.reshape(len(gram), 1, -1) @ self.terms)[:, 0]
        return gram, right + (gram @ self.slopes[..., None])[..., 0]

    def evened(self) -> "Linearised":
        """For pooling: a series with next to no noise must not decide alone."""
        return replace(self, precision=np.minimum(self.precision, 3 * np.quantile(self.precision, 0.5, method="lower")))

    def dependence(self, pooled: bool) -> np.ndarray:
        """For each term: how many times the variance of its slope exceeds that for independent pairs."""
        series, lags, rows = self.residual.shape
        share = (self.precision / self.precision.max()).astype(np.float32)[:, None, None]
        scores = self.terms.reshape(series, lags, rows, -1) * (share * self.residual)[..., None]
        by_block = np.add.reduceat(scores.sum(axis=1), np.unique(np.arange(BLOCKS) * rows // BLOCKS), axis=1).astype(
            float
        )
        by_block = by_block.sum(axis=0, keepdims=True) if pooled else by_block
        by_block -= by_block.mean(axis=1, keepdims=True)
        found = np.sum(by_block**2, axis=(0, 1)) / (np.einsum("slrk,slrk->k", scores, scores) + 1e-30)
        return np.asarray(np.maximum(found, lags + 0.5))  # each value is in two pairs at each lag
