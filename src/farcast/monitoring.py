"""Is the model still right for the data? Drift, and the anomalies among the rows after its training end."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from farcast.data.covariates import with_future
from farcast.data.panel import Origins, Panel, ragged
from farcast.data.tables import for_caller, times
from farcast.errors import FarcastError, count
from farcast.evaluation.metrics import mean, ratio
from farcast.runtime import batches
from farcast.trained import Trained
from farcast.trust import anomalies
from farcast.trust.drift import RUN, watched

LEVELS = [80.0, 95.0]


def first_new(trained: Trained, panel: Panel) -> np.ndarray:
    """Each series' first position that training did not see. At least 1, since a forecast needs a value to go on."""
    known, recent = panel.match(trained.recent.keys), trained.recent
    return np.maximum(np.where(known < 0, trained.end + 1, (recent.starts + recent.ends)[known]) - panel.starts, 1)


def replay(
    trained: Trained, panel: Panel, origins: Origins, steps: slice, levels: list[float]
) -> dict[str, np.ndarray]:
    """Some steps of the forecasts from past origins, with what happened. Covariates past the data's end stay as they were."""
    horizon = trained.fitted.horizon
    panel = with_future(panel, None, horizon, origins, strict=False)
    parts = []
    for part in batches(len(origins), 2_000_000 // horizon):
        columns = trained.columns(panel, origins[part], levels)[0] | {"actual": panel.actuals(origins[part], horizon)}
        parts.append({name: values[:, steps].copy() for name, values in columns.items() if values.ndim == 2})
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


@dataclass(frozen=True, eq=False)
class Monitoring:
    verdict: str  # "stable", "drift" or "not enough data"
    reason: str
    since: str | None  # when the evidence for drift first sufficed
    coverage: dict[str, float]
    series: Any  # a row for each series
    columns: Any  # PSI and KS: a row for each series and column
    errors: Any  # the moving-average MAE over time, as a multiple of the usual one

    def __str__(self) -> str:
        return f"{self.verdict.capitalize()}: {self.reason}."


def monitor(trained: Trained, panel: Panel) -> Monitoring:
    baseline, block, first = trained.baseline, trained.baseline.block, first_new(trained, panel)
    known = panel.match(baseline.keys)
    begin = trained.end + 1 - panel.starts  # blocks are shared by all series, so that they can be compared
    number = int(max(np.max(-(-(panel.ends - begin) // block)), 0))
    series, place = np.divmod(np.arange(len(panel) * number), max(number, 1))
    origins = Origins(series, begin[series] + place * block)
    usable = (origins.position >= first[series]) & (origins.position < panel.ends[series]) & (known[series] >= 0)
    errors, hits = np.full((2, len(origins), block), np.nan)
    hits = np.array([hits] * len(LEVELS))
    if usable.any():
        found = replay(trained, panel, origins[usable], slice(block), LEVELS)
        errors[usable] = actual = found["actual"]
        errors[usable] -= found["forecast"]
        for hit, level in zip(hits, LEVELS, strict=True):
            hit[usable] = np.where(
                np.isnan(actual), np.nan, (found[f"lo_{level:g}"] <= actual) & (actual <= found[f"hi_{level:g}"])
            )
    errors, hits = errors.reshape(len(panel), number, block), hits.reshape(len(LEVELS), len(panel), -1)
    whole = np.sum(~np.isnan(errors), axis=2, keepdims=True) > block / 2
    alarm, overall, judged = baseline.alarms(known, np.where(whole, errors, np.nan))

    usual = np.where(known < 0, np.nan, baseline.mae[known])
    moving = pd.DataFrame(mean(np.abs(errors), axis=2).T).rolling(2 * RUN, min_periods=1).mean().to_numpy().T
    growth, ticks = mean(np.abs(errors), axis=(1, 2)) / usual, trained.end + block * np.arange(1, number + 1)
    ticks = np.minimum(ticks, (panel.starts + panel.ends).max() - 1)
    table = panel.ids.assign(
        verdict=np.where(alarm >= 0, "drift", np.where(judged, "stable", "not enough data")),
        rows=np.sum(~np.isnan(errors), axis=(1, 2)),
        mae=growth * usual,
        moving_mae=moving[:, -1] if number else np.nan,
        usual_mae=usual,
        **{f"coverage_{level:g}": mean(hit, axis=1) for hit, level in zip(hits, LEVELS, strict=True)},
    )
    start, stop = panel.offsets[:-1] + np.minimum(first, panel.ends), panel.offsets[:-1] + panel.ends
    shifts = [
        panel.ids[known >= 0].assign(
            column=name or "(target)",
            **baseline.columns[name].compare(known[known >= 0], values, start[known >= 0], stop[known >= 0]),
        )
        for name, values in watched(panel).items()
    ]
    own = shifts[0].reindex(table.index)
    table = table.assign(psi=own["psi"], ks=own["ks"])
    over_time = pd.DataFrame({"time": times(panel, ticks), "error_ratio": mean(ratio(moving, usual[:, None]), axis=0)})

    earliest = min([*alarm[alarm >= 0], *([] if overall is None else [overall])], default=None)
    if earliest is not None:
        who = (
            f"{count(int((alarm >= 0).sum()), 'series')} ({panel.names(alarm >= 0)})"
            if (alarm >= 0).any()
            else "the series together"
        )
        verdict, reason = (
            "drift",
            f"by {panel.axis.label(ticks[earliest])}, the errors of {who} had stayed beyond what validation saw",
        )
    elif judged.any():
        verdict, reason = (
            "stable",
            f"over {count(int(table['rows'].sum()), 'new value')}, errors are {mean(growth):.2f} times the usual",
        )
    elif (known >= 0).any() and (baseline.blocks[known[known >= 0]] < 3).all():
        verdict, reason = "not enough data", "the training history was too short to show what errors are usual"
    else:
        verdict, reason = (
            "not enough data",
            f"a verdict needs {RUN * block} steps of a series that the model knows, after {panel.axis.label(trained.end)}",
        )
    coverage = {f"{level:g}": float(mean(hit)) for hit, level in zip(hits, LEVELS, strict=True)}
    frames = (for_caller(frame, panel) for frame in (table, pd.concat(shifts, ignore_index=True), over_time))
    return Monitoring(
        verdict, reason, None if earliest is None else panel.axis.label(ticks[earliest]), coverage, *frames
    )


@dataclass(frozen=True, eq=False)
class Anomalies:
    events: Any  # id, start, end, peak, actual and expected there, score, points
    points: Any  # id, time, actual, expected, score (1 is the threshold), anomaly
    rate: float


def surprises(trained: Trained, panel: Panel, begin: np.ndarray, stop: np.ndarray) -> pd.DataFrame:
    """For each observed row in `begin:stop` of each series: its error over the 80% interval's half-width, for the
    forecast of one step ahead (a spike) and of about a horizon ahead (a slow departure)."""
    horizon = trained.fitted.horizon
    series, place = ragged(np.maximum(stop - begin, 0))
    position = begin[series] + place
    seen = panel.observed[panel.offsets[series] + position]
    table = pd.DataFrame({"series": series[seen], "position": position[seen], "slow": np.nan, "slow_expected": np.nan})
    series, position, stride = series[seen], position[seen], max(horizon // 4, 1)
    far = (position + panel.starts[series]) // stride * stride - panel.starts[series] - (horizon - stride)
    for name, origin, steps in (("spike", position, slice(1)), ("slow", far, slice(horizon - stride, None))):
        rows = np.flatnonzero(
            origin
            >= (
                1
                if name == "spike"
                else np.maximum(panel.season, 2 * (horizon > 1) + len(panel.values) * (horizon == 1))
            )
        )
        table[[name, f"{name}_expected"]] = np.nan
        if len(rows):
            distinct, which = np.unique(np.c_[series[rows], origin[rows]], axis=0, return_inverse=True)
            found = replay(trained, panel, Origins(*distinct.T), steps, [80])
            cell = which.ravel(), (position - origin)[rows] - (steps.start or 0)
            actual, expected = found["actual"][cell], found["forecast"][cell]
            # A bound that the floor has cut says nothing of the error's size, so the wider side serves both.
            width = np.maximum(found["hi_80"][cell] - expected, expected - found["lo_80"][cell])
            score = np.abs(actual - expected) / (width + 1e-9 * np.abs(expected) + 1e-100)
            table.loc[rows, [name, f"{name}_expected"]] = np.c_[np.minimum(score, 1e6), expected]
    return table


def find_anomalies(panel: Panel, scored: pd.DataFrame, first: Trained, rate: float) -> Anomalies:
    """`first` is the earliest model behind the scores: its validation errors give the first thresholds."""
    if scored.empty:
        raise FarcastError(
            f"There is no value after the model's training end, {panel.axis.label(first.end)}. Give newer data."
        )
    scored = scored.sort_values(["series", "position"], ignore_index=True)
    series, position = scored["series"].to_numpy(), scored["position"].to_numpy()
    ticks, horizon = panel.starts[series] + position, first.fitted.horizon
    leads = {"spike": 0, "slow": horizon - 1} if horizon > 1 else {"spike": 0}
    ratios = []
    for name, step in leads.items():
        prior = first.intervals.typical_scores(step, ndtri(0.5 + (np.arange(400) + 0.5) / 800))
        scores = scored[name].to_numpy()
        ratios.append(np.nan_to_num(scores / anomalies.thresholds(scores, ticks, rate / len(leads), prior)))
    score = np.max(ratios, axis=0)
    expected = np.where(
        (np.argmax(ratios, axis=0) > 0) & (score > 1), scored["slow_expected"], scored["spike_expected"]
    )
    points = panel.ids.iloc[series].reset_index(drop=True).assign(**{panel.style.time_name: times(panel, ticks)})
    points = points.assign(
        actual=panel.values[panel.offsets[series] + position], expected=expected, score=score, anomaly=score > 1
    )
    flagged = points[score > 1]
    grouped = flagged.groupby(anomalies.merge(series[score > 1], ticks[score > 1], max(horizon, 2)))
    peaks, time = points.loc[grouped["score"].idxmax()].reset_index(drop=True), panel.style.time_name
    events = peaks[list(panel.ids)].assign(start=grouped[time].min(), end=grouped[time].max(), peak=peaks[time])
    events = events.assign(
        actual=peaks["actual"], expected=peaks["expected"], score=peaks["score"], points=grouped.size()
    )
    return Anomalies(for_caller(events, panel), for_caller(points, panel), rate)
