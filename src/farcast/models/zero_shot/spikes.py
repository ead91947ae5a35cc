"""The values that the network takes for lone spikes, so that they can be named."""

import numpy as np

from farcast.data.panel import Origins, Panel
from farcast.models.zero_shot.history import History
from farcast.models.zero_shot.scaling import lone_spikes
from farcast.models.zero_shot.seasons import possible_seasons
from farcast.notes import Tally
from farcast.runtime import batches

RECENT = 24  # steps, or two seasons if that is more: an older spike is not worth a note on each forecast
JUDGED_BY = 96  # the further steps that it takes to tell a spike


def spikes(panel: Panel, origins: Origins, steps: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Each spike's origin, and how many steps before that it lies. By default, of all that the network reads."""
    seasons, found = possible_seasons(panel)[0], [np.zeros((2, 0), int)]
    window = min(seasons.window, steps + seasons.longest + JUDGED_BY) if steps else seasons.window
    history, gap = History.of(panel, origins)
    for part in batches(len(origins), 250_000 // window):
        x = history[part].recent(window)
        origin, place = np.nonzero(lone_spikes(x, seasons))
        found.append(np.array([origin + part.start, x.shape[1] - place + gap[part][origin]]))
    origin, back = np.concatenate(found, axis=1)
    return (origin[back <= steps], back[back <= steps]) if steps else (origin, back)


def recent_spikes(panel: Panel, origins: Origins) -> tuple[np.ndarray, np.ndarray]:
    return spikes(panel, origins, max(RECENT, 2 * panel.season))


def spike_notes(panel: Panel, origins: Origins, origin: np.ndarray, back: np.ndarray) -> list[str]:
    series, position = np.unique([origins.series[origin], origins.position[origin] - back], axis=1)
    names = (
        f"{panel.name(one)} at {panel.axis.label(panel.starts[one] + at)} ({panel.values[panel.offsets[one] + at]:g})"
        for one, at in zip(series, position, strict=True)
    )
    return (
        [Tally("gave little weight to {count}: {names}", len(series), "recent outlier", names)] if len(series) else []
    )
