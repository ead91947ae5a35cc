"""A folder of Parquet files as pieces that can be read one at a time, anywhere."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from farcast.errors import FarcastError

SUFFIXES = (".parquet", ".pq")
INDEX = "__index_level_0__"  # where pandas keeps an index that has no name


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise FarcastError(f"There is no file {path}.") from error
    except (OSError, pa.ArrowException) as error:
        raise FarcastError(f"Cannot read {path}: {error}") from error


@dataclass(frozen=True)
class Piece:
    """Some row groups. Folder names such as `store=7` are columns too."""

    path: Path
    schema: pa.Schema
    groups: tuple[Any, ...]
    sizes: np.ndarray  # each group's rows
    first: int = 0  # the rows of the folder that come before

    @staticmethod
    def of(path: Path) -> "Piece":
        """All of a folder, or of one file. Only the files' footers are read."""
        import pyarrow.dataset

        path = path.resolve()
        with _reading(path):
            files = list(pyarrow.dataset.dataset(path, format="parquet").get_fragments())
            if not files:
                raise FarcastError(f"The folder {path} holds no Parquet file.")
            # One file may have whole numbers where the next has fractions, or a column that the first lacks.
            schema = pa.unify_schemas([_plain(file.physical_schema) for file in files], promote_options="permissive")
            if keys := _partition_keys([Path(file.path).relative_to(path) for file in files], schema.names):
                hive, schema = pyarrow.dataset.partitioning(keys, flavor="hive"), pa.unify_schemas([schema, keys])
                files = list(pyarrow.dataset.dataset(path, schema, "parquet", partitioning=hive).get_fragments())
            groups = tuple(group for file in files for group in file.split_by_row_group())
            return Piece(path, schema, groups, np.array([group.row_groups[0].num_rows for group in groups], np.int64))

    @property
    def rows(self) -> int:
        return int(self.sizes.sum())

    def split(self, rows: int) -> "list[Piece]":
        """Into pieces of about this many rows, or of one group if that is larger."""
        before = np.cumsum(self.sizes) - self.sizes
        begins = np.unique(before // rows, return_index=True)[1]
        pieces = (
            Piece(
                self.path, self.schema, self.groups[begin:stop], self.sizes[begin:stop], self.first + int(before[begin])
            )
            for begin, stop in zip(begins, [*begins[1:], len(before)], strict=True)
        )
        return [piece for piece in pieces if piece.rows]

    def frame(self, head: int | None = None) -> pd.DataFrame:
        """Indexed by the rows' numbers in the folder."""
        import pyarrow.dataset

        dataset = pyarrow.dataset.FileSystemDataset(self.groups, self.schema, pyarrow.dataset.ParquetFileFormat())
        with _reading(self.path):
            table = dataset.to_table(use_threads=False) if head is None else dataset.head(head, use_threads=False)
            frame = table.to_pandas(use_threads=False).set_axis(pd.RangeIndex(self.first, self.first + len(table)))
        if INDEX in frame and frame[INDEX].dtype.kind != "M":
            return frame.drop(columns=INDEX)
        return frame.rename(columns={INDEX: "index" if "time" in frame else "time"})


def _plain(schema: pa.Schema) -> pa.Schema:
    """Without what differs from file to file: dictionaries' codes, and pandas' notes on its own types."""

    def plain(kind: pa.DataType) -> pa.DataType:
        return (
            kind.value_type if pa.types.is_dictionary(kind) else pa.timestamp("us") if pa.types.is_date(kind) else kind
        )

    return pa.schema([(item.name, plain(item.type)) for item in schema])


def _partition_keys(paths: list[Path], columns: list[str]) -> pa.Schema:
    """The columns that only folder names hold. They are numbers only if that loses nothing: 007 stays text."""
    whole: dict[str, bool] = {}
    for name, _, value in (part.partition("=") for path in paths for part in path.parts[:-1] if "=" in part):
        whole[name] = whole.get(name, True) and bool(re.fullmatch(r"0|-?[1-9]\d{0,17}", value))
    return pa.schema([(name, pa.int64() if whole[name] else pa.string()) for name in whole if name not in columns])
