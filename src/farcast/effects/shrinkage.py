"""Automatic relevance determination (MacKay, 1992): each group of slopes gets the prior variance that its data shows.

A group that does not stand out from its noise gets none, and so no effect. One that stands far out is not shrunk.
"""

import numpy as np

WIDE = 100  # a first prior variance, as a multiple of the slope's own
WIDEST = 1e5  # any wider, and rounding could make the equations singular
STEPS = 8
TAIL = 3  # the degrees of freedom of a series' departure from the pool, so that an odd series can depart far


def solved(gram: np.ndarray, right: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each set of normal equations: the slopes under these prior variances, and how far the data decides each."""
    root = np.sqrt(np.minimum(variance, WIDEST / WIDE * wide_variance(gram)))
    inverse = np.linalg.inv(root[..., None] * gram * root[..., None, :] + np.eye(gram.shape[-1]))
    decided = 1 - np.diagonal(inverse, axis1=-2, axis2=-1)
    return root * (inverse @ (root * right)[..., None])[..., 0], np.maximum(decided, 0)


def wide_variance(gram: np.ndarray) -> np.ndarray:
    information = np.diagonal(gram, axis1=-2, axis2=-1)
    return np.asarray(WIDE * (information > 0) / (information + 1e-300))


def group_means(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Along the last axis, with each term given its group's mean."""
    same = groups[:, None] == groups
    return np.asarray(values @ (same / same.sum(axis=0)))


def relevance(
    gram: np.ndarray, right: np.ndarray, groups: np.ndarray, caution: np.ndarray, widest: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The pool's slopes, and how far the data decides each. A group needs a mean squared t statistic above its
    `caution` to have any. No prior variance exceeds the `widest`."""
    variance = group_means(wide_variance(gram), groups)
    for _ in range(2 * STEPS):
        slopes, decided = solved(gram, right, np.minimum(variance, widest))
        variance = group_means(slopes**2, groups) / (caution * group_means(decided, groups) + 1e-12)
    return solved(gram, right, np.minimum(variance, widest) * (group_means(decided, groups) > 0.01))


def departures(
    gram: np.ndarray,
    right: np.ndarray,
    groups: np.ndarray,
    caution: np.ndarray,
    widest: np.ndarray,
    usual: np.ndarray | None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The same for each series' departure from the pool. Also gives their `usual` variance, estimated unless given."""
    variance, fixed = group_means(wide_variance(gram), groups), usual is not None
    if usual is None:
        usual = np.minimum(variance.sum(axis=0) / np.maximum(np.count_nonzero(variance, axis=0), 1) / WIDE, widest)
    size, variance = np.bincount(groups)[groups], np.maximum(variance, usual)
    for _ in range(STEPS):
        slopes, decided = solved(gram, right, np.minimum(variance, widest))
        squares, decided = size * group_means(slopes**2, groups) / caution, size * group_means(decided, groups)
        if not fixed:
            typical = (TAIL + decided) * usual / (TAIL * usual + squares + 1e-300)
            usual = np.sum(typical * squares, axis=0) / (decided.sum(axis=0) + 1e-12)
        variance = (TAIL * usual + squares) / (TAIL + decided)
    return *solved(gram, right, np.minimum(variance, widest)), usual
