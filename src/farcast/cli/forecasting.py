"""The commands that fit, forecast and compare."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import farcast
from farcast.cli.options import Data, Flags, Future, Horizon, Json, Level, ModelFile, Models, Output, Plot, Report
from farcast.errors import FarcastError


def _forecaster(horizon: str, models: list[str] | None, fitting: Flags) -> "farcast.Forecaster":
    return farcast.Forecaster(horizon, models or "auto", **fitting)


def _summary(forecaster: "farcast.Forecaster", panel: "farcast.Panel") -> Flags:
    from farcast.data.summary import facts

    name = forecaster.options.model.name
    return {"data": facts(panel), "model": name, "horizon": forecaster.horizon, "notes": forecaster.notes}


def _draw(panel: "farcast.Panel", table: Any, plot: Path | None) -> None:
    if plot is not None:
        from farcast.cli.terminal import say
        from farcast.report.plot import plot_forecast

        plot_forecast(panel, table, plot)
        say(f"Drew {plot}.")


def forecast(
    data: Data,
    horizon: Horizon,
    reading: Flags,
    fitting: Flags,
    model: Models = None,
    output: Output = None,
    plot: Plot = None,
    report: Report = None,
    future: Future = None,
    level: Level = None,
    json: Json = False,
) -> None:
    """Fit and forecast in one go."""
    from farcast.cli import terminal
    from farcast.data.writing import FORMATS
    from farcast.forecaster import prepared

    terminal.check_outputs([data, future], (output, FORMATS), (plot, terminal.PICTURES), (report, terminal.PAGES))
    forecaster, levels = _forecaster(horizon, model, fitting), level or [80, 95]
    with terminal.narrating():
        panel = prepared(forecaster, data, future, levels, reading)
        table = forecaster.fit(panel).predict(level=levels)
    _draw(panel, table, plot)
    if report:
        forecaster.report(report, panel, level=levels)
    terminal.deliver(table, output, _summary(forecaster, panel) if json else None)


def fit(
    data: Data,
    horizon: Horizon,
    output: Annotated[Path, Option("--output", "-o", help="The model file to write.", show_default=False)],
    reading: Flags,
    fitting: Flags,
    model: Models = None,
    json: Json = False,
) -> None:
    """Train once, and save the model."""
    from farcast.cli import terminal

    terminal.check_outputs([data], (output, ()))
    forecaster = _forecaster(horizon, model, fitting)
    with terminal.narrating():
        panel = farcast.read(data, **reading)
        forecaster.fit(panel).save(output)
    terminal.say(f"Saved the model to {output}.")
    if json:
        terminal.show_json(_summary(forecaster, panel) | {"output": str(output)})


def predict(
    model: ModelFile,
    reading: Flags,
    data: Annotated[str | None, Argument(help="Newer history or new series. Default: the training data's end.")] = None,
    output: Output = None,
    plot: Plot = None,
    future: Future = None,
    level: Level = None,
    cutoff: Annotated[
        list[str] | None, Option("--cutoff", "--cutoffs", help="Forecast from this time; repeat it.")
    ] = None,
    every: Annotated[
        str | None,
        Option(help="Forecast from every so many steps after the training end. With - as DATA, as rows arrive."),
    ] = None,
    json: Json = False,
) -> None:
    """Forecast with a saved model, without refitting."""
    from farcast.cli import terminal
    from farcast.data.writing import FORMATS

    terminal.check_outputs([model, data, future], (output, FORMATS), (plot, terminal.PICTURES))
    if plot and cutoff:
        raise FarcastError("--plot draws one forecast from the end of the data, so it cannot go with --cutoff.")
    forecaster = farcast.load(model)
    if every is not None:
        from farcast.cli.following import follow

        if data is None or cutoff or plot or json:
            raise FarcastError("--every needs DATA, and does not go with --cutoff, --plot or --json.")
        levels = level or [80, 95]
        if data == "-":
            parts = follow(forecaster, every, future, levels, reading)
        else:
            terminal.describe(history := forecaster.read(data, **reading))
            parts = forecaster.slide(history, every, future=future, level=levels)
        terminal.stream(map(terminal.plain, parts), output)
        return
    with terminal.narrating():
        panel = None if data is None else forecaster.read(data, **reading)
        table = forecaster.predict(panel, future=future, level=level or [80, 95], cutoffs=cutoff or None)
    table = terminal.plain(table)
    panel = forecaster.trained.recent if panel is None else panel
    _draw(panel, table, plot)
    terminal.deliver(table, output, _summary(forecaster, panel) if json else None)


def backtest(
    data: Data,
    horizon: Horizon,
    reading: Flags,
    fitting: Flags,
    model: Annotated[list[str] | None, Option("--model", "-m", help="A model to score; repeat it.")] = None,
    windows: Annotated[int | None, Option(help="How many windows. Default: 5, if the data allows.")] = None,
    stride: Annotated[str | None, Option(help="Steps between cutoffs. Default: the horizon.")] = None,
    refit: Annotated[bool, Option(help="Fit anew at each cutoff, or once at the first.")] = True,
    by_series: Annotated[bool, Option("--by-series", help="Score each series.")] = False,
    output: Output = None,
    forecasts: Annotated[Path | None, Option(help="Also write every forecast, beside its actual value.")] = None,
    plot: Annotated[Path | None, Option(help="Draw the scores, or with --reject the risk-coverage curves.")] = None,
    report: Report = None,
    level: Level = None,
    json: Json = False,
) -> None:
    """Compare models on rolling origins."""
    from farcast.cli import terminal
    from farcast.data.writing import FORMATS

    terminal.check_outputs(
        [data], (output, FORMATS), (forecasts, FORMATS), (plot, terminal.PICTURES), (report, terminal.PAGES)
    )
    with terminal.narrating():
        panel = farcast.read(data, **reading)
        result = farcast.backtest(
            panel, horizon, model or ["auto", "seasonal-naive"],
            windows=windows, stride=stride, refit=refit, level=level or [80, 95], **fitting,
        )  # fmt: skip
    if forecasts:
        terminal.deliver(result.forecasts, forecasts, None)
    if plot:
        from farcast.report.plot import plot_backtest

        plot_backtest(result.scores, result.risk_coverage, plot)
    if report:
        from farcast.report.reports import backtest_report

        backtest_report(result, panel, report)
    summary = {"policy": result.policy, "notes": result.notes} if json else None
    if result.risk_coverage is not None:
        terminal.say("Mean error of the forecasts kept, by what ranks them:")
        terminal.say(
            result.risk_coverage[result.risk_coverage["coverage"].isin([1, 0.9, 0.8, 0.7, 0.5])]
            .round(2)
            .to_string(index=False)
        )
        summary = summary and summary | {"risk_coverage": terminal.records(result.risk_coverage)}
    terminal.deliver(result.by_series if by_series else result.scores, output, summary, "scores")


def inspect(data: Data, reading: Flags, json: Json = False) -> None:
    """Show what was understood: layout, roles, frequency, seasons, gaps and repairs."""
    from farcast.cli import terminal
    from farcast.data.summary import facts
    from farcast.errors import some

    found = facts(farcast.read(data, **reading))
    if json:
        terminal.show_json(found)
        return
    for name, value in found.items():
        lines = value if name == "repairs" else [some(value, limit=30)] if isinstance(value, list) else [value]
        for line in lines if value or name in ("missing", "seasons") else []:
            print(terminal.printable(f"{name.replace('_', ' '):<12} {line if line != '' else 'none'}"))
