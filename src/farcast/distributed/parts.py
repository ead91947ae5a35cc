"""A fitted model as parts: one for a small model, and one for each shard of a large one."""

import dataclasses
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from farcast.data.index import SeriesIndex
from farcast.data.panel import Panel
from farcast.distributed.sampling import Learned
from farcast.distributed.shards import Shard, Shards
from farcast.io.assembly import id_order
from farcast.persistence import archive
from farcast.pipeline import Trained
from farcast.runtime import parallel_map


class Parts(Sequence[Trained]):
    """Each part is a whole `Trained` for its own series. Those in a file are read when they are needed."""

    def __init__(self, parts: Sequence[Trained]) -> None:
        self._parts = parts
        self.first = parts[0].without_history()  # for what all the parts share
        stored, histories, ends = isinstance(parts, archive.Archive), [], []
        for place, part in enumerate(parts):
            histories.append(Shards.of(part.recent, partial(self._history, place) if stored else None))
            ends.append(pd.Series(part.trained_until, pd.Index(part.keys, dtype=object)))
        self.recent, self.trained_until = Shards.join(histories), pd.concat(ends)

    @staticmethod
    def of(learned: Learned, shards: Shards, scratch: Any) -> "Parts":
        if not learned.sampled:
            return Parts([learned.trained])
        parts = parallel_map(partial(_adopted, learned), shards.shards, len(shards.shards), "adapting to each series")
        return Parts(list(parts) if shards.in_memory else archive.stash(parts, scratch))

    def __reduce__(self) -> tuple[Any, ...]:
        return Parts, (list(self._parts),)  # an open file cannot be copied

    def __len__(self) -> int:
        return len(self._parts)

    def __getitem__(self, place: Any) -> Any:
        return self._parts[place]

    def _history(self, place: int) -> Panel:
        return self._parts[place].recent

    @cached_property
    def whole(self) -> Trained:
        return _joined(list(self._parts))

    @cached_property
    def _part_of(self) -> pd.Series:
        sizes = [len(shard.series) for shard in self.recent.shards]
        return pd.Series(np.repeat(np.arange(len(sizes)), sizes), pd.Index(self.recent.keys, dtype=object))

    def covering(self, keys: np.ndarray) -> Learned:
        """Enough of the model to forecast these series."""
        needed = np.unique(self._part_of.reindex(keys.astype(object)).dropna() if len(self) > 1 else [])
        return Learned(_joined([self._parts[int(place)].without_history() for place in needed] or [self.first]))

    def strangers(self, data: SeriesIndex) -> list[str]:
        until = self.trained_until.reindex(data.keys.astype(object)).to_numpy(float)
        older = "{count} older than the training data, so no test of accuracy: {names}"
        notes = data.noted("{count} new to the model: {names}", np.isnan(until))
        return notes + data.noted(older, data.starts + data.ends <= until)

    def updated(self, newer: Panel) -> "Parts":
        """With these rows in the history. A new series joins the part of the series before it in id order."""
        known, stored = self.recent.find(newer.keys) >= 0, len(self.recent)
        order = id_order(pd.concat([self.recent.ids, newer.ids[~known]], ignore_index=True))
        home = np.zeros(len(order), np.int64)
        home[order] = pd.Series(self._part_of.to_numpy()).reindex(order).ffill().fillna(0)
        part_of = np.zeros(len(newer), np.int64)
        part_of[known], part_of[~known] = home[self.recent.find(newer.keys[known])], home[stored:]
        rows = (newer.select(np.flatnonzero(part_of == place)) for place in range(len(self)))
        parts = (part.updated(own) if len(own) else part for part, own in zip(self._parts, rows, strict=True))
        return Parts(archive.stash(parts, None) if isinstance(self._parts, archive.Archive) else list(parts))


def _adopted(learned: Learned, shard: Shard) -> Trained:
    return learned.on(shard.open())


def _joined(parts: list[Any]) -> Any:
    """One object from its parts: what a class lists in `per_series` is laid end to end, and the rest is shared."""
    first = parts[0]
    if len(parts) == 1:
        return first
    if isinstance(first, Panel):
        return Panel.join(parts)
    if isinstance(first, tuple):
        return tuple(_joined(list(items)) for items in zip(*parts, strict=True))
    if isinstance(first, dict):
        return {key: _joined([part[key] for part in parts]) for key in first}
    if not dataclasses.is_dataclass(first) or isinstance(first, type):
        return first
    axes, fields = getattr(first, "per_series", {}), {}
    for name in archive.saved_fields(first):
        values = [getattr(part, name) for part in parts]
        fields[name] = np.concatenate(values, axes[name]) if name in axes and values[0] is not None else _joined(values)
    return dataclasses.replace(first, **fields)
