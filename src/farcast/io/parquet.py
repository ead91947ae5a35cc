"""A folder of Parquet files as pieces that can be read one at a time, anywhere."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from farcast.errors import FarcastError
from farcast.io.cells import all_whole

SUFFIXES = (".parquet", ".pq")
INDEX = "__index_level_0__"  # where pandas keeps an index that has no name
NULL = "__HIVE_DEFAULT_PARTITION__"
TABLE_LOGS = {"Delta": "_delta_log", "Iceberg": "metadata/*.metadata.json*", "Hudi": ".hoodie"}


@contextmanager
def _opened(path: Path) -> Iterator[pyarrow.parquet.ParquetFile]:
    try:
        with pyarrow.parquet.ParquetFile(path, pre_buffer=False) as file:
            yield file
    except FileNotFoundError as error:
        raise FarcastError(f"There is no file {path}.") from error
    except (OSError, pa.ArrowException) as error:
        raise FarcastError(f"Cannot read {path}: {error}") from error


class Group(NamedTuple):
    file: Path
    number: int
    rows: int


@dataclass(frozen=True)
class Piece:
    """Some row groups. Folder names such as `store=7` are columns too."""

    path: Path
    schema: pa.Schema
    groups: tuple[Group, ...]
    first: int = 0  # the rows of the folder that come before

    @staticmethod
    def of(path: Path) -> "Piece":
        """All of a folder, or of one file. Only the files' footers are read."""
        from pyarrow.dataset import dataset

        path, schemas, groups = path.resolve(), [], []
        files = dataset(path, pa.schema([]), "parquet").files if path.is_dir() else [path]
        if path.is_dir():
            _refuse_logged_tables({path, *path.parents, *(folder for name in files for folder in Path(name).parents)})
        if not files:
            raise FarcastError(f"The folder {path} holds no Parquet file.")
        for name in map(Path, files):
            with _opened(name) as file:
                schemas.append(_plain(file.schema_arrow))
                groups += [Group(name, n, file.metadata.row_group(n).num_rows) for n in range(file.num_row_groups)]
        try:  # one file may have whole numbers where the next has fractions, or a column that the first lacks
            schema = pa.unify_schemas(schemas, promote_options="permissive")
        except pa.ArrowException as error:
            raise FarcastError(f"The files in {path} are not one table: {error}") from error
        for key, values in pd.DataFrame([_keys(Path(name), path) for name in files]).items():
            if key not in schema.names:
                schema = schema.append(pa.field(key, pa.int64() if all_whole(values.dropna()) else pa.string()))
        return Piece(path, schema, tuple(group for group in groups if group.rows))

    @property
    def rows(self) -> int:
        return sum(group.rows for group in self.groups)

    def split(self, rows: int) -> "list[Piece]":
        """Into pieces of about this many rows, or of one group if that is larger."""
        before = np.cumsum([0, *(group.rows for group in self.groups[:-1])])
        begins = np.unique(before // rows, return_index=True)[1]
        return [
            replace(self, groups=self.groups[begin:stop], first=self.first + int(before[begin]))
            for begin, stop in zip(begins, [*begins[1:], len(before)], strict=True)
        ]

    def frame(self, head: int | None = None) -> pd.DataFrame:
        """All its rows or about the first few, indexed by their numbers in the folder."""
        tables, wanted = [self.schema.empty_table()], head or self.rows
        for table in self._tables(min(wanted, 1 << 20)):
            tables.append(table)
            if (wanted := wanted - len(table)) <= 0:
                break
        frame = pa.concat_tables(tables).to_pandas(use_threads=False)
        frame.index += self.first
        if INDEX in frame and frame[INDEX].dtype.kind != "M":
            return frame.drop(columns=INDEX)
        return frame.rename(columns={INDEX: "index" if "time" in frame else "time"})

    def _tables(self, size: int) -> Iterator[pa.Table]:
        """On this thread alone: a dataset scanner reads far ahead, and its threads keep the memory that they free."""
        for name, groups in groupby(self.groups, lambda group: group.file):
            keys = _keys(name, self.path)
            with _opened(name) as file:
                own = [n for n in file.schema_arrow.names if n in self.schema.names]
                for batch in file.iter_batches(size, [group.number for group in groups], own, use_threads=False):
                    columns = [batch[n] if n in own else pa.repeat(keys.get(n), len(batch)) for n in self.schema.names]
                    yield pa.table(columns, self.schema.names).cast(self.schema)


def _refuse_logged_tables(folders: set[Path]) -> None:
    """These formats keep deleted and replaced rows in their Parquet files. Only their log says which rows count."""
    for folder in sorted(folders):
        for kind, log in TABLE_LOGS.items():
            if any(folder.glob(log)):
                raise FarcastError(
                    f"{folder} is a table in {kind} format, whose files also hold deleted and replaced rows. "
                    f"Export its current rows to a plain Parquet folder, or load them with a {kind} reader "
                    "and pass the frame."
                )


def _keys(file: Path, folder: Path) -> dict[str, str | None]:
    pairs = (part.split("=", 1) for part in file.relative_to(folder).parts[:-1] if "=" in part)
    return {unquote(key): None if value == NULL else unquote(value) for key, value in pairs}


def _plain(schema: pa.Schema) -> pa.Schema:
    """Without what differs from file to file: dictionaries' codes, pandas' notes, and lists and structs."""

    def plain(kind: pa.DataType) -> pa.DataType:
        if pa.types.is_dictionary(kind):
            return kind.value_type
        return pa.timestamp("us") if pa.types.is_date(kind) else kind

    return pa.schema([(item.name, plain(item.type)) for item in schema if not pa.types.is_nested(item.type)])
