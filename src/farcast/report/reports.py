"""The four reports. Each opens with the answer."""

import os
import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from farcast.data.panel import Origins, Panel
from farcast.data.summary import summary
from farcast.distribution.columns import OutputColumns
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
from farcast.report.page import Chart, Section, Table, write
from farcast.request import Request

Path = str | os.PathLike[str]
SHOWN = 24  # the most series in a report's menu


def _reading(text: Iterable[str], notes: Iterable[str] = ()) -> Section:
    return Section("What was read", [*text, *(f"Note: {note}." for note in notes if "\n" not in note)])


def _plain_time(panel: Panel, tick: int | np.integer) -> str:
    """Without seconds, if they are zero."""
    return re.sub(r"(?<= \d\d:\d\d):00(?!\.)", "", panel.axis.label(int(tick)))


def _subject(panel: Panel) -> str:
    return panel.name(0) if len(panel) == 1 else count(len(panel), "series")


def _by_series(table: pd.DataFrame, panel: Panel, order: str) -> tuple[list[str], list[pd.DataFrame], str]:
    """The picker's names, their rows and its note, for the series with the largest values in one column."""
    if not panel.ids.shape[1]:
        return [panel.name(0)], [table], ""
    grouped = table.groupby(list(panel.ids), observed=True, sort=False)
    keys = [key if isinstance(key, tuple) else (key,) for key in grouped[order].max().nlargest(SHOWN).index]
    total = grouped.ngroups
    note = f"Showing the {len(keys)} of {total:,} series with the largest {order}." if len(keys) < total else ""
    return ["/".join(map(str, key)) for key in keys], [grouped.get_group(key) for key in keys], note


def forecast_report(
    pipeline: Pipeline, panel: Panel, latest: Origins, path: Path, columns: OutputColumns, notes: list[str], caveat: str
) -> None:
    """`panel` has its future rows. To add a section, write it as those of `model_sections.py` are, and list it here."""
    selector = pipeline.selector
    found, series = explain(pipeline, panel, latest)
    table = pipeline.table(panel, Request(columns, pipeline.steps()), latest[series])[0]
    parts = charts.each_series(table, len(series))
    figures = [charts.forecast(panel, one, rows) for one, rows in zip(series, parts, strict=True)]
    text = [_forecast_answer(panel, parts), *found.summary[:3]]
    sections = [
        Section("The answer", text, [Chart("History and forecast", figures, caveat, wide=True)]),
        _reading(pipeline.read_as, [note for note in notes if not selector or note not in selector.notes]),
        model_sections.named_effects(found),
        model_sections.accuracy(found, pipeline.sampled),
        model_sections.search(found),
        model_sections.why(found, panel, len(series)),
        model_sections.oscillation(found, panel, len(series)),
        model_sections.risk(found, selector),
    ]
    kind = "riskiest" if selector else "hardest to forecast"
    note = ""
    if len(series) < len(panel):
        note = f"Showing {len(series)} of {len(panel):,} series: the largest and the {kind}."
    write(path, f"Forecast of {_subject(panel)}", sections, [panel.name(one) for one in series], note)


def _forecast_answer(panel: Panel, parts: list[pd.DataFrame]) -> str:
    rows = max(parts, key=lambda part: part[panel.style.time_name].iloc[0])  # a stale series starts earlier
    ticks, forecast = ticks_of(rows, panel), rows["forecast"]
    covers = f"The forecast covers {in_units(len(forecast), panel)} from {_plain_time(panel, ticks[0])}"
    if len(panel) > 1:
        return f"{covers}."
    when = _plain_time(panel, ticks[forecast.argmax()])
    return f"{covers}: {forecast.mean():,.5g} on average, with a peak of {forecast.max():,.5g} at {when}."


def backtest_report(result: Backtest, panel: Panel, path: Path) -> None:
    scores, rows, by_series = as_pandas(result.scores), as_pandas(result.forecasts), as_pandas(result.by_series)
    best, shares = scores.iloc[0], ("coverage", "wape", "bias", "skill", "rejected")
    own = by_series[by_series["model"] == best["model"]].drop(columns=["model", "undefined"]).sort_values("skill")
    tables = [Table("Leaderboard", scores, shares)]
    if len(panel) > 1:
        tables.append(Table(f"{best['model']} by series, worst first", own.head(12), shares))
    picker, parts, note = _by_series(rows, panel, "actual")
    figures = [_past_forecasts(part, panel.style.time_name) for part in parts]
    curves = [] if result.risk_coverage is None else as_pandas(result.risk_coverage).groupby("model")
    gains = [model_sections.risk_chart(name, curve) for name, curve in curves]
    text = _backtest_answer(panel, best, own)
    sections = [
        Section("The answer", text, [Chart("Forecasts and what happened", figures, wide=True)]),
        Section("How well each did", [f"{result.policy}."], [_error_by_step(panel, rows)], tables),
        Section("What rejecting would have gained", [], gains) if gains else None,
        _reading(summary(panel), result.notes),
    ]
    write(path, f"Backtest of {_subject(panel)}", sections, picker, note)


def _backtest_answer(panel: Panel, best: pd.Series, by_series: pd.DataFrame) -> list[str]:
    margin = "" if np.isnan(best["skill"]) else f": {against_naive(best['skill'])}"
    levels = [name.removeprefix("coverage_") for name in best.index if name.startswith("coverage_")]
    text = [f"{best['model']} did best{margin}."]
    text += [f"Its {level}% interval held {best[f'coverage_{level}']:.0%} of the time." for level in levels]
    if len(panel) > 1 and len(behind := by_series[by_series["skill"] < -0.2]):
        names = some(model_sections.joined(behind[list(panel.ids)]))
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
    horizon = int(rows.groupby([*panel.ids, "model", "cutoff"], observed=True).size().iloc[0])
    errors = (rows["actual"] - rows["forecast"]).abs()
    mae = errors.groupby([rows["model"], np.arange(len(rows)) % horizon]).mean().unstack(0)
    traces = lines(np.arange(1, horizon + 1), dict(mae.items()))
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
    sections: list[Section | None] = [
        Section("The answer", text, [Chart("Forecast error over time", [picture], wide=True)] if len(errors) else []),
        Section("In detail", [note], [], tables),
        _reading(summary(panel)),
    ]
    write(path, f"Drift check of {_subject(panel)}", sections, [])


def anomaly_report(found: Anomalies, panel: Panel, path: Path) -> None:
    points, events = as_pandas(found.points), as_pandas(found.events)
    by_chance, flagged = found.rate * len(points), int(points["anomaly"].sum())
    text = [
        f"{count(len(events), 'event')} among {len(points):,} points.",
        f"By chance alone, at most about {by_chance:.1f} points would be flagged; {flagged:,} were.",
    ]
    picker, parts, note = _by_series(points, panel, "score")
    figures = [_marked(part, panel.style.time_name) for part in parts]
    strongest = Table("Strongest first", events.sort_values("score", ascending=False))
    sections = [
        Section("The answer", text, [Chart("Values, with the unexpected ones marked", figures, wide=True)]),
        Section("Events", ["A score of 1 is the threshold."], [], [strongest]) if len(events) else None,
        _reading(summary(panel)),
    ]
    write(path, f"Anomalies in {_subject(panel)}", sections, picker, note)


def _marked(points: pd.DataFrame, time: str) -> Figure:
    drawn, flagged = charts.thinned(points, "actual"), points[points["anomaly"]].nlargest(500, "score")
    values = line(drawn[time], drawn["actual"], "actual", INK, width=0.9)
    marks = line(flagged[time], flagged["actual"], "anomaly", mode="markers", marker={"color": RED, "size": 6})
    return figure([values, marks], height=380, hovermode="closest", showlegend=True)
