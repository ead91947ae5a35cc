"""A backtest's measures. Each is one sum over another, so that it adds up across series and shards.

To add a measure, add its two terms in `score_sums`.
"""

import numpy as np
import pandas as pd

from farcast.data.panel import Origins, Panel
from farcast.distribution.columns import OutputColumns
from farcast.distribution.forecast import DECILES, Forecast
from farcast.evaluation import metrics


def score_sums(panel: Panel, origins: Origins, forecast: Forecast, asked: OutputColumns) -> pd.DataFrame:
    """A row for each origin: each measure's sum, and under "per MEASURE" its divisor's. Undefined terms are left out."""
    point = asked.point(forecast)
    actual, scale = panel.actuals(origins, point.shape[1]), metrics.mase_scale(panel, origins)[:, None]
    naive, error = metrics.seasonal_naive(panel, origins, point.shape[1], panel.season), np.abs(actual - point)
    quantile_loss = np.mean([2 * metrics.pinball(actual - forecast.quantile(one), one) for one in DECILES], axis=0)
    terms: dict[str, tuple[np.ndarray, np.ndarray | int]] = {
        "mase": (metrics.ratio(error, scale), 1),
        "smape": (metrics.smape(actual, point), 1),
        "mae": (error, 1),
        "rmse": (error**2, 1),
        "wape": (error, np.abs(actual)),
        "bias": (point - actual, np.abs(actual)),
        "sql": (metrics.ratio(quantile_loss, scale), 1),
        **{f"coverage_{level:g}": (forecast.covers(actual, level), 1) for level in asked.levels},
        "skill": (metrics.ratio(np.abs(actual - naive), scale), 1),
    }
    sums = {name: np.nansum(term, axis=1) for name, (term, _) in terms.items()}
    divisors = {f"per {name}": np.nansum(~np.isnan(term) * per, axis=1) for name, (term, per) in terms.items()}
    undefined = np.sum(~np.isnan(actual) & (np.isnan(terms["mase"][0]) | np.isnan(terms["smape"][0])), axis=1)
    return pd.DataFrame(sums | divisors | {"undefined": undefined})


def scores(sums: pd.DataFrame) -> pd.DataFrame:
    """From `score_sums`, added up in any groups."""
    names = [name for name in sums if f"per {name}" in sums]
    found = {name: metrics.ratio(sums[name].to_numpy(), sums[f"per {name}"].to_numpy()) for name in names}
    found |= {"rmse": np.sqrt(found["rmse"]), "skill": 1 - metrics.ratio(found["mase"], found["skill"])}
    return pd.DataFrame(found, sums.index).assign(undefined=sums["undefined"])
