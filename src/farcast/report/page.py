"""One self-contained HTML page, made of sections. To add to a report, write a function that returns a Section."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from importlib.resources import files
from typing import Any

import jinja2
import pandas as pd

from farcast.io.destinations import replacing
from farcast.io.writing import iso_times
from farcast.report import fonts
from farcast.report.charts import Figure, says_something
from farcast.report.menu import Menu
from farcast.views import number

ROWS = 30
HEADS = {"mase": "MASE", "smape": "sMAPE", "mae": "MAE", "rmse": "RMSE", "psi": "PSI", "ks": "KS"}


@dataclass
class Chart:
    title: str
    figures: Sequence[Figure | None]  # one; or for each series of the menu one, or None
    note: str = ""
    wide: bool = False


@dataclass
class Table:
    title: str
    frame: pd.DataFrame
    shares: tuple[str, ...] = ()  # the beginnings of the names of columns to show as percentages

    def cells(self) -> list[list[tuple[str, bool]]]:
        """The header and the first rows, each cell with whether it is a number."""
        frame = iso_times(self.frame.head(ROWS))
        numeric = [frame[name].dtype.kind in "iuf" for name in frame]
        rows = [
            [self._text(cell, str(name)) for name, cell in zip(frame, row, strict=True)]
            for row in frame.itertuples(index=False)
        ]
        heads = [HEADS.get(name, str(name).replace("_", " ")) for name in frame]
        return [list(zip(row, numeric, strict=True)) for row in (heads, *rows)]

    def _text(self, cell: Any, name: str) -> str:
        if isinstance(cell, bool):
            return "yes" if cell else "no"
        if not isinstance(cell, float):
            return str(cell)
        if pd.isna(cell):
            return ""
        if name.startswith(self.shares):
            return f"{cell:.0%}"
        return number(cell)


@dataclass
class Section:
    title: str
    text: list[str] = field(default_factory=list)
    charts: list[Chart] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)


def _telling(section: Section) -> Section:
    charts = [chart for chart in section.charts if any(one and says_something(one) for one in chart.figures)]
    return replace(section, charts=charts)


def write(
    path: str | os.PathLike[str], title: str, headline: Section, sections: list[Section | None], menu: Menu
) -> None:
    """Write the page. After the headline, a chart that says nothing is left out."""
    present = [headline, *(_telling(section) for section in sections if section)]
    figures = [chart.figures for section in present for chart in section.charts]
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("farcast.report", "."), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    texts = [[section.text, [table.cells() for table in section.tables]] for section in present]
    words = json.dumps([title, menu.names, figures, texts], ensure_ascii=False)
    plotly = files("plotly").joinpath("package_data/plotly.min.js").read_text("utf-8")
    page = environment.get_template("page.html").render(
        title=title,
        sections=present,
        figures=figures,
        menu=menu,
        plotly=plotly,
        font=fonts.embedded(words),
        rows=ROWS,
    )
    with replacing(path) as file:
        file.write(page.encode())
