"""Data as shards: groups of whole series, in id order, that are opened only by the task that works on them."""

import pickle
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from farcast.data.index import SeriesIndex, Style
from farcast.data.panel import Panel
from farcast.data.spec import Spec
from farcast.data.time.axis import TimeAxis
from farcast.io.destinations import replacing
from farcast.runtime import parallel_map, workers

VALUES = 2_000_000  # in a shard
ARRAYS = ("starts", "lengths", "ends", "counts", "first_negative")


def is_large(values: int) -> bool:
    return values > 2 * VALUES


def shard_size(values: int) -> int:
    """Small data stays whole, unless that would leave workers idle."""
    if (cluster := workers.get()) is not None:
        return max(min(VALUES, -(-values // cluster.slots())), 1)
    return VALUES if is_large(values) else max(values, 1)


@dataclass(frozen=True, eq=False)
class Shard:
    """The first `lengths` rows of some series of a panel: one in memory, in a scratch file, or given by a call."""

    source: Panel | Path | Callable[[], Panel]
    series: np.ndarray
    lengths: np.ndarray
    seasons: tuple[int, ...]

    def open(self) -> Panel:
        source = self.source
        panel = (
            pickle.loads(source.read_bytes()) if isinstance(source, Path) else source() if callable(source) else source
        )
        if not np.array_equal(self.lengths, panel.lengths):
            panel = panel.cut(self.series, np.zeros_like(self.series), self.lengths)
        return panel if panel.seasons == self.seasons else panel.with_seasons(self.seasons)

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker reads a scratch file itself. Of anything else it is sent this shard's rows, and no more."""
        if isinstance(self.source, Path):
            return Shard, (self.source, self.series, self.lengths, self.seasons)
        return Shard, (self.open(), np.arange(len(self.series)), self.lengths, self.seasons)


@dataclass(frozen=True, eq=False, repr=False)
class Shards(SeriesIndex):
    shards: tuple[Shard, ...]
    ids: pd.DataFrame
    starts: np.ndarray
    lengths: np.ndarray
    ends: np.ndarray
    counts: np.ndarray
    first_negative: np.ndarray
    axis: TimeAxis
    seasons: tuple[int, ...]
    spec: Spec
    style: Style
    notes: tuple[str, ...]

    @staticmethod
    def of(panel: Panel, source: Path | Callable[[], Panel] | None = None) -> "Shards":
        """One shard. With a `source` to get it from again, the panel itself is let go."""
        shard = Shard(source or panel, np.arange(len(panel)), panel.lengths, panel.seasons)
        shared = ("ids", *ARRAYS, "axis", "seasons", "spec", "style", "notes")
        return Shards((shard,), *(getattr(panel, name) for name in shared))

    @staticmethod
    def written(panel: Panel, path: Path) -> "Shards":
        """One shard, in a scratch file."""
        with replacing(path, durable=False) as file:
            pickle.dump(panel, file, pickle.HIGHEST_PROTOCOL)
        return Shards.of(panel, path)

    @staticmethod
    def join(parts: "Iterable[Shards]") -> "Shards":
        parts = list(parts)
        arrays: dict[str, Any] = {name: np.concatenate([getattr(part, name) for part in parts]) for name in ARRAYS}
        ids = pd.concat([part.ids for part in parts], ignore_index=True)
        return replace(parts[0], shards=tuple(shard for part in parts for shard in part.shards), ids=ids, **arrays)

    @property
    def in_memory(self) -> bool:
        return isinstance(self.shards[0].source, Panel)

    def with_slices(self) -> list[tuple[slice, Shard]]:
        """Each shard, after the slice of the index that its series take."""
        stops = np.cumsum([len(shard.series) for shard in self.shards])
        return [(slice(stop - len(shard.series), stop), shard) for stop, shard in zip(stops, self.shards, strict=True)]

    def divided(self) -> "Shards":
        """With one large shard in memory cut to the size that suits the workers."""
        if len(self.shards) > 1 or not self.in_memory:
            return self
        whole, label = self.shards[0], (np.cumsum(self.lengths) - self.lengths) // shard_size(int(self.lengths.sum()))
        groups = np.split(np.arange(len(self)), np.flatnonzero(np.diff(label)) + 1)
        shards = (replace(whole, series=whole.series[own], lengths=whole.lengths[own]) for own in groups)
        return replace(self, shards=tuple(shards))

    def undivided(self) -> "Shards":
        return self if len(self.shards) == 1 else Shards.of(next(parallel_map(Shards.whole, [self], 1)))

    def until(self, ends: np.ndarray) -> "Shards":
        """Only each series' first rows. A series left with none is dropped. No value is read."""
        lengths = np.minimum(ends, self.lengths)
        keep = lengths > 0
        shards = tuple(
            replace(shard, series=shard.series[keep[own]], lengths=lengths[own][keep[own]])
            for own, shard in self.with_slices()
            if keep[own].any()
        )
        arrays: dict[str, Any] = {name: np.minimum(getattr(self, name), lengths)[keep] for name in ARRAYS}
        arrays["starts"] = self.starts[keep]
        return replace(self, shards=shards, ids=self.ids[keep].reset_index(drop=True), **arrays)

    def select(self, series: np.ndarray) -> "Shards":
        return self.until(self.lengths * np.isin(np.arange(len(self)), series))

    def with_seasons(self, seasons: tuple[int, ...] | None = None) -> "Shards":
        """As `Panel.with_seasons`."""
        if seasons is None and self.spec.season is None and self.axis.unit == "number":
            sample = self.select(self.season_sample())
            seasons = next(parallel_map(lambda some: some.whole().with_seasons().seasons, [sample], 1))
        seasons = self.seasons if seasons is None else seasons
        return replace(self, seasons=seasons, shards=tuple(replace(shard, seasons=seasons) for shard in self.shards))

    def paused(self, series: np.ndarray, tick: int) -> np.ndarray:
        shards = self.select(series).shards
        found = parallel_map(lambda shard: shard.open().paused(np.arange(len(shard.series)), tick), shards, len(shards))
        return np.concatenate(list(found))

    def whole(self) -> Panel:
        """All the rows, gathered where this is called."""
        opened = (
            map(Shard.open, self.shards) if self.in_memory else parallel_map(Shard.open, self.shards, len(self.shards))
        )
        panel = Panel.join(list(opened))
        return panel if panel.notes == self.notes else replace(panel, notes=self.notes)
