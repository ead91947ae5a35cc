"""Losses over the targets that were observed."""

import torch
from torch import Tensor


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


def band_loss(error: Tensor, distances: Tensor, scored: Tensor) -> Tensor:
    below, above = distances.unbind(-2)
    return ((pinball(error + below, 0.1) + pinball(error - above, 0.9)) * scored).sum()
