"""The one container for data: series of unequal length on a shared time axis, as flat arrays with offsets."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from farcast.data import gaps
from farcast.data.index import SeriesIndex, Style
from farcast.data.seasons import find_seasons
from farcast.data.spec import Spec
from farcast.data.time import holidays
from farcast.data.time.axis import TimeAxis
from farcast.persistence.components import saved_as


def scattered(place: np.ndarray) -> np.ndarray:
    """Shares from 0 to 1 that spread evenly and keep step with no season: multiples of the golden ratio."""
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
        """From a mask of origins, one of the series that have any of them."""
        return np.bincount(self.series[which], minlength=series) > 0

    @staticmethod
    def sample(series: np.ndarray, first: np.ndarray, count: np.ndarray, size: int) -> "Origins":
        """At most `size` origins out of runs of consecutive ones, spread evenly but in step with no season."""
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


def ragged(lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For runs of these lengths laid end to end: each element's run, and its place in the run."""
    run = np.repeat(np.arange(len(lengths)), lengths)
    return run, np.arange(len(run)) - (np.cumsum(lengths) - lengths)[run]


@saved_as("panel", "values observed offsets starts axis seasons ids known past static spec style notes")
@dataclass(frozen=True, eq=False, repr=False)
class Panel(SeriesIndex):
    """Series `s` is rows `offsets[s]:offsets[s + 1]`, and its first row is at tick `starts[s]`.

    Where `observed` is false, `values` holds a fill made from earlier rows only. Rows after a series' last
    observed value are future rows: they carry the known covariates. Text covariates are codes into `spec.levels`.
    """

    values: np.ndarray
    observed: np.ndarray
    offsets: np.ndarray
    starts: np.ndarray
    axis: TimeAxis
    seasons: tuple[int, ...]
    ids: pd.DataFrame
    known: np.ndarray  # rows x spec.known
    past: np.ndarray  # rows x spec.past
    static: np.ndarray  # series x spec.static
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
        """The series of several panels that were read alike."""
        if len(parts) == 1:
            return parts[0]
        names = ("values", "observed", "starts", "known", "past", "static")
        arrays: dict[str, Any] = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
        offsets = np.r_[0, np.cumsum(np.concatenate([part.lengths for part in parts]))]
        ids = pd.concat([part.ids for part in parts], ignore_index=True)
        return replace(parts[0], offsets=offsets, ids=ids, **arrays)

    @cached_property
    def lengths(self) -> np.ndarray:  # type: ignore[override]
        return np.diff(self.offsets)

    @cached_property
    def ends(self) -> np.ndarray:  # type: ignore[override]
        if self.observed.all():
            return self.lengths
        rows = np.flatnonzero(np.r_[True, self.observed])  # each is one past an observed row
        return np.maximum(rows[np.searchsorted(rows, self.offsets[1:], "right") - 1] - self.offsets[:-1], 1)

    @cached_property
    def counts(self) -> np.ndarray:  # type: ignore[override]
        return np.add.reduceat(self.observed, self.offsets[:-1], dtype=np.int64)

    @property
    def first_negative(self) -> np.ndarray:
        """Each series' number of rows before its first negative value: all of them, if it has none."""
        rows = np.r_[np.flatnonzero(self.values < 0), len(self.values)]
        return np.minimum(rows[np.searchsorted(rows, self.offsets[:-1])] - self.offsets[:-1], self.lengths)

    @property
    def latest(self) -> Origins:
        return Origins(np.arange(len(self)), self.ends)

    def origins(self, horizon: int, last: int | None = None) -> Origins:
        """Where each series' forecast starts; see `origin_rows`."""
        return Origins(np.arange(len(self)), self.origin_rows(horizon, last))

    def origins_at(self, ticks: np.ndarray) -> Origins:
        """After each of these ticks, for every series that has begun by then."""
        series = np.repeat(np.arange(len(self)), len(ticks))
        origins = Origins(series, np.tile(ticks, len(self)) + 1 - self.starts[series])
        return origins[origins.position > 0]

    def steps_unobserved(self, origins: Origins) -> np.ndarray:
        """How many steps have passed at each origin since its series' last observed value."""
        start = self.offsets[origins.series]
        stop = start + np.minimum(origins.position, self.lengths[origins.series])
        if not self.observed[stop - 1].all():
            after_observed = np.flatnonzero(np.r_[True, self.observed])
            stop = np.maximum(after_observed[np.searchsorted(after_observed, stop, "right") - 1], start)
        return np.asarray(start + origins.position - stop)

    def rows_before(self, origins: Origins, length: int) -> np.ndarray:
        """The rows of the last `length` steps. Before a series begins, its first season repeats."""
        place = origins.position[:, None] + np.arange(-length, 0)
        if len(origins) and origins.position.min() < length:
            cycle = np.where(origins.position >= self.season, self.season, 1)[:, None]
            place = np.where(place < 0, place % cycle, place)
        return self.offsets[origins.series, None] + place

    def history(self, origins: Origins, length: int) -> np.ndarray:
        return self.values[self.rows_before(origins, length)]

    def seen(self, origins: Origins, length: int) -> np.ndarray:
        """Which values of `history` were observed."""
        return self.observed[self.rows_before(origins, length)] & (np.arange(-length, 0) >= -origins.position[:, None])

    def rows_after(self, origins: Origins, horizon: int) -> np.ndarray:
        """The rows of the next steps. Past a series' last row, that row repeats."""
        place = np.minimum(origins.position[:, None] + np.arange(horizon), self.lengths[origins.series, None] - 1)
        return self.offsets[origins.series, None] + place

    def actuals(self, origins: Origins, horizon: int) -> np.ndarray:
        """What came after the origins, NaN where nothing was observed."""
        rows = self.rows_after(origins, horizon)
        inside = origins.position[:, None] + np.arange(horizon) < self.lengths[origins.series, None]
        return np.where(inside & self.observed[rows], self.values[rows], np.nan)

    def ticks(self, origins: Origins, steps: np.ndarray) -> np.ndarray:
        """The ticks of some steps from each origin, where step 0 is the first to be forecast."""
        return (self.starts[origins.series] + origins.position)[:, None] + steps

    @cached_property
    def row_series(self) -> np.ndarray:
        return np.repeat(np.arange(len(self), dtype=np.int32), self.lengths)

    @property
    def row_ticks(self) -> np.ndarray:
        return np.arange(len(self.values)) + (self.starts - self.offsets[:-1])[self.row_series]

    @property
    def known_covariate_names(self) -> tuple[str, ...]:
        return self.spec.known + ("holidays",) * bool(self.spec.holidays)

    @cached_property
    def known_covariates(self) -> np.ndarray:
        """Everything that is known ahead for each row: the known covariates, then holidays."""
        if not self.spec.holidays:
            return self.known
        ticks, row = np.unique(self.row_ticks, return_inverse=True)
        return np.c_[self.known, holidays.holidays_in(self.axis, ticks, self.spec.holidays)[row]]

    def total(self, values: np.ndarray) -> np.ndarray:
        """Sum one value for each row over each series."""
        return np.add.reduceat(values, self.offsets[:-1], dtype=float)

    @cached_property
    def _summary(self) -> tuple[np.ndarray, np.ndarray]:
        number = np.maximum(self.counts, 1)
        first = self.values[self.offsets[:-1]]
        shifted = (self.values - np.repeat(first, self.lengths)) * self.observed
        mean = self.total(shifted) / number
        deviation = np.sqrt(np.maximum(self.total(shifted**2) / number - mean**2, 0))
        return first + mean, np.where(deviation > 1e-14 * np.abs(first), deviation, 0.0)

    @property
    def sparse(self) -> bool:
        """Mostly demand that comes and goes. Its median is often 0, so its mean is what to forecast."""
        return bool(np.mean(self.values == 0) > 0.3)

    @property
    def deviation(self) -> np.ndarray:
        return self._summary[1]

    @cached_property
    def standard(self) -> tuple[np.ndarray, np.ndarray]:
        """Each series' mean and deviation over its observed values, to divide by: a flat series has 1."""
        return self._summary[0], np.where(self.deviation > 0, self.deviation, 1.0)

    def cut(self, series: np.ndarray, begin: np.ndarray, stop: np.ndarray) -> "Panel":
        """Rows `begin:stop` of some series. Rows beyond the present ones are unobserved and empty."""
        run, place = ragged(stop - begin)
        place += begin[run]
        added = place >= self.lengths[series][run]
        rows = self.offsets[series][run] + np.minimum(place, self.lengths[series][run] - 1)
        return replace(
            self,
            values=self.values[rows],
            observed=self.observed[rows] & ~added,
            offsets=np.r_[0, np.cumsum(stop - begin)],
            starts=self.starts[series] + begin,
            ids=self.ids.iloc[series].reset_index(drop=True),
            known=np.where(added[:, None], np.nan, self.known[rows]),
            past=self.past[rows],
            static=self.static[series],
        )

    def select(self, series: np.ndarray) -> "Panel":
        return self.cut(series, np.zeros(len(series), np.int64), self.lengths[series])

    def until(self, ends: np.ndarray) -> "Panel":
        """Only each series' first rows. A series left with none is dropped."""
        series = np.flatnonzero(ends > 0)
        return self.cut(series, np.zeros(len(series), np.int64), np.minimum(ends, self.lengths)[series])

    def tail(self, length: int | np.ndarray) -> "Panel":
        """Each series' last steps of history, and its future rows."""
        return self.cut(np.arange(len(self)), np.maximum(self.ends - length, 0), self.lengths)

    def extended(self, lengths: np.ndarray) -> "Panel":
        """With unobserved rows added, so that each series has at least this many."""
        if (lengths <= self.lengths).all():
            return self
        longer = self.cut(np.arange(len(self)), np.zeros(len(self), np.int64), np.maximum(lengths, self.lengths))
        added = ragged(longer.lengths)[1] >= self.lengths[longer.row_series]
        filled = gaps.fill(longer.values, longer.observed, longer.offsets, self.season)
        return replace(longer, values=np.where(added, filled, longer.values))

    def with_known_filled(self) -> "Panel":
        """With the known covariates' gaps filled in the history. A gap in the future rows stays one."""
        if not np.isnan(self.known).any():
            return self
        in_history = (ragged(self.lengths)[1] < self.ends[self.row_series])[:, None]
        return replace(self, known=np.where(in_history, gaps.carry_forward(self.known, self.offsets), self.known))

    def with_seasons(self, seasons: tuple[int, ...] | None = None) -> "Panel":
        """Refilled for these seasons: by default the user's, else the calendar's, else those in the values."""
        if seasons is None:
            seasons = self.spec.season
        if seasons is None and self.axis.unit == "number":
            plain = replace(self, values=gaps.fill(self.values, self.observed, self.offsets, 1), seasons=())
            series = self.telling_seasons()
            length = int(min(np.median(plain.ends[series]), 8192))
            series = series[plain.ends[series] >= length]
            seasons = find_seasons(plain.history(plain.latest[series], length))
        seasons = self.axis.seasons if seasons is None else seasons
        values = gaps.fill(self.values, self.observed, self.offsets, seasons[0] if seasons else 1)
        return replace(self, values=values, seasons=seasons)
