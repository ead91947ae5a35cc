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


def relevance(gram: np.ndarray, right: np.ndarray, groups: np.ndarray, caution: np.ndarray) -> np.ndarray:
    """The pool's slopes. A group needs a mean squared t statistic above its `caution` to have any."""
    variance = group_means(wide_variance(gram), groups)
    for _ in range(2 * STEPS):
        slopes, decided = solved(gram, right, variance)
        variance = group_means(slopes**2, groups) / (caution * group_means(decided, groups) + 1e-12)
    return solved(gram, right, variance * (group_means(decided, groups) > 0.01))[0]


def departures(
    gram: np.ndarray, right: np.ndarray, groups: np.ndarray, caution: np.ndarray, usual: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Each series' departure from the pool's slopes, and their `usual` variance, which is estimated unless given."""
    variance, fixed = wide_variance(gram), usual is not None
    usual = np.median(group_means(variance, groups), axis=0) / 10 if usual is None else usual
    size = np.bincount(groups)[groups]
    variance = np.maximum(group_means(variance, groups), usual)
    for _ in range(STEPS):
        slopes, decided = solved(gram, right, variance)
        squares, decided = size * group_means(slopes**2, groups) / caution, size * group_means(decided, groups)
        if not fixed:
            typical = (TAIL + decided) * usual / (TAIL * usual + squares + 1e-300)
            usual = np.sum(typical * squares, axis=0) / (decided.sum(axis=0) + 1e-12)
        variance = (TAIL * usual + squares) / (TAIL + decided)
    return solved(gram, right, variance)[0], usual
