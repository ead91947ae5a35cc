"""How far the forecast leans from the network's toward each other member's."""

from dataclasses import dataclass

import numpy as np

from farcast.evaluation.metrics import mean, ratio
from farcast.models.auto.validation import Validation
from farcast.models.ensemble_weights import weights_by_step
from farcast.persistence.components import saved_as

# Tuned on error and interval loss over 45 public tasks, at windows before their test windows.
NETWORK_SHARE = 0.75  # with no evidence
EARNED = 1e-3  # the share of a member that must earn any more
SHRINKAGE = 4.0  # toward that, with one independent window
REACH = 3.0  # in units. A member that lies further off has more likely been thrown by a shock than seen something.
CLEARLY_WORSE = 1.08  # the most that the mix's error may be in validation, over its best member's


@saved_as("auto.mix", "weights reach")
@dataclass(frozen=True, eq=False)
class Mix:
    weights: np.ndarray  # members x steps: the network first, and seasonal naive last
    reach: float = REACH

    def __call__(self, leans: np.ndarray) -> np.ndarray:
        """Origins x steps: the move from the network's forecast, in units."""
        return np.asarray(np.einsum("ms,mos->os", self.weights[1:], self.reach * np.tanh(leans / self.reach)))

    @staticmethod
    def prior(names: tuple[str, ...], horizon: int) -> "Mix":
        """Only the members that follow the latest values have a share without earning it."""
        follows = np.isin(names, ("ridge", "theta"))
        shares = np.r_[NETWORK_SHARE, np.where(follows, (1 - NETWORK_SHARE) / follows.sum(), EARNED)[1:]]
        return Mix(np.tile(shares[:, None] / shares.sum(), horizon))

    def fitted(self, found: Validation) -> "Mix":
        """With this one as the prior."""
        prior = self.weights
        errors = found.weight * (found.errors - np.r_[[0 * found.unit], REACH * np.tanh(found.leans / REACH)])
        kept, weights = weights_by_step(errors, found.origins, found.panel, prior[:, 0], SHRINKAGE)
        mix = Mix(0 * prior)
        mix.weights[kept] = weights
        return mix.no_worse_than_a_member(found)

    def no_worse_than_a_member(self, found: Validation) -> "Mix":
        """Moved toward the best member, and then let reach further, by as little as it takes."""

        def loss(move: np.ndarray) -> float:
            errors, power = ratio((found.errors - move) * found.unit, found.mase_scale), 1 + found.panel.sparse
            return float(mean(np.abs(errors) ** power) ** (1 / power))

        losses = np.array([loss(lean) for lean in (0 * found.unit, *found.leans)])
        if not loss(self(found.leans)) > CLEARLY_WORSE * losses.min():
            return self
        best = np.eye(len(losses))[losses.argmin(), :, None]
        moved = [Mix((1 - share) * self.weights + share * best) for share in np.linspace(0.2, 1, 5)]
        moved += [Mix(moved[-1].weights, reach) for reach in (3 * REACH, 10 * REACH, 1e9)]
        return next((mix for mix in moved if loss(mix(found.leans)) <= CLEARLY_WORSE * losses.min()), moved[-1])
