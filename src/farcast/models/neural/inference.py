"""Forecasts from fitted weights: deterministic, and the same whatever else is in the batch."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from farcast.data.panel import Origins, Panel
from farcast.data.series_table import SeriesTable
from farcast.distribution.forecast import Forecast
from farcast.models.neural.hyperparameters import Hyperparameters
from farcast.models.neural.inputs import Inputs
from farcast.models.neural.settings import device, exact, torch_defaults
from farcast.models.neural.windows import Batch, Windows
from farcast.models.neural.wrapper import Wrapper
from farcast.runtime import batches

_sampling = threading.Lock()  # MC dropout sets a generator on the shared module


def sampled_offsets(samples: Tensor) -> tuple[Tensor, ...]:
    """From seeds or dropout. A few samples give a noisy deviation at any one step, so it is blended with its mean.
    Calibration sets the width, so only its pattern counts."""
    deviation = samples.std(0)
    deviation = (deviation + deviation.mean(-1, keepdim=True)) / 2
    return -deviation, torch.zeros_like(deviation), deviation


class Predictor:
    """Fitted weights, restored as torch modules: one for each seed."""

    @torch_defaults()
    def __init__(
        self,
        config: Hyperparameters,
        inputs: Inputs,
        series: SeriesTable,
        weights: Sequence[dict[str, np.ndarray]],
        seed: int,
    ) -> None:
        self.config, self.inputs, self.series, self.seed, self.device = config, inputs, series, seed, device()
        self.modules = [Wrapper.seeded(config, inputs, 0) for _ in weights]
        for module, arrays in zip(self.modules, weights, strict=True):
            module.load_state_dict({name: torch.tensor(array) for name, array in arrays.items()})
            module.to(self.device).eval().requires_grad_(False)

    def forecast(self, panel: Panel, origins: Origins) -> Forecast:
        has_quantiles = self.config.uncertainty or self.config.has_quantile_head
        shape = 1 + (len(self.config.probabilities) if has_quantiles else 0), self.inputs.horizon
        (point, *offsets), centre, scale = self._per_origin(panel, origins, self._outputs, shape)
        point = point * scale + centre
        if not offsets:
            return Forecast(point)
        return Forecast(point, self.config.probabilities, point + np.array(offsets) * scale)

    def _outputs(self, batch: Batch) -> list[Tensor]:
        """The point forecast; and then how far above it each quantile lies."""
        module = self.modules[0]
        if self.config.uncertainty == "seeds":
            members = torch.stack([one(batch)[0] for one in self.modules])
            return [members.mean(0), *sampled_offsets(members)]
        if self.config.uncertainty == "dropout":
            with _sampling:
                module.draw_from(torch.Generator().manual_seed(self.seed), shared=True)
                passes = torch.stack([module(batch)[0] for _ in range(self.config.samples)])
                module.draw_from(None)
                return [module(batch)[0], *sampled_offsets(passes)]
        point, offsets = module(batch)
        return [point] if offsets is None else [point, *offsets.unbind(-2)]

    def gate(self, panel: Panel, origins: Origins, lookback: int) -> np.ndarray:
        module: Any = self.modules[0]
        gates = self._per_origin(
            panel, origins, lambda batch: [module.net.align(module.normalised(batch)[0])[1]], (1, lookback)
        )
        return gates[0][0]

    @torch_defaults()
    def _per_origin(
        self, panel: Panel, origins: Origins, read: Callable[[Batch], list[Tensor]], shape: tuple[int, int]
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Run each channel group once at each time. Gives what `read` found for each origin, its centre and its scale."""
        windows = Windows(panel, self.inputs, self.series, self.device)
        when = np.c_[windows.group[origins.series], panel.starts[origins.series] + origins.position]
        _, example, window = np.unique(when, axis=0, return_index=True, return_inverse=True)
        order, window = np.argsort(window.ravel(), kind="stable"), window.ravel()
        found = np.zeros((shape[0], len(origins), shape[1]))
        centre, scale = np.zeros(len(origins)), np.zeros(len(origins))
        with torch.no_grad(), exact():
            for part in batches(len(example), max(self.config.batch_size, 256) // windows.groups.shape[1]):
                batch, centres, scales = windows.gather(origins[example[part]])
                mine = order[slice(*np.searchsorted(window[order], (part.start, part.stop)))]
                cell = window[mine] - part.start, windows.channel[origins.series[mine]]
                for place, tensor in enumerate(read(batch)):
                    found[place, mine] = tensor.cpu().numpy()[cell]
                centre[mine], scale[mine] = centres[cell], scales[cell]
        return found, centre[:, None], scale[:, None]
