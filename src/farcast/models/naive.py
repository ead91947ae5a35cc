"""Seasonal naive: each step repeats the same time one season earlier."""

from dataclasses import dataclass

import numpy as np

from farcast.data.panel import Origins, Panel
from farcast.models.base import DEFAULT_RUN, Fitted, Model, Prediction, Run


@dataclass(frozen=True)
class SeasonalNaive(Model):
    """A series with less than a season of history repeats its last value."""

    name = "seasonal-naive"

    def fit(self, panel: Panel, horizon: int, run: Run = DEFAULT_RUN) -> Fitted:
        return FittedNaive(horizon, panel.season)


@dataclass(frozen=True, eq=False)
class FittedNaive(Fitted):
    def predict(self, panel: Panel, origins: Origins) -> Prediction:
        last = panel.history(origins, self.context)
        repeated = last[:, np.arange(self.horizon) % self.context]
        return Prediction(np.where(origins.position[:, None] >= self.context, repeated, last[:, -1:]))
