"""The sections about a fitted model."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from farcast.data.panel import Panel
from farcast.explain.explanation import Explanation
from farcast.report import charts
from farcast.report.charts import BLUE, FROM_ZERO, GREY, INK, each_series, figure, line, lines
from farcast.report.page import ROWS, Chart, Section, Table
from farcast.risk.rejection import Selector


def joined(ids: pd.DataFrame) -> pd.Series:
    """Each row's id columns as one name."""
    return ids.astype(str).agg("/".join, axis=1)


def for_menu(section: Section | None, places: list[int | None]) -> Section | None:
    """With its charts' figures, one for each series, in the menu's order. A total has none."""
    if section is None:
        return None
    charts = [
        replace(chart, figures=[None if at is None else chart.figures[at] for at in places]) for chart in section.charts
    ]
    return replace(section, charts=charts)


def accuracy(found: Explanation, sampled: bool) -> Section:
    steps, coverage = found.by_step, 100 * found.coverage
    by_step = lines(steps["step"], {"model": steps["mase"], "seasonal naive": steps["seasonal_naive"]}, BLUE, GREY)
    held = [
        line([45, 100], [45, 100], "as promised", GREY, dash="dot", mode="lines"),
        line(coverage["nominal"], coverage["held"], "held", BLUE, mode="lines+markers"),
    ]
    pictures = [
        Chart("Error by step ahead", [figure(by_step, "steps ahead", "MASE", yaxis=FROM_ZERO)]),
        Chart("How often the intervals held", [figure(held, "promised, %", "held, %")]),
    ]
    if found.weights is not None:
        members = found.weights.groupby("model", sort=False)
        shares = [line(rows["step"], 100 * rows["weight"], name, stackgroup="all", width=0.5) for name, rows in members]
        pictures.append(Chart("The ensemble's weights", [figure(shares, "steps ahead", "%", showlegend=True)]))
    tables = [Table("Leaderboard", found.leaderboard, ("weight",))]
    if len(found.by_series) > 1:
        worst = found.by_series.sort_values(["check", "at_stake"], ascending=False, kind="stable")
        worst = worst.head(int(np.clip(worst["check"].sum(), 8, ROWS)))
        tables.append(Table("The series to check, by the units at stake", worst, ("skill",)))
    text = [
        "These are forecasts of the later part of your own data, each from earlier rows only. Any searched "
        "settings, and an ensemble's weights, were chosen on these same forecasts, so a backtest may score worse."
    ]
    if sampled:
        text.append("They are of a sample of the series. The figures by series come from the sample's earliest fit.")
    return Section("How well it did", text, pictures, tables)


def search(found: Explanation) -> Section | None:
    if (settings := found.settings) is None:
        return None
    pooled = settings.iloc[: settings["last_step"].nunique()]
    pictures = [
        _lag_weights(found.lag_weights.drop(columns="lag").to_numpy()),
        _setting(settings, pooled["last_step"], "trailing_share", "The part of the window that sets its level."),
        _setting(settings, pooled["last_step"], "penalty", "More means noisier data, and smoother weights."),
    ]
    if pooled[["best_lookback", "lookback"]].stack().nunique() > 1:
        pictures.insert(1, _lookbacks(pooled, found.exponent))
    tables = [Table("Strongest lags", found.strongest_lags[["lag", "weight"]])]
    if found.alike is not None:
        groups = joined(found.alike.drop(columns="group")).groupby(found.alike["group"])
        listed = groups.agg(lambda names: ", ".join(names[:4]) + (", …" if len(names) > 4 else ""))
        tables.append(Table("Series that behave alike", pd.DataFrame({"number": groups.size(), "series": listed})))
    return Section("What the search says about the data", list(found.about_ridge), pictures, tables)


def _lag_weights(weights: np.ndarray) -> Chart:
    down, across = -(-len(weights) // 350), -(-weights.shape[1] // 100)
    lags, steps = np.arange(1, len(weights) + 1, down), np.arange(1, weights.shape[1] + 1, across)
    blocks = np.add.reduceat(weights, lags - 1)[:, ::across]
    grid = charts.signed_heatmap(lags, steps, blocks.T, "weight")
    picture = figure([grid], "steps back", "steps ahead", 340, hovermode="closest")
    note = "A slanted stripe is a cycle; a stripe at the left edge is the last values."
    return Chart("Weight of each lag in each step", [picture], note, wide=True)


def _lookbacks(pooled: pd.DataFrame, exponent: float) -> Chart:
    lookbacks = {"best in validation": pooled["best_lookback"], "used": pooled["lookback"]}
    traces = lines(pooled["last_step"], lookbacks, GREY, BLUE, mode="lines+markers")
    law = "" if np.isnan(exponent) else f"The best lookback goes as the horizon to the power b = {exponent:+.2f}."
    return Chart("How far back to look", [figure(traces, "steps ahead", "lookback, steps", yaxis=FROM_ZERO)], law)


def _setting(settings: pd.DataFrame, steps: pd.Series, column: str, note: str) -> Chart:
    """One of ridge's settings, by group of series and of steps."""
    groups = settings["series"].iloc[:: len(steps)]
    # Trailing spaces keep apart the names that are the same once cut.
    names = [f"{name[:22]}{'…' if len(name) > 22 else ''}{' ' * place}" for place, name in enumerate(groups)]
    grid = charts.log_heatmap(steps, names, settings[column].to_numpy().reshape(len(names), -1))
    axes = {"xaxis": {"type": "category"}, "yaxis": {"type": "category", "autorange": "reversed"}}
    picture = figure([grid], "steps ahead, up to", "", 110 + 24 * len(names), **axes, hovermode="closest")
    return Chart(column.replace("_", " ").capitalize(), [picture], note)


def why(found: Explanation, panel: Panel, number: int) -> Section | None:
    if exact := found.split is not None:
        table, text = found.split, "The forecast is exactly the recent level plus these parts."
    elif found.effects is not None:
        table, text = found.effects, "How far each moves the forecast, against a usual value of it or an ordinary day."
    else:
        return None
    names = [name for name in table.columns[table.columns.get_loc("forecast") + 1 :] if name != "level"]
    figures = []
    for rows in each_series(table, number):
        parts = {name: rows[name] for name in names if not exact or name == "lags" or rows[name].any()}
        level = f"added to a level of {rows['level'].iloc[0]:,.5g}" if exact else ""
        figures.append(figure(lines(rows[panel.style.time_name], parts), y=level, showlegend=True))
    return Section("Why this forecast", [text], [Chart("Its parts", figures, wide=True)])


def named_effects(found: Explanation) -> Section | None:
    tables = []
    if found.named_effects is not None and len(table := found.named_effects):
        largest = table.loc[table["share"].abs().sort_values(ascending=False, kind="stable").index]
        tables.append(Table("Effects, largest first", largest.drop(columns="share")))
    if found.outliers is not None:
        tables.append(
            Table(
                "Values treated as outliers, latest first",
                found.outliers.sort_values(found.outliers.columns[-2], ascending=False),
            )
        )
    text = (
        "Each effect is taken out of the history and put back into the forecast. An outlier moves the forecast little."
    )
    return Section("Effects and outliers", [text], tables=tables) if tables else None


def oscillation(found: Explanation, panel: Panel, number: int) -> Section | None:
    if found.oscillation is None:
        return None
    time, parts = panel.style.time_name, each_series(found.oscillation, number)

    def chart(title: str, **colours: str) -> Chart:
        traces = (lines(rows[time], {name: rows[name] for name in colours}, *colours.values()) for rows in parts)
        return Chart(title, [figure(one, height=220) for one in traces])

    pictures = [
        chart("The last window and the learned prior", window=INK, prior=BLUE),
        chart("Gate: 0 keeps the window, 1 takes the prior", gate=BLUE),
        chart("Amplitude", amplitude=BLUE),
        chart("Phase and frequency, in radians", phase=INK, frequency=BLUE),
    ]
    text = "It compares the window's local oscillation with its prior's, and mixes the two step by step."
    return Section("Inside AOSNet", [text], pictures)


def risk(found: Explanation, selector: Selector | None) -> Section | None:
    if selector is None:
        return None
    text = [f"{note[0].upper()}{note[1:]}." for note in selector.notes]
    pictures = [] if selector.curve is None else [risk_chart("On held-out windows", selector.curve)]
    tables = [Table("Why each was rejected", found.rejections)] if len(found.rejections) else []
    return Section("Which forecasts not to trust", text, pictures, tables)


def risk_chart(title: str, curve: pd.DataFrame) -> Chart:
    styles: dict[str, dict[str, Any]] = {
        "risk": {"colour": BLUE, "width": 3},
        "oracle": {"colour": INK, "dash": "dash"},
        "keep_all": {"colour": INK, "dash": "dot"},
        "random": {"colour": GREY},
    }
    traces = [
        line(100 * curve["coverage"], curve[name], name.replace("_", " "), **styles.get(name, {}))
        for name in curve.columns.drop(["coverage", "model"], errors="ignore")
    ]
    picture = figure(traces, "forecasts kept, %", "their mean sMAPE", 340, yaxis=FROM_ZERO)
    return Chart(title, [picture], "The oracle knows the errors beforehand, so nothing can beat it.")
