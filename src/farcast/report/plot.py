"""A picture of history, forecast and bands."""

import io
import os
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager

from farcast.data.panel import Panel
from farcast.distribution.columns import interval_names, levels_in
from farcast.io.destinations import replacing
from farcast.io.tables import ticks_of
from farcast.report.charts import BLUE, INK, RED
from farcast.report.fonts import korean_font
from farcast.report.pictured import Pictured
from farcast.runtime import stage

SHOWN = 8  # the most series in one picture
PATHS = 40  # and the most paths of each
CURVES = {"risk": (BLUE, "-", 2.5), "oracle": (INK, "--", 1.2), "keep_all": (INK, ":", 1.2), "random": ("#aab", "-", 1)}


def _times(panel: Panel, ticks: np.ndarray) -> np.ndarray:
    local = panel.axis.local(ticks)
    return local.view("M8[us]") if panel.axis.dated else local


@cache
def _korean_family() -> str:
    fontManager.addfont(korean_font())
    return "NanumGothic"


def _title(axes: Axes, name: str) -> None:
    family = ["DejaVu Sans"] if name.isascii() else ["DejaVu Sans", _korean_family()]
    axes.set_title(name, loc="left", fontsize=10, family=family, parse_math=False)


def _legend(figure: Figure, place: Any, columns: int = 1) -> None:
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc=place, ncols=columns, frameon=False)


class Picture(Figure):
    """A figure that a notebook shows without pyplot."""

    def _repr_png_(self) -> bytes:
        self.savefig(buffer := io.BytesIO(), format="png")
        return buffer.getvalue()


def _draw_forecast(axes: Axes, pictured: Pictured, node: int) -> None:
    panel, rows, (ticks, history) = pictured.panel, pictured.rows(node), pictured.history(node)
    before, after = _times(panel, ticks), _times(panel, ticks_of(rows, panel))
    width, marker = 0.7 if len(history) > 400 else 1.3, "o" if len(np.unique(after)) < 4 else None
    axes.plot(before, history, color=INK, linewidth=width, label="history", marker="." if len(history) < 30 else None)
    if "forecast" in rows:
        axes.plot(after, rows["forecast"], color=BLUE, linewidth=width + 0.3, label="forecast", marker=marker)
    else:
        paths = rows["value"].to_numpy().reshape(rows["path"].max(), -1)[:PATHS].T
        axes.plot(after[: len(paths)], paths, color=BLUE, linewidth=0.6, alpha=0.3, marker=marker)[0].set_label("paths")
    for place, level in enumerate(levels_in(rows)):
        low, high = (rows[name] for name in interval_names(level))
        band = {"color": BLUE, "alpha": 0.25 / (1 + place), "label": f"{level:g}% interval"}
        if len(rows) > 1:
            axes.fill_between(after, low, high, linewidth=0, **band)  # type: ignore[arg-type]
        else:
            axes.vlines(after, low, high, linewidth=8, **band)  # type: ignore[arg-type]
    axes.set_ylabel(pictured.what, fontsize=8)
    flagged = "reject" in rows and rows["reject"].iloc[0]
    _title(axes, pictured.name(node) + ("  (rejected: check by hand)" if flagged else ""))
    axes.grid(axis="y", alpha=0.25)
    axes.tick_params(labelsize=8)
    if panel.axis.dated:
        axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(axes.xaxis.get_major_locator()))


def forecast_figure(pictured: Pictured, names: list[str] | None = None) -> Figure:
    """Of many series, the totals and the largest that have not ended, unless some are named."""
    shown = list(pictured.named(names)) if names else pictured.by_size[:SHOWN].tolist()
    columns = 2 if len(shown) > 4 else 1
    lines = -(-len(shown) // columns)
    figure = Picture(figsize=(6 + 4 * columns, 1.4 + 2.2 * lines), layout="constrained")
    for place, node in enumerate(shown, 1):
        _draw_forecast(figure.add_subplot(lines, columns, place), pictured, node)
        figure.axes[-1].spines[["top", "right"]].set_visible(False)
    _legend(figure, "outside lower center", 6)
    if not names and len(shown) < len(pictured.panel) and pictured.panel.spec.by is None:
        figure.suptitle(
            f"{len(shown)} of {len(pictured.panel):,} series: the largest that have not ended", x=0.01, ha="left"
        )
    return figure


@stage("drawing")
def plot_forecast(pictured: Pictured, path: str | os.PathLike[str]) -> None:
    _save(forecast_figure(pictured), path)


def plot_backtest(scores: pd.DataFrame, curves: pd.DataFrame | None, path: str | os.PathLike[str]) -> None:
    """Each model's risk-coverage curves if there are any; otherwise its MASE."""
    label = "MASE, averaged over the levels" if "level" in scores else "MASE"
    scores = scores.groupby("model", sort=False, as_index=False)["mase"].mean()
    figure = Figure(figsize=(2 + 5 * (1 if curves is None else len(scores)), 4.5), layout="constrained")
    if curves is None:
        axes = figure.add_subplot(xlabel=f"{label} (lower is better)")
        axes.bar_label(axes.barh(scores["model"][::-1], scores["mase"][::-1], 0.6, color=BLUE), fmt="%.3f", padding=3)
    else:
        for place, (model, rows) in enumerate(curves.groupby("model", sort=False), 1):
            _draw_curves(figure.add_subplot(1, len(scores), place, title=model), rows)
        _legend(figure, "outside right center")
    _save(figure, path)


def _draw_curves(axes: Axes, rows: pd.DataFrame) -> None:
    for number, name in enumerate(rows.columns[2:]):
        colour, line, width = CURVES.get(name, (f"C{number - 2}", "-", 1.2))
        axes.plot(100 * rows["coverage"], rows[name], line, color=colour, linewidth=width, label=name.replace("_", " "))
    axes.set(xlabel="Forecasts kept (%)", ylabel="Their mean sMAPE", ylim=(0, None))


def plot_anomalies(panel: Panel, points: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """The series with the highest scores, with their flagged points marked."""
    ids = list(panel.ids)
    groups = [rows for _, rows in points.groupby(ids, observed=True, sort=False)] if ids else [points]
    shown = sorted(groups, key=lambda rows: -rows["score"].max())[: SHOWN // 2]
    figure = Figure(figsize=(13, 1 + 2.8 * len(shown)), layout="constrained")
    for place, rows in enumerate(shown, 1):
        axes, time, flagged = figure.add_subplot(len(shown), 1, place), rows[panel.style.time_name], rows["anomaly"]
        time = time.dt.to_timestamp() if isinstance(time.dtype, pd.PeriodDtype) else time
        axes.plot(time, rows["actual"], color=INK, linewidth=0.6, label="actual")
        axes.plot(time[flagged], rows["expected"][flagged], ".", color=BLUE, markersize=4, label="expected")
        axes.plot(time[flagged], rows["actual"][flagged], "o", color=RED, markersize=4, label="anomaly")
        _title(axes, "/".join(str(rows[column].iloc[0]) for column in ids) or panel.name(0))
    _legend(figure, "outside lower center", 3)
    _save(figure, path)


def _save(figure: Figure, path: str | os.PathLike[str]) -> None:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    with replacing(path) as file:
        figure.savefig(file, format=Path(path).suffix[1:].lower(), dpi=120)
