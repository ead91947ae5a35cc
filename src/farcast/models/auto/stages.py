"""What the validation folds teach `auto`: the mix, the trees and the stretch of the quantiles."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from farcast.distribution.forecast import Forecast
from farcast.distribution.recalibration import fit_stretch, stretched
from farcast.evaluation.metrics import mean
from farcast.evaluation.residuals import Holdout
from farcast.models.auto.base_models import BaseModels
from farcast.models.auto.fitted import FittedAuto
from farcast.models.auto.validation import Validation
from farcast.models.base import FitContext
from farcast.models.ensemble_weights import ranges
from farcast.models.ridge.weights import blend
from farcast.models.slow_sellers import slow_sellers
from farcast.runtime import thread_map, track


def validated(
    prior: FittedAuto, holdout: Holdout, by_fold: list[BaseModels], ctx: FitContext
) -> tuple[FittedAuto, Forecast]:
    """The model with those stages fitted, and its out-of-fold forecasts. `by_fold` saw only earlier rows."""
    fitted, found, raw = _mix_and_trees(prior, holdout, by_fold, ctx)
    forecast = fitted.corrected(found.network, found.unit, found.leans, raw)
    forecast = forecast.with_mean_at(slow_sellers(holdout.panel, found.origins, found.network))
    by_range = blend(ranges(holdout.horizon))

    def stretch(ends: np.ndarray) -> np.ndarray:
        actual = found.before(ends).actual
        rows = ~np.isnan(actual).all(axis=1)
        return fit_stretch(forecast[rows], actual[rows], found.weight[rows], found.origins[rows], by_range)

    # Each fold is stretched as the folds before it suggest, so the coverage that is reported is out of sample.
    *earlier, final = thread_map(stretch, [*(fold.ends for fold in holdout.folds), holdout.panel.ends])
    parts = [stretched(forecast[rows], one[:, None]) for rows, one in zip(_rows(holdout), earlier, strict=True)]
    others = found.network.point + found.leans[:-1] * found.unit
    points = (found.network.point, *others, forecast.point, holdout.seasonal_naive)
    mase = np.array([mean(np.abs(holdout.scaled_errors(point))) for point in points])
    board = replace(prior.leaderboard, mase=mase, weights=fitted.weights.mean(axis=1))
    return replace(fitted, stretch=final, leaderboard=board), Forecast.join(parts, holdout.horizon)


def _rows(holdout: Holdout) -> list[slice]:
    """Each fold's, among the origins of all."""
    return [slice(*ends) for ends in pairwise(np.cumsum([0, *(len(fold.origins) for fold in holdout.folds)]))]


def _mix_and_trees(
    prior: FittedAuto, holdout: Holdout, by_fold: list[BaseModels], ctx: FitContext
) -> tuple[FittedAuto, Validation, np.ndarray]:
    """Also gives the folds' base forecasts, and what the trees made of each fold before they had seen it."""
    folds, features, correction = holdout.folds, None if ctx.expired else prior.features, prior.correction
    found, raw = None, np.zeros((3, 0, holdout.horizon))
    for place, rows in enumerate(track(_rows(holdout), "validating", len(folds))):
        origins = folds[place].origins
        base, x = by_fold[place].forecasts(holdout.panel, origins), np.zeros((0, 0), np.float32)
        if features:
            names, x = features.of(base)
            features = replace(features, names=names)
        actual, scale = holdout.actual[rows], holdout.mase_scale[rows]
        latest = Validation(holdout.panel, origins, base.network, base.unit, base.leans, x, actual, scale)
        found, raw = found.plus(latest) if found else latest, np.hstack([raw, correction.raw(x, base.unit.shape)])
        is_last = place == len(folds) - 1
        if features or is_last:
            known = found if is_last else found.before(folds[place + 1].ends)
            mix = prior.mix.fitted(known)
        if features:
            errors = known.errors - mix(known.leans)
            correction = correction.judged(known, errors, raw)
            correction = correction.trusted() if is_last else correction
            correction = correction.grown(known, errors, raw, (place + 1) / len(folds), ctx)
    assert found
    features = features if correction.location or correction.scale else None
    return replace(prior, mix=mix, correction=correction, features=features), found, raw
