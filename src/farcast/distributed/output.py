"""Tasks that each make part of one table, and where the parts go."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

import pandas as pd

from farcast.data.index import SeriesIndex
from farcast.distributed.cluster import check_shared
from farcast.io import destinations, writing
from farcast.runtime import parallel_map, tell

T = TypeVar("T")
R = TypeVar("R")
Output = str | os.PathLike[str] | None


def check_reachable(output: Output) -> None:
    if output is not None and destinations.is_folder(output):
        parent = destinations.check_output(output).parent
        check_shared(parent, "Write to storage that every machine mounts, or to one .parquet or .csv file.")


def collect(
    work: Callable[[T], tuple[pd.DataFrame, R]], jobs: Iterable[T], total: int, output: Output, index: SeriesIndex
) -> tuple[pd.DataFrame | None, list[R]]:
    """The table, unless it went to `output`, and whatever else each task gave.

    Tasks write a folder's parts themselves. A CSV or Parquet file is written here, a part at a time.
    """
    rest: list[R] = []

    def tables() -> Iterator[pd.DataFrame]:
        for table, other in parallel_map(work, jobs, total, "forecasting"):
            rest.append(other)
            yield table

    if output is None:
        return pd.concat(tables(), ignore_index=True), rest
    if destinations.is_folder(output):
        with destinations.replacing_folder(output) as folder:
            done = list(parallel_map(_writer(work, folder), enumerate(jobs), total, "forecasting"))
        rows, rest = sum(size for size, _ in done), [other for _, other in done]
    elif Path(output).suffix.lower() in destinations.STREAMED:
        rows = writing.write_parts(tables(), output, index.axis.at_midnight)
    else:
        writing.write_table(table := pd.concat(tables(), ignore_index=True), output)
        rows = len(table)
    tell([f"Wrote {rows:,} rows to {output}."])
    return None, rest


def _writer(work: Callable[[T], tuple[pd.DataFrame, R]], folder: Path) -> Callable[[tuple[int, T]], tuple[int, R]]:
    def write(numbered: tuple[int, T]) -> tuple[int, R]:
        table, other = work(numbered[1])
        if len(table):
            writing.write_part(table, folder, numbered[0])
        return len(table), other

    return write
