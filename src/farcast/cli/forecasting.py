"""The commands that fit, forecast and compare."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import farcast
from farcast.cli.options import (
    By,
    Data,
    Flags,
    Future,
    Horizon,
    Json,
    ModelFile,
    Models,
    Paths,
    Plot,
    Report,
    Table,
    destination,
)
from farcast.errors import FarcastError

if TYPE_CHECKING:
    from farcast.data.index import SeriesIndex
    from farcast.distributed.shards import Shards
    from farcast.request import Request


@contextmanager
def _reading(
    data: Any, reading: Flags, cluster: Flags, saved: "farcast.Forecaster | None" = None
) -> "Iterator[farcast.Panel | Shards]":
    """The data, after a `saved` model's history, with the cluster connected."""
    from farcast.cli.terminal import tidy_exit
    from farcast.distributed.reading import opened

    how = cluster.get("scheduler"), cluster.get("scratch"), reading
    with tidy_exit(), saved.opened(data, *how) if saved else opened(data, None, *how) as source:
        yield source


def _summary(forecaster: "farcast.Forecaster", data: "SeriesIndex", steps: int | None = None) -> Flags:
    from farcast.data.summary import facts

    options = forecaster.options
    found = {"data": facts(data, options.steps(data)), "model": options.model.name}
    return found | {"horizon": steps or options.steps(data), "notes": forecaster.notes}


def _draw(
    forecaster: "farcast.Forecaster",
    data: "farcast.Panel | Shards",
    request: "Request",
    table: Any,
    plot: Path | None,
    output: Path | None,
) -> Any:
    """Draw the table if that was asked for, and then write it. Gives None if it was written."""
    from farcast.cli.terminal import say
    from farcast.distributed.reading import as_panel
    from farcast.io.writing import write_output

    if plot:
        from farcast.report.pictured import Pictured
        from farcast.report.plot import plot_forecast

        plot_forecast(Pictured(as_panel(data), table, request.span), plot)
        say(f"Drew {plot}.")
    if output is None or table is None:
        return table
    write_output([table], output, data, forecaster.about(data, request))
    return None


def forecast(
    data: Data,
    horizon: Horizon,
    reading: Flags,
    fitting: Flags,
    columns: Flags,
    spans: Flags,
    cluster: Flags,
    model: Models = None,
    by: By = None,
    paths: Paths = None,
    output: Table = None,
    plot: Plot = None,
    report: Report = None,
    future: Future = None,
    json: Json = False,
) -> None:
    """Forecast a table, with intervals."""
    from farcast.cli import terminal
    from farcast.distributed.reading import as_panel
    from farcast.io import destinations
    from farcast.io.future import read_future
    from farcast.request import Wanted

    destinations.check_outputs(
        [data, future, reading.get("events")],
        (output, destinations.TABLES),
        (plot, terminal.PICTURES),
        (report, terminal.PAGES),
    )
    forecaster, asked = (
        farcast.Forecaster(horizon, model or "auto", **fitting),
        Wanted.of(**columns, **spans, paths=paths),
    )
    with _reading(data, reading | {"by": by}, cluster) as source:
        known = read_future(future, source)  # once, as it may be standard input
        table = forecaster.fit_and_forecast(source, asked, known, None if plot else output, keep=bool(report))
        if report:
            forecaster.report(
                report, as_panel(source), future=known, level=asked.columns.levels, point=columns.get("point"), **spans
            )
        request = asked.request(source, forecaster.options.steps(source))
        table = _draw(forecaster, source, request, table, plot, output)
    terminal.deliver(table, output, _summary(forecaster, source, request.steps - request.gap) if json else None)


def fit(
    data: Data,
    horizon: Horizon,
    output: Annotated[Path, destination("The model file to write.", "--output", "-o")],
    reading: Flags,
    fitting: Flags,
    cluster: Flags,
    model: Models = None,
    by: By = None,
    json: Json = False,
) -> None:
    """Fit once, and save the model."""
    from farcast.cli import terminal
    from farcast.io import destinations

    destinations.check_outputs([data, reading.get("events")], (output, destinations.NOT_TABLES))
    forecaster = farcast.Forecaster(horizon, model or "auto", **fitting)
    with _reading(data, reading | {"by": by}, cluster) as source:
        forecaster.fit(source, scratch=cluster.get("scratch")).save(output)
    terminal.say(f"Saved the model to {output}.")
    if json:
        terminal.show_json(_summary(forecaster, source) | {"output": str(output)})


def predict(
    model: ModelFile,
    reading: Flags,
    columns: Flags,
    spans: Flags,
    cluster: Flags,
    data: Annotated[str | None, Argument(help="Newer rows or new series. Default: the model's history.")] = None,
    horizon: Annotated[
        str | None, Option("--horizon", "-H", help="Fewer steps than the model's horizon, or a shorter span.")
    ] = None,
    paths: Paths = None,
    seed: Annotated[int | None, Option(help="For --paths. Default: that of the fit.")] = None,
    output: Table = None,
    plot: Plot = None,
    future: Future = None,
    cutoff: Annotated[
        list[str] | None, Option("--cutoff", "--cutoffs", help="Forecast from this time; repeat it.")
    ] = None,
    every: Annotated[
        str | None,
        Option(help="Forecast from every so many steps after the model's history. With - as DATA, as rows arrive."),
    ] = None,
    json: Json = False,
) -> None:
    """Forecast with a saved model, without refitting."""
    from farcast.cli import following, terminal
    from farcast.io import destinations
    from farcast.request import Wanted

    if plot and cutoff:
        raise FarcastError("--plot draws one forecast from the end of the data, so it cannot go with --cutoff.")
    forecaster = farcast.load(model)
    inputs = [model, data, future, reading.get("events"), forecaster.history]
    destinations.check_outputs(inputs, (output, destinations.TABLES), (plot, terminal.PICTURES))
    asked: Flags = {"horizon": horizon, "future": future} | columns | spans
    if every is not None:
        if data is None or cutoff or plot or json or cluster or paths:
            raise FarcastError(
                "--every needs DATA, and does not go with --cutoff, --plot, --json, --paths or a cluster."
            )
        terminal.stream(following.sliding(forecaster, data, every, asked, reading), output)
        return
    with _reading(data, reading, cluster, forecaster) as source:
        asked |= {"cutoffs": cutoff or None, "paths": paths, "seed": seed}
        table = forecaster.predict(None if data is None else source, output=None if plot else output, **asked)
        wanted = Wanted.of(**columns, **spans, paths=paths)
        request = wanted.request(source, forecaster.shared.steps(horizon, wanted.gap_steps(source)))
        table = _draw(forecaster, source, request, table, plot, output)
    terminal.deliver(table, output, _summary(forecaster, source, request.steps - request.gap) if json else None)


def backtest(
    data: Data,
    horizon: Horizon,
    reading: Flags,
    fitting: Flags,
    columns: Flags,
    spans: Flags,
    cluster: Flags,
    model: Annotated[list[str] | None, Option("--model", "-m", help="A model to score; repeat it.")] = None,
    by: By = None,
    windows: Annotated[int | None, Option(help="How many windows. Default: 5, if the data allows.")] = None,
    stride: Annotated[str | None, Option(help="Steps between cutoffs. Default: the horizon.")] = None,
    refit: Annotated[
        bool | None,
        Option(
            help="Search and calibrate anew at each cutoff, or fit only once. Default: new weights at each cutoff.",
            show_default=False,
        ),
    ] = None,
    by_series: Annotated[bool, Option("--by-series", help="Score each series.")] = False,
    output: Table = None,
    forecasts: Annotated[Path | None, destination("Also write every forecast, beside its actual value.")] = None,
    plot: Annotated[Path | None, destination("Draw the scores, or with --reject the risk-coverage curves.")] = None,
    report: Report = None,
    json: Json = False,
) -> None:
    """See how models would have done on the recent past."""
    from farcast.cli import terminal
    from farcast.io import destinations

    tables = (output, destinations.TABLES), (forecasts, destinations.TABLES)
    destinations.check_outputs(
        [data, reading.get("events")], *tables, (plot, terminal.PICTURES), (report, terminal.PAGES)
    )
    with _reading(data, reading | {"by": by}, cluster) as source:
        gathered = bool(report or (forecasts and not destinations.is_folder(forecasts)))
        result = farcast.backtest(
            source, horizon, model or ["auto", "seasonal-naive"], windows=windows, stride=stride, refit=refit,
            forecasts=gathered or forecasts or False, **columns, **spans, **fitting,
        )  # fmt: skip
        if report:
            from farcast.distributed.reading import as_panel
            from farcast.report.backtest import backtest_report

            backtest_report(result, as_panel(source), report)
    if forecasts:
        terminal.deliver(result.forecasts, forecasts, None)
    if plot:
        from farcast.report.plot import plot_backtest

        plot_backtest(result.scores, result.risk_coverage, plot)
    summary = {"policy": result.policy, "notes": result.notes} if json else None
    if (curves := result.risk_coverage) is not None:
        shown = curves[curves["coverage"].isin([1, 0.9, 0.8, 0.7, 0.5])].round(2)
        terminal.say(f"Mean sMAPE of the forecasts kept, by what ranks them:\n{shown.to_string(index=False)}")
        summary = summary and summary | {"risk_coverage": terminal.records(curves)}
    terminal.deliver(
        result.by_series if by_series else result.scores,
        output,
        summary,
        "scores",
        [f"Backtest: {result.policy}", *result.notes],
    )


def inspect(data: Data, reading: Flags, cluster: Flags, json: Json = False) -> None:
    """Show how a file is understood: its series, time steps, gaps and repairs."""
    from farcast.cli import terminal
    from farcast.data.summary import facts
    from farcast.errors import some

    with _reading(data, reading, cluster) as source:
        found = facts(source)
    if json:
        terminal.show_json(found)
        return
    for name, value in found.items():
        lines = value if name == "repairs" else [some(value, limit=30)] if isinstance(value, list) else [value]
        for line in lines if value or name in ("missing", "seasons") else []:
            terminal.show(f"{name.replace('_', ' '):<12} {line if line != '' else 'none'}")
