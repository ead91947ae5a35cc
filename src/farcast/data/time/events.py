"""The user's own events: named days or runs of days, for all series or for some."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from farcast.data.ids import labels
from farcast.data.time.axis import TimeAxis
from farcast.data.time.holidays import days_from, days_in
from farcast.persistence.components import saved_as


@saved_as("events", "name first last before after ids columns source")
@dataclass(frozen=True, eq=False)
class Events:
    """The arrays run over occurrences. Days are counted from 1970."""

    name: np.ndarray
    first: np.ndarray
    last: np.ndarray
    before: np.ndarray  # the days before and after it that have an effect of their own
    after: np.ndarray
    ids: dict[str, np.ndarray]  # by id column: the series that it is for, or "" for all
    columns: tuple[tuple[str, int], ...]  # each known covariate's event and distance from it, as in training
    source: str | None = None  # the fingerprint of its file's path, to protect it

    @property
    def names(self) -> tuple[str, ...]:
        """Of the columns."""
        return tuple(days_from(name, distance) for name, distance in self.columns)

    def replaced_by(self, newer: "Events") -> "Events":
        """For each name that the newer table has, that table holds from its first date on."""
        since = pd.Series(newer.first).groupby(newer.name).min().reindex(self.name).to_numpy(float)
        kept = ~(self.first >= since)
        arrays = {
            name: np.r_[getattr(self, name)[kept], getattr(newer, name)]
            for name in ("name", "first", "last", "before", "after")
        }
        ids = {
            name: np.r_[
                self.ids.get(name, np.full(len(kept), ""))[kept], newer.ids.get(name, np.full(len(newer.name), ""))
            ]
            for name in self.ids | newer.ids
        }
        return replace(newer, **arrays, ids=ids, columns=self.columns)

    def on_rows(self, axis: TimeAxis, ids: pd.DataFrame, offsets: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """Rows x columns: how many of each one's days the row's period holds."""
        lengths, found = np.diff(offsets), np.zeros((offsets[-1], len(self.columns)))
        ticks, spelled = (
            np.arange(starts.min(), (starts + lengths).max()),
            {name: labels(ids[name]) for name in self.ids},
        )
        table = pd.DataFrame({"": np.zeros(len(self.name))} | self.ids)
        for key, rows in table.groupby(list(table)).indices.items():
            wanted = [
                spelled[name] == value
                for name, value in zip(self.ids, key[1:] if self.ids else (), strict=True)
                if value
            ]
            counts = np.transpose([days_in(axis, ticks, self._days(rows, *column)) for column in self.columns])
            for series in np.flatnonzero(np.all([np.ones(len(ids), bool), *wanted], axis=0)):
                own = found[offsets[series] : offsets[series + 1]]
                np.maximum(own, counts[starts[series] - ticks[0] :][: len(own)], out=own)
        return found

    def _days(self, rows: np.ndarray, name: str, distance: int) -> np.ndarray:
        rows = rows[(self.name[rows] == name) & (-self.before[rows] <= distance) & (distance <= self.after[rows])]
        if distance:
            return np.unique((self.first if distance < 0 else self.last)[rows] + distance)
        runs = (np.arange(first, last + 1) for first, last in zip(self.first[rows], self.last[rows], strict=True))
        return np.unique(np.concatenate([rows[:0], *runs]))
