"""What a regressor learns from: sampled (origin, step) pairs, each with its features and ridge's error there."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from farcast.data.panel import Origins, ragged
from farcast.evaluation.residuals import Holdout
from farcast.models.base import FittedModel
from farcast.models.boosted.features import Features, Layout
from farcast.models.ridge.model import Searched
from farcast.runtime import thread_map

BLOCKS = 3
# The target is an inverse hyperbolic sine of the error, which is linear up to about this many scales and then tames
# large misses. Sparse demand needs its mean, so there it is linear much further.
LINEAR_RANGE = 1.0
SPARSE_LINEAR_RANGE = 30.0


@dataclass(frozen=True)
class TrainingSet:
    """In random order."""

    names: tuple[str, ...]
    features: np.ndarray
    target: np.ndarray
    weight: np.ndarray
    series: np.ndarray
    position: np.ndarray  # of the target
    linear_range: float

    def before(self, ends: np.ndarray, rows: int) -> "TrainingSet":
        """At most `rows` pairs whose target lies in each series' first `ends` rows."""
        kept = np.flatnonzero(self.position < ends[self.series])[: max(rows, 1)]
        return replace(
            self, **{name: getattr(self, name)[kept] for name in ("features", "target", "weight", "series", "position")}
        )

    @staticmethod
    def of(
        holdout: Holdout, searched: Searched, by_fold: Sequence[FittedModel], layout: Layout, rows: int, seed: int
    ) -> "TrainingSet":
        """`by_fold` holds ridge as fitted for each fold."""
        panel, horizon, rng = holdout.panel, holdout.horizon, np.random.default_rng(seed)
        first = np.maximum(np.minimum(layout.length // 2, panel.ends // 4), 1)
        first = np.maximum(first, panel.ends - max(rows // len(panel), 20 * horizon, 100))
        number = min(rows // min(horizon, 3), 6_000_000 // horizon)
        origins = Origins.sample(np.arange(len(panel)), first, panel.ends - first, number)
        if not len(origins):
            return TrainingSet((), np.zeros((0, 1)), np.zeros(0), np.zeros(0), origins.series, origins.position, 1.0)
        each = min(horizon, -(-rows // len(origins)) + 1, 16)
        steps = np.tile(np.arange(each), (len(origins), 1))
        if each < horizon:
            steps = ((steps + rng.random(steps.shape)) * horizon / each).astype(int)
        base = _out_of_sample(holdout, searched, by_fold, origins)
        features = Features.of(layout, panel, origins, steps, base)
        errors = np.take_along_axis(panel.actuals(origins, horizon) - base, steps, axis=1)
        errors /= np.where(features.scale > 0, features.scale, np.nan)
        linear_range = SPARSE_LINEAR_RANGE if panel.sparse else LINEAR_RANGE
        keep = rng.permutation(np.flatnonzero(~np.isnan(errors)))
        series, position = np.repeat(origins.series, each)[keep], (origins.position[:, None] + steps).ravel()[keep]
        target = linear_range * np.arcsinh(np.round(errors.ravel()[keep], 5) / linear_range)
        recency = np.exp(position / panel.ends[series] - 1)
        return TrainingSet(features.names, features.values[keep], target, recency, series, position, linear_range)


def _out_of_sample(
    holdout: Holdout, searched: Searched, by_fold: Sequence[FittedModel], origins: Origins
) -> np.ndarray:
    """Ridge's forecasts, by weights that have not seen what they forecast, nor any later fold.

    In a fold, they are that fold's. Before the folds, they are fitted on the rows up to the first, less one block:
    a third of the series, or of the time.
    """
    panel, horizon = holdout.panel, holdout.horizon
    fold_of = np.full(len(origins), -1)
    for number, fold in enumerate(holdout.folds):
        fold_of[origins.position >= fold.ends[origins.series]] = number
    ends = holdout.folds[0].ends if holdout.folds else panel.ends
    series, place = ragged(ends)
    block = series % BLOCKS if len(panel) >= 30 else place * BLOCKS // ends[series]
    # A block's last forecasts reach a horizon past it.
    reached = block[np.arange(len(block)) - np.minimum(place, horizon)]
    early = panel.until(ends)
    by_block = thread_map(lambda label: searched.fit(early, (block == label) | (reached == label)), range(BLOCKS))
    block_of = block.take((np.cumsum(ends) - ends)[origins.series] + origins.position, mode="clip")
    model_of, forecast = np.where(fold_of < 0, block_of, BLOCKS + fold_of), np.empty((len(origins), horizon))
    for number, model in enumerate([*by_block, *by_fold[: len(holdout.folds)]]):
        forecast[model_of == number] = model.predict(panel, origins[model_of == number]).point
    return forecast
