"""The two baselines: repeat the last value, or the last season."""

from dataclasses import dataclass

from farcast.data.panel import Origins, Panel
from farcast.distribution.forecast import Forecast
from farcast.evaluation.metrics import seasonal_naive
from farcast.models.base import DEFAULT_CONTEXT, FITTED_STATE, FitContext, FittedModel, ModelConfig, registered
from farcast.persistence.components import saved_as


@registered
@dataclass(frozen=True)
class Naive(ModelConfig):
    """Every step repeats the last value."""

    name = "naive"

    def fit(self, panel: Panel, horizon: int, ctx: FitContext = DEFAULT_CONTEXT) -> FittedModel:
        return FittedNaive(horizon, 1)


@registered
@dataclass(frozen=True)
class SeasonalNaive(ModelConfig):
    """Each step repeats the same time one season earlier. A series with less history repeats its last value."""

    name = "seasonal-naive"

    def fit(self, panel: Panel, horizon: int, ctx: FitContext = DEFAULT_CONTEXT) -> FittedModel:
        return FittedNaive(horizon, panel.season)


@saved_as("naive.fitted", FITTED_STATE)
@dataclass(frozen=True, eq=False)
class FittedNaive(FittedModel):
    learns = False

    def predict(self, panel: Panel, origins: Origins) -> Forecast:
        return Forecast(seasonal_naive(panel, origins, self.horizon, self.context))
