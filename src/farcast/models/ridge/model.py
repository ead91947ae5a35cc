"""The `ridge` model: search once, then solve for the weights on whatever rows are given."""

from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from farcast.data.panel import Origins, Panel
from farcast.data.series_table import SeriesTable
from farcast.distribution.forecast import Forecast
from farcast.errors import count, some
from farcast.evaluation.metrics import seasonal_naive
from farcast.evaluation.residuals import Holdout
from farcast.evaluation.splits import Fold
from farcast.models.base import (
    DEFAULT_CONTEXT,
    FITTED_STATE,
    FitContext,
    FittedModel,
    ModelConfig,
    Sums,
    forecast_folds,
    registered,
)
from farcast.models.naive import FittedNaive
from farcast.models.ridge.lags import Lags, fit_lags, lag_columns
from farcast.models.ridge.leads import Leads, fit_leads
from farcast.models.ridge.plan import Plan, make_plan
from farcast.models.ridge.preparation import Preparation, Transforms, choose_transforms, prepare, prepared
from farcast.models.ridge.space import Space
from farcast.persistence.components import saved_as
from farcast.runtime import single_blas

AMPLE_WINDOWS, AMPLE_ROWS = 5, 2000


@registered
@dataclass(frozen=True)
class Ridge(Space, ModelConfig):
    """A linear map from the last values to the whole horizon, with its preprocessing searched on validation data.

    A setting that is left as `None` is chosen for you.

    Args:
        lookback: how many past values the map reads.
        trailing_share: the share of them, from the end, that gives the mean and standard deviation.
        scope: "local" centres each window on that mean; "global" leaves it as it is and adds an intercept.
        alpha: the ridge penalty for each training window, on standardised series.
        augmentation: "none", or noise in "time" or on "frequency" amplitudes, taken in expectation.
        strength: that noise's standard deviation.
        horizon_group: how many steps share settings.
        series_group: how many similar series share settings.
        share_weights: whether those series share weights too.
        weighting: of training windows: "equal", "calm" (less where volatile) or "recent" (also less with age).
        log: work on logarithms; never if a value is negative.
        long_season: first take out a yearly pattern, which the lookback cannot reach.
        search: "grid", or "tpe" for Optuna, which needs the `tune` extra.
        trials: with "tpe", the trials for each group of steps and of series.

    Example:
        >>> farcast.forecast("load.csv", 48, model=farcast.Ridge(lookback=168))
    """

    name = "ridge"
    uses = ("known", "past")
    cost = 8

    @property
    def sample_values(self) -> float:
        return np.inf if self.pins_groups else super().sample_values  # a sample cannot stand for groups of a set size

    def fit(self, panel: Panel, horizon: int, ctx: FitContext = DEFAULT_CONTEXT) -> FittedModel:
        """Search the settings, and solve for the weights. Series that are too short get seasonal naive, with a note."""
        return self.cross_validate(Holdout(panel, horizon), ctx)[0]

    def cross_validate(self, holdout: Holdout, ctx: FitContext) -> tuple[FittedModel, Forecast]:
        """Search the settings once, and then solve for the weights before each fold and on all the rows.

        With ample rows before the first fold, more would hardly change the weights, so its model serves all the folds.
        """
        panel, horizon = holdout.panel, holdout.horizon
        with single_blas():
            searched = self.searched(panel, horizon, ctx.share(0.6))

            if holdout.folds and searched.has_ample(first := holdout.folds[0].ends):
                holdout = replace(holdout, folds=[Fold(first, holdout.origins)])

            def fit_fold(place: int) -> FittedModel:
                return searched.fit(panel.until(holdout.folds[place].ends))

            in_turn = bool(searched.plan and searched.plan.units)
            early, forecast = forecast_folds(holdout, fit_fold, ctx, "ridge: calibrating", in_turn)
            fitted = searched.fit(panel)
        notes = list(fitted.notes)
        if isinstance(fitted, FittedRidge) and (used := fitted.lags.lookback) < (self.lookback or 0):
            notes.append(f"the series are too short for a lookback of {self.lookback}, so ridge uses {used}")
        return replace(fitted, notes=tuple(notes), early=early), forecast

    def searched(self, panel: Panel, horizon: int, ctx: FitContext = DEFAULT_CONTEXT) -> "Searched":
        """Choose the settings. Members of one ensemble share the search.

        Args:
            panel, horizon, ctx: as for `fit`.

        Returns:
            The settings, whose `fit` solves for the weights on any rows of the same series.

        Example:
            >>> farcast.Ridge().searched(panel, 12).fit(panel.until(panel.ends - 12))
        """
        if not any(one is panel for one in ctx.shared.values()):
            return self._searched(panel, horizon, ctx)
        if self not in ctx.shared:
            ctx.shared[self] = self._searched(panel, horizon, ctx)
        return cast(Searched, ctx.shared[self])

    def _searched(self, panel: Panel, horizon: int, ctx: FitContext) -> "Searched":
        # A direct map needs windows longer than its steps. Short series get fewer steps, applied recursively.
        length = np.median(np.repeat(panel.ends, np.ceil(panel.ends / panel.ends.mean()).astype(int)))
        reaches = list(dict.fromkeys(int(np.clip(length // part, 1, horizon)) for part in (5, 20, np.inf)))
        transforms = choose_transforms(
            panel, horizon, reaches[0], self.log, self.long_season, self.weighting, ctx.share(0.5)
        )
        rest = prepared(panel, transforms)
        plans = (make_plan(rest, reach, replace(self, weighting=transforms.weighting), ctx) for reach in reaches)
        return Searched(horizon, next((plan for plan in plans if plan), None), transforms, panel.keys)


@dataclass(frozen=True)
class Searched:
    """The result of the search: all the settings, and no weights yet."""

    horizon: int
    plan: Plan | None
    transforms: Transforms
    keys: np.ndarray  # of the series that were searched

    def has_ample(self, rows: np.ndarray) -> bool:
        """Whether every series has many times the rows that one training window spans."""
        if self.plan is None or self.transforms.cycle or self.transforms.weighting == "recent":
            return False
        lookback = max(setting.lookback for setting in self.plan.pooled.settings)
        return bool(rows.min() >= max(AMPLE_WINDOWS * (lookback + self.plan.edges[-1]), AMPLE_ROWS))

    def pooled(self) -> "Searched":
        return replace(self, plan=self.plan and replace(self.plan, units=()))

    def fit(self, panel: Panel, hidden: np.ndarray | None = None) -> FittedModel:
        """Solve for the weights on these rows of the searched series, less any that are `hidden`."""
        preparation, series = prepare(panel, self.transforms)
        rest = preparation.apply(panel, series)[0]
        plan = self.plan and self.plan.for_series(panel.match(self.keys))
        if plan is None or (found := fit_lags(rest, plan, hidden)) is None:
            note = f"the longest series has {count(int(panel.ends.max()), 'value')}, too few for ridge: used seasonal naive"
            return FittedNaive(self.horizon, panel.season, notes=(note,))
        lags, series = found[0], series.with_columns(found[1])
        leads = fit_leads(rest, lags, series, self.horizon) if panel.spec.past else None
        unused = () if self.transforms.effects else panel.known_covariate_names
        if not leads:
            unused += panel.spec.past
        notes = (f"ridge found no gain from {some(unused)} in validation",) if unused else ()
        context = max(lags.lookback, panel.season, leads.length if leads else 1)
        shortest = min(lags.lookback, max(2 * panel.season, 8, lags.lookback // 8))
        parts = preparation, lags, leads, shortest, plan.weighting, replace(self, plan=plan, keys=panel.keys)
        return FittedRidge(self.horizon, context, *parts, notes=notes, series=series)


@saved_as("ridge.fitted", f"{FITTED_STATE} preparation lags leads shortest weighting")
@dataclass(frozen=True, eq=False)
class FittedRidge(FittedModel):
    preparation: Preparation
    lags: Lags
    leads: Leads | None
    shortest: int  # a series with less history than this gets seasonal naive
    weighting: str
    searched: Searched | None = None  # not saved: only a fit on a sample, and a backtest, need it

    def predict(self, panel: Panel, origins: Origins) -> Forecast:
        rest, effect = self.preparation.apply(panel, self.series)
        point = self.lags(rest, self.series, origins, self.horizon)
        if self.leads:
            point += self.leads(rest, origins, self.lags.scale(rest, self.series, origins))
        point = self.preparation.undo(panel, self.series, origins, point, effect)
        if (short := origins.position < self.shortest).any():
            point[short] = seasonal_naive(panel, origins[short], self.horizon, panel.season)
        return Forecast(point)

    def caveats(self, panel: Panel, origins: Origins) -> list[str]:
        note = f"seasonal naive for {{count}} with under {self.shortest} values, too short for ridge: {{names}}"
        return panel.noted(note, origins.mask(origins.position < self.shortest, len(panel)))

    def refitted(self, panel: Panel) -> FittedModel | None:
        if not self.searched or (self.preparation.log and panel.values.min() < 0):
            return None
        with single_blas():
            return self.searched.fit(panel)

    def measure(self, panel: Panel) -> SeriesTable:
        return self._measured(panel)[0]

    def _measured(self, panel: Panel) -> tuple[SeriesTable, Panel, Plan]:
        """Each series gets the map of the searched series that it is most like. Also gives what is left for the lags."""
        assert self.searched and self.searched.plan
        plan, series = self.searched.plan, prepare(panel, self.searched.transforms, self.preparation.effects)[1]
        rest = self.preparation.apply(panel, series)[0]
        maps = np.array([*(self.series["map"][unit.series[0]] for unit in plan.units), 0], np.int32)
        return series.with_columns(lag_columns(rest, maps[plan.unit_of(rest)])), rest, plan

    @property
    def solves_from_sums(self) -> bool:
        return True

    def sums(self, panel: Panel) -> Sums:
        series, rest, plan = self._measured(panel)
        return self.lags.moments(rest, series["map"], plan)

    def solved(self, sums: Sums) -> FittedModel:
        with single_blas():
            return replace(self, lags=self.lags.solved(sums))
