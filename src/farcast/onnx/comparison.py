"""The check that an exported graph gives what `predict` gives."""

from dataclasses import replace
from typing import Any

import numpy as np

from farcast.data.panel import Origins, Panel
from farcast.data.time.axis import SECOND
from farcast.distribution.columns import OutputColumns
from farcast.errors import FarcastError
from farcast.onnx.inputs import local_axis
from farcast.pipeline import Pipeline

TOLERANCE = 2e-3  # of a window's range


def compare(pipeline: Pipeline, session: Any, lookback: int, series: np.ndarray, asked: OutputColumns) -> None:
    """Refuse a session that differs on any kind of trial window. `series` has the shape of the file's batch."""
    horizon, origins = pipeline.model.horizon, Origins(series.ravel(), np.full(series.size, lookback))
    for kind in ("ordinary", "flat", "spiky"):
        panel = _trial(pipeline.history, lookback, horizon, kind)
        feeds = _feeds(panel, series, origins, horizon)
        found = session.run(None, {given.name: feeds[given.name] for given in session.get_inputs()})
        expected = asked.values(pipeline.predict(panel, origins, asked.probabilities).forecast)
        window = np.c_[panel.history(origins, lookback), *expected.values()]
        size = np.ptp(window, axis=1) + pipeline.history.deviation[origins.series]
        for output, (name, values) in zip(found, expected.items(), strict=True):
            gap = np.abs(output.reshape(values.shape) - values).max(axis=1)
            if name != "forecast":  # in float32, a count that is near a half may round the other way
                gap = np.where(pipeline.series["counts"][origins.series], np.abs(gap - np.minimum(gap.round(), 1)), gap)
            if not (gap <= TOLERANCE * size + 1e-6 * np.abs(values).max(axis=1) * (size == 0)).all():
                raise FarcastError(
                    f"The export was refused: on {kind} windows its {name} differs from predict by {gap.max():.3g}. "
                    "The file works in float32, so if the level dwarfs the changes, subtract it from the data first."
                )


def _trial(recent: Panel, lookback: int, horizon: int, kind: str) -> Panel:
    """Full windows that end where training did: its own last values, a constant, or those values with spikes."""
    number, total = len(recent), lookback + horizon
    rows = recent.rows_before(recent.latest, lookback)
    rows = np.c_[rows, rows[:, np.arange(horizon) % lookback]].ravel()
    values = recent.values[rows].reshape(number, total)
    if kind == "flat":
        values = np.repeat(values[:, lookback - 1, None], total, axis=1)
    if kind == "spiky":
        values = values + 8 * recent.standard[1][:, None] * np.isin(np.arange(total), [lookback // 2, lookback - 2])
    known, past = (np.nan_to_num(part[rows]).astype(np.float32).astype(float) for part in (recent.known, recent.past))
    return replace(
        recent,
        values=values.astype(np.float32).astype(float).ravel(),
        observed=np.ones(len(rows), bool),
        offsets=total * np.arange(number + 1),
        starts=recent.starts + recent.ends - lookback,
        axis=local_axis(recent),  # the file knows no clock changes
        known=known,
        past=past,
    )


def _feeds(panel: Panel, series: np.ndarray, origins: Origins, horizon: int) -> dict[str, np.ndarray]:
    """Every input that the file might ask for."""
    lookback = int(origins.position[0])
    before, after = panel.rows_before(origins, lookback), panel.rows_after(origins, horizon)
    floats = {
        "history": panel.values[before],
        "known": panel.known_covariates[np.c_[before, after]],
        "past": panel.past[before],
    }
    feeds = {name: x.reshape(*series.shape, *x.shape[1:]).astype(np.float32) for name, x in floats.items()}
    leaders = series.reshape(len(series), -1)[:, 0]  # a group shares one time
    last = panel.axis.local(panel.starts[leaders] + lookback - 1)
    return feeds | {"series": series, "time": last // SECOND if panel.axis.dated else last}
