"""Which series there are, and when each runs: all that can be said of data without its values."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from farcast.data.ids import spelled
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
        return self.seasons[0] if self.seasons else 1

    @property
    def last(self) -> int:
        """The latest tick with a value."""
        return int((self.starts + self.ends).max()) - 1

    def origin_rows(self, horizon: int, last: int | None = None) -> np.ndarray:
        """The rows before each series' forecast. `last` is the whole data's last tick, if this is a shard of it.

        Dated series share that tick, also one whose rows up to it are blank for no more than a horizon.
        """
        if self.spec.blank_end == "gap":
            return self.lengths
        if self.axis.unit == "number":
            return self.ends
        shared = (self.last if last is None else last) + 1 - self.starts
        return np.where((shared <= self.lengths) & (shared - self.ends <= horizon), shared, self.ends)

    def closed(self, ticks: np.ndarray) -> np.ndarray:
        """Which ticks are holidays of a kind that the data skips."""
        spec = self.spec
        if not spec.holidays or spec.holidays_worked is None or not ticks.size:
            return np.zeros(ticks.shape, bool)
        return holidays.closed_at(self.axis, ticks.ravel(), spec.holidays, spec.holidays_worked).reshape(ticks.shape)

    @cached_property
    def keys(self) -> np.ndarray:
        """Each series' id as text, the same whatever type the id column has."""
        parts = [[spelled(cell) for cell in self.ids[name].tolist()] for name in self.ids]
        return np.array(["\x1f".join(key) for key in zip(*parts, strict=True)] if parts else [""] * len(self), str)

    def match(self, keys: np.ndarray) -> np.ndarray:
        """For each series, its place among these keys, or -1."""
        if np.array_equal(keys, self.keys):
            return np.arange(len(keys))
        return np.asarray(pd.Index(keys, dtype=object).get_indexer(pd.Index(self.keys, dtype=object)))

    @cached_property
    def _places(self) -> pd.Index:
        return pd.Index(self.keys, dtype=object)

    def find(self, keys: np.ndarray) -> np.ndarray:
        """For each of these keys, its place among the series, or -1."""
        return np.asarray(self._places.get_indexer(pd.Index(keys, dtype=object)))

    def name(self, series: int | np.integer) -> str:
        return str(self.keys[series]).replace("\x1f", "/") or (self.spec.target or ("value",))[0]

    def names(self, which: np.ndarray) -> str:
        """The first few series of a mask, for a message."""
        return some(map(self.name, np.flatnonzero(which)), int(which.sum()))

    def noted(self, template: str, which: np.ndarray, noun: str = "series") -> list[str]:
        """A note with the {count} and {names} of a mask's series, if it has any."""
        return [Tally(template, which.sum(), noun, map(self.name, np.flatnonzero(which)))] if which.any() else []

    def telling_seasons(self) -> np.ndarray:
        """The few hundred series, from the longest to the shortest, in whose values seasons are looked for."""
        return np.argsort(-self.ends, kind="stable")[:: max(1, len(self) // 300)]
