"""A network as part of an exported graph: torch exports the module, and the scaling goes around it."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from farcast.errors import MachineError
from farcast.models.neural.fitted import FittedNetwork
from farcast.models.neural.inference import sampled_offsets
from farcast.models.neural.settings import torch_defaults
from farcast.models.neural.windows import Batch
from farcast.onnx.graph import OPSET, Value
from farcast.onnx.inputs import Rows

LEAST_TORCH = "2.7"  # earlier ones cannot export these networks for any number of rows
Given = dict[str, tuple[Value, tuple[int, ...]]]  # by name: the rows, and the shape of one


class _Core(nn.Module):
    def __init__(self, fitted: FittedNetwork, names: list[str]) -> None:
        super().__init__()
        self.members = nn.ModuleList(deepcopy(module).cpu() for module in fitted.predictor.modules)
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
            return means.mean(0), *sampled_offsets(means)
        mean, offsets = self.members[0](batch)
        return (mean,) if offsets is None else (mean, *offsets.unbind(-2))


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


def network(fitted: FittedNetwork, rows: Rows) -> tuple[Value, list[Value]]:
    """The forecast, and how far above it each of the network's quantiles lies, if it has any."""
    if torch.__version__ < LEAST_TORCH:  # torch compares these as versions
        raise MachineError(
            f"Exporting a network needs torch {LEAST_TORCH} or later, and this is {torch.__version__}. "
            f'Run: pip install "torch>={LEAST_TORCH}"'
        )
    inputs, channels = fitted.inputs, fitted.inputs.channel_groups.shape[1]
    window = rows.history[-inputs.lookback :]
    flat = rows.of_series(fitted.series["scale"][:, None] == 0)
    centre = flat.to("Where", window.reduce("Mean"), rows.of_series(fitted.series["centre"][:, None]))
    scale = flat.to("Where", window.std(), rows.of_series(fitted.series["scale"][:, None]))
    given = _given(fitted, rows, (window - centre) / scale.positive_or(1.0), window[:1] * 0.0)
    batched = {name: value.reshape(-1, channels, *shape) for name, (value, shape) in given.items()}
    outputs = rows.graph.include(_traced(fitted, given, channels), batched)
    mean, *offsets = (output.reshape(-1, fitted.horizon) * scale for output in outputs)
    return mean + centre, offsets


def _given(fitted: FittedNetwork, rows: Rows, x: Value, zeros: Value) -> Given:
    """The parts of a `Batch` that this network reads. `zeros` is rows x 1, to give a constant the rows' shape."""
    inputs, length = fitted.inputs, fitted.inputs.lookback
    total = length + fitted.horizon
    series = zeros + rows.of_series(np.arange(len(fitted.series), dtype=float)[:, None])
    given: Given = {"x": (x, (length,)), "series": (series.to("Cast", to=onnx.TensorProto.INT64), ())}
    ahead = []
    if inputs.cycles:
        ticks = rows.ticks(np.arange(-length, fitted.horizon))
        phases = (rows.phase(name, ticks).reshape(0, -1, 1) for name in inputs.cycles)
        angles = rows.graph.op("Concat", *phases, axis=2) * (2 * np.pi)
        waves = rows.graph.op("Concat", angles.to("Sin"), angles.to("Cos"), axis=2).reshape(0, 1, total, -1)
        ahead.append(waves.to("Tile", [1, rows.channels, 1, 1]).reshape(-1, total, 2 * len(inputs.cycles)))
    if len(inputs.known):
        ahead.append(rows.covariates("known", inputs.known)[-total:])
    if ahead:
        given["ahead"] = rows.graph.op("Concat", *ahead, axis=2), (total, inputs.ahead)
    if len(inputs.past):
        given["past"] = rows.covariates("past", inputs.past)[-length:], (length, len(inputs.past))
    if len(inputs.static):
        given["static"] = zeros + rows.of_series(inputs.static(rows.panel.static)), (len(inputs.static),)
    if getattr(fitted.config, "period", None):
        given["tick"] = rows.ticks(np.zeros(inputs.channel_groups.shape[1], int)), ()
    return given


@torch_defaults()
def _traced(fitted: FittedNetwork, given: Given, channels: int) -> onnx.ModelProto:
    names, shapes = list(given), [shape for _, shape in given.values()]
    examples = tuple(torch.zeros(3, channels, *shape, dtype=torch.float if shape else torch.long) for shape in shapes)
    with _quiet():
        program = torch.onnx.export(
            _Core(fitted, names).eval(),
            examples,
            input_names=names,
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
            dynamic_shapes=(({0: torch.export.Dim.DYNAMIC},) * len(given),),
        )
    assert program is not None
    return program.model_proto
