"""The four reports. Each opens with the answer."""

import os
import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from farcast.data.ids import ALL
from farcast.data.panel import Origins, Panel
from farcast.data.summary import summary
from farcast.errors import count, some
from farcast.evaluation.backtest import Backtest
from farcast.explain.explanation import against_naive, explain
from farcast.explain.ridge import in_units
from farcast.io.tables import as_pandas, ticks_of
from farcast.monitoring.anomalies import Anomalies
from farcast.monitoring.drift import Monitoring
from farcast.pipeline import Pipeline
from farcast.report import charts, model_sections
from farcast.report.charts import BLUE, FROM_ZERO, GREY, INK, RED, Figure, figure, line, lines
from farcast.report.menu import Menu, chosen_totals
from farcast.report.page import Chart, Section, Table, write
from farcast.report.pictured import Pictured, node_name
from farcast.request import Request
from farcast.totals import whole_table

Path = str | os.PathLike[str]
BEHIND = -0.2  # the skill under which a series is to be checked
SHOWN = 24  # the most series in a report's menu


def _reading(text: Iterable[str], notes: Iterable[str] = ()) -> Section:
    return Section("What was read", [*text, *(f"Note: {note}." for note in notes if "\n" not in note)])


def _plain_time(panel: Panel, tick: int | np.integer) -> str:
    """Without seconds, if they are zero."""
    return re.sub(r"(?<= \d\d:\d\d):00(?!\.)", "", panel.axis.label(int(tick)))


def _subject(panel: Panel) -> str:
    return panel.name(0) if len(panel) == 1 else count(len(panel), "series")


def _by_series(table: pd.DataFrame, panel: Panel, order: str) -> tuple[Menu, list[pd.DataFrame]]:
    """The menu and each one's rows, for the series with the largest values in one column."""
    if not panel.ids.shape[1]:
        return Menu([panel.name(0)]), [table]
    grouped = table.groupby(list(panel.ids), observed=True, sort=False)
    keys = [key if isinstance(key, tuple) else (key,) for key in grouped[order].max().nlargest(SHOWN).index]
    total = grouped.ngroups
    note = f"Showing the {len(keys)} of {total:,} series with the largest {order}." if len(keys) < total else ""
    names = [node_name(dict(zip(panel.ids, key, strict=True)), panel.spec) for key in keys]
    return Menu(names, note), [grouped.get_group(key) for key in keys]


def forecast_report(
    pipeline: Pipeline, panel: Panel, latest: Origins, path: Path, request: Request, notes: list[str], caveat: str
) -> None:
    """`panel` has its future rows. To add a section, write it as those of `model_sections.py` are, and list it here."""
    selector = pipeline.selector
    found, series = explain(pipeline, panel, latest)
    table = (
        whole_table(panel, pipeline, request) if pipeline.totals else pipeline.table(panel, request, latest[series])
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
        _reading(pipeline.read_as, [note for note in notes if not selector or note not in selector.notes]),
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
        f"Forecast of {_subject(panel)}",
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


def backtest_report(result: Backtest, panel: Panel, path: Path) -> None:
    scores, rows, by_series = as_pandas(result.scores), as_pandas(result.forecasts), as_pandas(result.by_series)
    shares, name = ("coverage", "wape", "bias", "skill", "rejected"), scores["model"].iloc[0]
    best = scores[scores["model"] == name].mean(numeric_only=True)  # over the levels, if there are any
    own = by_series[(by_series["model"] == name) & (by_series[list(panel.ids)] != ALL).all(axis=1)].drop(
        columns=["model", "undefined"]
    )
    own = own.assign(behind=own["skill"] < BEHIND).sort_values(["behind", "mae"], ascending=False, kind="stable")
    tables = [Table("Leaderboard", scores, shares)]
    if len(panel) > 1:
        tables.append(
            Table(f"{name} by series: those to check, and the most units at stake, first", own.head(12), shares)
        )
    menu, parts = _by_series(rows, panel, "actual")
    figures = [
        charts.titled(_past_forecasts(part, panel.style.time_name), name)
        for name, part in zip(menu.names, parts, strict=True)
    ]
    curves = [] if result.risk_coverage is None else as_pandas(result.risk_coverage).groupby("model")
    gains = [model_sections.risk_chart(name, curve) for name, curve in curves]
    headline = Section(
        "The answer",
        _backtest_answer(panel, name, best, own),
        [Chart("Forecasts and what happened", figures, wide=True)],
    )
    sections = [
        Section("How well each did", [f"{result.policy}."], [_error_by_step(panel, rows)], tables),
        Section("What rejecting would have gained", [], gains) if gains else None,
        _reading(summary(panel), result.notes),
    ]
    write(path, f"Backtest of {_subject(panel)}", headline, sections, menu)


def _backtest_answer(panel: Panel, model: str, best: pd.Series, by_series: pd.DataFrame) -> list[str]:
    margin = "" if np.isnan(best["skill"]) else f": {against_naive(best['skill'])}"
    levels = [name.removeprefix("coverage_") for name in best.index if name.startswith("coverage_")]
    text = [f"{model} did best{'' if panel.spec.by is None else ', on average over the levels'}{margin}."]
    text += [f"Its {level}% interval held {best[f'coverage_{level}']:.0%} of the time." for level in levels]
    if len(panel) > 1 and len(behind := by_series[by_series["behind"]]):
        names = some(model_sections.joined(behind[[name for name in panel.ids if name not in panel.spec.labels]]))
        text.append(f"Check by hand, as they were well behind seasonal naive: {names}.")
    return text


def _past_forecasts(rows: pd.DataFrame, time: str) -> Figure:
    """For one series, each model's latest forecast of each time."""
    latest = rows.drop_duplicates(["model", time], keep="last").sort_values(time)
    latest = latest.groupby("model", sort=False).tail(charts.POINTS // 3)
    actual = latest.drop_duplicates(time)
    models = lines(actual[time], {name: own["forecast"] for name, own in latest.groupby("model")})
    return figure([*models, line(None, actual["actual"], "actual", INK, width=1.1)], height=380)


def _error_by_step(panel: Panel, rows: pd.DataFrame) -> Chart:
    step = 1 + rows.groupby([*panel.ids, "model", "cutoff"], observed=True).cumcount()
    errors = (rows["actual"] - rows["forecast"]).abs()
    mae = errors.groupby([rows["model"], step]).mean().unstack(0)
    traces = lines(mae.index, dict(mae.items()))
    picture = figure(traces, "steps ahead", "MAE", showlegend=True, yaxis=FROM_ZERO)
    return Chart("Error by step ahead", [picture], wide=True)


def monitor_report(found: Monitoring, panel: Panel, path: Path, more: list[str]) -> None:
    errors, series = as_pandas(found.errors), as_pandas(found.series)
    held = {level: share for level, share in found.coverage.items() if not np.isnan(share)}
    text = [str(found), *more, *(f"The {level}% interval held {held[level]:.0%} of the time." for level in held)]
    ratios = {"moving average": errors["error_ratio"], "usual": np.ones(len(errors))}
    traces = lines(errors["time"], ratios, RED if found.verdict == "drift" else BLUE, GREY)
    picture = figure(traces, y="times the usual error", height=340, yaxis=FROM_ZERO)
    growth = (series["mae"] / series["usual_mae"]).fillna(0).to_numpy()
    tables = [
        Table("Series, worst first", series.iloc[np.argsort(-growth, kind="stable")], ("coverage", "bias")),
        Table("Distributions", as_pandas(found.columns).sort_values(["shifted", "psi"], ascending=False)),
    ]
    note = (
        "PSI and KS stand beside the largest that the training history itself reached. "
        "They show what moved; forecast error decides the verdict."
    )
    headline = Section(
        "The answer", text, [Chart("Forecast error over time", [picture], wide=True)] if len(errors) > 2 else []
    )
    sections: list[Section | None] = [Section("In detail", [note], [], tables), _reading(summary(panel))]
    write(path, f"Drift check of {_subject(panel)}", headline, sections, Menu())


def anomaly_report(found: Anomalies, panel: Panel, path: Path) -> None:
    points, events = as_pandas(found.points), as_pandas(found.events)
    by_chance, flagged = found.rate * len(points), int(points["anomaly"].sum())
    text = [
        f"{count(len(events), 'event')} among {len(points):,} points.",
        f"By chance alone, at most about {by_chance:.1f} points would be flagged; {flagged:,} were.",
    ]
    menu, parts = _by_series(points, panel, "score")
    figures = [
        charts.titled(_marked(part, panel.style.time_name), name) for name, part in zip(menu.names, parts, strict=True)
    ]
    headline = Section("The answer", text, [Chart("Values, with the unexpected ones marked", figures, wide=True)])
    strongest = Table("Strongest first", events.sort_values("score", ascending=False))
    sections = [
        Section("Events", ["A score of 1 is the threshold."], [], [strongest]) if len(events) else None,
        _reading(summary(panel)),
    ]
    write(path, f"Anomalies in {_subject(panel)}", headline, sections, menu)


def _marked(points: pd.DataFrame, time: str) -> Figure:
    drawn, flagged = charts.thinned(points, "actual"), points[points["anomaly"]].nlargest(500, "score")
    values = line(drawn[time], drawn["actual"], "actual", INK, width=0.9)
    marks = line(flagged[time], flagged["actual"], "anomaly", mode="markers", marker={"color": RED, "size": 6})
    return figure([values, marks], height=380, hovermode="closest", showlegend=True)
