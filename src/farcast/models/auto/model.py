"""`auto`, the default model: its members, and how they are fitted for each fold."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from farcast.data.panel import Panel
from farcast.data.series_table import SeriesTable
from farcast.distribution.forecast import Forecast
from farcast.effects.model import Effects
from farcast.errors import some
from farcast.evaluation.residuals import Holdout
from farcast.evaluation.splits import held_out_values
from farcast.models.auto.base_models import BaseModels, left_for_members
from farcast.models.auto.correction import Correction
from farcast.models.auto.earlier_years import EarlierYears, suits_earlier_years
from farcast.models.auto.features import Features
from farcast.models.auto.fitted import FittedAuto
from farcast.models.auto.mix import Mix
from farcast.models.auto.stages import validated
from farcast.models.base import DEFAULT_CONTEXT, FitContext, FittedModel, ModelConfig, registered
from farcast.models.boosted.features import Layout
from farcast.models.ensemble import Leaderboard
from farcast.models.naive import SeasonalNaive
from farcast.models.ridge.model import Ridge
from farcast.models.ridge.search import usual_lookback
from farcast.models.smoothing.theta import Theta
from farcast.models.zero_shot.model import ZeroShot
from farcast.models.zero_shot.network import PROBABILITIES
from farcast.runtime import single_blas, stage, thread_map, timed

VALIDATION_CELLS = 150_000  # origins x steps
LEAST_CELLS = 20_000
REPEATS = 12  # forecasts of each held-out value: more add little
VALIDATION_ORIGINS = (12, 2500)  # the fewest and the most
TREE_VALUES = 1000  # that validation must hold out, for trees to be tried
SHORT = 400  # series of under this many values get Theta
LONGEST_LOOKBACK = 900
Fitter = Callable[[Panel], FittedModel]


@registered
@dataclass(frozen=True)
class Auto(ModelConfig):
    """The default. It needs no torch, and is deterministic unless a time limit cuts it short."""

    name = "auto"
    uses = ("calendar", "known", "past", "static")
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
        with stage("learning effects"):
            (effects, series), seconds = timed(Effects.fit, panel, horizon, None, ctx.share(0.15).deadline)
        rest = left_for_members(effects, panel, series)
        fitters, network = _other_members(rest, horizon, ctx.share(0.3)), ZeroShot().fit(panel, horizon)

        def base_models(ends: np.ndarray | None) -> BaseModels:
            rows = panel if ends is None else panel.until(ends)
            own, columns = (
                (effects, series) if ends is None else Effects.fit(rows, horizon, effects, ctx.share(0.2).deadline)
            )
            left = rest if ends is None else left_for_members(own, rows, columns)
            others = tuple(fit(left) for fit in fitters.values())
            return BaseModels.of(own, SeriesTable(rows.keys, columns), network, others)

        # Short of time, the first fold's models serve the later folds too.
        refits = len(folds) if ctx.seconds_left > 2 * len(folds) * seconds else 1
        with stage("fitting the base models"):
            base, *by_fold = thread_map(base_models, [None, *(fold.ends for fold in folds[:refits])])
        by_fold += by_fold[-1:] * (len(folds) - refits)
        prior = _unvalidated(base, ("zero-shot", *fitters), _features(holdout, base))
        untaught = replace(prior, features=None)
        if not folds:
            return untaught, untaught.predict(panel, panel.latest[:1])[:0]
        fitted, forecast = validated(prior, holdout, by_fold, ctx)
        notes = [*network.notes]
        if panel.spec.static and not fitted.features:
            notes.append(f"auto found no gain from {some(panel.spec.static)}, or too little data to tell")
        if ctx.expired:
            notes.append("the time limit cut the fit short")
        early = replace(untaught, base=by_fold[0]) if ctx.sampled else None
        return replace(fitted, notes=(*notes, str(fitted.leaderboard)), early=early), forecast


def _unvalidated(base: BaseModels, names: tuple[str, ...], features: Features | None) -> FittedAuto:
    """With the mix and the quantiles that suit no evidence, and no trees yet."""
    horizon, context = base.horizon, max(base.context, features.layout.length if features else 1)
    mix, stretch = Mix.prior(names, horizon), np.ones((len(PROBABILITIES), horizon))
    unknown = np.full(len(names) + 1, np.nan)
    board = Leaderboard((*names[:-1], "ensemble", "seasonal naive"), unknown, mix.weights.mean(axis=1))
    return FittedAuto(horizon, context, base, names, mix, features, Correction(), stretch, board)


def _other_members(rest: Panel, horizon: int, ctx: FitContext) -> dict[str, Fitter]:
    """Beside the network. Ridge searches only a part of its settings: the rest cost much, and gain nothing in the mix."""
    length = int(np.median(rest.ends))
    lookback = min(max(2 * usual_lookback(rest), 8 * min(rest.season, 7)), LONGEST_LOOKBACK, max(length // 4, 1))
    ridge = Ridge(lookback, augmentation="none", series_group=len(rest), weighting="calm")
    members: dict[str, Fitter] = {"ridge": ridge.searched(rest, horizon, ctx).fit}
    if rest.season <= 12 and (length < SHORT or rest.sparse):
        members["theta"] = partial(Theta().fit, horizon=horizon)
    if suits_earlier_years(rest, horizon):
        members["earlier years"] = partial(EarlierYears.of, horizon=horizon)
    return members | {"seasonal-naive": partial(SeasonalNaive().fit, horizon=horizon)}


def _features(holdout: Holdout, base: BaseModels) -> Features | None:
    """None if there is too little for trees to learn from."""
    panel = holdout.panel
    if held_out_values(panel, holdout.horizon) < TREE_VALUES:
        return None
    return Features(Layout.of(panel, holdout.horizon), base.effects.strongest_covariates(panel, base.series.columns))
