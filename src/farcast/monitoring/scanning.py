"""Anomalies in a whole history, from models that are refitted as it goes."""

from typing import Unpack

import numpy as np

from farcast.data.summary import summary
from farcast.errors import FarcastError
from farcast.io.reading import Source, read
from farcast.models.registry import ModelChoice
from farcast.models.ridge.search import usual_lookback
from farcast.monitoring.anomalies import RATE, Anomalies, Stage, check_rate, find_anomalies
from farcast.options import FitAndReadOptions, Options, split_options
from farcast.pipeline import Pipeline
from farcast.runtime import tell, track


def anomalies(
    data: Source,
    horizon: int | str | None = None,
    model: ModelChoice = "ridge",
    *,
    rate: float = RATE,
    **options: Unpack[FitAndReadOptions],
) -> Anomalies:
    """Find the points that a forecast did not expect.

    The model is fitted on an expanding window that doubles at each refit, so every score is out of sample.

    Args:
        data: a path, a frame or a Panel.
        horizon: how far ahead slow departures are judged; by default a season.
        model: as for `Forecaster`.
        rate: the share of ordinary points that may be flagged.
        options: those of `Forecaster` and of `read`.

    Returns:
        The `events`, and every scored value as `points`.

    Example:
        >>> farcast.anomalies("sensor.csv", rate=0.001).events
    """
    check_rate(rate)
    own, reading = split_options(options)
    panel = read(data, **reading)
    tell(summary(panel))
    first, span = int(panel.starts.min()), panel.last + 1 - int(panel.starts.min())
    if horizon is None:
        horizon = int(np.clip(panel.season, 1, max(span // 20, 1)))
    settings = Options.of(horizon, model, **own)
    wanted = max(5 * settings.steps(panel), min(usual_lookback(panel), 1000), 3 * panel.season, 200)
    warmup = max(min(wanted, span // 3), 2)
    cuts = [warmup * 2**power for power in range(40) if warmup * 2**power < span]
    if not cuts:
        raise FarcastError("There are too few values to fit a model and then score others. Give a longer history.")
    tell([f"the first {warmup:,} steps are only used to fit the model, and are not scored"])
    stages = []
    for cut, stop in track(zip(cuts, [*cuts[1:], span], strict=True), "anomalies", len(cuts)):
        begin, end = (np.minimum(first + edge - panel.starts, panel.ends) for edge in (cut, stop))
        pipeline = Pipeline.fit(panel.until(begin).with_seasons(), settings)
        stages.append(Stage(pipeline, np.maximum(begin, 1), end))
    return find_anomalies(panel, stages, rate)
