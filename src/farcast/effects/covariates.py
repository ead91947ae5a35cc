"""The effects of known covariates, holidays and events: one regression for all series, and each one's departure from it."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from farcast.data.panel import Panel, ragged
from farcast.data.series_table import Columns
from farcast.effects import shrinkage
from farcast.effects.effect import Effect
from farcast.effects.pairs import MOST_ROWS, Pairs, pair_lags, recent_rows
from farcast.effects.terms import REACH, VALUE, Terms
from farcast.persistence.components import saved_as
from farcast.runtime import batches

CELLS = 6_000_000  # pairs x terms that are held at once
VARIANCE_SERIES = 128  # from which it is estimated how much series differ
POOLED_ROWS = 60_000
CAUTION = 1.5  # the squared t statistic under which a group of terms is dropped
OWN_CAUTION = 2.0  # the same, for a series' own bends and lags
IMPLIED_CAUTION = 2.0
DOUBT = 2
ADDITIVE_MARGIN = 0.98  # an additive effect must leave under this share of a multiplicative one's error
LARGEST_LOG = 5  # of a factor


@saved_as("effects.covariates", "terms lags pooled variance caution doubt")
@dataclass(frozen=True, eq=False)
class CovariateEffects:
    """The series table holds each one's `slopes`, its mean size as `level`, and the columns of `Terms`."""

    terms: Terms
    lags: tuple[int, ...]
    pooled: np.ndarray  # by term: in the log of the series, or for an additive effect, as a share of its level
    variance: np.ndarray  # of a series' departure from that
    caution: np.ndarray  # what such a departure must show; 0 where there may be none, as for a lone series
    doubt: float  # the standard error of the pooled effect, as a share of it

    @property
    def multiplicative(self) -> bool:
        return self.terms.logs

    @staticmethod
    def fit(
        panel: Panel, implied: int = 0, multiplicative: bool | None = None, deadline: float = np.inf
    ) -> "CovariateEffects | None":
        """None if no covariate varies. Unless it is given, the form is the one that fits better.

        The last `implied` covariates are ones that nobody asked for, which must show more. After the `deadline`,
        no second form is tried, and all series share the pooled effect.
        """
        terms = Terms.of(panel, implied) if panel.known_covariate_names else None
        if not terms:
            return None
        rows = min(POOLED_ROWS, CELLS // (2 * len(terms)))
        sample = panel.select(np.arange(0, len(panel), -(-len(panel) * _rows(panel) // max(rows, MOST_ROWS))))
        wary = np.where(terms.source < len(panel.known_covariate_names) - implied, 1, IMPLIED_CAUTION)

        def fitted(logs: bool) -> CovariateEffects:
            return _fit_form(sample, replace(terms, logs=logs), wary, len(panel) > 1 and time.time() < deadline)

        if multiplicative is not None:
            return fitted(multiplicative)
        if _positive(panel).mean() <= 0.8:
            return fitted(False)
        multiplied = fitted(True)
        if time.time() > deadline:
            return multiplied
        added = fitted(False)
        return added if _error(added, sample) < ADDITIVE_MARGIN * _error(multiplied, sample) else multiplied

    def measure(self, panel: Panel) -> Columns:
        """Each series' own slopes, from its own rows."""
        series, slopes, doubt = _scales(panel, self.terms), np.tile(self.pooled, (len(panel), 1)), np.zeros(len(panel))
        for rows in _like_lengths(panel, len(self.terms)) if self.caution.any() else ():
            own = {name: column[rows] for name, column in series.items()}
            pairs = Pairs.of(panel.select(rows), self.terms, own, list(self.lags), self.multiplicative)
            slopes[rows], doubt[rows] = _own_slopes(pairs, self.terms, self.pooled, self.caution, self.variance)
        # A factor does not suit values of both signs, and an amount needs a level to be a share of.
        slopes[~_positive(panel) if self.multiplicative else panel.total(panel.observed & (panel.values != 0)) == 0] = 0
        series |= {"slopes": slopes.astype(np.float32), "known_doubt": np.clip(np.hypot(doubt, self.doubt), 0, 1)}
        own = self._totals(panel, series, series["slopes"] - self.pooled.astype(np.float32))[0] * panel.observed
        low, high = (edge.reduceat(own, panel.offsets[:-1]) for edge in (np.minimum, np.maximum))
        return series | {"own_range": np.c_[low, high] + REACH * (high - low)[:, None] * [-1, 1]}

    def by_covariate(self, panel: Panel, series: Columns) -> Iterator[tuple[int, np.ndarray]]:
        """Each covariate's place, and its effect on each row: the log of a factor, or a share of the series' level."""
        for source in np.unique(self.terms.source):
            yield int(source), self._totals(panel, series, series["slopes"] * (self.terms.source == source))[0]

    def on_rows(self, panel: Panel, series: Columns) -> Effect:
        """A series' departure from the pooled effect goes little further than it has been seen to."""
        pooled = self.pooled.astype(np.float32) * series["slopes"].any(axis=1, keepdims=True)
        shared, own = self._totals(panel, series, pooled, series["slopes"] - pooled)
        total = shared + np.clip(own, *series["own_range"][panel.row_series].T) if own.any() else shared
        return self._effect(total, series["level"][panel.row_series])

    def at(self, series: Columns, source: int, values: np.ndarray, lasting: bool = False) -> Effect:
        """For each series: the effect of one covariate at a value, at once or when it has lasted."""
        total = np.sum(self.terms.at(series, source, values, lasting) * series["slopes"], axis=1)
        return self._effect(total, series["level"])

    def _effect(self, total: np.ndarray, level: np.ndarray) -> Effect:
        if self.multiplicative:
            return Effect(np.exp(np.clip(total, -LARGEST_LOG, LARGEST_LOG)), np.zeros(len(total)))
        return Effect(np.ones(len(total)), total * level)

    def _totals(self, panel: Panel, series: Columns, *slopes: np.ndarray) -> np.ndarray:
        """For each set of slopes (series x terms), their sum on each row."""
        used, totals = np.flatnonzero(np.any(slopes, axis=(0, 1))), np.zeros((len(slopes), len(panel.values)))
        for term, column in zip(used, self.terms.only(used).columns(panel, series), strict=True):
            for total, some in zip(totals, slopes, strict=True):
                if some[:, term].any():
                    total += column * np.repeat(some[:, term], panel.lengths)
        return totals


def _rows(panel: Panel) -> int:
    """The rows of pairs for the longest series."""
    return min(int(panel.ends.max()), recent_rows(panel), MOST_ROWS)


def _like_lengths(panel: Panel, terms: int) -> list[np.ndarray]:
    order = np.argsort(panel.ends, kind="stable")
    return [order[part] for part in batches(len(order), CELLS // (terms * (2 * _rows(panel) + terms)))]


def _positive(panel: Panel) -> np.ndarray:
    """For each series: whether it is never negative, but for a few returns."""
    return np.asarray(panel.total(panel.observed & (panel.values < 0)) <= 0.005 * panel.counts)


def _scales(panel: Panel, terms: Terms) -> Columns:
    level = panel.total(np.abs(panel.values) * panel.observed) / np.maximum(panel.counts, 1)
    return terms.measure(panel) | {"level": np.where(level > 0, level, 1)}


def _error(effects: CovariateEffects, panel: Panel) -> float:
    """Of telling each value from the effect and from the rows a few lags on each side of it."""
    series = effects.measure(panel)
    effect, (row_series, place) = effects.on_rows(panel, series), ragged(panel.lengths)
    plain, (total, count) = effect.taken_from(panel.values), np.zeros((2, len(place)))
    for lag in (panel.season if panel.season in effects.lags else effects.lags[0]) * np.array([-3, -2, -1, 1, 2, 3]):
        seen = (
            np.roll(panel.observed & ~np.isnan(plain), lag) & (place >= lag) & (place - lag < panel.lengths[row_series])
        )
        total, count = total + np.where(seen, np.roll(plain, lag), 0), count + seen
    errors = np.abs(panel.values - effect.put_on(total / np.maximum(count, 1))) / series["level"][row_series]
    return float(errors[panel.observed & (count > 0)].sum())


def _fit_form(panel: Panel, terms: Terms, wary: np.ndarray, several: bool) -> CovariateEffects:
    """`wary` multiplies each term's caution."""
    lags, groups = pair_lags(panel), terms.groups
    pairs = Pairs.of(panel, terms, _scales(panel, terms), lags, terms.logs)
    slopes = np.zeros((len(panel), len(terms)))
    for step in range(4):
        problem = pairs.linearised(slopes).evened()
        gram, right = (part.sum(axis=0) for part in problem.equations())
        if step < 2:
            slopes[:] = shrinkage.solved(gram, right, np.minimum(shrinkage.wide_variance(gram), terms.widest))[0]
            continue
        dependence = shrinkage.group_means(problem.dependence(pooled=True), groups)
        slopes[:], decided = shrinkage.relevance(gram, right, groups, CAUTION * wary * dependence, terms.widest)
    pooled, variance, caution = slopes[0].copy(), np.zeros(len(terms)), np.zeros(len(terms))
    doubt = float(_doubt(gram, pooled, decided * dependence))
    if not several:
        doubt = float(np.hypot(doubt, pairs.unsteadiness(slopes)[0]))
    else:
        caution = wary * np.where(terms.kind == VALUE, 1, OWN_CAUTION)
        caution *= shrinkage.group_means(problem.dependence(pooled=False), groups)
        gram, right = (part[:: -(-len(panel) // VARIANCE_SERIES)] for part in pairs.linearised(slopes).equations())
        _, decided, variance = shrinkage.departures(gram, right - gram @ pooled, groups, caution, terms.widest, None)
        # Any series may depart in a covariate's own slope. In other terms, it may only if the series differ in them.
        caution *= (terms.kind == VALUE) | (shrinkage.group_means(np.quantile(decided, 0.75, axis=0), groups) > 0.05)
    used = (pooled != 0) | (caution > 0) | (terms.kind == VALUE)
    return CovariateEffects(terms.only(used), tuple(lags), pooled[used], variance[used], caution[used], doubt)


def _own_slopes(
    pairs: Pairs, terms: Terms, pooled: np.ndarray, caution: np.ndarray, variance: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each series' slopes, and its doubt."""
    slopes, free = np.tile(pooled, (len(pairs.terms), 1)), np.flatnonzero(caution)
    own = terms.only(free)
    for _ in range(3):
        gram, right = pairs.linearised(slopes).equations()
        equations = gram[:, free[:, None], free], (right - gram @ pooled)[:, free]
        departure, decided, _ = shrinkage.departures(*equations, own.groups, caution[free], own.widest, variance[free])
        slopes[:, free] = pooled[free] + departure * (decided > 0.01)
    return slopes, np.hypot(_doubt(gram, slopes, decided * caution[free]), pairs.unsteadiness(slopes))


def _doubt(gram: np.ndarray, slopes: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """The standard error of an effect, as a share of it. `freedom` is how much noise each slope has taken up."""
    explained = np.einsum("...i,...ij,...j->...", slopes, gram, slopes)
    return np.asarray(np.sqrt(DOUBT * freedom.sum(axis=-1) / (np.maximum(explained, 0) + 1e-9)))
