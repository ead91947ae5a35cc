"""In a backtest: how well risk ranks the windows' errors, beside the simpler scores that it has to beat."""

import numpy as np
import pandas as pd

from farcast.data.panel import Origins, Panel
from farcast.data.series_table import SeriesTable
from farcast.distribution.forecast import Forecast
from farcast.distribution.scale import ScaleFeatures
from farcast.evaluation import metrics
from farcast.risk.descriptors import recent_window
from farcast.risk.examples import from_validation
from farcast.risk.metrics import rank_correlation, risk_coverage, window_error

SCORES = ("risk", "interval_width", "residual_scale", "mean_past_error")


def risk_scores(panel: Panel, origins: Origins, forecast: Forecast, series: SeriesTable) -> dict[str, np.ndarray]:
    """For each window: its error, and each baseline's score, free of scale."""
    point = forecast.point
    size = np.abs(panel.history(origins, recent_window(panel, point.shape[1]))).mean(axis=1)
    return {
        "error": window_error(panel, origins, panel.actuals(origins, point.shape[1]), point),
        "interval_width": metrics.ratio(2 * forecast.dispersion.mean(axis=1), size),
        "residual_scale": metrics.ratio(ScaleFeatures.of(panel, origins, Forecast(point)).usual_change, size),
        "mean_past_error": from_validation(panel, origins, series, "past_errors")[:, 0],
    }


def compared(windows: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each model's rejection measures, and its risk-coverage curves.

    `windows` holds rows of `risk_scores`, with their risk, rejection, model, fold and series.
    """
    usual = windows.groupby(["model", "fold"])["mean_past_error"].transform("mean")
    windows = windows.fillna({"mean_past_error": usual}).fillna(dict.fromkeys(SCORES, 0)).dropna(subset="error")
    scores, curves = [], {}
    for name, own in windows.groupby("model", sort=False):
        risk, error, series, reject = (own[column].to_numpy() for column in ("risk", "error", "series", "reject"))
        scores.append({
            "model": name,
            "rejected": reject.mean(),
            "accepted_error": float(metrics.mean(error[~reject])),
            "rho": rank_correlation(risk, error),
            "rho_within": rank_correlation(risk, error, series),
        })  # fmt: skip
        curves[name] = risk_coverage(error, {score: own[score].to_numpy() for score in SCORES})
    return pd.DataFrame(scores), pd.concat(curves, names=["model"]).reset_index("model").reset_index(drop=True)
