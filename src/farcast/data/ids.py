"""Series ids: as text, and in order."""

from datetime import timedelta
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from farcast.notes import Tally

ALL = "(all)"  # in the id columns that a total sums over


def spelled(cell: Any) -> str:
    """A cell as text. Whole numbers lose their point, so that 7.0 and 7 are one label."""
    if isinstance(cell, str):
        return cell.strip()
    if isinstance(cell, float | np.floating) and float(cell).is_integer():
        return str(int(cell))
    if isinstance(cell, timedelta) and cell >= timedelta(0):  # how a workbook holds 24:00
        minutes, seconds = divmod(round(cell.total_seconds()), 60)
        return f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
    return "" if pd.isna(cell) is True else str(cell)


def id_order(ids: pd.DataFrame) -> np.ndarray:
    """The order of series: by each id column in turn, numbers by size and the rest as text."""
    if len(ids) < 2 or ids.columns.empty:
        return np.arange(len(ids))
    keys = {name: ids[name] if ids[name].dtype.kind in "iufM" else ids[name].astype(str) for name in ids}
    return np.asarray(pd.DataFrame(keys).reset_index(drop=True).sort_values(list(ids), kind="stable").index)


def left_out(ids: pd.DataFrame) -> str:
    """A note that these series were dropped because they are empty."""
    names = ("/".join(map(str, row)) for row in ids.itertuples(index=False))
    return Tally("left out {count}: {names}", len(ids), "empty series", names)


def distinct(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Each row's code, and each code's text. Work on a column is done once for each distinct cell."""
    codes, values = pd.factorize(column, use_na_sentinel=False)
    return codes, [spelled(value) for value in values.tolist()]


def labels(column: pd.Series) -> np.ndarray:
    """Each cell as text."""
    codes, texts = distinct(column)
    return np.array(texts, object)[codes]


class KeyIndex:
    """Finds series by their keys. The hash table is built only when two lists differ, and is then kept."""

    def __init__(self, keys: np.ndarray) -> None:
        self._keys = keys

    @cached_property
    def _table(self) -> pd.Index:
        return pd.Index(self._keys, dtype=object)

    def find(self, keys: np.ndarray) -> np.ndarray:
        """Each key's place, or -1."""
        if np.array_equal(keys, self._keys):
            return np.arange(len(keys))
        return np.asarray(self._table.get_indexer(pd.Index(keys, dtype=object)))
