"""The network's inputs, for training and for forecasting alike.

The median is a baseline, which is the recent level plus the seasons, and a weighted sum of *terms*. A term is the
amount by which one simple forecast differs from the baseline. The network gives the weights and the spread, from the
terms and from *statistics* that say how such forecasts have fared. Nothing here depends on the data's units.

Model files hold weights for exactly these columns. To change one, save the fitted model under a new version, and keep
this arithmetic for the old one.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from farcast.models.zero_shot.block import Baseline, Block, at_phase
from farcast.models.zero_shot.decomposition import decompose
from farcast.models.zero_shot.history import History, Seasons
from farcast.models.zero_shot.level_features import change_block, level_block, step_block, trend_block
from farcast.models.zero_shot.masked import columns, smoothed
from farcast.models.zero_shot.scaling import Scaled
from farcast.models.zero_shot.season_features import season_block
from farcast.models.zero_shot.year_features import year_block

AXES = {"level_terms": 2, "origin_statistics": 2, "trend_terms": 3, "season_terms": 3, "step_statistics": 3}
NO_FLOOR = np.float32(-1e9)


class Inputs(NamedTuple):
    """Arrays of NumPy or of torch, on the origin's scale. They run over origins, then any steps, then any columns."""

    level_terms: Any  # of an origin
    origin_statistics: Any
    trend_terms: Any  # of a step: terms that move the level, and so scale the seasons with it
    season_terms: Any  # of a step: the rest
    step_statistics: Any
    baseline: Any
    seasonal_index: Any  # the seasons as a share of the level
    average: Any  # the long-run mean, with its seasons
    floor: Any  # for each origin: the data's 0, if the series has touched it and never been below


def inputs(
    history: History, seasons: Seasons, steps: np.ndarray, least_unit: np.ndarray | float = 0
) -> tuple[Inputs, Scaled]:
    """`steps` is origins x steps, where 0 follows the last observed value. Also gives the scale."""
    base = _baseline(history, seasons, steps, least_unit)
    scaled, found = base.scaled, base.parts.seasons
    blocks = [level_block(base), trend_block(base), change_block(base), step_block(base)]
    blocks += [season_block(base, found[place]) if place < len(found) else _absent("season", steps) for place in (0, 1)]
    has_year = (history.lengths >= seasons.year / 2) & seasons.yearly
    blocks.append(year_block(base, history).only(has_year) if has_year.any() else _absent("year", steps))
    joined = (columns([part for block in blocks for part in getattr(block, name)], AXES[name]) for name in AXES)

    usual, additive = smoothed(scaled.raw, max(8 * seasons.short, 48)), np.isinf(base.parts.height)[:, None]
    average = usual + np.where(additive, base.forecast - base.level, (usual - scaled.zero[:, None]) * base.index)
    floor = np.where(~scaled.signed & (scaled.at_zero == 1).any(axis=1), scaled.zero, NO_FLOOR)
    return Inputs._make([*joined, base.forecast, base.index, average, floor]), scaled


def _baseline(history: History, seasons: Seasons, steps: np.ndarray, least_unit: np.ndarray | float = 0) -> Baseline:
    scaled = Scaled.of(history.recent(seasons.window, seasons.longest), seasons, least_unit)
    periods = [period for period in (seasons.short, seasons.long) if period > 1]
    parts = decompose(scaled.clean, periods, scaled.zero, scaled.signed)
    level = smoothed(parts.adjusted, 3)
    seasonal = sum((at_phase(season.shape, steps) for season in parts.seasons), np.zeros(steps.shape, np.float32))
    index = np.clip(seasonal / parts.height[:, None], -1, 4)
    return Baseline(scaled, seasons, parts, steps, level, level + parts.amplitude[:, None] * seasonal, index)


def _absent(name: str, steps: np.ndarray) -> Block:
    """Zeros in place of a season that the data does not have."""
    widths = _widths(name)
    return Block(*([np.zeros((*steps.shape[: AXES[key] - 1], widths[key]), np.float32)] for key in AXES))


@cache
def _widths(name: str) -> dict[str, int]:
    """A block's numbers of columns, which are the same for any data."""
    history = History(np.arange(9.0), np.ones(9, bool), np.array([9]), np.array([9]))
    base = _baseline(history, Seasons(2, 0, True), np.zeros((1, 1), int))
    block = season_block(base, base.parts.seasons[0]) if name == "season" else year_block(base, history)
    return {key: sum(part.size for part in getattr(block, key)) for key in AXES}
