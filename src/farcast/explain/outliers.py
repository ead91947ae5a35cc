"""The values that a model treated as outliers."""

import numpy as np
import pandas as pd

from farcast.data.outliers import without_spikes
from farcast.data.panel import Origins, Panel
from farcast.errors import count, some
from farcast.io.tables import forecast_table
from farcast.models.auto.fitted import FittedAuto
from farcast.models.base import FittedModel
from farcast.models.zero_shot.model import FittedZeroShot
from farcast.models.zero_shot.spikes import spikes


def outliers(
    models: list[FittedModel], panel: Panel, origins: Origins, clipped: bool
) -> tuple[pd.DataFrame, str] | None:
    """A table of the id, the time and the `value`, and a sentence. None if there are none in the rows that are read."""
    seen = without_spikes(panel) if clipped else panel
    rows = [np.flatnonzero(panel.observed & (seen.values != panel.values) & np.isin(panel.row_series, origins.series))]
    for model in models:
        if isinstance(model, FittedAuto):
            origin, back = spikes(*model.base.without_effects(seen, origins))
        elif isinstance(model, FittedZeroShot):
            origin, back = spikes(seen, origins)
        else:
            continue
        rows.append(panel.offsets[origins.series[origin]] + origins.position[origin] - back)
    if not len(found := np.unique(np.concatenate(rows))):
        return None
    which = panel.row_series[found]
    table = forecast_table(panel, Origins(which, found - panel.offsets[which]), {"value": panel.values[found, None]})
    ticks = panel.row_ticks
    latest = found[np.argsort(-ticks[found], kind="stable")]
    names = (
        f"{panel.name(panel.row_series[row])} at {panel.axis.label(ticks[row])} ({panel.values[row]:g})"
        for row in latest
    )
    return table, f"Treated {count(len(found), 'value')} as outlying: {some(names, len(found))}."
