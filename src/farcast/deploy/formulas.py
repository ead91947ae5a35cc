"""Ridge, the intervals and the floor as graph arithmetic, for windows with no gaps. `export` holds them to `predict`."""

import numpy as np

from farcast.data.panel import Origins
from farcast.deploy.graph import Value
from farcast.deploy.inputs import Rows
from farcast.models.ridge.model import FittedRidge
from farcast.models.ridge.preparation import HARMONICS
from farcast.trained import Trained
from farcast.trust.difficulty import history_needed, recent_steps


def ridge(fitted: FittedRidge, rows: Rows) -> Value:
    graph, preparation, lags, length = rows.graph, fitted.preparation, fitted.lags, rows.lookback
    x, taken = rows.history, []
    if preparation.offsets is not None:
        offset = rows.of_series(preparation.offsets[:, None])
        x = (x.to("Max", 0.0) + offset).to("Log")
    if preparation.effects:
        taken.append(
            (
                rows.covariates("known", preparation.effects.encoder)
                * rows.of_series(preparation.effects.slopes[:, None])
            ).reduce("Sum", 2, False)
        )
    if preparation.cycle and preparation.amplitudes is not None:
        fine = round(preparation.cycle * 1e6)  # the phase in whole numbers, as float32 cannot hold a tick
        turn = (rows.ticks(np.arange(-length, rows.horizon)) * 10**6 % fine).float().reshape(0, -1, 1) * (
            2 * np.pi / fine
        )
        waves = (turn * np.repeat(np.arange(1.0, HARMONICS + 1), 2) + np.tile([0, np.pi / 2], HARMONICS)).to("Sin")
        taken.append((waves * rows.of_series(preparation.amplitudes[:, None])).reduce("Sum", 2, False))
    for part in taken:
        x = x - part[:length]

    mean, deviation = rows.of_series(lags.mean[:, None]), rows.of_series(lags.deviation[:, None])
    forecast = None
    for place in np.unique(lags.map_of):
        linear = lags.maps[place]
        (lookback, reach), path = linear.weights.shape, x[-len(linear.weights) :]
        for start in range(0, rows.horizon, reach):
            last = path[-1:]
            window = path[-lookback:] - last
            change = window @ linear.weights[::-1] + (mean - last) * linear.pull + deviation * linear.drift
            for span, spread in zip(linear.spans, linear.spreads, strict=True):
                change = change + window[-span:].std() * spread
            if start:
                bound = path[: lookback + reach].reduce("Max") - path[: lookback + reach].reduce("Min")
                change = change.to("Min", bound).to("Max", bound * -1.0)
            path = graph.op("Concat", path, last + change, axis=1)
        own = path[lookback : lookback + rows.horizon]
        forecast = own if forecast is None else rows.of_series(lags.map_of[:, None] == place).to("Where", own, forecast)
    assert forecast is not None
    if leads := fitted.leads:
        past = rows.covariates("past", leads.encoder)[-leads.length :].to("Transpose", perm=[0, 2, 1]).reshape(0, -1)
        own = (x[-leads.length :] - x[-1:]) / deviation.positive_or(1.0)
        forecast = forecast + graph.op("Concat", own, past, axis=1) @ leads.weights * deviation
    for part in taken:
        forecast = forecast + part[length:]
    if preparation.offsets is None:
        return forecast
    highest = rows.history[-rows.panel.season :].reduce("Max").to("Max", 0.0) + offset * 50.0
    return forecast.to("Min", (highest * 20.0).to("Log")).to("Exp") - offset


def columns(
    trained: Trained, rows: Rows, forecast: Value, spread: Value | None, levels: list[float]
) -> dict[str, Value]:
    """The floored forecast and the interval ends."""
    panel, horizon, season, floor = rows.panel, rows.horizon, rows.panel.season, trained.options.floor
    lowest = rows.graph.constant(-3e38 if floor is None else 0.0 if floor == "auto" else float(floor))
    if floor == "auto":
        negative = (
            rows.history.reduce("Min")
            .to("Less", 0.0)
            .to("Or", rows.of_series((panel.match(trained.negative) >= 0)[:, None]))
        )
        lowest = negative.to("Where", -3e38, 0.0)
    forecast = forecast.to("Max", lowest)

    length, recent = history_needed(horizon, season), recent_steps(horizon, season)
    x, pairs = rows.history[-length:], float(length - season)
    change, step = (x[season:] - x[:-season]).to("Abs"), (x[1:] - x[:-1]).to("Abs").reduce("Mean")
    usual = (change.reduce("Sum") + step) / (pairs + 1) + step * 0.05
    base, low = usual.positive_or(1.0), x.reduce("Min")
    by_phase = (change.reshape(0, -1, season).reduce("Sum", 1, False) / base + 1.0) / (pairs / season + 1)
    signs = [
        (change[-recent:].reduce("Sum") / base + 1.0) / (recent + 1.0) + 0.1,
        (by_phase + 0.02).to("Gather", np.arange(horizon) % season, axis=1) if season > 1 else None,
        ((forecast - low) / (x - low).reduce("Mean").positive_or(base)).to("Clip", 0.0, 20.0) + 0.15,
        (spread / base).to("Clip", 1e-3, 1e3) if spread else None,
    ]
    unit = usual * rows.of_series(trained.intervals.factors[:, None])
    for sign, exponent in zip(signs, trained.intervals.exponents, strict=True):
        unit = unit * sign.to("Pow", exponent) if sign else unit
    found = {"forecast": forecast}
    for level in levels:
        below, above = trained.intervals.multiples(panel, Origins(np.arange(len(panel)), panel.ends), level)
        found[f"lo_{level:g}"] = (forecast - unit * rows.of_series(below)).to("Max", lowest)
        found[f"hi_{level:g}"] = forecast + unit * rows.of_series(above)
    return found
