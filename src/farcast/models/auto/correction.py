"""Boosted trees on what the mix misses: one model for where the forecast lies, and one for how wide it is.

The trees grow after each fold, from the folds so far, and are judged on the next. They count for as much as they
helped there.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from farcast.evaluation.metrics import mean
from farcast.models.auto.validation import Validation
from farcast.models.base import FitContext
from farcast.models.trees import Trees, fit_trees
from farcast.persistence.components import saved_as

# Tuned on error and interval loss over 45 public tasks, at windows before their test windows.
ROWS = 30_000  # to learn from, after the last fold
LEAST_ROWS = 200
LOCATION = {"depth": 6, "iterations": 60, "learning_rate": 0.24}
SCALE = {"depth": 4, "iterations": 25, "learning_rate": 0.15, "loss_function": "RMSE"}
SHARED_ERROR = 0.5  # the part of an origin's mean error that is taken for chance, and not learned
PRIOR_TRUST = 0.5
TRUST_WINDOWS = 20
LEAST_GAIN = 0.005  # as a share of the error, for trees that count in full
LARGEST_ERROR = 6  # in units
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
        """2 x origins x steps: what the two models give."""
        location, scale = (
            trees(features) if trees else np.zeros(shape).ravel() for trees in (self.location, self.scale)
        )
        return np.array([location, np.clip(scale, -1, 1)]).reshape(2, *shape)

    def judged(self, found: Validation, errors: np.ndarray, raw: np.ndarray) -> "Correction":
        """With the trust that fits the mix's `errors` best. `raw` is out of sample, and 0 before there were trees."""
        cells = ~np.isnan(errors) & raw.any(axis=0)
        if not cells.any():
            return self
        error, weight, (move, width) = np.clip(errors[cells], -30, 30), found.weight[cells], raw[:, cells]
        cost = (TRUSTS - PRIOR_TRUST) ** 2 / (TRUST_WINDOWS * found.windows) + LEAST_GAIN * TRUSTS
        power = 1 + found.panel.sparse
        losses = np.array([np.mean((weight * np.abs(error - trust * move)) ** power) for trust in TRUSTS])
        location = TRUSTS[np.argmin(np.log(losses + 1e-300) / power + cost)]
        size, wider = (
            weight * np.minimum(np.abs(error - location * move), LARGEST_ERROR),
            np.average(width, weights=weight + 1e-12),
        )
        losses = np.array([np.mean(size * np.exp(trust * (wider - width))) for trust in TRUSTS])  # for Laplace errors
        return replace(self, trust=(float(location), float(TRUSTS[np.argmin(np.log(losses + 1e-300) + cost)])))

    def trusted(self) -> "Correction":
        """Without trees that count for nothing."""
        return Correction(self.location if self.trust[0] else None, self.scale if self.trust[1] else None, self.trust)

    def grown(
        self, found: Validation, errors: np.ndarray, raw: np.ndarray, share: float, ctx: FitContext
    ) -> "Correction":
        """With more trees, from this `share` of ROWS. After the last fold, only those that are trusted grow."""
        cells = np.random.default_rng(ctx.seed).permutation(np.flatnonzero(~np.isnan(errors) & (found.weight > 0)))
        cells = cells[: int(share * ROWS)]
        if len(cells) < LEAST_ROWS or ctx.expired:
            return self
        x, error, weight = found.features[cells], np.round(errors.ravel()[cells], 4), found.weight.ravel()[cells]
        weight, (location, scale) = np.round(weight / weight.mean(), 4), self.raw(x, (len(x),))

        def more(trees: Trees | None, y: np.ndarray, weight: np.ndarray, settings: dict[str, Any]) -> Trees | None:
            if share == 1 and not trees:
                return None
            added = fit_trees(x, y, ctx, weight, **SHARED, **settings)
            return trees.plus(added) if trees else added

        shared = mean(np.clip(errors, -4, 4), axis=1)[cells // errors.shape[1]]
        left = np.clip(error - SHARED_ERROR * np.round(shared, 4) - location, -10, 10)
        sparse = found.panel.sparse
        moves = more(self.location, left, weight ** (1 + sparse), LOCATION | (MEAN_LOSS if sparse else MEDIAN_LOSS))
        size = np.minimum(np.abs(error - self.trust[0] * raw[0].ravel()[cells]), LARGEST_ERROR) * np.exp(-scale)
        widths = more(self.scale, size / (np.average(size, weights=weight + 1e-12) + 1e-300) - 1, weight, SCALE)
        return Correction(moves, widths, self.trust)
