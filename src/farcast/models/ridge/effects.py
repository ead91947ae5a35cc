"""Covariates that are known ahead: their effect is taken out of the history, and put back into the forecast.

The effect is a regression of changes on changes, since levels that merely share a season or a trend would look related.
The lag of those changes, whether the response is piecewise linear, and how far each series may depart from the pooled
effect are chosen by cross-validation over blocks of the training rows.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np

from farcast.data.panel import Panel, ragged
from farcast.models.encoder import Encoder
from farcast.runtime import batches

BLOCKS = 4  # of cross-validation
KNOTS = 3  # of a piecewise-linear response
MOST_BENT = 30  # with more covariates than this, the response is linear: the work grows with the cube of the columns
PENALTIES = (1e-6, 1e-3, 1e-2, 1e-1)  # on the pooled effect, for each row
SHRINKAGES = (1e-3, 3.0, 30.0, 1e9)  # on a series' departure from the pooled effect, in rows
MAX_ROWS = 400_000


@dataclass(frozen=True)
class EffectSettings:
    lag: int
    piecewise: bool
    penalty: float
    shrinkage: float


def effect_by_column(panel: Panel, rows: np.ndarray, encoder: Encoder, slopes: np.ndarray) -> np.ndarray:
    """Rows x the encoder's columns. `slopes` is series x columns, in the series' units."""
    return np.asarray(encoder(panel.known_covariates[rows]) * slopes[panel.row_series[rows]])


@dataclass(frozen=True, eq=False)
class PooledEffects:
    """What the series of a fit share, and what other series' slopes are shrunk toward."""

    settings: EffectSettings
    encoder: Encoder
    slopes: np.ndarray  # in standard units
    series: int  # how many were pooled

    def slopes_of(self, panel: Panel) -> np.ndarray:
        sums = _products(panel, self.encoder, self.settings.lag, 1, self.series)[0]
        slopes = _solved(sums, self.encoder, self.settings.piecewise, self.slopes[:, None], self.settings.shrinkage)
        return slopes[..., 0] * panel.deviation[:, None]


def _products(panel: Panel, encoder: Encoder, lag: int, blocks: int, among: int) -> np.ndarray:
    """Blocks x series x (columns, then the target) squared: sums of products of changes over a lag."""
    number = np.clip(panel.ends - lag, 0, max(MAX_ROWS // among, 100))  # the latest rows
    width = len(encoder) + 1
    sums = np.zeros((len(panel) * blocks, width, width))
    series, place = ragged(number)
    rows = (panel.offsets[:-1] + panel.ends - number)[series] + place
    cell = series * blocks + place * blocks // number[series]
    for part in batches(len(rows), 1_000_000 // width):
        now, then = rows[part], rows[part] - lag
        change = (panel.values[now] - panel.values[then]) / panel.standard[1][series[part]]
        x = np.c_[encoder(panel.known_covariates[now]) - encoder(panel.known_covariates[then]), change]
        x *= (panel.observed[now] & panel.observed[then])[:, None]
        cells, first = np.unique(cell[part], return_index=True)
        for one, block in zip(cells, np.split(x, first[1:]), strict=True):
            sums[one] += block.T @ block
    return sums.reshape(len(panel), blocks, width, width).swapaxes(0, 1)


def _solved(sums: np.ndarray, encoder: Encoder, piecewise: bool, priors: np.ndarray, penalty: float) -> np.ndarray:
    """Sums x columns x priors: slopes that are pulled toward each of the priors, which are columns x priors."""
    used = np.flatnonzero(np.isnan(encoder.knot) | piecewise)
    xx, xy = sums.take(used, axis=1).take(used, axis=2), sums[:, used, -1:]
    slopes = np.tile(priors, (len(sums), 1, 1))
    slopes[:, used] += np.linalg.solve(xx + penalty * np.eye(len(used)), xy - xx @ priors[used])
    return slopes


def _slopes(
    sums: np.ndarray, encoder: Encoder, piecewise: bool, penalties: np.ndarray, shrinkage: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each series' slopes, and the pooled ones. The last axis of both runs over the penalties on the pool."""
    total, none = sums.sum(axis=0)[None], np.zeros((len(encoder), 1))
    pooled = np.concatenate([_solved(total, encoder, piecewise, none, penalty) for penalty in penalties], axis=2)
    return _solved(sums, encoder, piecewise, pooled[0], shrinkage) if len(sums) > 1 else pooled, pooled[0]


def choose_effects(panel: Panel, horizon: int) -> EffectSettings | None:
    """None if the covariates do not help to predict a change over about the horizon."""
    panel = panel.select(np.arange(0, len(panel), -(-len(panel) // 500)))
    bends = (False, True) if len(panel.known_covariate_names) <= MOST_BENT else (False,)
    encoder = Encoder.of(panel, "known", KNOTS * bends[-1])
    if not len(encoder):
        return None
    lags = [lag for lag in (1, *panel.seasons) if lag == 1 or 4 * lag <= np.median(panel.ends)]
    judged_on = next((lag for lag in lags[1:] if lag >= horizon), lags[-1])
    sums = {lag: _products(panel, encoder, lag, BLOCKS, len(panel)) for lag in lags}
    test, rows = sums[judged_on], min(panel.ends.sum(), MAX_ROWS)
    errors: dict[EffectSettings | None, float] = {None: test[..., -1, -1].sum() * 0.999}
    shrinkages = SHRINKAGES if len(panel) > 1 else SHRINKAGES[:1]
    for lag, piecewise, shrinkage in product(lags, bends, shrinkages):
        others = sums[lag].sum(axis=0) - sums[lag]
        slopes = np.array(
            [_slopes(one, encoder, piecewise, rows * np.array(PENALTIES), shrinkage)[0] for one in others]
        )
        residual = np.concatenate([-slopes, np.ones((BLOCKS, len(panel), 1, len(PENALTIES)))], axis=2)
        for penalty, error in zip(PENALTIES, np.sum(residual * (test @ residual), axis=(0, 1, 2)), strict=True):
            errors[EffectSettings(lag, piecewise, penalty, shrinkage)] = error
    return min(errors, key=lambda settings: round(errors[settings] / (errors[None] + 1e-300), 8))


def fit_effects(panel: Panel, settings: EffectSettings) -> tuple[PooledEffects, np.ndarray]:
    """Also gives each series' slopes."""
    encoder = Encoder.of(panel, "known", KNOTS * settings.piecewise)
    sums = _products(panel, encoder, settings.lag, 1, len(panel))[0]
    penalty = np.array([settings.penalty * min(panel.ends.sum(), MAX_ROWS)])
    slopes, pooled = _slopes(sums, encoder, settings.piecewise, penalty, settings.shrinkage)
    return PooledEffects(settings, encoder, pooled[:, 0], len(panel)), slopes[..., 0] * panel.deviation[:, None]
