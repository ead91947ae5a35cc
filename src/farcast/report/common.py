"""What all the reports share."""

import os
from collections.abc import Iterable

import pandas as pd

from farcast.data.panel import Panel
from farcast.errors import count
from farcast.report.menu import Menu
from farcast.report.page import Section
from farcast.report.pictured import node_name

Path = str | os.PathLike[str]
SHOWN = 24  # the most series in a report's menu


def what_was_read(text: Iterable[str], notes: Iterable[str] = ()) -> Section:
    return Section("What was read", [*text, *(f"Note: {note}." for note in notes if "\n" not in note)])


def subject(panel: Panel) -> str:
    return panel.name(0) if len(panel) == 1 else count(len(panel), "series")


def menu_by(table: pd.DataFrame, panel: Panel, order: str) -> tuple[Menu, list[pd.DataFrame]]:
    """The menu and each one's rows, for the series with the largest values in one column."""
    if not panel.ids.shape[1]:
        return Menu([panel.name(0)]), [table]
    grouped = table.groupby(list(panel.ids), observed=True, sort=False)
    keys = [key if isinstance(key, tuple) else (key,) for key in grouped[order].max().nlargest(SHOWN).index]
    total = grouped.ngroups
    note = f"Showing the {len(keys)} of {total:,} series with the largest {order}." if len(keys) < total else ""
    names = [node_name(dict(zip(panel.ids, key, strict=True)), panel.spec) for key in keys]
    return Menu(names, note), [grouped.get_group(key) for key in keys]
