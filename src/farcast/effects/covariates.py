"""The effects of known covariates, holidays and events: one regression for all series, and each one's departure from it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from farcast.data.panel import Panel
from farcast.data.series_table import Columns
from farcast.effects import shrinkage
from farcast.effects.effect import Effect
from farcast.effects.pairs import MOST_ROWS, Pairs, pair_lags, recent_rows
from farcast.effects.terms import Terms
from farcast.persistence.components import saved_as

CELLS = 6_000_000  # pairs x terms that are held at once
POOLED_ROWS = 60_000
CAUTION = 1.5  # the squared t statistic under which a group of terms is dropped
ADDITIVE_MARGIN = 0.99  # an additive effect must leave under this share of a multiplicative one's error
LARGEST_LOG = 5  # of a factor


@saved_as("effects.covariates", "terms lags pooled variance caution")
@dataclass(frozen=True, eq=False)
class CovariateEffects:
    """The series table holds each one's `slopes`, its mean size as `level`, and the columns of `Terms`."""

    terms: Terms
    lags: tuple[int, ...]
    pooled: np.ndarray  # by term: in the log of the series, or for an additive effect, as a share of its level
    variance: np.ndarray  # of a series' departure from that
    caution: np.ndarray

    @property
    def multiplicative(self) -> bool:
        return self.terms.logs

    @staticmethod
    def fit(panel: Panel, multiplicative: bool | None = None) -> "CovariateEffects | None":
        """None if no covariate varies. Unless it is given, the form is the one that fits better."""
        terms = Terms.of(panel) if panel.known_covariate_names else None
        if not terms:
            return None
        rows = min(POOLED_ROWS, CELLS // (2 * len(terms)))
        sample = panel.select(np.arange(0, len(panel), -(-len(panel) * _rows(panel) // max(rows, MOST_ROWS))))
        forms = (
            [multiplicative]
            if multiplicative is not None
            else [True, False]
            if _positive(panel).mean() > 0.8
            else [False]
        )
        found = [_fit_form(sample, replace(terms, logs=form), len(panel) > 1) for form in forms]
        return min(found, key=lambda one: one[1] / (1 if one[0].multiplicative else ADDITIVE_MARGIN))[0]

    def measure(self, panel: Panel) -> Columns:
        """Each series' own slopes, from its own rows."""
        series, slopes = _scales(panel, self.terms), np.tile(self.pooled, (len(panel), 1))
        for rows in _like_lengths(panel, len(self.terms)) if self.caution.any() else ():
            own = {name: column[rows] for name, column in series.items()}
            pairs = Pairs.of(panel.select(rows), self.terms, own, list(self.lags), self.multiplicative)
            slopes[rows] = _own_slopes(pairs, self.terms, self.pooled, self.caution, self.variance)[0]
        if self.multiplicative:
            slopes[~_positive(panel)] = 0
        return series | {"slopes": slopes.astype(np.float32)}

    def by_covariate(self, panel: Panel, series: Columns) -> Iterator[tuple[int, np.ndarray]]:
        """Each covariate's place, and its effect on each row: the log of a factor, or an amount."""
        slopes = series["slopes"] * (1 if self.multiplicative else series["level"][:, None])
        used = slopes.any(axis=0)
        terms, slopes = self.terms.only(used), slopes[:, used]
        columns = enumerate(terms.columns(panel, series))
        for source, number in zip(*np.unique(terms.source, return_counts=True), strict=True):
            total = np.zeros(len(panel.values))
            for term, column in (next(columns) for _ in range(number)):
                total += column * np.repeat(slopes[:, term], panel.lengths)
            yield int(source), total

    def on_rows(self, panel: Panel, series: Columns) -> Effect:
        none = Effect.none(len(panel.values))
        total = sum((size for _, size in self.by_covariate(panel, series)), none.offset)
        if self.multiplicative:
            return Effect(np.exp(np.clip(total, -LARGEST_LOG, LARGEST_LOG)), none.offset)
        return Effect(none.factor, total)


def _rows(panel: Panel) -> int:
    """The rows of pairs for the longest series."""
    return min(int(panel.ends.max()), recent_rows(panel), MOST_ROWS)


def _like_lengths(panel: Panel, terms: int) -> list[np.ndarray]:
    order, size = np.argsort(panel.ends, kind="stable"), max(CELLS // (terms * (2 * _rows(panel) + terms)), 1)
    return [order[start : start + size] for start in range(0, len(order), size)]


def _positive(panel: Panel) -> np.ndarray:
    """For each series: whether it is never negative, but for a few returns."""
    return np.asarray(panel.total(panel.observed & (panel.values < 0)) <= 0.005 * panel.counts)


def _scales(panel: Panel, terms: Terms) -> Columns:
    level = panel.total(np.abs(panel.values) * panel.observed) / np.maximum(panel.counts, 1)
    return terms.measure(panel) | {"level": np.where(level > 0, level, 1)}


def _fit_form(panel: Panel, terms: Terms, several: bool) -> tuple[CovariateEffects, float]:
    """Also gives its error."""
    lags, groups = pair_lags(panel), terms.groups
    pairs = Pairs.of(panel, terms, _scales(panel, terms), lags, terms.logs)
    slopes, caution = np.zeros((len(panel), len(terms))), np.zeros(len(terms))
    for step in range(4):
        problem = pairs.linearised(slopes).evened()
        gram, right = (part.sum(axis=0) for part in problem.equations())
        if step < 2:
            slopes[:] = shrinkage.solved(gram, right, shrinkage.wide_variance(gram))[0]
            continue
        if step == 2:
            caution = CAUTION * shrinkage.group_means(problem.dependence(pooled=True), groups)
        slopes[:] = shrinkage.relevance(gram, right, groups, caution)
    pooled, variance, caution = slopes[0].copy(), np.zeros(len(terms)), np.zeros(len(terms))
    if several:
        caution = shrinkage.group_means(problem.dependence(pooled=False), groups)
        slopes, variance = _own_slopes(pairs, terms, pooled, caution, None)
    return CovariateEffects(terms, tuple(lags), pooled, variance, caution), pairs.error(slopes)


def _own_slopes(
    pairs: Pairs, terms: Terms, pooled: np.ndarray, caution: np.ndarray, variance: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    slopes, found = np.tile(pooled, (len(pairs.terms), 1)), np.zeros(0)
    for _ in range(2):
        gram, right = pairs.linearised(slopes).equations()
        departure, found = shrinkage.departures(gram, right - gram @ pooled, terms.groups, caution, variance)
        slopes = pooled + departure
    return slopes, found
