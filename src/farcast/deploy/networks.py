"""A network as part of an exported graph: torch exports the module, and the scaling goes around it."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy

import numpy as np
import torch
from torch import Tensor, nn

from farcast.deploy.graph import OPSET, Value
from farcast.deploy.inputs import Rows
from farcast.models.neural.fitted import FittedNetwork
from farcast.models.neural.windows import Batch


class _Core(nn.Module):
    def __init__(self, fitted: FittedNetwork, names: list[str]) -> None:
        super().__init__()
        self.members = nn.ModuleList(deepcopy(module).cpu() for module in fitted.modules)
        self.names, self.horizon = names, fitted.horizon

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        given = dict(zip(self.names, tensors, strict=True))
        x = given["x"]
        steps = {"ahead": (x.shape[-1] + self.horizon,), "past": (x.shape[-1],), "static": ()}
        parts = (
            given[name] if name in given else x.new_zeros(*x.shape[:2], *shape, 0) for name, shape in steps.items()
        )
        series, tick = given["series"], given.get("tick", given["series"])[:, 0]
        batch = Batch(x, torch.ones_like(x), *parts, series, series >= 0, tick)  # type: ignore[call-arg]
        if len(self.members) > 1:
            means = torch.stack([member(batch)[0] for member in self.members])
            spread = means.std(0)
            return means.mean(0), (spread + spread.mean(-1, keepdim=True)) / 2
        mean, distances = self.members[0](batch)
        return (mean,) if distances is None else (mean, distances.mean(-2))


@contextmanager
def _quiet() -> Iterator[None]:
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logger.setLevel(level)


def network(fitted: FittedNetwork, rows: Rows) -> tuple[Value, Value | None]:
    inputs, graph, channels = fitted.inputs, rows.graph, fitted.inputs.teams.shape[1]
    length, total = inputs.lookback, inputs.lookback + fitted.horizon
    window = rows.history[-length:]
    each = window[:1] * 0.0  # rows x 1, to give a constant the rows' shape
    flat = rows.of_series(inputs.scale[:, None] == 0)
    centre = flat.to("Where", window.reduce("Mean"), rows.of_series(inputs.centre[:, None]))
    scale = flat.to("Where", window.std(), rows.of_series(inputs.scale[:, None]))
    series = (each + rows.of_series(np.arange(len(inputs.keys), dtype=float)[:, None])).to("Cast", to=7)
    given: dict[str, tuple[Value, tuple[int, ...]]] = {
        "x": ((window - centre) / scale.positive_or(1.0), (length,)),
        "series": (series, ()),
    }
    ahead = []
    if inputs.cycles:
        ticks = rows.ticks(np.arange(-length, fitted.horizon))
        angles = graph.op("Concat", *(rows.phase(name, ticks).reshape(0, -1, 1) for name in inputs.cycles), axis=2) * (
            2 * np.pi
        )
        waves = graph.op("Concat", angles.to("Sin"), angles.to("Cos"), axis=2).reshape(0, 1, total, -1)
        ahead.append(waves.to("Tile", [1, rows.channels, 1, 1]).reshape(-1, total, 2 * len(inputs.cycles)))
    ahead += [rows.covariates("known", inputs.known)[-total:]] if len(inputs.known) else []
    if ahead:
        given["ahead"] = graph.op("Concat", *ahead, axis=2), (total, inputs.ahead)
    if len(inputs.past):
        given["past"] = rows.covariates("past", inputs.past)[-length:], (length, len(inputs.past))
    if len(inputs.static):
        given["static"] = each + rows.of_series(inputs.static(rows.panel.static)), (len(inputs.static),)
    if getattr(fitted.config, "period", None):
        given["tick"] = rows.ticks(np.zeros(channels, int)), ()

    examples = tuple(
        torch.zeros(3, channels, *shape, dtype=torch.float32 if shape else torch.int64) for _, shape in given.values()
    )
    with _quiet():
        program = torch.onnx.export(
            _Core(fitted, list(given)).eval(), examples, input_names=list(given), opset_version=OPSET, dynamo=True, verbose=False,
            dynamic_shapes=(({0: torch.export.Dim.DYNAMIC},) * len(given),),
        )  # fmt: skip
    assert program is not None
    outputs = graph.include(
        program.model_proto, {name: value.reshape(-1, channels, *shape) for name, (value, shape) in given.items()}
    )
    mean, *spread = (output.reshape(-1, fitted.horizon) * scale for output in outputs)
    return mean + centre, spread[0] if spread and fitted.config.uncertainty else None
