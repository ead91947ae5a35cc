"""The actual values that belong to the calendar period in which a forecast starts."""

import numpy as np

from farcast.data.panel import Origins, Panel
from farcast.data.time.periods import PERIODS, most_steps, steps_into
from farcast.errors import FarcastError
from farcast.models.auto.unrecorded import unrecorded_steps

KEPT_STEPS, KEPT_HORIZONS = 400, 33  # a model keeps the values of any period that is no longer than either


def steps_to_keep(panel: Panel, horizon: int) -> int:
    """The history that a saved model needs for its totals over calendar periods."""
    most = max(KEPT_STEPS, KEPT_HORIZONS * horizon)
    kept = [name for name in PERIODS if panel.axis.dated and most_steps(panel.axis, name) <= most]
    return max((steps_into(panel.axis, panel.last + 1, name) for name in kept), default=0)


def so_far(
    panel: Panel, origins: Origins, steps: np.ndarray, reach: int, began: np.ndarray, stops: np.ndarray
) -> tuple[np.ndarray, list[str]]:
    """Origins x reach: the last `steps` values before each origin, and NaN before those, or where a series was closed or
    not running. Gaps are filled, and noted. `began` is each series' first tick, which the panel may not reach back to,
    and `stops` each origin's rows until its series ended."""
    series, back = origins.series, np.arange(-reach, 0)
    first = origins.position - steps
    if (lacking := np.maximum(first, began[series] - panel.starts[series]) < 0).any():
        since = panel.axis.label((panel.starts[series] + first)[lacking].min())
        raise FarcastError(
            f"The first span holds the actual values since {since}, and the model has not kept so many of "
            f"{panel.names(origins.mask(lacking, len(panel)))}. Give the data from then on."
        )
    place = origins.position[:, None] + back
    inside = (back >= -steps[:, None]) & (place >= 0) & (place < np.minimum(stops, panel.lengths[series])[:, None])
    inside &= ~panel.closed(panel.ticks(origins, back))
    rows = panel.offsets[series, None] + place * inside
    filled = inside & ~panel.observed[rows]
    for number in np.unique(steps[filled.any(axis=1)]):
        own = np.flatnonzero(filled.any(axis=1) & (steps == number) & (first > 0))
        closed = filled[own, -number:] & unrecorded_steps(panel, Origins(series[own], first[own]), number)
        inside[own, -number:] &= ~closed
    gappy = origins.mask((filled & inside).any(axis=1), len(panel))
    notes = panel.noted("the first span holds filled values for gaps in {count}: {names}", gappy)
    return np.where(inside, panel.values[rows], np.nan), notes
