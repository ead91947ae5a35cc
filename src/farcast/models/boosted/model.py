"""The `boosted` model: one set of trees for all series and steps, which corrects ridge's forecast."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from farcast.data.panel import Origins, Panel, ragged
from farcast.errors import FarcastError
from farcast.models.base import DEFAULT_CONTEXT, FitContext, FittedModel, Fold, Model, Prediction
from farcast.models.boosted.features import Layout, describe
from farcast.models.ridge.model import Ridge, Searched
from farcast.models.trees import Trees, fit_trees
from farcast.runtime import batches, parallel_map, single_blas, thread_map

BLOCKS = 3
FOLD_EFFORT = 0.4  # the share of the rows and trees for the models that only cross_validate


@dataclass(frozen=True)
class Boosted(Model):
    """CatBoost on ridge's forecast, lags, the calendar and all covariates.

    rows: the (origin, step) pairs to learn from, at most. trees, learning_rate, depth: CatBoost's.
    """

    name = "boosted"
    uses = ("calendar", "known", "past", "static")
    shift_invariant = False
    cost = 12
    rows: int = 60_000
    trees: int = 400
    learning_rate: float = 0.1
    depth: int = 6

    def __post_init__(self) -> None:
        if min(self.rows, self.trees, self.learning_rate, self.depth) <= 0 or self.depth > 8:
            raise FarcastError("Boosted's rows, trees, learning_rate and depth must be above 0, and depth at most 8.")

    def fit(self, panel: Panel, horizon: int, ctx: FitContext = DEFAULT_CONTEXT) -> FittedModel:
        return self.cross_validate(panel, horizon, (), ctx)[0]

    def cross_validate(
        self, panel: Panel, horizon: int, folds: Sequence[Fold], ctx: FitContext
    ) -> tuple[FittedModel, Prediction]:
        with single_blas():
            searched = Ridge().searched(panel, horizon, ctx.share(0.4)).pooled()
            layout = Layout.of(panel, horizon)
            lessons = _Lessons.of(searched, layout, panel, self.rows, ctx.seed)
            everything = Fold(panel.ends, panel.latest)
            bases = thread_map(lambda fold: searched.fit(panel.until(fold.ends)), [everything, *folds])

        def fitted(base: FittedModel, ends: np.ndarray, effort: float, ctx: FitContext) -> FittedBoosted:
            rows = np.flatnonzero(lessons.position < ends[lessons.series])
            rows = rows[: max(int(effort * self.rows), 1)]
            number = int(np.clip(len(rows) / 60, 20, self.trees * effort))
            trees = fit_trees(
                lessons.features[rows], lessons.target[rows], ctx, lessons.weight[rows], self.depth, iterations=number,
                learning_rate=min(self.learning_rate / effort, 0.3), rsm=0.2, border_count=63, l2_leaf_reg=10,
                bootstrap_type="No", loss_function="RMSE" if panel.sparse else "MAE",
            )  # fmt: skip
            return FittedBoosted(horizon, max(base.context, layout.length), base, layout, trees, lessons.softness)

        def work(place: int) -> Any:
            """First the model itself, then each fold's forecasts."""
            if not place:
                return fitted(bases[0], panel.ends, 1, ctx.share(0.6 if folds else 1))
            fold, share = folds[place - 1], 1 / (len(bases) - place)
            return fitted(bases[place], fold.ends, FOLD_EFFORT, ctx.share(share)).predict(panel, fold.origins)

        final, *parts = parallel_map(work, range(len(bases)), len(bases), "boosted: growing trees", in_turn=True)
        return final, Prediction.join(parts, horizon)


def _out_of_sample(searched: Searched, panel: Panel, origins: Origins) -> np.ndarray:
    """Ridge's forecasts, each by weights that were fitted without its block: a third of the series, or of the time."""
    by_series = len(panel) >= 30
    place = ragged(panel.lengths)[1]
    block = panel.row_series % BLOCKS if by_series else place * BLOCKS // panel.ends[panel.row_series]
    block_of = block[panel.offsets[origins.series] + origins.position]
    forecast = np.empty((len(origins), searched.horizon))

    def fill(label: int) -> None:
        # The block's last forecasts reach a horizon past it.
        reach = block[np.arange(len(block)) - np.minimum(place, searched.horizon)]
        hidden = (block == label) | (reach == label)
        forecast[block_of == label] = searched.fit(panel, hidden).predict(panel, origins[block_of == label]).mean

    thread_map(fill, range(BLOCKS))
    return forecast


@dataclass(frozen=True)
class _Lessons:
    """Sampled (origin, step) pairs in random order, each with what ridge missed there."""

    features: np.ndarray
    target: np.ndarray
    weight: np.ndarray
    series: np.ndarray
    position: np.ndarray  # of the target
    softness: float

    @staticmethod
    def of(searched: Searched, layout: Layout, panel: Panel, rows: int, seed: int) -> "_Lessons":
        horizon, rng = searched.horizon, np.random.default_rng(seed)
        first = np.maximum(np.minimum(layout.length // 2, panel.ends // 4), 1)
        first = np.maximum(first, panel.ends - max(rows // len(panel), 20 * horizon, 100))
        number = min(rows // min(horizon, 3), 6_000_000 // horizon)
        origins = Origins.sample(np.arange(len(panel)), first, panel.ends - first, number)
        if not len(origins):
            return _Lessons(np.zeros((0, 1)), np.zeros(0), np.zeros(0), origins.series, origins.position, 1.0)
        each = min(horizon, -(-rows // len(origins)) + 1, 16)
        steps = np.tile(np.arange(each), (len(origins), 1))
        if each < horizon:
            steps = ((steps + rng.random(steps.shape)) * horizon / each).astype(int)
        base = _out_of_sample(searched, panel, origins)
        features, _, size = describe(layout, panel, origins, steps, base)
        missed = np.take_along_axis(panel.actuals(origins, horizon) - base, steps, axis=1)
        missed /= np.where(size > 0, size, np.nan)
        # An inverse hyperbolic sine tames large misses. Sparse demand needs its mean, so there it is all but off.
        softness = 30.0 if panel.sparse else 1.0
        keep = rng.permutation(np.flatnonzero(~np.isnan(missed)))
        series, position = np.repeat(origins.series, each)[keep], (origins.position[:, None] + steps).ravel()[keep]
        target = softness * np.arcsinh(np.round(missed.ravel()[keep], 5) / softness)
        return _Lessons(features[keep], target, np.exp(position / panel.ends[series] - 1), series, position, softness)


@dataclass(frozen=True, eq=False)
class FittedBoosted(FittedModel):
    base: FittedModel
    layout: Layout
    trees: Trees
    softness: float

    def predict(self, panel: Panel, origins: Origins) -> Prediction:
        mean = self.base.predict(panel, origins).mean
        for part in batches(len(origins), 200_000 // self.horizon):
            steps = np.tile(np.arange(self.horizon), (len(origins[part]), 1))
            features, _, size = describe(self.layout, panel, origins[part], steps, mean[part])
            mean[part] += size * self.softness * np.sinh(self.trees(features).reshape(steps.shape) / self.softness)
        return Prediction(mean)

    def caveats(self, panel: Panel, origins: Origins) -> list[str]:
        return self.base.caveats(panel, origins)

    def adopt(self, panel: Panel) -> FittedModel:
        """The base keeps the sample's weights, whose errors the trees have learnt."""
        return replace(self, base=self.base.adopt(panel))
