"""The `farcast` command."""

import errno
import os
import sys
from typing import Annotated, NoReturn

import typer

from farcast.cli import explaining, forecasting, operating, scoring, triage
from farcast.cli.options import grouped
from farcast.errors import FarcastError
from farcast.memory import memory_explained

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
for command in (
    forecasting.forecast,
    forecasting.inspect,
    forecasting.backtest,
    scoring.score,
    forecasting.fit,
    forecasting.predict,
    explaining.explain,
    triage.triage,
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
