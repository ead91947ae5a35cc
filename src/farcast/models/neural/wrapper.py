"""What surrounds every network: window normalisation, the blend with ridge, the quantile head and dropout."""

import importlib
import threading
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from farcast.models.neural.hyperparameters import Hyperparameters
from farcast.models.neural.inputs import Inputs
from farcast.models.neural.windows import Batch

_building = threading.Lock()


class Dropout(nn.Module):
    """Draws from its own generator. With `shared`, every window gets one mask, so the batch cannot matter."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate, self.shared = rate, False
        self.generator: torch.Generator | None = None

    def forward(self, x: Tensor) -> Tensor:
        if self.generator is None or not self.rate or not (self.training or self.shared):
            return x
        shape = x.shape[1:] if self.shared else x.shape
        noise = torch.rand(shape, generator=self.generator, device=self.generator.device)
        return x * (noise >= self.rate).to(x) / (1 - self.rate)


def of_series(table: Tensor, series: Tensor) -> Tensor:
    """Each series' row of a learned table. A new series gets the mean row."""
    return nn.functional.embedding(series % (len(table) + 1), torch.cat([table, table.mean(0, keepdim=True)]))


class Wrapper(nn.Module):
    def __init__(self, config: Hyperparameters, inputs: Inputs) -> None:
        super().__init__()
        self.config = config
        self.net = importlib.import_module(f"farcast.models.neural.{config.name}").Net(config, inputs)
        self.band = None
        if config.has_quantile_head:
            self.band = nn.Sequential(
                nn.Linear(2 * inputs.lookback + 1, 32),
                nn.GELU(),
                nn.Linear(32, (len(config.probabilities) - 1) * inputs.horizon),
            )

        self.share: Tensor
        self.linear: Tensor
        if config.blends_with_ridge:
            self.register_buffer("share", torch.ones(inputs.horizon))
            self.register_buffer("linear", torch.zeros(inputs.horizon, inputs.lookback))

    def set_blend(self, share: np.ndarray | float = 1.0, linear: np.ndarray | float = 0.0) -> None:
        """The network's share at each step, and the weights on the window that make up the rest. By default, no blend."""
        self.share.copy_(torch.as_tensor(share))
        self.linear.copy_(torch.as_tensor(linear))

    @staticmethod
    def seeded(config: Hyperparameters, inputs: Inputs, seed: int) -> "Wrapper":
        """Layers draw their first weights from torch's global generator, which is put back as it was."""
        with _building, torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            return Wrapper(config, inputs)

    def parameter_groups(self) -> list[dict[str, Any]]:
        """For the optimiser, each with its `multiple` of the learning rate."""
        own = self.net.learning_rates() if hasattr(self.net, "learning_rates") else {}
        groups = [{"params": [one], "multiple": multiple, "weight_decay": 0} for one, multiple in own.items()]
        return [{"params": [one for one in self.parameters() if one not in own], "multiple": 1}, *groups]

    def draw_from(self, generator: torch.Generator | None, shared: bool = False) -> None:
        for module in self.modules():
            if isinstance(module, Dropout):
                module.generator, module.shared = generator, shared

    def normalised(self, batch: Batch) -> tuple[Batch, Tensor, Tensor]:
        mean = batch.x.mean(-1, keepdim=True)
        deviation = ((batch.x - mean).square().mean(-1, keepdim=True) + 1e-3).sqrt()
        if not self.config.window_norm:
            mean, deviation = torch.zeros_like(mean), torch.ones_like(deviation)
        target = None if batch.target is None or not self.training else (batch.target - mean) / deviation
        return replace(batch, x=(batch.x - mean) / deviation, target=target), mean, deviation

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor | None]:
        """The forecast; and with a quantile head, how far above it each quantile lies, as x quantiles x horizon."""
        window, (batch, mean, deviation) = batch.x, self.normalised(batch)
        forecast = self.net(batch).float() * deviation + mean
        if self.config.blends_with_ridge and not self.training:
            forecast = self.share * forecast + window @ self.linear.T
        if self.band is None:
            return forecast, None
        change = (batch.x - torch.cat([batch.x[..., :1], batch.x[..., :-1]], -1)).abs()
        gaps = nn.functional.softplus(self.band(torch.cat([batch.x, change, deviation.log()], -1)).float()) * deviation
        # Each lies a positive gap beyond the last, so none cross.
        below, above = gaps.unflatten(-1, (2, -1, forecast.shape[-1])).cumsum(-2).unbind(-3)
        return forecast, torch.cat([-below.flip(-2), torch.zeros_like(below[..., :1, :]), above], -2)
