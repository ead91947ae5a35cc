"""The one container for data: series of unequal length on a shared time axis, as flat arrays with offsets."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from farcast.data import gaps
from farcast.data.index import SeriesIndex, Style
from farcast.data.seasons import find_seasons
from farcast.data.spec import Spec
from farcast.data.time import holidays
from farcast.data.time.axis import DAY, TimeAxis
from farcast.persistence.components import saved_as

OF_ROWS = {"keys", "row_series", "known_covariates"}  # cached properties that do not depend on the values
SPARSE_ZEROS = 0.3  # the share of zeros above which a panel is intermittent demand


def scattered(place: np.ndarray) -> np.ndarray:
    """A low-discrepancy sequence in [0, 1), from multiples of the golden ratio. It cannot alias with a season."""
    return np.asarray(place * 0.6180339887 % 1)


@dataclass(frozen=True)
class Origins:
    """Where forecasts start: for each, a series and the number of its rows that the forecast may see."""

    series: np.ndarray
    position: np.ndarray

    def __len__(self) -> int:
        return len(self.series)

    def __getitem__(self, which: slice | np.ndarray) -> "Origins":
        return Origins(self.series[which], self.position[which])

    def unique(self) -> "Origins":
        """Each once, by series and then by position."""
        return self[np.unique(self.series * (self.position.max(initial=0) + 1) + self.position, return_index=True)[1]]

    def mask(self, which: np.ndarray, series: int) -> np.ndarray:
        """Turn a mask of origins into a mask of the `series` series: true for those with any masked origin."""
        return np.bincount(self.series[which], minlength=series) > 0

    @staticmethod
    def sample(series: np.ndarray, first: np.ndarray, count: np.ndarray, size: int) -> "Origins":
        """At most `size` evenly spaced origins, jittered so that they do not alias with a season.

        They are drawn from `count` consecutive positions of each of the `series`, starting at `first`.
        """
        stops = np.cumsum(count)
        total = int(stops[-1]) if len(stops) else 0
        place = np.arange(min(size, total))
        if total > size:
            place = np.unique(((place + scattered(place)) * total / size).astype(np.int64))
        run = np.searchsorted(stops, place, "right")
        return Origins(series[run], first[run] + place - (stops - count)[run])

    @staticmethod
    def join(parts: "list[Origins]") -> "Origins":
        none = [np.zeros(0, np.int64)]
        return Origins(
            np.concatenate(none + [p.series for p in parts]), np.concatenate(none + [p.position for p in parts])
        )


def few_values(column: np.ndarray, most: int) -> np.ndarray | None:
    """Its distinct values, gaps aside, or None if there are more than `most`. That is mostly quick to see."""
    for part in (column[:1000], column):
        if len(values := np.unique(part[~np.isnan(part)])) > most:
            return None
    return values


def consecutive(first: np.ndarray | int, lengths: np.ndarray) -> np.ndarray:
    """Runs of consecutive numbers, laid end to end."""
    numbers = np.repeat(first + lengths - np.cumsum(lengths), lengths)
    numbers += np.arange(len(numbers))
    return numbers


def ragged(lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For runs of these lengths laid end to end: each element's run, and its place in the run."""
    run = np.repeat(np.arange(len(lengths)), lengths)
    return run, consecutive(0, lengths)


@saved_as("panel", "values observed offsets starts axis seasons ids known past static spec style notes")
@dataclass(frozen=True, eq=False, repr=False)
class Panel(SeriesIndex):
    """Series of unequal length on one time axis, as flat read-only arrays. `farcast.read` makes one.

    Series `s` is rows `offsets[s]:offsets[s + 1]`. Rows after its last observed value are future rows, which carry the
    known covariates. A tick is a whole-number position on the time axis.

    Attributes:
        values: the target, for each row. Where it was not observed, a fill made from earlier rows only.
        observed: for each row, whether the data gave its value.
        offsets: each series' first row, and then the number of rows.
        starts: the tick of each series' first row.
        axis: the time grid, which turns ticks into times.
        seasons: the season lengths in steps, shortest first.
        ids: a row for each series, with no columns for a lone series.
        known, past: rows x covariates. Text covariates are codes into `spec.levels`.
        static: series x covariates.
        spec: the reading options, as given or inferred.
        style: how the caller's table looked, so that results come back the same way.
        notes: what was repaired or assumed in reading.

    Example:
        >>> panel = farcast.read("sales.csv", id="store")
        >>> panel.values[panel.offsets[0] : panel.offsets[1]]  # the first series
    """

    values: np.ndarray
    observed: np.ndarray
    offsets: np.ndarray
    starts: np.ndarray
    axis: TimeAxis
    seasons: tuple[int, ...]
    ids: pd.DataFrame
    known: np.ndarray
    past: np.ndarray
    static: np.ndarray
    spec: Spec = field(default_factory=Spec)
    style: Style = field(default_factory=Style)
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for array in (self.values, self.observed, self.offsets, self.starts, self.known, self.past, self.static):
            array.flags.writeable = False

    def __getstate__(self) -> dict[str, Any]:
        """Without what is cached, which is larger than the rest."""
        return {item.name: getattr(self, item.name) for item in fields(self)}

    @staticmethod
    def join(parts: "Sequence[Panel]") -> "Panel":
        """Lay the series of several panels end to end.

        Args:
            parts: panels that were read alike, and have no series in common.

        Returns:
            One panel, with the first part's axis, spec and notes.

        Example:
            >>> farcast.Panel.join([panel.select(np.array([0])), panel.select(np.array([2]))])
        """
        if len(parts) == 1:
            return parts[0]
        names = ("values", "observed", "starts", "known", "past", "static")
        arrays: dict[str, Any] = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
        offsets = np.r_[0, np.cumsum(np.concatenate([part.lengths for part in parts]))]
        ids = pd.concat([part.ids for part in parts], ignore_index=True)
        return replace(parts[0], offsets=offsets, ids=ids, **arrays)

    @cached_property
    def lengths(self) -> np.ndarray:  # type: ignore[override]
        """Each series' number of rows, with its future rows."""
        return np.diff(self.offsets)

    @cached_property
    def ends(self) -> np.ndarray:  # type: ignore[override]
        """Each series' number of rows up to its last observed value."""
        if self.observed.all():
            return self.lengths
        rows = np.flatnonzero(np.r_[True, self.observed])  # each is one past an observed row
        return np.maximum(rows[np.searchsorted(rows, self.offsets[1:], "right") - 1] - self.offsets[:-1], 1)

    @cached_property
    def counts(self) -> np.ndarray:  # type: ignore[override]
        """Each series' number of observed values."""
        return np.add.reduceat(self.observed, self.offsets[:-1], dtype=np.int64)

    @property
    def first_negative(self) -> np.ndarray:
        """Each series' number of rows before its first negative value: all of them, if it has none."""
        rows = np.r_[np.flatnonzero(self.values < 0), len(self.values)]
        return np.minimum(rows[np.searchsorted(rows, self.offsets[:-1])] - self.offsets[:-1], self.lengths)

    @property
    def latest(self) -> Origins:
        """An origin for each series, just after its last observed value."""
        return Origins(np.arange(len(self)), self.ends)

    def origins(self, horizon: int, last: int | None = None) -> Origins:
        """Where each series' forecast starts.

        Args:
            horizon, last: as for `origin_rows`.

        Returns:
            An origin for each series.

        Example:
            >>> panel.origins(12).position
        """
        return Origins(np.arange(len(self)), self.origin_rows(horizon, last))

    def origins_at(self, ticks: np.ndarray) -> Origins:
        """Origins at given cutoffs.

        Args:
            ticks: the last tick that each forecast may see.

        Returns:
            An origin for each series and tick, if the series has begun by then.

        Example:
            >>> panel.origins_at(np.array([panel.last - 12]))
        """
        series = np.repeat(np.arange(len(self)), len(ticks))
        origins = Origins(series, np.tile(ticks, len(self)) + 1 - self.starts[series])
        return origins[origins.position > 0]

    def steps_unobserved(self, origins: Origins) -> np.ndarray:
        """How stale each origin is.

        Args:
            origins: where the forecasts start.

        Returns:
            For each origin, the steps since its series' last observed value.

        Example:
            >>> panel.steps_unobserved(panel.origins(12))
        """
        start = self.offsets[origins.series]
        stop = start + np.minimum(origins.position, self.lengths[origins.series])
        if not self.observed[stop - 1].all():
            after_observed = np.flatnonzero(np.r_[True, self.observed])
            stop = np.maximum(after_observed[np.searchsorted(after_observed, stop, "right") - 1], start)
        return np.asarray(start + origins.position - stop)

    def paused(self, series: np.ndarray, tick: int) -> np.ndarray:
        origins = Origins(series, tick - self.starts[series])
        silent, steps = self.steps_unobserved(origins), np.arange(self.pause_reach)
        place = (origins.position - silent)[:, None] - len(steps) + steps
        seen = self.observed[self.offsets[series, None] + place.clip(0)]
        longest = np.max(steps - np.maximum.accumulate(np.where(seen, steps, -1), axis=1), axis=1)
        return np.asarray(silent <= np.maximum(longest, self.axis.dated and self.axis.duration <= DAY))

    def rows_before(self, origins: Origins, length: int) -> np.ndarray:
        """The rows of the window before each origin. Before a series begins, its first season repeats.

        Args:
            origins: where the windows end.
            length: the steps in a window.

        Returns:
            Origins x length row numbers, oldest first.

        Example:
            >>> panel.past[panel.rows_before(panel.latest, 24)]
        """
        place = origins.position[:, None] + np.arange(-length, 0)
        if len(origins) and origins.position.min() < length:
            cycle = np.where(origins.position >= self.season, self.season, 1)[:, None]
            place = np.where(place < 0, place % cycle, place)
        return self.offsets[origins.series, None] + place

    def history(self, origins: Origins, length: int) -> np.ndarray:
        """The values of the window before each origin, with gaps filled.

        Args:
            origins, length: as for `rows_before`.

        Returns:
            Origins x length values, oldest first.

        Example:
            >>> panel.history(panel.latest, 24)
        """
        return self._windows(self.values, origins, length)

    def seen(self, origins: Origins, length: int) -> np.ndarray:
        """Which values of `history` were observed.

        Args:
            origins, length: as for `rows_before`.

        Returns:
            Origins x length: false for a fill, and before the series begins.

        Example:
            >>> panel.seen(panel.latest, 24).all(axis=1)
        """
        seen, short = self._windows(self.observed, origins, length), origins.position < length
        seen[short] &= np.arange(-length, 0) >= -origins.position[short, None]
        return seen

    def _windows(self, column: np.ndarray, origins: Origins, length: int) -> np.ndarray:
        """A copy of whole runs of rows is several times as fast as one of single rows."""
        if len(origins) and origins.position.min() >= length:
            return sliding_window_view(column, length)[self.offsets[origins.series] + origins.position - length]
        return column[self.rows_before(origins, length)]

    def rows_after(self, origins: Origins, horizon: int) -> np.ndarray:
        """The rows of the steps after each origin. Past a series' last row, that row repeats.

        Args:
            origins: where the forecasts start.
            horizon: the number of steps.

        Returns:
            Origins x horizon row numbers.

        Example:
            >>> panel.known[panel.rows_after(panel.latest, 12)]
        """
        place = np.minimum(origins.position[:, None] + np.arange(horizon), self.lengths[origins.series, None] - 1)
        return self.offsets[origins.series, None] + place

    def actuals(self, origins: Origins, horizon: int) -> np.ndarray:
        """The values that followed each origin, to score forecasts against.

        Args:
            origins, horizon: as for `rows_after`.

        Returns:
            Origins x horizon values, NaN where nothing was observed.

        Example:
            >>> panel.actuals(panel.origins_at(np.array([panel.last - 12])), 12)
        """
        rows = self.rows_after(origins, horizon)
        inside = origins.position[:, None] + np.arange(horizon) < self.lengths[origins.series, None]
        return np.where(inside & self.observed[rows], self.values[rows], np.nan)

    def ticks(self, origins: Origins, steps: np.ndarray) -> np.ndarray:
        """The ticks of some steps from each origin.

        Args:
            origins: where the forecasts start.
            steps: step numbers, where 0 is the first to be forecast.

        Returns:
            Origins x steps ticks.

        Example:
            >>> panel.ticks(panel.latest, np.arange(12))
        """
        return (self.starts[origins.series] + origins.position)[:, None] + steps

    @cached_property
    def row_series(self) -> np.ndarray:
        """Each row's series."""
        return np.repeat(np.arange(len(self), dtype=np.int32), self.lengths)

    @property
    def row_ticks(self) -> np.ndarray:
        """Each row's tick."""
        return consecutive(self.starts, self.lengths)

    @property
    def known_covariate_names(self) -> tuple[str, ...]:
        """The names of the columns of `known_covariates`."""
        spec = self.spec
        return (*spec.known, *(["holidays"] if spec.holidays else []), *(spec.events.names if spec.events else ()))

    @cached_property
    def known_covariates(self) -> np.ndarray:
        """Everything that is known ahead for each row: the known covariates, then holidays, then events."""
        columns = [self.known]
        if self.spec.holidays:
            ticks, row = np.unique(self.row_ticks, return_inverse=True)
            columns.append(holidays.holidays_in(self.axis, ticks, self.spec.holidays)[row, None])
        if self.spec.events:
            columns.append(self.spec.events.on_rows(self.axis, self.ids, self.offsets, self.starts))
        return np.asfortranarray(np.hstack(columns) if len(columns) > 1 else self.known)  # most work is by column

    def total(self, values: np.ndarray) -> np.ndarray:
        """Sum over each series' rows.

        Args:
            values: a number for each row.

        Returns:
            A sum for each series.

        Example:
            >>> panel.total(panel.values == 0)
        """
        return np.add.reduceat(values, self.offsets[:-1], dtype=float)

    @cached_property
    def _mean_and_deviation(self) -> tuple[np.ndarray, np.ndarray]:
        number = np.maximum(self.counts, 1)
        first = self.values[self.offsets[:-1]]
        shifted = (self.values - np.repeat(first, self.lengths)) * self.observed
        mean = self.total(shifted) / number
        deviation = np.sqrt(np.maximum(self.total(shifted**2) / number - mean**2, 0))
        return first + mean, np.where(deviation > 1e-14 * np.abs(first), deviation, 0.0)

    @property
    def sparse(self) -> bool:
        """Whether this is mostly intermittent demand. Its median is often 0, so the point forecast is its mean."""
        return bool(np.mean(self.values == 0) > SPARSE_ZEROS)

    @property
    def deviation(self) -> np.ndarray:
        """Each series' standard deviation over its observed values."""
        return self._mean_and_deviation[1]

    @cached_property
    def standard(self) -> tuple[np.ndarray, np.ndarray]:
        """Each series' mean and standard deviation, to standardise by: a flat series gets a deviation of 1."""
        return self._mean_and_deviation[0], np.where(self.deviation > 0, self.deviation, 1.0)

    def cut(self, series: np.ndarray, begin: np.ndarray, stop: np.ndarray) -> "Panel":
        """Take a range of rows from some series.

        Args:
            series: their places in this panel.
            begin, stop: the range for each, counted from its first row. Rows past its end are added as unobserved.

        Returns:
            A panel of those rows.

        Example:
            >>> panel.cut(np.array([0]), np.array([12]), np.array([36]))
        """
        rows, last = (
            consecutive(self.offsets[series] + begin, stop - begin),
            np.repeat(self.offsets[series + 1] - 1, stop - begin),
        )
        added = rows > last
        np.minimum(rows, last, out=rows)
        return replace(
            self,
            values=self.values[rows],
            observed=self.observed[rows] & ~added,
            offsets=np.r_[0, np.cumsum(stop - begin)],
            starts=self.starts[series] + begin,
            ids=self.ids.iloc[series].reset_index(drop=True),
            known=np.where(added[:, None], np.nan, self.known.take(rows, axis=0)),
            past=self.past.take(rows, axis=0),
            static=self.static[series],
        )

    def select(self, series: np.ndarray) -> "Panel":
        """Take some series whole.

        Args:
            series: their places in this panel.

        Returns:
            A panel of those series, in that order.

        Example:
            >>> panel.select(np.array([0, 2]))
        """
        return self.cut(series, np.zeros(len(series), np.int64), self.lengths[series])

    def until(self, ends: np.ndarray) -> "Panel":
        """Keep only each series' first rows, as for a training set.

        Args:
            ends: the number of rows to keep of each series.

        Returns:
            A shorter panel, without any series that is left empty.

        Example:
            >>> panel.until(panel.ends - 12)
        """
        series = np.flatnonzero(ends > 0)
        return self.cut(series, np.zeros(len(series), np.int64), np.minimum(ends, self.lengths)[series])

    def tail(self, length: int | np.ndarray) -> "Panel":
        """Keep only each series' recent history, and its future rows.

        Args:
            length: the steps of history to keep: one number, or one for each series.

        Returns:
            A shorter panel.

        Example:
            >>> panel.tail(36)
        """
        return self.cut(np.arange(len(self)), np.maximum(self.ends - length, 0), self.lengths)

    def extended(self, lengths: np.ndarray) -> "Panel":
        """Add unobserved rows at the ends of the series.

        Args:
            lengths: the fewest rows that each series must have.

        Returns:
            A panel whose series are at least that long.

        Example:
            >>> panel.extended(panel.ends + 12)
        """
        if (lengths <= self.lengths).all():
            return self
        longer = self.cut(np.arange(len(self)), np.zeros(len(self), np.int64), np.maximum(lengths, self.lengths))
        added = consecutive(0, longer.lengths) >= self.lengths[longer.row_series]
        filled = gaps.fill(longer.values, longer.observed, longer.offsets, self.season)
        return replace(longer, values=np.where(added, filled, longer.values))

    def with_values(self, values: np.ndarray, observed: np.ndarray) -> "Panel":
        """Put other values in the same rows.

        Args:
            values, observed: for each row.

        Returns:
            A panel that shares all else with this one.

        Example:
            >>> panel.with_values(np.log1p(panel.values), panel.observed)
        """
        panel = replace(self, values=values, observed=observed)
        vars(panel).update({name: vars(self)[name] for name in vars(self).keys() & OF_ROWS})
        return panel

    def with_known_filled(self) -> "Panel":
        """Carry the known covariates forward over gaps in the history. A gap in the future rows stays one.

        Returns:
            A panel with those gaps filled.

        Example:
            >>> panel.with_known_filled().known
        """
        if not np.isnan(self.known).any():
            return self
        in_history = (consecutive(0, self.lengths) < self.ends[self.row_series])[:, None]
        return replace(self, known=np.where(in_history, gaps.carry_forward(self.known, self.offsets), self.known))

    def with_seasons(self, seasons: tuple[int, ...] | None = None) -> "Panel":
        """Set the seasons, and fill the gaps again to suit them.

        Args:
            seasons: lengths in steps. By default the user's, else the calendar's, else those found in the values.

        Returns:
            A panel with these seasons.

        Example:
            >>> panel.with_seasons((12,))
        """
        if seasons is None:
            seasons = self.spec.season
        if seasons is None and self.axis.unit == "number":
            plain = replace(self, values=gaps.fill(self.values, self.observed, self.offsets, 1), seasons=())
            series = self.season_sample()
            length = int(min(np.median(plain.ends[series]), 8192))
            series = series[plain.ends[series] >= length]
            seasons = find_seasons(plain.history(plain.latest[series], length))
        seasons = self.axis.seasons if seasons is None else seasons
        values = gaps.fill(self.values, self.observed, self.offsets, seasons[0] if seasons else 1)
        return replace(self, values=values, seasons=seasons)
