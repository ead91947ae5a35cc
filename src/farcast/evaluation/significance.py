"""Whether one forecast's errors are larger than another's beyond chance: a Diebold–Mariano test for panels."""

import numpy as np
from scipy.fft import dct
from scipy.special import stdtr

LEAST_TIMES = 4  # for a test over time
LEAST_SERIES = 10  # for one across series too


def p_value(differences: np.ndarray, series: np.ndarray, ticks: np.ndarray) -> float:
    """Two-sided, for the mean of these differences in loss being 0. NaN if there are too few times and too few series.

    Errors last over time, and series err together, so rows are not independent. The mean must stand out both from the slow
    swings of its sums by time (the equal-weighted cosine estimator of Lazarus et al., 2018) and from its sums by series.
    """
    centred, total = differences - differences.mean(), differences.sum()
    by_time, by_series = (np.bincount(np.unique(key, return_inverse=True)[1], centred) for key in (ticks, series))
    tests = []  # the variance of the total, and its degrees of freedom
    if (times := len(by_time)) >= LEAST_TIMES:
        terms = max(int(0.4 * times ** (2 / 3)), LEAST_TIMES - 1)
        tests.append((times * np.mean(dct(by_time, norm="ortho")[1 : 1 + terms] ** 2), terms))
    if (number := len(by_series)) >= (LEAST_SERIES if tests else LEAST_TIMES):
        tests.append((by_series @ by_series * number / (number - 1), number - 1))
    found = [
        2 * stdtr(freedom, -abs(total) / np.sqrt(variance)) if variance > 0 else float(total == 0)
        for variance, freedom in tests
    ]
    return float(max(found, default=np.nan))


def holm(p_values: np.ndarray) -> np.ndarray:
    """Adjusted for there being several tests."""
    order, adjusted = np.argsort(p_values), np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)
