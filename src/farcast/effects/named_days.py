"""The days that may have an effect of their own, each by name: "the 25th", "14 February", "Christmas Day"."""

from calendar import monthrange
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from farcast.data.time import holidays
from farcast.data.time.axis import DAY, first_days, months, weekday

AROUND_HOLIDAY = 7  # days on each side
WORKING_DAYS = (10, 5)  # that are counted from a month's start, and back from its end
EASTER = {
    -48: "Carnival Monday", -47: "Shrove Tuesday", -46: "Ash Wednesday", -7: "Palm Sunday", -3: "Maundy Thursday",
    -2: "Good Friday", -1: "Holy Saturday", 0: "Easter Sunday", 1: "Easter Monday", 39: "Ascension Day",
    49: "Whit Sunday", 50: "Whit Monday", 60: "Corpus Christi",
}  # fmt: skip
AROUND_EASTER = (-6, -5, -4, 2, 3, 4, 5, 38, 40, 48)
DAY_NAMES = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday".split()
MONTH_NAMES = "January February March April May June July August September October November December".split()
FORTNIGHT_FROM = 19_723  # 1 January 2024: the days that name the two weeks of a fortnight
ORDINALS = ("first", "second", "third", "fourth")


class Kind(NamedTuple):
    """What a kind of day must show. The more days of a kind there are to try, the more it takes to rule out chance."""

    doubtful: float  # the t statistic at which its effect begins to count
    certain: float  # and at which it counts in full
    sightings: int
    lone: bool = False  # whether it must also stand out from the days beside it, or those would belong to dates


HOLIDAY = Kind(1.5, 3.0, 1)
NEAR_HOLIDAY = Kind(3.0, 4.4, 2)
MONTHLY = Kind(3.2, 4.6, 3)
YEARLY = Kind(3.7, 5.2, 2)
MOVING = YEARLY._replace(lone=True)
Named = Iterator[tuple[str, Kind, np.ndarray]]  # each with the days on which it falls, counted from 1970


@dataclass(frozen=True, eq=False)
class NamedDays:
    """Over a stretch of days. The arrays run over the names, and hold each one's `Kind`."""

    names: tuple[str, ...]
    falls_on: csr_array  # names x days
    doubtful: np.ndarray
    certain: np.ndarray
    least_sightings: np.ndarray
    lone: np.ndarray

    def overlap(self, places: np.ndarray) -> np.ndarray:
        """For each two of some names: the share of the rarer one's days that both fall on."""
        shared = (self.falls_on[places] @ self.falls_on[places].T).toarray()
        days = np.maximum(shared.diagonal(), 1)
        return np.asarray(shared / np.minimum(days[:, None], days))

    def only(self, names: tuple[str, ...]) -> "NamedDays":
        """A holiday that this stretch does not have falls on no day."""
        if names == self.names:
            return self
        places = {name: place for place, name in enumerate(self.names)}
        at = np.array([places.get(name, -1) for name in names], int)
        falls_on = csr_array(self.falls_on[at].multiply(at[:, None] >= 0))
        return NamedDays(names, falls_on, self.doubtful[at], self.certain[at], self.least_sightings[at], self.lone[at])


def named_days(first: int, days: int, regions: str | None) -> NamedDays:
    """For the `days` days from `first` on, with the public holidays of any `regions`."""
    years = np.array([first, first + days - 1], "M8[D]").astype("M8[Y]").astype(int) + 1970
    start, whole = _whole_years(max(int(years[0]) // 4 * 4, 1), int(years[1]) | 3, regions)  # alike for all folds
    return replace(whole, falls_on=whole.falls_on[:, first - start : first - start + days])


@lru_cache(16)
def _whole_years(first: int, last: int, regions: str | None) -> tuple[int, NamedDays]:
    start, stop = first_days(12 * (np.array([first, last + 1]) - 1970))
    days, years = np.arange(start - 62, stop + 62), range(max(first - 1, 1), min(last + 2, 9999))
    public = holidays.by_name(years, regions) if regions else {}
    named: dict[str, tuple[Kind, np.ndarray]] = {}
    for name, kind, on in (*_holidays(public), *_monthly(days, public), *_yearly(days, years)):
        named.setdefault(name, (kind, on))
    kinds, columns = zip(*named.values(), strict=True)
    row, day = np.repeat(np.arange(len(named)), [len(on) for on in columns]), np.concatenate(columns) - start
    inside = (day >= 0) & (day < stop - start)
    falls_on = csr_array((inside[inside], (row[inside], day[inside])), (len(named), stop - start)).astype(np.float32)
    return int(start), NamedDays(tuple(named), falls_on, *np.array(kinds).T)


def ordinal(number: int) -> str:
    return f"{number}{'th' if number // 10 == 1 else {1: 'st', 2: 'nd', 3: 'rd'}.get(number % 10, 'th')}"


def _and_on_weekdays(name: str, kind: Kind, days: np.ndarray) -> Named:
    """A day off changes a weekday more than it does a weekend."""
    yield name, kind, days
    yield f"{name}, on a weekday", kind._replace(sightings=2), days[weekday(days * DAY) < 5]


def _holidays(public: dict[str, np.ndarray]) -> Named:
    for name, days in public.items():
        yield from _and_on_weekdays(name, HOLIDAY, days)
        first, last = days[~np.isin(days - 1, days)], days[~np.isin(days + 1, days)]
        for distance in () if name.endswith("(observed)") else range(1, AROUND_HOLIDAY + 1):
            yield holidays.days_from(name, -distance), NEAR_HOLIDAY, first - distance
            yield holidays.days_from(name, distance), NEAR_HOLIDAY, last + distance


def _monthly(days: np.ndarray, public: dict[str, np.ndarray]) -> Named:
    month = np.unique(months(days * DAY))
    first, last = first_days(month), first_days(month + 1) - 1
    closed = np.busdaycalendar(holidays=np.concatenate([days[:0], *public.values()]).view("M8[D]"))

    def working(start: np.ndarray, steps: int, roll: str) -> np.ndarray:
        return np.busday_offset(start.view("M8[D]"), steps, roll, busdaycal=closed).view(np.int64)  # type: ignore[call-overload]

    for span, length, kind in (("month", 1, MONTHLY), ("quarter", 3, MONTHLY), ("year", 12, MOVING)):
        opening, closing = first[month % length == 0], last[month % length == length - 1]
        if span != "year":  # whose first and last days are dates
            yield f"the last day of the {span}", kind, closing
        if span == "quarter":
            yield "the first day of the quarter", kind, opening
        yield f"the first working day of the {span}", kind, working(opening, 0, "forward")
        yield f"the last working day of the {span}", kind, working(closing, 0, "backward")
    for number in range(2, WORKING_DAYS[0] + 1):
        yield f"the {ordinal(number)} working day of the month", MONTHLY, working(first, number - 1, "forward")
    for number in range(2, WORKING_DAYS[1] + 1):
        yield f"the {ordinal(number)} last day of the month", MONTHLY, last + 1 - number
        yield f"the {ordinal(number)} last working day of the month", MONTHLY, working(last, 1 - number, "backward")
    for number in range(1, 32):
        on = (first + number - 1)[first + number - 1 <= last]
        yield f"the {ordinal(number)}", MONTHLY, on
        if number <= 28:
            yield f"the {ordinal(number)}, or the working day before", MONTHLY, working(on, 0, "backward")
            yield f"the {ordinal(number)}, or the working day after", MONTHLY, working(on, 0, "forward")
    for name, on in _weekdays_of_month(days):
        yield f"{name} of the month", MONTHLY, on
    for day in range(FORTNIGHT_FROM, FORTNIGHT_FROM + 14):
        name = f"every other {DAY_NAMES[(day + 3) % 7]}, as on {np.datetime64(day, 'D')}"
        yield name, MONTHLY, days[days % 14 == day % 14]


def _weekdays_of_month(days: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    month, which = months(days * DAY), weekday(days * DAY)
    week, is_last = (days - first_days(month)) // 7, days + 7 >= first_days(month + 1)
    for number, name in enumerate(DAY_NAMES):
        for place, word in enumerate(ORDINALS):
            yield f"the {word} {name}", days[(which == number) & (week == place)]
        yield f"the last {name}", days[(which == number) & is_last]


def _yearly(days: np.ndarray, years: range) -> Named:
    starts = [first_days(12 * (np.array(years) - 1970) + month) for month in range(13)]
    for month, name in enumerate(MONTH_NAMES):
        for number in range(monthrange(2000, month + 1)[1]):  # a leap year
            on = starts[month] + number
            yield from _and_on_weekdays(f"{number + 1} {name}", YEARLY, on[on < starts[month + 1]])
    for name, on in _weekdays_of_month(days):
        month_of = months(on * DAY) % 12
        yield from ((f"{name} of {word}", MOVING, on[month_of == at]) for at, word in enumerate(MONTH_NAMES))
        if name == "the fourth Thursday":
            thanksgiving = on[month_of == 10]
            yield "Black Friday", YEARLY, thanksgiving + 1
            yield from ((holidays.days_from("Black Friday", at), YEARLY, thanksgiving + 1 + at) for at in (-2, 1, 2, 3))
    sundays = np.array([(pd.Timestamp(year, 1, 1) + pd.offsets.Easter()).date() for year in years], "M8[D]").view(
        np.int64
    )
    for distance in (*EASTER, *AROUND_EASTER):
        yield EASTER.get(distance) or holidays.days_from("Easter Sunday", distance), NEAR_HOLIDAY, sundays + distance
