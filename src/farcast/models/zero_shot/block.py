"""What the groups of features share: what they read, and what they give."""

from dataclasses import dataclass, field

import numpy as np

from farcast.models.zero_shot.decomposition import Decomposition
from farcast.models.zero_shot.history import Seasons
from farcast.models.zero_shot.scaling import Scaled


@dataclass(frozen=True, eq=False)
class Baseline:
    """A first forecast, which is the recent level plus the seasons, and what it was made from."""

    scaled: Scaled
    seasons: Seasons
    parts: Decomposition
    steps: np.ndarray  # origins x steps, where 0 follows the last observed value
    level: np.ndarray  # origins x 1
    forecast: np.ndarray  # origins x steps
    index: np.ndarray  # origins x steps: the seasons as a share of the level


@dataclass
class Block:
    """One group's share of the `Inputs` of these names. A part has one column, or a last axis of several."""

    level_terms: list[np.ndarray] = field(default_factory=list)
    origin_statistics: list[np.ndarray] = field(default_factory=list)
    trend_terms: list[np.ndarray] = field(default_factory=list)
    season_terms: list[np.ndarray] = field(default_factory=list)
    step_statistics: list[np.ndarray] = field(default_factory=list)

    def only(self, origins: np.ndarray) -> "Block":
        """With zeros for the origins outside this mask."""
        return self if origins.all() else Block(*([(x.T * origins).T for x in parts] for parts in vars(self).values()))


def at_phase(by_phase: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """From origins x ... x phases to origins x steps x ..., at each step's phase."""
    return np.asarray(by_phase[np.arange(len(steps))[:, None], ..., steps % by_phase.shape[-1]])
