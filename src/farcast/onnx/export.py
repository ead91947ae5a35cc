"""One ONNX file with scaling and intervals inside. It is loaded and compared with `predict` before it is written."""

import json
import os
from dataclasses import replace
from functools import reduce
from operator import add
from typing import TYPE_CHECKING, Any

import numpy as np

from farcast.data.panel import Panel
from farcast.distribution.columns import OutputColumns
from farcast.distribution.scale import history_needed
from farcast.errors import FarcastError, require, some
from farcast.io.destinations import check_destination, replacing
from farcast.models.base import FittedModel
from farcast.models.ensemble import FittedEnsemble
from farcast.models.neural.fitted import FittedNetwork
from farcast.models.ridge.model import FittedRidge
from farcast.pipeline import Pipeline
from farcast.runtime import stage

if TYPE_CHECKING:
    from farcast.onnx.inputs import Rows


@stage("exporting")
def export(pipeline: Pipeline, path: str | os.PathLike[str], asked: OutputColumns) -> dict[str, list[Any]]:
    """Gives the file's inputs and their shapes."""
    check_destination(path)
    members, weights = _members(pipeline)
    groups = _groups(members)
    runtime = require("onnxruntime", "onnx", "Export")
    require("onnx", "onnx", "Export")
    from farcast.onnx.comparison import compare
    from farcast.onnx.graph import Graph
    from farcast.onnx.inputs import Rows

    panel, horizon = pipeline.training_series, pipeline.model.horizon
    pipeline = replace(pipeline, selector=None, history=panel)
    lookback = max(pipeline.model.context, history_needed(horizon, panel.season))
    rows = Rows(Graph(), panel, lookback, horizon, 1 if groups is None else groups.shape[1])
    _build(pipeline, members, weights, rows, asked)
    content = rows.graph.model(_metadata(panel, groups)).SerializeToString()
    session = runtime.InferenceSession(content, providers=["CPUExecutionProvider"])
    series = np.arange(len(panel)) if groups is None else groups
    compare(pipeline, session, lookback, series[:8], asked)
    with replacing(path) as file:
        file.write(content)
    return {given.name: given.shape for given in session.get_inputs()}


def _exportable(fitted: FittedModel) -> bool:
    if isinstance(fitted, FittedNetwork):
        return fitted.config.uncertainty != "dropout"
    return isinstance(fitted, FittedRidge)


def _members(pipeline: Pipeline) -> tuple[list[Any], np.ndarray]:
    """The models to export, and their weights by step."""
    if pipeline.totals:
        raise FarcastError("A model with totals cannot be exported. Fit it without --by.")
    if pipeline.options.clip_outliers:
        raise FarcastError("A model that clips outliers cannot be exported. Fit it without --clip-outliers.")
    fitted = pipeline.model
    if isinstance(fitted, FittedEnsemble):
        members, names, weights = list(fitted.members), fitted.names, fitted.weights
    else:
        members, names, weights = [fitted], (pipeline.options.model.name,), np.ones((1, fitted.horizon))
    able = [name for name, member in zip(names, members, strict=True) if _exportable(member)]
    if len(able) < len(members):
        models = "ridge, tcn, aosnet, nhits, kan or informer"
        remedy = f"Fit with --model {models}, on enough history and without MC dropout."
        if able:
            remedy = f"Of this ensemble's members, {some(able)} can: fit with --model {' --model '.join(able)}."
        raise FarcastError(f"{some(name for name in names if name not in able)} cannot be exported as fitted. {remedy}")
    return members, weights


def _groups(members: list[Any]) -> np.ndarray | None:
    """Channel groups x channels, for a network that reads series together."""
    of_networks = (member.inputs.channel_groups for member in members if isinstance(member, FittedNetwork))
    groups = next((groups for groups in of_networks if groups.shape[1] > 1), None)
    if groups is not None and (len(members) > 1 or (groups < 0).any()):
        raise FarcastError(
            "A network that reads series together is exported alone, and only if its channel groups are all full."
        )
    return groups


def _build(pipeline: Pipeline, members: list[Any], weights: np.ndarray, rows: "Rows", asked: OutputColumns) -> None:
    """Add the members, their weighted sum and the output columns to the graph."""
    from farcast.onnx import formulas

    points, shaped = [], []
    for member, weight in zip(members, weights, strict=True):
        if isinstance(member, FittedRidge):
            point = formulas.ridge(member, rows)
        else:
            require("onnxscript", "onnx", "Exporting a network")
            from farcast.onnx.networks import network

            point, offsets = network(member, rows)
            if offsets:
                shaped.append(formulas.Quantiles(member.config.probabilities, offsets, weight))
        points.append(point * weight)
    for name, value in formulas.columns(pipeline, rows, reduce(add, points), shaped, asked).items():
        rows.output(name, value)


def _metadata(panel: Panel, groups: np.ndarray | None) -> dict[str, str]:
    facts = {
        "series": [panel.name(series) for series in range(len(panel))],
        "known": panel.known_covariate_names,
        "past": panel.spec.past,
        "levels": panel.spec.levels,
        "frequency": str(panel.axis),
    }
    if groups is not None:
        facts["teams"] = groups.tolist()
    return {name: json.dumps(value) for name, value in facts.items()}
