"""One error for each forecast window, and how well a score ranks those errors."""

import numpy as np
import pandas as pd

from farcast.data.panel import Origins, Panel
from farcast.evaluation import metrics


def window_error(panel: Panel, origins: Origins, actual: np.ndarray, forecast: np.ndarray) -> np.ndarray:
    """Mean sMAPE. For a series that touches or crosses zero, where that would be 200 for any miss at all, the
    divisor is at least twice the series' mean size."""
    touches = np.minimum.reduceat(panel.values, panel.offsets[:-1]) <= 0
    least = 2 * touches * panel.total(np.abs(panel.values)) / panel.lengths
    return metrics.mean(floored_smape(actual, forecast, least[origins.series, None]), axis=1)


def floored_smape(actual: np.ndarray, forecast: np.ndarray, least: np.ndarray) -> np.ndarray:
    """Each term of sMAPE, with a divisor of at least this."""
    return 200 * np.abs(actual - forecast) / np.maximum(np.abs(actual) + np.abs(forecast), np.maximum(least, 1e-300))


def percentiles(errors: np.ndarray, series: np.ndarray | None = None) -> np.ndarray:
    """The number of smaller errors over n + 1: among all, or within each series."""
    grouped = pd.Series(errors).groupby(np.zeros(len(errors)) if series is None else series)
    return np.asarray((grouped.rank(method="min") - 1) / (grouped.transform("size") + 1))


def rank_correlation(score: np.ndarray, errors: np.ndarray, series: np.ndarray | None = None) -> float:
    """Spearman's rho over all windows, or within series: of the ranks inside each series, pooled. 0 if undefined."""
    groups = np.zeros(len(score)) if series is None else series
    ranks = pd.DataFrame({"score": score, "error": errors}).groupby(groups).rank(pct=True)
    x, y = (ranks - ranks.groupby(groups).transform("mean")).to_numpy().T
    return float(x @ y / np.sqrt((x @ x) * (y @ y))) if x.any() and y.any() else 0.0


def risk_coverage(errors: np.ndarray, scores: dict[str, np.ndarray]) -> pd.DataFrame:
    """The mean error of the windows that each score would keep, as it keeps fewer."""
    coverage, rng = np.arange(20, 1, -1) / 20, np.random.default_rng(0)
    kept = np.maximum(np.round(coverage * len(errors)).astype(int), 1)

    def curve(score: np.ndarray) -> np.ndarray:
        return np.asarray(np.cumsum(errors[np.lexsort((rng.random(len(errors)), score))])[kept - 1] / kept)

    curves = {name: curve(score) for name, score in (scores | {"oracle": errors}).items()}
    chance = np.mean([curve(np.zeros(len(errors))) for _ in range(20)], axis=0)
    return pd.DataFrame({"coverage": coverage, "keep_all": errors.mean(), "random": chance, **curves})


def score_quantiles(scores: np.ndarray) -> np.ndarray:
    """The reference distribution that `as_rank` ranks scores against."""
    return np.quantile(scores if len(scores) else [0, 1], np.linspace(0, 1, 201))


def as_rank(scores: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    """Where scores fall among the reference, from 0 to 1. A tie takes its middle."""
    levels = np.linspace(0, 1, len(quantiles))
    return (np.interp(scores, quantiles, levels) + 1 - np.interp(-scores, -quantiles[::-1], levels)) / 2
