"""A table of the known covariates' future values."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from farcast.data.future import Future
from farcast.data.ids import labels
from farcast.data.index import SeriesIndex
from farcast.errors import FarcastError, some
from farcast.io import cells
from farcast.io.cells import Numbers
from farcast.io.covariates import encode
from farcast.io.layout import find
from farcast.io.sources import load
from farcast.io.time_columns import conform, read_times
from farcast.io.time_spelling import BAD


def read_future(source: Any, panel: SeriesIndex) -> Future | None:
    if source is None or isinstance(source, Future):
        return source
    spec = panel.spec
    raw = load(source, replace(spec, sheet=None))
    table = raw.table
    numbers = Numbers(table, spec.decimal, spec.seen_decimal or raw.decimal, spec.missing)
    present = {cells.plain(name): name for name in table}
    time_names = (
        spec.time if spec.time and all(cells.plain(n) in present for n in spec.time) else [panel.style.time_name]
    )
    time = [find(table, name, "future") for name in time_names]
    ids = {name: present[cells.plain(name)] for name in panel.ids if cells.plain(name) in present}
    if not spec.known:
        raise FarcastError("Future values were given, but no column is known in advance. Name them with --known.")
    known = [find(table, name, "future") for name in spec.known]
    harmless = {cells.plain(name) for name in spec.static}
    for name in table:
        extra = name not in (*time, *ids.values(), *known) and not name.startswith("Unnamed: ")
        if extra and cells.plain(name) not in harmless and not np.isnan(numbers.share(table[name])):
            raise FarcastError(
                f"Future values were given for {name!r}, which is not known in advance. "
                "Name it with --known when fitting, or leave it out."
            )
    stamps = read_times([table[name] for name in time], spec)[0]
    if (stamps.local == BAD).any():
        raise FarcastError(f"Row {table.index[np.argmax(stamps.local == BAD)]} of the future values has no valid time.")
    stamps = conform(stamps, panel.axis, "the future values")
    ticks = panel.axis.period(stamps) if spec.resamples else panel.axis.nearest(stamps)
    values = pd.DataFrame(
        {n: encode(table[c], numbers, spec.levels.get(n)) for n, c in zip(spec.known, known, strict=True)}
    )
    given = [*(labels(table[column]) for column in ids.values()), ticks]
    if not spec.aggregate:  # a row between two steps, or on a closed day, is not the value at either
        slack = panel.axis.duration if panel.axis.unit == "month" else panel.axis.step / 4
        on_grid = np.abs(panel.axis.positions(ticks) - panel.axis.position(stamps)) <= slack
        values, given = values[on_grid], [part[on_grid] for part in given]
    grouped = values.groupby(given)
    if not spec.aggregate and (grouped.nunique() > 1).any(axis=1).sum() > max(1, 0.02 * len(values)):
        raise FarcastError(
            f"The future values repeat times with different values. Add the id column: {some(panel.ids)}."
        )
    return Future(grouped.agg({name: "max" if name in spec.levels else "mean" for name in spec.known}), tuple(ids))
