"""Second moments of all sliding windows, without building one.

For windows of width W, G[i, j] = sum over t of x[t + i] * x[t + j]. Row 0 is one cross-correlation, by FFT. Moving
down a diagonal drops the first window and adds one past the last, so the rest costs O(W^2) whatever the length.
"""

from dataclasses import dataclass, fields, replace

import numpy as np
from scipy import fft

from farcast.data.panel import Panel, ragged
from farcast.runtime import batches

BATCH = 1 << 19  # values in memory at once


@dataclass(frozen=True)
class Runs:
    """Runs of consecutive origins: `count` of them from position `first` of a series, each with a weight."""

    series: np.ndarray
    first: np.ndarray
    count: np.ndarray
    weight: np.ndarray

    def __getitem__(self, which: slice | np.ndarray) -> "Runs":
        return Runs(self.series[which], self.first[which], self.count[which], self.weight[which])

    def edges(self) -> "Runs":
        """The origins at which the weight changes, each with that change. Where two runs meet, that is one origin."""
        series, first = np.tile(self.series, 2), np.r_[self.first + self.count, self.first]
        _, example, same = np.unique(series * (first.max() + 1) + first, return_index=True, return_inverse=True)
        return Runs(series[example], first[example], 0 * example, np.bincount(same, np.r_[self.weight, -self.weight]))

    def joined(self) -> "Runs":
        """With each run that follows straight on from the one before joined to it, under that one's weight."""
        follows = (np.diff(self.series) == 0) & (np.diff(self.first) == self.count[:-1])
        heads = np.flatnonzero(np.r_[True, ~follows])
        return replace(self[heads], count=np.add.reduceat(self.count, heads))

    def split(self, size: int) -> "Runs":
        run, piece = ragged(-(-self.count // size))
        whole = self[run]
        return Runs(
            whole.series, whole.first + piece * size, np.minimum(whole.count - piece * size, size), whole.weight
        )


@dataclass(frozen=True)
class Scaled:
    """A panel read in standard units. Without that, a large level would cancel the signal in the moments."""

    panel: Panel
    centre: np.ndarray
    scale: np.ndarray

    def standardise(self, values: np.ndarray, series: np.ndarray) -> np.ndarray:
        return (values - self.centre[series, None]) / self.scale[series, None]

    def read(self, runs: Runs, places: np.ndarray) -> np.ndarray:
        """Values at places counted from each run's first origin, padded on the left as `Panel.history` pads."""
        panel = self.panel
        place = runs.first[:, None] + places
        if place[:, 0].min() < 0:
            place = np.where(place < 0, place % np.where(runs.first >= panel.season, panel.season, 1)[:, None], place)
        rows = panel.offsets[runs.series, None] + np.minimum(place, panel.lengths[runs.series, None] - 1)
        return self.standardise(panel.values[rows], runs.series)


@dataclass(frozen=True)
class Moments:
    """Mean products of lags (the latest first), extras and targets.

    The extras are the trailing mean for each span, the trailing deviation for each span, and a constant.
    """

    spans: tuple[int, ...]
    lag_lag: np.ndarray
    lag_extra: np.ndarray
    lag_target: np.ndarray
    extra_extra: np.ndarray
    extra_target: np.ndarray
    target_squares: np.ndarray
    weight: float  # of all the windows

    def __add__(self, other: "Moments") -> "Moments":
        """The moments of both sets of windows."""
        share = other.weight / (self.weight + other.weight)
        means = (item.name for item in fields(self) if item.name not in ("spans", "weight"))
        mixed = {name: (1 - share) * getattr(self, name) + share * getattr(other, name) for name in means}
        return Moments(self.spans, weight=self.weight + other.weight, **mixed)


def extras(lags: np.ndarray, spans: tuple[int, ...]) -> np.ndarray:
    """The extras of explicit windows, whose latest value comes first."""
    means, deviations = ([summary(lags[:, :span], axis=1) for span in spans] for summary in (np.mean, np.std))
    return np.column_stack([*means, *deviations, np.ones(len(lags))])


def window_moments(data: Scaled, runs: Runs, lookback: int, steps: np.ndarray, spans: tuple[int, ...]) -> Moments:
    """`steps` are the horizon steps wanted as targets, counted from 0."""
    width = lookback + int(steps.max()) + 1
    cross, own = _correlations(data, runs, lookback, width, spans)
    total = own[-1, -1]
    cross, own = cross / total, own / total
    gram, squares = np.empty((lookback, width)), np.zeros(width)
    changes = runs.edges()
    for part in batches(len(changes.count), 2 * BATCH // width):
        edges = data.read(changes[part], np.arange(-lookback - 1, width - lookback - 1))
        signed = edges * (changes.weight[part, None] / total)
        if part.start:
            gram += signed[:, :lookback].T @ edges
        else:
            np.matmul(signed[:, :lookback].T, edges, out=gram)
        squares[1:] += np.einsum("ij,ij->j", signed, edges)[1:]
    gram[0], gram[:, 0] = cross[0], cross[0, :lookback]
    for above, row in zip(gram[:-1, :-1], gram[1:, 1:], strict=True):
        row += above

    latest_first, targets = slice(lookback - 1, None, -1), lookback + steps
    lag_lag, lag_target = gram[latest_first, latest_first].copy(), gram.take(targets, axis=1)[::-1]
    lag_rest, rest_target = cross[1:, latest_first].T, cross[1:, targets]
    # A trailing mean is a weighted sum of lags, so its moments follow from theirs.
    means = (np.arange(lookback)[:, None] < np.array(spans, int)) / np.array(spans, float)
    lag_extra = np.c_[lag_lag @ means, lag_rest]
    mean_extra = means.T @ lag_extra
    return Moments(
        spans,
        lag_lag,
        lag_extra,
        lag_target,
        np.r_[mean_extra, np.c_[mean_extra[:, len(spans) :].T, own]],
        np.r_[means.T @ lag_target, rest_target],
        (cross[0, 0] + np.cumsum(squares))[targets],
        total,
    )


def _correlations(
    data: Scaled, runs: Runs, lookback: int, width: int, spans: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """Each window's first value, deviations and 1, times the whole window; and all but the first times each other."""
    weights, runs = np.repeat(runs.weight, runs.count), runs.joined()
    pieces = -(-runs.count // (8 * width))
    size = int(np.quantile(-(-runs.count // pieces), 0.9, method="higher"))
    blocks, length = runs.split(size), fft.next_fast_len(size + width - 1, real=True)
    spectrum, own = np.zeros((len(spans) + 2, length // 2 + 1), complex), np.zeros((len(spans) + 1,) * 2)
    before = np.cumsum(blocks.count) - blocks.count  # each block's first place in the weights
    for part in batches(len(blocks.count), BATCH // length // 4):
        some = blocks[part]
        x = data.read(some, np.arange(-lookback, size + width - 1 - lookback))
        shifted = x[:, : lookback + size - 1] - x[:, :1]
        sums, sums_of_squares = (np.c_[np.zeros(len(x)), np.cumsum(power, axis=1)] for power in (shifted, shifted**2))
        signals = np.ones((len(spans) + 2, len(x), size))
        signals[0] = x[:, :size]
        for signal, span in zip(signals[1:-1], spans, strict=True):
            now, then = slice(lookback, None), slice(lookback - span, lookback - span + size)
            mean_square = (sums_of_squares[:, now] - sums_of_squares[:, then]) / span
            signal[:] = np.sqrt(np.maximum(mean_square - ((sums[:, now] - sums[:, then]) / span) ** 2, 0)) * (span > 1)
        weight = weights.take(before[part, None] + np.arange(size), mode="clip")
        weighted = signals * (weight * (np.arange(size) < some.count[:, None]))
        own += weighted[1:].reshape(len(own), -1) @ signals[1:].reshape(len(own), -1).T
        spectrum += np.einsum("sbf,bf->sf", fft.rfft(weighted, length), fft.rfft(x, length).conj()).conj()
    return fft.irfft(spectrum, length)[:, :width], own
