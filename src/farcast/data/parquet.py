"""A folder of Parquet files as pieces that can be read one at a time, anywhere."""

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
            dataset = pyarrow.dataset.dataset(path, format="parquet", partitioning="hive" if path.is_dir() else None)
            files = list(dataset.get_fragments())
            if not files:
                raise FarcastError(f"The folder {path} holds no Parquet file.")
            # One file may have whole numbers where the next has fractions, or a column that the first lacks.
            schemas = [_plain(schema) for schema in (dataset.schema, *(file.physical_schema for file in files))]
            schema = pa.unify_schemas(schemas, promote_options="permissive")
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
            Piece(self.path, self.schema, self.groups[begin:stop], self.sizes[begin:stop], self.first + before[begin])
            for begin, stop in zip(begins, [*begins[1:], len(before)], strict=True)
        )
        return [piece for piece in pieces if piece.rows]

    def frame(self, head: int | None = None) -> pd.DataFrame:
        import pyarrow.dataset

        dataset = pyarrow.dataset.FileSystemDataset(self.groups, self.schema, pyarrow.dataset.ParquetFileFormat())
        with _reading(self.path):
            table = dataset.to_table(use_threads=False) if head is None else dataset.head(head, use_threads=False)
            return table.to_pandas(date_as_object=False, use_threads=False)


def _plain(schema: pa.Schema) -> pa.Schema:
    """Without dictionaries, whose codes differ from file to file."""
    columns = [item.with_type(item.type.value_type) if pa.types.is_dictionary(item.type) else item for item in schema]
    return pa.schema(columns, schema.metadata)
