"""The reports of a drift check and of anomalies."""

import numpy as np
import pandas as pd

from farcast.data.panel import Panel
from farcast.data.summary import summary
from farcast.errors import count
from farcast.io.tables import as_pandas
from farcast.monitoring.anomalies import Anomalies
from farcast.monitoring.drift import Monitoring
from farcast.report import charts
from farcast.report.charts import BLUE, FROM_ZERO, GREY, INK, RED, Figure, figure, line, lines
from farcast.report.common import Path, menu_by, subject, what_was_read
from farcast.report.menu import Menu
from farcast.report.page import Chart, Section, Table, write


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
    sections: list[Section | None] = [Section("In detail", [note], [], tables), what_was_read(summary(panel))]
    write(path, f"Drift check of {subject(panel)}", headline, sections, Menu())


def anomaly_report(found: Anomalies, panel: Panel, path: Path) -> None:
    points, events = as_pandas(found.points), as_pandas(found.events)
    by_chance, flagged = found.rate * len(points), int(points["anomaly"].sum())
    text = [
        f"{count(len(events), 'event')} among {len(points):,} points.",
        f"By chance alone, at most about {by_chance:.1f} points would be flagged; {flagged:,} were.",
    ]
    menu, parts = menu_by(points, panel, "score")
    figures = [
        charts.titled(_marked(part, panel.style.time_name), name) for name, part in zip(menu.names, parts, strict=True)
    ]
    headline = Section("The answer", text, [Chart("Values, with the unexpected ones marked", figures, wide=True)])
    strongest = Table("Strongest first", events.sort_values("score", ascending=False))
    sections = [
        Section("Events", ["A score of 1 is the threshold."], [], [strongest]) if len(events) else None,
        what_was_read(summary(panel)),
    ]
    write(path, f"Anomalies in {subject(panel)}", headline, sections, menu)


def _marked(points: pd.DataFrame, time: str) -> Figure:
    drawn, flagged = charts.thinned(points, "actual"), points[points["anomaly"]].nlargest(500, "score")
    values = line(drawn[time], drawn["actual"], "actual", INK, width=0.9)
    marks = line(flagged[time], flagged["actual"], "anomaly", mode="markers", marker={"color": RED, "size": 6})
    return figure([values, marks], height=380, hovermode="closest", showlegend=True)
