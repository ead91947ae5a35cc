"""What the calendar says about each tick: its place in the day, week and year."""

import numpy as np

from farcast.data.time.axis import DAY, MONTH, WEEK, TimeAxis, first_days, months, weekday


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


def day_of_month(axis: TimeAxis, ticks: np.ndarray) -> dict[str, np.ndarray]:
    """From 0, if the grid can resolve it."""
    if not axis.dated or axis.duration > WEEK:
        return {}
    local = axis.local(np.arange(ticks.min(), ticks.max() + 1))
    return {"day of month": (local // DAY - first_days(months(local)))[ticks - ticks.min()]}
