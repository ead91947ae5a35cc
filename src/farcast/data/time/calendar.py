"""What the calendar says about each tick: its place in the day, week and year, and holidays."""

import numpy as np

from farcast.data.time.axis import DAY, MONTH, WEEK, Stamps, TimeAxis, datetimes, first_days, months, weekday
from farcast.errors import FarcastError


def phases(axis: TimeAxis, ticks: np.ndarray, seasons: tuple[int, ...]) -> dict[str, np.ndarray]:
    """Where each tick falls in each cycle that the grid can resolve, from 0 to 1, on the local clock."""
    if not axis.dated:
        return {f"cycle of {season}": ticks % season / season for season in seasons}
    local = axis.local(ticks)
    month = months(local)
    in_month = (local // DAY - first_days(month)) / (first_days(month + 1) - first_days(month))
    cycles = {
        "time of day": (DAY, local % DAY / DAY),
        "day of week": (WEEK, weekday(local) / 7),
        "time of year": (12 * MONTH, (month % 12 + in_month * (axis.unit != "month")) / 12),
    }
    return {name: phase for name, (length, phase) in cycles.items() if axis.duration < length}


def holidays_in(axis: TimeAxis, ticks: np.ndarray, region: str) -> np.ndarray:
    """How many public holidays each tick's period holds. `region` is a country such as KR, or US-CA."""
    import holidays

    if not axis.dated:
        raise FarcastError("--holidays needs dates, and time is whole numbers here.")
    local = axis.local(ticks)
    first, last = datetimes(np.array([local.min(), local.max()])).year
    country, _, part = region.upper().partition("-")
    try:
        found = holidays.country_holidays(country, subdiv=part or None, years=range(first - 1, last + 2))
    except NotImplementedError as error:
        raise FarcastError(f"No holidays are known for {region!r}. Give a code such as KR, DE or US-CA.") from error
    days = np.array(sorted(found), "M8[D]").view(np.int64)
    if axis.duration <= DAY:
        return np.isin(local // DAY, days).astype(float)
    periods = axis.period(Stamps(days * DAY + (axis.phase % DAY if axis.unit != "month" else 0)))
    return (np.searchsorted(periods, ticks, "right") - np.searchsorted(periods, ticks, "left")).astype(float)
