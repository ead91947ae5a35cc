"""Covariates as standardised columns, fitted on the training rows and applied unchanged later."""

from dataclasses import dataclass

import numpy as np

from farcast.data.panel import Panel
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

    def _raw(self, values: np.ndarray) -> np.ndarray:
        x = values[..., self.source]
        return np.where(np.isnan(self.level), np.where(x < self.knot, self.knot, x), x == self.level)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """A missing value becomes the mean."""
        return np.nan_to_num((self._raw(values) - self.mean) / self.deviation)

    @staticmethod
    def of(panel: Panel, role: str | None, knots: int = 0) -> "Encoder":
        """For the "known", "past" or "static" covariates, or none. Those that never vary get no column."""
        values = panel.static
        names = panel.known_covariate_names if role == "known" else getattr(panel.spec, role) if role else ()
        if role != "static":
            rows = np.flatnonzero(panel.observed) if names else np.zeros(0, int)
            if len(rows) > 500_000:
                rows = np.random.default_rng(0).choice(rows, 500_000)
            values = (panel.known_covariates if role == "known" else panel.past)[rows]
        columns: list[tuple[int, float, float]] = []
        for source, name in enumerate(names):
            seen = values[~np.isnan(values[:, source]), source]
            distinct, counts = np.unique(seen, return_counts=True)
            if len(distinct) > 1 and name in panel.spec.levels:
                common = np.sort(distinct[np.argsort(-counts, kind="stable")[:MAX_LEVELS]])
                columns += [(source, level, np.nan) for level in common]
            elif len(distinct) > 1:
                cuts = np.quantile(seen, np.arange(1, knots + 1) / (knots + 1)) if len(distinct) > 10 else distinct[:0]
                inside = np.unique(cuts[(cuts > distinct[0]) & (cuts < distinct[-1])])
                columns += [(source, np.nan, knot) for knot in (np.nan, *inside)]
        table = np.array(columns).reshape(-1, 3)
        blank = Encoder(table[:, 0].astype(int), table[:, 1], table[:, 2], table[:, 0], table[:, 0])
        if not columns:
            return blank
        raw = blank._raw(values)
        return Encoder(blank.source, blank.level, blank.knot, np.nanmean(raw, axis=0), np.nanstd(raw, axis=0))
