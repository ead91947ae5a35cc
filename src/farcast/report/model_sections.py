"""The sections about a fitted model."""

from typing import Any

import numpy as np
import pandas as pd

from farcast.data.panel import Panel
from farcast.explanation.explain import Explanation
from farcast.report.charts import BLUE, GREY, INK, figure, heatmap, line, lines
from farcast.report.page import Chart, Section, Table


def each_series(table: pd.DataFrame, number: int) -> list[pd.DataFrame]:
    size = len(table) // number
    return [table.iloc[place * size : (place + 1) * size] for place in range(number)]


def accuracy(found: Explanation) -> Section:
    steps, coverage = found.by_step, 100 * found.coverage
    by_step = lines(steps["step"], {"model": steps["mase"], "seasonal naive": steps["seasonal_naive"]}, BLUE, GREY)
    held = [
        line([45, 100], [45, 100], "as promised", GREY, dash="dot", mode="lines"),
        line(coverage["nominal"], coverage["held"], "held", BLUE, mode="lines+markers"),
    ]
    charts = [
        Chart("Error by step ahead", [figure(by_step, "steps ahead", "MASE", yaxis={"rangemode": "tozero"})]),
        Chart("How often the intervals held", [figure(held, "promised, %", "held, %")]),
    ]
    if found.weights is not None:
        shares = [
            line(rows["step"], 100 * rows["weight"], name, stackgroup="all", width=0.5)
            for name, rows in found.weights.groupby("model", sort=False)
        ]
        charts.append(Chart("The ensemble's weights", [figure(shares, "steps ahead", "%", showlegend=True)]))
    tables = [Table("Leaderboard", found.leaderboard, ("weight",))]
    if len(found.by_series) > 1:
        worst = found.by_series.sort_values(["check", "skill"], ascending=[False, True]).head(8)
        tables.append(Table("The series most in need of a look", worst, ("skill",)))
    return Section(
        "How well it did",
        ["These are forecasts of the later part of your own data, made without seeing it."],
        charts,
        tables,
    )


def search(found: Explanation) -> Section | None:
    if found.settings is None:
        return None
    settings, weights = found.settings, found.lag_weights.drop(columns="lag").to_numpy()
    pooled = settings.iloc[: settings["last_step"].nunique()]
    reach = lines(
        pooled["last_step"],
        {"best in validation": pooled["best_lookback"], "used": pooled["lookback"]},
        GREY,
        BLUE,
        mode="lines+markers",
    )
    law = (
        ""
        if np.isnan(found.exponent)
        else f"The best lookback goes as the horizon to the power b = {found.exponent:+.2f}."
    )
    down, across = -(-len(weights) // 350), -(-weights.shape[1] // 100)
    blocks = np.add.reduceat(weights, np.arange(0, len(weights), down))[:, ::across]
    picture = heatmap(
        np.arange(1, len(weights) + 1, down),
        np.arange(1, weights.shape[1] + 1, across),
        blocks.T,
        "weight",
        signed=True,
    )
    charts = [
        Chart(
            "Weight of each lag in each step",
            [figure([picture], "steps back", "steps ahead", 340, hovermode="closest")],
            "A slanted stripe is a cycle; a stripe at the left edge is the last values.",
            True,
        ),
        Chart(
            "How far back to look",
            [figure(reach, "steps ahead", "lookback, steps", yaxis={"rangemode": "tozero"})],
            law,
        ),
    ]
    names = [
        f"{name[:22]}{'…' * (len(name) > 22)}{' ' * place}"
        for place, name in enumerate(settings["series"].iloc[:: len(pooled)])
    ]
    notes = {
        "trailing_share": "The part of the window that sets its level.",
        "penalty": "More means noisier data, and smoother weights.",
    }
    for name, note in notes.items():
        grid = heatmap(pooled["last_step"], names, settings[name].to_numpy().reshape(len(names), -1), "", log=True)
        layout = {
            "xaxis": {"type": "category"},
            "yaxis": {"type": "category", "autorange": "reversed"},
            "hovermode": "closest",
        }
        charts.append(
            Chart(
                name.replace("_", " ").capitalize(),
                [figure([grid], "steps ahead, up to", "", 110 + 24 * len(names), **layout)],
                note,
            )
        )
    tables = [Table("Strongest lags", found.strongest_lags[["lag", "weight"]])]
    if found.alike is not None:
        named = found.alike.drop(columns="group").astype(str).agg("/".join, axis=1).groupby(found.alike["group"])
        groups = pd.DataFrame(
            {"number": named.size(), "series": named.agg(lambda names: ", ".join(names[:4]) + ", …" * (len(names) > 4))}
        )
        tables.append(Table("Series that behave alike", groups))
    return Section("What the search says about the data", list(found.summary[3:]), charts, tables)


def why(found: Explanation, panel: Panel, number: int) -> Section | None:
    table = found.effects if found.split is None else found.split
    if table is None:
        return None
    time, names = panel.style.time_name, list(table.columns[table.columns.get_loc("forecast") + 1 :])
    text = "How far each covariate moves the forecast, against leaving it at its usual value."
    figures = []
    for rows in each_series(table, number):
        parts = {
            name: rows[name]
            for name in names
            if name != "level" and (found.split is None or rows[name].any() or name == "lags")
        }
        figures.append(
            figure(
                lines(rows[time], parts),
                y="" if found.split is None else f"added to a level of {rows['level'].iloc[0]:,.5g}",
                showlegend=True,
            )
        )
    if found.split is not None:
        text = "The forecast is exactly the recent level plus these parts."
    return Section("Why this forecast", [text], [Chart("Its parts", figures, wide=True)])


def oscillation(found: Explanation, panel: Panel, number: int) -> Section | None:
    if found.oscillation is None:
        return None
    groups = {
        "The last window and the learned prior": ["window", "prior"],
        "Gate: 0 keeps the window, 1 takes the prior": ["gate"],
        "Amplitude": ["amplitude"],
        "Phase and frequency, in radians": ["phase", "frequency"],
    }
    charts = [
        Chart(
            title,
            [
                figure(
                    lines(rows[panel.style.time_name], dict(rows[names].items()), *[INK, BLUE][-len(names) :]),
                    height=220,
                )
                for rows in each_series(found.oscillation, number)
            ],
        )
        for title, names in groups.items()
    ]
    return Section(
        "Inside AOSNet",
        ["It compares the window's local oscillation with its prior's, and mixes the two step by step."],
        charts,
    )


def risk(found: Explanation, curve: pd.DataFrame | None, notes: list[str]) -> Section | None:
    if found.rejections is None:
        return None
    tables = [Table("Why each was rejected", found.rejections)] if len(found.rejections) else []
    return Section(
        "Which forecasts not to trust",
        [f"{note[0].upper()}{note[1:]}." for note in notes],
        [] if curve is None else [risk_chart("On held-out windows", curve)],
        tables,
    )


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
    return Chart(
        title,
        [figure(traces, "forecasts kept, %", "their mean sMAPE", 340, yaxis={"rangemode": "tozero"})],
        "The oracle knows the errors beforehand, so nothing can beat it.",
    )
