"""Tasks that each make part of one table, and where the parts go."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

import pandas as pd

from farcast.data.index import SeriesIndex
from farcast.distributed.cluster import check_shared
from farcast.io import destinations, writing
from farcast.io.destinations import Output
from farcast.runtime import parallel_map, tell

T = TypeVar("T")
R = TypeVar("R")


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
    if not destinations.is_folder(output):
        writing.write_output(tables(), output, index)
        return None, rest
    with destinations.replacing_folder(output) as folder:
        done = list(parallel_map(_writer(work, folder), enumerate(jobs), total, "forecasting"))
    tell([f"Wrote {sum(size for size, _ in done):,} rows to {output}."])
    return None, [other for _, other in done]


def _writer(work: Callable[[T], tuple[pd.DataFrame, R]], folder: Path) -> Callable[[tuple[int, T]], tuple[int, R]]:
    def write(numbered: tuple[int, T]) -> tuple[int, R]:
        table, other = work(numbered[1])
        if len(table):
            writing.write_part(table, folder, numbered[0])
        return len(table), other

    return write
