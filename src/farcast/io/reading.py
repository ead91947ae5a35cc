"""`read`: a file or a frame becomes a Panel."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypedDict

import pandas as pd

from farcast.data.index import SeriesIndex
from farcast.data.panel import Panel
from farcast.data.spec import Spec
from farcast.errors import FarcastError
from farcast.io.assembly import assemble
from farcast.io.destinations import fingerprint
from farcast.io.events import newer_events, with_options
from farcast.io.levels import with_levels
from farcast.io.parsing import Parsed, lookalikes
from farcast.io.sources import load
from farcast.io.tables import as_frame
from farcast.io.timeline import Timeline
from farcast.runtime import stage

VALUE = "\0value"  # a name that no column has
Source = Any  # a path, "-" for standard input, a pandas or polars frame, or a Panel
Names = str | Sequence[str] | None
By = str | Sequence[str | Sequence[str]] | None


class ReadOptions(TypedDict, total=False):
    """The options of `read`, which every call that takes data takes too."""

    time: Names
    target: Names
    id: Names
    known: Names
    past: Names
    static: Names
    by: By
    freq: str | int | None
    season: int | Sequence[int] | None
    aggregate: str | None
    gaps: str | None
    blank_end: str | None
    missing: str | float | Sequence[str | float] | None
    holidays: Names
    events: Source
    date_order: str | None
    timezone: str | None
    unix: str | None
    decimal: str | None
    sheet: str | None
    encoding: str | None


def read(
    source: Source,
    *,
    time: Names = None,
    target: Names = None,
    id: Names = None,
    known: Names = None,
    past: Names = None,
    static: Names = None,
    by: By = None,
    freq: str | int | None = None,
    season: int | Sequence[int] | None = None,
    aggregate: str | None = None,
    gaps: str | None = None,
    blank_end: str | None = None,
    missing: str | float | Sequence[str | float] | None = None,
    holidays: Names = None,
    events: Source = None,
    date_order: str | None = None,
    timezone: str | None = None,
    unix: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> Panel:
    """Read a table of series. `None` means "work it out".

    Args:
        source: a path, "-" for standard input, or a pandas or polars frame.
        time: the time column, or a date column and a time-of-day column.
        target: the column or columns to forecast.
        id: the column or columns that tell series apart; `[]` for none.
        known, past, static: covariates that are known ahead, known only up to the origin, or fixed for a series.
        by: the levels of totals to forecast too, such as `["state", ("state", "purpose")]`, or "total".
        freq: the step, such as "h" or "15min". With `aggregate`, the data is resampled to it.
        season: the length of each cycle in steps; 1 for none.
        aggregate: "sum", "mean", "max", "min" or "last", for several rows in one period.
        gaps: whether a period with no row is "zero" or "missing".
        blank_end: whether blank rows after the last value are "future" rows (the default) or a "gap" in the past.
        missing: values that mark a missing value, such as -200.
        holidays: a country or region, such as "KR" or "US-CA", or several.
        events: a path or frame with `name` and `date`, and optionally `end`, `before`, `after` and id columns.
        date_order: "dmy", "mdy" or "ymd".
        timezone: the zone that the times are in, or are to be converted to.
        unix: "s", "ms", "us" or "ns", if whole-number time is Unix time.
        decimal, sheet, encoding: the decimal mark, the workbook's sheet, the text's encoding.

    Returns:
        A Panel, which any call takes as its data. Its `notes` say what was repaired.

    Example:
        >>> panel = farcast.read("load.csv", target="load", known="temperature")
    """
    options = {name: value for name, value in locals().items() if name != "source"}
    if not isinstance(source, Panel):
        return build(source, with_options(Spec(), options), None)
    refuse_options(options | {"by": None}, "A Panel has been read already")
    return with_levels(source, Spec().updated(by=by).by)


def refuse_options(options: Mapping[str, Any], reason: str) -> None:
    """For a call that has nothing to read, and so must not be given a reading option."""
    Spec().updated(**options)
    if given := [name for name, value in options.items() if value is not None]:
        raise FarcastError(f"{reason}, so {given[0]!r} would do nothing. Give it with the file or the frame.")


def read_like(source: Any, earlier: SeriesIndex, **options: Any) -> Panel:
    """Read new data the way that earlier data was read, onto the same grid and under the same names.

    The result may begin with blanks: pass it to `data.history.continued` or `updated` before any other use.
    """
    spec = with_options(earlier.spec, options, is_settled=True)
    if isinstance(source, Panel):
        refuse_options(options, "A Panel has been read already")
        source = source if source.spec.by == spec.by else with_levels(source, spec.by)
        if source.spec.events:
            spec = replace(spec, events=newer_events(spec.events, source.spec.events))
        shared = ("known", "past", "static", "levels", "holidays", "by", "labels")
        same = source.axis == earlier.axis and list(source.ids) == list(earlier.ids)
        if same and all(getattr(source.spec, name) == getattr(spec, name) for name in shared):
            if (source.spec.holidays_worked, source.spec.events) != (spec.holidays_worked, spec.events):
                source = replace(
                    source, spec=replace(source.spec, holidays_worked=spec.holidays_worked, events=spec.events)
                )
            return source if source.seasons == earlier.seasons else source.with_seasons(earlier.seasons)
        return _rebuilt(as_frame(source, VALUE), source, spec, earlier)
    return build(source, spec, earlier)


def _rebuilt(table: pd.DataFrame, source: Panel, spec: Spec, earlier: SeriesIndex) -> Panel:
    """A Panel that was made a long table, read again onto the earlier one's grid."""
    roles = (source.style.time_name,), (VALUE,), tuple(source.ids), spec.known, spec.past, spec.static
    settled = Spec(*roles, gaps="missing", stacked=False, levels=spec.levels)
    spec = replace(spec, inputs=(*spec.inputs[:1], *source.spec.inputs[-1:]))
    return replace(build(table, settled, earlier), spec=spec, style=source.style, notes=source.notes)


def noting_source(source: Any, spec: Spec) -> Spec:
    """The spec remembers its first file and its latest, so that no later output replaces either."""
    if not isinstance(source, str | os.PathLike) or source == "-":
        return spec
    return replace(spec, inputs=(*spec.inputs[:1], fingerprint(source)))


@stage("reading the table")
def build(source: Any, spec: Spec, earlier: SeriesIndex | None) -> Panel:
    spec = noting_source(source, spec)
    parsed = Parsed.of(load(source, spec), spec, earlier, settled=earlier is not None)
    timeline = Timeline.of(parsed.times, parsed.spec, parsed.records.years, earlier.axis if earlier else None)
    return assemble(parsed, timeline, [*parsed.notes, *lookalikes(parsed.ids), *timeline.notes])
