"""Random numbers and random processes for a batch of series. A setting is a column, with one value for each series."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.signal import lfilter

Values = np.ndarray  # float32, series x steps, or a column to broadcast over the steps
MEMORY_GROUPS = 6  # series in a batch share this many memories, so that each group is one call to a filter


@dataclass(frozen=True)
class Draws:
    rng: np.random.Generator
    series: int
    steps: int

    @property
    def time(self) -> np.ndarray:
        return np.arange(self.steps, dtype=np.float32)

    def over(self, steps: int) -> "Draws":
        return replace(self, steps=steps)

    def uniform(self, low: float = 0, high: float = 1) -> Values:
        return self.rng.uniform(low, high, (self.series, 1)).astype(np.float32)

    def log_uniform(self, low: float, high: float) -> Values:
        return np.exp(self.uniform(np.log(low), np.log(high)))

    def normal(self, mean: float = 0, deviation: float = 1) -> Values:
        return mean + deviation * self.over(1).white()

    def chance(self, probability: float | Values) -> Values:
        """1 with this probability, or else 0."""
        return (self.uniform() < probability).astype(np.float32)

    def sign(self, up: float = 0.5) -> Values:
        return 2 * self.chance(up) - 1

    def sometimes(self, probability: float, make: "Callable[[Draws], Values]", otherwise: float = 0) -> Values:
        """A trait that only this share of the series has. It is made for those alone."""
        found = np.full((self.series, self.steps), otherwise, np.float32)
        if len(rows := np.flatnonzero(self.chance(probability))):
            found[rows] = make(replace(self, series=len(rows)))
        return found

    def change(self, values: Values, probability: float, change: "Callable[[Draws, Values], Values]") -> None:
        """Change this share of the series, in place."""
        if len(rows := np.flatnonzero(self.chance(probability))):
            values[rows] = change(replace(self, series=len(rows)), values[rows])

    def white(self) -> Values:
        return self.rng.standard_normal((self.series, self.steps), np.float32)

    def events(self, rate: float | Values) -> Values:
        """1 at the steps where something happens."""
        return (self.rng.random((self.series, self.steps), np.float32) < rate).astype(np.float32)

    def heavy(self) -> Values:
        """Noise of about unit size, whose tails are normal in some series and heavy or skewed in others."""
        noise, tail = self.white(), self.uniform(0, 0.55) ** 2 * self.chance(0.65)
        skew = self.normal(0, 0.12) * self.chance(0.4)
        return (noise * (1 + tail * noise * noise) + skew * (noise * noise - 1)) / (1 + 2.5 * tail)

    def decayed(self, shocks: Values, shortest: float, longest: float, stationary: bool = False) -> Values:
        """Each shock fades over a memory in this range. If `stationary`, it is an AR(1) process of the shocks' size."""
        found = np.empty_like(shocks)
        for rows in np.array_split(self.rng.permutation(len(shocks)), min(MEMORY_GROUPS, len(shocks))):
            keep = np.float32(np.exp(-1 / np.exp(self.rng.uniform(*np.log(sorted((shortest, longest)))))))
            before = self.rng.standard_normal((len(rows), *shocks.shape[1:-1], 1), np.float32) * keep * stationary
            gain = np.sqrt(1 - keep**2) if stationary else 1
            found[rows] = lfilter(
                np.array([gain], np.float32), np.array([1, -keep], np.float32), shocks[rows], zi=before
            )[0]
        return found

    def autoregression(self, shortest: float, longest: float) -> Values:
        return self.decayed(self.heavy(), shortest, longest, stationary=True)

    def slow(self, knot: float, shortest: float, longest: float) -> Values:
        """An autoregression at knots this many steps apart, joined by lines. Its memory is in knots."""
        knot = max(knot, 1)
        at_knots = self.over(int(self.steps / knot) + 3).autoregression(shortest, longest)
        place = self.time / np.float32(knot) + np.float32(self.rng.random() * (knot > 1))
        left = place.astype(int)
        return at_knots[:, left] + place % 1 * np.diff(at_knots)[:, left]

    def spells(self, between: Values, lasting: Values) -> Values:
        """1 during spells that come about `between` steps apart, and last about `lasting` steps."""
        starts = self.events(1 / between) > 0
        lengths = np.zeros(starts.shape, np.float32)
        lengths[starts] = self.rng.gamma(2, 0.5, starts.sum())
        return (np.maximum.accumulate((self.time + np.ceil(lengths * lasting)) * starts, axis=1) > self.time).astype(
            np.float32
        )


def held(values: Values, changes: Values) -> Values:
    """Each value is the one at the last change."""
    last = np.maximum.accumulate(np.where(changes > 0, np.arange(values.shape[1]), 0), axis=1)
    return np.take_along_axis(values, last, axis=1)


def standard(values: Values) -> Values:
    return np.asarray((values - values.mean(axis=1, keepdims=True)) / (values.std(axis=1, keepdims=True) + 1e-6))
