"""A backtest's scores, by way of sums that add across series and shards."""

import numpy as np
import pandas as pd

from farcast.data.panel import Origins, Panel
from farcast.evaluation import metrics
from farcast.models.naive import FittedNaive


def score_sums(panel: Panel, origins: Origins, columns: dict[str, np.ndarray], levels: list[float]) -> pd.DataFrame:
    """A row for each origin: the sum of each score's defined terms, and under "n SCORE" their number."""
    forecast = columns["forecast"]
    actual, scale = panel.actuals(origins, forecast.shape[1]), metrics.mase_scale(panel, origins)[:, None]
    naive = FittedNaive(forecast.shape[1], panel.season).predict(panel, origins).mean
    error, seen = np.abs(actual - forecast), ~np.isnan(actual)
    terms = {
        "mase": metrics.ratio(error, scale),
        "smape": metrics.smape(actual, forecast),
        "mae": error,
        "rmse": error**2,
    }
    for level in levels:
        inside = (columns[f"lo_{level:g}"] <= actual) & (actual <= columns[f"hi_{level:g}"])
        terms[f"coverage_{level:g}"] = np.where(seen, inside, np.nan)
    terms["skill"] = metrics.ratio(np.abs(actual - naive), scale)
    sums = {name: np.nansum(term, axis=1) for name, term in terms.items()}
    counts = {f"n {name}": np.sum(~np.isnan(term), axis=1) for name, term in terms.items()}
    undefined = np.sum(seen & (np.isnan(terms["mase"]) | np.isnan(terms["smape"])), axis=1)
    return pd.DataFrame(sums | counts | {"undefined": undefined})


def scores(sums: pd.DataFrame) -> pd.DataFrame:
    """From `score_sums`, added up in any groups."""
    found = {
        name: metrics.ratio(sums[name].to_numpy(), sums[f"n {name}"].to_numpy()) for name in sums if f"n {name}" in sums
    }
    found |= {"rmse": np.sqrt(found["rmse"]), "skill": 1 - metrics.ratio(found["mase"], found["skill"])}
    return pd.DataFrame(found, sums.index).assign(undefined=sums["undefined"])
