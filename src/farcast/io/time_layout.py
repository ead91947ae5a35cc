"""Where a table keeps its time: down its side, across its header, or part in each."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from farcast.data.ids import distinct
from farcast.data.spec import Spec
from farcast.data.time.axis import DAY, MONTH, WEEK, Stamps
from farcast.errors import FarcastError, some
from farcast.io import cells, time_spelling
from farcast.io.cells import plain, share_of
from farcast.io.header import LEVELS, WIDTH, names_id, names_time
from farcast.io.outline import is_aside
from farcast.io.time_columns import LAST, chain, is_serial, rank, read_parts, unit_of, with_units

STANDARD = ("ds", "timestamp")
LEAST_DATES = 3  # fewer in a header are taken for the names of series
NEARLY_ALL = 0.9  # the share of a year's months, say, that labels must cover to be taken for months
# What bare numbers across the header are, by the unit down the side and the highest of them.
_UNIT = {("year", 12): "month", ("year", 52): "week", ("year", 53): "week", ("month", 31): "day", ("date", 31): "day"}
_WHOLE = re.compile(r"-?\d+([.,]0*)?|\d+[년年]")
_CLOCK = re.compile(r".*[:시時时].*|\d+\.\d+\.\d+")  # not 12.30, which may be a price
_PAST_MIDNIGHT = re.compile(r"[1-9]0?:|:0?[1-9]")
_SPELLED_OUT = re.compile(r"(?i)q\d|[^\W\d]{3}|[^\x00-\x7f]")  # Q1, Jan or 1월, but not M1 or T1


@dataclass
class Across:
    """The columns whose names are times, or parts of one."""

    labels: pd.DataFrame = field(default_factory=pd.DataFrame)  # a row for each column, a column for each unit
    measures: list[str] = field(default_factory=list)  # the rest of each name, such as "women" in "2024 / women"
    coarser: list[str] = field(default_factory=list)  # columns of longer periods, which are left out

    def parts(self, spec: Spec) -> tuple[dict[str, Stamps], str | None]:
        parts, order = read_parts({unit: self.labels[unit] for unit in self.labels}, spec)
        if "hour" in parts and len(hours := parts["hour"].local) > 1 and hours[-1] == 0 < hours[0] < hours[-2]:
            hours[-1] = DAY  # 01:00 to 23:00, then 00:00
        return parts, order


NONE_ACROSS = Across()


def locate(table: pd.DataFrame, spec: Spec, free: list[str], step: int | None) -> tuple[tuple[str, ...], Across]:
    """The time columns, and the times in the header. `step` is that of earlier data that was read by this spec."""
    settled = spec.stacked is not None
    across = NONE_ACROSS if spec.target or spec.stacked else _in_header(free)
    if len(across.labels):
        rest = [name for name in free if name not in across.labels.index and name not in across.coarser]
        header_units = _units(across.labels, {}, step)
        if "date" in header_units and "date" not in across.labels:
            header_units = []  # bare numbers are the whole time only if no column holds any of it
        elif "date" in across.labels and time_spelling.period(across.labels["date"].iloc[0]) != "day":
            rest = [name for name in rest[:WIDTH] if unit_of(table[name]) != "hour"]  # a month has no 08:00
        time = spec.time or (() if settled else _down(table, rest, header_units))
        down = with_units([table[name] for name in time])
        across.labels.columns = header_units = _units(across.labels, down, step)
        units = [*down, *header_units]
        used = set(chain(units))  # only a quarter may be spare, as in year over quarter over month
        fits = len(set(units)) == len(units) and used & set(header_units) and set(units) <= {*used, "quarter"}
        if fits and (settled or _is_time(table, across, down, spec)):
            return time, across
    if time := spec.time or _down(table, free, []):
        return time, NONE_ACROSS
    names = some(map(repr, table), limit=12)
    raise FarcastError(f"No column holds dates. Name the time column with --time; there are {names}.")


def _in_header(names: list[str]) -> Across:
    """The columns whose names hold time. If there are several kinds, such as years and months, those of the finest."""
    kinds: dict[tuple[str, ...], dict[str, tuple[dict[str, str], str]]] = defaultdict(dict)
    for name in names:
        levels = [name] if name.count(LEVELS) != 1 and time_spelling.is_date(name) else name.split(LEVELS)
        parts, rest = {}, []
        for label in levels:
            unit = time_spelling.part(label)[0]
            if len(levels) > 1 and time_spelling.period(label) == "year":
                unit = "year"
            elif time_spelling.is_date(label) and not (unit == "hour" and (":" in label or ("hour",) in kinds)):
                unit = "date"  # but not a workbook's 24:00, which is spelled as a date
            if unit and unit not in parts:
                parts[unit] = label
            else:
                rest.append(label)
        if parts:
            kind = tuple(time_spelling.period(label) if unit == "date" else unit for unit, label in parts.items())
            kinds[kind][name] = parts, LEVELS.join(rest)
    if not kinds:
        return NONE_ACROSS
    least = min(LEAST_DATES, max(map(len, kinds.values())))
    finest = max((kind for kind in kinds if len(kinds[kind]) >= least), key=_fineness)
    if "year" in finest and (yearless := list(kinds.get(tuple(unit for unit in finest if unit != "year"), ()))):
        raise FarcastError(f"Column {yearless[0]!r} has no year above it. Put each year over its first column.")
    labels = pd.DataFrame([parts for parts, _ in kinds[finest].values()], list(kinds[finest]), dtype=object)
    coarser = [name for kind in kinds if _fineness(kind) < _fineness(finest) for name in kinds[kind]]
    return Across(labels, [measure for _, measure in kinds[finest].values()], coarser)


def _fineness(units: tuple[str, ...]) -> tuple[int, int]:
    number = "year" if units == ("number",) else "month"  # what a bare number most likely is
    return max(rank(number if unit == "number" else unit) for unit in units), len(units)


def _units(labels: pd.DataFrame, down: dict[str, pd.Series], step: int | None) -> list[str]:
    """The unit of each level of the header. That of bare numbers follows from the other parts of the time."""
    if "number" not in labels:
        return list(labels)
    numbers = [time_spelling.part(label)[1] for label in labels["number"]]
    above = chain([*down, *labels])[-1:]
    if not above:
        unit = "year" if set(numbers) <= set(time_spelling.YEARS) else "date"
    elif above == ("year",) and step:
        unit = "week" if step <= WEEK else "month" if step < 2 * MONTH else "quarter"
    elif above == ("month",) and step:
        unit = "day"
    elif above == ("year",) and "year" in labels:
        padded = any(label.startswith("0") for label in labels["number"])
        unit = "week" if max(numbers) > 12 else "month" if max(numbers) > 4 or padded else "quarter"
    else:
        unit = _UNIT.get((above[0], max(numbers)), "hour" if above[0] in ("date", "day") else "")
    return [unit if level == "number" else level for level in labels]


def _fills(unit: str, labels: Iterable[str]) -> bool:
    """Whether every label is a valid month, say, and together they make up nearly all of a year."""
    parts = set(map(time_spelling.part, labels))
    valid = all(kind in (unit, "number") and 1 <= number <= LAST[unit] for kind, number in parts)
    return valid and len(parts) >= NEARLY_ALL * LAST[unit]


def _is_time(table: pd.DataFrame, across: Across, down: dict[str, pd.Series], spec: Spec) -> bool:
    """Whether the header holds times, and not series that happen to be called "H1" or "May"."""
    if down and "year" in across.labels:
        return len(across.labels) > 1 or not any(across.measures)
    if not down or "date" in across.labels:
        return len(across.labels) >= LEAST_DATES
    if "year" in down and unit_of(down["year"]) != "year":
        return False
    unit = max(across.labels, key=rank)
    if "date" in down:
        dates = pd.DatetimeIndex(read_parts({"date": down["date"]}, spec)[0]["date"].local.view("M8[us]")).dropna()
        monthly = bool((dates.day == 1).all())
        if unit == "day":  # the short months leave blanks under day 31
            monthly = monthly and any(map(cells.is_missing, distinct(table[across.labels.index[-1]])[1]))
        if not dates.is_normalized or (dates.nunique() > 1 and monthly != (unit == "day")):
            return False
    if unit == "hour":
        hours = np.unique(across.parts(spec)[0][unit].local)
        if hours[0] == time_spelling.BAD or len(hours) < 4:
            return False
        whole_day = len(hours) >= 24 and bool((np.diff(hours) == DAY / len(hours)).all())
        return whole_day or all(":" in name for name in across.labels.index)
    if "T1" in across.labels.index and "year" in down and plain(str(down["year"].name)) == "year":
        return False  # T is for "trimestre", but not in an English table
    return unit in LAST and _fills(unit, across.labels[unit])


def _down(table: pd.DataFrame, names: list[str], across: list[str]) -> tuple[str, ...]:
    """The columns that hold the time, or that complete the units `across` the header."""
    parts = _part_columns(table, names, bool(across))
    if across == ["year"] and {"year", "month"} <= parts.keys():
        across = []  # the header has series that are named like years
    units = chain([*parts, *across])
    in_parts = tuple(parts[unit] for unit in units if unit not in across)
    if len(across) > 1 or across == ["date"]:
        return in_parts
    counters = [name for name in names if names_time(name) and share_of(table[name], _WHOLE.fullmatch) > 0.5]
    dates = [name for name in counters if plain(name) in STANDARD]
    dates = dates or [name for name in names[:WIDTH] if _holds_dates(table[name])]
    dates = [name for name in dates if name != parts.get("hour")] or dates
    steps = [name for name in counters if name not in in_parts and not time_spelling.unit_named(name)]  # such as "t"
    if not dates and in_parts and (across or not steps) and (len(units) > 1 or len(counters) > 1):
        return in_parts
    if not (dates or counters):
        return ()
    name = _finest(table, dates or counters)
    only_days = share_of(table[name], lambda text: time_spelling.is_date(text) and not _PAST_MIDNIGHT.search(text))
    if only_days == 1 and parts.get("hour", name) != name and table[name].duplicated().any():
        return name, *(parts[unit] for unit in ("hour", "minute") if unit in parts)
    return (name,)


def _part_columns(table: pd.DataFrame, names: list[str], time_across: bool) -> dict[str, str]:
    """For each part of a time, the first column that holds it."""
    leading = names[: 2 if time_across else 1]
    parts = {unit: name for name in reversed(names[:WIDTH]) if (unit := _part_in(table[name], name in leading))}
    if {"month", "week"} <= parts.keys() and table[parts["week"]].nunique() <= 6 < table[parts["month"]].nunique():
        del parts["week"]  # the week of the month
    if "year" in parts and not time_across and len(table) > 2 and table[parts["year"]].is_unique:
        return {unit: name for unit, name in parts.items() if unit not in ("week", "quarter")}  # one row a year
    return parts


def _part_in(column: pd.Series, leading: bool) -> str:
    """The part of a time that a column holds. Empty if it may as well hold something else, such as ids."""
    name, unit = str(column.name), unit_of(column)
    if unit in ("", "date"):
        return ""
    if unit == "hour" and time_spelling.unit_named(name) != "hour":
        duration = column.dtype.kind == "m" and not names_time(name)
        holds = share_of(column, _CLOCK.fullmatch) > 0.5 and not duration
    elif time_spelling.unit_named(name) or names_time(name):  # a few bad labels are slips, and are reported later
        holds = share_of(column, lambda text: text.isdecimal() and int(text) > LAST.get(unit, np.inf)) < 0.2
    elif unit == "year":
        holds = name.startswith("Unnamed: ") or (leading and share_of(column, time_spelling.period) > 0.8)
    elif unit not in LAST or names_id(name) or plain(name) in ("name", "quartile"):
        holds = False
    else:
        labels = [text for text in distinct(column)[1] if text and not (is_aside(text) or names_time(text))]
        holds = _fills(unit, labels) and (name.startswith("Unnamed: ") or share_of(column, _SPELLED_OUT.search) > 0.5)
    return unit if holds else ""


def _holds_dates(column: pd.Series) -> bool:
    if names_time(str(column.name)) and is_serial(column):
        return True
    if column.dtype.kind in "iufbmM" or isinstance(column.dtype, pd.PeriodDtype):
        return column.dtype.kind not in "iufbm"
    dates = share_of(column, lambda text: not text.isdecimal() and time_spelling.is_date(text))
    return dates > 0.1 and share_of(column, time_spelling.period) >= 0.5


def _finest(table: pd.DataFrame, found: list[str]) -> str:
    """Of several columns, one is the time if the others, such as its date or its month, follow from it."""
    if len(standard := [name for name in found if plain(name) in STANDARD]) == 1 or len(found) == 1:
        return (standard or found)[0]
    sizes = table[found].nunique()
    if len(table[found].drop_duplicates()) != sizes.max() or (sizes == sizes.max()).sum() > 1:
        names = some(map(repr, found), limit=12)
        raise FarcastError(f"Several columns could be the time: {names}. Choose with --time.")
    return str(sizes.idxmax())
