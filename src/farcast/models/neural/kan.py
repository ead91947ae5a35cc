"""A Kolmogorov-Arnold network: every edge is a learned cubic B-spline plus a SiLU term."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from farcast.models.neural.configs import KAN
from farcast.models.neural.inputs import Inputs
from farcast.models.neural.windows import Batch
from farcast.models.neural.wrapper import Dropout

RANGE = 3.0  # the splines' grid runs from minus this to this


def bsplines(x: Tensor, grid: int) -> Tensor:
    """The grid + 3 cubic B-splines of a uniform grid, on a new last axis. All are shifts of one curve."""
    distance = ((x[..., None] + RANGE) * (grid / (2 * RANGE)) - torch.arange(-1, grid + 2, device=x.device)).abs()
    return (F.relu(2 - distance) ** 3 - 4 * F.relu(1 - distance) ** 3) / 6


class Layer(nn.Module):
    def __init__(self, inward: int, outward: int, grid: int) -> None:
        super().__init__()
        self.grid, self.base = grid, nn.Linear(inward, outward)
        self.coefficients = nn.Parameter(torch.randn(outward, inward * (grid + 3)) * 0.1 / inward**0.5)

    def forward(self, x: Tensor) -> Tensor:
        return self.base(F.silu(x)) + F.linear(bsplines(x, self.grid).flatten(-2), self.coefficients)


class Net(nn.Module):
    def __init__(self, config: KAN, inputs: Inputs) -> None:
        super().__init__()
        sizes = [inputs.lookback, *[config.width] * ((config.depth or 2) - 1), inputs.horizon]
        self.layers = nn.ModuleList(
            Layer(inward, outward, config.grid) for inward, outward in zip(sizes, sizes[1:], strict=False)
        )
        self.dropout = Dropout(config.dropout)

    def forward(self, batch: Batch) -> Tensor:
        x = batch.x
        for layer in self.layers:
            x = layer(self.dropout(x))
        return x
