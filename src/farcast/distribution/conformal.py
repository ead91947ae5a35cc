"""Estimates from standardised residuals ("scores"), each shrunk toward something simpler where the scores are few.

Scores are origins x steps, with NaN where nothing was observed. Forecast windows overlap, so the evidence is counted
in independent windows and not in scores.
"""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from farcast.evaluation.metrics import mean, ratio

LEVELS = np.array([0, 20, 40, 50, 60, 70, 75, 80, 85, 90, 95, 98, 99, 99.5, 99.9]) / 100  # of central intervals
KNOTS = 24  # the steps at which quantiles are taken; those between are interpolated
MIN_POOL = 400  # a step with fewer scores than this borrows its neighbours'
# Past this level, a tail is no heavier than a Pareto's of index 2, though it may always reach a rare score. Otherwise the few
# series that wake from a flat spell, whose scores are huge, would set it for all.
FAR_TAIL, RARE_SCORE = 0.98, 10
# The evidence at which an estimate gets half the weight, and what it is shrunk toward the other half.
WINDOWS_FOR_STEP_SIZE = 30
WINDOWS_FOR_FACTOR = 12  # tuned on interval loss over 38 public tasks, at windows before their test windows
WINDOWS_FOR_ASYMMETRY = 300
WINDOWS_FOR_SPARSE_ASYMMETRY = 5  # sparse demand is lopsided by its nature
VALUES_FOR_OWN_MEAN = 200


def normal_width(level: np.ndarray | float) -> np.ndarray:
    """Half the width of a standard normal's central interval."""
    return np.asarray(ndtri(0.5 + np.asarray(level) / 2))


def conformal_quantiles(scores: np.ndarray, levels: np.ndarray, number: float) -> np.ndarray:
    """With the finite-sample correction for `number` independent scores: rank level * (number + 1).

    Where that rank does not exist, the largest score is stretched as a normal tail would be.
    """
    rank = levels * (number + 1) / number
    found = np.quantile(scores, np.minimum(rank, 1), method="inverted_cdf")
    return np.asarray(found * np.where(rank > 1, normal_width(levels) / normal_width(number / (number + 1)), 1))


def step_sizes(scores: np.ndarray, windows: np.ndarray, season: int) -> np.ndarray:
    """The mean size of the scores at each step, shrunk toward a power of the step. `windows` is by step."""
    # A series that wakes from a flat spell has huge scores. They belong in the quantiles, but would swamp a mean.
    sample = np.abs(scores[:: max(1, scores.size // 100_000)])
    largest = np.quantile(sample[sample > 0], 0.995) if (sample > 0).any() else np.inf
    steps = np.arange(1, scores.shape[1] + 1)
    found, law = mean(np.minimum(np.abs(scores), largest), axis=0), 1.5 * np.sqrt(1 + (steps - 1) / season)
    if (usable := found > 0).any():
        x, y, weight = np.log(steps[usable]), np.log(found[usable]), windows[usable] + 1e-9
        centred = x - np.average(x, weights=weight)
        power = np.clip((np.sum(weight * centred * y) + 0.4) / (np.sum(weight * centred**2) + 1), 0, 1)
        law = np.exp(np.average(y - power * x, weights=weight)) * steps**power
    trust = windows / (windows + WINDOWS_FOR_STEP_SIZE)
    return np.asarray(np.where(np.isnan(found), law, trust * found + (1 - trust) * law))


def series_factors(
    scores: np.ndarray, series: np.ndarray, fold: np.ndarray, windows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each series' mean size of score, shrunk toward 1; and for each origin, the same from the other folds alone."""
    shape = (len(windows), int(fold.max(initial=0)) + 1)
    sums, counts = (
        np.bincount(series * shape[1] + fold, part, np.prod(shape)).reshape(shape)
        for part in (np.nansum(np.minimum(np.abs(scores), 10), axis=1), np.sum(~np.isnan(scores), axis=1))
    )
    all_sums, all_counts = sums.sum(axis=1, keepdims=True), counts.sum(axis=1, keepdims=True)
    prior = WINDOWS_FOR_FACTOR * np.maximum(all_counts, 1) / np.maximum(windows[:, None], 1)
    others = (all_sums - sums + prior) / (all_counts - counts + prior)
    return ((all_sums + prior) / (all_counts + prior))[:, 0], others[series, fold]


def pooled_widths(scores: np.ndarray, windows: np.ndarray, sparse: bool) -> tuple[np.ndarray, np.ndarray]:
    """The scores' median at each step, and each interval's reach from it: below and above x LEVELS x steps.

    The two sides are shrunk toward each other. The median is held at 0, but for `sparse` demand, whose point is a mean.
    """
    horizon, counts = scores.shape[1], np.sum(~np.isnan(scores), axis=0)
    spaced = np.unique(np.linspace(0, np.sqrt(horizon - 1), KNOTS) ** 2 + 0.5).astype(int)
    knots = np.arange(horizon) if horizon <= KNOTS else spaced
    medians, widths = np.zeros(len(knots)), np.tile(1.5 * normal_width(LEVELS), (len(knots), 2, 1))
    for place, knot in enumerate(knots):
        distance = np.abs(np.arange(horizon) - knot)
        order = np.argsort(distance, kind="stable")
        radius = distance[order[min(np.searchsorted(np.cumsum(counts[order]), MIN_POOL), horizon - 1)]]
        near = distance <= max(radius, min(knot // 16, 8))
        pool, independent = scores[:, near][~np.isnan(scores[:, near])], windows[near].max()
        if len(pool) >= 5:
            # Overlapping windows repeat each other only in part, so their worth lies between the two counts.
            number = min(max(np.sqrt(independent * len(pool)), 1.0), 4 * independent * np.sqrt(near.sum()) + 1)
            median, needed = (np.median(pool), WINDOWS_FOR_SPARSE_ASYMMETRY) if sparse else (0, WINDOWS_FOR_ASYMMETRY)
            trust = independent / (independent + needed)
            even = conformal_quantiles(np.abs(pool), LEVELS, number)
            sides = [conformal_quantiles(side * (pool - median), 0.5 + LEVELS / 2, number) for side in (-1, 1)]
            medians[place], widths[place] = trust * median, (1 - trust) * even + trust * np.maximum(sides, 0)
    for level in np.flatnonzero(LEVELS > FAR_TAIL):
        growth = np.sqrt((1 - LEVELS[level - 1]) / (1 - LEVELS[level]))
        widths[..., level] = np.minimum(widths[..., level], growth * np.maximum(widths[..., level - 1], RARE_SCORE))
    between = np.array([np.interp(np.arange(horizon), knots, row) for row in np.eye(len(knots))])
    return medians @ between, np.tensordot(widths, between, (0, 0)) * (LEVELS > 0)[:, None]


def width_multiples(scores: np.ndarray, widths: np.ndarray, windows: float) -> np.ndarray:
    """For each of LEVELS, the multiple of the pooled widths that covers that share of these scores, shrunk toward 1."""
    steps = slice(None, None, max(1, scores.shape[1] // 16))
    scores = scores[:, None, steps]
    needed = ratio(np.abs(scores), np.where(scores < 0, widths[0, :, steps], widths[1, :, steps]))
    multiples = np.ones(len(LEVELS))
    for place, level in list(enumerate(LEVELS))[1:]:
        if len(pool := needed[:, place][~np.isnan(needed[:, place])]) > 30:
            misses = windows * (1 - level)
            multiples[place] += misses / (misses + 2) * (conformal_quantiles(pool, level, 8 * windows) - 1)
    return multiples


def mean_shifts(
    errors: np.ndarray, scale: np.ndarray, series: np.ndarray, values: np.ndarray, pooled: float | None = None
) -> tuple[np.ndarray, float]:
    """How far the mean lies above the point forecast, in scales: for each series, and pooled unless that is given.

    It is the mean error, as far as the errors' skew explains it. The rest is a level that happened to move during
    validation, and would not come again. `values` counts each series' distinct actual values.
    """
    scores = ratio(errors, scale)
    seen = ~np.isnan(scores)
    error, size = (np.bincount(series, np.sum(part, axis=1, where=seen), len(values)) for part in (errors, scale))
    bias, values = np.clip(np.nan_to_num(ratio(error, size)), -5, 5), values * (size > 0)

    def explained(bias: np.ndarray, median: np.ndarray) -> np.ndarray:
        skew = 1.5 * (bias - median)  # with room for the noise in both
        return np.clip(bias, np.minimum(skew, 0), np.maximum(skew, 0))

    if pooled is None:
        pooled = float(explained(np.average(bias, weights=values), np.median(scores[seen]))) if values.any() else 0.0
    medians = pd.Series(scores[seen]).groupby(np.repeat(series, seen.sum(axis=1))).median()
    own = explained(bias, medians.reindex(range(len(values)), fill_value=0).to_numpy())
    return pooled + values / (values + VALUES_FOR_OWN_MEAN) * (own - pooled), pooled
