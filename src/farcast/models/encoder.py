"""Covariates as standardised columns, fitted on the training rows and applied unchanged later."""

from dataclasses import dataclass

import numpy as np

from farcast.data.panel import Panel, few_values
from farcast.persistence.components import saved_as

MAX_LEVELS = 24  # the most common categories of a text covariate that get a column


@saved_as("encoder", "source level knot mean deviation")
@dataclass(frozen=True, eq=False)
class Encoder:
    """Column `i` comes from covariate `source[i]`: its value, whether it is a category, or its excess over a knot."""

    source: np.ndarray
    level: np.ndarray  # the category's code, or NaN
    knot: np.ndarray  # the knot, or NaN
    mean: np.ndarray
    deviation: np.ndarray

    def __len__(self) -> int:
        return len(self.source)

    def only(self, columns: np.ndarray) -> "Encoder":
        return Encoder(*(array[columns] for array in vars(self).values()))

    def _raw(self, values: np.ndarray) -> np.ndarray:
        x, is_level = values[..., self.source].astype(float, copy=False), ~np.isnan(self.level)
        x[..., is_level] = x[..., is_level] == self.level[is_level]
        return np.maximum(x, np.nan_to_num(self.knot, nan=-np.inf), out=x)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """A missing value becomes the mean."""
        x = self._raw(values)
        x -= self.mean
        x /= self.deviation
        x[~np.isfinite(x)] = 0
        return x

    @staticmethod
    def of(panel: Panel, role: str | None, knots: int = 0) -> "Encoder":
        """For the "known", "past" or "static" covariates, or none. Those that never vary get no column."""
        values = panel.static
        names = panel.known_covariate_names if role == "known" else getattr(panel.spec, role) if role else ()
        if role != "static":
            rows = np.flatnonzero(panel.observed) if names else np.zeros(0, int)
            if len(rows) > 500_000:
                rows = np.random.default_rng(0).choice(rows, 500_000)
            values = (panel.known_covariates if role == "known" else panel.past).T.take(rows, axis=1).T
        columns: list[tuple[int, float, float]] = []
        for source, name in enumerate(names):
            seen = values[~np.isnan(values[:, source]), source]
            if not len(seen) or (least := seen.min()) == (most := seen.max()):
                continue
            if name in panel.spec.levels:
                distinct, counts = np.unique(seen, return_counts=True)
                common = np.sort(distinct[np.argsort(-counts, kind="stable")[:MAX_LEVELS]])
                columns += [(source, level, np.nan) for level in common]
            else:
                bends = knots and few_values(seen, 10) is None
                cuts = np.quantile(seen, np.arange(1, knots + 1) / (knots + 1)) if bends else seen[:0]
                inside = np.unique(cuts[(cuts > least) & (cuts < most)])
                columns += [(source, np.nan, knot) for knot in (np.nan, *inside)]
        table = np.array(columns).reshape(-1, 3)
        blank = Encoder(table[:, 0].astype(int), table[:, 1], table[:, 2], table[:, 0], table[:, 0])
        if not columns:
            return blank
        each = (blank.only(np.array([column]))._raw(values) for column in range(len(blank)))
        mean, deviation = np.transpose([_mean_and_deviation(raw[~np.isnan(raw)]) for raw in each])
        return Encoder(blank.source, blank.level, blank.knot, mean, deviation)


def _mean_and_deviation(values: np.ndarray) -> tuple[float, float]:
    return values.mean(), values.std()
