"""The values that a forecast can take: at least the floor, at most the cap, and whole numbers for small counts."""

from dataclasses import dataclass, replace

import numpy as np

from farcast.data.panel import Origins, Panel
from farcast.data.series_table import Columns, SeriesTable
from farcast.distribution.forecast import Forecast
from farcast.errors import FarcastError
from farcast.persistence.components import saved_as

Limit = float | str | None
MEAN_GRID = tuple((np.arange(40) + 0.5) / 40)  # probabilities that each stand for an equal share
SMALL_COUNT = 100  # whole numbers with a mean size under this are counts, for which a fraction of a unit matters


def bound_columns(panel: Panel) -> Columns:
    """For the series table: which series have been negative, and which are small counts."""
    fractions = panel.total(panel.observed & (panel.values != np.round(panel.values)))
    size = panel.total(np.abs(panel.values)) / panel.lengths
    return {"negative": panel.first_negative < panel.ends, "counts": (fractions == 0) & (size < SMALL_COUNT)}


@saved_as("bounds", "floor cap")
@dataclass(frozen=True)
class Bounds:
    """Each is a number, the name of a known covariate, or None. The floor "auto" is 0 for a series that has never
    been negative."""

    floor: Limit = "auto"
    cap: Limit = None

    def __post_init__(self) -> None:
        for name, limit in vars(self).items():
            if not (limit is None or isinstance(limit, str) or (np.isscalar(limit) and np.isfinite(limit))):
                raise FarcastError(f"The {name} is a number, a known column or none, not {limit!r}.")
        floor, cap = self.floor, self.cap
        if not isinstance(floor, str | None) and not isinstance(cap, str | None) and floor > cap:
            raise FarcastError(f"The floor, {floor:g}, is above the cap, {cap:g}.")

    @property
    def given(self) -> bool:
        """Whether the user set either. The history never crosses the floor "auto", so the mean already respects it."""
        return self.cap is not None or self.floor not in ("auto", None)

    def check(self, panel: Panel) -> None:
        """Refuse, before a fit, a name that is not that of a known covariate."""
        self.limits(panel, panel.latest[:1], 1, SeriesTable(panel.keys, {"negative": np.zeros(len(panel), bool)}))

    def column(self, which: str, panel: Panel) -> int:
        """The place among the known covariates of the "floor" or the "cap"."""
        name = getattr(self, which)
        numeric = {known.casefold(): at for at, known in enumerate(panel.spec.known) if known not in panel.spec.levels}
        if name.casefold() not in numeric:
            raise FarcastError(
                f"The {which} {name!r} is neither a number nor a known column of numbers. Name the column with --known."
            )
        return numeric[name.casefold()]

    def limits(
        self, panel: Panel, origins: Origins, horizon: int, series: SeriesTable
    ) -> tuple[np.ndarray, np.ndarray]:
        """The floor and the cap, to broadcast over origins x steps. Where they cross, the cap holds."""

        def limit(which: str, none: float) -> np.ndarray:
            given = getattr(self, which)
            if not isinstance(given, str):
                return np.array(none if given is None else float(given))
            values = panel.known[panel.rows_after(origins, horizon), self.column(which, panel)]
            return np.where(np.isnan(values), none, values)

        cap = limit("cap", np.inf)
        if self.floor != "auto":
            return np.minimum(limit("floor", -np.inf), cap), cap
        seen = np.minimum(origins.position, panel.lengths[origins.series])
        negative = series.lookup(panel, "negative", False)[origins.series] | (
            seen > panel.first_negative[origins.series]
        )
        return np.minimum(np.where(negative, -np.inf, 0.0)[:, None], cap), cap


def exceeded(point: np.ndarray, floor: np.ndarray, cap: np.ndarray) -> np.ndarray:
    """2 x origins: where a forecast goes under the floor, and where over the cap, by more than rounding."""
    rounding = 1e-9 * np.abs(point).max(axis=1, keepdims=True)
    return np.array([(point < floor - rounding).any(axis=1), (point > cap + rounding).any(axis=1)])


def moved_within(forecast: Forecast, floor: np.ndarray, cap: np.ndarray) -> Forecast:
    """A model's forecast with its point within the bounds. Its quantiles move along, so calibration sees their shape."""
    point = np.clip(forecast.point, floor, cap)
    quantiles = None if forecast.quantiles is None else forecast.quantiles + (point - forecast.point)
    return replace(forecast, point=point, quantiles=quantiles)


def clipped(forecast: Forecast, floor: np.ndarray, cap: np.ndarray) -> Forecast:
    return forecast.map(lambda values: np.clip(values, floor, cap))


def mean_within(forecast: Forecast, floor: np.ndarray, cap: np.ndarray) -> np.ndarray:
    """The mean of the bounded values, which is not the bounded mean. `forecast` has quantiles at MEAN_GRID.

    Where a bound cuts into those, it is their mean after the cut. Further out, the bound matters less and less.
    """
    quantiles = np.array([forecast.quantile(probability) for probability in MEAN_GRID])
    inside = np.clip(quantiles, floor, cap).mean(axis=0)
    below, above = np.maximum(quantiles[0] - floor, 0), np.maximum(cap - quantiles[-1], 0)
    assert forecast.mean is not None
    return np.clip(forecast.mean, inside - below, inside + above)


def are_counts(panel: Panel, origins: Origins, length: int, series: SeriesTable) -> np.ndarray:
    """For each origin: whether its series was small counts in training, and still is over the last `length` steps."""
    counts = series.lookup(panel, "counts", True)[origins.series]
    values = np.where(panel.seen(origins[counts], length), panel.history(origins[counts], length), 0)
    counts[counts] = (values == np.round(values)).all(axis=1) & (np.abs(values).mean(axis=1) < SMALL_COUNT)
    return counts


def whole(values: np.ndarray, counts: np.ndarray, floor: np.ndarray, cap: np.ndarray) -> np.ndarray:
    """Rounded where they are `counts`, unless no whole number lies within the bounds."""
    if not counts.any():
        return values
    found = np.clip(np.round(values), np.ceil(floor), np.floor(cap)) + 0.0  # adding 0 turns -0 into 0
    return np.where(counts & (np.ceil(floor) <= np.floor(cap)), found, values)


def rounded(forecast: Forecast, counts: np.ndarray, floor: np.ndarray, cap: np.ndarray) -> Forecast:
    """With whole quantiles at the origins that are `counts`."""
    if forecast.quantiles is None:
        return forecast
    return replace(forecast, quantiles=whole(forecast.quantiles, counts[:, None], floor, cap))
