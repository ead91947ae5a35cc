"""Boosted trees on what the mix misses: one model for where the forecast lies, and one for how wide it is.

The trees grow after each fold, from the folds so far, and are judged on the next. They count for as much as they
helped there.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from farcast.evaluation.metrics import mean, ratio
from farcast.models.auto.validation import Validation
from farcast.models.base import FitContext
from farcast.models.trees import Trees, fit_trees
from farcast.persistence.components import saved_as

# Tuned on error and interval loss over 45 public tasks, at windows before their test windows.
ROWS = 30_000  # to learn from, after the last fold
LEAST_ROWS = 200
LOCATION = {"depth": 6, "iterations": 60, "learning_rate": 0.24}
SCALE = {
    "depth": 4,
    "iterations": 25,
    "learning_rate": 0.15,
    "l2_leaf_reg": 300,
    "loss_function": "Poisson",
    "leaf_estimation_iterations": 1,
}
SHARED_ERROR = 0.5  # the part of an origin's mean error that is taken for chance, and not learned
PRIOR_TRUST = 0.5
TRUST_WINDOWS = 20
LEAST_GAIN = 0.005  # as a share of the error, for trees that count in full
LARGEST_SIZE = 30  # of an error, as a multiple of what the network expected
MULTIPLES = (-1, 2.5)  # the least and the greatest log
TRUSTS = np.linspace(0, 1.2, 13)
MEDIAN_LOSS = {"loss_function": "Huber:delta=1", "leaf_estimation_method": "Gradient", "leaf_estimation_iterations": 1}
MEAN_LOSS = {"loss_function": "RMSE", "learning_rate": 0.06}
SHARED: dict[str, Any] = {"border_count": 31, "l2_leaf_reg": 20, "bootstrap_type": "No", "rsm": 0.25}


@saved_as("auto.correction", "location scale trust")
@dataclass(frozen=True, eq=False)
class Correction:
    location: Trees | None = None  # gives a move, in units
    scale: Trees | None = None  # gives the log of a multiple of the quantiles' distances from the median
    trust: tuple[float, float] = (PRIOR_TRUST, PRIOR_TRUST)  # what each counts for

    def raw(self, features: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """3 x origins x steps: the move, and the logs of the multiples below and above the median."""
        found = np.zeros((3, int(np.prod(shape))))
        if self.location:
            found[0] = self.location(features)
        if self.scale:
            found[1:] = [np.clip(self.scale(_with_side(features, side)), *MULTIPLES) for side in (False, True)]
        return found.reshape(3, *shape)

    def judged(self, found: Validation, errors: np.ndarray, raw: np.ndarray) -> "Correction":
        """With the trust that fits the mix's `errors` best. `raw` is out of sample, and 0 before there were trees."""
        cells = ~np.isnan(errors) & raw.any(axis=0) & (found.weight > 0)
        if not cells.any():
            return self
        cost = (TRUSTS - PRIOR_TRUST) ** 2 / (TRUST_WINDOWS * found.windows) + LEAST_GAIN * TRUSTS

        def best(losses: list[float]) -> float:
            return float(TRUSTS[np.argmin(np.log(np.array(losses) + 1e-300) + cost)])

        error, weight, move, power = (
            np.clip(errors[cells], -30, 30),
            found.weight[cells],
            raw[0, cells],
            1 + found.panel.sparse,
        )
        location = best([np.mean((weight * np.abs(error - trust * move)) ** power) ** (1 / power) for trust in TRUSTS])
        size, weight = (part[:, cells] for part in found.sizes(errors - location * raw[0]))
        size, width = weight * np.fmin(np.nan_to_num(size), LARGEST_SIZE), raw[1:, cells]
        width -= np.average(width, weights=weight + 1e-12)  # how wide they are overall is left to recalibration
        return replace(self, trust=(location, best([np.mean(size * np.exp(-trust * width)) for trust in TRUSTS])))

    def trusted(self) -> "Correction":
        """Without trees that count for nothing."""
        return Correction(self.location if self.trust[0] else None, self.scale if self.trust[1] else None, self.trust)

    def grown(
        self, found: Validation, errors: np.ndarray, raw: np.ndarray, share: float, ctx: FitContext
    ) -> "Correction":
        """With more trees, from this `share` of ROWS. After the last fold, only those that are trusted grow."""
        rng = np.random.default_rng(ctx.seed)
        cells = rng.permutation(np.flatnonzero(~np.isnan(errors) & (found.weight > 0)))[: int(share * ROWS)]
        if len(cells) < LEAST_ROWS or ctx.expired:
            return self
        location, scale, x = self.location, self.scale, found.features[cells]
        if share < 1 or location:
            left = (errors - SHARED_ERROR * _shared(errors)).ravel()[cells] - (location(x) if location else 0)
            weight, sparse = found.weight.ravel()[cells], found.panel.sparse
            settings = LOCATION | (MEAN_LOSS if sparse else MEDIAN_LOSS)
            location = _more(location, x, np.clip(left, -10, 10), weight ** (1 + sparse), settings, ctx)
        if share < 1 or scale:
            # Whether a whole window ran high or low is chance too, so that part of an error takes either side.
            left, above = errors - self.trust[0] * raw[0], rng.integers(2, size=len(cells))
            left -= 2 * rng.integers(2, size=left.shape) * _shared(left)
            size, weight = (part.reshape(2, -1)[above, cells] for part in found.sizes(left))
            x, size = _with_side(x, above), np.fmin(np.nan_to_num(size), LARGEST_SIZE)
            size /= np.exp(np.clip(scale(x), *MULTIPLES)) if scale else 1
            size /= ratio(*(np.bincount(above, part, 2) + 1e-12 for part in (weight * size, weight)))[above]
            scale = _more(scale, x, size, weight, SCALE, ctx)
        return Correction(location, scale, self.trust)


def _shared(errors: np.ndarray) -> np.ndarray:
    """Origins x 1: the error that an origin's steps have in common."""
    return np.nan_to_num(mean(np.clip(errors, -4, 4), axis=1))[:, None]


def _more(
    trees: Trees | None, x: np.ndarray, y: np.ndarray, weight: np.ndarray, settings: dict[str, Any], ctx: FitContext
) -> Trees | None:
    """Values are rounded, so that a change of the data's units moves no split."""
    if not weight.any() or np.ptp(y) < 1e-3:
        return trees
    added = fit_trees(x, np.round(y, 4), ctx, np.round(weight / weight.mean(), 4) + 1e-6, **SHARED | settings)
    return trees.plus(added) if trees else added


def _with_side(features: np.ndarray, above: np.ndarray | bool) -> np.ndarray:
    """The scale reads the side of the median in place of the step, which is the first feature. How intervals grow with
    the horizon is left to recalibration, which asks for more evidence."""
    features = features.copy(order="K")
    features[:, 0] = above
    return features
