"""Explanations that come from running a model again: covariate effects, AOSNet's gate, and reasons for rejection."""

from dataclasses import replace

import numpy as np
import pandas as pd

from farcast.data.outliers import without_spikes
from farcast.data.panel import Origins, Panel
from farcast.errors import some
from farcast.evaluation.metrics import ratio
from farcast.explain.effects import calendar_parts
from farcast.io.tables import forecast_table
from farcast.models.auto.fitted import FittedAuto
from farcast.models.neural.fitted import FittedNetwork
from farcast.pipeline import Pipeline
from farcast.risk.rejection import Selector


def point_forecast(pipeline: Pipeline, panel: Panel, origins: Origins) -> np.ndarray:
    return replace(pipeline, selector=None).predict(panel, origins, caveats=False).forecast.point


def effects(pipeline: Pipeline, panel: Panel, origins: Origins, forecast: np.ndarray) -> dict[str, np.ndarray]:
    """The forecast less what it would be with one covariate at its usual value: for a known one in the future rows,
    for a past one throughout, and for a static one across series."""
    future = np.arange(len(panel.values)) >= (panel.offsets[:-1] + panel.ends)[panel.row_series]
    found = {}
    for role in ("known", "past", "static"):
        for name in getattr(panel.spec, role):
            found[name] = forecast - point_forecast(pipeline, _at_usual(panel, role, name, future), origins)
    if isinstance(pipeline.model, FittedAuto):
        return found | calendar_parts(pipeline.model.base, panel, origins)
    events = panel.spec.events.columns if panel.spec.events else ()
    names = np.array([*(["holidays"] if panel.spec.holidays else []), *(name for name, _ in events)])
    for name in dict.fromkeys(names.tolist()):
        dropped = future[:, None] & np.r_[np.zeros(len(panel.spec.known), bool), names == name]
        found[name] = forecast - _without_days(pipeline, panel, origins, dropped)
    return found


def _without_days(pipeline: Pipeline, panel: Panel, origins: Origins, dropped: np.ndarray) -> np.ndarray:
    # Holidays and events exist only in a panel's cached known_covariates. Clipping makes a new panel, so it comes first.
    ordinary = replace(without_spikes(panel) if pipeline.options.clip_outliers else panel)
    vars(ordinary)["known_covariates"] = np.where(dropped, 0, panel.known_covariates)
    return point_forecast(replace(pipeline, options=replace(pipeline.options, clip_outliers=False)), ordinary, origins)


def _at_usual(panel: Panel, role: str, name: str, future: np.ndarray) -> Panel:
    values, place = getattr(panel, role).copy(), getattr(panel.spec, role).index(name)
    column = pd.Series(values[:, place])
    history, groups = (column, np.zeros(len(panel))) if role == "static" else (column.mask(future), panel.row_series)
    usual = history.mode().max() if name in panel.spec.levels else history.groupby(groups).transform("median")
    values[:, place] = np.where(future, usual, column) if role == "known" else usual
    return replace(panel, **{role: values})


def oscillation(network: FittedNetwork, panel: Panel, origins: Origins) -> pd.DataFrame:
    """AOSNet's normalised last window, its prior and gate, and the window's Hilbert amplitude, phase and frequency."""
    from scipy.signal import hilbert

    length, known = network.inputs.lookback, network.series.rows(panel)[origins.series]
    x = panel.history(origins, length)
    x = np.nan_to_num(ratio(x - x.mean(axis=1, keepdims=True), x.std(axis=1, keepdims=True)))
    z = hilbert(x)
    priors = np.r_[network.prior, network.prior.mean(axis=0, keepdims=True)]  # a new series gets the mean
    columns = {
        "window": x,
        "prior": priors[known],
        "gate": network.gate(panel, origins),
        "amplitude": np.abs(z),
        "phase": np.angle(z),
        "frequency": np.pad(np.angle(z[:, 1:] * z[:, :-1].conj()), ((0, 0), (1, 0))),
    }
    return forecast_table(panel, Origins(origins.series, origins.position - length), columns)


def rejections(
    selector: Selector, panel: Panel, features: np.ndarray, risk: np.ndarray, reject: np.ndarray
) -> pd.DataFrame:
    """For the riskiest rejected series, the features whose return to their usual value would lower the score most."""
    series = np.argsort(-risk, kind="stable")[: min(reject.sum(), 200)]
    model, usual, x = selector.model, selector.typical, features[series]
    restored = [model(np.where(one, usual, x)) for one in np.eye(len(usual), dtype=bool)]
    drops = (model(x) - np.array(restored)).T
    reasons, slight = [], 0.05 * np.ptp(selector.quantiles[[50, 150]])  # of the scores' interquartile range
    for sides, drop in zip(np.where(x > usual, "high", "low"), drops, strict=True):
        largest = np.argsort(-drop)[:3]
        reasons.append(some(f"{sides[place]} {model.names[place]}" for place in largest if drop[place] > slight))
    return panel.ids.iloc[series].reset_index(drop=True).assign(risk=risk[series], reasons=reasons)
