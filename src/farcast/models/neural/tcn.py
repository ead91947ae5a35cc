"""A temporal convolutional network."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from farcast.models.neural.configs import TCN
from farcast.models.neural.inputs import Inputs
from farcast.models.neural.windows import Batch
from farcast.models.neural.wrapper import Dropout


def receptive_field(kernel: int, depth: int, patch: int = 1) -> int:
    """The steps that the last position can see."""
    return int(patch * (1 + 2 * (kernel - 1) * (2**depth - 1)))


class Block(nn.Module):
    """Two causal convolutions and a residual, over windows x positions x width."""

    def __init__(self, width: int, kernel: int, dilation: int, dropout: float) -> None:
        super().__init__()
        self.kernel, self.dilation = kernel, dilation
        self.layers = nn.ModuleList(nn.Linear(kernel * width, width) for _ in range(2))
        self.dropout = Dropout(dropout)

    def convolve(self, layer: nn.Module, x: Tensor) -> Tensor:
        # As one matrix product, which at these widths is several times as fast on a CPU as Conv1d.
        padded = F.pad(x, (0, 0, (self.kernel - 1) * self.dilation, 0))
        return layer(torch.cat([padded[:, tap * self.dilation :][:, : x.shape[1]] for tap in range(self.kernel)], -1))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.dropout(self.convolve(self.layers[1], F.gelu(self.convolve(self.layers[0], x))))


class Net(nn.Module):
    def __init__(self, config: TCN, inputs: Inputs) -> None:
        super().__init__()
        width, self.patch = config.width, config.patch or -(-inputs.horizon // 16)
        span = 2 * inputs.horizon
        self.depth = config.depth or next(
            (d for d in range(1, 20) if receptive_field(config.kernel, d, self.patch) >= span), 1
        )
        self.embed = nn.Linear(self.patch * (2 + inputs.ahead + len(inputs.past)), width)
        self.static = nn.Linear(len(inputs.static) + 1, width, bias=False)
        self.blocks = nn.Sequential(
            *(Block(width, config.kernel, 2**level, config.dropout) for level in range(self.depth))
        )
        self.correction = nn.Linear(width, self.patch)
        self.head = nn.Linear(inputs.lookback, inputs.horizon)
        # What is known about each future step meets the network's state at the origin.
        self.state, self.ahead = nn.Linear(width, 16), nn.Linear(inputs.ahead + 1, 16, bias=False)
        self.future = nn.Linear(16 + inputs.ahead, 1)

    def encode(self, batch: Batch) -> Tensor:
        """Windows x positions x width. A position depends on its own steps and earlier ones only."""
        length = batch.x.shape[-1]
        columns = [batch.x[..., None], 1 - batch.seen[..., None], batch.ahead[:, :, :length], batch.past]
        steps = torch.cat(columns, -1)[:, 0]
        patches = F.pad(steps, (0, 0, -length % self.patch, 0)).unflatten(1, (-1, self.patch)).flatten(2)
        return self.blocks(self.embed(patches) + self.static(F.pad(batch.static, (0, 1))))

    def forward(self, batch: Batch) -> Tensor:
        length, hidden = batch.x.shape[-1], self.encode(batch)
        forecast = self.head(batch.x + self.correction(hidden).flatten(1)[:, None, -length:])
        ahead = batch.ahead[:, :, length:]
        mixed = F.gelu(self.ahead(F.pad(ahead, (0, 1))) + self.state(hidden[:, None, -1:]))
        return forecast + self.future(torch.cat([mixed, ahead], -1))[..., 0]
