"""The `triage` command."""

from pathlib import Path
from typing import Annotated

from typer import Option

import farcast
from farcast.cli.options import Data, Flags, Json, Models, Output, destination
from farcast.errors import FarcastError


def triage(
    data: Data,
    reading: Flags,
    horizon: Annotated[str | None, Option("--horizon", "-H", help="Fit a risk model for this horizon.")] = None,
    pretrained: Annotated[
        bool, Option("--pretrained", help="With --horizon: use the built-in risk model, with no fit.")
    ] = False,
    using: Annotated[Path | None, Option(help="Apply a saved risk model, zero-shot.")] = None,
    adapt: Annotated[
        float | None, Option(help="With --using: first fine-tune on this share of the data's windows.")
    ] = None,
    save: Annotated[Path | None, destination("Write the risk model to this file.")] = None,
    reject: Annotated[float, Option(help="The share of histories to flag.")] = 0.2,
    model: Models = None,
    rank: Annotated[str, Option(help="Rank errors among all series, or within each: all or series.")] = "all",
    descriptors: Annotated[str, Option(help="What the risk model reads: forecast, native or tsfel.")] = "forecast",
    output: Output = None,
    json: Json = False,
) -> None:
    """Rank series by how hard they will be to forecast."""
    from farcast.cli import terminal
    from farcast.io import destinations
    from farcast.risk.options import check_share

    if (horizon is None) == (using is None) or (adapt is not None and using is None):
        raise FarcastError(
            "Give either --horizon N to fit a risk model, or --using FILE (and perhaps --adapt) to apply one."
        )
    if pretrained and (using or model or (rank, descriptors) != ("all", "forecast")):
        raise FarcastError("--pretrained fits nothing, so it takes no --using, --model, --rank or --descriptors.")
    check_share(reject, "The share to reject")
    destinations.check_outputs(
        [data, using, reading.get("events")], (output, destinations.FORMATS), (save, destinations.NOT_TABLES)
    )
    panel = farcast.read(data, **reading)
    if pretrained:
        terminal.describe(panel)
        risk = farcast.Triage.pretrained(str(horizon))
    elif using is None:
        risk = farcast.Triage.fit(panel, str(horizon), model or "auto", rank=rank, descriptors=descriptors)
    else:
        risk = farcast.Triage.load(using)
        if adapt is None:
            terminal.describe(panel)
        else:
            risk = risk.adapt(panel, adapt)
    table = risk.score(panel, reject)
    if save:
        risk.save(save)
        terminal.say(f"Saved the risk model to {save}.")
    terminal.deliver(table, output, {"honesty": risk.correlation and vars(risk.correlation)} if json else None, "risk")
