"""Forecasts from trained weights: deterministic, and the same whatever else is in the batch."""

import threading
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from farcast.data.panel import Origins, Panel
from farcast.distribution.forecast import BAND, Forecast
from farcast.models.neural.fitted import FittedNetwork
from farcast.models.neural.settings import device, exact, torch_defaults
from farcast.models.neural.windows import Batch, Windows
from farcast.models.neural.wrapper import Wrapper
from farcast.runtime import batches

_sampling = threading.Lock()  # MC dropout sets a generator on the shared module


@torch_defaults()
def restore(fitted: FittedNetwork) -> list[Wrapper]:
    modules = []
    for weights in fitted.weights:
        module = Wrapper.seeded(fitted.config, fitted.inputs, 0)
        module.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
        modules.append(module.to(device()).eval().requires_grad_(False))
    return modules


@torch_defaults()
def per_origin(
    fitted: FittedNetwork, panel: Panel, origins: Origins, read: Callable[[Batch], list[Tensor]], width: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Run each group once at each time. Gives what `read` found for each origin's own channel, its centre and scale."""
    windows = Windows(panel, fitted.inputs, fitted.series, next(fitted.modules[0].parameters()).device)
    when = np.c_[windows.group[origins.series], panel.starts[origins.series] + origins.position]
    _, example, window = np.unique(when, axis=0, return_index=True, return_inverse=True)
    order, window = np.argsort(window.ravel(), kind="stable"), window.ravel()
    found, centre, scale = np.zeros((3, len(origins), width)), np.zeros(len(origins)), np.zeros(len(origins))
    with torch.no_grad(), exact():
        for part in batches(len(example), max(fitted.config.batch_size, 256) // windows.groups.shape[1]):
            batch, centres, scales = windows.gather(origins[example[part]])
            mine = order[slice(*np.searchsorted(window[order], (part.start, part.stop)))]
            cell = window[mine] - part.start, windows.channel[origins.series[mine]]
            for place, tensor in enumerate(read(batch)):
                found[place, mine] = tensor.cpu().numpy()[cell]
            centre[mine], scale[mine] = centres[cell], scales[cell]
    return found, centre[:, None], scale[:, None]


def forecast(fitted: FittedNetwork, modules: list[Wrapper], panel: Panel, origins: Origins) -> Forecast:
    config = fitted.config

    def read(batch: Batch) -> list[Tensor]:
        if config.uncertainty == "seeds":
            members = torch.stack([module(batch)[0] for module in modules])
            return [members.mean(0), members.std(0)]
        if config.uncertainty == "dropout":
            with _sampling:
                modules[0].draw_from(torch.Generator().manual_seed(fitted.seed), shared=True)
                passes = torch.stack([modules[0](batch)[0] for _ in range(config.samples)])
                modules[0].draw_from(None)
                return [modules[0](batch)[0], passes.std(0)]
        mean, distances = modules[0](batch)
        return [mean] if distances is None else [mean, *distances.unbind(-2)]

    (point, *spread), centre, scale = per_origin(fitted, panel, origins, read, fitted.horizon)
    point = point * scale + centre
    if config.uncertainty in ("seeds", "dropout"):
        # A few samples give a noisy deviation at any one step. Calibration sets the width, so only its pattern counts.
        below = above = (spread[0] + spread[0].mean(axis=1, keepdims=True)) / 2
    elif config.has_quantile_head:
        below, above = spread
    else:
        return Forecast(point)
    return Forecast(point, BAND, np.array([point - below * scale, point, point + above * scale]))
