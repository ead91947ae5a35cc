"""The terms of the regression on known covariates: each one's value, bends, recent means and time of day."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import numpy as np

from farcast.data.panel import Panel, few_values
from farcast.data.series_table import Columns
from farcast.data.time.axis import DAY, MINUTE
from farcast.evaluation.metrics import mean
from farcast.persistence.components import saved_as

MAX_LEVELS = 60  # the most common categories of a text covariate that get a term
MAX_TERMS = 100  # beyond each covariate's own value
ROWS_FOR_TERM = 15
KNOTS = (0.5, 0.2, 0.8, 0.04, 0.96)  # as quantiles of a covariate
ROWS_FOR_KNOTS = (0, 100, 100, 400, 400)
REACH = 0.5  # how far past the values that it has had a covariate is followed, as a share of their range
UNIT_RATIO = 3  # a series has the usual unit of a covariate, unless its own spread is this many times off
LEAST_RELATIVE = 0.15  # a covariate that stays above this share of its usual value counts in shares, as a price does
ELASTICITY = 2.0  # its prior standard deviation, at most
VALUE, RECENT, BEND, TIME_OF_DAY, RECENT_BEND, SHORT_PEAK = KINDS = range(6)  # of term, in the order that they get room


@saved_as("effects.terms", "source kind level knot window wave relative unit low high logs")
@dataclass(frozen=True, eq=False)
class Terms:
    """Every term is 0 when its covariate is at the series' usual value. The series table holds each covariate's
    `centre`, `unit`, `low` and `high`."""

    # By term.
    source: np.ndarray  # its covariate
    kind: np.ndarray  # one of KINDS
    level: np.ndarray  # the code of a category, or NaN
    knot: np.ndarray  # only what lies beyond this counts, or NaN
    window: np.ndarray  # it is the mean of this many earlier steps, or 0
    wave: np.ndarray  # it is multiplied by this one of the day's sines and cosines, or 0
    # By covariate.
    relative: np.ndarray  # whether its unit is its usual value
    unit: np.ndarray  # else its usual spread
    low: np.ndarray  # the range that all series have had, in their units
    high: np.ndarray
    logs: bool = False  # whether relative covariates enter by their logarithm, so that a slope is an elasticity

    def __len__(self) -> int:
        return len(self.source)

    @staticmethod
    def of(panel: Panel, implied: int) -> "Terms":
        """The last `implied` covariates get no bends."""
        names, none = panel.known_covariate_names, np.zeros(0, int)
        centre, spread, least, most = _summaries(panel)
        few = [few_values(column, 7) for column in panel.known_covariates.T]
        smooth = np.array(
            [values is None and name not in panel.spec.levels for name, values in zip(names, few, strict=True)]
        )
        smooth[len(names) - implied :] = False
        stays_high = np.where(panel.counts[:, None] > 0, least > LEAST_RELATIVE * np.abs(centre), np.nan)
        relative = smooth & (mean(stays_high, axis=0) > 0.8)
        unit = np.array([np.median(some[some > 0]) if (some > 0).any() else 1 for some in spread.T])
        blank = Terms(none, none, none, none, none, none, relative, unit, 0 * unit, 0 * unit)
        own = blank.measure(panel)
        low, high = ((np.nan_to_num(end - centre)) / own["unit"] for end in (least, most))
        blank = replace(blank, low=np.quantile(low, 0.1, axis=0), high=np.quantile(high, 0.9, axis=0))
        sample = np.flatnonzero(panel.observed)[:: 1 + len(panel.values) // 50_000]
        series = panel.row_series[sample]

        shares = np.array(KNOTS)[len(sample) >= np.array(ROWS_FOR_KNOTS)]
        rows: list[tuple[float, ...]] = []
        for source, name in enumerate(names):
            if (values := few[source]) is not None and len(values) < 2:
                continue
            if name in panel.spec.levels:
                distinct, counts = np.unique(_defined(panel.known_covariates[:, source]), return_counts=True)
                common = distinct[np.argsort(-counts, kind="stable")[1 : MAX_LEVELS + 1]]
                rows += [(source, VALUE, level, np.nan, 0, 0) for level in np.sort(common)]
            else:
                scaled = (panel.known_covariates[sample, source] - centre[series, source]) / own["unit"][series, source]
                knots = np.unique(np.quantile(_defined(scaled), shares)) if smooth[source] else np.zeros(0)
                rows += _numeric_terms(panel, source, knots)
        table = np.array(rows).reshape(-1, 6)
        # As many kinds of term as the data can bear.
        counts = np.cumsum(np.bincount(table[:, 1].astype(int), minlength=len(KINDS)))
        room = min(counts[VALUE] + MAX_TERMS, panel.counts.sum() // ROWS_FOR_TERM)
        table = table[(table[:, 1] == VALUE) | (counts <= room)[table[:, 1].astype(int)]]
        source, kind, window, wave = table[:, [0, 1, 4, 5]].T.astype(int)
        return replace(blank, source=source, kind=kind, level=table[:, 2], knot=table[:, 3], window=window, wave=wave)

    def only(self, kept: np.ndarray) -> "Terms":
        names = ("source", "kind", "level", "knot", "window", "wave")
        return replace(self, **{name: getattr(self, name)[kept] for name in names})

    @property
    def groups(self) -> np.ndarray:
        """Terms of one group are shrunk alike: those of one covariate and kind. Each category stands alone."""
        alone = np.where(np.isnan(self.level), -1, np.arange(len(self)))
        return np.unique(np.c_[self.source, self.kind, alone], axis=0, return_inverse=True)[1].ravel()

    @property
    def widest(self) -> np.ndarray:
        """The most prior variance that each slope may have. Small changes of a price must not suggest a wild elasticity."""
        return np.where(self.relative[self.source] & self.logs, ELASTICITY**2, np.inf)

    def measure(self, panel: Panel) -> Columns:
        centre, spread, least, most = _summaries(panel)
        unit = np.where(spread > 0, np.clip(self.unit, spread / UNIT_RATIO, spread * UNIT_RATIO), self.unit)
        is_flag = (least == 0) & (most == np.round(most)) & (most <= 7)  # a flag means the same however rare it is
        unit = np.where(self.relative & (centre > 0), centre, np.where(is_flag, self.unit, unit))
        low, high = np.fmin(least, centre + self.low * unit), np.fmax(most, centre + self.high * unit)
        low, high = low - REACH * (high - low), high + REACH * (high - low)
        low = np.where(self.relative & (least > 0), np.maximum(low, np.minimum(least, centre) / 2), low)
        return {"centre": centre, "unit": unit, "low": low, "high": high}

    def columns(self, panel: Panel, series: Columns) -> Iterator[np.ndarray]:
        """Each term in turn, for all the rows. `series` has a row for each of the panel's series."""
        known = panel.known_covariates
        waves, time = _waves(panel) if self.wave.any() else (np.zeros(0), np.zeros(0, int))
        value, source, means = np.zeros(0), -1, dict[int, np.ndarray]()
        for term in range(len(self)):
            if not np.isnan(self.level[term]):
                yield (known[:, self.source[term]] == self.level[term]).astype(np.float32)
                continue
            if self.source[term] != source:
                source, means = self.source[term], {}
                value = self._scaled(known[:, source], series, source, panel.lengths)
            if (window := self.window[term]) and window not in means:
                means[window] = _earlier_mean(panel, value, window)
            column = self._bent(term, means[window] if window else value)
            yield column * waves[self.wave[term] - 1][time] if self.wave[term] else column

    def at(self, series: Columns, source: int, values: np.ndarray, lasting: bool) -> np.ndarray:
        """Series x terms, over a whole day, with one covariate at a value for each series and the rest as usual."""
        found, scaled = np.zeros((len(values), len(self))), self._scaled(values, series, source, 1)
        for term in np.flatnonzero((self.source == source) & (self.wave == 0) & (lasting | (self.window == 0))):
            found[:, term] = self._bent(term, scaled) if np.isnan(self.level[term]) else values == self.level[term]
        return found

    def _scaled(self, values: np.ndarray, series: Columns, source: int, rows: np.ndarray | int) -> np.ndarray:
        """`rows` is how many of the values each series has."""
        centre, unit, low, high = (
            np.repeat(series[name][:, source], rows) for name in ("centre", "unit", "low", "high")
        )
        value = np.nan_to_num((np.clip(values, low, high) - centre) / unit)
        return np.asarray(
            np.log1p(np.maximum(value, -0.95)) if self.logs and self.relative[source] else value, np.float32
        )

    def _bent(self, term: int | np.integer, values: np.ndarray) -> np.ndarray:
        if np.isnan(knot := self.knot[term]):
            return values
        knot = np.float32(np.log1p(max(knot, -0.95)) if self.logs and self.relative[self.source[term]] else knot)
        return np.asarray(np.maximum(values - knot, 0) if knot >= 0 else np.minimum(values - knot, 0))


def _defined(values: np.ndarray) -> np.ndarray:
    return values[~np.isnan(values)] if not np.isnan(values).all() else np.zeros(1)


def _numeric_terms(panel: Panel, source: int, knots: np.ndarray) -> list[tuple[float, ...]]:
    """Rows of source, kind, level, knot, window and wave."""
    nan, day = np.nan, round(DAY / panel.axis.duration) if panel.axis.within_day else 0
    windows = (max(day // 8, 1), day, 4 * day) if day else (1, 4, 16) if panel.axis.duration == DAY else (1, 4)
    rows: list[tuple[float, ...]] = [
        (source, VALUE, nan, nan, 0, 0),
        *((source, BEND, nan, knot, 0, 0) for knot in knots),
    ]
    rows += [(source, RECENT, nan, nan, window, 0) for window in (windows if len(knots) else windows[:1])]
    rows += [(source, RECENT_BEND, nan, knot, window, 0) for window in windows[:2] for knot in knots]
    if day >= 6:
        bends = (nan, *knots[len(knots) // 2 :][:1])
        rows += [
            (source, TIME_OF_DAY, nan, knot, 0, wave) for knot in bends for wave in range(1, 5 if len(knots) else 7)
        ]
    if day >= 24 and not len(knots):
        rows += [(source, SHORT_PEAK, nan, nan, 0, wave) for wave in range(7, 21)]
    return rows


_SUMMARIES: WeakKeyDictionary[Panel, np.ndarray] = WeakKeyDictionary()  # a fit asks several times for each panel


def _summaries(panel: Panel) -> np.ndarray:
    """4 x series x covariates: the median, the standard deviation, the least and the greatest value."""
    if panel not in _SUMMARIES:
        used = np.flatnonzero(panel.observed | (panel.counts == 0)[panel.row_series])
        first, number = np.searchsorted(used, panel.offsets[:-1]), np.bincount(panel.row_series[used])
        found = np.empty((4, len(panel), panel.known_covariates.shape[1]))
        for length in np.unique(sizes := np.frexp(number)[1]):  # series of about one length, padded with NaN
            series = np.flatnonzero(sizes == length)
            place = np.arange(number[series].max())
            rows, padding = used.take(first[series, None] + place, mode="clip"), place >= number[series, None]
            for at, column in enumerate(panel.known_covariates.T):
                found[:, series, at] = _summary(np.where(padding, np.nan, column[rows]))
        _SUMMARIES[panel] = found
    return _SUMMARIES[panel]


def _summary(values: np.ndarray) -> list[np.ndarray]:
    values.sort(axis=1)  # gaps come last
    last = np.maximum(np.sum(~np.isnan(values), axis=1) - 1, 0)
    least, below, above, most = values[np.arange(len(values)), [0 * last, last // 2, (last + 1) // 2, last]]
    squares = mean((values - mean(values, axis=1)[:, None]) ** 2, axis=1) * (last + 1) / np.maximum(last, 1)
    return [(below + above) / 2, np.where(most > least, np.sqrt(squares), 0), least, most]


def _earlier_mean(panel: Panel, values: np.ndarray, window: int) -> np.ndarray:
    """Before a series begins, its covariate is taken to be at its usual value."""
    sums, rows = np.r_[0, np.cumsum(values, dtype=float)], np.arange(len(values))
    first = np.maximum(rows - window, np.repeat(panel.offsets[:-1], panel.lengths))
    return np.asarray((sums[:-1] - sums[first]) / window, np.float32)


def _waves(panel: Panel) -> tuple[np.ndarray, np.ndarray]:
    """The sine and the cosine of each of the day's first ten harmonics x minutes of the day; and each row's minute."""
    ticks, angle = panel.row_ticks, 2 * np.pi * np.arange(0, DAY, MINUTE) / DAY
    minutes = panel.axis.local(np.arange(ticks.min(), ticks.max() + 1)) % DAY // MINUTE
    waves = np.array([wave(harmonic * angle) for harmonic in range(1, 11) for wave in (np.sin, np.cos)], np.float32)
    return waves, minutes[ticks - ticks.min()]
