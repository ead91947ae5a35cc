"""Non-negative ensemble weights from the members' out-of-sample errors."""

import numpy as np

CELLS = 40_000
TETHER = 0.6  # the pull toward equal weights with one independent window; it fades as they add up


def ranges(horizon: int) -> np.ndarray:
    """Where the horizon's ranges meet: the first steps, which differ most, get the shortest."""
    return np.unique(
        np.round(
            horizon * np.array([0, 1 / 16, 1 / 4, 1 / 2, 1]) if horizon >= 24 else horizon * np.array([0, 1 / 3, 1])
        )
    ).astype(int)


def learn(errors: np.ndarray, evidence: float, squared: bool) -> np.ndarray:
    """Weights that sum to 1, for scaled errors (members x cells): least absolute error, or least squares.

    The loss is relative to the best member's, plus a tether to equal weights. Exponentiated gradient steps keep the
    weights on the simplex.
    """
    errors = errors[:, ~np.isnan(errors).any(axis=0)]
    errors = errors[:, :: 1 + errors.shape[1] // CELLS]
    weights = np.full(len(errors), 1 / len(errors))
    if not errors.any():
        return weights
    errors = np.clip(errors, *np.quantile(errors, [0.001, 0.999]))
    best = np.mean(np.abs(errors) ** (1 + squared), axis=1).min() + 1e-12
    for step in range(150):
        mixed = weights @ errors
        slope = errors @ (2 * mixed if squared else mixed / (np.abs(mixed) + 0.05 * best)) / len(mixed) / best
        slope += 2 * TETHER / evidence * weights
        slope -= weights @ slope
        weights = weights * np.exp(-np.clip(slope * 3 / (1 + 6 * TETHER / evidence) / (1 + step / 100), -0.5, 0.5))
        weights /= weights.sum()
    return weights
