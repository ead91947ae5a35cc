"""Which series there are, and when each runs: all that can be said of data without its values."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from farcast.data.ids import KeyIndex, spelled
from farcast.data.spec import Spec
from farcast.data.time import holidays
from farcast.data.time.axis import TimeAxis
from farcast.errors import some
from farcast.notes import Tally
from farcast.persistence.components import saved_as


@saved_as("style", "frame time_name time_type value_type layout")
@dataclass(frozen=True)
class Style:
    """How the caller's table looked, so that results come back the same way."""

    frame: str = "pandas"
    time_name: str = "time"
    time_type: str = "us"  # a datetime unit, "date", or a pandas dtype for periods and whole numbers
    value_type: str = "float64"
    layout: str = "long"


class SeriesIndex:
    """What a `Panel`, which holds the values, shares with `Shards`, which only knows where they are."""

    ids: pd.DataFrame  # one row a series, with no columns for a lone series
    starts: np.ndarray  # the tick of each series' first row
    lengths: np.ndarray  # its rows
    ends: np.ndarray  # its rows up to the last observed value
    counts: np.ndarray  # its observed values
    axis: TimeAxis
    seasons: tuple[int, ...]
    spec: Spec
    style: Style
    notes: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.starts)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {len(self):,} series, {int(self.counts.sum()):,} values, {self.axis}>"

    @property
    def season(self) -> int:
        """The shortest season in steps, or 1 if there is none."""
        return self.seasons[0] if self.seasons else 1

    @property
    def last(self) -> int:
        """The latest tick with a value."""
        return int((self.starts + self.ends).max()) - 1

    def origin_rows(self, horizon: int, last: int | None = None) -> np.ndarray:
        """How many rows come before each series' forecast. Dated series start together where they can.

        Args:
            horizon: a series whose last rows are blank for no more steps than this still starts with the rest.
            last: the whole data's last tick, if this is a shard of it.

        Returns:
            A number of rows for each series.

        Example:
            >>> panel.origin_rows(12)
        """
        if self.spec.blank_end == "gap":
            return self.lengths
        if self.axis.unit == "number":
            return self.ends
        shared = (self.last if last is None else last) + 1 - self.starts
        return np.where((shared <= self.lengths) & (shared - self.ends <= horizon), shared, self.ends)

    def running(self, horizon: int, cutoff: int | None = None) -> np.ndarray:
        """Which series count in a total: those that have begun and not ended.

        A series without its latest values has only paused if it has come back from as long a gap before, as a shop does
        that closes on Sundays; or if it is one step late, and that is no more than a day.

        Args:
            horizon: as for `origin_rows`.
            cutoff: the last tick that the forecast sees, and that this reads. By default, that of the latest origin.

        Returns:
            A mask of series.

        Example:
            >>> panel.names(~panel.running(12))
        """
        origins = self.starts + self.origin_rows(horizon)
        tick = int(origins.max()) if cutoff is None else cutoff + 1
        rows = tick - self.starts
        sure = origins == tick if cutoff is None else (rows > 0) & (rows <= self.ends) & (self.counts == self.ends)
        found, unsure = sure.copy(), np.flatnonzero(~sure & (rows > 0) & (rows - self.ends <= self.pause_reach))
        if len(unsure):
            found[unsure] = self.paused(unsure, tick)
        return found

    @property
    def pause_reach(self) -> int:
        """The steps in which earlier gaps are looked for."""
        return max(3 * self.season, 40)

    def paused(self, series: np.ndarray, tick: int) -> np.ndarray:
        """For `running`.

        Args:
            series: rising places of series that began before the tick.
            tick: the first that may not be read.

        Returns:
            For each of them, whether its latest gap is none, or no more than a pause.

        Example:
            >>> panel.paused(np.array([0]), panel.last + 1)
        """
        raise NotImplementedError

    def closed(self, ticks: np.ndarray) -> np.ndarray:
        """Find the holidays that the data skips, as trading days do.

        Args:
            ticks: positions on the time axis, in any shape.

        Returns:
            A mask of the same shape.

        Example:
            >>> panel.closed(panel.last + np.arange(12))
        """
        spec = self.spec
        if not spec.holidays or spec.holidays_worked is None or not ticks.size:
            return np.zeros(ticks.shape, bool)
        return holidays.closed_at(self.axis, ticks.ravel(), spec.holidays, spec.holidays_worked).reshape(ticks.shape)

    @cached_property
    def keys(self) -> np.ndarray:
        """Each series' id as text, the same whatever type the id column has."""
        parts = [
            [spelled(cell) for cell in self.ids[name].tolist()] for name in self.ids if name not in self.spec.labels
        ]
        return np.array(["\x1f".join(key) for key in zip(*parts, strict=True)] if parts else [""] * len(self), str)

    def match(self, keys: np.ndarray) -> np.ndarray:
        """Look these series up in a list of keys. `find` does the reverse.

        Args:
            keys: series ids as text, such as another panel's `keys`.

        Returns:
            For each series, its place among the keys, or -1.

        Example:
            >>> panel.match(panel.keys[:2])
        """
        return KeyIndex(keys).find(self.keys)

    @cached_property
    def _index(self) -> KeyIndex:
        return KeyIndex(self.keys)

    def find(self, keys: np.ndarray) -> np.ndarray:
        """Look some keys up among these series.

        Args:
            keys: series ids as text, such as another panel's `keys`.

        Returns:
            For each key, its place among the series, or -1.

        Example:
            >>> panel.find(panel.keys[:2])
        """
        return self._index.find(keys)

    def name(self, series: int | np.integer) -> str:
        """One series' name, for a message.

        Args:
            series: its place.

        Returns:
            Its id columns joined by "/", or for a lone series the target's name.

        Example:
            >>> panel.name(0)
        """
        return str(self.keys[series]).replace("\x1f", "/") or (self.spec.target or ("value",))[0]

    def names(self, which: np.ndarray) -> str:
        """Some series' names, for a message.

        Args:
            which: a mask of series.

        Returns:
            The first few names, and a count of the rest.

        Example:
            >>> panel.names(panel.ends < 24)
        """
        return some(map(self.name, np.flatnonzero(which)), int(which.sum()))

    def noted(self, template: str, which: np.ndarray, noun: str = "series") -> list[str]:
        """A note about some series.

        Args:
            template: text with the fields {count} and {names}.
            which: a mask of series.
            noun: what {count} counts.

        Returns:
            A list of that one note, or an empty list if the mask is all false.

        Example:
            >>> panel.noted("{count} too short: {names}", panel.ends < 24)
        """
        return [Tally(template, which.sum(), noun, map(self.name, np.flatnonzero(which)))] if which.any() else []

    def season_sample(self) -> np.ndarray:
        """The series whose values are searched for seasons.

        Returns:
            The places of a few hundred series at most, from the longest to the shortest.

        Example:
            >>> panel.select(panel.season_sample())
        """
        return np.argsort(-self.ends, kind="stable")[:: max(1, len(self) // 300)]
