"""Covariates that are known ahead: their effect is taken out of the history, and put back into the forecast.

The effect is a regression of changes on changes, since levels that merely share a season or a trend would look
related. The lag of those changes, bends in the response, and how far each series may depart from the pooled effect
are chosen by cross-validation over blocks of the training rows.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np

from farcast.data.panel import Panel, ragged
from farcast.models.encoder import Encoder
from farcast.runtime import batches

BLOCKS = 4
KNOTS = 3
PENALTIES = (1e-6, 1e-3, 1e-2, 1e-1)  # on the pooled effect, for each row
SHRINKAGES = (1e-3, 3.0, 30.0, 1e9)  # on a series' departure from the pooled effect, in rows
MAX_ROWS = 400_000


@dataclass(frozen=True)
class Recipe:
    lag: int
    bends: bool
    penalty: float
    shrinkage: float


def effect_by_column(panel: Panel, rows: np.ndarray, encoder: Encoder, slopes: np.ndarray) -> np.ndarray:
    """Rows x the encoder's columns. `slopes` is series x columns, in the series' units."""
    return np.asarray(encoder(panel.known_covariates[rows]) * slopes[panel.row_series[rows]])


@dataclass(frozen=True, eq=False)
class PooledEffects:
    """What the series of a fit share, and what other series' slopes are shrunk toward."""

    recipe: Recipe
    encoder: Encoder
    slopes: np.ndarray  # in standard units
    series: int  # how many were pooled

    def slopes_of(self, panel: Panel) -> np.ndarray:
        sums = _products(panel, self.encoder, self.recipe.lag, 1, self.series)[0]
        return _solved(sums, self.encoder, self.recipe, self.slopes, self.recipe.shrinkage) * panel.deviation[:, None]


def _products(panel: Panel, encoder: Encoder, lag: int, blocks: int, among: int) -> np.ndarray:
    """Blocks x series x (columns, then the target) squared: sums of products of changes over a lag."""
    number = np.clip(panel.ends - lag, 0, max(MAX_ROWS // among, 100))  # the latest rows
    width = len(encoder) + 1
    sums = np.zeros((len(panel) * blocks, width, width))
    series, place = ragged(number)
    rows = (panel.offsets[:-1] + panel.ends - number)[series] + place
    cell = series * blocks + place * blocks // number[series]
    for part in batches(len(rows), 4_000_000 // width**2):
        now, then = rows[part], rows[part] - lag
        change = (panel.values[now] - panel.values[then]) / panel.standard[1][series[part]]
        x = np.c_[encoder(panel.known_covariates[now]) - encoder(panel.known_covariates[then]), change]
        x *= (panel.observed[now] & panel.observed[then])[:, None]
        cells, first = np.unique(cell[part], return_index=True)
        sums[cells] += np.add.reduceat(x[:, :, None] * x[:, None, :], first)
    return sums.reshape(len(panel), blocks, width, width).swapaxes(0, 1)


def _solved(sums: np.ndarray, encoder: Encoder, recipe: Recipe, prior: np.ndarray, penalty: float) -> np.ndarray:
    """For each of the sums, slopes that are pulled toward the prior."""
    used = np.flatnonzero(np.isnan(encoder.knot) | recipe.bends)
    xx, xy = sums[:, used[:, None], used], sums[:, used, -1]
    slopes = np.tile(prior, (len(sums), 1))
    slopes[:, used] += np.linalg.solve(xx + penalty * np.eye(len(used)), (xy - xx @ prior[used])[..., None])[..., 0]
    return slopes


def _slopes(sums: np.ndarray, encoder: Encoder, recipe: Recipe, rows: float) -> tuple[np.ndarray, np.ndarray]:
    """Each series' slopes, and the pooled ones."""
    pooled = _solved(sums.sum(axis=0)[None], encoder, recipe, np.zeros(len(encoder)), recipe.penalty * rows)
    return _solved(sums, encoder, recipe, pooled[0], recipe.shrinkage) if len(sums) > 1 else pooled, pooled[0]


def choose_recipe(panel: Panel, horizon: int) -> Recipe | None:
    """None if the covariates do not help to foresee a change over about the horizon."""
    panel = panel.select(np.arange(0, len(panel), -(-len(panel) // 500)))
    encoder = Encoder.of(panel, "known", KNOTS)
    if not len(encoder):
        return None
    lags = [lag for lag in (1, *panel.seasons) if lag == 1 or 4 * lag <= np.median(panel.ends)]
    judged_on = next((lag for lag in lags[1:] if lag >= horizon), lags[-1])
    sums = {lag: _products(panel, encoder, lag, BLOCKS, len(panel)) for lag in lags}
    test, rows = sums[judged_on], min(panel.ends.sum(), MAX_ROWS)
    errors: dict[Recipe | None, float] = {None: test[..., -1, -1].sum() * 0.999}
    for lag, bends, penalty, shrinkage in product(
        lags, (False, True), PENALTIES, SHRINKAGES[: 1 + 3 * (len(panel) > 1)]
    ):
        recipe, whole = Recipe(lag, bends, penalty, shrinkage), sums[lag].sum(axis=0)
        slopes = np.array([_slopes(whole - block, encoder, recipe, rows)[0] for block in sums[lag]])
        residual = np.concatenate([-slopes, np.ones((BLOCKS, len(panel), 1))], axis=2)
        errors[recipe] = np.einsum("bsi,bsij,bsj->", residual, test, residual)
    return min(errors, key=lambda recipe: round(errors[recipe] / (errors[None] + 1e-300), 8))


def fit_effects(panel: Panel, recipe: Recipe) -> tuple[PooledEffects, np.ndarray]:
    """Also gives each series' slopes."""
    encoder = Encoder.of(panel, "known", KNOTS)
    sums = _products(panel, encoder, recipe.lag, 1, len(panel))[0]
    slopes, pooled = _slopes(sums, encoder, recipe, min(panel.ends.sum(), MAX_ROWS))
    return PooledEffects(recipe, encoder, pooled, len(panel)), slopes * panel.deviation[:, None]
