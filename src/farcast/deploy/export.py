"""One ONNX file with scaling and intervals inside. It is loaded and compared with `predict` before it is written."""

import json
import os
from dataclasses import replace
from typing import Any

import numpy as np

from farcast.data.panel import Origins, Panel
from farcast.data.time.axis import SECOND
from farcast.data.writing import check_destination, replacing
from farcast.errors import FarcastError, require, some
from farcast.models.base import Fitted
from farcast.models.neural.fitted import FittedNetwork
from farcast.models.ridge.model import FittedRidge
from farcast.selection.ensemble import FittedEnsemble
from farcast.trained import Trained
from farcast.trust.difficulty import history_needed

TOLERANCE = 2e-3  # of a window's range


def _exportable(fitted: Fitted) -> bool:
    return isinstance(fitted, FittedRidge) or (
        isinstance(fitted, FittedNetwork) and fitted.config.uncertainty != "dropout"
    )


def _members(trained: Trained) -> tuple[list[Any], np.ndarray, int]:
    """The models to export, their weights by step, and the channels that they read together."""
    fitted, name = trained.fitted, trained.options.model.name
    if trained.options.clip_outliers:
        raise FarcastError("A model that clips outliers cannot be exported. Fit it without --clip-outliers.")
    whole = isinstance(fitted, FittedEnsemble)
    members, names = (fitted.members, fitted.names) if isinstance(fitted, FittedEnsemble) else ((fitted,), (name,))
    if not all(map(_exportable, members)):
        able = [name for name, member in zip(names, members, strict=True) if _exportable(member)]
        raise FarcastError(
            f"{some(name for name in names if name not in able)} cannot be exported as fitted. "
            + (f"Of this ensemble's members, {some(able)} can: fit with --model {' --model '.join(able)}." if able and whole
               else "Fit with --model ridge, tcn, aosnet, nhits, kan or informer, on enough history and without MC dropout.")
        )  # fmt: skip
    widths = {member.inputs.teams.shape[1] for member in members if isinstance(member, FittedNetwork)} - {1}
    teams = [
        member.inputs.teams
        for member in members
        if isinstance(member, FittedNetwork) and member.inputs.teams.shape[1] > 1
    ]
    if teams and (len(members) > 1 or (teams[0] < 0).any()):
        raise FarcastError(
            "A network that reads series together is exported alone, and only if its teams are all full."
        )
    weights = fitted.weights if isinstance(fitted, FittedEnsemble) else np.ones((1, fitted.horizon))
    return list(members), weights, max(widths, default=1)


def export(trained: Trained, path: str | os.PathLike[str], levels: list[float]) -> dict[str, list[Any]]:
    """Gives the file's inputs and their shapes."""
    check_destination(path)
    members, weights, channels = _members(trained)
    runtime = require("onnxruntime", "onnx", "Export")
    require("onnx", "onnx", "Export")
    from farcast.deploy import formulas
    from farcast.deploy.graph import Graph
    from farcast.deploy.inputs import Rows

    trained, panel, horizon = replace(trained, selector=None), trained.recent, trained.fitted.horizon
    rows = Rows(Graph(), panel, max(trained.fitted.context, history_needed(horizon, panel.season)), horizon, channels)
    forecast = spread = None
    for member, weight in zip(members, weights, strict=True):
        if isinstance(member, FittedRidge):
            part = formulas.ridge(member, rows)
        else:
            require("onnxscript", "onnx", "Exporting a network")
            from farcast.deploy.networks import network

            part, spread = network(member, rows)
        forecast = part * weight if forecast is None else forecast + part * weight
    assert forecast is not None
    for name, value in formulas.columns(
        trained, rows, forecast, None if isinstance(trained.fitted, FittedEnsemble) else spread, levels
    ).items():
        rows.graph.output(name, value.reshape(-1, *rows.batch[1:], horizon), [*rows.batch, horizon])  # type: ignore[arg-type]
    teams = members[0].inputs.teams if channels > 1 else np.arange(len(panel))
    facts: dict[str, Any] = {
        "series": [panel.name(s) for s in range(len(panel))],
        "known": panel.driver_names,
        "past": panel.spec.past,
        "levels": panel.spec.levels,
    }
    facts |= {"frequency": str(panel.axis)} | ({"teams": teams.tolist()} if channels > 1 else {})
    content = rows.graph.model({name: json.dumps(value) for name, value in facts.items()}).SerializeToString()
    session = runtime.InferenceSession(content, providers=["CPUExecutionProvider"])
    for kind in ("ordinary", "flat", "spiky"):
        _compare(trained, session, _trial(panel, rows.lookback, horizon, kind), teams[:8], levels, kind)
    with replacing(path) as file:
        file.write(content)
    return {given.name: given.shape for given in session.get_inputs()}


def _trial(recent: Panel, lookback: int, horizon: int, kind: str) -> Panel:
    """Full windows that end where training did: its own last values, a constant, or those values with spikes."""
    origins, number, total = recent.latest, len(recent), lookback + horizon
    rows = recent.rows_before(origins, lookback)
    rows = np.c_[rows, rows[:, np.arange(horizon) % lookback]].ravel()
    values = recent.values[rows].reshape(number, total)
    if kind == "flat":
        values = np.repeat(values[:, lookback - 1, None], total, axis=1)
    if kind == "spiky":
        values = values + 8 * recent.standard[1][:, None] * np.isin(np.arange(total), [lookback // 2, lookback - 2])
    known, past = (np.nan_to_num(part[rows]).astype(np.float32).astype(float) for part in (recent.known, recent.past))
    return replace(
        recent, values=values.astype(np.float32).astype(float).ravel(), observed=np.ones(len(rows), bool), known=known, past=past,
        offsets=total * np.arange(number + 1), starts=recent.starts + recent.ends - lookback,
    )  # fmt: skip


def _compare(trained: Trained, session: Any, panel: Panel, series: np.ndarray, levels: list[float], kind: str) -> None:
    from farcast.deploy.inputs import local_axis

    horizon, axis = trained.fitted.horizon, local_axis(trained.recent)
    lookback = int(panel.lengths[0]) - horizon
    if panel.axis.unit == "elapsed":  # the file knows no clock changes
        panel = replace(panel, axis=axis)
    origins = Origins(series.ravel(), np.full(series.size, lookback))
    history, after = panel.rows_before(origins, lookback), panel.rows_after(origins, horizon)
    time = axis.local(panel.starts[series.reshape(len(series), -1)[:, 0]] + lookback - 1) // (
        SECOND if axis.dated else 1
    )
    floats = {
        "history": panel.values[history],
        "known": panel.drivers[np.c_[history, after]],
        "past": panel.past[history],
    }
    feeds = {name: x.reshape(*series.shape, *x.shape[1:]).astype(np.float32) for name, x in floats.items()} | {
        "series": series,
        "time": time,
    }
    found = session.run(None, {given.name: feeds[given.name] for given in session.get_inputs()})
    expected = trained.columns(panel, origins, levels)[0]
    size = np.ptp(np.c_[floats["history"], *expected.values()], axis=1) + trained.recent.deviation[origins.series]
    for output, (name, values) in zip(found, expected.items(), strict=True):
        gap = np.abs(output.reshape(values.shape) - values).max(axis=1)
        if not (gap <= TOLERANCE * size + 1e-6 * np.abs(values).max(axis=1) * (size == 0)).all():
            raise FarcastError(
                f"The export was refused: on {kind} windows its {name} differs from predict by {gap.max():.3g}. "
                "The file works in float32, so if the level dwarfs the changes, subtract it from the data first."
            )
