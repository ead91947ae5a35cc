"""The meta-model of selective forecasting (Inácio, Cerqueira, Barandas and Soares, arXiv 2606.23448).

It learns the percentile of a forecast's error from descriptors of the lags before its origin.
"""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from farcast.data.panel import Origins, Panel
from farcast.errors import FarcastError
from farcast.evaluation.metrics import ratio
from farcast.evaluation.residuals import Residuals
from farcast.models.base import FitContext
from farcast.models.trees import Trees, fit_trees
from farcast.persistence.components import saved_as
from farcast.risk.features import describe
from farcast.risk.metrics import percentiles, window_error

# Features from a series' validation errors. They are frozen when the fit ends, so both are averages, which age slowly.
PAST = ("mean past error", "typical past error")
BOOSTING: dict[str, Any] = {"depth": 4, "learning_rate": 0.035, "rsm": 0.3, "l2_leaf_reg": 30, "border_count": 63}


def check_share(share: float, name: str) -> None:
    if not (isinstance(share, Real) and 0 <= share < 1):
        raise FarcastError(f"{name} is from 0 to under 1, such as 0.2, not {share!r}.")


@saved_as("risk.options", "reject max_error rank descriptors")
@dataclass(frozen=True)
class RiskOptions:
    """`Forecaster` documents them."""

    reject: float | None = None
    max_error: float | None = None
    rank: str = "all"
    descriptors: str = "native"

    def __post_init__(self) -> None:
        if self.reject is not None:
            check_share(self.reject, "The share to reject")
        if self.max_error is not None and not (isinstance(self.max_error, Real) and 0 < self.max_error <= 200):
            raise FarcastError(f"The max error is an sMAPE above 0 and at most 200, not {self.max_error!r}.")
        if self.reject is not None and self.max_error is not None:
            raise FarcastError("Give --reject or --max-error, not both: each sets the threshold.")
        if self.rank not in ("all", "series") or self.descriptors not in ("native", "tsfel"):
            raise FarcastError("The risk rank is all or series, and the descriptors are native or tsfel.")

    @property
    def rejects(self) -> bool:
        return self.reject is not None or self.max_error is not None


@dataclass(frozen=True, eq=False)
class Examples:
    """The cross-validation windows that can be scored, by series and then by origin."""

    rows: np.ndarray  # of the residuals
    origins: Origins
    errors: np.ndarray
    horizon: int

    def __getitem__(self, which: np.ndarray) -> "Examples":
        return Examples(self.rows[which], self.origins[which], self.errors[which], self.horizon)

    @staticmethod
    def of(residuals: Residuals) -> "Examples":
        panel, origins, horizon = residuals.panel, residuals.origins, residuals.horizon
        errors = window_error(panel, origins, residuals.actual, residuals.forecast.point)
        # A window cut short by the end of the data has only its easier steps, so it would look safe.
        rows = np.flatnonzero(~np.isnan(errors) & (origins.position + horizon <= panel.ends[origins.series]))
        rows = rows[np.lexsort((origins.position[rows], origins.series[rows]))]
        return Examples(rows, origins[rows], errors[rows], horizon)

    def past_errors(self, origins: Origins) -> np.ndarray:
        """Origins x PAST, from the same series' windows that had ended by each origin. NaN where there are none."""
        span = int(max(self.origins.position.max(initial=0), origins.position.max(initial=0))) + self.horizon + 1
        ended = self.origins.series * span + self.origins.position + self.horizon
        first = np.searchsorted(ended, origins.series * span)
        stop = np.searchsorted(ended, origins.series * span + origins.position, "right")
        sums, logs = (np.r_[0, np.cumsum(part)] for part in (self.errors, np.log1p(self.errors)))
        return np.c_[
            ratio(sums[stop] - sums[first], stop - first), np.expm1(ratio(logs[stop] - logs[first], stop - first))
        ]

    def later(self, panel: Panel, share: float) -> np.ndarray:
        """The windows in the last share of their series' origins."""
        series, position = self.origins.series, self.origins.position
        first = np.full(len(panel), np.inf)
        np.minimum.at(first, series, position)
        return np.asarray(position > first[series] + (1 - share) * (panel.ends[series] - self.horizon - first[series]))


@saved_as("risk.model", "options lookback names trees")
@dataclass(frozen=True, eq=False)
class RiskModel:
    options: RiskOptions
    lookback: int
    names: tuple[str, ...]
    trees: Trees

    def features(self, panel: Panel, origins: Origins, past: np.ndarray | None = None) -> np.ndarray:
        found = describe(panel, origins, self.lookback, self.options.descriptors)
        found |= dict(zip(PAST, past.T, strict=True)) if past is not None else {}
        return np.round(np.column_stack([found[name] for name in self.names]), 6)

    def score(self, panel: Panel, origins: Origins, past: np.ndarray | None = None) -> np.ndarray:
        return self.trees(self.features(panel, origins, past))

    def with_more_trees(
        self, panel: Panel, examples: Examples, ctx: FitContext, past: np.ndarray | None = None, trees: int = 200
    ) -> "RiskModel":
        """Continue boosting: add trees that are fitted to the present ones' residuals on these windows."""
        x = self.features(panel, examples.origins, past)
        labels = percentiles(examples.errors, examples.origins.series if self.options.rank == "series" else None)
        more = fit_trees(x, labels - self.trees(x), ctx, iterations=trees, **BOOSTING)
        return replace(self, trees=self.trees.plus(more))

    @staticmethod
    def empty(panel: Panel, horizon: int, options: RiskOptions, with_past: bool) -> "RiskModel":
        """A model with its lookback and features chosen, and no trees yet."""
        lookback = 3 * max(min(2 * panel.season, 1024), min(2 * horizon, 512), 12)
        names = tuple(describe(panel, panel.latest[:1], lookback, options.descriptors))
        if with_past:
            names += PAST
        return RiskModel(options, lookback, names, fit_trees(np.zeros((0, 1)), np.zeros(0), FitContext(), **BOOSTING))


def score_quantiles(scores: np.ndarray) -> np.ndarray:
    """The reference distribution that `as_rank` ranks scores against."""
    return np.quantile(scores if len(scores) else [0, 1], np.linspace(0, 1, 201))


def as_rank(scores: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    """Where scores fall among the reference, from 0 to 1. A tie takes its middle."""
    levels = np.linspace(0, 1, len(quantiles))
    return (np.interp(scores, quantiles, levels) + 1 - np.interp(-scores, -quantiles[::-1], levels)) / 2
