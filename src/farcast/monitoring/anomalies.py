"""Points that a fitted model did not expect, and the events that they form.

A spike is a large error one step ahead. A slow departure is an error a horizon ahead that stays on one side for
a quarter of a horizon, or errors one step ahead that stay large. All are measured against the series' own earlier errors.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np
import pandas as pd
from scipy.special import ndtri

from farcast.data import gaps
from farcast.data.panel import Origins, Panel, ragged
from farcast.distribution.calibration import Calibration
from farcast.distribution.conformal import LEVELS, normal_width
from farcast.distribution.forecast import Forecast, interval_ends
from farcast.distribution.scale import ScaleFeatures
from farcast.errors import FarcastError
from farcast.io.tables import Table, for_caller, times
from farcast.monitoring import thresholds
from farcast.pipeline import Pipeline
from farcast.runtime import batches, track

RATE = 0.001  # the default false-alarm rate, for each point
LASTING_SHARE = 0.2  # of that rate, for errors that stay large. The other tests split the rest.
SPIKE_POINTS = 6  # that a spike and its echoes may flag; or a quarter of a horizon, if that is more
NEGLIGIBLE = 1e-5  # an error, as a share of the level
LASTING_STEPS = 24  # over which errors must stay large; or a horizon, if that is more


@dataclass(frozen=True, eq=False)
class Anomalies:
    events: Table  # id, start, end, peak, actual and expected there, score, points, anomaly ("spike" or "slow")
    points: Table  # id, time, actual, expected, score (1 is the threshold), anomaly
    rate: float


@dataclass(frozen=True, eq=False)
class Stage:
    """A model, and the rows `begin:stop` of each series that it scores."""

    pipeline: Pipeline
    begin: np.ndarray
    stop: np.ndarray


def check_rate(rate: float) -> None:
    if not (isinstance(rate, Real) and 0 < rate <= 0.2):
        raise FarcastError(f"The false-alarm rate is above 0 and at most 0.2, such as 0.001, not {rate!r}.")


def _forecasts(pipeline: Pipeline, panel: Panel, origins: Origins, steps: np.ndarray) -> list[np.ndarray]:
    """At some steps: the forecast; its 80% interval's half-width; and the factor in that for the time of season."""
    pipeline, calibration, parts = replace(pipeline, whole_counts=False), pipeline.calibration, []
    for part in batches(len(origins), 2_000_000 // pipeline.model.horizon):
        forecast = pipeline.replay(panel, origins[part], slice(None), interval_ends(80))
        low, high = forecast.interval(80)
        # An end that a bound has cut says nothing of the error's size, so take the wider side.
        half_width = np.maximum(high - forecast.point, forecast.point - low)
        if calibration.applied:  # a network's own quantiles are left out: they vary by chance from step to step
            pattern = ScaleFeatures.of(panel, origins[part], Forecast(forecast.point)).scale(calibration.powers)
        else:
            pattern = half_width / (_usual_half_width(calibration) * calibration.step_sizes + 1e-12)
        pattern = np.where(pattern > 0, pattern / (pattern.mean(axis=1, keepdims=True) + 1e-300), 1)
        parts.append([array[:, steps] for array in (forecast.point, half_width, pattern)])
    return [np.concatenate(arrays) for arrays in zip(*parts, strict=True)]


def _usual_half_width(calibration: Calibration) -> np.ndarray:
    """By step: the wider side of the pooled 80% interval, in scores."""
    return np.asarray(calibration.widths[:, np.searchsorted(LEVELS, 0.8)].max(axis=0))


def _validation_scores(calibration: Calibration) -> np.ndarray:
    """Evenly spaced quantiles of the errors one step ahead in validation, over their usual half-width."""
    normal, usual = ndtri(0.5 + (np.arange(400) + 0.5) / 800), _usual_half_width(calibration)[0]
    widths = np.maximum.accumulate(calibration.widths[:, :, 0].mean(axis=0))
    return np.asarray(np.interp(normal, normal_width(LEVELS), widths) / usual if usual > 0 else normal)


def _errors(stage: Stage, panel: Panel, truth: np.ndarray) -> pd.DataFrame:
    """For each observed row of the stage, and each kind: what was expected, the error with the intervals'
    time-of-season pattern taken out, and the size that the intervals gave such an error."""
    pipeline, horizon = stage.pipeline, stage.pipeline.model.horizon
    panel, stride = panel.with_seasons(pipeline.history.seasons), max(horizon // 4, 1)
    series, place = ragged(np.maximum(stage.stop - stage.begin, 0))
    position = stage.begin[series] + place
    seen = panel.observed[panel.offsets[series] + position]
    series, position = series[seen], position[seen]
    table = pd.DataFrame({"series": series, "position": position})
    actual = truth[panel.offsets[series] + position]
    far = (position + panel.starts[series]) // stride * stride - panel.starts[series] - (horizon - stride)
    # Both kinds read the same forecasts: the first step of each, and the last steps of some.
    origin = np.array([position, far if horizon > 1 else np.zeros_like(far)])
    kinds, rows = np.nonzero(origin >= 1)
    found, step = np.full((2, len(table), 3), np.nan), (position - origin)[kinds, rows]
    if len(rows):
        span, steps = int(position.max()) + 1, np.unique(step)
        distinct, which = np.unique(series[rows] * span + origin[kinds, rows], return_inverse=True)
        forecasts = _forecasts(pipeline, panel, Origins(*np.divmod(distinct, span)), steps)
        expected, width, pattern = (one[which, np.searchsorted(steps, step)] for one in forecasts)
        found[kinds, rows] = np.c_[(actual[rows] - expected) / pattern, expected, width / pattern]
    for kind, columns in zip(("spike", "slow"), found, strict=True):
        table[[kind, f"{kind}_expected", f"{kind}_size"]] = columns
    return table


def _all_errors(stages: Sequence[Stage], panel: Panel, truth: np.ndarray) -> pd.DataFrame:
    return pd.concat([_errors(stage, panel, truth) for stage in track(stages, "scoring", len(stages))])


def _stay_large(scored: pd.DataFrame, actual: np.ndarray, steps: int, rate: float) -> np.ndarray:
    """The score for errors that stay large, both as they are and beside the level: they may grow with that.

    Zeros are left out, or a few sales close together would be a fault of a slow seller.
    """
    rows, found = np.flatnonzero(actual), np.zeros(len(actual))
    series, errors, sizes = (
        scored[name].iloc[rows].reset_index(drop=True) for name in ("series", "spike", "spike_size")
    )
    level = pd.Series(np.abs(actual[rows])).groupby(series).rolling(steps, min_periods=1).median().to_numpy()
    zeros = pd.Series(actual == 0).groupby(scored["series"]).expanding().mean().to_numpy()
    sizes += zeros[rows] * level  # the intervals' size allows for the zeros, and so is too small for the rest
    both = (
        thresholds.relative(errors / unit, sizes / unit, series.to_numpy(), 1, NEGLIGIBLE * level / unit)
        for unit in (1, level)
    )
    found[rows] = np.minimum(*(thresholds.stay_large(one, series.to_numpy(), steps, rate) for one in both))
    return found


def _scores(panel: Panel, scored: pd.DataFrame, first: Pipeline, rate: float) -> pd.DataFrame:
    """From the errors. The `first` model's validation errors give the first thresholds."""
    if scored.empty:
        end = panel.axis.label(first.end)
        raise FarcastError(f"There is no value after the model's training end, {end}. Give newer data.")
    scored = scored.sort_values(["series", "position"], ignore_index=True)
    series, position, horizon = scored["series"].to_numpy(), scored["position"].to_numpy(), first.model.horizon
    ticks, share = panel.starts[series] + position, rate * (1 - LASTING_SHARE) / min(horizon, 2)
    least = 1e-9 * scored["spike_expected"].abs().to_numpy() + 1e-100
    spike = thresholds.relative(scored["spike"], scored["spike_size"], series, 1, least)
    prior, span = _validation_scores(first.calibration), max(horizon // 4, 1)
    large = _stay_large(
        scored, panel.values[panel.offsets[series] + position], max(horizon, LASTING_STEPS), rate * LASTING_SHARE
    )
    spike = np.nan_to_num(spike / thresholds.thresholds(spike, ticks, share, prior))
    lasting = scored["slow"].groupby(series).rolling(span).mean().reset_index(drop=True)
    slow = thresholds.relative(lasting, scored["slow_size"], series, span, least)
    # A mean of many errors is near normal, and its few independent examples could not support a fitted tail.
    limit = -ndtri(share / 2) / ndtri(0.9) if span >= 12 else thresholds.thresholds(slow, ticks, share, prior)
    slow = np.nan_to_num(slow / limit)
    score = np.maximum(spike, slow)
    expected = np.where(slow > np.maximum(spike, 1), scored["slow_expected"], scored["spike_expected"])
    return scored[["series", "position"]].assign(score=score, expected=expected, slow=slow > spike, large=large)


def find_anomalies(panel: Panel, stages: Sequence[Stage], rate: float) -> Anomalies:
    """An anomaly in a model's input spoils its next forecasts, and echoes a season later. So a point is flagged only
    if it is also unexpected when the flagged points before it are taken for gaps."""
    first, errors = stages[0].pipeline, _all_errors(stages, panel, panel.values)
    scored = _scores(panel, errors, first, rate)
    series, position, score, expected, slow, large = (scored[name].to_numpy() for name in scored)
    rows, ticks = panel.offsets[series] + position, panel.starts[series] + position
    if (score > 1).any():
        kept = panel.observed.copy()
        kept[rows[score > 1]] = False
        cleaned = replace(panel, values=gaps.fill(panel.values, kept, panel.offsets, first.history.season))
        spoiled = panel.lengths.copy()  # each series' first row whose forecast may have read a flagged point
        np.minimum.at(spoiled, series[score > 1], position[score > 1] + 1)
        later = [replace(stage, begin=np.maximum(stage.begin, spoiled)) for stage in stages]
        same = errors[errors["position"].to_numpy() < spoiled[errors["series"]]]
        again = _scores(panel, pd.concat([same, _all_errors(later, cleaned, panel.values)]), first, rate)
        score, large = np.minimum([score, large], again[["score", "large"]].to_numpy().T)
    slow, score = slow | (large > score), np.maximum(score, large)
    flagged = score > 1
    points = panel.ids.iloc[series].reset_index(drop=True).assign(**{panel.style.time_name: times(panel, ticks)})
    points = points.assign(actual=panel.values[rows], expected=expected, score=score, anomaly=flagged)
    event = thresholds.merge(series[flagged], ticks[flagged], max(first.model.horizon, 2))
    events = _events(panel, points[flagged], event, slow, max(first.model.horizon // 4, SPIKE_POINTS))
    return Anomalies(for_caller(events, panel), for_caller(points, panel), rate)


def _events(
    panel: Panel, flagged: pd.DataFrame, event: np.ndarray, slow: np.ndarray, longest_spike: int
) -> pd.DataFrame:
    """An event is a spike if its peak is one, and it has few points."""
    time, grouped = panel.style.time_name, flagged.groupby(event)
    highest = grouped["score"].idxmax().to_numpy(int)
    peaks = flagged.loc[highest].reset_index(drop=True)
    events = peaks[list(panel.ids)].assign(start=grouped[time].min(), end=grouped[time].max(), peak=peaks[time])
    events = events.assign(**peaks[["actual", "expected", "score"]], points=grouped.size())
    return events.assign(anomaly=np.where(slow[highest] | (events["points"] > longest_spike), "slow", "spike"))
