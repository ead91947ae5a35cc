"""The commands for a model in production."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

import farcast
from farcast.cli.options import Data, Flags, Json, Level, ModelFile, Models, Output, Plot, Report, destination
from farcast.errors import FarcastError, require

DRIFT_EXIT_STATUS = 3


def update(model: ModelFile, data: Data, reading: Flags, json: Json = False) -> None:
    """Add new rows to a saved model's history, with no refit."""
    from farcast.cli import terminal
    from farcast.data.summary import facts
    from farcast.monitoring.retraining import locked

    with locked(model.expanduser()) as forecaster:
        forecaster.update(data, **reading).save(model)
    terminal.say(f"Saved the model to {model}.")
    if json:
        history = facts(forecaster.history, int(forecaster.horizon))
        terminal.show_json({"data": history, "notes": forecaster.notes, "output": str(model)})


def monitor(
    model: ModelFile,
    data: Data,
    reading: Flags,
    retrain: Annotated[
        bool, Option("--retrain", help="On drift, fit a challenger, and keep it if it does better.")
    ] = False,
    every: Annotated[str | None, Option(help="With --retrain: also when this span has passed in the data.")] = None,
    window: Annotated[str | None, Option(help="With --retrain: fit on only this much recent history.")] = None,
    output: Output = None,
    report: Report = None,
    json: Json = False,
) -> None:
    """Check on new rows whether a saved model still holds.

    Exit status 3 means drift: its errors have grown.
    """
    from farcast.cli import terminal
    from farcast.io import destinations
    from farcast.io.reading import read_like

    if (every or window) and not retrain:
        raise FarcastError("--every and --window go with --retrain.")
    forecaster = farcast.load(model)
    stored = forecaster.history
    destinations.check_outputs(
        [model, data, stored, reading.get("events")], (output, destinations.FORMATS), (report, terminal.PAGES)
    )
    newer = read_like(data, stored, **reading)
    terminal.describe(panel := forecaster.since_training(newer))
    done = farcast.retrain(model, newer, every=every, window=window) if retrain else None
    found = done.monitoring if done else forecaster.monitor(panel)
    if report:
        from farcast.report.monitoring import monitor_report

        monitor_report(found, panel, report, [f"Retraining: {done.outcome}."] if done else [])
    terminal.say(str(found))
    columns = found.columns
    if len(shifted := columns[columns["shifted"]]):
        terminal.say(f"Distributions moved beyond their history:\n{shifted.head(10).round(3).to_string(index=False)}")
    if done:
        terminal.say(f"Retraining: {done.outcome}.")
    summary = {
        "verdict": found.verdict,
        "reason": found.reason,
        "since": found.since,
        "coverage": found.coverage,
        "bias": found.bias,
        "columns": terminal.records(columns),
    }
    summary |= {"replaced": done.replaced, "retraining": done.outcome} if done else {}
    terminal.deliver(found.series, output, summary if json else None, "series", [str(found)])
    raise Exit(DRIFT_EXIT_STATUS if found.verdict == "drift" else 0)


def anomalies(
    data: Data,
    reading: Flags,
    fitting: Flags,
    horizon: Annotated[
        str | None, Option("--horizon", "-H", help="How far ahead slow departures are judged. Default: a season.")
    ] = None,
    model: Models = None,
    using: Annotated[Path | None, Option(help="Score the rows after this saved model's training end.")] = None,
    rate: Annotated[float, Option(help="The share of ordinary points that may be flagged.")] = 0.001,
    output: Output = None,
    points: Annotated[Path | None, destination("Also write every point's score.")] = None,
    plot: Plot = None,
    report: Report = None,
    json: Json = False,
) -> None:
    """Find the values that a forecast did not expect.

    They are merged into events. The default model is ridge.
    """
    from farcast.cli import terminal
    from farcast.io import destinations

    if using and (horizon or model or fitting):
        raise FarcastError("--using takes the horizon, the model and its options from the file. Leave those out.")
    saved = farcast.load(using) if using else None
    destinations.check_outputs(
        [data, using, reading.get("events"), saved and saved.history],
        (output, destinations.FORMATS),
        (points, destinations.FORMATS),
        (plot, terminal.PICTURES),
        (report, terminal.PAGES),
    )
    if saved:
        terminal.describe(panel := saved.since_training(data, **reading))
        found = saved.anomalies(panel, rate=rate)
    else:
        panel = farcast.read(data, **reading)
        found = farcast.anomalies(panel, horizon, model or "ridge", rate=rate, **fitting)
    terminal.say(
        f"Events: {len(found.events):,}, among {len(found.points):,} points, at a false-alarm rate of {rate:g} a point."
    )
    if report:
        from farcast.report.monitoring import anomaly_report

        anomaly_report(found, panel, report)
    if points:
        terminal.deliver(found.points, points, None)
    if plot:
        from farcast.report.plot import plot_anomalies

        plot_anomalies(panel, found.points, plot)
    terminal.deliver(found.events, output, {"rate": rate, "points": len(found.points)} if json else None, "events")


def export(
    model: ModelFile,
    output: Annotated[Path, destination("The .onnx file to write.", "--output", "-o")],
    level: Level = None,
    json: Json = False,
) -> None:
    """Write a saved ridge model or network as one ONNX file."""
    from farcast.cli import terminal
    from farcast.io import destinations

    destinations.check_outputs([model], (output, (".onnx",)))
    inputs = farcast.load(model).export(output, level=level or [80, 95])
    terminal.say(
        f"Wrote {output}, with inputs "
        + ", ".join(f"{name} ({' x '.join(map(str, shape))})" for name, shape in inputs.items())
        + "."
    )
    if json:
        terminal.show_json({"output": str(output), "inputs": inputs})


def serve(
    model: ModelFile,
    host: Annotated[str, Option(help="Beyond loopback, set a bearer token in FARCAST_TOKEN.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535)] = 8000,
    max_body: Annotated[int, Option(min=1, help="The largest request, in bytes.")] = 16_000_000,
) -> None:
    """Serve a saved model's forecasts over HTTP.

    It answers POST /forecast, and picks up the model file when it is replaced.
    """
    for module in ("fastapi", "uvicorn", "prometheus_client"):
        require(module, "serve", "farcast serve")
    from farcast.server.app import serve as listen

    listen(model, host, port, max_body)
