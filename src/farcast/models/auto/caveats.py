"""What the user should hear about `auto`'s forecasts."""

import numpy as np

from farcast.data.panel import Origins, Panel
from farcast.models.auto.base_models import BaseModels
from farcast.models.auto.unrecorded import unrecorded_steps
from farcast.models.zero_shot.spikes import recent_spikes, spike_notes
from farcast.notes import Tally


def caveats(base: BaseModels, panel: Panel, origins: Origins) -> list[str]:
    closed = origins.mask(unrecorded_steps(panel, origins, base.horizon).sum(axis=1) > 0, len(panel))
    notes = panel.noted("forecast 0 at times that have long had no values, as closed, in {count}: {names}", closed)
    return notes + _out_of_range(base, panel, origins) + _outliers(base, panel, origins)


def _outliers(base: BaseModels, panel: Panel, origins: Origins) -> list[str]:
    """Only the spikes that no effect explains."""
    origins = origins[np.unique(recent_spikes(panel, origins)[0])]
    if not len(origins):
        return []
    return spike_notes(panel, origins, *recent_spikes(*base.without_effects(panel, origins)))


def _out_of_range(base: BaseModels, panel: Panel, origins: Origins) -> list[str]:
    """A note for each known covariate with a future value beyond those that its effect is followed to."""
    if not (covariates := base.effects.covariates) or not panel.spec.known:
        return []
    rows, notes, terms = panel.rows_after(origins, base.horizon), list[str](), covariates.terms
    closures = base.effects.closures
    low, high = (base.series.lookup(panel, name, np.nan)[origins.series] for name in ("low", "high"))
    for place, name in enumerate(panel.spec.known):
        values = panel.known[rows, place]
        beyond = (values < low[:, place, None]) | (values > high[:, place, None])
        beyond &= (low < high)[:, place, None] & ~np.isin(values, closures.value[closures.source == place])
        if name not in panel.spec.levels and place in terms.source and beyond.any():
            series, first = np.unique(origins.series[beyond.any(axis=1)], return_index=True)
            far = values[np.arange(len(values)), beyond.argmax(axis=1)][beyond.any(axis=1)][first]
            names = (f"{panel.name(one)} ({value:g})" for one, value in zip(series, far, strict=True))
            label = name.replace("{", "{{").replace("}", "}}")
            template = f"{label} goes far outside its past range, and its effect is not followed so far, in {{count}}: {{names}}"
            notes.append(Tally(template, len(series), "series", names))
    return notes
