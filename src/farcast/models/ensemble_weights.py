"""Non-negative ensemble weights from the members' out-of-sample errors."""

import numpy as np

from farcast.data.panel import Origins, Panel
from farcast.evaluation.splits import independent_windows
from farcast.models.ridge.weights import blend

CELLS = 40_000
LEAST = 0.03  # a member that never gets this much weight is dropped
SHRINKAGE = 0.6  # the pull toward equal weights with one independent window; it fades as they add up


def ranges(horizon: int) -> np.ndarray:
    """Where the horizon's ranges meet: the first steps, which differ most, get the shortest."""
    shares = [0, 1 / 16, 1 / 4, 1 / 2, 1] if horizon >= 24 else [0, 1 / 3, 1]
    return np.unique(np.round(horizon * np.array(shares))).astype(int)


def weights_by_step(
    errors: np.ndarray, scored: Origins, panel: Panel, prior: np.ndarray | None = None, shrinkage: float = SHRINKAGE
) -> tuple[np.ndarray, np.ndarray]:
    """From scaled errors (members x origins x steps): the members to keep, and their weights at each step."""
    edges, squared = ranges(errors.shape[2]), panel.sparse  # absolute error would reward a forecast of nothing
    evidence = np.maximum(independent_windows(scored, len(panel), edges[1:]).sum(axis=0), 1)
    cells = np.split(errors, edges[1:-1], axis=2)
    found = [
        fit_weights(part.reshape(len(errors), -1), number / shrinkage, squared, prior)
        for part, number in zip(cells, evidence, strict=True)
    ]
    weights = np.array(found).T
    weights = np.round(0.8 * weights + 0.2 * weights.mean(axis=1, keepdims=True), 3)
    kept = np.flatnonzero(weights.max(axis=1) >= LEAST)
    weights = np.maximum(weights[kept], 1e-3) @ blend(edges)
    return kept, weights / weights.sum(axis=0)


def fit_weights(errors: np.ndarray, evidence: float, squared: bool, prior: np.ndarray | None = None) -> np.ndarray:
    """Weights that sum to 1, for scaled errors (members x cells): least absolute error, or least squares.

    The loss is relative to the best member's, plus a shrinkage toward the `prior`, by default equal weights. Exponentiated gradient steps keep the
    weights on the simplex.
    """
    errors = errors[:, ~np.isnan(errors).any(axis=0)]
    errors = errors[:, :: 1 + errors.shape[1] // CELLS]
    weights = prior = np.full(len(errors), 1 / len(errors)) if prior is None else prior
    if not errors.any():
        return weights
    errors = np.clip(errors, *np.quantile(errors, [0.001, 0.999]))
    best = np.mean(np.abs(errors) ** (1 + squared), axis=1).min() + 1e-12
    for step in range(150):
        mixed = weights @ errors
        slope = errors @ (2 * mixed if squared else mixed / (np.abs(mixed) + 0.05 * best)) / len(mixed) / best
        slope += 2 / evidence * (weights - prior)
        slope -= weights @ slope
        weights = weights * np.exp(-np.clip(slope * 3 / (1 + 6 / evidence) / (1 + step / 100), -0.5, 0.5))
        weights /= weights.sum()
    return weights
