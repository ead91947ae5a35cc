"""The validation error of settings, on expanding-window folds that are the same for every lookback."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from farcast.data import gaps
from farcast.data.panel import Origins, Panel, ragged, scattered
from farcast.evaluation.splits import on_one_clock
from farcast.models.ridge.moments import Moments, Runs, Scaled, extras, window_moments
from farcast.models.ridge.solver import Setting, Solver
from farcast.runtime import thread_map

FOLDS = 3
HELD_OUT = 0.5  # the share of each series that the folds validate on
SAMPLED_ORIGINS = 1500
HALF_LIFE = 0.2  # of "recent" weights, as a share of the series' length


class Training:
    """The windows that may be fitted on: those before each series' `ends`, and clear of long holes."""

    def __init__(
        self, panel: Panel, ends: np.ndarray, reach: int, weighting: str, hidden: np.ndarray | None = None
    ) -> None:
        self.reach, self.ends, self.weighting = reach, ends, weighting
        mean, scale = panel.standard
        used = panel.observed & (np.arange(len(panel.values)) < np.repeat(panel.offsets[:-1] + ends, panel.lengths))
        # The mean is a forecast in its own right under global scope, so it must not have seen the later rows.
        centred = panel.values - np.repeat(mean, panel.lengths)
        centre = mean + panel.total(centred * used) / np.maximum(panel.total(used), 1)
        self.data = Scaled(panel, centre, scale)
        usable = panel.observed if hidden is None else panel.observed & ~hidden
        begin, stop = gaps.stretches(usable, panel.offsets, panel.season)
        self.series = np.searchsorted(panel.offsets, begin, "right") - 1
        self.begin = begin - panel.offsets[self.series]
        self.stop = np.minimum(stop - panel.offsets[self.series], ends[self.series])

    def runs(self, series: np.ndarray, warmup: int, extent: tuple[int, int] | None = None) -> Runs:
        """`extent` is the number of series and their usual length, if these are one shard of many."""
        first = self.begin + warmup
        runs = Runs(self.series, first, self.stop - self.reach + 1 - first, np.ones(len(first)))
        runs = runs[np.isin(self.series, series) & (runs.count > 0)]
        if self.weighting == "equal" or not len(runs.count):
            return runs
        number, length = extent or (len(series), int(np.median(self.ends[series])))
        size = max(length // int(np.clip(4000 // number, 4, 24)), self.reach // 2, 1)
        runs = runs.split(size)  # a run has one weight, so the weights are piecewise constant
        weight = self._inverse_variance(runs) if size >= 100 else runs.weight
        if self.weighting == "recent":
            age = self.ends[runs.series] - self.reach - (runs.first + runs.count / 2)
            weight = weight * 0.5 ** (age / (HALF_LIFE * length))
        return Runs(runs.series, runs.first, runs.count, weight)

    def _inverse_variance(self, runs: Runs) -> np.ndarray:
        """Weighted least squares: a volatile stretch gets less weight, or its errors would dominate the fit."""
        panel = self.data.panel
        lag = panel.season * max(1, self.reach // 2 // panel.season)
        begin, stop = np.maximum(runs.first - self.reach, 0), runs.first + runs.count + self.reach - 1
        place = begin[:, None] + ((stop - begin)[:, None] * scattered(np.arange(512))).astype(np.int64)
        start = panel.offsets[runs.series, None]
        change = panel.values[start + place] - panel.values[start + np.maximum(place - lag, 0)]
        variance = np.mean((change / self.data.scale[runs.series, None]) ** 2, axis=1)
        usual = np.bincount(runs.series, variance) / np.maximum(np.bincount(runs.series), 1)
        return 1 / (0.2 + (variance + 1e-9) / (usual[runs.series] + 1e-9))

    def longest(self, series: np.ndarray, limit: int) -> int:
        """The longest lookback that most series have, and that leaves more windows than lags."""
        room = (self.stop - self.begin - self.reach + 1)[np.isin(self.series, series)]
        room = room[room > 0]
        if not len(room):
            return 0
        lookbacks = np.arange(1, limit + 1)
        room = np.sort(room)
        longer = len(room) - np.searchsorted(room, lookbacks, "right")
        windows = np.r_[0, np.cumsum(room[::-1])][longer] - longer * lookbacks
        return int(np.sum((windows >= lookbacks) & (windows >= 0.2 * room.sum())))


@dataclass(frozen=True)
class Split:
    training: Training
    validation: Runs  # one run for each series, perhaps empty


def splits(panel: Panel, reach: int, weighting: str) -> list[Split]:
    last = panel.ends - reach + 1  # one past the last origin that has all its targets
    first = np.minimum(np.maximum(np.round(panel.ends * (1 - HELD_OUT)), panel.season + reach + 2), last - FOLDS)
    edges = np.linspace(np.maximum(first, 1), np.maximum(last, 1), FOLDS + 1).astype(np.int64)
    cuts = [*(on_one_clock(panel, edge) for edge in edges[:-1]), edges[-1]]
    found = []
    for begin, stop in zip(cuts[:-1], cuts[1:], strict=True):
        count = np.maximum(np.minimum(stop, edges[-1]) - begin, 0) * (begin > 0)
        validation = Runs(np.arange(len(panel)), begin, count, np.ones(len(panel)))
        found.append(Split(Training(panel, begin, reach, weighting), validation))
    return found


class MomentHoldout:
    """Squared errors over every validation origin, from moments: no forecast is made."""

    def __init__(self, moments: Moments, windows: int) -> None:
        self.moments, self.windows = moments, windows

    def products(self, basis: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """With r = y - W'x and f = extras - Q'x: the sums of r r, f r and f f' for each step."""
        m, size, width = self.moments, len(basis), len(self.moments.extra_extra) + 1
        q, w = basis[:, :width], basis[:, width:]
        lag_extra, lag_target = np.pad(m.lag_extra[:size], ((0, 0), (0, 1))), m.lag_target[:size]
        applied = m.lag_lag[:size, :size] @ basis
        lag_r = lag_target - applied[:, width:]
        rr = m.target_squares - np.einsum("ij,ij->j", w, lag_target + lag_r)
        fr = np.pad(m.extra_target, ((0, 1), (0, 0))) - lag_extra.T @ w - q.T @ lag_r
        ff = np.pad(m.extra_extra, (0, 1)) - lag_extra.T @ q - q.T @ (lag_extra - applied[:, :width])
        return rr * self.windows, fr * self.windows, ff[None] * self.windows


class SampledHoldout:
    """The same from a bounded sample of origins, for folds with gaps: moments would score the fills as truth."""

    def __init__(self, data: Scaled, runs: Runs, lookback: int, steps: np.ndarray, spans: tuple[int, ...]) -> None:
        origins = Origins.sample(runs.series, runs.first, runs.count, SAMPLED_ORIGINS)
        self.lags = data.standardise(data.panel.history(origins, lookback)[:, ::-1], origins.series)
        self.extras = np.pad(extras(self.lags, spans), ((0, 0), (0, 1)))
        rows = data.panel.offsets[origins.series, None] + origins.position[:, None] + steps
        self.targets = data.standardise(data.panel.values[rows], origins.series)
        self.weights = data.panel.observed[rows] * (runs.count.sum() / len(origins))

    def products(self, basis: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        width = self.extras.shape[1]
        fitted = self.lags[:, : len(basis)] @ basis
        f, r = self.extras - fitted[:, :width], self.targets - fitted[:, width:]
        ff = self.weights.T @ (f[:, :, None] * f[:, None, :]).reshape(len(f), -1)
        return np.sum(self.weights * r**2, axis=0), f.T @ (self.weights * r), ff.reshape(-1, width, width)


Pair = tuple[Moments, MomentHoldout | SampledHoldout]


def _pair(fold: Split, unit: np.ndarray, warmup: int, steps: np.ndarray, spans: tuple[int, ...]) -> Pair | None:
    held, data = fold.validation[unit], fold.training.data
    held = held[held.count > 0]
    if not len(held.count):
        return None
    run, place = ragged(held.count + steps.max())
    training = window_moments(data, fold.training.runs(unit, warmup), warmup, steps, spans)
    if data.panel.observed[(data.panel.offsets[held.series] + held.first)[run] + place].all():
        return training, MomentHoldout(window_moments(data, held, warmup, steps, spans), int(held.count.sum()))
    return training, SampledHoldout(data, held, warmup, steps, spans)


class Objective:
    """Scores settings for sets of series that each have weights of their own. It remembers every score."""

    def __init__(self, folds: list[Split], units: list[np.ndarray], steps: np.ndarray, is_group: bool = False) -> None:
        self.is_group = is_group  # one of several, and not all the series
        self.folds, self.units, self.steps = folds, units, steps  # steps: horizon groups x the steps sampled in each
        self.scores: dict[Setting, np.ndarray] = {}  # folds x horizon groups: summed squared error
        self.panel = folds[0].training.data.panel
        # Independent validation windows for each horizon group. Series tend to move together, so they count in part.
        series = np.concatenate(units)
        origins = sum(fold.validation.count[series].sum() for fold in folds)
        self.evidence = np.maximum(origins / np.sqrt(len(series)) / (steps.mean(axis=1) + 1), 1)
        self._kept: dict[int, list[Pair | None]] = {}  # the latest moments, by warm-up

    def evaluate(self, settings: list[Setting]) -> None:
        systems: dict[int, dict[Setting, list[Setting]]] = defaultdict(lambda: defaultdict(list))
        for setting in dict.fromkeys(settings):
            if setting not in self.scores:
                self.scores[setting] = np.zeros((len(self.folds), len(self.steps)))
                systems[setting.warmup][setting.system].append(setting)
        for warmup, groups in systems.items():
            spans = tuple(sorted({setting.span for group in groups.values() for setting in group} - {0}))
            for unit in self.units:
                pairs = self._pairs(unit, warmup, spans)
                jobs = [(fold, pair, group) for group in groups.values() for fold, pair in enumerate(pairs) if pair]
                thread_map(lambda job: self._score(*job), jobs)

    def _score(self, fold: int, pair: Pair, group: list[Setting]) -> None:
        solver = Solver(pair[0], max(group))
        for lookback in {setting.lookback for setting in group}:
            settings = [setting for setting in group if setting.lookback == lookback]
            rr, fr, ff = pair[1].products(solver.basis(lookback))
            theta = solver.bordered(lookback, [setting.span for setting in settings])
            ff_theta = ff[0] @ theta if len(ff) == 1 else (ff @ theta.transpose(2, 1, 0)).transpose(2, 1, 0)
            errors = np.maximum(rr + np.sum(theta * (ff_theta - 2 * fr), axis=1), 0)
            for setting, error in zip(settings, errors.reshape(-1, *self.steps.shape).mean(axis=2), strict=True):
                self.scores[setting][fold] += error

    def _pairs(self, unit: np.ndarray, warmup: int, spans: tuple[int, ...]) -> list[Pair | None]:
        kept = self._kept.get(warmup)
        if kept and all(pair is None or set(spans) <= set(pair[0].spans) for pair in kept):
            return kept
        pairs = thread_map(lambda fold: _pair(fold, unit, warmup, self.steps.ravel(), spans), self.folds)
        if len(self.units) == 1 and warmup <= 1024:
            self._kept = dict(list(self._kept.items())[-1:]) | {warmup: pairs}
        return pairs
