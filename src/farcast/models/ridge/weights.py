"""From chosen settings to one linear map for each set of series, and its forecasts."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from farcast.models.ridge.moments import Moments, window_moments
from farcast.models.ridge.objective import Training
from farcast.models.ridge.solver import Setting, Solver, covering
from farcast.persistence.components import saved_as


@saved_as("ridge.choice", "settings shares best_lookbacks")
@dataclass(frozen=True, eq=False)
class Choice:
    """Settings, and the share that each has in each horizon group."""

    settings: tuple[Setting, ...]
    shares: np.ndarray  # settings x horizon groups
    best_lookbacks: np.ndarray | None = None  # by validation error alone, for explaining


def blend(edges: np.ndarray) -> np.ndarray:
    """Horizon groups x steps. Each group fades into the next between their centres, so a forecast has no jumps."""
    centres = (edges[:-1] + edges[1:] - 1) / 2
    return np.array([np.interp(np.arange(edges[-1]), centres, row) for row in np.eye(len(centres))])


@saved_as("ridge.linear_map", "weights spans spreads pull drift")
@dataclass(frozen=True, eq=False)
class LinearMap:
    """Every array ends in the horizon step.

    forecast = last + (lags - last) @ weights + deviations @ spreads + (mean - last) * pull + deviation * drift,
    where the last two terms, from the series' training mean and deviation, are 0 under local scope.
    """

    weights: np.ndarray  # the latest lag first
    spans: tuple[int, ...]
    spreads: np.ndarray  # the weights of each span's trailing standard deviation
    pull: np.ndarray  # mean reversion
    drift: np.ndarray  # the intercept, in standard deviations

    def __call__(self, history: np.ndarray, mean: np.ndarray, deviation: np.ndarray, horizon: int) -> np.ndarray:
        """Beyond the steps that it was fitted for, the map is applied recursively to its own forecasts."""
        lookback, reach = self.weights.shape
        path = np.c_[history[:, -lookback:], np.empty((len(history), -(-horizon // reach) * reach))]
        weights = self.weights[::-1].astype(float)
        for start in range(0, horizon, reach):
            last = path[:, start + lookback - 1, None]
            lags = path[:, start : start + lookback] - last
            change = lags @ weights + (mean[:, None] - last) * self.pull + deviation[:, None] * self.drift
            for span, deviation_weights in zip(self.spans, self.spreads, strict=True):
                change += lags[:, -span:].std(axis=1)[:, None] * deviation_weights
            if start:  # recursion may be unstable, so limit the change to the range of the first window and pass
                bound = np.ptp(path[:, : lookback + reach], axis=1)[:, None]
                change = np.clip(change, -bound, bound)
            path[:, start + lookback : start + lookback + reach] = last + change
        return path[:, lookback : lookback + horizon]

    def mixed(self, other: "LinearMap", share: np.ndarray) -> "LinearMap":
        """One map that gives this share of its own forecast at each step, and the rest of the other's."""
        if (share == 1).all():
            return self
        spans = tuple(sorted({*self.spans, *other.spans}))
        weights = np.zeros((max(len(self.weights), len(other.weights)), len(share)), np.float32)
        spreads = np.zeros((len(spans), len(share)))
        for linear, part in ((self, share), (other, 1 - share)):
            weights[: len(linear.weights)] += part * linear.weights
            spreads[[spans.index(span) for span in linear.spans]] += part * linear.spreads
        pull, drift = share * self.pull + (1 - share) * other.pull, share * self.drift + (1 - share) * other.drift
        return LinearMap(weights, spans, spreads, pull, drift)


def map_moments(
    training: Training, series: np.ndarray, choice: Choice, extent: tuple[int, int] | None = None
) -> dict[int, Moments]:
    """All that `solve_map` needs of some series, for each warm-up that they are long enough for."""
    found = {}
    for warmup in sorted({setting.warmup for setting in choice.settings}):
        members = [setting for setting in choice.settings if setting.warmup == warmup]
        lookback, spans = max(s.lookback for s in members), tuple(sorted({s.span for s in members} - {0}))
        if len((runs := training.runs(series, warmup, extent)).count):
            found[warmup] = window_moments(training.data, runs, lookback, np.arange(training.reach), spans)
    return found


def solve_map(by_warmup: dict[int, Moments], choice: Choice, edges: np.ndarray) -> LinearMap | None:
    """The average of the chosen settings' solutions. Settings that have no moments are left out."""
    shares = choice.shares * np.array([setting.warmup in by_warmup for setting in choice.settings])[:, None]
    if not shares.any():
        return None
    shares = np.where(shares.any(axis=0), shares, shares.sum(axis=1, keepdims=True))
    shares = shares / shares.sum(axis=0) @ blend(edges)
    systems: dict[int, dict[Setting, dict[Setting, np.ndarray]]] = defaultdict(lambda: defaultdict(dict))
    for setting, share in zip(choice.settings, shares, strict=True):
        if share.any():
            systems[setting.warmup][setting.system][setting] = share
    used = [setting for by_system in systems.values() for members in by_system.values() for setting in members]
    spans, reach = tuple(sorted({setting.span for setting in used} - {0})), int(edges[-1])
    weights = np.zeros((max(setting.lookback for setting in used), reach))
    spreads, drift = np.zeros((len(spans), reach)), np.zeros(reach)
    for warmup, by_system in systems.items():
        moments, own_spans = by_warmup[warmup], by_warmup[warmup].spans
        for group in by_system.values():
            steps = covering(np.sum(list(group.values()), axis=0))
            solver = Solver(moments, max(group), steps)
            lags, extras = solver.average({setting: share[steps] for setting, share in group.items()})
            for place, span in enumerate(own_spans):
                lags[:span] += extras[place] / span
                spreads[spans.index(span), steps] += extras[len(own_spans) + place]
            weights[: len(lags), steps] += lags
            drift[steps] += extras[-1]
    pull = 1 - weights.sum(axis=0)
    return LinearMap(weights.astype(np.float32), spans, spreads, np.where(np.abs(pull) < 1e-7, 0, pull), drift)
