"""A trained network's forecast, blended step by step with a ridge regression on its window.

Gradient descent leaves noise of one size in the weights of every step. Far ahead it is lost in the error, but a sensor's
next value is known almost exactly, and there the noise is most of it. On a short history a network also overfits.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import torch

from farcast.data.panel import Origins
from farcast.models.neural.windows import Windows
from farcast.models.neural.wrapper import Wrapper
from farcast.runtime import batches, single_blas

LOOKBACKS = (8, 48, 256, 1024)
PENALTIES = (10, 1, 0.1, 1e-2, 1e-3, 1e-5)  # for each window
SHARES = np.linspace(0, 1, 5)  # of the network
# Validation is short, so each choice has a cost, as a share of the error: for each step along LOOKBACKS and PENALTIES,
# and for leaving an even blend altogether.
STEP_COST, UNEVEN_COST = 0.002, 0.02
CARRIED = 0.3  # what a range's evidence counts for in the next. The last ones may have none of their own.


def _windows(windows: Windows, origins: Origins, limits: np.ndarray, module: Wrapper | None = None) -> list[np.ndarray]:
    """The regressors: the last value, then the earlier ones less it, latest first. Then the targets, less it too; which
    of them count; and the `module`'s errors."""
    parts = []
    for part in batches(len(origins), 256):
        batch = windows.gather(origins[part], limits)[0]
        assert batch.target is not None and batch.scored is not None
        x = batch.x.flip(-1)[..., : LOOKBACKS[-1]]
        found = [
            torch.cat([x[..., :1], x[..., 1:] - x[..., :1]], -1),
            (batch.target - x[..., :1]) * batch.scored,
            batch.scored,
        ]
        found += [batch.target - module(batch)[0]] if module else []
        parts.append([one.flatten(0, 1).cpu().numpy() for one in found])
    return [np.concatenate(arrays) for arrays in zip(*parts, strict=True)]


def _candidates(x: np.ndarray, y: np.ndarray) -> Iterator[tuple[np.ndarray, float]]:
    """Ridge's weights for each lookback and penalty, and the cost of choosing them."""
    x = x.astype(float)
    gram, moments = x.T @ x / len(x), x.T @ y / len(x)
    for longer, length in enumerate(np.unique(np.minimum(LOOKBACKS, x.shape[1]))):
        values, vectors = np.linalg.eigh(gram[:length, :length])
        projected = vectors.T @ moments[:length]
        for looser, penalty in enumerate(PENALTIES):
            weights = vectors @ (projected / (values.clip(min=0) + penalty)[:, None])
            yield weights.astype(np.float32), STEP_COST * (longer + looser)


@torch.no_grad()
@single_blas()
def fit_linear_blend(module: Wrapper, windows: Windows, training: Origins, cut: np.ndarray, held: Origins) -> None:
    """Ridge learns from the `training` windows. Each range of steps takes the candidate and the share that suit `held`."""
    module.eval()
    horizon, lookback = windows.inputs.horizon, windows.inputs.lookback
    edges = np.unique(np.r_[0, np.minimum(2 ** np.arange(horizon.bit_length() + 1), horizon)])  # 1, 2, 4, ... steps
    x, y, scored, of_network = _windows(windows, held, windows.panel.ends, module)
    weights, shares = np.zeros((horizon, lookback), np.float32), np.zeros(horizon, np.float32)
    least = np.full(len(edges) - 1, np.inf)
    for candidate, cost in _candidates(*_windows(windows, training, cut)[:2]):
        of_ridge = y - x[:, : len(candidate)] @ candidate
        for share in SHARES:
            errors = np.sum(np.abs(np.float32(share) * (of_network - of_ridge) + of_ridge) * scored, axis=0)
            costs = np.log(np.add.reduceat(errors, edges[:-1]) + 1e-9) + cost + UNEVEN_COST * (2 * share - 1) ** 2
            for place, (first, stop) in enumerate(pairwise(edges)):
                costs[place] += CARRIED * costs[place - 1] if place else 0
                if costs[place] < least[place]:
                    least[place], shares[first:stop], weights[first:stop] = costs[place], share, 0
                    weights[first:stop, : len(candidate)] = candidate[:, first:stop].T
    weights[:, 0] += 1 - weights[:, 1:].sum(axis=1)  # as weights on the values themselves
    module.set_blend(shares, (1 - shares[:, None]) * weights[:, ::-1])
