"""Labels as times. A time may be put together from parts: a year and a week, say, or a date and an hour."""

import re
from collections import Counter
from collections.abc import Collection
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa

from farcast.data.ids import distinct, spelled
from farcast.data.spec import Spec
from farcast.data.time.axis import DAY, HOUR, MINUTE, WEEK, Stamps, TimeAxis, datetimes, first_days, months
from farcast.errors import FarcastError
from farcast.io import cells, time_spelling
from farcast.io.time_spelling import BAD, UNITS, YEARS

# The ways in which parts make up a time. Each may stop early.
_CHAINS = (
    ("date", "hour", "minute"),
    ("date", "day"),
    ("year", "month", "day", "hour", "minute"),
    ("year", "week"),
    ("year", "quarter"),
)
_NEXT = {"date": "hour", "year": "month", "quarter": "month", "month": "day", "day": "hour", "hour": "minute"}
LAST = {"quarter": 4, "month": 12, "week": 53, "day": 31}  # the highest number that each part may have
SUNDAY_WEEKS = "W-SUN"  # the frequency under which week numbers are epidemiological (MMWR) and not ISO's


def rank(unit: str) -> int:
    """The finer the unit, the higher."""
    return [*UNITS].index("day" if unit == "date" else unit)


def chain(units: Collection[str]) -> tuple[str, ...]:
    """Those of these units that make up the finest time."""
    starts = [way[:size] for way in _CHAINS for size in range(1, len(way) + 1) if set(way[:size]) <= set(units)]
    return max(starts, key=lambda way: (rank(way[-1]), len(way)), default=())


def unit_of(column: pd.Series) -> str:
    """The part of a time that a column holds, by its labels or else its name: "date", one of UNITS, or empty."""
    some = cells.sample(column, 20 if column.dtype.kind in "fM" else 200)  # typed cells are much alike
    texts = [text for text in map(spelled, (some if some.notna().any() else cells.sample(column)).tolist()) if text]
    parts = [time_spelling.part(text) for text in texts]
    if not parts:
        return ""
    if all(text.count(".") == 2 and time_spelling.is_date(text) for text in texts):  # 01.02.24 is no time of day
        return "date"
    unit = Counter(unit for unit, _ in parts).most_common(1)[0][0]
    if unit != "number":
        return unit or ("date" if cells.share_of(column, time_spelling.is_date) > 0.5 else "")
    typical = int(np.median([number for _, number in parts if number != BAD]))
    if typical >= YEARS.start:
        return "year" if typical in YEARS else "date"
    return time_spelling.unit_named(str(column.name))


def with_units(columns: list[pd.Series]) -> dict[str, pd.Series]:
    """Each column under its unit. One that does not say holds the part that follows the one before."""
    found: dict[str, pd.Series] = {}
    for column in columns:
        first = "year" if column.dtype.kind in "iu" else "date"
        unit = unit_of(column) or (_NEXT.get([*found][-1], "") if found else first)
        if not unit or unit in found:
            raise FarcastError(f"Column {column.name!r} adds no part to the time. Leave it out of --time.")
        found[unit] = column
    return found


def read_times(columns: list[pd.Series], spec: Spec) -> tuple[Stamps, str | None]:
    """The time of each row (BAD where there is none), and the date order if one was needed."""
    parts, order = read_parts({"date": columns[0]} if len(columns) == 1 else with_units(columns), spec)
    return joined(parts, spec), order


def read_parts(columns: dict[str, pd.Series], spec: Spec) -> tuple[dict[str, Stamps], str | None]:
    parts, order = {}, spec.date_order
    for unit, column in columns.items():
        if unit == "date":
            parts[unit], order = _one_column(column, spec)
            continue
        codes, texts = distinct(column)
        numbers = np.array([_part_number(text, unit) for text in texts], np.int64)
        if unit == "hour" and all(text.startswith("1900-01-01") for text in texts if text):
            numbers[numbers == DAY] = 0  # as pandas parses a bare time
        parts[unit] = Stamps(numbers[codes], dated=False)
    return parts, order


def _part_number(label: str, unit: str) -> int:
    """The label as this part of a time, or BAD. Hours and minutes are in microseconds."""
    kind, number = time_spelling.part(label)
    if kind not in (unit, "number"):
        return BAD
    if kind != "hour":
        number *= {"hour": HOUR, "minute": MINUTE}.get(unit, 1)
    return number if number <= (LAST | {"hour": DAY, "minute": HOUR}).get(unit, YEARS.stop) else BAD


def lacking(parts: dict[str, Stamps]) -> np.ndarray:
    """Where any of the parts is BAD."""
    return np.asarray(np.any(np.broadcast_arrays(*(part.local == BAD for part in parts.values())), axis=0))


def joined(parts: dict[str, Stamps], spec: Spec) -> Stamps:
    """Parts, whose shapes broadcast, as times. BAD where one is BAD, or where the calendar has no such day or week."""
    units = chain(parts)
    undated = len(units) > 1 and "date" in units and not parts["date"].dated
    if not units or undated or parts.keys() - {*units, "quarter"}:
        raise FarcastError(f"A time cannot be made of {' and '.join(parts)}. Name all its columns with --time.")
    stamps = parts[units[0]]
    if len(units) > 1:
        bad = lacking({unit: parts[unit] for unit in units})
        number = {unit: np.where(parts[unit].local == BAD, 1, parts[unit].local) for unit in units}
        local, exists = _start(number, spec.freq == SUNDAY_WEEKS and not spec.aggregate)
        local = local + number.get("hour", 0) + number.get("minute", 0)
        utc = None if stamps.utc is None else np.where(bad | ~exists, BAD, local + (stamps.utc - stamps.local))
        stamps = Stamps(np.where(bad | ~exists, BAD, local), utc, stamps.zone)
    stamps = Stamps(stamps.local.ravel(), None if stamps.utc is None else stamps.utc.ravel(), stamps.zone, stamps.dated)
    return in_zone(stamps, spec.timezone) if spec.timezone and stamps.dated else stamps


def _start(number: dict[str, np.ndarray], sundays: bool) -> tuple[np.ndarray, np.ndarray]:
    """When each day, week, month or quarter begins, and whether the calendar has it."""
    days = number.get("day", np.int64(1)) - 1
    if "date" in number:
        start = number["date"] + days * DAY
        return start, np.asarray(months(start) == months(number["date"]))
    january = (number["year"] - 1970) * 12
    if "week" in number:  # week 1 holds 4 January
        fourths = (first_days(month) + 3 for month in (january, january + 12))
        first, end = ((day - (day + 3 + sundays) % 7) * DAY for day in fourths)
        start = first + (number["week"] - 1) * WEEK
        return start, (first <= start) & (start < end)
    month = number["month"] if "month" in number else 3 * number["quarter"] - 2
    _refuse_fiscal_years(number["year"], month)
    day = first_days(january + month - 1) + days
    return day * DAY, (month > 0) & (days >= 0) & (day < first_days(january + month))


def _refuse_fiscal_years(year: np.ndarray, month: np.ndarray) -> None:
    """Refuse months that run on from December to January under one year, which may be the year of either."""
    year = year.ravel() if year.shape == month.shape else np.zeros(month.size)
    month = month.ravel()
    steps = np.diff(month)
    in_order = np.sum(steps % 12 == 1) > 0.8 * np.count_nonzero(steps)
    one_run = np.ptp(year) > 0 or np.count_nonzero(steps) < 12
    new_year = steps == -11
    if in_order and one_run and month[0] > 1 and new_year.any() and not np.diff(year)[new_year].any():
        raise FarcastError(
            "The months run on from December to January within one year, as in a fiscal year, so the calendar year "
            "of each is unknown. Give each month its calendar year, as in 2024-01."
        )


def _whole(column: pd.Series) -> np.ndarray:
    codes, texts = distinct(column)
    bare = (text if text.isdecimal() else time_spelling.tidy(text) for text in texts)
    found = [re.fullmatch(r"(-?\d{1,19})([.,]0*|[년年])?", text) for text in bare]
    return np.array([int(n[1]) if n and abs(int(n[1])) < 2**63 else BAD for n in found], np.int64)[codes]


def is_serial(column: pd.Series) -> bool:
    """Whether these are a spreadsheet's days since 1899 with fractions of a day. Whole numbers stay whole numbers."""
    texts = [text for text in distinct(column[:100])[1] if text]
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
        if stamps := time_spelling.parse_iso(pa.array(column)):
            return stamps, spec.date_order
        with suppress(pa.ArrowInvalid):
            numbers = pa.array(column).cast(pa.int64()).fill_null(BAD).to_numpy()
    if numbers is None and is_serial(column):
        days = pd.to_numeric(pd.Series(column.tolist()), errors="coerce")
        instants = pd.DatetimeIndex(pd.to_datetime(days, unit="D", origin="1899-12-30")).round("s")
        return Stamps.of(instants), spec.date_order
    if numbers is None and np.mean(_whole(cells.sample(column)) != BAD) > 0.5:
        numbers = _whole(column)
        if sum(map(time_spelling.is_date, distinct(column[numbers == BAD])[1])) > 1:  # years, then their quarters
            numbers = None
    if numbers is None:
        codes, texts = distinct(column)
        stamps, order = time_spelling.parse(_finest_only(texts), spec.date_order)
        return stamps[codes], order
    good = numbers != BAD
    if spec.unix:
        return Stamps.of(pd.DatetimeIndex(numbers.view(f"M8[{spec.unix}]"), tz="UTC")), spec.date_order
    if dates := time_spelling.compact_dates(numbers[good]):
        local = np.full(len(numbers), BAD)
        local[good] = time_spelling.parse(dates, None)[0].local[pd.factorize(numbers[good])[0]]
        return Stamps(local), spec.date_order
    return Stamps(numbers, dated=False), spec.date_order


def _finest_only(texts: list[str]) -> list[str]:
    """Where a column stacks several frequencies, such as years, quarters and months, the coarser labels are blanked."""
    if any(":" in text and time_spelling.is_date(text) for text in texts[:: len(texts) // 9 + 1]):
        return texts
    units = [time_spelling.period(text) for text in texts]
    kinds = Counter(filter(None, units))
    # A month or two that a spreadsheet made into full dates are no frequency.
    if kinds["day"] < 3:
        del kinds["day"]
    finest = max(kinds, key=rank, default="year")
    return ["" if unit and rank(unit) < rank(finest) else text for text, unit in zip(texts, units, strict=True)]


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
