"""What a caller asks of a forecast: its columns, its steps or spans, or its paths; and the table that answers."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from farcast.data.future import Future, shown_steps, with_future
from farcast.data.ids import ALL
from farcast.data.index import SeriesIndex
from farcast.data.panel import Panel
from farcast.data.time.frequency import steps_in
from farcast.distribution.bounds import rounded
from farcast.distribution.columns import DEFAULT_LEVELS, Levels, OutputColumns, Quantiles, interval_names
from farcast.distribution.forecast import DECILES, GRID, Forecast, Probabilities
from farcast.distribution.joint import JointForecast
from farcast.distribution.paths import sample_paths
from farcast.distribution.spans import Span, Spans
from farcast.errors import FarcastError, count
from farcast.io.tables import long_table

Steps = int | str | None  # a number of steps, or a span of time
MAX_PATHS = 100_000


@dataclass(frozen=True)
class Wanted:
    """A caller's arguments, checked as far as they can be without the data. `Forecaster.predict` documents them."""

    columns: OutputColumns = field(default_factory=OutputColumns)
    gap: Steps = None
    total_over: Steps = None
    peak_over: Steps = None
    paths: int | None = None

    @staticmethod
    def of(
        level: Levels = DEFAULT_LEVELS, quantiles: Quantiles = None, point: str | None = None, **rest: Any
    ) -> "Wanted":
        wanted = Wanted(OutputColumns.of(level, quantiles, point), **rest)
        if wanted.total_over is not None and wanted.peak_over is not None:
            raise FarcastError("Give --total-over or --peak-over, not both: each makes a table of its own.")
        if (paths := wanted.paths) is not None:
            if type(paths) is bool or not isinstance(paths, int | np.integer) or not 1 <= paths <= MAX_PATHS:
                raise FarcastError(f"--paths is a whole number from 1 to {MAX_PATHS:,}, not {paths!r}.")
            if wanted.columns != OutputColumns():
                raise FarcastError(
                    "Paths have one value each, so --paths does not go with --level, --quantile or --point."
                )
        return wanted

    def gap_steps(self, data: SeriesIndex) -> int:
        gap = 0 if self.gap is None else steps_in(self.gap, data.axis, "--gap")
        if gap < 0:
            raise FarcastError(f"--gap must be at least 0, not {self.gap!r}.")
        return gap

    def request(self, data: SeriesIndex, steps: int, **rest: Any) -> "Request":
        """`steps` counts the gap's too."""
        over = self.total_over if self.peak_over is None else self.peak_over
        span = None if over is None else Span.of(over, self.peak_over is not None, data)
        return Request(self.columns, steps, gap=self.gap_steps(data), span=span, paths=self.paths, **rest)


@dataclass(frozen=True, eq=False)
class Cells:
    """The rows of a forecast table, as origins x steps or origins x spans."""

    ticks: np.ndarray
    shown: np.ndarray
    spans: list[tuple[np.ndarray, Spans]] | None  # each with the origins that have them

    def over(self, values: np.ndarray, joint: JointForecast) -> np.ndarray:
        """Values by step, as values by cell. Origins are the first axis, and steps the last."""
        if self.spans is None:
            return values
        found = np.full((*values.shape[:-1], self.ticks.shape[1]), np.nan)
        for rows, spans in self.spans:
            found[rows, ..., : len(spans)] = spans.over(values[rows], joint[rows])
        return found

    def forecast(self, joint: JointForecast, probabilities: Probabilities) -> Forecast:
        if self.spans is None:
            return rounded(joint.forecast.keeping(probabilities, mean=True), joint.counts, joint.floor, joint.cap)
        found = np.full((2 + len(probabilities), *self.ticks.shape), np.nan)
        for rows, spans in self.spans:
            own = spans.forecast(joint[rows], probabilities)
            found[:, rows, : len(spans)] = np.concatenate([[own.point, own.mean], own.quantiles])
        return Forecast(found[0], probabilities, found[2:], found[1])

    @property
    def lengths(self) -> np.ndarray:
        """The forecast steps that each cell adds up: 1, unless it is a total."""
        found = np.ones(self.ticks.shape)
        for rows, spans in self.spans or ():
            found[rows, : len(spans)] = 1 if spans.peak else np.diff(spans.starts, append=len(spans.steps))
        return found


@dataclass(frozen=True)
class Request:
    """A forecast table that was asked for, in the steps of some data."""

    columns: OutputColumns
    steps: int  # from the cutoff to the last one that is wanted
    future: Future | None = None
    cutoffs: np.ndarray | None = None  # as ticks; by default, the end of the data
    last: int | None = None  # the whole data's last tick, if the panel is a shard of it
    gap: int = 0  # the first steps, which are not wanted
    span: Span | None = None
    paths: int | None = None
    seed: int = 0
    strict: bool = True  # otherwise known covariates with no future values stay as they last were
    scored: bool = False  # in a backtest: the data holds the actual values

    @property
    def is_sampled(self) -> bool:
        """Whether it needs sample paths, and so the dependence of each series."""
        return bool(self.span or self.paths)

    @property
    def probabilities(self) -> Probabilities:
        """Of the quantiles in the table, or in its scores."""
        return tuple(sorted({*self.columns.probabilities, *(DECILES if self.scored else ())}))

    @property
    def step_probabilities(self) -> Probabilities:
        """Of the quantiles that each step's forecast needs."""
        return GRID if self.is_sampled else self.probabilities

    def described(self, data: SeriesIndex) -> list[str]:
        """What the table's numbers are, for a reader who has only the table."""
        lines = []
        if self.span:
            so_far = ", with any actual values so far" if isinstance(self.span.length, str) else ""
            lines.append(
                f"Each row is the {'peak' if self.span.peak else 'total'} of a {self.span}{so_far}, under its first time."
            )
        if data.spec.by is not None:
            lines.append(
                f"A row with {ALL} is a total over that column. Forecasts add up; peaks, medians and the ends of intervals do not."
            )
        if self.paths:
            return [*lines, "Each path is one way that the future might go, for all the series together."]
        for level in self.columns.levels:
            lines.append(
                f"The actual value should lie from {' to '.join(interval_names(level))} {level:g} times in 100."
            )
        if self.columns.quantiles:
            highest = self.columns.quantiles[-1]
            lines.append(f"The actual value should be at most q_{highest:g} {100 * highest:g} times in 100.")
        return lines

    def check(self, data: SeriesIndex, horizon: int) -> list[str]:
        """Refuse a span that no forecast completes, and note the steps that complete none."""
        if self.span is None:
            return []
        ticks = (
            (data.starts + data.origin_rows(self.steps)).max(keepdims=True)
            if self.cutoffs is None
            else self.cutoffs + 1
        )
        found = [self.spans_after(data, tick, horizon) for tick in ticks.tolist()]
        if not any(map(len, found)):
            first, last = (data.axis.label(ticks[-1] + step) for step in (self.gap, self.steps - 1))
            raise FarcastError(
                f"The horizon, from {first} to {last}, completes no {self.span}. Give a longer one"
                + (", or another gap." if self.gap else ".")
            )
        left_out = zip(("first", "last"), np.max([spans.left_out for spans in found], axis=0), strict=True)
        return [
            f"left out the {which} {self.span}, of which the horizon covers only {count(steps, 'step')}"
            for which, steps in left_out
            if steps
        ]

    def spans_after(self, data: SeriesIndex, tick: int, horizon: int) -> Spans:
        assert self.span
        return self.span.after(data, tick, shown_steps(data, np.array([tick]), horizon, self.steps, self.gap)[0])

    def check_future(self, panel: Panel, horizon: int) -> None:
        """Refuse missing future values before the fit, and not after it."""
        if panel.spec.known:
            origins = panel.origins(self.steps, self.last)
            if panel.spec.by is not None:  # a series that has ended needs none
                origins = origins[panel.starts + origins.position > (panel.last if self.last is None else self.last)]
            with_future(panel, self.future, horizon, origins, wanted=self.steps)

    def cells(self, data: SeriesIndex, joint: JointForecast) -> Cells:
        if self.span is None:
            shown = shown_steps(data, joint.ticks, joint.horizon, self.steps, self.gap)
            return Cells(joint.ticks[:, None] + np.arange(joint.horizon), shown, None)
        starts = pd.Series(joint.ticks).groupby(joint.ticks).indices
        spans = [(rows, self.spans_after(data, tick, joint.horizon)) for tick, rows in starts.items()]
        ticks = np.zeros((len(joint), max((len(own) for _, own in spans), default=0)), np.int64)
        shown = np.zeros(ticks.shape, bool)
        for rows, own in spans:
            ticks[rows, : len(own)], shown[rows, : len(own)] = own.ticks, True
        return Cells(ticks, shown, spans)

    def table(
        self, data: SeriesIndex, ids: pd.DataFrame, joint: JointForecast, paths: np.ndarray | None = None
    ) -> pd.DataFrame:
        """`ids` are those of the joint forecast's `series`. `paths` stand in for those that it would give."""
        cells, cutoffs = self.cells(data, joint), None if self.cutoffs is None else joint.ticks - 1
        if self.paths is None:
            columns = self.columns.values(cells.forecast(joint, self.probabilities)) | joint.risk
            return long_table(data, ids, joint.series, cells.ticks, columns, cutoffs, cells.shown)
        values = cells.over(sample_paths(joint, self.paths, self.seed) if paths is None else paths, joint)
        ticks, shown = (np.tile(array, self.paths) for array in (cells.ticks, cells.shown))
        numbers = np.broadcast_to(np.repeat(np.arange(1, self.paths + 1), values.shape[2]), ticks.shape)
        columns = {"path": numbers, "value": values.reshape(ticks.shape)}
        return long_table(data, ids, joint.series, ticks, columns, cutoffs, shown)
