"""Short views of a result, as text for a terminal and as HTML for a notebook."""

import html
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd

ROWS, LINES = 14, 8  # the most in a view


class View(NamedTuple):
    title: str
    lines: Sequence[str] = ()
    table: Any = None  # a pandas or a polars frame


class Viewed(ABC):
    """Gives a class both views."""

    @abstractmethod
    def view(self) -> View:
        """What they show."""

    def _parts(self) -> tuple[str, list[str], pd.DataFrame | None]:
        title, lines, table = self.view()
        lines = [line for line in lines if "\n" not in line]
        lines = lines[:LINES] + ([f"… and {len(lines) - LINES} more notes"] if len(lines) > LINES else [])
        return title, lines, table if table is None or isinstance(table, pd.DataFrame) else table.to_pandas()

    def __repr__(self) -> str:
        title, lines, table = self._parts()
        rows = [] if table is None else [table.to_string(**_TABLE)]
        return "\n".join([title, *rows, *(f"- {line}" for line in lines)])

    def _repr_html_(self) -> str:
        title, lines, table = self._parts()
        rows = "" if table is None else table.to_html(border=0, **_TABLE)
        items = "".join(f"<li>{html.escape(line)}</li>" for line in lines)
        return f"<div><p><strong>{html.escape(title)}</strong></p>{rows}<ul>{items}</ul></div>"


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


_TABLE = {"index": False, "max_rows": ROWS, "na_rep": "", "float_format": number}
