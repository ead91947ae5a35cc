"""An effect on some values: `with effect = factor * without + offset`."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

SMALLEST_FACTOR = 0.2  # under this, a value says too little about what it would have been without the effect


@dataclass(frozen=True, eq=False)
class Effect:
    """Arrays of one shape. A factor of 0 is a closure."""

    factor: np.ndarray
    offset: np.ndarray

    @staticmethod
    def none(shape: int | tuple[int, ...]) -> "Effect":
        return Effect(np.ones(shape), np.zeros(shape))

    def map(self, change: Callable[[np.ndarray], np.ndarray]) -> "Effect":
        return Effect(change(self.factor), change(self.offset))

    def around(self, inner: "Effect") -> "Effect":
        """This effect, on values that have the `inner` one already."""
        return Effect(self.factor * inner.factor, self.factor * inner.offset + self.offset)

    def put_on(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(self.factor * values + self.offset)

    def at_stake(self, values: np.ndarray) -> np.ndarray:
        """How much it moves these values; or where it all but closes them, what it leaves."""
        return np.asarray(np.abs(values) * np.minimum(np.abs(self.factor - 1), self.factor) + np.abs(self.offset))

    def taken_from(self, values: np.ndarray) -> np.ndarray:
        """NaN where the effect leaves too little to tell."""
        found = np.asarray((values - self.offset) / np.maximum(self.factor, SMALLEST_FACTOR))
        found[np.broadcast_to(self.factor < SMALLEST_FACTOR, found.shape)] = np.nan
        return found
