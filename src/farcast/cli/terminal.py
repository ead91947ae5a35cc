"""What a command shows: tables on standard output, messages and progress on standard error."""

import json
import logging
import re
import signal
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from typing import Any

import pandas as pd
from rich.cells import cell_len
from rich.console import Console, RenderableType
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Column, Table
from rich.text import Text

from farcast.data.panel import Panel
from farcast.data.summary import summary as summary_lines
from farcast.io.tables import as_pandas
from farcast.io.writing import iso_times, write_csv, write_parts, write_table
from farcast.runtime import listener, log

SHOWN_ROWS = 60
PATIENCE = 0.5  # seconds
PAGES = (".html",)
PICTURES = (".png", ".svg", ".pdf")


def printable(text: str) -> str:
    """Replace control characters, so that a name from a file cannot send escape sequences to the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "?", text)


def say(message: str) -> None:
    print(printable(message), file=sys.stderr)


def describe(panel: Panel) -> None:
    say("\n".join(summary_lines(panel)))


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        say(message if "\n" in message or (message[0].isupper() and message.endswith(".")) else f"Note: {message}.")


class _Bars(Progress):
    """A line for each stage that has lasted long enough to be worth one."""

    def get_renderables(self) -> Iterator[RenderableType]:
        yield self.make_tasks_table([task for task in self.tasks if (task.elapsed or 0) > PATIENCE])


_showing: list[_Bars] = []


@contextmanager
def narrating(command: str) -> Iterator[None]:
    """Show the library's notes, and on a terminal, its progress."""
    columns = TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    bars = _Bars(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    bars.add_task(f"farcast {command}", total=None)
    tasks: dict[str, TaskID] = {}

    def show(stage: str, done: int, total: int) -> None:
        if stage not in tasks:
            tasks[stage] = bars.add_task(f"  {stage}", total=total if total > 1 else None)
        bars.update(tasks[stage], completed=done)
        if done >= total:
            bars.remove_task(tasks.pop(stage))

    handler, level = _Notes(), log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    token = listener.set(show if sys.stderr.isatty() else None)
    try:
        if sys.stderr.isatty():
            _showing.append(bars)
            bars.start()
        yield
    finally:
        _end_progress()
        listener.reset(token)
        log.removeHandler(handler)
        log.setLevel(level)


def _end_progress() -> None:
    """Before anything goes to standard output, which the bars would draw over."""
    while _showing:
        _showing.pop().live.stop()


def show(text: str) -> None:
    _end_progress()
    print(printable(text))


@contextmanager
def tidy_exit() -> Iterator[None]:
    """Exit cleanly on SIGTERM, so that scratch files are removed. Silence Dask's log, as farcast reports its errors."""

    def stop(number: int, frame: object) -> None:
        sys.exit(128 + number)

    logging.getLogger("distributed.client").disabled = True
    earlier = signal.signal(signal.SIGTERM, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, earlier)


def stream(parts: Iterable[pd.DataFrame], output: Path | None) -> None:
    parts = map(as_pandas, parts)
    if output is not None:
        say(f"Wrote {write_parts(parts, output):,} rows to {output}.")
        return
    _end_progress()
    for number, part in enumerate(parts):
        write_csv(part, sys.stdout.buffer, header=not number, dates=False)
        sys.stdout.buffer.flush()


def records(table: pd.DataFrame) -> Any:
    return json.loads(iso_times(as_pandas(table)).to_json(orient="records", double_precision=15))


def show_json(summary: dict[str, Any]) -> None:
    _end_progress()
    print(json.dumps(json.loads(json.dumps(summary), parse_constant=lambda _: None), indent=2))  # NaN is not JSON


def show_table(table: pd.DataFrame) -> None:
    _end_progress()
    if not sys.stdout.isatty():
        sys.stdout.flush()
        write_csv(table, sys.stdout.buffer)
        return
    console, shown = Console(), iso_times(table.head(SHOWN_ROWS))
    cells = {name: [printable(name).replace("coverage_", "cover "), *map(_cell, shown[name])] for name in table}
    labels = list(takewhile(lambda name: table[name].dtype.kind not in "fb", table))
    for place, names in enumerate(_side_by_side(cells, labels, console.width)):
        heads = (
            Column(
                Text(cells[name][0]), justify="right" if table[name].dtype.kind in "iuf" else "left", overflow="fold"
            )
            for name in names
        )
        view = Table(*heads, box=None, pad_edge=False, padding=(0, 1))
        for row in zip(*(cells[name][1:] for name in names), strict=True):
            view.add_row(*map(Text, row))
        console.line(min(place, 1))
        console.print(view)
    if len(table) > SHOWN_ROWS:
        say(f"... and {len(table) - SHOWN_ROWS:,} more rows. Use -o FILE or a pipe for all of them.")


def _side_by_side(cells: dict[str, list[str]], labels: list[str], width: int) -> Iterator[list[str]]:
    """The columns in groups that each fit the terminal. Later groups begin with the `labels` again."""
    sizes, group = {name: max(map(cell_len, texts)) + 2 for name, texts in cells.items()}, list[str]()
    for name in cells:
        if set(group) - set(labels) and sum(sizes[one] for one in (*group, name)) > width + 2:
            yield group
            group = [label for label in labels if label in group]
        group.append(name)
    yield group


def _cell(cell: object) -> str:
    if isinstance(cell, float):
        return "" if cell != cell else f"{cell:,.0f}" if abs(cell) >= 10_000 else f"{cell:.4g}"
    return printable(str(cell))


def deliver(
    table: pd.DataFrame,
    output: Path | None,
    summary: dict[str, Any] | None,
    name: str = "forecast",
    notes: Sequence[str] = (),
) -> None:
    """To the file if there is one. Otherwise to standard output, inside the summary if that was asked for.

    A table of None has been written already. A workbook holds the `notes` too.
    """
    if output is not None and table is not None:
        write_table(as_pandas(table), output, notes=notes)
        say(f"Wrote {len(table):,} rows to {output}.")
    if summary is not None:
        show_json(summary | ({"output": str(output)} if output else {name: records(table)}))
    elif output is None:
        show_table(as_pandas(table))
