"""Forecasts with all that it takes to add them up, over steps or across series, once the data is out of reach."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from farcast.distribution.forecast import Forecast


@dataclass(frozen=True, eq=False)
class JointForecast:
    """The first axis of every array runs over origins.

    Attributes:
        series: each origin's place in a table of ids.
        ticks: of each origin's first step.
        forecast: within the bounds. The quantiles of counts are not yet rounded.
        floor, cap: origins x steps.
        counts: whether each origin's values are whole numbers.
        risk: `risk` and `reject`, if rejection was asked for.
        copula: for paths and spans, each origin's `spectrum`; for paths, its `loadings` and `seed` too.
        actuals: values that add up across series: for a calendar span, those `so_far`; in a backtest, the `actual`
            ones and seasonal `naive`'s, and which steps are `closed` or came after a series had `ended`.
        scale: in a backtest, MASE's divisor.
        risk_scores: in a backtest with rejection, each window's error and the scores that risk is compared with.
    """

    series: np.ndarray
    ticks: np.ndarray
    forecast: Forecast
    floor: np.ndarray
    cap: np.ndarray
    counts: np.ndarray
    risk: dict[str, np.ndarray] = field(default_factory=dict)
    copula: dict[str, np.ndarray] = field(default_factory=dict)
    actuals: dict[str, np.ndarray] = field(default_factory=dict)
    scale: np.ndarray | None = None
    risk_scores: dict[str, np.ndarray] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.series)

    @property
    def mean(self) -> np.ndarray:
        assert self.forecast.mean is not None
        return self.forecast.mean

    @property
    def horizon(self) -> int:
        return int(self.forecast.point.shape[1])

    def summable(self, name: str) -> np.ndarray:
        """The `actual` or the `naive` values, with 0 at a closed step that has no actual value."""
        return np.where(self.actuals.get("closed", False) & np.isnan(self.actuals["actual"]), 0, self.actuals[name])

    def __getitem__(self, origins: slice | np.ndarray) -> "JointForecast":
        def taken(value: object) -> object:
            if isinstance(value, dict):
                return {name: array[origins] for name, array in value.items()}
            return value[origins] if isinstance(value, np.ndarray | Forecast) else value

        return replace(self, **{name: taken(value) for name, value in vars(self).items()})  # type: ignore[arg-type]

    @staticmethod
    def join(parts: "Sequence[JointForecast]") -> "JointForecast":
        """The origins of several. An optional array is kept if all of them have it."""
        return JointForecast(**{name: _joined([getattr(part, name) for part in parts]) for name in vars(parts[0])})


def _joined(values: list[Any]) -> Any:
    if isinstance(values[0], Forecast):
        return Forecast.join(values, 0)
    if isinstance(values[0], dict):
        names = (name for name in values[0] if all(name in one for one in values))
        return {name: _joined([one[name] for one in values]) for name in names}
    return None if values[0] is None else np.concatenate(values)
