"""The columns that `--by` names. Those that are not ids become labels: they stand beside the ids, but name no series."""

from dataclasses import replace

import numpy as np

from farcast.data.ids import ALL, labels, spelled
from farcast.data.panel import Panel
from farcast.data.spec import Levels
from farcast.errors import FarcastError, some
from farcast.io.cells import plain


def with_levels(panel: Panel, by: Levels | None) -> Panel:
    """The panel with these levels under its own column names, and with any static column among them as a label."""
    if by is None:
        return panel
    spec, columns = panel.spec, {plain(name): name for name in (*panel.spec.static, *panel.ids)}
    if len(spec.labels) == panel.ids.shape[1]:
        raise FarcastError("--by adds series up, and there is only one. Leave it out, or name the id with --id.")
    if unknown := [name for level in by for name in level if plain(name) not in columns]:
        raise FarcastError(
            f"There is no id or static column {unknown[0]!r} for --by. There are {some(map(repr, columns.values()))}."
        )
    levels = tuple(tuple(columns[plain(name)] for name in level) for level in by)
    added = {name: _static_labels(panel, name) for level in levels for name in level if name not in panel.ids}
    spec = replace(spec, by=levels, labels=(*spec.labels, *added), id=(*(spec.id or ()), *added))
    panel = replace(panel, ids=panel.ids.assign(**added), spec=spec)
    _check_labels(panel)
    return panel


def _static_labels(panel: Panel, name: str) -> np.ndarray:
    values, levels = panel.static[:, panel.spec.static.index(name)], panel.spec.levels.get(name)
    if (blank := np.isnan(values)).any():
        raise FarcastError(f"--by needs a value of {name!r} for {panel.names(blank)}.")
    return np.array([levels[int(value)] if levels else spelled(value) for value in values])


def _check_labels(panel: Panel) -> None:
    for name in panel.ids:
        if (labels(panel.ids[name]) == ALL).any():
            raise FarcastError(f"The column {name!r} holds {ALL!r}, which marks a total. Leave those rows out.")
    if len(again := np.flatnonzero(panel.keys[1:] == panel.keys[:-1])):
        one, other = (panel.ids.iloc[again[0] + place] for place in (0, 1))
        name = next(name for name in panel.spec.labels if one[name] != other[name])
        raise FarcastError(
            f"{name!r} changes within {panel.name(again[0])}, so --by cannot tell which total that belongs to. Give "
            f"each series one value, or add --id {name}."
        )
