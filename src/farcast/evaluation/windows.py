"""Where a backtest's windows lie."""

import numpy as np

from farcast.data.index import SeriesIndex
from farcast.data.time.axis import DAY
from farcast.data.time.frequency import steps_in
from farcast.data.time.periods import steps_into
from farcast.errors import FarcastError, count
from farcast.evaluation.splits import Fold, backtest_folds, shared_folds
from farcast.request import Request, Steps

USUAL_WINDOWS = 5
LEAST_VALUES = 2000  # with fewer, a new fit is quick, and every row counts
GROWTH = 1.25  # of the history, up to which a window uses an earlier one's search and validation


def backtest_windows(
    data: SeriesIndex, request: Request, windows: int | None, stride: Steps, refit: bool | None
) -> tuple[list[Fold], list[int], str]:
    """The folds; for each, the one whose search and validation it uses; and their policy in words."""
    scored = request.steps - request.gap
    apart = scored if stride is None else steps_in(stride, data.axis, "the stride")
    if apart < 1 or (windows is not None and windows < 1):
        raise FarcastError("The windows and the stride must be at least 1.")
    longest, latest = int(data.ends.max()), request.steps + _unscored_end(data, request)
    windows = windows or int(np.clip((longest // 2 - latest) // apart + 1, 1, USUAL_WINDOWS))
    if longest <= (needed := latest + (windows - 1) * apart):
        raise FarcastError(
            f"{count(windows, 'window')} of {request.steps} steps need more than {needed:,} rows, and the longest series "
            f"has {longest:,}. Lower --windows or --horizon."
        )
    back = latest + apart * np.arange(windows)[::-1]
    if (request.gap or request.span) and data.axis.unit == "elapsed" and apart * data.axis.step % DAY == 0:
        # Windows that lie whole days apart begin at one time on the local clock, also across a clock change.
        local = data.axis.local(data.last + 1 - back + request.gap)
        back += ((local - local[-1] + DAY // 2) % DAY - DAY // 2) // data.axis.step
    if data.spec.by is None:
        folds = list(backtest_folds(data, back, refit is not False))
    elif not (folds := list(shared_folds(data, request.steps, data.last - back, refit is not False))):
        raise FarcastError("No series was running at the cutoffs. Lower --windows or --horizon.")
    policy = f"{count(windows, 'window')} of {scored} steps, {apart} apart, "
    policy += f"each after a gap of {request.gap}, " if request.gap else ""
    policy += "at the end of each series; " if data.spec.by is None else "at the end of the data; "
    policy += "fitted once, at the first cutoff, and not refitted" if refit is False else "refitted at every cutoff"
    leaders = _leaders(data, folds) if refit is None else list(range(len(folds)))
    if len(set(leaders)) < len(folds):
        policy += f", and may reuse settings and intervals from {len(set(leaders))} of them (--refit reuses nothing)"
    return folds, leaders, policy


def _leaders(data: SeriesIndex, folds: list[Fold]) -> list[int]:
    """A fold follows an earlier one that saw most of its rows, and no row that it may not see."""
    rows, leaders = [np.clip(fold.ends, 0, data.ends) for fold in folds], list[int]()
    for place, own in enumerate(rows):
        able = (
            at
            for at in leaders[::-1]
            if (rows[at] <= own).all() and max(own.sum() / GROWTH, LEAST_VALUES) <= rows[at].sum()
        )
        leaders.append(next(able, place))
    return leaders


def _unscored_end(data: SeriesIndex, request: Request) -> int:
    """If the gap leads from the data's end to the start of a day, as when a day-ahead forecast is issued at 10:00, the
    steps to leave out so that the windows are issued at that time too."""
    axis = data.axis
    if not (request.gap and axis.within_day) or steps_into(axis, data.last + 1 + request.gap, "day"):
        return 0
    return next(
        left
        for left in range(DAY // axis.duration + 2)
        if not steps_into(axis, data.last + 1 - left - request.steps + request.gap, "day")
    )
