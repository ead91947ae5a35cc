"""Calendar periods, on the local clock. A step lies in the period that holds its time, and a week begins on Monday."""

import numpy as np

from farcast.data.time.axis import DAY, MONTH, WEEK, TimeAxis, months

PERIODS = {"day": DAY, "week": WEEK, "month": MONTH, "quarter": 3 * MONTH, "year": 12 * MONTH}  # their usual lengths


def period_numbers(axis: TimeAxis, ticks: np.ndarray, period: str) -> np.ndarray:
    """For each tick, a number that rises from one period to the next."""
    local = axis.local(ticks)
    if period in ("day", "week"):
        return np.asarray((local + 3 * DAY) // PERIODS[period])  # 1970 began on a Thursday
    return months(local) // (PERIODS[period] // MONTH)


def most_steps(axis: TimeAxis, period: str) -> int:
    """No period holds more steps than this."""
    return int(1.05 * PERIODS[period] / axis.duration) + 1


def steps_into(axis: TimeAxis, tick: int, period: str) -> int:
    """How many steps of a tick's period come before it."""
    numbers = period_numbers(axis, tick + np.arange(-most_steps(axis, period), 1), period)
    return int(np.sum(numbers[:-1] == numbers[-1]))
