"""Which numbers of a forecast the user asked for, and their column names. No other module spells those."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal

import numpy as np

from farcast.distribution.forecast import DECILES, Forecast, Probabilities, interval_ends
from farcast.errors import FarcastError

Levels = float | Sequence[float] | None
Quantiles = float | str | Sequence[float | str] | None
Point = Literal["median", "mean"] | None
DEFAULT_LEVELS = (80, 95)
GRIDS = {"deciles": DECILES, "percentiles": tuple(percent / 100 for percent in range(1, 100))}
MAX_QUANTILES = 999


def interval_names(level: float) -> tuple[str, str]:
    return f"lo_{level:g}", f"hi_{level:g}"


def levels_in(names: Iterable[str]) -> list[float]:
    """The levels of the intervals among a forecast table's columns."""
    texts = (name.removeprefix("lo_") for name in names if name.startswith("lo_"))
    return [float(text) for text in texts if text.replace(".", "", 1).isdigit()]


@dataclass(frozen=True)
class OutputColumns:
    levels: tuple[float, ...] = DEFAULT_LEVELS
    quantiles: Probabilities = ()
    statistic: str | None = None  # what `forecast` is: "mean", "median", or by default the model's point forecast

    @staticmethod
    def of(level: Levels = DEFAULT_LEVELS, quantiles: Quantiles = None, point: str | None = None) -> "OutputColumns":
        """From a caller's arguments, checked."""
        levels = _listed(level)
        if not all(isinstance(one, Real) and 1 <= float(one) < 100 for one in levels):
            raise FarcastError(f"A level is a percentage from 1 to under 100, such as 80 or 95, not {level!r}.")
        if point not in (None, "median", "mean"):
            raise FarcastError(f"The point forecast is the median or the mean, not {point!r}.")
        probabilities = sorted({one for given in _listed(quantiles) for one in _probabilities(given)})
        if len(probabilities) > MAX_QUANTILES:
            raise FarcastError(f"Ask for at most {MAX_QUANTILES} quantiles, not {len(probabilities):,}.")
        return OutputColumns(tuple(sorted(set(levels))), tuple(probabilities), point)

    @property
    def named_quantiles(self) -> dict[str, float]:
        """Each column but `forecast`, with the probability of its quantile."""
        names = [name for level in self.levels for name in interval_names(level)]
        ends = dict(zip(names, interval_ends(*self.levels), strict=True))
        return ends | {f"q_{np.format_float_positional(one)}": one for one in self.quantiles}

    @property
    def probabilities(self) -> Probabilities:
        """Of all the quantiles that the columns need."""
        return (*self.named_quantiles.values(), *([0.5] if self.statistic == "median" else []))

    @property
    def mean(self) -> bool:
        return self.statistic == "mean"

    def __len__(self) -> int:
        return 1 + 2 * len(self.levels) + len(self.quantiles)

    def point(self, forecast: Forecast) -> np.ndarray:
        if self.statistic == "median":
            return forecast.quantile(0.5)
        return forecast.mean if self.mean and forecast.mean is not None else forecast.point

    def values(self, forecast: Forecast) -> dict[str, np.ndarray]:
        quantiles = {name: forecast.quantile(probability) for name, probability in self.named_quantiles.items()}
        return {"forecast": self.point(forecast)} | quantiles


def _listed(given: Any) -> list[Any]:
    if given is None:
        return []
    return list(given) if isinstance(given, list | tuple | range) else np.atleast_1d(given).tolist()


def _probabilities(given: Any) -> Probabilities:
    if isinstance(given, str) and given.lower() in GRIDS:
        return GRIDS[given.lower()]
    try:
        probability = round(float(given), 12)
    except (TypeError, ValueError, OverflowError):
        probability = np.nan
    if not 0 < probability < 1:
        raise FarcastError(f"A quantile is between 0 and 1, such as 0.9, or deciles or percentiles; not {given!r}.")
    return (probability,)
