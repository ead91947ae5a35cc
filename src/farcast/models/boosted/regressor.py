"""Any regressor with scikit-learn's `fit` and `predict`, in the place of `boosted`'s trees."""

import copy
import inspect
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np

from farcast.errors import FarcastError
from farcast.models.base import FitContext
from farcast.models.boosted.model import Correction, RidgeCorrection
from farcast.models.boosted.training_set import TrainingSet
from farcast.models.custom import users_code
from farcast.persistence.components import State, saved_as

LEAST_ROWS = 20


@runtime_checkable
class Regressor(Protocol):
    def fit(self, x: Any, y: Any, /) -> Any: ...

    def predict(self, x: Any, /) -> Any: ...


@saved_as("regressor")
@dataclass(frozen=True, eq=False)
class ScikitLearn(RidgeCorrection):
    """Each fit works on a copy of `regressor`. A missing feature is given to it as 0."""

    regressor: Regressor
    rows: int = 60_000

    @property
    def name(self) -> str:  # type: ignore[override]
        return type(self.regressor).__name__

    def fit_correction(self, examples: TrainingSet, effort: float, sparse: bool, ctx: FitContext) -> Correction:
        if len(examples.target) < LEAST_ROWS:
            return _FittedRegressor(self.name, None, 0.0, 0.0)
        regressor = copy.deepcopy(self.regressor)
        with users_code(self.name):
            if hasattr(regressor, "get_params"):  # unless the user has set its seed, it takes the fit's
                unset = [name for name, value in regressor.get_params().items() if value is None]
                regressor.set_params(**{name: ctx.seed for name in unset if name.endswith("random_state")})  # type: ignore[attr-defined]
            weighted = "sample_weight" in inspect.signature(regressor.fit).parameters
            regressor.fit(
                _finite(examples.features), examples.target, **{"sample_weight": examples.weight} if weighted else {}
            )
        return _FittedRegressor(self.name, regressor, examples.target.min(), examples.target.max())

    def get_state(self) -> State:
        raise FarcastError(
            f"{self.name} cannot be saved, since only pickle could hold it, and a model file runs no code. Use the "
            "model boosted, or a subclass of farcast.Model with get_state and from_state."
        )


@dataclass(frozen=True)
class _FittedRegressor:
    name: str
    regressor: Regressor | None
    low: float  # of the training targets. A linear regressor would go far past them, and the target is near a log.
    high: float

    def __call__(self, features: np.ndarray) -> np.ndarray:
        if self.regressor is None:
            return np.zeros(len(features))
        with users_code(self.name):
            return np.clip(np.asarray(self.regressor.predict(_finite(features)), float), self.low, self.high)


def _finite(features: np.ndarray) -> np.ndarray:
    return np.nan_to_num(features).astype(float)
