"""The default risk model: the log of a forecast's sMAPE is its series' level of risk, plus the moment's.

The moment is linear in the signals. Its weights are fitted within series, so that differences between series do not
set them, and are shrunk to weights that need no fit. The level is what a series' past errors add to that.
"""

from dataclasses import dataclass, replace

import numpy as np

from farcast.data.panel import Origins, Panel
from farcast.data.series_table import Columns, SeriesTable
from farcast.distribution.forecast import Forecast
from farcast.evaluation.metrics import ratio
from farcast.evaluation.splits import independent_windows
from farcast.models.base import FitContext
from farcast.models.zero_shot.model import FittedZeroShot, ZeroShot
from farcast.persistence.components import saved_as
from farcast.risk.examples import Examples, from_validation
from farcast.risk.options import RiskOptions
from farcast.risk.signals import signals, year_back

# Tuned on 20 public tasks and six competition sets, at windows before their test windows.
# By signal: its weight with no fit, and its usual deviation within a series, over that of the log error.
PRIOR = {
    "expected error": (0.5, 0.6),
    "interval width": (0.12, 0.4),
    "disagreement with the pretrained network": (0.23, 0.7),
    "departure from the last season": (0.01, 0.9),
    "latest errors": (0.05, 1.0),
    "errors a year ago": (0.05, 0.7),
    "recent volatility": (-0.03, 0.8),
    "recent level": (0.05, 0.45),
    "forecast level": (0.0, 0.45),
    "unusual covariates or events": (0.02, 1.2),
}
# On a history that was calm throughout, these signals varied only by chance. They must still count when trouble comes.
LEAST_WEIGHTS = {"expected error": 0.4, "recent volatility": -0.03}
PRIOR_WINDOWS = 60  # the independent windows that those weights count for
LEVEL_WINDOWS = 20  # with so many independent windows, a series' past errors set half of its level
# A series' first windows do not count toward the weights. Among a few, each large error widens the intervals after
# it, which would teach that wide intervals are safe.
FEW_WINDOWS = 8
LEVEL = "past errors, beyond those expected"


@saved_as("risk.error_model", "options network context names weights across intercept")
@dataclass(frozen=True, eq=False)
class ErrorModel:
    """Its features are the signals, and then what the series' level adds. The series table's `risk_level` gives that,
    as an offset and a multiple of the first signal, the expected error."""

    options: RiskOptions
    network: FittedZeroShot
    context: int  # the rows before an origin that it may read
    names: tuple[str, ...]
    weights: np.ndarray  # of the signals, within a series
    # Whether it compares series. The expected error then stands in for the level of one with no past errors.
    across: bool
    intercept: float = 0.0

    @staticmethod
    def unfitted(panel: Panel, horizon: int, options: RiskOptions) -> "ErrorModel":
        weights, across = np.array([weight for weight, _ in PRIOR.values()]), len(panel) > 1 and options.rank == "all"
        network = ZeroShot().fit(panel, horizon)
        return ErrorModel(
            options, network, network.context + year_back(panel, horizon), (*PRIOR, LEVEL), weights, across
        )

    @property
    def padded(self) -> int:
        return self.network.padded

    def __call__(self, features: np.ndarray) -> np.ndarray:
        weights = np.r_[1 if self.across else self.weights[0], self.weights[1:], 1]
        return np.round(np.sum(features * weights, axis=1), 4)

    def features(
        self, panel: Panel, origins: Origins, forecast: Forecast | None = None, series: SeriesTable | None = None
    ) -> np.ndarray:
        """Origins x names."""
        levels = None if series is None else from_validation(panel, origins, series, "risk_level")
        return self._with_level(self._signals(panel, origins, forecast), levels)

    def _signals(self, panel: Panel, origins: Origins, forecast: Forecast | None) -> np.ndarray:
        found = signals(self.network, panel, origins, forecast)
        return np.column_stack([found[name] for name in self.names[:-1]])

    def _with_level(self, x: np.ndarray, levels: np.ndarray | None = None) -> np.ndarray:
        if levels is None:
            return np.c_[x, np.zeros(len(x))]
        # With nothing to say what is usual for a series, its expected error cannot say whether this moment is worse.
        unknown = 0, -self.weights[0] if self.options.rank == "series" else 0
        offset, multiple = np.where(np.isnan(levels), unknown, levels).T
        return np.c_[x, offset + multiple * x[:, 0]]

    def fitted(
        self, panel: Panel, examples: Examples, training: np.ndarray, ctx: FitContext, histories_alone: bool = False
    ) -> tuple["ErrorModel", np.ndarray, Columns]:
        """With its weights moved toward what the `training` examples show. Also gives the features of all the examples,
        and the series table's columns."""
        x = self._signals(panel, examples.origins, None if histories_alone else examples.forecast)
        taught, seen = examples[training], x[training]
        model = replace(self, weights=self._moment_weights(panel, taught, seen))
        missed = _log_errors(taught, seen) - model(model._with_level(seen))
        model = replace(model, intercept=float(missed.mean()) if len(missed) else self.intercept)
        if histories_alone:
            return model, model._with_level(x), {}
        levels = model._levels(panel, examples, x, training)
        return model, model._with_level(x, levels[examples.origins.series]), {"risk_level": levels}

    def measure(self, panel: Panel, examples: Examples) -> Columns:
        """The columns of series that it was not fitted on."""
        x = self._signals(panel, examples.origins, examples.forecast)
        return {"risk_level": self._levels(panel, examples, x, np.ones(len(x), bool))}

    def _moment_weights(self, panel: Panel, examples: Examples, x: np.ndarray) -> np.ndarray:
        """Least squares on each series' departures from its own means, shrunk to the present weights."""
        series, y = examples.origins.series, _log_errors(examples, x)
        evidence = np.maximum(_windows(panel, examples) - FEW_WINDOWS, 0)[series] / np.bincount(series)[series]
        both = np.array([one - _by_series(panel, series, one)[series] for one in (*x.T, y - x @ self.weights)])
        products = (both * evidence) @ both.T
        if not products[-1, -1] > 0:
            return self.weights
        noise = products[-1, -1] / evidence.sum()
        pull = PRIOR_WINDOWS * noise * np.array([PRIOR[name][1] for name in self.names[:-1]]) ** 2
        weights = self.weights + np.linalg.solve(products[:-1, :-1] + np.diag(pull), products[:-1, -1])
        return np.maximum(weights, [LEAST_WEIGHTS.get(name, -np.inf) for name in self.names[:-1]])

    def _levels(self, panel: Panel, examples: Examples, x: np.ndarray, training: np.ndarray) -> np.ndarray:
        """Series x 2. Errors are read only from the `training` examples."""
        if self.options.rank == "series":  # less the series' usual expected error
            usual = _by_series(panel, examples.origins.series, x[:, 0])
            return np.c_[-self.weights[0] * usual, 0 * usual]
        examples, x = examples[training], x[training]
        windows = _windows(panel, examples) * self.across
        share = windows / (windows + LEVEL_WINDOWS)
        missed = _log_errors(examples, x) - x @ self.weights - self.intercept
        level = np.nan_to_num(_by_series(panel, examples.origins.series, missed))
        return np.c_[share * level, share * (self.weights[0] - 1)]


def _log_errors(examples: Examples, x: np.ndarray) -> np.ndarray:
    """A little of the expected error is added, so that an exact forecast is not an outlier."""
    return np.log(examples.errors + 0.05 * np.exp(x[:, 0]))


def _windows(panel: Panel, examples: Examples) -> np.ndarray:
    return independent_windows(examples.origins, len(panel), np.array([examples.horizon]))[:, 0]


def _by_series(panel: Panel, series: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The mean."""
    return ratio(np.bincount(series, values, len(panel)), np.bincount(series, minlength=len(panel)))
