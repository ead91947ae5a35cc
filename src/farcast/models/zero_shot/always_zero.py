"""Hours, days or months at which a series is always 0. The network comes near 0 there, and this makes it exact."""

import numpy as np

from farcast.models.zero_shot import masked
from farcast.models.zero_shot.block import at_phase
from farcast.models.zero_shot.history import History, Seasons

BY_CHANCE = 1e-4  # the probability under which a phase's zeros are not taken for those of sparse demand


def closed_steps(history: History, seasons: Seasons, at_zero: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Origins x steps: a mask. `at_zero` is 1 or 0 for each recent value, and NaN in a gap."""
    closed = np.zeros(steps.shape, bool)
    for period in (period for period in (seasons.short, seasons.long) if period > 1):
        by_cycle = masked.cycles(at_zero, period)
        active = (by_cycle == 0).any(axis=2, keepdims=True)  # a cycle of zeros says nothing of any one phase
        zeros, others = (np.sum((by_cycle == value) & active, axis=1) for value in (1, 0))
        when_open = np.sum(zeros * (others > 0), axis=1, keepdims=True)
        share = (when_open + 1) / (when_open + others.sum(axis=1, keepdims=True) + 2)
        closed |= at_phase((others == 0) & (zeros >= 4) & (zeros * np.log(share) < np.log(BY_CHANCE)), steps)
    if seasons.yearly and closed.any():  # a dawn that is dark now may be light in spring
        before = history.at(seasons.years_back(steps[..., None], seasons.longest))
        closed &= ~(np.abs(before) > 0).any(axis=2) & ((before == 0).any(axis=2) | (steps < seasons.window))
    return closed
