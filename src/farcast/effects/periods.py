"""For weekly, monthly and quarterly data: what the calendar puts into each period, as further known covariates.

Easter and other holidays move between periods, months differ in their working days, and only some weeks hold a
month's first day.
"""

from dataclasses import replace

import numpy as np

from farcast.data.panel import Panel
from farcast.data.time import holidays
from farcast.data.time.axis import DAY, MONTH, WEEK, TimeAxis, datetimes, weekday
from farcast.effects.named_days import named_days

IN_WEEKS = (
    "Easter Sunday",
    "Palm Sunday",
    "Black Friday",
    "18 December",
    "25 December",
    "1 January",
    "the 1st",
    "the 15th",
)
IN_MONTHS = ("Easter Sunday", "working days", "weekend days")
USUAL_YEARS = 28  # over which a month's usual share of each is taken: the weekdays' whole cycle
MOST_HOLIDAYS = 20
LEAST_YEARS = 2


def period_names(panel: Panel) -> tuple[str, ...]:
    """Those that the data's frequency and length suit."""
    axis, regions = panel.axis, panel.spec.holidays
    if not axis.dated or not WEEK <= axis.duration <= 3 * MONTH or panel.ends.max() < LEAST_YEARS * (axis.year or 0):
        return ()
    names: tuple[str, ...] = IN_MONTHS if axis.unit == "month" else IN_WEEKS
    if regions:
        last = datetimes(axis.local(np.array([panel.last]))).year[0]
        public = [name for name in holidays.by_name(range(last - 1, last + 1), regions) if "(observed)" not in name]
        names = (*names, *public[:MOST_HOLIDAYS])
    return tuple(name for name in dict.fromkeys(names) if name not in panel.known_covariate_names)


def with_periods(panel: Panel, names: tuple[str, ...]) -> Panel:
    """The panel with those as its last known covariates. A month has only its departure from that month's usual share,
    since the rest is the yearly season."""
    if not names:
        return panel
    axis, ticks = panel.axis, np.arange(panel.starts.min(), (panel.starts + panel.lengths).max())
    counts = _counts(axis, ticks, names, panel.spec.holidays)
    if axis.unit == "month" and 12 % axis.step == 0:
        season = 12 // axis.step
        usual = _counts(axis, (30 * season) + np.arange(USUAL_YEARS * season), names, panel.spec.holidays)
        counts = counts - np.round(usual.reshape(USUAL_YEARS, season, -1).mean(axis=0), 3)[ticks % season]
    known = np.c_[panel.known_covariates, counts[panel.row_ticks - ticks[0]]]
    spec = replace(panel.spec, known=(*panel.known_covariate_names, *names), holidays=None, events=None)
    return replace(panel, known=known, spec=spec)


def _counts(axis: TimeAxis, ticks: np.ndarray, names: tuple[str, ...], regions: str | None) -> np.ndarray:
    """Ticks x names: whether the period holds each; for kinds of day, how many."""
    first, last = axis.local(ticks[[0, -1]]) // DAY + np.array([-1, 1]) * (axis.duration // DAY + 31)
    days = np.arange(first, last)
    on = named_days(int(first), len(days), regions).only(names).falls_on.toarray() > 0
    kinds = {"working days": weekday(days * DAY) < 5, "weekend days": weekday(days * DAY) >= 5}
    counts = [holidays.days_in(axis, ticks, days[kinds.get(name, row)]) for name, row in zip(names, on, strict=True)]
    return np.where(np.isin(names, list(kinds)), np.transpose(counts), np.transpose(counts) > 0)
