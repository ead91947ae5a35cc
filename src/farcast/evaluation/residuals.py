"""The error table: out-of-sample forecasts beside what happened, by series, origin and step."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from farcast.data.panel import Origins, Panel
from farcast.evaluation.splits import make_folds
from farcast.models.base import FitContext, FittedModel, Fold, Model, Prediction


@dataclass(frozen=True, eq=False)
class Residuals:
    origins: Origins
    fold: np.ndarray
    prediction: Prediction
    actual: np.ndarray  # NaN where nothing was observed: a filled value is never scored

    def __getitem__(self, rows: np.ndarray) -> "Residuals":
        spread = None if self.prediction.spread is None else self.prediction.spread[rows]
        return Residuals(
            self.origins[rows], self.fold[rows], Prediction(self.prediction.mean[rows], spread), self.actual[rows]
        )

    @property
    def errors(self) -> np.ndarray:
        return np.asarray(self.actual - self.prediction.mean)

    @staticmethod
    def of(panel: Panel, folds: Sequence[Fold], prediction: Prediction) -> "Residuals":
        origins = Origins.join([fold.origins for fold in folds])
        fold = np.repeat(np.arange(len(folds)), [len(fold.origins) for fold in folds])
        return Residuals(origins, fold, prediction, panel.actuals(origins, prediction.mean.shape[1]))


def fit_with_errors(model: Model, panel: Panel, horizon: int, run: FitContext) -> tuple[FittedModel, Residuals]:
    folds = make_folds(panel, horizon)
    fitted, prediction = model.cross_validate(panel, horizon, folds, run)
    table = Residuals.of(panel, folds, prediction)
    return fitted, table[np.isfinite(prediction.mean).all(axis=1)]  # a dear model forecasts only some of the origins
