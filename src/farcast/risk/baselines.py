"""In a backtest: how well risk ranks the windows' errors, beside the simpler scores that it has to beat."""

import numpy as np
import pandas as pd

from farcast.data.panel import Origins, Panel
from farcast.distribution.scale import read_signs
from farcast.evaluation import metrics
from farcast.models.base import Prediction
from farcast.risk.metrics import rank_correlation, risk_coverage, window_error
from farcast.risk.rejection import Selector

RIVALS = ("risk", "interval_width", "residual_scale", "mean_past_error")


def judged(panel: Panel, origins: Origins, selector: Selector, columns: dict[str, np.ndarray]) -> pd.DataFrame:
    """A row for each window: its error, and each rival's score, free of scale. `columns` has the 80% interval."""
    forecast = Prediction(columns["forecast"])
    size = np.abs(panel.history(origins, selector.model.lookback // 3)).mean(axis=1)
    return pd.DataFrame({
        "error": window_error(panel, origins, panel.actuals(origins, forecast.mean.shape[1]), forecast.mean),
        "reject": columns["reject"],
        "risk": columns["risk"],
        "interval_width": metrics.ratio((columns["hi_80"] - columns["lo_80"]).mean(axis=1), size),
        "residual_scale": metrics.ratio(read_signs(panel, origins, forecast).scale, size),
        "mean_past_error": selector.past_errors(panel, origins)[:, 0],
    })  # fmt: skip


def compared(windows: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """From `judged` rows with their model, fold and series: each model's risk scores, and its risk-coverage curves."""
    usual = windows.groupby(["model", "fold"])["mean_past_error"].transform("mean")
    windows = windows.fillna({"mean_past_error": usual}).fillna(dict.fromkeys(RIVALS, 0)).dropna(subset="error")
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
        curves[name] = risk_coverage(error, {rival: own[rival].to_numpy() for rival in RIVALS})
    return pd.DataFrame(scores), pd.concat(curves, names=["model"]).reset_index("model").reset_index(drop=True)
