"""Losses over the targets that were observed."""

import torch
from torch import Tensor

from farcast.distribution.forecast import Probabilities


def pinball(error: Tensor, quantile: float) -> Tensor:
    return torch.maximum(quantile * error, (quantile - 1) * error)


def point_loss(name: str, error: Tensor, scored: Tensor) -> Tensor:
    """The sum over the scored targets. `error` is target minus forecast."""
    error = error * scored
    if name == "frequency":  # the modulus of the error's spectrum, scaled to be comparable with its size
        spectrum = torch.view_as_real(torch.fft.rfft(error, norm="ortho"))
        return (spectrum.square().sum(-1) + 1e-12).sqrt().mean(-1).sum() * error.shape[-1]
    if name == "huber":
        return torch.nn.functional.huber_loss(error, torch.zeros_like(error), reduction="sum", delta=0.5)
    return (error.square() if name == "mse" else error.abs() if name == "mae" else pinball(error, 0.5)).sum()


def quantile_loss(error: Tensor, offsets: Tensor, probabilities: Probabilities, scored: Tensor) -> Tensor:
    """`offsets` are from the point forecast. The median's is 0, and is left to the point loss."""
    others = [(place, probability) for place, probability in enumerate(probabilities) if probability != 0.5]
    sides = offsets.unbind(-2)
    total = torch.stack([(pinball(error - sides[place], probability) * scored).sum() for place, probability in others])
    return 2 * total.mean()
