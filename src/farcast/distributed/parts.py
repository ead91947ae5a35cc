"""The pipeline of large data, as one part for each shard."""

import dataclasses
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from farcast.data.ids import id_order
from farcast.data.panel import Panel
from farcast.data.series_table import SeriesTable
from farcast.distributed.shards import Shard, Shards
from farcast.persistence import archive
from farcast.pipeline import Pipeline
from farcast.runtime import parallel_map


class Parts(Sequence[Pipeline]):
    """Each part is a whole pipeline for its own series. Those in a file are read when they are needed."""

    def __init__(self, parts: Sequence[Pipeline]) -> None:
        self._parts = parts
        self.shared = parts[0].without_history()  # for what all the parts have in common
        in_file, histories, extents = isinstance(parts, archive.Archive), [], []
        for place, part in enumerate(parts):
            histories.append(Shards.of(part.history, partial(self._history, place) if in_file else None))
            extents.append(SeriesTable(part.series.keys, {"training_end": part.series["training_end"]}))
        self.history, self.series = Shards.join(histories), SeriesTable.join(extents)

    @staticmethod
    def of(sampled: Pipeline, shards: Shards, scratch: Any, totals: Pipeline | None = None) -> "Parts":
        """`totals` is the pipeline of the totals of all the series. The first part keeps it."""
        each = parallel_map(partial(_part, sampled), shards.shards, len(shards.shards), "adapting to each series")
        parts = (part if place else dataclasses.replace(part, totals=totals) for place, part in enumerate(each))
        return Parts(
            list(parts) if shards.in_memory or not archive.can_save(sampled) else archive.stash(parts, scratch)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Parts, (list(self._parts),)  # an open file cannot be copied

    def __len__(self) -> int:
        return len(self._parts)

    def __getitem__(self, place: Any) -> Any:
        return self._parts[place]

    def _history(self, place: int) -> Panel:
        return self._parts[place].history

    @cached_property
    def whole(self) -> Pipeline:
        return _joined(list(self._parts))

    @cached_property
    def _part_of(self) -> np.ndarray:
        return np.repeat(np.arange(len(self)), [len(shard.series) for shard in self.history.shards])

    def covering(self, keys: np.ndarray) -> Pipeline:
        """Enough of the pipeline to forecast these series."""
        places = self.history.find(keys)
        needed = np.unique(self._part_of[places[places >= 0]]).tolist()
        return _joined([self._parts[place].without_history() for place in needed] or [self.shared])

    def updated(self, newer: Panel) -> "Parts":
        """With these rows in the history. A new series joins the part of the series before it in id order."""
        places, stored = self.history.find(newer.keys), len(self.history)
        order = id_order(pd.concat([self.history.ids, newer.ids[places < 0]], ignore_index=True))
        part_of = np.zeros(len(order), np.int64)
        part_of[order] = pd.Series(self._part_of).reindex(order).ffill().fillna(0)
        places[places < 0] = np.arange(stored, len(order))
        rows = (newer.select(np.flatnonzero(part_of[places] == place)) for place in range(len(self)))
        parts = (part.updated(own) if len(own) else part for part, own in zip(self._parts, rows, strict=True))
        return Parts(archive.stash(parts, None) if isinstance(self._parts, archive.Archive) else list(parts))


def _part(sampled: Pipeline, shard: Shard) -> Pipeline:
    return sampled.for_series(shard.open())


def _joined(parts: list[Any]) -> Any:
    """One object from its parts. Histories and series tables are laid end to end, and all else is shared."""
    first = parts[0]
    if len(parts) == 1:
        return first
    if isinstance(first, Panel | SeriesTable):
        return first.join(parts)
    if isinstance(first, tuple):
        return tuple(_joined(list(items)) for items in zip(*parts, strict=True))
    if not dataclasses.is_dataclass(first) or isinstance(first, type):
        return first
    names = [item.name for item in dataclasses.fields(first) if item.name != "totals"]
    fields = {name: _joined([getattr(part, name) for part in parts]) for name in names}
    if isinstance(first, Pipeline):
        fields["end"] = max(part.end for part in parts)
    return dataclasses.replace(first, **fields)
