"""One ONNX file with scaling and intervals inside. It is loaded and compared with `predict` before it is written."""

import json
import os
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from farcast.data.panel import Panel
from farcast.distribution.scale import history_needed
from farcast.errors import FarcastError, require, some
from farcast.io.destinations import check_destination, replacing
from farcast.models.base import FittedModel
from farcast.models.ensemble import FittedEnsemble
from farcast.models.neural.fitted import FittedNetwork
from farcast.models.ridge.model import FittedRidge
from farcast.pipeline import Trained

if TYPE_CHECKING:
    from farcast.onnx.inputs import Rows


def export(trained: Trained, path: str | os.PathLike[str], levels: list[float]) -> dict[str, list[Any]]:
    """Gives the file's inputs and their shapes."""
    check_destination(path)
    members, weights = _members(trained)
    teams = _teams(members)
    runtime = require("onnxruntime", "onnx", "Export")
    require("onnx", "onnx", "Export")
    from farcast.onnx.comparison import compare
    from farcast.onnx.graph import Graph
    from farcast.onnx.inputs import Rows

    panel, horizon = trained.training_series, trained.fitted.horizon
    trained = replace(trained, selector=None, recent=panel)
    lookback = max(trained.fitted.context, history_needed(horizon, panel.season))
    rows = Rows(Graph(), panel, lookback, horizon, 1 if teams is None else teams.shape[1])
    _build(trained, members, weights, rows, levels)
    content = rows.graph.model(_metadata(panel, teams)).SerializeToString()
    session = runtime.InferenceSession(content, providers=["CPUExecutionProvider"])
    series = np.arange(len(panel)) if teams is None else teams
    compare(trained, session, lookback, series[:8], levels)
    with replacing(path) as file:
        file.write(content)
    return {given.name: given.shape for given in session.get_inputs()}


def _exportable(fitted: FittedModel) -> bool:
    if isinstance(fitted, FittedNetwork):
        return fitted.config.uncertainty != "dropout"
    return isinstance(fitted, FittedRidge)


def _members(trained: Trained) -> tuple[list[Any], np.ndarray]:
    """The models to export, and their weights by step."""
    if trained.options.clip_outliers:
        raise FarcastError("A model that clips outliers cannot be exported. Fit it without --clip-outliers.")
    fitted = trained.fitted
    if isinstance(fitted, FittedEnsemble):
        members, names, weights = list(fitted.members), fitted.names, fitted.weights
    else:
        members, names, weights = [fitted], (trained.options.model.name,), np.ones((1, fitted.horizon))
    able = [name for name, member in zip(names, members, strict=True) if _exportable(member)]
    if len(able) < len(members):
        models = "ridge, tcn, aosnet, nhits, kan or informer"
        remedy = f"Fit with --model {models}, on enough history and without MC dropout."
        if able:
            remedy = f"Of this ensemble's members, {some(able)} can: fit with --model {' --model '.join(able)}."
        raise FarcastError(f"{some(name for name in names if name not in able)} cannot be exported as fitted. {remedy}")
    return members, weights


def _teams(members: list[Any]) -> np.ndarray | None:
    """Teams x channels, for a network that reads series together."""
    of_networks = (member.inputs.teams for member in members if isinstance(member, FittedNetwork))
    teams = next((teams for teams in of_networks if teams.shape[1] > 1), None)
    if teams is not None and (len(members) > 1 or (teams < 0).any()):
        raise FarcastError(
            "A network that reads series together is exported alone, and only if its teams are all full."
        )
    return teams


def _build(trained: Trained, members: list[Any], weights: np.ndarray, rows: "Rows", levels: list[float]) -> None:
    """Add the members, their weighted sum and the output columns to the graph."""
    from farcast.onnx import formulas

    forecast = spread = None
    for member, weight in zip(members, weights, strict=True):
        if isinstance(member, FittedRidge):
            part = formulas.ridge(member, rows)
        else:
            require("onnxscript", "onnx", "Exporting a network")
            from farcast.onnx.networks import network

            part, spread = network(member, rows)
        forecast = part * weight if forecast is None else forecast + part * weight
    assert forecast is not None
    spread = None if isinstance(trained.fitted, FittedEnsemble) else spread
    for name, value in formulas.columns(trained, rows, forecast, spread, levels).items():
        rows.output(name, value)


def _metadata(panel: Panel, teams: np.ndarray | None) -> dict[str, str]:
    facts = {
        "series": [panel.name(series) for series in range(len(panel))],
        "known": panel.known_covariate_names,
        "past": panel.spec.past,
        "levels": panel.spec.levels,
        "frequency": str(panel.axis),
    }
    if teams is not None:
        facts["teams"] = teams.tolist()
    return {name: json.dumps(value) for name, value in facts.items()}
