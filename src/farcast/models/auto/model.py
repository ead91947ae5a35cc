"""`auto`: fitting its stages fold by fold, and forecasting through them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np

from farcast.data.panel import Origins, Panel
from farcast.data.series_table import SeriesTable
from farcast.distribution.forecast import Forecast
from farcast.distribution.recalibration import fit_stretch, stretched
from farcast.effects.model import Effects
from farcast.evaluation.metrics import mean, ratio
from farcast.evaluation.residuals import Holdout
from farcast.evaluation.splits import Fold, held_out_values
from farcast.models.auto.base_models import BaseModels, left_for_members
from farcast.models.auto.caveats import caveats
from farcast.models.auto.correction import Correction
from farcast.models.auto.features import Features
from farcast.models.auto.mix import Mix
from farcast.models.auto.validation import Validation, known_by
from farcast.models.base import DEFAULT_CONTEXT, FITTED_STATE, FitContext, FittedModel, ModelConfig, registered
from farcast.models.boosted.features import Layout
from farcast.models.ensemble import Leaderboard
from farcast.models.ensemble_weights import ranges
from farcast.models.naive import SeasonalNaive
from farcast.models.ridge.model import Ridge
from farcast.models.ridge.search import usual_lookback
from farcast.models.ridge.weights import blend
from farcast.models.smoothing.theta import Theta
from farcast.models.zero_shot.model import ZeroShot
from farcast.models.zero_shot.network import PROBABILITIES
from farcast.persistence.components import saved_as
from farcast.runtime import batches, single_blas, thread_map, track

VALIDATION_CELLS = 150_000  # origins x steps
LEAST_CELLS = 20_000
REPEATS = 12  # forecasts of each held-out value: more add little
VALIDATION_ORIGINS = (30, 2500)  # the fewest and the most
TREE_VALUES = 1000  # that validation must hold out, for trees to be tried
SHORT = 400  # series of under this many values get Theta
LONGEST_LOOKBACK = 900
BATCH_CELLS = 250_000
Fitter = Callable[[Panel], FittedModel]


@registered
@dataclass(frozen=True)
class Auto(ModelConfig):
    """The default. It needs no torch, and is deterministic unless a time limit cuts it short."""

    name = "auto"
    uses = ("calendar", "known", "past", "static")
    shift_invariant = False
    calibrated = True
    cost = 10

    def holdout(self, panel: Panel, horizon: int, brief: bool = False) -> Holdout:
        """Its own stages need folds, though fewer origins than the risk model does."""
        origins = min(VALIDATION_CELLS, max(REPEATS * held_out_values(panel, horizon), LEAST_CELLS)) // horizon
        return Holdout.of(panel, horizon, int(np.clip(origins, *VALIDATION_ORIGINS)) if brief else None)

    def fit(self, panel: Panel, horizon: int, ctx: FitContext = DEFAULT_CONTEXT) -> FittedModel:
        return self.cross_validate(self.holdout(panel, horizon, brief=True), ctx)[0]

    @single_blas()
    def cross_validate(self, holdout: Holdout, ctx: FitContext) -> tuple[FittedModel, Forecast]:
        panel, horizon, folds = holdout.panel, holdout.horizon, holdout.folds
        effects, series = Effects.fit(panel, horizon)
        rest = left_for_members(effects, panel, series)
        fitters, network = _other_members(rest, horizon, ctx.share(0.3)), ZeroShot().fit(panel, horizon)

        def base_models(ends: np.ndarray | None) -> BaseModels:
            rows = panel if ends is None else panel.until(ends)
            own, columns = (effects, series) if ends is None else Effects.fit(rows, horizon, like=effects)
            left = rest if ends is None else left_for_members(own, rows, columns)
            others = tuple(fit(left) for fit in fitters.values())
            context = max(network.context, *(other.context for other in others)) + own.reach
            return BaseModels(horizon, context, own, network, others, series=SeriesTable(rows.keys, columns))

        base, *by_fold = thread_map(base_models, [None, *(fold.ends for fold in folds)])
        names, features = ("zero-shot", *fitters), _features(holdout, base)
        stretch = np.ones((len(PROBABILITIES), horizon))
        prior = FittedAuto(
            horizon, max(base.context, features.layout.length if features else 1), base, names,
            Mix.prior(len(fitters), horizon), None, Correction(), stretch, _leaderboard(holdout, names, [], np.zeros(0)),
            notes=network.notes,
        )  # fmt: skip
        if not folds:
            return prior, prior.predict(panel, panel.latest[:1])[:0]
        fitted, forecast = _validated(prior, holdout, by_fold, features, ctx)
        notes = (*fitted.notes, *self.unused(panel, self.uses if fitted.features else ("known", "past")))
        if features and ctx.expired:
            notes += ("the time limit cut the trees short",)
        early = replace(prior, base=by_fold[0]) if ctx.sampled else None
        return replace(fitted, notes=(*notes, str(fitted.leaderboard)), early=early), forecast


def _other_members(rest: Panel, horizon: int, ctx: FitContext) -> dict[str, Fitter]:
    """Beside the network. Ridge searches only a part of its settings: the rest cost much, and gain nothing in the mix."""
    length = int(np.median(rest.ends))
    lookback = min(max(2 * usual_lookback(rest), 8 * min(rest.season, 7)), LONGEST_LOOKBACK, max(length // 4, 1))
    ridge = Ridge(lookback, augmentation="none", series_group=len(rest), weighting="calm")
    members: dict[str, Fitter] = {"ridge": ridge.searched(rest, horizon, ctx).fit}
    if rest.season <= 12 and (length < SHORT or rest.sparse):
        members["theta"] = partial(Theta().fit, horizon=horizon)
    return members | {"seasonal-naive": partial(SeasonalNaive().fit, horizon=horizon)}


def _features(holdout: Holdout, base: BaseModels) -> Features | None:
    """None if there is too little for trees to learn from."""
    panel = holdout.panel
    if held_out_values(panel, holdout.horizon) < TREE_VALUES:
        return None
    return Features(Layout.of(panel, holdout.horizon), base.effects.strongest_covariates(panel, base.series.columns))


def _validated(
    prior: "FittedAuto", holdout: Holdout, by_fold: list[BaseModels], features: Features | None, ctx: FitContext
) -> tuple["FittedAuto", Forecast]:
    """Learn the mix, the trees and the stretch from the folds' base forecasts. Also gives the out-of-fold forecasts."""
    panel, folds, correction = holdout.panel, holdout.folds, prior.correction
    found, raw = None, np.zeros((3, 0, holdout.horizon))
    for place, (fold, base) in enumerate(track(zip(folds, by_fold, strict=True), "validating", len(folds))):
        features, latest = _forecast_fold(
            holdout, fold, base, features, slice(raw.shape[1], raw.shape[1] + len(fold.origins))
        )
        raw = np.hstack([raw, correction.raw(latest.features, latest.unit.shape)])
        found = found.plus(latest) if found else latest
        is_last = place == len(folds) - 1
        if features or is_last:
            known = found if is_last else found.before(folds[place + 1].ends)
            mix = Mix.fit(known)
            errors = known.errors - mix(known.leans)
            correction = correction.judged(known, errors, raw)
        if features:
            correction = (correction.trusted() if is_last else correction).grown(
                known, errors, raw, (place + 1) / len(folds), ctx
            )
    assert found
    fitted = replace(
        prior, mix=mix, correction=correction, features=features if correction.location or correction.scale else None
    )
    forecast = fitted.corrected(found.network, found.unit, found.leans, raw)

    def stretch(ends: np.ndarray) -> np.ndarray:
        known = known_by(found.origins, holdout.horizon, ends)
        rows, actual = known[:, 0], np.where(known, found.actual, np.nan)
        return fit_stretch(
            forecast[rows], actual[rows], found.weight[rows], found.origins[rows], blend(ranges(holdout.horizon))
        )

    # Each fold is stretched as the folds before it suggest, so the coverage that is reported is out of sample.
    *earlier, final = thread_map(stretch, [*(fold.ends for fold in folds), panel.ends])
    stops = np.cumsum([0, *(len(fold.origins) for fold in folds)])
    parts = [
        stretched(forecast[start:stop], one[:, None])
        for (start, stop), one in zip(pairwise(stops), earlier, strict=True)
    ]
    points = [found.network.point, *(found.network.point + found.leans[:-1] * found.unit), forecast.point]
    board = _leaderboard(holdout, prior.names, points, mix.weights.mean(axis=1))
    return replace(fitted, stretch=final, leaderboard=board), Forecast.join(parts, holdout.horizon)


def _forecast_fold(
    holdout: Holdout, fold: Fold, base: BaseModels, features: Features | None, rows: slice
) -> tuple[Features | None, Validation]:
    """Also gives the features, now with their names."""
    forecasts, x = base.forecasts(holdout.panel, fold.origins), np.zeros((0, 0), np.float32)
    if features:
        names, x = features.of(forecasts)
        features = replace(features, names=names)
    return features, Validation(
        holdout.panel, fold.origins, forecasts.network, forecasts.unit, forecasts.leans, x, holdout.actual[rows],
        holdout.mase_scale[rows],
    )  # fmt: skip


def _leaderboard(
    holdout: Holdout, names: tuple[str, ...], points: list[np.ndarray], weights: np.ndarray
) -> Leaderboard:
    """`points` are those of the members but seasonal naive, and then the whole model's."""
    if not points:
        return Leaderboard(
            (*names[:-1], "ensemble", "seasonal naive"),
            np.full(len(names) + 1, np.nan),
            np.full(len(names), np.nan),
        )
    mase = [mean(np.abs(holdout.scaled_errors(point))) for point in (*points, holdout.seasonal_naive)]
    return Leaderboard((*names[:-1], "ensemble", "seasonal naive"), np.array(mase), weights)


@saved_as("auto.fitted", f"{FITTED_STATE} base names mix features correction stretch leaderboard")
@dataclass(frozen=True, eq=False)
class FittedAuto(FittedModel):
    base: BaseModels
    names: tuple[str, ...]  # of the members
    mix: Mix
    features: Features | None  # None without trees
    correction: Correction
    stretch: np.ndarray  # probabilities x steps
    leaderboard: Leaderboard

    @property
    def weights(self) -> np.ndarray:
        return self.mix.weights

    @property
    def padded(self) -> int:
        return max(member.padded for member in (self.base.network, *self.base.others))

    def predict(self, panel: Panel, origins: Origins) -> Forecast:
        def forecast(part: slice) -> Forecast:
            base = self.base.forecasts(panel, origins[part])
            raw = self.correction.raw(self.features.of(base)[1] if self.features else np.zeros(0), base.unit.shape)
            return stretched(self.corrected(base.network, base.unit, base.leans, raw), self.stretch[:, None])

        return Forecast.join(
            [forecast(part) for part in batches(len(origins), BATCH_CELLS // self.horizon)], self.horizon
        )

    def corrected(self, network: Forecast, unit: np.ndarray, leans: np.ndarray, raw: np.ndarray) -> Forecast:
        """The network's forecast, moved by the mix and the trees, and as wide as the trees say."""
        (location, scale), median = self.correction.trust, network.quantile(0.5)
        above = (np.array(network.probabilities) > 0.5).astype(int)
        move = (self.mix(leans) + location * raw[0]) * unit
        quantiles = median + (network.quantiles - median) * np.exp(scale * raw[1:])[above]
        # A higher mean of sparse demand is more sales on some days, and not a little on each of the days without any.
        shares = np.clip(np.nan_to_num(ratio(quantiles, network.point), nan=1), 0, 1) if self.base.network.sparse else 1
        assert network.mean is not None
        return Forecast(network.point + move, network.probabilities, quantiles + shares * move, network.mean + move)

    def caveats(self, panel: Panel, origins: Origins) -> list[str]:
        return caveats(self.base, panel, origins)
