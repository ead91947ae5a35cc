"""Arrays back to the caller's kind of table."""

from typing import Any

import numpy as np
import pandas as pd

from farcast.data.index import SeriesIndex
from farcast.data.limits import MAX_FORECAST_ROWS
from farcast.data.panel import Origins, Panel
from farcast.data.time.axis import Stamps
from farcast.errors import FarcastError
from farcast.memory import check_memory

NUMBER_BYTES = 20  # the peak memory for each number in a forecast table
Table = Any  # a pandas or a polars frame, as the caller's data was


def times(panel: SeriesIndex, ticks: np.ndarray) -> pd.Index:
    """Ticks in the type that the caller's time column had."""
    kind = panel.style.time_type
    if len(ticks) and 2 * np.ptp(ticks) < len(ticks):  # convert each distinct tick once
        index = panel.axis.index(np.arange(ticks.min(), ticks.max() + 1))[ticks - ticks.min()]
    else:
        index = panel.axis.index(ticks)
    if not panel.axis.dated:
        fits = kind.startswith("int") and index.to_numpy().max(initial=0) <= np.iinfo(kind).max
        return index.astype(kind) if fits else index
    if kind.startswith("period"):
        return index.to_period(pd.api.types.pandas_dtype(kind).freq)
    fits = kind in ("s", "ms") or (kind == "ns" and (index.year < 2262).all())  # nanoseconds end there
    return index.as_unit(kind) if fits else index


def ticks_of(table: pd.DataFrame, panel: SeriesIndex) -> np.ndarray:
    """The ticks of a forecast table's rows."""
    column = table[panel.style.time_name]
    column = column.dt.to_timestamp() if isinstance(column.dtype, pd.PeriodDtype) else column
    stamps = Stamps.of(pd.DatetimeIndex(column)) if panel.axis.dated else Stamps(column.to_numpy(np.int64), dated=False)
    return panel.axis.nearest(stamps)


def check_size(series: int, steps: int, columns: int) -> None:
    """Refuse a forecast table that would not fit in memory, before any work."""
    if steps * series > MAX_FORECAST_ROWS:
        raise FarcastError(
            f"{steps:,} steps of {series:,} series pass {MAX_FORECAST_ROWS:,} rows. Ask for fewer, or go from one "
            "folder of Parquet files to another."
        )
    check_memory(
        NUMBER_BYTES * steps * series * max(columns, 5), f"A forecast of {steps:,} steps for {series:,} series"
    )


def forecast_table(
    panel: Panel, origins: Origins, columns: dict[str, np.ndarray], cutoff: bool = False
) -> pd.DataFrame:
    """One row for each origin and step. A column holds a value for each row, or one for each origin."""
    ticks = panel.ticks(origins, np.arange(next(iter(columns.values())).shape[1]))
    return long_table(panel, panel.ids, origins.series, ticks, columns, ticks[:, 0] - 1 if cutoff else None)


def long_table(
    data: SeriesIndex,
    ids: pd.DataFrame,
    series: np.ndarray,
    ticks: np.ndarray,
    columns: dict[str, np.ndarray],
    cutoffs: np.ndarray | None = None,
    shown: np.ndarray | None = None,
) -> pd.DataFrame:
    """A row for each of the `ticks` (origins x times) that is `shown`. `series` is each origin's row of `ids`."""
    cells = slice(None) if shown is None or shown.all() else shown.ravel()
    origin = np.repeat(np.arange(len(series)), ticks.shape[1])[cells]
    table = {name: ids[name].array.take(series[origin]) for name in ids}
    reserved = set(columns) if cutoffs is None else {*columns, "cutoff"}
    if clash := {*table, data.style.time_name} & reserved:
        raise FarcastError(f"The forecast table needs the name {min(clash)!r} for itself. Rename that column.")
    table[data.style.time_name] = times(data, ticks.ravel()[cells])
    for name, values in columns.items():
        column = values.ravel()[cells] if values.ndim == 2 else values[origin]
        table[name] = column.astype(data.style.value_type) if values.ndim == 2 and values.dtype.kind == "f" else column
    if cutoffs is not None:
        table["cutoff"] = times(data, cutoffs[origin])
    frame = pd.DataFrame(table, copy=False)
    plain = [name for name in ids if ids[name].dtype == object]
    return frame.astype(dict.fromkeys(plain, object)) if plain else frame


def for_caller(table: pd.DataFrame, panel: SeriesIndex) -> Any:
    """The table as the kind of frame that the caller gave: pandas or polars."""
    if panel.style.frame == "pandas":
        return table
    import polars

    frame = polars.from_pandas(table)
    if panel.style.time_type != "date":
        return frame
    return frame.cast({name: polars.Date for name in (panel.style.time_name, "cutoff") if name in table})


def as_pandas(table: Any) -> pd.DataFrame:
    return table if isinstance(table, pd.DataFrame) else table.to_pandas()


def as_frame(panel: Panel, value_name: str) -> pd.DataFrame:
    """The panel as a long table, with its covariates."""
    table = panel.ids.iloc[panel.row_series].reset_index(drop=True)
    table[panel.style.time_name] = panel.axis.index(panel.row_ticks)
    table[value_name] = np.where(panel.observed, panel.values, np.nan)
    spec = panel.spec
    columns = np.c_[panel.known, panel.past, panel.static[panel.row_series]].T
    for name, column in zip(spec.covariates, columns, strict=True):
        if name in spec.levels:
            column = np.array([*spec.levels[name], None])[np.nan_to_num(column, nan=-1).astype(int)]
        table[name] = column
    return table
