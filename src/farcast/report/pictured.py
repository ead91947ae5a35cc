"""Which series of a forecast table a picture shows, and the history to draw before each."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from farcast.data.ids import ALL, labels
from farcast.data.panel import Panel
from farcast.data.spec import Spec
from farcast.data.time.periods import period_numbers
from farcast.distribution.hierarchy import Hierarchy
from farcast.distribution.spans import Span
from farcast.errors import FarcastError, some
from farcast.io.tables import ticks_of

LEAST_HISTORY, LEAST_SPANS = 48, 12  # the steps or the spans to draw


def node_name(ids: dict[str, Any], spec: Spec) -> str:
    """A series' ids, or those of a total that it does not sum over."""
    if ALL not in ids.values():
        return "/".join(str(value) for name, value in ids.items() if name not in spec.labels)
    return ", ".join(f"{name} {value}" for name, value in ids.items() if value != ALL) or "Total"


@dataclass(frozen=True, eq=False)
class Pictured:
    """A forecast from the end of a panel. Its *nodes* are the totals, if there are any, and then the series."""

    panel: Panel
    table: pd.DataFrame
    span: Span | None = None

    @cached_property
    def hierarchy(self) -> Hierarchy:
        """Without `by`, the grand total is a node that has no rows."""
        return Hierarchy.of(self.panel.ids, self.panel.spec)

    @cached_property
    def _node(self) -> np.ndarray:
        """Each row's."""
        ids = self.hierarchy.ids
        if ids.columns.empty:
            return np.ones(len(self.table), np.int64)
        given = pd.MultiIndex.from_arrays([labels(self.table[name]) for name in ids])
        return np.asarray(pd.MultiIndex.from_frame(ids.astype(object)).get_indexer(given))

    @cached_property
    def _rows(self) -> dict[int, np.ndarray]:
        return dict(pd.Series(self._node).groupby(self._node).indices)

    def rows(self, node: int) -> pd.DataFrame:
        return self.table.iloc[self._rows.get(node, [])]

    def has(self, node: int) -> bool:
        return node in self._rows

    @cached_property
    def units(self) -> np.ndarray:
        """For each node: the size of its forecast."""
        values = self.table["forecast" if "forecast" in self.table else "value"].abs()
        return np.bincount(self._node, values, len(self.hierarchy.ids))

    @cached_property
    def by_size(self) -> np.ndarray:
        """The nodes that have rows and have not ended, from the top level down and the largest first."""
        running = self.panel.running(int(np.ptp(ticks_of(self.rows(self._node[0]), self.panel))) + 1)
        if self.panel.axis.unit == "number" and self.panel.spec.by is None:  # each series has its own count
            running = np.ones(len(self.panel), bool)
        nodes = np.intersect1d(np.flatnonzero(self.hierarchy.holding(running)), self._node)
        nodes = nodes if len(nodes) else np.unique(self._node)
        return np.asarray(nodes[np.lexsort((-self.units[nodes], self.hierarchy.level[nodes]))])

    def name(self, node: int) -> str:
        if node >= self.hierarchy.totals:
            return self.panel.name(node - self.hierarchy.totals)
        return node_name(dict(self.hierarchy.ids.iloc[node]), self.panel.spec)

    def named(self, names: list[str]) -> Iterator[int]:
        nodes = {self.name(node): node for node in self._rows}
        for name in names:
            if name not in nodes:
                raise FarcastError(f"There is no series {name!r} to draw. There are {some(map(repr, nodes))}.")
            yield nodes[name]

    def history(self, node: int) -> tuple[np.ndarray, np.ndarray]:
        """The ticks and the values before a node's forecast, by span if that is; NaN in a series' gaps."""
        panel, ticks = self.panel, np.unique(ticks_of(self.rows(node), self.panel))
        series, span = self.hierarchy.summing[[node]].indices, self.span
        apart = 1 if span is None else span.reach(panel) or int(span.length)
        length = max(2 * len(ticks) * apart, 4 * panel.season, LEAST_SPANS * apart if span else LEAST_HISTORY)
        stop = min(int((panel.starts + panel.ends)[series].max()), ticks[0])
        past = np.arange(max(stop - length, panel.starts[series].min()), stop)
        place = past - panel.starts[series, None]
        inside = (place >= 0) & (place < panel.ends[series, None])
        rows = panel.offsets[series, None] + place * inside
        values = np.where(
            (inside & panel.observed[rows]).any(axis=0), np.sum(panel.values[rows] * inside, axis=0), np.nan
        )
        if span is None:
            return past, values
        around = np.arange(past[0] - 1, stop + 1) if len(past) else np.zeros(2, np.int64)
        group = (
            period_numbers(panel.axis, around, span.length)
            if isinstance(span.length, str)
            else (around - ticks[0]) // apart
        )
        whole = ~np.isin(group[1:-1], group[[0, -1]])
        by_span = pd.DataFrame({"tick": past, "value": values})[whole].groupby(group[1:-1][whole])
        return by_span["tick"].min().to_numpy(), (
            by_span["value"].max() if span.peak else by_span["value"].sum(min_count=1)
        ).to_numpy()

    @property
    def what(self) -> str:
        """The values' name, if they are totals or peaks."""
        return "" if self.span is None else f"{'peak' if self.span.peak else 'total'} of each {self.span}"
