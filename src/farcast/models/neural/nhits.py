"""NHITS: each block pools the window at its own rate, explains part of it, and adds a forecast from few knots."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from farcast.models.neural.configs import NHITS
from farcast.models.neural.inputs import Inputs
from farcast.models.neural.windows import Batch
from farcast.models.neural.wrapper import Dropout

RATES = ((8, 12), (4, 4), (1, 1))  # steps pooled, and steps between knots, from coarse to fine


class Block(nn.Module):
    def __init__(self, config: NHITS, inputs: Inputs, pool: int, spacing: int) -> None:
        super().__init__()
        self.pool = min(pool, max(inputs.lookback // 8, 1))
        sizes = [-(-inputs.lookback // self.pool)] + [config.width] * (config.depth or 2)
        knots = -(-inputs.horizon // spacing)
        self.mlp = nn.Sequential()
        for inward, outward in zip(sizes, sizes[1:], strict=False):
            self.mlp.extend([nn.Linear(inward, outward), nn.ReLU(), Dropout(config.dropout)])
        self.backcast, self.knots = nn.Linear(config.width, inputs.lookback), nn.Linear(config.width, knots)
        self.between: Tensor
        lines = F.interpolate(torch.eye(knots)[None], inputs.horizon, mode="linear", align_corners=True)[0]
        self.register_buffer("between", lines, persistent=False)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.mlp(F.max_pool1d(x.flip(-1), self.pool, ceil_mode=True) if self.pool > 1 else x)
        return self.backcast(hidden), self.knots(hidden) @ self.between


class Net(nn.Module):
    def __init__(self, config: NHITS, inputs: Inputs) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(Block(config, inputs, *rates) for rates in RATES)

    def forward(self, batch: Batch) -> Tensor:
        rest, forecast = batch.x, batch.x.new_zeros(())
        for block in self.blocks:
            backcast, part = block(rest * batch.seen)
            rest, forecast = rest - backcast, forecast + part
        return forecast
