"""The paper's risk model (Inácio, Cerqueira, Barandas and Soares, arXiv 2606.23448).

Boosted trees learn the percentile of a forecast's error from descriptors of the lags before its origin.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from farcast.data.panel import Origins, Panel
from farcast.data.series_table import Columns, SeriesTable
from farcast.distribution.forecast import Forecast
from farcast.models.base import FitContext
from farcast.models.trees import Trees, fit_trees
from farcast.persistence.components import saved_as
from farcast.risk.descriptors import describe, recent_window
from farcast.risk.examples import Examples, from_validation
from farcast.risk.metrics import percentiles
from farcast.risk.options import RiskOptions

# Features from a series' validation errors. They are frozen when the fit ends, so both are averages, which age slowly.
PAST = ("mean past error", "typical past error")
BOOSTING: dict[str, Any] = {"depth": 4, "learning_rate": 0.035, "rsm": 0.3, "l2_leaf_reg": 30, "border_count": 63}
FIRST_TREES, ADAPTING_TREES = 200, 80


@saved_as("risk.model", "options lookback names trees")
@dataclass(frozen=True, eq=False)
class LagModel:
    options: RiskOptions
    lookback: int
    names: tuple[str, ...]
    trees: Trees

    @staticmethod
    def unfitted(panel: Panel, horizon: int, options: RiskOptions) -> "LagModel":
        """With its lookback and features chosen, and no trees yet."""
        lookback = 3 * recent_window(panel, horizon)
        names = tuple(describe(panel, panel.latest[:1], lookback, options.descriptors))
        return LagModel(options, lookback, names, fit_trees(np.zeros((0, 1)), np.zeros(0), FitContext(), **BOOSTING))

    @property
    def context(self) -> int:
        return self.lookback

    padded = context

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return self.trees(features)

    def features(
        self, panel: Panel, origins: Origins, forecast: Forecast | None = None, series: SeriesTable | None = None
    ) -> np.ndarray:
        """Origins x names. The forecast is not read."""
        return self._features(
            panel, origins, None if series is None else from_validation(panel, origins, series, "past_errors")
        )

    def _features(self, panel: Panel, origins: Origins, past: np.ndarray | None) -> np.ndarray:
        found = describe(panel, origins, self.lookback, self.options.descriptors)
        found |= dict(zip(PAST, past.T, strict=True)) if past is not None else {}
        return np.round(np.column_stack([found[name] for name in self.names]), 6)

    def fitted(
        self, panel: Panel, examples: Examples, training: np.ndarray, ctx: FitContext, histories_alone: bool = False
    ) -> tuple["LagModel", np.ndarray, Columns]:
        """With more trees, fitted to what the present ones miss on the `training` examples. Also gives the features of
        all the examples, and the series table's columns."""
        # A lone series' running mean error only tells the time, and trees would overfit it.
        model = self if histories_alone or len(panel) == 1 else replace(self, names=self.names + PAST)
        x, taught = model._features(panel, examples.origins, examples.past_errors(examples.origins)), examples[training]
        labels = percentiles(taught.errors, taught.origins.series if self.options.rank == "series" else None)
        number = ADAPTING_TREES if len(self.trees.leaves) else FIRST_TREES
        more = fit_trees(x[training], labels - self.trees(x[training]), ctx, iterations=number, **BOOSTING)
        return replace(model, trees=self.trees.plus(more)), x, {}

    def measure(self, panel: Panel, examples: Examples) -> Columns:
        """It keeps nothing for a series but the past errors, which every selector has."""
        return {}
