"""The `score` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import farcast
from farcast.cli.options import Flags, Json, Output, destination


def score(
    forecasts: Annotated[
        list[str], Argument(help="One or more files of forecasts, from any tool.", show_default=False)
    ],
    actuals: Annotated[
        str, Argument(help="The actual values, with the history before the forecasts.", show_default=False)
    ],
    reading: Flags,
    column: Annotated[
        list[str] | None, Option(help="A column of forecasts; repeat it. Default: every column of numbers.")
    ] = None,
    by_series: Annotated[bool, Option("--by-series", help="Score each series.")] = False,
    output: Output = None,
    unmatched: Annotated[
        Path | None, destination("Also write the rows that could not be scored, with the reason.")
    ] = None,
    json: Json = False,
) -> None:
    """Score any forecasts against the actual values, and rank them.

    The flags for reading a file apply to the actual values.
    """
    from farcast.cli import terminal
    from farcast.io import destinations

    outputs = (output, destinations.FORMATS), (unmatched, destinations.FORMATS)
    destinations.check_outputs([*forecasts, actuals, reading.get("events")], *outputs)
    found = farcast.score(forecasts, actuals, columns=column, **reading)
    if unmatched:
        terminal.deliver(found.unmatched, unmatched, None)
    summary = {"notes": found.notes, "unmatched": len(found.unmatched)} if json else None
    terminal.deliver(found.by_series if by_series else found.scores, output, summary, "scores", found.notes)
