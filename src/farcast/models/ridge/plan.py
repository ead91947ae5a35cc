"""Which series share settings and weights, decided on validation data."""

from dataclasses import dataclass, replace

import numpy as np

from farcast.data.panel import Panel
from farcast.models.base import FitContext
from farcast.models.ridge import search, similarity
from farcast.models.ridge.objective import Objective, Split, splits
from farcast.models.ridge.space import LONGEST, Space, scored_steps
from farcast.models.ridge.weights import Choice
from farcast.runtime import parallel_map, stage

MAX_OWN = 24  # up to this many series may each have their own settings; more are clustered
CLUSTERS = 8
SEARCH_VALUES = 1_500_000  # a search reads a sample of a group's series if they hold more
# Two fits of the same data differ by about this share of their error, which scales a group's gain into its weight.
DISAGREEMENT = 0.1
MIN_OWN_SHARE = 0.15  # with a smaller mean weight, the groups' own maps are dropped for the pooled one
# Global scope assumes mean reversion. Level shifts are too rare for three folds to test that, so it is searched only
# where `_level_variation` is below this.
STEADY = 0.1


@dataclass(frozen=True)
class Unit:
    """Series that share weights."""

    series: np.ndarray
    choice: Choice
    spectrum: np.ndarray  # their mean


@dataclass(frozen=True)
class Plan:
    """The searched settings, ready to be fitted on any stretch of the same series."""

    edges: np.ndarray
    pooled: Choice
    units: tuple[Unit, ...]
    own_share: np.ndarray  # by horizon group: the share of the units' forecasts, the rest being the pooled one
    weighting: str
    extent: tuple[int, int] = (0, 0)  # the number of series that were searched, and their usual length

    def for_series(self, places: np.ndarray) -> "Plan":
        """For only the searched series at these places."""
        units = (replace(unit, series=np.flatnonzero(np.isin(places, unit.series))) for unit in self.units)
        return replace(self, units=tuple(unit for unit in units if len(unit.series)))

    def unit_of(self, panel: Panel) -> np.ndarray:
        """For series that were not searched: the unit that each is most like, or -1 if there are none."""
        if not self.units:
            return np.full(len(panel), -1)
        found = similarity.spectra(panel, self.extent[1])
        return np.asarray(np.argmin([np.sum((found - unit.spectrum) ** 2, axis=1) for unit in self.units], axis=0))


def _level_variation(panel: Panel) -> np.ndarray:
    """For each series, the share of its variance that lies between the means of its eighths."""
    mean, deviation = panel.standard
    sums = np.r_[0, np.cumsum(panel.values - np.repeat(mean, panel.lengths))]
    edges = panel.offsets[:-1, None] + np.linspace(0, panel.ends, 9).T.astype(np.int64)
    return np.mean((np.diff(sums[edges]) / np.maximum(np.diff(edges), 1)) ** 2, axis=1) / deviation**2


def _longest(folds: list[Split], units: list[np.ndarray], limit: int) -> int:
    return min(folds[0].training.longest(series, limit) for series in units)


def make_plan(panel: Panel, reach: int, space: Space, ctx: FitContext) -> Plan | None:
    """None if the series are too short to validate anything."""
    weighting = space.weighting or "calm"
    folds, edges, all_series = splits(panel, reach, weighting), space.edges(reach), np.arange(len(panel))
    steps = scored_steps(edges)
    if not _longest(folds, [all_series], 1):
        return None

    level_variation = _level_variation(panel)

    def searched(
        units: list[np.ndarray], limit: int, space: Space = space, is_group: bool = False
    ) -> tuple[Choice, np.ndarray]:
        """One choice for these units, and its error for each validation origin."""
        values = panel.ends[np.concatenate(units)].sum()
        sample = [series[:: int(np.ceil(values / SEARCH_VALUES))] for series in units]
        sample = sample if _longest(folds, sample, 1) else units
        objective = Objective(folds, sample, steps, is_group)
        steady = space.scope or level_variation[np.concatenate(units)].mean() < STEADY
        narrowed = space if steady else replace(space, scope="local")
        choice = getattr(search, space.search)(objective, narrowed, _longest(folds, sample, limit), panel.season, ctx)
        origins = [sum(fold.validation.count[np.concatenate(part)].sum() for fold in folds) for part in (units, sample)]
        return choice, search.cross_validated_error(objective) * origins[0] / max(origins[1], 1)

    pinned = space.pins_groups
    size = space.series_group or (len(panel) if pinned else 1 if len(panel) <= MAX_OWN else -(-len(panel) // CLUSTERS))
    groups = similarity.groups(panel, size)
    cells = [[series] if space.share_weights is not False else list(series[:, None]) for series in groups]
    enough = 1 if pinned else 4 * panel.season
    cells = [able for cell in cells if (able := [unit for unit in cell if _longest(folds, [unit], enough) == enough])]
    cells = [] if sum(map(len, cells)) == 1 and len(cells[0][0]) == len(panel) else cells
    with stage("ridge: searching"):
        pooled, pooled_error = searched([all_series], space.lookback or LONGEST)
    cells = [] if ctx.expired and not pinned else cells
    # With fewer training windows, a group has little use for a longer lookback than the pool's.
    usual = np.exp(np.average([np.log(s.lookback) for s in pooled.settings], weights=pooled.shares.sum(axis=1)))
    limit = space.lookback or (512 if usual < 700 else 1024)
    # Nor does it try the costly noise on frequencies, unless the pool gained from that.
    noisy = any(setting.noise != "none" for setting in pooled.settings)
    own = space if noisy or space.augmentation or space.search != "grid" else replace(space, augmentation="none")
    found = list(
        parallel_map(lambda cell: searched(cell, limit, own, True), cells, len(cells), "ridge: searching by series")
    )
    length = int(np.median(panel.ends))
    spectra = similarity.spectra(panel, length) if cells else np.zeros((0, 0))
    units = tuple(
        Unit(series, choice, spectra[series].mean(axis=0))
        for cell, (choice, _) in zip(cells, found, strict=True)
        for series in cell
    )
    share, width = np.full(len(steps), float(pinned and bool(units))), np.diff(edges)
    if units and not pinned:
        grouped = np.concatenate([unit.series for unit in units])
        if sum(fold.validation.count.sum() - fold.validation.count[grouped].sum() for fold in folds):
            pooled_error = searched([grouped], limit)[1]  # compare on the same origins
        gain = 1 - sum(error for _, error in found) / (pooled_error + 1e-300)
        share = np.clip(0.5 + (gain + np.average(gain, weights=width)) / 2 / (2 * DISAGREEMENT), 0, 1)
        share = np.round(share, 3) * (np.average(share, weights=width) > MIN_OWN_SHARE)
    return Plan(edges, pooled, units if share.any() else (), share, weighting, (len(panel), length))
