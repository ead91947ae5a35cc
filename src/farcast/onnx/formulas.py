"""Ridge, the intervals and the floor as graph arithmetic, for windows with no gaps. `export` holds them to `predict`."""

import numpy as np

from farcast.distribution.scale import history_needed, recent_steps
from farcast.models.ridge.cycles import HARMONICS
from farcast.models.ridge.model import FittedRidge
from farcast.models.ridge.preparation import Preparation
from farcast.models.ridge.weights import LinearMap
from farcast.onnx.graph import Value
from farcast.onnx.inputs import Rows
from farcast.pipeline import Trained


def ridge(fitted: FittedRidge, rows: Rows) -> Value:
    preparation, lags, x = fitted.preparation, fitted.lags, rows.history
    if preparation.offsets is not None:
        offset = rows.of_series(preparation.offsets[:, None])
        x = (x.to("Max", 0.0) + offset).to("Log")
    taken = _known_parts(preparation, rows)
    for part in taken:
        x = x - part[: rows.lookback]

    mean, deviation = rows.of_series(lags.mean[:, None]), rows.of_series(lags.deviation[:, None])
    first, *others = np.unique(lags.map_of)
    forecast = _rolled(lags.maps[first], x, mean, deviation, rows.horizon)
    for place in others:
        own = _rolled(lags.maps[place], x, mean, deviation, rows.horizon)
        forecast = rows.of_series(lags.map_of[:, None] == place).to("Where", own, forecast)
    if leads := fitted.leads:
        past = rows.covariates("past", leads.encoder)[-leads.length :].to("Transpose", perm=[0, 2, 1]).reshape(0, -1)
        own = (x[-leads.length :] - x[-1:]) / deviation.positive_or(1.0)
        forecast = forecast + own.to("Concat", past, axis=1) @ leads.weights * deviation

    for part in taken:
        forecast = forecast + part[rows.lookback :]
    if preparation.offsets is None:
        return forecast
    highest = rows.history[-rows.panel.season :].reduce("Max").to("Max", 0.0) + offset * 50.0
    return forecast.to("Min", (highest * 20.0).to("Log")).to("Exp") - offset


def _known_parts(preparation: Preparation, rows: Rows) -> list[Value]:
    """What the known covariates and the long season add, over the window and the horizon."""
    parts = []
    if effects := preparation.effects:
        terms = rows.covariates("known", effects.encoder) * rows.of_series(effects.slopes[:, None])
        parts.append(terms.reduce("Sum", 2, False))
    if preparation.cycle and preparation.amplitudes is not None:
        fine = round(preparation.cycle * 1e6)  # the phase in whole numbers, as float32 cannot hold a tick
        phase = rows.ticks(np.arange(-rows.lookback, rows.horizon)) * 10**6 % fine
        turn = phase.float().reshape(0, -1, 1) * (2 * np.pi / fine)
        waves = (turn * np.repeat(np.arange(1.0, HARMONICS + 1), 2) + np.tile([0, np.pi / 2], HARMONICS)).to("Sin")
        parts.append((waves * rows.of_series(preparation.amplitudes[:, None])).reduce("Sum", 2, False))
    return parts


def _rolled(linear: LinearMap, x: Value, mean: Value, deviation: Value, horizon: int) -> Value:
    """One map's forecast, fed back to it until the horizon is covered."""
    lookback, reach = linear.weights.shape
    path = x[-lookback:]
    for start in range(0, horizon, reach):
        last = path[-1:]
        window = path[-lookback:] - last
        change = window @ linear.weights[::-1] + (mean - last) * linear.pull + deviation * linear.drift
        for span, spread in zip(linear.spans, linear.spreads, strict=True):
            change = change + window[-span:].std() * spread
        if start:
            bound = path[: lookback + reach].reduce("Max") - path[: lookback + reach].reduce("Min")
            change = change.to("Min", bound).to("Max", bound * -1.0)
        path = path.to("Concat", last + change, axis=1)
    return path[lookback : lookback + horizon]


def columns(
    trained: Trained, rows: Rows, forecast: Value, spread: Value | None, levels: list[float]
) -> dict[str, Value]:
    """The floored forecast and the interval ends."""
    floor = _floor(trained, rows)
    forecast = forecast.to("Max", floor)
    unit, found = _unit(trained, rows, forecast, spread), {"forecast": forecast}
    for level in levels:
        below, above = trained.intervals.multiples(rows.panel, rows.panel.latest, level)
        found[f"lo_{level:g}"] = (forecast - unit * rows.of_series(below)).to("Max", floor)
        found[f"hi_{level:g}"] = forecast + unit * rows.of_series(above)
    return found


def _floor(trained: Trained, rows: Rows) -> Value:
    if (floor := trained.options.floor) != "auto":
        return rows.graph.constant(-3e38 if floor is None else float(floor))
    is_negative = rows.history.reduce("Min").to("Less", 0.0)
    was_negative = rows.of_series((rows.panel.match(trained.negative) >= 0)[:, None])
    return is_negative.to("Or", was_negative).to("Where", -3e38, 0.0)


def _unit(trained: Trained, rows: Rows, forecast: Value, spread: Value | None) -> Value:
    """The size of error that the interval ends are multiples of."""
    horizon, season = rows.horizon, rows.panel.season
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
    return unit
