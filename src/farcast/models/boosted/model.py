"""The `boosted` model: one regressor for all series and steps, which corrects ridge's forecast."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from farcast.data.panel import Origins, Panel
from farcast.distribution.forecast import Forecast
from farcast.errors import FarcastError
from farcast.evaluation.residuals import Holdout
from farcast.models.base import DEFAULT_CONTEXT, FITTED_STATE, FitContext, FittedModel, ModelConfig, registered
from farcast.models.boosted.features import Features, Layout
from farcast.models.boosted.training_set import TrainingSet
from farcast.models.ridge.model import Ridge
from farcast.models.trees import fit_trees
from farcast.persistence.components import saved_as
from farcast.runtime import batches, parallel_map, single_blas, thread_map

FOLD_EFFORT = 0.4  # the share of the rows and trees for the models that only serve cross-validation
Correction = Callable[[np.ndarray], np.ndarray]  # from rows of features to ridge's scaled error


class RidgeCorrection(ModelConfig):
    """Ridge, and a regressor on what it misses. A subclass supplies the regressor."""

    uses = ("calendar", "known", "past", "static")
    cost = 12
    rows: int

    @abstractmethod
    def fit_correction(self, examples: TrainingSet, effort: float, sparse: bool, ctx: FitContext) -> Correction: ...

    def fit(self, panel: Panel, horizon: int, ctx: FitContext = DEFAULT_CONTEXT) -> FittedModel:
        return self.cross_validate(Holdout(panel, horizon), ctx)[0]

    def cross_validate(self, holdout: Holdout, ctx: FitContext) -> tuple[FittedModel, Forecast]:
        panel, horizon, folds = holdout.panel, holdout.horizon, holdout.folds
        ends = [panel.ends, *(fold.ends for fold in folds)]
        with single_blas():
            searched = Ridge().searched(panel, horizon, ctx.share(0.4)).pooled()
            bases = thread_map(lambda rows: searched.fit(panel.until(rows)), ends)
            layout = Layout.of(panel, horizon)
            # The served model learns from ridge fitted around all the rows; a fold's, from ridge that saw no later fold.
            holdouts = [Holdout(panel, horizon), holdout] if folds else [holdout]
            sets = thread_map(
                lambda one: TrainingSet.of(one, searched, bases[1:], layout, self.rows, ctx.seed), holdouts
            )

        def work(place: int) -> tuple[Any, Any]:
            """First the model itself, then each fold's, with its forecasts."""
            effort, share = (FOLD_EFFORT, 1 / (len(ends) - place)) if place else (1, 0.6 if folds else 1)
            own, base = sets[min(place, 1)].before(ends[place], int(effort * self.rows)), bases[place]
            correction = self.fit_correction(own, effort, panel.sparse, ctx.share(share))
            context = max(base.context, layout.length)
            fitted = FittedBoosted(horizon, context, base, layout, own.names, correction, own.linear_range)
            return fitted, fitted.predict(panel, folds[place - 1].origins) if place else None

        (final, _), *by_fold = parallel_map(work, range(len(ends)), len(ends), f"{self.name}: fitting", in_turn=True)
        early = by_fold[0][0] if by_fold and ctx.sampled else None
        return replace(final, early=early), Forecast.join([forecast for _, forecast in by_fold], horizon)


@registered
@dataclass(frozen=True)
class Boosted(RidgeCorrection):
    """CatBoost on ridge's forecast, lags, the calendar and all covariates.

    Args:
        rows: the (origin, step) pairs to learn from, at most.
        trees, learning_rate, depth: CatBoost's.

    Example:
        >>> farcast.forecast("load.csv", 24, farcast.Boosted(trees=200), known="temperature")
    """

    name = "boosted"
    rows: int = 60_000
    trees: int = 400
    learning_rate: float = 0.1
    depth: int = 6

    def __post_init__(self) -> None:
        if min(self.rows, self.trees, self.learning_rate, self.depth) <= 0 or self.depth > 8:
            raise FarcastError("Boosted's rows, trees, learning_rate and depth must be above 0, and depth at most 8.")

    def fit_correction(self, examples: TrainingSet, effort: float, sparse: bool, ctx: FitContext) -> Correction:
        return fit_trees(
            examples.features, examples.target, ctx, examples.weight, self.depth,
            iterations=int(np.clip(len(examples.target) / 60, 20, self.trees * effort)),
            learning_rate=min(self.learning_rate / effort, 0.3), rsm=0.2, border_count=63, l2_leaf_reg=10,
            bootstrap_type="No", loss_function="RMSE" if sparse else "MAE",
        )  # fmt: skip


@saved_as("boosted.fitted", f"{FITTED_STATE} base layout features correction linear_range")
@dataclass(frozen=True, eq=False)
class FittedBoosted(FittedModel):
    """On large data, `base` keeps the sample's weights, whose errors the correction has learnt."""

    base: FittedModel
    layout: Layout
    features: tuple[str, ...]  # in the order that the correction takes them
    correction: Correction
    linear_range: float

    def predict(self, panel: Panel, origins: Origins) -> Forecast:
        point = self.base.predict(panel, origins).point
        for part in batches(len(origins), 200_000 // self.horizon):
            steps = np.tile(np.arange(self.horizon), (len(origins[part]), 1))
            features = Features.of(self.layout, panel, origins[part], steps, point[part], self.features)
            error = self.correction(features.values).reshape(steps.shape)
            point[part] += features.scale * self.linear_range * np.sinh(error / self.linear_range)
        return Forecast(point)

    def caveats(self, panel: Panel, origins: Origins) -> list[str]:
        return self.base.caveats(panel, origins)
