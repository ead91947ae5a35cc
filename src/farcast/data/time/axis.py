"""The regular grid that all series of a panel share. A position on it is a whole number, a *tick*."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from farcast.persistence.components import saved_as

# Instants are microseconds since 1970, which reach far enough both ways for any series.
SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY
MONTH = 2_629_746 * SECOND  # on average
WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")


@dataclass(frozen=True)
class Stamps:
    """Parsed times: whole numbers, or instants on the local clock and, if they have a zone, in UTC."""

    local: np.ndarray
    utc: np.ndarray | None = None
    zone: str | None = None
    dated: bool = True

    def __getitem__(self, rows: np.ndarray) -> "Stamps":
        return Stamps(self.local[rows], None if self.utc is None else self.utc[rows], self.zone, self.dated)

    @property
    def instants(self) -> np.ndarray:
        return self.local if self.utc is None else self.utc

    @staticmethod
    def of(index: pd.DatetimeIndex) -> "Stamps":
        index = index.as_unit("us")
        if index.tz is None:
            return Stamps(index.asi8)
        return Stamps(index.tz_localize(None).asi8, index.asi8, _zone_name(index))


def _zone_name(index: pd.DatetimeIndex) -> str:
    import pyarrow as pa

    return str(pa.lib.tzinfo_to_string(index.tz))


def datetimes(micros: np.ndarray) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(np.asarray(micros, np.int64).view("M8[us]"))


def months(micros: np.ndarray) -> np.ndarray:
    """Months since January 1970."""
    return np.asarray(micros, np.int64).view("M8[us]").astype("M8[M]").view(np.int64)


def first_days(month: np.ndarray) -> np.ndarray:
    """The day, counted from 1970, on which each month begins."""
    return np.asarray(month, np.int64).view("M8[M]").astype("M8[D]").view(np.int64)


def weekday(micros: np.ndarray) -> np.ndarray:
    return (micros // DAY + 3) % 7


@saved_as("time_axis", "unit step phase zone slots day weekdays_only time_of_day closing")
@dataclass(frozen=True)
class TimeAxis:
    """Ticks count from a fixed epoch, so two tables on the same grid agree on them.

    `unit` is what `step` and `phase` count: "number" and "year" (whole numbers as given), "elapsed"
    (microseconds in UTC, so that a clock change is no gap), "clock" (microseconds on the local clock) or "month".
    """

    unit: str
    step: int
    phase: int = 0
    zone: str | None = None
    slots: tuple[int, ...] = ()  # the steps of each week that exist, such as trading days; all if empty
    day: int = 1  # for months: the day of the month, where 31 is the last
    weekdays_only: bool = False  # for months: that day moves off a weekend
    time_of_day: int = 0  # for months
    closing: bool = False  # a stamp names the last day of its period, not the first

    @property
    def dated(self) -> bool:
        return self.unit not in ("number", "year")

    @property
    def duration(self) -> int:
        """The usual length of a step, in microseconds."""
        return self.step * {"month": MONTH, "year": 12 * MONTH}.get(self.unit, 1)

    @property
    def within_day(self) -> bool:
        return self.dated and self.duration < DAY

    def position(self, stamps: Stamps) -> np.ndarray:
        """The times on the clock that this axis runs on."""
        return stamps.instants if self.unit == "elapsed" else stamps.local

    def positions(self, ticks: np.ndarray) -> np.ndarray:
        ticks = np.asarray(ticks, np.int64)
        if self.slots:
            week, slot = np.divmod(ticks, len(self.slots))
            ticks = week * (WEEK // self.step) + np.asarray(self.slots)[slot]
        steps = ticks * self.step + self.phase
        if self.unit != "month":
            return steps
        days = np.minimum(first_days(steps) + self.day, first_days(steps + 1)) - 1
        if self.weekdays_only:
            days = np.busday_offset(days.view("M8[D]"), 0, "backward" if self.day > 15 else "forward").view(np.int64)
        return days * DAY + self.time_of_day

    def nearest(self, stamps: Stamps) -> np.ndarray:
        return self._ticks(stamps, self.step // 2)

    def period(self, stamps: Stamps) -> np.ndarray:
        """The tick of the period that holds each time."""
        return self._ticks(stamps, (self.step - (1 if self.unit == "month" else DAY)) * self.closing)

    def at_or_before(self, stamps: Stamps) -> np.ndarray:
        ticks = self.nearest(stamps)
        return ticks - (self.positions(ticks) > self.position(stamps))

    def _ticks(self, stamps: Stamps, lead: int) -> np.ndarray:
        position = months(stamps.local) if self.unit == "month" else self.position(stamps)
        steps = (position - self.phase + lead) // self.step
        if not self.slots:
            return steps
        week, slot = np.divmod(steps, WEEK // self.step)
        return week * len(self.slots) + np.searchsorted(self.slots, slot, side="right") - 1

    def index(self, ticks: np.ndarray) -> pd.Index:
        """The ticks as the caller spells them: whole numbers, or times in the caller's zone."""
        if not self.dated:
            return pd.Index(self.positions(ticks))
        times = datetimes(self.positions(ticks))
        if self.zone is None:
            return times
        if self.unit == "elapsed":
            return times.tz_localize("UTC").tz_convert(self.zone)
        return times.tz_localize(self.zone, ambiguous=np.ones(len(times), bool), nonexistent="shift_forward")

    def local(self, ticks: np.ndarray) -> np.ndarray:
        """The ticks on the local clock."""
        if self.unit == "elapsed" and self.zone is not None:
            return Stamps.of(self.index(ticks)).local
        return self.positions(ticks)

    def label(self, tick: int) -> str:
        stamp = self.index(np.array([tick]))[0]
        if not self.dated:
            return str(stamp)
        return str(stamp.date()) if self.at_midnight else stamp.isoformat(" ")

    @property
    def at_midnight(self) -> bool:
        return self.time_of_day == 0 if self.unit == "month" else self.step % DAY == 0 == self.phase % DAY

    @property
    def seasons(self) -> tuple[int, ...]:
        """The calendar's cycles in steps, shortest first."""
        if self.unit == "month":
            return (12 // self.step,) if 12 % self.step == 0 and self.step < 12 else ()
        if not self.dated:
            return ()
        week = len(self.slots) or WEEK / self.step
        if self.step >= DAY:
            cycles = [week if week == int(week) else 0, week * 365.2425 / 7]
        else:
            cycles = [HOUR / self.step if self.step < MINUTE else 0, week / len(self.open_days), week]
        return tuple(sorted({round(cycle) for cycle in cycles if 2 <= cycle <= 100_000}))

    @property
    def year(self) -> float | None:
        """The steps in a year."""
        week = len(self.slots) or WEEK / self.duration
        return week * 12 * MONTH / WEEK if self.dated else None

    @property
    def open_days(self) -> list[int]:
        return sorted(set(weekday(self.positions(np.arange(len(self.slots)))).tolist())) or list(range(7))

    def __str__(self) -> str:
        if self.unit == "number":
            return "whole-number time" + (f" in steps of {self.step}" if self.step > 1 else "")
        text = _NAMES.get(self.duration) or f"every {spell(self.duration)}"
        if self.unit == "month" and (self.day > 1 or self.weekdays_only):
            edge = {1: "first", 31: "last"}.get(self.day)
            text += f" ({edge} {'weekday' if self.weekdays_only else 'day'})" if edge else f" (day {self.day})"
        elif self.unit == "clock" and self.step % WEEK == 0:
            text += f" ({WEEKDAYS[weekday(np.array(self.phase))]})"
        elif self.slots:
            days = ", ".join(WEEKDAYS[day] for day in self.open_days)
            text += " on " + ("trading days (Mon-Fri)" if self.open_days == [0, 1, 2, 3, 4] else days)
            if self.step < DAY:
                text += f", {len(self.slots)} steps a week"
        return text + (f", {self.zone}" if self.zone else "")


_NAMES = {HOUR: "hourly", DAY: "daily", WEEK: "weekly", MONTH: "monthly", 3 * MONTH: "quarterly", 12 * MONTH: "yearly"}
_UNITS = {"year": 12 * MONTH, "month": MONTH, "week": WEEK, "day": DAY, "hour": HOUR, "minute": MINUTE}


def spell(duration: int) -> str:
    """A length of time in the largest unit that divides it."""
    name, size = next(((name, size) for name, size in _UNITS.items() if duration % size == 0), ("second", SECOND))
    return f"{duration / size:g} {name}" + ("" if duration == size else "s")
