"""Totals and peaks over spans of steps. Quantiles do not add, so theirs come from sample paths."""

from dataclasses import dataclass

import numpy as np

from farcast.data.index import SeriesIndex
from farcast.data.limits import MAX_HORIZON
from farcast.data.time.frequency import steps_in
from farcast.data.time.periods import PERIODS, most_steps, period_numbers, steps_into
from farcast.distribution.forecast import Forecast, Probabilities
from farcast.distribution.joint import JointForecast
from farcast.distribution.paths import BATCH_VALUES, even_scores, values_at
from farcast.errors import FarcastError
from farcast.runtime import batches, thread_map

PATHS = 1000


@dataclass(frozen=True)
class Span:
    """What `--total-over` or `--peak-over` asked for."""

    peak: bool
    length: int | str  # steps, or the name of a calendar period

    @staticmethod
    def of(given: int | str, peak: bool, data: SeriesIndex) -> "Span":
        flag, name = "--peak-over" if peak else "--total-over", str(given).strip().lower()
        name = "day" if name == "daily" else name.removesuffix("ly")
        if name not in PERIODS:
            if not 1 <= (steps := steps_in(given, data.axis, flag)) <= MAX_HORIZON:
                raise FarcastError(f"{flag} must be at least 1 step and at most {MAX_HORIZON:,}, not {given!r}.")
            return Span(peak, steps)
        if not data.axis.dated:
            raise FarcastError(f"Time is whole numbers here, so give {flag} in steps, not as {given!r}.")
        if PERIODS[name] < data.axis.duration:
            raise FarcastError(
                f"A {name} is shorter than a step of this data, which is {data.axis}. Give a longer {flag}."
            )
        return Span(peak, name)

    def __str__(self) -> str:
        return self.length if isinstance(self.length, str) else f"span of {self.length:,} steps"

    def reach(self, data: SeriesIndex) -> int:
        """The most actual values that a span can hold."""
        return most_steps(data.axis, self.length) if isinstance(self.length, str) else 0

    def steps_before(self, data: SeriesIndex, tick: int) -> int:
        """How many of them come before a forecast that starts at this tick."""
        return steps_into(data.axis, tick, self.length) if isinstance(self.length, str) else 0

    def after(self, data: SeriesIndex, tick: int, wanted: np.ndarray) -> "Spans":
        """The whole spans in a forecast that starts at this tick. `wanted` is a mask of its steps.

        A calendar period whose forecast steps lie mostly in the gap is not wanted: tomorrow's peak must not become today's.
        """
        steps = np.flatnonzero(wanted)
        if not isinstance(self.length, str):
            whole = steps[: len(steps) - len(steps) % self.length]
            starts = np.arange(0, len(whole), self.length)
            return Spans(self.peak, tick + whole[starts], whole, starts, 0, (0, len(steps) - len(whole)))
        before = self.steps_before(data, tick)
        around = np.arange(-before, len(wanted) + self.reach(data))
        around = around[~data.closed(tick + around)]
        period = period_numbers(data.axis, tick + around, self.length)
        place, is_wanted = period - period[0], np.isin(around, steps)
        complete = np.bincount(place, around > steps.max(initial=-1)) == 0
        asked = 2 * np.bincount(place, is_wanted) >= np.bincount(place, around >= 0).clip(1)
        kept = (complete & asked)[place]
        ahead = kept & (around >= 0)
        firsts, starts = (np.unique(period[mask], return_index=True)[1] for mask in (kept, ahead))
        left_out = int(np.sum(is_wanted & (complete & ~asked)[place])), int(np.sum(is_wanted & ~complete[place]))
        so_far = before if (around[kept] < 0).any() else 0
        return Spans(self.peak, tick + around[kept][firsts], around[ahead], starts, so_far, left_out)


@dataclass(frozen=True, eq=False)
class Spans:
    """The spans of forecasts that start at one time."""

    peak: bool
    ticks: np.ndarray  # each span's first
    steps: np.ndarray  # the forecast steps that lie in them
    starts: np.ndarray  # each span's first place among those
    so_far: int  # the steps before the forecast that belong to the first span
    left_out: tuple[int, int]  # the wanted steps before the first span, and after the last

    def __len__(self) -> int:
        return len(self.ticks)

    def over(self, values: np.ndarray, joint: JointForecast) -> np.ndarray:
        """Each span's total or peak. `values` has the joint forecast's origins first, and its steps last."""
        combine = np.maximum if self.peak else np.add
        if not len(self):
            return values[..., :0]
        used = values if len(self.steps) == values.shape[-1] else values[..., self.steps]
        found = combine.reduceat(used, self.starts, axis=-1)
        if self.so_far:  # NaN where a series was not running
            actual = joint.actuals["so_far"][:, -self.so_far :]
            earlier = (
                np.nan_to_num(np.fmax.reduce(actual, axis=1), nan=-np.inf) if self.peak else np.nansum(actual, axis=1)
            )
            found[..., 0] = combine(found[..., 0].T, earlier).T
        return np.asarray(found)

    def forecast(self, joint: JointForecast, probabilities: Probabilities) -> Forecast:
        """Origins x spans. A total's point forecast is the sum of the means, and a peak's is its median."""
        ranks = np.clip(np.round(np.array([0.5, *probabilities]) * PATHS - 0.5), 0, PATHS - 1).astype(int)
        found = np.empty((len(ranks) + 1, len(joint), len(self)))
        spectra, kind = np.unique(joint.copula["spectrum"], axis=0, return_inverse=True)
        for place, spectrum in enumerate(spectra):
            scores, alike = even_scores(spectrum, PATHS), np.flatnonzero(kind.ravel() == place)

            def summarise(rows: np.ndarray, scores: np.ndarray = scores) -> None:
                some = joint[rows]
                values = np.sort(self.over(values_at(some, scores), some), axis=1)
                found[0, rows], found[1:, rows] = values.mean(axis=1), values[:, ranks].swapaxes(0, 1)

            thread_map(summarise, [alike[part] for part in batches(len(alike), BATCH_VALUES // 4 // scores.size)])
        if self.peak:
            return Forecast(found[1], probabilities, found[2:], found[0])
        total = self.over(joint.mean, joint)
        return Forecast(total, probabilities, found[2:], total)
