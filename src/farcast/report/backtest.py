"""The report of a backtest."""

import numpy as np
import pandas as pd

from farcast.data.ids import ALL
from farcast.data.panel import Panel
from farcast.data.summary import summary
from farcast.errors import some
from farcast.evaluation.backtest import Backtest
from farcast.explain.explanation import against_naive
from farcast.io.tables import as_pandas
from farcast.report import charts, model_sections
from farcast.report.charts import FROM_ZERO, INK, Figure, figure, line, lines
from farcast.report.common import Path, menu_by, subject, what_was_read
from farcast.report.page import Chart, Section, Table, write

BEHIND = -0.2  # the skill under which a series is to be checked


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
    menu, parts = menu_by(rows, panel, "actual")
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
        what_was_read(summary(panel), result.notes),
    ]
    write(path, f"Backtest of {subject(panel)}", headline, sections, menu)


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
