"""Seasonal naive: each step repeats the same time one season earlier."""

from dataclasses import dataclass

import numpy as np

from farcast.data.panel import Origins, Panel
from farcast.models.base import DEFAULT_CONTEXT, FitContext, FittedModel, Model, Prediction


@dataclass(frozen=True)
class SeasonalNaive(Model):
    """A series with less than a season of history repeats its last value."""

    name = "seasonal-naive"

    def fit(self, panel: Panel, horizon: int, ctx: FitContext = DEFAULT_CONTEXT) -> FittedModel:
        return FittedNaive(horizon, panel.season)


@dataclass(frozen=True, eq=False)
class FittedNaive(FittedModel):
    def predict(self, panel: Panel, origins: Origins) -> Prediction:
        last = panel.history(origins, self.context)
        repeated = last[:, np.arange(self.horizon) % self.context]
        return Prediction(np.where(origins.position[:, None] >= self.context, repeated, last[:, -1:]))
