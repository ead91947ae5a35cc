"""The report of a forecast. It opens with the answer."""

import re

import numpy as np

from farcast.answering import table_of_series
from farcast.data.panel import Origins, Panel
from farcast.explain.explanation import explain
from farcast.explain.ridge import in_units
from farcast.io.tables import ticks_of
from farcast.pipeline import Pipeline
from farcast.report import charts, model_sections
from farcast.report.common import Path, subject, what_was_read
from farcast.report.menu import Menu, chosen_totals
from farcast.report.page import Chart, Section, write
from farcast.report.pictured import Pictured
from farcast.request import Request
from farcast.runtime import stage
from farcast.totals import whole_table


@stage("writing the report")
def forecast_report(
    pipeline: Pipeline, panel: Panel, latest: Origins, path: Path, request: Request, notes: list[str], caveat: str
) -> None:
    """`panel` has its future rows. To add a section, write it as those of `model_sections.py` are, and list it here."""
    selector = pipeline.selector
    found, series = explain(pipeline, panel, latest)
    table = (
        whole_table(panel, pipeline, request)
        if pipeline.totals
        else table_of_series(pipeline, panel, request, latest[series])
    )[0]
    pictured = Pictured(panel, table, request.span)
    hierarchy, by_size = pictured.hierarchy, pictured.by_size
    own = [
        node
        for node in dict.fromkeys([*by_size, *(hierarchy.totals + series)])
        if node - hierarchy.totals in series and pictured.has(node)
    ]
    nodes = [*chosen_totals(hierarchy, by_size), *own]
    places = [int(np.searchsorted(series, node - hierarchy.totals)) if node in own else None for node in nodes]
    figures = [charts.forecast(pictured, node) for node in nodes]
    text = [_forecast_answer(pictured, nodes[0], request), *found.summary[:3]]
    sections = [
        what_was_read(pipeline.read_as, [note for note in notes if not selector or note not in selector.notes]),
        model_sections.named_effects(found),
        model_sections.accuracy(found, pipeline.sampled),
        model_sections.search(found),
        model_sections.for_menu(model_sections.why(found, panel, len(series)), places),
        model_sections.for_menu(model_sections.oscillation(found, panel, len(series)), places),
        model_sections.risk(found, selector),
    ]
    note, names = "", [pictured.name(node) for node in nodes]
    if len(series) < len(panel):
        note = f"Showing {len(own)} of {len(panel):,} series: the largest, and those to check with the most units at stake."
    menu = Menu.of_nodes(hierarchy, nodes, names, note) if pipeline.totals else Menu(names, note)
    write(
        path,
        f"Forecast of {subject(panel)}",
        Section("The answer", text, [Chart("History and forecast", figures, caveat, wide=True)]),
        sections,
        menu,
    )


def _forecast_answer(pictured: Pictured, node: int, request: Request) -> str:
    panel, rows = pictured.panel, pictured.rows(node)
    ticks, forecast = ticks_of(rows, panel), rows["forecast"]
    first, highest = (_plain_time(panel, tick) for tick in (ticks[0], ticks[forecast.argmax()]))
    covers = f"is the {pictured.what}" if request.span else f"covers {in_units(len(forecast), panel)}"
    covers = f"The forecast {covers} from {first}"
    if len(panel) > 1 and node:
        return f"{covers}."
    top = (
        f"at most {_figure(forecast.max())}, in the one from"
        if request.span
        else f"with a peak of {_figure(forecast.max())} at"
    )
    values = _figure(forecast.mean()) + (f" on average, {top} {highest}" if len(rows) > 1 else "")
    return f"{covers}. All series together come to {values}." if len(panel) > 1 else f"{covers}: {values}."


def _figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 10_000 else f"{value:,.5g}"


def _plain_time(panel: Panel, tick: int | np.integer) -> str:
    """Without seconds, if they are zero."""
    return re.sub(r"(?<= \d\d:\d\d):00(?!\.)", "", panel.axis.label(int(tick)))
