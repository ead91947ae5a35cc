"""The four reports. Each opens with the answer."""

import os
import re
from typing import Any

import numpy as np
import pandas as pd

from farcast.backtesting import Backtest
from farcast.data.panel import Panel
from farcast.data.summary import summary
from farcast.data.tables import as_pandas
from farcast.errors import count, some
from farcast.explanation.explain import explain, shown
from farcast.explanation.ridge import in_units
from farcast.forecaster import Forecaster
from farcast.monitoring import Monitoring
from farcast.report import charts, model_sections
from farcast.report.charts import BLUE, GREY, INK, RED, figure, line, lines
from farcast.report.page import Chart, Section, Table, write
from farcast.surprises import Anomalies

Path = str | os.PathLike[str]
SHOWN = 24


def _reading(lines: Any, notes: Any = ()) -> Section:
    return Section("What was read", [*lines, *(f"Note: {note}." for note in notes if "\n" not in note)])


def _plain_time(label: str) -> str:
    return re.sub(r"(?<= \d\d:\d\d):00(?!\.)", "", label)


def _subject(panel: Panel) -> str:
    return panel.name(0) if len(panel) == 1 else count(len(panel), "series")


def forecast_report(model: Forecaster, panel: Panel, path: Path, levels: list[float], caveat: str = "") -> None:
    """`panel` has its future rows."""
    trained, horizon = model.trained, model.trained.fitted.horizon
    found, series = explain(trained, panel), shown(trained, panel)
    table = trained.table(panel, None, levels, panel.latest[series])[0]
    parts = model_sections.each_series(table, len(series))
    first = panel.axis.label(int((panel.starts + panel.ends).max()))
    answer = f"The forecast covers {in_units(horizon, panel)} from {_plain_time(first)}"
    if len(panel) == 1:
        peak = table.loc[table["forecast"].idxmax()]
        when = panel.axis.label(int(panel.starts[0] + panel.ends[0] + table["forecast"].argmax()))
        answer += f": {table['forecast'].mean():,.5g} on average, with a peak of {peak['forecast']:,.5g} at {_plain_time(when)}"
    picture = Chart(
        "History and forecast",
        [charts.forecast(panel, one, rows) for one, rows in zip(series, parts, strict=True)],
        caveat,
        True,
    )
    selector = trained.selector
    sections = [
        Section("The answer", [f"{answer}.", *found.summary[:3]], [picture]),
        _reading(trained.read_as, [note for note in model.notes if not selector or note not in selector.notes]),
        model_sections.accuracy(found),
        model_sections.search(found),
        model_sections.why(found, panel, len(series)),
        model_sections.oscillation(found, panel, len(series)),
        model_sections.risk(found, selector.curve if selector else None, list(selector.notes) if selector else []),
    ]
    kind = "riskiest" if selector else "hardest to forecast"
    note = f"Showing {len(series)} of {len(panel):,} series: the largest and the {kind}." * (len(series) < len(panel))
    write(path, f"Forecast of {_subject(panel)}", sections, [panel.name(one) for one in series], note)


def _by_series(table: pd.DataFrame, panel: Panel, order: str) -> tuple[list[str], list[pd.DataFrame], str]:
    """The picker's names, their rows and its note, for the series with the largest values in one column."""
    if not panel.ids.shape[1]:
        return [panel.name(0)], [table], ""
    grouped = table.groupby(list(panel.ids), observed=True, sort=False)
    keys = grouped[order].max().nlargest(SHOWN).index
    keys = [key if isinstance(key, tuple) else (key,) for key in keys]
    note = f"Showing the {len(keys)} of {grouped.ngroups:,} series with the largest {order}." * (
        len(keys) < grouped.ngroups
    )
    return ["/".join(map(str, key)) for key in keys], [grouped.get_group(key) for key in keys], note


def backtest_report(result: Backtest, panel: Panel, path: Path) -> None:
    scores, rows, time = as_pandas(result.scores), as_pandas(result.forecasts), panel.style.time_name
    best = scores.iloc[0]
    text = [
        f"{best['model']} did best"
        + (
            "."
            if np.isnan(best["skill"])
            else f": its errors were {abs(best['skill']):.0%} {'smaller' if best['skill'] >= 0 else 'larger'} than those of seasonal naive."
        )
    ]
    text += [
        f"Its {name[9:]}% interval held {best[name]:.0%} of the time."
        for name in scores
        if name.startswith("coverage_")
    ]
    by_series = as_pandas(result.by_series)
    own = by_series[by_series["model"] == best["model"]].drop(columns=["model", "undefined"]).sort_values("skill")
    if len(panel) > 1 and len(behind := own[own["skill"] < -0.2]):
        text.append(
            f"Check by hand, as they were well behind seasonal naive: {some(behind[list(panel.ids)].astype(str).agg('/'.join, axis=1))}."
        )
    picker, parts, note = _by_series(rows, panel, "actual")
    pictures = []
    for part in parts:
        latest = (
            part.drop_duplicates(["model", time], keep="last")
            .sort_values(time)
            .groupby("model", sort=False)
            .tail(charts.POINTS // 3)
        )
        actual = latest.drop_duplicates(time)
        models = lines(actual[time], {name: own["forecast"] for name, own in latest.groupby("model")})
        pictures.append(figure([*models, line(None, actual["actual"], "actual", INK, width=1.1)], height=380))
    horizon = int(rows.groupby([*panel.ids, "model", "cutoff"], observed=True).size().iloc[0])
    errors = (
        (rows["actual"] - rows["forecast"])
        .abs()
        .groupby([rows["model"], np.arange(len(rows)) % horizon])
        .mean()
        .unstack(0)
    )
    by_step = figure(
        lines(np.arange(1, horizon + 1), dict(errors.items())),
        "steps ahead",
        "MAE",
        showlegend=True,
        yaxis={"rangemode": "tozero"},
    )
    shares = ("coverage", "skill", "rejected")
    tables = [Table("Leaderboard", scores, shares)] + [
        Table(f"{best['model']} by series, worst first", own.head(12), shares)
    ] * (len(panel) > 1)
    curves = (
        []
        if result.risk_coverage is None
        else [
            model_sections.risk_chart(name, curve) for name, curve in as_pandas(result.risk_coverage).groupby("model")
        ]
    )
    sections = [
        Section("The answer", text, [Chart("Forecasts and what happened", pictures, wide=True)]),
        Section(
            "How well each did", [f"{result.policy}."], [Chart("Error by step ahead", [by_step], wide=True)], tables
        ),
        Section("What rejecting would have gained", [], curves) if curves else None,
        _reading(summary(panel), result.notes),
    ]
    write(path, f"Backtest of {_subject(panel)}", sections, picker, note)


def monitor_report(found: Monitoring, panel: Panel, path: Path, more: list[str]) -> None:
    errors, series = as_pandas(found.errors), as_pandas(found.series)
    text = [
        str(found),
        *more,
        *(
            f"The {level}% interval held {share:.0%} of the time."
            for level, share in found.coverage.items()
            if not np.isnan(share)
        ),
    ]
    traces = lines(
        errors["time"],
        {"moving average": errors["error_ratio"], "usual": np.ones(len(errors))},
        RED if found.verdict == "drift" else BLUE,
        GREY,
    )
    picture = Chart(
        "Forecast error over time",
        [figure(traces, y="times the usual error", height=340, yaxis={"rangemode": "tozero"})],
        wide=True,
    )
    worst = series.iloc[np.argsort(-(series["mae"] / series["usual_mae"]).fillna(0).to_numpy(), kind="stable")]
    tables = [
        Table("Series, worst first", worst, ("coverage",)),
        Table("Distributions", as_pandas(found.columns).sort_values(["shifted", "psi"], ascending=False)),
    ]
    note = "PSI and KS stand beside the largest that the training history itself reached. They show what moved; forecast error decides the verdict."
    write(
        path,
        f"Drift check of {_subject(panel)}",
        [
            Section("The answer", text, [picture] * (len(errors) > 0)),
            Section("In detail", [note], [], tables),
            _reading(summary(panel)),
        ],
        [],
    )


def anomaly_report(found: Anomalies, panel: Panel, path: Path) -> None:
    points, events, time = as_pandas(found.points), as_pandas(found.events), panel.style.time_name
    text = [
        f"{count(len(events), 'event')} among {len(points):,} points.",
        f"By chance alone, at most about {found.rate * len(points):.1f} points would be flagged; {int(points['anomaly'].sum()):,} were.",
    ]
    picker, parts, note = _by_series(points, panel, "score")
    pictures = []
    for part in parts:
        path_, flagged = charts.thinned(part, "actual"), part[part["anomaly"]].nlargest(500, "score")
        marks = line(flagged[time], flagged["actual"], "anomaly", mode="markers", marker={"color": RED, "size": 6})
        pictures.append(
            figure(
                [line(path_[time], path_["actual"], "actual", INK, width=0.9), marks],
                height=380,
                hovermode="closest",
                showlegend=True,
            )
        )
    listed = Section(
        "Events",
        ["A score of 1 is the threshold."],
        [],
        [Table("Strongest first", events.sort_values("score", ascending=False))],
    )
    sections = [
        Section("The answer", text, [Chart("Values, with the unexpected ones marked", pictures, wide=True)]),
        listed if len(events) else None,
        _reading(summary(panel)),
    ]
    write(path, f"Anomalies in {_subject(panel)}", sections, picker, note)
