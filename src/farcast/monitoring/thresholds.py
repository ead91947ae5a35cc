"""From forecast errors to anomalous events, at a stated false-alarm rate and with thresholds from the past only."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

TAIL = 0.05  # the share of scores that the generalised Pareto tail is fitted on
MEDIAN_TO_80TH = 1.9  # the ratio of those two quantiles of an absolute normal error
CAP = 3.0  # on an error's size, in units of its 80th percentile, when sizes are averaged
NORMAL_MEAN = 0.62  # of a normal error's size, in those units
NORMAL_VARIATION = 0.76  # its deviation over its mean
UPDATES = 200  # how many times the thresholds are refitted over the data


def relative(errors: pd.Series, predicted: pd.Series, series: np.ndarray, span: int, least: np.ndarray) -> np.ndarray:
    """Each error's size over the 80th percentile of its series' earlier ones, which `span` steps in a row share.

    That percentile comes from the median, so that an anomaly does not hide the next one. Until there are errors
    enough, or where most are 0, the size that the intervals `predicted` stands in.
    """
    earlier = errors.abs().groupby(series).shift().groupby(series).rolling(max(100 * span, 2000), min_periods=1)
    found, number = MEDIAN_TO_80TH * earlier.median().to_numpy(), np.nan_to_num(earlier.count().to_numpy()) / span
    weight = np.where(found > 0, number / (number + 10), 0)
    usual = weight * np.nan_to_num(found) + (1 - weight) * predicted.to_numpy() + least
    return np.minimum(errors.abs().to_numpy() / usual, 1e6)


def stay_large(sizes: np.ndarray, series: np.ndarray, steps: int, rate: float) -> np.ndarray:
    """How far the mean of the last `steps` of these `relative` errors lies above the usual, where 1 is the threshold.

    Each error is capped, so that a few cannot pass it. The mean is judged by how far the series'
    earlier means strayed, which is further if calm and wild spells are usual for it.
    """
    means = pd.Series(np.minimum(sizes, CAP)).groupby(series).rolling(steps).mean().reset_index(drop=True)
    excess, limit = np.log(means + 1e-3) - np.log(NORMAL_MEAN), -ndtri(rate) / ndtri(0.9)
    by_chance = pd.Series(np.full(len(sizes), ndtri(0.9) * NORMAL_VARIATION / np.sqrt(steps)))
    strayed = np.minimum(relative(excess, by_chance, series, steps, np.zeros(len(sizes))), excess / by_chance)
    return np.nan_to_num(np.asarray(strayed) / limit).clip(min=0)


def thresholds(scores: np.ndarray, ticks: np.ndarray, rate: float, prior: np.ndarray) -> np.ndarray:
    """For each score, the level that earlier ones would pass at this rate. `prior` stands for those of validation.

    A rare rate has few examples, so it is reached by a generalised Pareto tail above the 95th percentile. A score
    counts for at most twice its threshold: one anomaly must not hide the next.
    """
    order, found, past = np.argsort(ticks, kind="stable"), np.full(len(scores), np.inf), prior
    cuts = np.unique(np.searchsorted(ticks[order], ticks[order][:: max(len(order) // UPDATES, 1)]))
    for rows in np.split(order, cuts[1:]):
        base = np.quantile(past, 1 - max(TAIL, rate))
        excess = past[past > base] - base
        size, variance = (excess.mean(), excess.var()) if len(excess) else (0.0, 0.0)
        shape = np.clip(0.5 - 0.5 * size**2 / (variance + 1e-100), 1e-6, 0.45)  # by moments; 0 is an exponential tail
        found[rows] = limit = base + size * (1 - shape) / shape * (max(TAIL / rate, 1) ** shape - 1)
        past = np.r_[past[-200_000:], np.minimum(scores[rows][~np.isnan(scores[rows])], 2 * limit)]
    return found


def merge(series: np.ndarray, ticks: np.ndarray, gap: int) -> np.ndarray:
    """An event number for each flagged point, in order of series and time. Points within `gap` steps share one."""
    return np.cumsum(np.r_[True, (np.diff(series) != 0) | (np.diff(ticks) > gap)][: len(series)]) - 1
