"""Plotly figures as plain data."""

import html
from typing import Any

import numpy as np
import pandas as pd

from farcast.data.panel import Panel

Figure = dict[str, Any]
INK, BLUE, RED, GREY = "#3b4252", "#1f6fb2", "#d1342f", "#9aa3b2"
POINTS = 3000  # in a line, beyond which it is thinned


def label(text: object) -> str:
    """Plotly reads some HTML in its text, and a user's names must stay text."""
    return html.escape(str(text), quote=False)


def cells(values: Any) -> list[Any]:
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
    shape = {"width": style.pop("width", 1.6), "dash": style.pop("dash", "solid")} | (
        {"color": colour} if colour else {}
    )
    return {
        "x": None if x is None else cells(x),
        "y": cells(y),
        "name": label(name),
        "mode": "lines" if len(y) > 3 else "lines+markers",
        "line": shape,
    } | style


def lines(x: Any, columns: dict[str, Any], *colours: str, **style: Any) -> list[dict[str, Any]]:
    return [
        line(None if i else x, y, name, colours[i] if i < len(colours) else None, **style)
        for i, (name, y) in enumerate(columns.items())
    ]


def figure(traces: list[dict[str, Any]], x: str = "", y: str = "", height: int = 300, **layout: Any) -> Figure:
    axes = {
        name: {"title": {"text": label(text)}} | layout.pop(name, {}) for name, text in (("xaxis", x), ("yaxis", y))
    }
    return {"data": traces, "layout": {"height": height} | axes | layout}


def forecast(panel: Panel, series: int, rows: pd.DataFrame) -> Figure:
    origin, time = panel.latest[np.array([series])], rows[panel.style.time_name]
    length = int(min(panel.ends[series], max(2 * len(rows), 4 * panel.season, 48), POINTS))
    history = np.where(panel.seen(origin, length), panel.history(origin, length), np.nan)[0]
    traces = [line(panel.axis.index(panel.ticks(origin, np.arange(-length, 0))[0]), history, "history", INK, width=1.1)]
    for place, low in enumerate([name for name in rows if name.startswith("lo_")][::-1]):
        name, shade = f"{low[3:]}% interval", f"rgba(31,111,178,{0.12 + 0.08 * place})"
        traces.append(
            line(None if place else time, rows[low], name, shade, width=0, showlegend=False, legendgroup=name)
        )
        traces.append(
            line(None, rows[f"hi_{low[3:]}"], name, shade, width=0, fill="tonexty", fillcolor=shade, legendgroup=name)
        )
    return figure(
        [*traces, line(None if len(traces) > 1 else time, rows["forecast"], "forecast", BLUE, width=1.8)], height=380
    )


def heatmap(x: Any, y: Any, z: np.ndarray, title: str, signed: bool = False, log: bool = False) -> dict[str, Any]:
    bar: dict[str, Any] = {"title": {"text": title, "side": "right"}, "thickness": 10, "outlinewidth": 0}
    shown = np.log10(z) if log else z
    if log:
        marks = np.unique([shown.min(), (shown.min() + shown.max()) / 2, shown.max()])
        bar |= {"tickvals": marks.tolist(), "ticktext": [f"{10**mark:.2g}" for mark in marks]}
    trace = {"type": "heatmap", "x": cells(x), "y": cells(y), "z": [cells(row) for row in shown], "colorbar": bar}
    trace |= (
        {
            "customdata": [[f"{cell:.3g}" for cell in row] for row in z],
            "hovertemplate": "%{y}, %{x}: %{customdata}<extra></extra>",
        }
        if log
        else {}
    )
    limit = float(np.quantile(np.abs(shown), 0.995)) or 1.0
    return trace | (
        {"colorscale": [[0, RED], [0.5, "#fff"], [1, BLUE]], "zmin": -limit, "zmax": limit}
        if signed
        else {"colorscale": [[0, "#e8f1f9"], [1, BLUE]]}
    )


def thinned(rows: pd.DataFrame, column: str) -> pd.DataFrame:
    """The lowest and highest row of each stretch, so that a long line keeps its shape."""
    if len(rows) <= POINTS:
        return rows
    stretches = rows[column].groupby(np.arange(len(rows)) * (POINTS // 2) // len(rows))
    return rows.loc[np.union1d(stretches.idxmin(), stretches.idxmax())]
