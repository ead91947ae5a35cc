"""One or several columns of a table as times."""

import re
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from farcast.data import cells
from farcast.data.spec import Spec
from farcast.data.time import spelling
from farcast.data.time.axis import DAY, HOUR, MINUTE, Stamps, TimeAxis, datetimes
from farcast.data.time.spelling import BAD
from farcast.errors import FarcastError


def read_times(columns: list[pd.Series], spec: Spec) -> tuple[Stamps, str | None]:
    """The time of each row (BAD where there is none), and the date order if one was needed.

    Several columns are a date and a time of day, or a year, month, day, hour and minute as far as they go.
    """
    stamps, order = _one_column(columns[0], spec)
    rest = columns[1:]
    if rest and not stamps.dated:
        parts = [stamps.local, *(_whole(column) for column in rest[:2])]
        if cells.plain(str(rest[0].name)) in ("quarter", "qtr"):
            parts[1] = 3 * parts[1] - 2
        table = pd.DataFrame(dict(zip(("year", "month", "day"), [*parts, 1][:3], strict=True)))
        stamps, rest = Stamps.of(pd.DatetimeIndex(pd.to_datetime(table.clip(0, 9999), errors="coerce"))), rest[2:]
    for column, unit in zip(rest, (HOUR, MINUTE), strict=False):
        codes, texts = cells.distinct(column)
        time = np.array([_time_of_day(text, unit) for text in texts], np.int64)[codes]
        bad = (time == BAD) | (stamps.local == BAD)
        shifted = [None if part is None else np.where(bad, BAD, part + time) for part in (stamps.local, stamps.utc)]
        stamps = replace(stamps, local=np.asarray(shifted[0]), utc=shifted[1])
    return (in_zone(stamps, spec.timezone) if spec.timezone and stamps.dated else stamps), order


def _time_of_day(text: str, unit: int) -> int:
    text = re.sub(r"^(1899|1900|1970)-\d\d-\d\d ", "", spelling.tidy(text))  # as spreadsheets store a bare time
    time = int(text) * unit if text.isdecimal() else spelling.clock(text)
    return BAD if time is None or time > DAY else time


def _whole(column: pd.Series) -> np.ndarray:
    codes, texts = cells.distinct(column)
    number = [int(found[1]) if (found := re.fullmatch(r"(-?\d{1,19})([.,]0*)?", text)) else BAD for text in texts]
    return np.array([n if abs(n) < 2**63 else BAD for n in number], np.int64)[codes]


def is_serial(column: pd.Series) -> bool:
    """Whether these are a spreadsheet's days since 1899 with fractions of a day. Whole numbers stay whole numbers."""
    texts = [text for text in cells.distinct(column[:100])[1] if text]
    found = [re.fullmatch(r"[2-6]\d{4}(?:\.(\d+))?", text) for text in texts]
    return bool(texts) and all(found) and any(int(match[1] or 0) for match in found if match)


def _one_column(column: pd.Series, spec: Spec) -> tuple[Stamps, str | None]:
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if column.dtype.kind == "M":
        return Stamps.of(pd.DatetimeIndex(column)), spec.date_order
    numbers = None
    if column.dtype.kind in "iu" and not column.hasnans:
        numbers = column.to_numpy(np.int64)
    elif cells.is_text(column):
        if stamps := spelling.parse_iso(pa.array(column)):
            return stamps, spec.date_order
        with suppress(pa.ArrowInvalid):
            numbers = pa.array(column).cast(pa.int64()).fill_null(BAD).to_numpy()
    if numbers is None and is_serial(column):
        days = pd.to_numeric(pd.Series(column.tolist()), errors="coerce")
        instants = pd.DatetimeIndex(pd.to_datetime(days, unit="D", origin="1899-12-30")).round("s")
        return Stamps.of(instants), spec.date_order
    if numbers is None and np.mean(_whole(cells.sample(column)) != BAD) > 0.5:
        numbers = _whole(column)
    if numbers is None:
        codes, texts = cells.distinct(column)
        stamps, order = spelling.parse(texts, spec.date_order)
        return stamps[codes], order
    good = numbers != BAD
    if spec.unix:
        return Stamps.of(pd.DatetimeIndex(numbers.view(f"M8[{spec.unix}]"), tz="UTC")), spec.date_order
    if dates := spelling.compact_dates(numbers[good]):
        local = np.full(len(numbers), BAD)
        local[good] = spelling.parse(dates, None)[0].local[pd.factorize(numbers[good])[0]]
        return Stamps(local), spec.date_order
    return Stamps(numbers, dated=False), spec.date_order


def in_zone(stamps: Stamps, zone: str) -> Stamps:
    """The same instants in another zone. Times with no zone are taken to be on its clock."""
    try:
        if stamps.utc is not None:
            return Stamps.of(datetimes(stamps.utc).tz_localize("UTC").tz_convert(zone))
        summer = np.ones(len(stamps.local), bool)
        return Stamps.of(datetimes(stamps.local).tz_localize(zone, ambiguous=summer, nonexistent="shift_forward"))
    except (KeyError, ValueError) as error:
        raise FarcastError(f"{zone!r} is not a time zone. Give a name such as Europe/Berlin.") from error


def conform(stamps: Stamps, axis: TimeAxis, what: str) -> Stamps:
    """Times from a second source, made comparable with an axis."""
    if stamps.dated != axis.dated:
        kinds = ("whole numbers", "dates")
        raise FarcastError(f"Time is {kinds[axis.dated]} in the history, but {kinds[stamps.dated]} in {what}.")
    if (stamps.zone is None) != (axis.zone is None):
        have = f"the history is in {axis.zone} and {what} has none" if axis.zone else f"only {what} has one"
        raise FarcastError(f"Times with and without a time zone cannot be mixed: {have}. Give both the same form.")
    same_clock = axis.zone is None or stamps.zone == axis.zone
    if same_clock or (axis.unit != "elapsed" and str(axis.zone)[0] in "+-" and str(stamps.zone)[0] in "+-"):
        return stamps  # bare offsets change with daylight saving, and the local clock is what counts
    return in_zone(stamps, str(axis.zone))
