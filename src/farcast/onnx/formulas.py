"""Ridge, the calibration and the bounds as graph arithmetic, for windows with no gaps. `export` holds them to `predict`."""

from functools import reduce
from operator import add
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from farcast.data.series_table import SeriesTable
from farcast.distribution.bounds import SMALL_COUNT
from farcast.distribution.calibration import NORMAL_SIZE
from farcast.distribution.columns import OutputColumns
from farcast.distribution.conformal import normal_width
from farcast.distribution.forecast import Probabilities, piecewise_linear
from farcast.distribution.scale import history_needed, recent_steps
from farcast.models.ridge.cycles import HARMONICS
from farcast.models.ridge.model import FittedRidge
from farcast.models.ridge.preparation import LOG_OFFSET, MAX_GROWTH, Preparation
from farcast.models.ridge.weights import LinearMap
from farcast.onnx.graph import Value
from farcast.onnx.inputs import Rows
from farcast.pipeline import Pipeline

LARGEST = 3e38  # in float32


def ridge(fitted: FittedRidge, rows: Rows) -> Value:
    preparation, lags, series, x = fitted.preparation, fitted.lags, fitted.series, rows.history
    if preparation.log:
        offset = rows.of_series(series["log_offset"][:, None])
        x = (x.to("Max", 0.0) + offset).to("Log")
    taken = _known_parts(preparation, series, rows)
    for part in taken:
        x = x - part[: rows.lookback]

    mean, deviation = rows.of_series(series["mean"][:, None]), rows.of_series(series["deviation"][:, None])
    first, *others = np.unique(series["map"])
    forecast = _rolled(lags.maps[first], x, mean, deviation, rows.horizon)
    for place in others:
        own = _rolled(lags.maps[place], x, mean, deviation, rows.horizon)
        forecast = rows.of_series(series["map"][:, None] == place).to("Where", own, forecast)
    if leads := fitted.leads:
        past = rows.covariates("past", leads.encoder)[-leads.length :].to("Transpose", perm=[0, 2, 1]).reshape(0, -1)
        own = (x[-leads.length :] - x[-1:]) / deviation.positive_or(1.0)
        forecast = forecast + own.to("Concat", past, axis=1) @ leads.weights * deviation

    for part in taken:
        forecast = forecast + part[rows.lookback :]
    if not preparation.log:
        return forecast
    highest = rows.history[-rows.panel.season :].reduce("Max").to("Max", 0.0) + offset / LOG_OFFSET
    return forecast.to("Min", (highest * float(MAX_GROWTH)).to("Log")).to("Exp") - offset


def _known_parts(preparation: Preparation, series: SeriesTable, rows: Rows) -> list[Value]:
    """What the known covariates and the long season add, over the window and the horizon."""
    parts = []
    if preparation.encoder is not None:
        terms = rows.covariates("known", preparation.encoder) * rows.of_series(series["slopes"][:, None])
        parts.append(terms.reduce("Sum", 2, False))
    if preparation.cycle:
        fine = round(preparation.cycle * 1e6)  # the phase in whole numbers, as float32 cannot hold a tick
        phase = rows.ticks(np.arange(-rows.lookback, rows.horizon)) * 10**6 % fine
        turn = phase.float().reshape(0, -1, 1) * (2 * np.pi / fine)
        waves = (turn * np.repeat(np.arange(1.0, HARMONICS + 1), 2) + np.tile([0, np.pi / 2], HARMONICS)).to("Sin")
        parts.append((waves * rows.of_series(series["amplitudes"][:, None])).reduce("Sum", 2, False))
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


class Quantiles(NamedTuple):
    """A member's own."""

    probabilities: Probabilities
    offsets: list[Value]  # from its point forecast
    weight: np.ndarray  # by step


def _offset(members: list[Quantiles], rows: Rows, normal: np.ndarray) -> Value:
    """The members' mean quantile at a normal score for each series and step, less the point forecast."""
    terms, total = [], sum(member.weight for member in members)
    for member in members:
        shares = piecewise_linear(normal, ndtri(member.probabilities), np.eye(len(member.offsets))[..., None, None])
        pairs = zip(member.offsets, shares * member.weight / total, strict=True)
        terms += [offset * rows.of_series(share) for offset, share in pairs if share.any()]
    return reduce(add, terms)


def columns(
    pipeline: Pipeline, rows: Rows, point: Value, own: list[Quantiles], asked: OutputColumns
) -> dict[str, Value]:
    """The forecast and its calibrated quantiles."""
    calibration, (floor, cap) = pipeline.calibration, _limits(pipeline, rows)
    point, end = point.to("Max", floor).to("Min", cap), np.full((len(rows.panel), 1), normal_width(0.8))
    dispersion = (_offset(own, rows, end) - _offset(own, rows, -end)) / 2.0 if own else None
    scale, found = _scale(pipeline, rows, point, dispersion), {"forecast": point}
    scores = calibration.scores(asked.probabilities, pipeline.series["multiples_row"])
    for name, of_series in zip(asked.named_quantiles, scores, strict=True):
        score = rows.of_series(of_series)
        if dispersion and calibration.shape_weight:
            shaped = _offset(own, rows, of_series * NORMAL_SIZE) / dispersion.positive_or(1.0)
            shaped = dispersion.to("Greater", 0.0).to("Where", shaped * float(normal_width(0.8) / NORMAL_SIZE), score)
            score = shaped * calibration.shape_weight + score * (1 - calibration.shape_weight)
        found[name] = (point + scale * score).to("Max", floor).to("Min", cap)
        if pipeline.whole_counts and pipeline.series["counts"].any():
            whole = found[name].to("Round").to("Max", floor.to("Ceil")).to("Min", cap.to("Floor"))
            found[name] = _are_counts(pipeline, rows).to("Where", whole, found[name])
    return found


def _limits(pipeline: Pipeline, rows: Rows) -> tuple[Value, Value]:
    bounds = pipeline.options.bounds

    def limit(which: str, none: float) -> Value:
        given = getattr(bounds, which)
        if not isinstance(given, str):
            return rows.graph.constant(none if given is None else float(given))
        return rows.raw("known")[-rows.horizon :].to("Gather", bounds.column(which, rows.panel), axis=2)

    if bounds.floor != "auto":
        return limit("floor", -LARGEST), limit("cap", LARGEST)
    negative = rows.history.reduce("Min").to("Less", 0.0).to("Or", rows.of_series(pipeline.series["negative"][:, None]))
    return negative.to("Where", -LARGEST, 0.0), limit("cap", LARGEST)


def _are_counts(pipeline: Pipeline, rows: Rows) -> Value:
    x = rows.history[-history_needed(rows.horizon, rows.panel.season) :]
    whole = (x - x.to("Round")).to("Abs").reduce("Max").to("Equal", 0.0)
    small = x.to("Abs").reduce("Mean").to("Less", float(SMALL_COUNT))
    return whole.to("And", small).to("And", rows.of_series(pipeline.series["counts"][:, None]))


def _scale(pipeline: Pipeline, rows: Rows, point: Value, dispersion: Value | None) -> Value:
    """As `ScaleFeatures` has it, times the step's size and the series' factor."""
    horizon, season, calibration = rows.horizon, rows.panel.season, pipeline.calibration
    length, recent = history_needed(horizon, season), recent_steps(horizon, season)
    x, pairs = rows.history[-length:], float(length - season)
    change, step = (x[season:] - x[:-season]).to("Abs"), (x[1:] - x[:-1]).to("Abs").reduce("Mean")
    usual = (change.reduce("Sum") + step) / (pairs + 1) + step * 0.05
    base, low = usual.positive_or(1.0), x.reduce("Min")
    by_phase = (change.reshape(0, -1, season).reduce("Sum", 1, False) / base + 1.0) / (pairs / season + 1)
    features = {
        "recent volatility": (change[-recent:].reduce("Sum") / base + 1.0) / (recent + 1.0) + 0.1,
        "time of season": (by_phase + 0.02).to("Gather", np.arange(horizon) % season, axis=1) if season > 1 else None,
        "forecast level": ((point - low) / (x - low).reduce("Mean").positive_or(base)).to("Clip", 0.0, 20.0) + 0.15,
        "model dispersion": (dispersion / base).to("Clip", 1e-3, 1e3) if dispersion else None,
    }
    scale = usual * rows.of_series(pipeline.series["scale_factor"][:, None]) * calibration.step_sizes
    for name, power in calibration.powers.items():
        if feature := features[name]:
            scale = scale * feature.to("Pow", float(power))
    return scale
