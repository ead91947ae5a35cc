"""Plotly figures as plain data."""

import html
from typing import Any

import numpy as np
import pandas as pd

from farcast.distribution.columns import interval_names, levels_in
from farcast.report.pictured import Pictured

Figure = dict[str, Any]
INK, BLUE, RED, GREY = "#3b4252", "#1f6fb2", "#d1342f", "#9aa3b2"
FROM_ZERO = {"rangemode": "tozero"}
POINTS = 3000  # in a line, beyond which it is thinned


def label(text: object) -> str:
    """Plotly reads some HTML in its text, and a user's names must stay text."""
    return html.escape(str(text), quote=False)


def cells(values: Any) -> list[Any]:
    """Values for JSON, with floats rounded to about four digits of their range to keep the page small."""
    column = pd.Series(values)
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if column.dtype.kind == "M":
        return list(column.dt.strftime("%Y-%m-%d %H:%M:%S"))
    if column.dtype.kind != "f":
        return [cell if isinstance(cell, int) else label(cell) for cell in column.tolist()]
    size = column.max() - column.min() or column.abs().max()
    digits = int(np.clip(4 - np.log10(size), 0, 300)) if 0 < size < np.inf else 0
    return [round(cell, digits) if np.isfinite(cell) else None for cell in column.tolist()]


def line(x: Any, y: Any, name: str, colour: str | None = None, **style: Any) -> dict[str, Any]:
    """With no x, a line takes that of the one before it."""
    shape = {"width": style.pop("width", 1.6), "dash": style.pop("dash", "solid")}
    if colour:
        shape["color"] = colour
    mode = "lines" if len(y) > 3 else "lines+markers"
    trace = {"x": None if x is None else cells(x), "y": cells(y), "name": label(name), "mode": mode, "line": shape}
    return trace | style


def lines(x: Any, columns: dict[str, Any], *colours: str, **style: Any) -> list[dict[str, Any]]:
    return [
        line(None if i else x, y, name, colours[i] if i < len(colours) else None, **style)
        for i, (name, y) in enumerate(columns.items())
    ]


def figure(traces: list[dict[str, Any]], x: str = "", y: str = "", height: int = 300, **layout: Any) -> Figure:
    titles = {"xaxis": x, "yaxis": y}
    axes = {name: {"title": {"text": label(text)}} | layout.pop(name, {}) for name, text in titles.items()}
    return {"data": traces, "layout": {"height": height} | axes | layout}


def each_series(table: pd.DataFrame, number: int) -> list[pd.DataFrame]:
    """Split a long table into `number` equal runs of rows, one for each series."""
    size = len(table) // number
    return [table.iloc[place * size : (place + 1) * size] for place in range(number)]


def titled(picture: Figure, name: str) -> Figure:
    """With the name of its series in the picture itself."""
    title = {
        "text": f"<b>{label(name)}</b>",
        "x": 0,
        "xref": "paper",
        "y": 1,
        "yanchor": "top",
        "pad": {"t": 6},
        "font": {"size": 15},
    }
    return picture | {"layout": picture["layout"] | {"title": title, "margin": {"t": 60}}}


def says_something(picture: Figure) -> bool:
    """Not if it is one cell, lines of two points, or the same value all along."""
    values = [np.array(trace.get("z", trace["y"]), float).ravel() for trace in picture["data"]]
    return any(np.isfinite(own).sum() > 2 and np.nanmin(own) < np.nanmax(own) for own in values)


def forecast(pictured: Pictured, node: int) -> Figure:
    panel, rows, (ticks, history) = pictured.panel, pictured.rows(node), pictured.history(node)
    traces = [line(panel.axis.index(ticks[-POINTS:]), history[-POINTS:], "history", INK, width=1.1)]
    time, levels = rows[panel.style.time_name], levels_in(rows)
    for place, level in enumerate(reversed(levels)):
        name, shade = f"{level:g}% interval", f"rgba(31,111,178,{0.12 + 0.08 * place})"
        low, high = (rows[column] for column in interval_names(level))
        if len(rows) == 1:  # a band needs two times
            traces.append(line([time.iloc[0]] * 2, [low.iloc[0], high.iloc[0]], name, shade, width=14, mode="lines"))
            continue
        band = {"width": 0, "legendgroup": name, "mode": "lines"}
        traces.append(line(None if place else time, low, name, shade, showlegend=False, **band))
        traces.append(line(None, high, name, shade, fill="tonexty", fillcolor=shade, **band))
    traces.append(line(time, rows["forecast"], "forecast", BLUE, width=1.8))
    return titled(figure(traces, y=pictured.what, height=400), pictured.name(node))


def _heatmap(x: Any, y: Any, z: np.ndarray, title: str, **marks: Any) -> dict[str, Any]:
    bar = {"title": {"text": title, "side": "right"}, "thickness": 10, "outlinewidth": 0} | marks
    return {"type": "heatmap", "x": cells(x), "y": cells(y), "z": [cells(row) for row in z], "colorbar": bar}


def signed_heatmap(x: Any, y: Any, z: np.ndarray, title: str) -> dict[str, Any]:
    limit = float(np.quantile(np.abs(z), 0.995)) or 1.0
    colours = [[0, RED], [0.5, "#fff"], [1, BLUE]]
    return _heatmap(x, y, z, title) | {"colorscale": colours, "zmin": -limit, "zmax": limit}


def log_heatmap(x: Any, y: Any, z: np.ndarray) -> dict[str, Any]:
    logs = np.log10(z)
    marks = np.unique([logs.min(), (logs.min() + logs.max()) / 2, logs.max()])
    return _heatmap(x, y, logs, "", tickvals=marks.tolist(), ticktext=[f"{10**mark:.2g}" for mark in marks]) | {
        "customdata": [[f"{cell:.3g}" for cell in row] for row in z],
        "hovertemplate": "%{y}, %{x}: %{customdata}<extra></extra>",
        "colorscale": [[0, "#e8f1f9"], [1, BLUE]],
    }


def thinned(rows: pd.DataFrame, column: str) -> pd.DataFrame:
    """The lowest and highest row of each stretch, so that a long line keeps its shape."""
    if len(rows) <= POINTS:
        return rows
    stretches = rows[column].groupby(np.arange(len(rows)) * (POINTS // 2) // len(rows))
    return rows.loc[np.union1d(stretches.idxmin(), stretches.idxmax())]
