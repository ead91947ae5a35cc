"""`read`: a file or a frame becomes a Panel."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from farcast.data.index import SeriesIndex
from farcast.data.panel import Panel
from farcast.data.spec import Spec
from farcast.distributed.cluster import check_shared
from farcast.distributed.shards import Shards, is_large
from farcast.distributed.shuffle import shuffled
from farcast.errors import FarcastError, MachineError
from farcast.io import parquet
from farcast.io.assembly import assemble
from farcast.io.destinations import fingerprint
from farcast.io.parsing import Parsed, lookalikes
from farcast.io.sources import load
from farcast.io.tables import as_frame
from farcast.io.timeline import Timeline
from farcast.runtime import workers

VALUE = "\0value"  # a name that no column has
Names = str | Sequence[str] | None


def read(
    source: Any,
    *,
    time: Names = None,
    target: Names = None,
    id: Names = None,
    known: Names = None,
    past: Names = None,
    static: Names = None,
    freq: str | int | None = None,
    season: int | Sequence[int] | None = None,
    aggregate: str | None = None,
    gaps: str | None = None,
    blank_end: str | None = None,
    missing: Any = None,
    holidays: Names = None,
    date_order: str | None = None,
    timezone: str | None = None,
    unix: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> Panel:
    """Read a path ("-" for standard input), or a pandas or polars frame. `None` means "work it out".

    time: the time column, or a date column and a time-of-day column.
    target: the column or columns to forecast.
    id: the column or columns that tell series apart; `[]` for none.
    known, past, static: covariates that are known ahead, known only up to the origin, or fixed for a series.
    freq: the step, such as "h" or "15min". With `aggregate`, the data is resampled to it.
    season: the length of each cycle in steps; 1 for none.
    aggregate: "sum", "mean" or "last", for several rows in one period.
    gaps: whether a period with no row is "zero" or "missing".
    blank_end: whether blank rows after the last value are "future" rows (the default) or a "gap" in the past.
    missing: values that mark a missing value, such as -200.
    holidays: a country or region, such as "KR" or "US-CA", or several.
    date_order: "dmy", "mdy" or "ymd".
    timezone: the zone that the times are in, or are to be converted to.
    unix: "s", "ms", "us" or "ns", if whole-number time is Unix time.
    decimal, sheet, encoding: the decimal mark, the workbook's sheet, the text's encoding.
    """
    options = {name: value for name, value in locals().items() if name != "source"}
    if not isinstance(source, Panel):
        return build(source, Spec().updated(**options), None)
    refuse_options(options, "A Panel has been read already")
    return source


def refuse_options(options: dict[str, Any], reason: str) -> None:
    """For a call that has nothing to read, and so must not be given a reading option."""
    Spec().updated(**options)
    if given := [name for name, value in options.items() if value is not None]:
        raise FarcastError(f"{reason}, so {given[0]!r} would do nothing. Give it with the file or the frame.")


def read_like(source: Any, earlier: SeriesIndex, **options: Any) -> Panel:
    """Read new data the way that earlier data was read, onto the same grid and under the same names.

    The result may begin with blanks: pass it through `history` before any other use.
    """
    spec = earlier.spec.updated(**options)
    if isinstance(source, Panel):
        refuse_options(options, "A Panel has been read already")
        shared = ("known", "past", "static", "levels", "holidays")
        same = source.axis == earlier.axis and list(source.ids) == list(earlier.ids)
        if same and all(getattr(source.spec, name) == getattr(spec, name) for name in shared):
            if source.spec.holidays_worked != spec.holidays_worked:
                source = replace(source, spec=replace(source.spec, holidays_worked=spec.holidays_worked))
            return source if source.seasons == earlier.seasons else source.with_seasons(earlier.seasons)
        return _rebuilt(as_frame(source, VALUE), source, earlier)
    return build(source, spec, earlier)


@contextmanager
def read_shards(
    source: Any, earlier: Shards | None = None, scratch: str | os.PathLike[str] | None = None, **options: Any
) -> Iterator[Shards]:
    """`read`, or with `earlier` `read_like`, as shards.

    A folder of Parquet files is never held whole if it is large or there are workers to read it. Its shards stay in a
    new folder inside `scratch`, by default the system's temporary folder, for as long as this context lasts.
    """
    if isinstance(source, Shards):
        refuse_options(options, "The data has been read already")
        yield source.divided()
        return
    path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
    remote = workers.get() is not None
    if path and (path.is_dir() or (remote and path.suffix.lower() in parquet.SUFFIXES)):
        folder, spec = parquet.Piece.of(path), _noting(path, (earlier.spec if earlier else Spec()).updated(**options))
        if folder.rows and ((remote and path.is_dir()) or is_large(folder.rows)):
            check_shared(folder.path, "Put the data on storage that every machine mounts at the same path.")
            with scratch_folder(scratch) as room:
                # Tasks need only how the earlier data was read: no values, and few of its ids.
                like = replace(earlier.select(np.arange(1000)), shards=()) if earlier else None
                if shards := shuffled(folder, spec, like, room):
                    yield shards
                    return
    yield Shards.of(read_like(source, earlier, **options) if earlier else read(source, **options)).divided()


@contextmanager
def scratch_folder(inside: str | os.PathLike[str] | None) -> Iterator[Path]:
    if inside is not None and not os.access(inside := Path(inside).expanduser(), os.W_OK):
        raise FarcastError(f"The scratch folder {inside} does not exist or cannot be written to. Give another.")
    try:
        folder = tempfile.TemporaryDirectory(prefix="farcast-", dir=inside, ignore_cleanup_errors=True)
    except OSError as error:
        raise MachineError(
            f"Cannot make a scratch folder: {error.strerror or error}. Give another --scratch."
        ) from error
    with folder as name:
        room = Path(name).resolve()
        check_shared(room, "Give --scratch a folder that every machine mounts, and run the workers as the same user.")
        yield room


def _rebuilt(table: pd.DataFrame, source: Panel, earlier: SeriesIndex) -> Panel:
    """A Panel that was made a long table, read again onto the earlier one's grid."""
    spec = earlier.spec
    roles = (source.style.time_name,), (VALUE,), tuple(source.ids), spec.known, spec.past, spec.static
    settled = Spec(*roles, gaps="missing", stacked=False, levels=spec.levels)
    spec = replace(spec, inputs=(*spec.inputs[:1], *source.spec.inputs[-1:]))
    return replace(build(table, settled, earlier), spec=spec, style=source.style, notes=source.notes)


def _noting(source: Any, spec: Spec) -> Spec:
    """The spec remembers its first file and its latest, so that no later output replaces either."""
    if not isinstance(source, str | os.PathLike) or source == "-":
        return spec
    return replace(spec, inputs=(*spec.inputs[:1], fingerprint(source)))


def build(source: Any, spec: Spec, earlier: SeriesIndex | None) -> Panel:
    spec = _noting(source, spec)
    parsed = Parsed.of(load(source, spec), spec, earlier, settled=earlier is not None)
    timeline = Timeline.of(parsed.times, parsed.spec, parsed.records.years, earlier.axis if earlier else None)
    return assemble(parsed, timeline, [*parsed.notes, *lookalikes(parsed.ids), *timeline.notes])
