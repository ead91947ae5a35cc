"""Conformal intervals from the error table, for any model.

An error is divided by its unit (see `difficulty`), by its series' factor and by its step's size. The quantiles of
what is left are pooled over series, by step. A series with errors enough then gets quantiles of its own.
"""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from scipy.special import ndtri

from farcast.data.panel import Origins, Panel
from farcast.distribution.scale import fit_exponents, read_signs
from farcast.evaluation.metrics import mean, ratio
from farcast.evaluation.residuals import Residuals
from farcast.evaluation.splits import independent_windows
from farcast.models.base import Prediction, unsaved

LEVELS = np.array([0, 20, 40, 50, 60, 70, 75, 80, 85, 90, 95, 98, 99, 99.5, 99.9]) / 100
KNOTS = 24  # steps at which quantiles are taken; those between are interpolated
POOL = 400  # a step with fewer errors than this borrows its neighbours'
OWN = 30  # independent windows that earn a series its own quantiles


def _z(level: np.ndarray | float) -> np.ndarray:
    return np.asarray(ndtri(0.5 + np.asarray(level) / 2))


@dataclass(frozen=True, eq=False)
class Intervals:
    exponents: np.ndarray
    widths: np.ndarray  # below and above x LEVELS x steps, in units
    keys: np.ndarray
    factors: np.ndarray  # for each series
    own: np.ndarray  # for each series, its row of `shapes`; row 0 is all ones
    shapes: np.ndarray  # rows x LEVELS
    by_risk: np.ndarray  # accepted and rejected x LEVELS
    notes: tuple[str, ...]
    sizes: np.ndarray = unsaved()  # the mean score at each step

    per_series: ClassVar = {"keys": 0, "factors": 0, "own": 0}

    def adopt(self, panel: Panel, table: Residuals) -> "Intervals":
        """The pooled quantiles for other series, each with a factor from its own errors."""
        unit = read_signs(panel, table.origins, table.prediction).unit(self.exponents)
        factors = _factors(np.abs(ratio(table.errors, unit * self.sizes)), table, _windows(panel, table))[0]
        return replace(
            self, keys=panel.keys, factors=factors, own=np.zeros(len(panel), np.int32), shapes=self.shapes[:1]
        )

    def unit(self, panel: Panel, origins: Origins, prediction: Prediction) -> np.ndarray:
        known = panel.match(self.keys)[origins.series]
        factors = np.where(known < 0, 1.0, self.factors[known])
        return read_signs(panel, origins, prediction).unit(self.exponents) * factors[:, None]

    def multiples(self, panel: Panel, origins: Origins, level: float, rejected: np.ndarray | None = None) -> np.ndarray:
        """Below and above x origins x steps, in units, for a level in percent."""
        known = panel.match(self.keys)[origins.series]
        kind = 2 * np.where(known < 0, 0, self.own[known]) + (0 if rejected is None else rejected)
        kinds, row = np.unique(kind, return_inverse=True)
        shapes = self.shapes[kinds // 2] * (1 if rejected is None else self.by_risk[kinds % 2])
        widths = np.maximum.accumulate(self.widths[:, None] * shapes[:, :, None], axis=2)  # never crossing
        grid, z = _z(LEVELS), _z(level / 100)
        above = int(np.clip(np.searchsorted(grid, z), 1, len(grid) - 1))
        share = (z - grid[above - 1]) / (grid[above] - grid[above - 1])
        return np.asarray(widths[:, :, above - 1] + share * (widths[:, :, above] - widths[:, :, above - 1]))[:, row]

    def step_shares(self) -> np.ndarray:
        """The 80% interval's width at each step, as a share of its mean over the steps."""
        widths = self.widths[:, np.searchsorted(LEVELS, 0.8)].max(axis=0) + 1e-12
        return np.asarray(widths / widths.mean())

    def typical_scores(self, step: int, z: np.ndarray) -> np.ndarray:
        """The validation errors at the levels of some normal quantiles, over the 80% interval's wider half."""
        widths = np.maximum.accumulate(self.widths[:, :, step].mean(axis=0))
        usual = self.widths[:, np.searchsorted(LEVELS, 0.8), step].max()
        return np.asarray(np.interp(z, _z(LEVELS), widths) / usual if usual > 0 else z)

    def bounds(
        self,
        panel: Panel,
        origins: Origins,
        prediction: Prediction,
        levels: list[float],
        rejected: np.ndarray | None = None,
    ) -> dict[str, np.ndarray]:
        unit = self.unit(panel, origins, prediction) if levels else 0.0
        # After a gap, a step is further from the last value than its number says.
        horizon, gap = self.widths.shape[2], panel.steps_unobserved(origins)
        distance = np.minimum(np.arange(horizon) + gap[:, None], horizon - 1)[None] if gap.any() else None
        columns: dict[str, np.ndarray] = {}
        for level in levels:
            multiples = self.multiples(panel, origins, level, rejected)
            if distance is not None:
                multiples = np.maximum(multiples, np.take_along_axis(multiples, distance, axis=2))
            below, above = multiples * unit
            columns |= {f"lo_{level:g}": prediction.mean - below, f"hi_{level:g}": prediction.mean + above}
        return columns


def conformal_quantiles(scores: np.ndarray, levels: np.ndarray, number: float) -> np.ndarray:
    """With the finite-sample correction for `number` independent scores: rank level * (number + 1).

    Where that rank does not exist, the largest score is stretched as a normal tail would be.
    """
    rank = levels * (number + 1) / number
    found = np.quantile(scores, np.minimum(rank, 1), method="inverted_cdf")
    return np.asarray(found * np.where(rank > 1, _z(levels) / _z(number / (number + 1)), 1))


def _step_sizes(size: np.ndarray, independent: np.ndarray, season: int) -> np.ndarray:
    """The mean error at each step, leaning on a power law where errors are few or there are none."""
    steps = np.arange(1, size.shape[1] + 1)
    found, law = mean(size, axis=0), 1.5 * np.sqrt(1 + (steps - 1) / season)
    if (usable := found > 0).any():
        x, y, weight = np.log(steps[usable]), np.log(found[usable]), independent[usable] + 1e-9
        centred = x - np.average(x, weights=weight)
        power = np.clip((np.sum(weight * centred * y) + 0.4) / (np.sum(weight * centred**2) + 1), 0, 1)
        law = np.exp(np.average(y - power * x, weights=weight)) * steps**power
    trust = independent / (independent + 30)
    return np.asarray(np.where(np.isnan(found), law, trust * found + (1 - trust) * law))


def _windows(panel: Panel, table: Residuals) -> np.ndarray:
    """Each series' independent windows, at the middle step."""
    return independent_windows(table.origins, len(panel), np.array([table.actual.shape[1] // 2 + 1]))[:, 0]


def _factors(size: np.ndarray, table: Residuals, windows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each series' mean error against the pool's, shrunk toward 1; and for each origin, the same without its fold."""
    folds, series = int(table.fold.max(initial=0)) + 1, table.origins.series
    cell, shape = series * folds + table.fold, (len(windows), folds)
    sums, counts = (
        np.bincount(cell, part, np.prod(shape)).reshape(shape)
        for part in (np.nansum(np.minimum(size, 10), axis=1), np.sum(~np.isnan(size), axis=1))
    )
    all_sums, all_counts = sums.sum(axis=1, keepdims=True), counts.sum(axis=1, keepdims=True)
    prior = 4 * np.maximum(all_counts, 1) / np.maximum(windows[:, None], 1)
    others = (all_sums - sums + prior) / (all_counts - counts + prior)
    return ((all_sums + prior) / (all_counts + prior))[:, 0], others[series, table.fold]


def _pooled(scores: np.ndarray, independent: np.ndarray) -> np.ndarray:
    """Below and above x LEVELS x steps. The two sides differ only as far as the evidence bears out."""
    horizon, counts = scores.shape[1], np.sum(~np.isnan(scores), axis=0)
    spaced = np.unique(np.linspace(0, np.sqrt(horizon - 1), KNOTS) ** 2 + 0.5).astype(int)
    knots = np.arange(horizon) if horizon <= KNOTS else spaced
    found = []
    for knot in knots:
        distance = np.abs(np.arange(horizon) - knot)
        order = np.argsort(distance, kind="stable")
        radius = distance[order[min(np.searchsorted(np.cumsum(counts[order]), POOL), horizon - 1)]]
        near = distance <= max(radius, min(knot // 16, 8))
        pool = scores[:, near][~np.isnan(scores[:, near])]
        # Overlapping windows repeat each other in part, so they count for less than their number.
        number = max(np.sqrt(independent[near].max() * len(pool)), 1.0)
        number = min(number, 4 * independent[near].max() * np.sqrt(near.sum()) + 1)
        if len(pool) < 5:
            found.append(np.tile(1.5 * _z(LEVELS), (2, 1)))
            continue
        even = conformal_quantiles(np.abs(pool), LEVELS, number)
        trust = independent[near].max() / (independent[near].max() + 300)
        sides = [np.maximum(conformal_quantiles(side * pool, 0.5 + LEVELS / 2, number), 0) for side in (-1, 1)]
        found.append((1 - trust) * even + trust * np.array(sides) * (LEVELS > 0))
    spread = np.array([np.interp(np.arange(horizon), knots, row) for row in np.eye(len(knots))])
    return np.asarray(np.einsum("ksl,kh->slh", np.array(found), spread) * (LEVELS > 0)[:, None])


def _shape(scores: np.ndarray, widths: np.ndarray, windows: float) -> np.ndarray:
    """The multiples of the pooled widths that give each level on these scores, shrunk toward 1 if they are few."""
    steps = slice(None, None, max(1, scores.shape[1] // 16))
    scores = scores[:, None, steps]
    needed = ratio(np.abs(scores), np.where(scores < 0, widths[0, :, steps], widths[1, :, steps]))
    shape = np.ones(len(LEVELS))
    for place in range(1, len(LEVELS)):
        if len(pool := needed[:, place][~np.isnan(needed[:, place])]) > OWN:
            trust = windows * (1 - LEVELS[place]) / (windows * (1 - LEVELS[place]) + 2)
            shape[place] += trust * (conformal_quantiles(pool, LEVELS[place], 8 * windows) - 1)
    return shape


def calibrate(panel: Panel, table: Residuals, rejected: np.ndarray | None = None) -> Intervals:
    """`rejected` is 1 or 0 for the rows whose risk was judged out of sample, and -1 for the others."""
    errors, origins = table.errors, table.origins
    steps = np.arange(1, errors.shape[1] + 1)
    windows = _windows(panel, table)
    knots = np.unique(np.geomspace(1, len(steps), 16).astype(int))
    independent = np.interp(steps, knots, independent_windows(origins, len(panel), knots).sum(axis=0))
    independent = np.minimum(independent, np.sum(~np.isnan(errors), axis=0))
    signs = read_signs(panel, origins, table.prediction)
    exponents = fit_exponents(signs, errors, max(windows.sum(), 1))
    scores = ratio(errors, signs.unit(exponents))
    sizes = _step_sizes(np.minimum(np.abs(scores), _cap(scores)), independent, panel.season)
    scores = ratio(scores, sizes)
    several = len(np.unique(origins.series[~np.isnan(scores).all(axis=1)])) > 1  # a lone series is the pool
    factors, held_out = (found**several for found in _factors(np.abs(scores), table, windows))
    widths = _pooled(scores / held_out[:, None], independent)
    # The rich are few by construction: each holds OWN or more of the table's bounded number of origins.
    rich, own = np.flatnonzero((windows >= OWN) & (np.count_nonzero(windows) > 1)), np.zeros(len(panel), np.int32)
    own[rich] = 1 + np.arange(len(rich))
    shapes = np.array(
        [np.ones(len(LEVELS)), *(_shape(scores[origins.series == s] / factors[s], widths, windows[s]) for s in rich)]
    )
    by_risk = np.ones((2, len(LEVELS)))
    if rejected is not None and {0, 1} <= set(rejected):
        scaled, longest = scores / held_out[:, None], knots[-1:]
        accepted, refused, both = (
            _shape(scaled[rows], widths, independent_windows(origins[rows], len(panel), longest).sum())
            for rows in (rejected == 0, rejected == 1, rejected >= 0)
        )
        by_risk = np.array([accepted, refused]) / both
    scored = int(np.sum(~np.isnan(errors), axis=0).min())
    thin = f"the history gives only {scored} past forecasts to check the last step on, so the intervals are rough"
    notes = (thin,) * (scored < 19)
    return Intervals(exponents, widths * sizes, panel.keys, factors, own, shapes, by_risk, notes, sizes=sizes)


def _cap(scores: np.ndarray) -> float:
    """A series that wakes from a flat spell has huge scores. They belong in the quantiles, but would swamp a mean."""
    sample = np.abs(scores[:: max(1, scores.size // 100_000)])
    return float(np.quantile(sample[sample > 0], 0.995)) if (sample > 0).any() else np.inf
