"""Which series each total adds up."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, eye_array, vstack

from farcast.data.ids import ALL, id_order, labels
from farcast.data.spec import TOTAL, Spec

SERIES = "series"  # the name of the lowest level


@dataclass(frozen=True, eq=False)
class Hierarchy:
    """Its *nodes* are the totals, from the grand total down through the levels, and then the series."""

    ids: pd.DataFrame  # a row for each node, as text
    level: np.ndarray  # each node's place among the `names`
    names: tuple[str, ...]
    summing: csr_array  # nodes x series: 1 where a node holds a series

    @staticmethod
    def of(ids: pd.DataFrame, spec: Spec) -> "Hierarchy":
        """A level with all the id columns is the series themselves, and is not repeated."""
        own = set(ids) - set(spec.labels)
        levels = [(), *(columns for columns in spec.by or () if not own <= set(columns))]
        ids, series = ids.reset_index(drop=True), np.arange(len(ids))
        text, tables, blocks = pd.DataFrame({name: labels(ids[name]) for name in ids}, ids.index, dtype=str), [], []
        for columns in map(list, levels):
            order = id_order(ids[columns])
            begins = ~text[columns].iloc[order].duplicated().to_numpy() if columns else series == 0
            blocks.append(csr_array((np.ones(len(ids)), (begins.cumsum() - 1, order))))
            tables.append(text.iloc[order[begins]].assign(**{name: ALL for name in ids if name not in columns}))
        sizes = [len(table) for table in (*tables, text)]
        names = (TOTAL, *map(",".join, levels[1:]), SERIES)
        summing = csr_array(vstack([*blocks, eye_array(len(ids))]))
        return Hierarchy(
            pd.concat([*tables, text], ignore_index=True), np.repeat(np.arange(len(sizes)), sizes), names, summing
        )

    @property
    def totals(self) -> int:
        """How many there are, which is also the first series' place among the nodes."""
        return int(self.summing.shape[0] - self.summing.shape[1])

    def without(self, ids: pd.DataFrame) -> "Hierarchy":
        """Without the totals that have these ids."""
        kept = np.flatnonzero(~pd.MultiIndex.from_frame(self.ids).isin(pd.MultiIndex.from_frame(ids)))
        return Hierarchy(self.ids.iloc[kept].reset_index(drop=True), self.level[kept], self.names, self.summing[kept])

    def holding(self, series: np.ndarray) -> np.ndarray:
        """A mask of the nodes that hold any series of this mask."""
        return np.asarray(self.summing @ series.astype(float) > 0)

    def is_nested(self, lower: int, upper: int) -> bool:
        """Whether each node of one level lies within a node of another."""
        inner, outer = (self.summing[np.flatnonzero(self.level == level)] for level in (lower, upper))
        return bool((inner @ outer.T).nnz == inner.shape[0])

    def over(self, nodes: np.ndarray, series: np.ndarray) -> csr_array:
        """These nodes' rows of the summing matrix, with only the series of this mask."""
        found = csr_array(self.summing[nodes] * series)
        found.eliminate_zeros()
        return found

    def stand_ins(self, running: np.ndarray) -> np.ndarray:
        """For each node, the one whose forecast it takes: totals of the same running series are forecast once, and a
        total of one series is that series. The first always stands for itself."""
        marks = np.random.default_rng(0).integers(1, 2**63, len(running)) * running
        signature = self.summing.astype(np.int64) @ marks  # it wraps around, and tells sets apart all the same
        order = np.roll(np.arange(len(signature)), -self.totals)
        _, first, kind = np.unique(signature[order], return_index=True, return_inverse=True)
        found = np.roll(order[first][kind], self.totals)
        found[0] = 0
        return found

    def modelled(self, running: np.ndarray) -> np.ndarray:
        """The totals that need a forecast of their own."""
        return np.flatnonzero(
            (self.stand_ins(running) == np.arange(len(self.ids)))[: self.totals] & self.holding(running)[: self.totals]
        )
