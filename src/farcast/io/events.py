"""A table of events: `name` and `date`, and optionally `end`, `before`, `after` and id columns."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from farcast.data.ids import labels
from farcast.data.spec import Spec
from farcast.data.time.axis import DAY, TimeAxis
from farcast.data.time.events import Events
from farcast.errors import FarcastError, count, some
from farcast.io.cells import plain
from farcast.io.destinations import fingerprint
from farcast.io.layout import find
from farcast.io.sources import load
from farcast.io.time_columns import read_times
from farcast.io.time_spelling import BAD

MAX_COLUMNS = 100  # names, and days before and after them
MAX_DAYS = 3660  # of one occurrence


def with_options(spec: Spec, options: Mapping[str, Any], is_settled: bool = False) -> Spec:
    """`Spec.updated`, with any table of events read. The spec `is_settled` if it is that of earlier data."""
    if is_settled and spec.updated(by=options.get("by")).by != spec.by:
        raise FarcastError("A model's totals are set when it is fitted. Fit it again with this --by.")
    source, spec = options.get("events"), spec.updated(**{**options, "events": None})
    if source is None:
        return spec
    events = read_events(source, spec)
    return replace(spec, events=newer_events(spec.events, events) if is_settled else events)


def newer_events(earlier: Events | None, newer: Events) -> Events:
    """A model's events with later dates of them. It can have learned nothing of any others."""
    known = earlier.columns if earlier else ()
    unknown = [name for name, column in zip(newer.names, newer.columns, strict=True) if column not in known]
    if unknown or not earlier:
        raise FarcastError(f"This model was fitted without {some(map(repr, unknown))}. Fit it again with these events.")
    return earlier.replaced_by(newer)


def read_events(source: Any, spec: Spec) -> Events:
    like = Spec(date_order=spec.date_order, encoding=spec.encoding)
    table = load(source, like).table
    table = table[[name for name in table if (labels(table[name]) != "").any()]]
    own = {name: find(table, name, "events") for name in ("name", "date")}
    own |= {plain(name): name for name in table if plain(name) in ("end", "before", "after")}
    table = table[(labels(table[own["name"]]) != "") | (labels(table[own["date"]]) != "")]

    def refuse(rows: np.ndarray, problem: str) -> None:
        if rows.any():
            raise FarcastError(f"Row {table.index[rows.argmax()]} of the events {problem}.")

    # Dates and ends are read together, so that either can show the order of day and month.
    date, end = table[own["date"]], table[own.get("end", own["date"])]
    given = labels(end) != ""
    stamps = read_times([pd.concat([date, end[given]], ignore_index=True)], like)[0]
    first = stamps.local[: len(table)]
    last = first.copy()
    last[given] = stamps.local[len(table) :]
    name = labels(table[own["name"]]).astype(str)
    refuse(name == "", "has no name")
    refuse((first == BAD) | (last == BAD) | (not stamps.dated), "has no valid date")
    refuse((last < first) | (last - first > MAX_DAYS * DAY), f"must end on its date or up to {MAX_DAYS:,} days later")
    around = np.zeros((2, len(table)), np.int64)
    for days, side in zip(around, ("before", "after"), strict=True):
        if side in own:
            numbers = pd.to_numeric(pd.Series(labels(table[own[side]])).replace("", "0"), errors="coerce").to_numpy(
                float
            )
            refuse(
                ~np.isin(numbers, np.arange(MAX_COLUMNS)),
                f"needs a whole number of days from 0 to {MAX_COLUMNS - 1} for {side!r}",
            )
            days[:] = numbers
    widest = pd.DataFrame(around.T).groupby(name).max()
    columns = tuple((str(one), at) for one, before, after in widest.itertuples() for at in range(-before, after + 1))
    if len(columns) > MAX_COLUMNS:
        raise FarcastError(
            f"The events have {count(len(widest), 'name')}, and {len(columns):,} effects with the days around them; the limit is "
            f"{MAX_COLUMNS}. Give events of one kind the same name."
        )
    ids = {str(column): labels(table[column]).astype(str) for column in table if column not in own.values()}
    path = fingerprint(source) if isinstance(source, str | os.PathLike) else None
    return Events(name, first // DAY, last // DAY, around[0], around[1], ids, columns, path)


def matched(events: Events, axis: TimeAxis, id_columns: list[str]) -> Events:
    """With the data's names for its id columns. Any other column is refused, since it may be meant to choose series."""
    if not axis.dated:
        raise FarcastError("--events needs dates, and time is whole numbers here.")
    names = {plain(name): name for name in id_columns}
    if others := [name for name in events.ids if plain(name) not in names]:
        allowed = some(["name", "date", "end", "before", "after", *id_columns], limit=12)
        raise FarcastError(
            f"The events have a column {others[0]!r}, and may have only {allowed}. Rename it, or leave it out."
        )
    return replace(events, ids={names[plain(name)]: values for name, values in events.ids.items()})
