"""The user's cutoff times as ticks, with their checks."""

from typing import Any

import numpy as np
import pandas as pd

from farcast.data.index import SeriesIndex
from farcast.data.limits import SMALL_GRID
from farcast.errors import FarcastError
from farcast.io.time_columns import conform, read_times
from farcast.io.time_spelling import BAD


def cutoff_ticks(cutoffs: Any, panel: SeriesIndex, training_end: int) -> np.ndarray:
    """The last tick that each cutoff lets a forecast see, sorted and without repeats."""
    given = pd.Series(list(cutoffs) if pd.api.types.is_list_like(cutoffs) else [cutoffs])
    if given.empty:
        raise FarcastError("The list of cutoffs is empty. Leave it out to forecast from the end of the data.")
    stamps = read_times([given], panel.spec)[0]
    if (stamps.local == BAD).any():
        raise FarcastError(f"The cutoff {given[np.argmax(stamps.local == BAD)]!r} is not a time. Write it in ISO form.")
    ticks = np.unique(panel.axis.at_or_before(conform(stamps, panel.axis, "the cutoffs")))
    if (ticks[-1] - (panel.starts + panel.lengths).max()) * len(panel) > SMALL_GRID:
        raise FarcastError(f"The cutoff {panel.axis.label(ticks[-1])} lies far beyond the data. Give newer data.")
    if ticks[0] < training_end:
        raise FarcastError(
            f"The cutoff {panel.axis.label(ticks[0])} is before the model's training end, "
            f"{panel.axis.label(training_end)}, so it has seen what follows. For past origins, use backtest."
        )
    if ticks[-1] < panel.starts.min():
        raise FarcastError("No series has a value at or before the cutoffs. Give the history that leads up to them.")
    return ticks
