"""SOAP (Vyas et al., arXiv 2409.11321): Adam, in the eigenvectors of each weight matrix's gradients.

The network's inputs are strongly correlated, which slows plain Adam down several times.
"""

from collections.abc import Iterable

import torch

MOMENTUM, SQUARES, COVARIANCE = 0.95, 0.99, 0.99  # the decay of each running mean
REFRESH = 20  # steps between updates of the eigenvectors


class Soap(torch.optim.Optimizer):
    def __init__(self, weights: Iterable[torch.Tensor], rate: float, decay: float) -> None:
        super().__init__(weights, {"lr": rate, "decay": decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                weight.mul_(1 - group["lr"] * group["decay"])
                weight.sub_(self._direction(weight.grad, self.state[weight]), alpha=group["lr"])

    def _direction(self, gradient: torch.Tensor, state: dict) -> torch.Tensor:
        if not state:
            state |= {"steps": 0, "momentum": torch.zeros_like(gradient), "squares": torch.zeros_like(gradient)}
        state["steps"] += 1
        momentum = state["momentum"].lerp_(gradient, 1 - MOMENTUM)
        if rotated := gradient.ndim == 2:
            left, right = _eigenvectors(gradient, state)
            gradient, momentum = left.T @ gradient @ right, left.T @ momentum @ right
        squares = state["squares"].lerp_(gradient**2, 1 - SQUARES) / (1 - SQUARES ** state["steps"])
        direction = momentum / (1 - MOMENTUM ** state["steps"]) / (squares.sqrt() + 1e-8)
        return left @ direction @ right.T if rotated else direction


def _eigenvectors(gradient: torch.Tensor, state: dict) -> list[torch.Tensor]:
    """Of the gradients' covariance over rows, and over columns. After the first, one power iteration updates them."""
    for axis, side in enumerate((gradient, gradient.T)):
        covariance, vectors = f"covariance {axis}", f"vectors {axis}"
        if covariance not in state:
            state[covariance] = side @ side.T
            state[vectors] = torch.linalg.eigh(state[covariance].double())[1].flip(1).float()
        state[covariance].addmm_(side, side.T, beta=COVARIANCE, alpha=1 - COVARIANCE)
        if state["steps"] % REFRESH == 0:
            image = state[covariance] @ state[vectors]
            order = (state[vectors] * image).sum(0).argsort(descending=True, stable=True)
            state["squares"] = state["squares"].index_select(axis, order)
            state[vectors] = torch.linalg.qr(image[:, order])[0]
    return [state["vectors 0"], state["vectors 1"]]
