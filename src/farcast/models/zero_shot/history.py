"""What the network may read: the values before each origin, and the lengths of their seasons."""

from dataclasses import dataclass, replace

import numpy as np

from farcast.data.panel import Origins, Panel

WEEKS_IN_YEAR = 365.2425 / 7
LONGEST_WINDOW = 8192  # in steps, unless three cycles are longer
YEARS = 4  # that are read of a yearly season


@dataclass(frozen=True)
class Seasons:
    """In steps. Hourly data has all three; daily data has 7 and a year; for monthly data the year is `short`."""

    short: int = 1
    long: int = 0
    yearly: bool = False  # whether the longer of those is a week, and so a year is about 52 of it

    @property
    def longest(self) -> int:
        return self.long or self.short

    @property
    def year(self) -> float:
        return WEEKS_IN_YEAR * self.longest

    @property
    def window(self) -> int:
        """The recent steps that are read one by one. A yearly season is sampled from further back."""
        cycles = min(max(8 if self.long else 12, 384 // self.longest), max(LONGEST_WINDOW // self.longest, 3))
        return cycles * self.longest

    @property
    def reach(self) -> int:
        """All the steps before an origin that may be read."""
        return max(self.window, int(self.yearly * (YEARS * self.year + 3 * self.longest)))

    def years_back(self, steps: np.ndarray, grain: np.ndarray | int) -> np.ndarray:
        """The lags to each step's time in the last three years, to the nearest `grain`. A last axis of 1 becomes those years."""
        years = steps // self.year + np.arange(1, YEARS)
        return np.asarray((np.round(years * self.year / grain) * grain).astype(int) - steps)


@dataclass(frozen=True, eq=False)
class History:
    """Series laid end to end, and some origins in them."""

    values: np.ndarray
    observed: np.ndarray
    stops: np.ndarray  # for each origin, the row after its last observed value
    lengths: np.ndarray  # for each origin, the rows of its series before that
    bridges: np.ndarray | None = None  # origins x 2: `recent` reads this many steps, and then skips that many

    @staticmethod
    def of(panel: Panel, origins: Origins) -> tuple["History", np.ndarray]:
        """After a gap, the forecast starts from the last observed value, and reaches further. Also gives those gaps."""
        gap = panel.steps_unobserved(origins)
        lengths = origins.position - gap
        return History(panel.values, panel.observed, panel.offsets[origins.series] + lengths, lengths), gap

    def __len__(self) -> int:
        return len(self.stops)

    def __getitem__(self, origins: slice | np.ndarray) -> "History":
        bridges = None if self.bridges is None else self.bridges[origins]
        return History(self.values, self.observed, self.stops[origins], self.lengths[origins], bridges)

    def at(self, lags: np.ndarray) -> np.ndarray:
        """The values this many steps back, where 1 is the last. NaN in a gap, before the start and from the origin on.

        The first axis of `lags` runs over the origins, or has length 1.
        """
        each = (slice(None), *[None] * (lags.ndim - 1))
        rows = self.stops[each] - lags
        seen = self.observed.take(rows, mode="clip") & (lags <= self.lengths[each]) & (lags > 0)
        return np.where(seen, self.values.take(rows, mode="clip"), np.nan)

    def recent(self, steps: int, cycle: int = 1) -> np.ndarray:
        """Origins x steps, oldest first. Whole cycles that no origin has are left off."""
        lags = np.arange(min(steps, -(-self.lengths.max() // cycle) * cycle), 0, -1)[None]
        return self.at(lags if self.bridges is None else lags + (lags > self.bridges[:, :1]) * self.bridges[:, 1:])

    def over_long_gaps(self, seasons: Seasons) -> "History":
        """Where a gap would take over half of the window, skip its whole cycles, so that the seasons are not lost."""
        if self.observed.all():
            return self
        rows = np.r_[0, np.flatnonzero(self.observed)]
        long = np.r_[0, np.flatnonzero(np.diff(rows) > seasons.window // 2)]
        latest = long[np.searchsorted(rows[long + 1], self.stops, "left").clip(1) - 1]
        since, steps = self.stops - rows[latest + 1], rows[latest + 1] - rows[latest] - 1
        skipped = steps // seasons.longest * seasons.longest
        usable = (latest > 0) & (since + steps < self.lengths) & (skipped + seasons.window <= seasons.reach)
        return replace(self, bridges=np.c_[since, skipped * (usable & (since < seasons.window // 2))])
