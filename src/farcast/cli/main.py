"""The `farcast` command."""

import errno
import functools
import os
import sys
from collections.abc import Callable
from typing import Annotated, Any, NoReturn

import typer

from farcast.cli import explaining, forecasting, operating, scoring, triage
from farcast.cli.options import grouped
from farcast.errors import FarcastError
from farcast.memory import memory_explained

FORECASTING, CHECKING, OPERATING = "Make a forecast", "Check it", "Keep it running"
# Each command's heading in the help, and an example of it.
COMMANDS: dict[Callable[..., None], tuple[str, str]] = {
    forecasting.inspect: (FORECASTING, "sales.xlsx"),
    forecasting.forecast: (FORECASTING, 'load.csv --horizon "1 week" --known temperature -o week.csv'),
    forecasting.backtest: (CHECKING, "sales.csv --horizon 6 -m auto -m theta"),
    scoring.score: (CHECKING, "plan.xlsx sales.csv"),
    explaining.explain: (CHECKING, "load.farcast -o report.html"),
    triage.triage: (CHECKING, "sales.csv --horizon 6"),
    forecasting.fit: (OPERATING, 'load.csv --horizon "1 week" --known temperature -o load.farcast'),
    forecasting.predict: (OPERATING, "load.farcast load_today.csv --horizon 24"),
    operating.update: (OPERATING, "load.farcast load_today.csv"),
    operating.monitor: (OPERATING, "load.farcast load_today.csv"),
    operating.anomalies: (OPERATING, "sensor.csv --plot anomalies.png"),
    operating.export: (OPERATING, "ridge.farcast -o ridge.onnx"),
    operating.serve: (OPERATING, "load.farcast --port 8000"),
}


def _narrated(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def run(**given: Any) -> None:
        from farcast.cli.terminal import narrating

        with narrating(command.__name__):
            command(**given)

    return run


app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    epilog='Example: farcast forecast sales.csv --horizon "6 months" -o plan.xlsx\n\nEach command has its own --help.',
)
for command, (heading, example) in COMMANDS.items():
    run = grouped(command if command is operating.serve else _narrated(command))
    app.command(rich_help_panel=heading, epilog=f"Example: farcast {command.__name__} {example}")(run)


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
        with memory_explained():
            _run()
    except FarcastError as error:
        _fail(str(error))
    except BrokenPipeError:  # the reader closed the pipe early, as `head` does
        sys.exit(1)
    except OSError as error:
        _fail(_with_remedy(error))


def _run() -> None:
    try:
        app(prog_name="farcast")
    finally:
        try:
            print(end="", flush=True)
        except OSError:
            # Python would try what is left once more as it exits, and print that error too.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise


def _with_remedy(error: OSError) -> str:
    cause = str(error.strerror or error).rstrip(".") + (f": {error.filename}" if error.filename else "")
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"{cause}. Free some space for the output and in the temporary folder, or write elsewhere."
    return f"{cause}. Check the files and folders that this command uses, and their permissions."


def _fail(message: str) -> NoReturn:
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(2)
