"""What a fit keeps for each series. New series, shards and a model in parts all go through this one table."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from farcast.data.ids import KeyIndex
from farcast.data.index import SeriesIndex
from farcast.persistence.components import saved_as

Columns = dict[str, np.ndarray]


@saved_as("series_table", "keys columns")
@dataclass(frozen=True, eq=False)
class SeriesTable:
    """A row for each key. A column is an array whose first axis runs over the keys."""

    keys: np.ndarray = field(default_factory=lambda: np.zeros(0, str))
    columns: Columns = field(default_factory=dict)

    def __post_init__(self) -> None:
        if wrong := [name for name, column in self.columns.items() if len(column) != len(self.keys)]:
            raise ValueError(f"the column {wrong[0]!r} does not have a row for each series")

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, name: str) -> np.ndarray:
        return self.columns[name]

    @cached_property
    def _index(self) -> KeyIndex:
        return KeyIndex(self.keys)

    def rows(self, data: SeriesIndex) -> np.ndarray:
        """The row of each of the data's series, or -1 for a new series."""
        return self._index.find(data.keys)

    def lookup(self, data: SeriesIndex, name: str, default: Any) -> np.ndarray:
        """A column in the order of the data's series, with `default` for the new ones."""
        rows, column = self.rows(data), self.columns[name]
        is_new = (rows < 0).reshape(-1, *[1] * (column.ndim - 1))
        return np.where(is_new, default, column[rows]) if is_new.any() else column[rows]

    def with_columns(self, columns: Columns) -> "SeriesTable":
        return replace(self, columns=self.columns | columns)

    @staticmethod
    def join(tables: "Sequence[SeriesTable]") -> "SeriesTable":
        columns = {name: np.concatenate([table[name] for table in tables]) for name in tables[0].columns}
        return SeriesTable(np.concatenate([table.keys for table in tables]), columns)
