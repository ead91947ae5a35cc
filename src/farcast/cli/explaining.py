"""The `explain` command."""

from pathlib import Path
from typing import Annotated

import farcast
from farcast.cli.options import Future, Json, ModelFile, destination


def explain(
    model: ModelFile,
    output: Annotated[Path | None, destination("Write the full report as one .html page.", "--output", "-o")] = None,
    future: Future = None,
    json: Json = False,
) -> None:
    """Show what the model learned about the data."""
    from farcast.cli import terminal
    from farcast.io import destinations

    destinations.check_outputs([model, future], (output, terminal.PAGES))
    forecaster = farcast.load(model)
    if output:
        forecaster.report(output, future=future)
        terminal.say(f"Wrote {output}.")
    if json:
        found = forecaster.explain(future=future)
        tables = (
            "leaderboard by_series coverage named_effects outliers settings strongest_lags alike rejections".split()
        )
        facts = {name: terminal.records(table) for name in tables if (table := getattr(found, name)) is not None}
        terminal.show_json({"summary": found.summary, "exponent": found.exponent} | facts)
    elif not output:
        heading = f"{forecaster.options.model.name}, {forecaster.horizon} steps ahead."
        terminal.show(f"{heading}\n{forecaster.explain(future=future)}")
