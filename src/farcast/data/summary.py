"""What was understood and repaired, for people and for scripts."""

from typing import Any

import numpy as np

from farcast.data.roster import Roster
from farcast.errors import count, some


def stale(panel: Roster) -> np.ndarray:
    """The series that stop before the rest."""
    last = panel.starts + panel.ends
    return last < last.max()


def facts(panel: Roster) -> dict[str, Any]:
    spec = panel.spec
    values = int(panel.counts.sum())
    return {
        "layout": panel.style.layout,
        "series": len(panel),
        "values": values,
        "time": list(spec.time or ["(the header)"]),
        "id": list(panel.ids),
        "target": list(spec.target or []),
        "known": list(spec.known),
        "past": list(spec.past),
        "static": list(spec.static),
        "holidays": spec.holidays,
        "frequency": str(panel.axis),
        "seasons": list(panel.seasons),
        "first": panel.axis.label(panel.starts.min()),
        "last": panel.axis.label(panel.last),
        "shortest": int(panel.ends.min()),
        "longest": int(panel.ends.max()),
        "missing": int(panel.ends.sum()) - values,
        "future_rows": int((panel.lengths - panel.ends).sum()) if spec.known else 0,
        "stale": [panel.name(series) for series in np.flatnonzero(stale(panel))],
        "repairs": list(panel.notes),
    }


def summary(panel: Roster) -> list[str]:
    """Two or three lines: the data, the roles, and what was repaired."""
    found = facts(panel)
    seasons = f"season {' and '.join(map(str, panel.seasons))}" if panel.seasons else "no season"
    roles = [
        f"{role}: {some(found[role])}" for role in ("time", "id", "target", "known", "past", "static") if found[role]
    ]
    repairs = list(panel.notes)
    if found["missing"]:
        repairs.append(f"filled {count(found['missing'], 'missing value')} from the past")
    if found["stale"]:
        repairs.append(
            f"{count(len(found['stale']), 'stale series')}, forecast from their own end: {some(found['stale'])}"
        )
    lines = [
        f"Read {count(len(panel), 'series')}, {found['frequency']}, {found['first']} to {found['last']}, {seasons}.",
        f"Layout: {found['layout']}; "
        + "; ".join(roles + [f"holidays: {found['holidays']}"] * bool(found["holidays"]))
        + ".",
    ]
    return lines + [f"Noted: {'; '.join(repairs)}."] * bool(repairs)
