"""Public holidays, from the `holidays` package. `regions` is one code or several, as in "KR" or "US-CA,MX"."""

import re
import threading
import warnings
from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from farcast.data.time.axis import DAY, Stamps, TimeAxis, datetimes
from farcast.errors import FarcastError, some

_warnings_lock = threading.Lock()  # the filters that `catch_warnings` swaps belong to the whole process


class _Year(NamedTuple):
    names: dict[int, str]  # by day, counted from 1970
    covered: bool  # whether the package knows all of this year's holidays
    in_lieu: frozenset[int]  # the days that stand in for a holiday at the weekend


def _calendar(region: str, year: int | None = None) -> Any:
    import holidays

    country, _, part = (word.strip() for word in region.partition("-"))
    try:
        whole = holidays.country_holidays(country.upper())
        parts = {name.casefold(): name for name in (*whole.subdivisions, *whole.subdivisions_aliases)}
        subdivision = parts.get(part.casefold(), part.upper()) or None
        return holidays.country_holidays(country.upper(), subdivision, year, language="en_US")
    except NotImplementedError as error:
        raise FarcastError(f"No holidays are known for {region!r}. Give a code such as KR, DE or US-CA.") from error


@lru_cache(4096)
def _year(region: str, year: int) -> _Year:
    with _warnings_lock, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)  # how the package says that a lunar calendar has run out
        found = _calendar(region, year)
    days = np.array(list(found), "M8[D]").view(np.int64).tolist()
    # Without "(observed)" and the like, a holiday has one name whichever day it is kept on.
    names = [re.sub(r" \(.*?\)", "", name) for name in found.values()]
    complete = not any(issubclass(warning.category, UserWarning) for warning in caught)
    in_lieu = frozenset(day for day, name in zip(days, found.values(), strict=True) if "observed" in name)
    return _Year(dict(zip(days, names, strict=True)), bool(found) and complete, in_lieu)


def _years(axis: TimeAxis, ticks: np.ndarray) -> range:
    if not axis.dated:
        raise FarcastError("--holidays needs dates, and time is whole numbers here.")
    first, last = datetimes(axis.local(np.array([ticks.min(), ticks.max()]))).year
    return range(first, last + 1)


def _holidays(axis: TimeAxis, ticks: np.ndarray, regions: str) -> tuple[np.ndarray, np.ndarray]:
    """The day and the name of each region's holidays around these ticks, in order of day."""
    years = _years(axis, ticks)
    found = sorted(
        holiday
        for region in regions.split(",")
        for year in range(years[0] - 1, min(years[-1] + 2, 9999))
        for holiday in _year(region, year).names.items()
    )
    return np.array([day for day, _ in found], np.int64), np.array([name for _, name in found], str)


def by_name(years: range, regions: str) -> dict[str, np.ndarray]:
    """The days of each holiday in these years. A day off in place of one at the weekend has a name of its own."""
    found: dict[str, list[int]] = {}
    for region, year in product(regions.split(","), years):
        holidays = _year(region, year)
        for day, names in holidays.names.items():
            for name in names.split("; "):
                found.setdefault(f"{name} (observed)" if day in holidays.in_lieu else name, []).append(day)
    return {name: np.unique(days) for name, days in sorted(found.items())}


def days_from(name: str, distance: int) -> str:
    """The name of a day some days before or after another."""
    days = "the day" if abs(distance) == 1 else f"{abs(distance)} days"
    return f"{days} {'after' if distance > 0 else 'before'} {name}" if distance else name


def holidays_in(axis: TimeAxis, ticks: np.ndarray, regions: str) -> np.ndarray:
    """How many public holidays each tick's period holds, over all the regions."""
    return days_in(axis, ticks, _holidays(axis, ticks, regions)[0])


def days_in(axis: TimeAxis, ticks: np.ndarray, days: np.ndarray) -> np.ndarray:
    """How many of these sorted days each tick's period holds. A step within a day has its day."""
    if axis.duration <= DAY:
        periods, wanted = days, axis.local(ticks) // DAY
    else:
        periods, wanted = axis.period(Stamps(days * DAY + (axis.phase % DAY if axis.unit != "month" else 0))), ticks
    return (np.searchsorted(periods, wanted, "right") - np.searchsorted(periods, wanted, "left")).astype(float)


def holidays_worked(axis: TimeAxis, ticks: np.ndarray, regions: str) -> tuple[str, ...] | None:
    """For trading days that skip most holidays: the holidays that they do not skip. Otherwise None.

    `ticks` are those at which any series has a value.
    """
    if not axis.slots:
        return None
    days, names = _holidays(axis, ticks, regions)
    on_grid = np.isin(days, axis.local(np.arange(ticks.min(), ticks.max() + 1)) // DAY)
    names, worked = names[on_grid], np.isin(days[on_grid], axis.local(ticks) // DAY)
    if not len(worked) or worked.mean() > 0.5:
        return None
    return tuple(name for name in np.unique(names).tolist() if worked[names == name].mean() >= 0.5)


def closed_at(axis: TimeAxis, ticks: np.ndarray, regions: str, worked: tuple[str, ...]) -> np.ndarray:
    """Which ticks fall on a holiday that is not among those worked."""
    days, names = _holidays(axis, ticks, regions)
    return np.isin(axis.local(ticks) // DAY, days[~np.isin(names, worked)])


def uncovered_years(axis: TimeAxis, ticks: np.ndarray, regions: str) -> list[str]:
    """A note for each region whose holidays are not all known over these ticks."""
    notes = []
    for region in regions.split(","):
        if years := [year for year in _years(axis, ticks) if not _year(region, year).covered]:
            notes.append(f"the holidays of {region} are not known, or only some of them, for {some(years, limit=3)}")
    return notes


def nationwide_only(axis: TimeAxis, tick: int, regions: str) -> list[str]:
    """A note for each bare country code that leaves out holidays which most of the country's regions have."""
    notes, year = [], _years(axis, np.array([tick]))[0]
    for country in (region for region in regions.split(",") if "-" not in region):
        parts = [f"{country}-{part}" for part in _calendar(country).subdivisions[:8]]
        shared = _year(country, year).names.keys()
        if sum(bool(_year(part, year).names.keys() - shared) for part in parts) > len(parts) / 2:
            notes.append(
                f"{country} has only the nationwide holidays, which all its regions share; for the rest, give a "
                f"region such as {parts[0]}"
            )
    return notes
