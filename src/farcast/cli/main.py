"""The `farcast` command."""

import sys
from typing import Annotated

import typer

from farcast.cli import explaining, forecasting, operating, trusting
from farcast.cli.options import grouped
from farcast.errors import FarcastError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
for command in (
    forecasting.forecast,
    forecasting.inspect,
    forecasting.backtest,
    forecasting.fit,
    forecasting.predict,
    explaining.explain,
    trusting.triage,
    operating.update,
    operating.monitor,
    operating.anomalies,
    operating.export,
    operating.serve,
):
    app.command()(grouped(command))


def _version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"farcast {version('farcast')}")
        raise typer.Exit


@app.callback()
def _farcast(
    version: Annotated[bool, typer.Option("--version", callback=_version, help="Show the version.")] = False,
) -> None:
    """Long-horizon forecasts with intervals, from your own table."""


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="farcast")
    except FarcastError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
