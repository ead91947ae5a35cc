"""What was understood and repaired, for people and for scripts."""

from typing import Any

import numpy as np

from farcast.data.index import SeriesIndex
from farcast.data.spec import TOTAL
from farcast.errors import count, some

ROLES = ("time", "id", "target", "known", "past", "static")  # in the order that a summary lists them


def _stale(panel: SeriesIndex, horizon: int) -> np.ndarray:
    """The series whose forecast starts before the rest's."""
    origins = panel.starts + panel.origin_rows(horizon)
    return np.asarray(origins < origins.max())


def _blank_ends(panel: SeriesIndex, horizon: int) -> list[str]:
    """How the blank rows at the ends of series were taken."""
    gap = panel.origin_rows(horizon) - panel.ends
    notes = panel.noted("took the last blank rows of {count} as a gap, and forecast from after it: {names}", gap > 0)
    ahead = panel.lengths - panel.ends if panel.axis.unit == "number" else panel.starts + panel.lengths - 1 - panel.last
    if panel.spec.blank_end is None and ahead.max() > panel.spec.resamples:  # an incomplete last period is one blank
        notes.append(
            f"took the last {count(int(ahead.max()), 'blank step')} as future rows; if they are a gap in the past, "
            "give --blank-end gap"
        )
    return notes


def facts(panel: SeriesIndex, horizon: int = 0) -> dict[str, Any]:
    """`horizon` is the longest run of blank last rows that does not make a series stale."""
    spec = panel.spec
    values = int(panel.counts.sum())
    return {
        "layout": panel.style.layout,
        "series": len(panel),
        "values": values,
        "time": list(spec.time or ["(the header)"]),
        "id": [name for name in panel.ids if name not in spec.labels],
        "target": list(spec.target or []),
        "known": list(spec.known),
        "past": list(spec.past),
        "static": list(spec.static),
        "by": [] if spec.by is None else [TOTAL, *map(",".join, spec.by)],
        "holidays": spec.holidays,
        "events": list(dict.fromkeys(name for name, _ in spec.events.columns)) if spec.events else [],
        "frequency": str(panel.axis),
        "seasons": list(panel.seasons),
        "first": panel.axis.label(panel.starts.min()),
        "last": panel.axis.label(panel.last),
        "shortest": int(panel.ends.min()),
        "longest": int(panel.ends.max()),
        "missing": int(panel.ends.sum()) - values,
        "future_rows": int((panel.lengths - panel.ends).sum()) if spec.known else 0,
        "stale": [panel.name(series) for series in np.flatnonzero(_stale(panel, horizon))],
        "repairs": [*panel.notes, *_blank_ends(panel, horizon)],
    }


def repairs(panel: SeriesIndex, horizon: int) -> list[str]:
    """What was repaired or assumed."""
    notes = list(panel.notes)
    if missing := int(panel.ends.sum() - panel.counts.sum()):
        notes.append(f"filled {count(missing, 'missing value')} from the past")
    how = ", forecast from their own end" if panel.spec.by is None else ""
    stale = panel.noted(f"{{count}}{how}: {{names}}", _stale(panel, horizon), "stale series")
    return notes + _blank_ends(panel, horizon) + stale


def summary(panel: SeriesIndex, horizon: int = 0) -> list[str]:
    """Two or three lines: the data, the roles, and what was repaired."""
    found = facts(panel, horizon)
    seasons = f"season {' and '.join(map(str, panel.seasons))}" if panel.seasons else "no season"
    roles = [f"{role}: {some(found[role])}" for role in ROLES if found[role]]
    if found["by"]:
        roles.append(f"by: {some(name.replace(',', ' x ') for name in found['by'])}")
    if found["holidays"]:
        roles.append(f"holidays: {found['holidays']}")
    if found["events"]:
        roles.append(f"events: {some(found['events'])}")
    lines = [
        f"Read {count(len(panel), 'series')}, {found['frequency']}, {found['first']} to {found['last']}, {seasons}.",
        f"Layout: {found['layout']}; {'; '.join(roles)}.",
    ]
    if noted := repairs(panel, horizon):
        lines.append(f"Noted: {'; '.join(noted)}.")
    return lines
