"""Is the model still right for the data? The drift verdict on the rows after its training end."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from farcast.data.panel import Origins, Panel
from farcast.distribution.forecast import interval_ends
from farcast.errors import count, some
from farcast.evaluation.metrics import mean, ratio
from farcast.io.tables import Table, as_pandas, for_caller, times
from farcast.monitoring.jumps import BLOCKS, lasting_jumps
from farcast.monitoring.reference import LEAST_BLOCKS, SUSTAINED
from farcast.monitoring.shift import shifts, watched
from farcast.pipeline import Pipeline
from farcast.views import View, Viewed

LEVELS = [80.0, 95.0]


@dataclass(frozen=True, eq=False, repr=False)
class Monitoring(Viewed):
    verdict: str  # "stable", "drift" or "not enough data"
    reason: str
    since: str | None  # when the evidence for drift first sufficed
    delay: int | None  # the same, in steps after the training end
    coverage: dict[str, float]
    bias: float  # the sum of forecast less actual, over that of the absolute actual values
    series: Table  # a row for each series
    columns: Table  # PSI and KS: a row for each series and column
    errors: Table  # the moving-average MAE over time, as a multiple of the usual one

    def __str__(self) -> str:
        bias = "" if np.isnan(self.bias) else f" The forecasts' bias is {self.bias:+.1%}."
        return f"{self.verdict.capitalize()}: {self.reason}.{bias}"

    def view(self) -> View:
        table = as_pandas(self.series).drop(columns=["moving_mae", "psi", "ks"])
        worst = np.lexsort((table["usual_mae"] - table["mae"], table["verdict"] != "drift"))
        return View(str(self), (), table.iloc[worst])


def monitor(pipeline: Pipeline, panel: Panel) -> Monitoring:
    reference, known = pipeline.drift, pipeline.series.rows(panel)
    errors, actual, covered = _block_errors(pipeline, panel, known)
    ticks = pipeline.end + reference.block * np.arange(1, errors.shape[1] + 1)  # where each block ends
    ticks = np.minimum(ticks, panel.last)
    moved = _shifts(pipeline, panel, known)
    target = moved[0].reindex(panel.ids.index)
    whole = np.sum(~np.isnan(errors), axis=2, keepdims=True) > reference.block / 2
    shifted = (target["shifted"] == 1).to_numpy()
    alarm, overall, judged = reference.alarms(pipeline.series, known, np.where(whole, errors, np.nan), shifted)
    begin, validation = pipeline.end + 1 - panel.starts, pipeline.series.lookup(panel, "residuals", np.nan)
    jump, size = lasting_jumps(panel, begin, errors, validation[..., : reference.block])
    jumped = np.where(jump >= 0, np.minimum(jump // reference.block + BLOCKS, len(ticks) - 1), -1)
    sustained, alarm = alarm >= 0, np.where((alarm < 0) | ((jumped >= 0) & (jumped < alarm)), jumped, alarm)
    drifted = alarm >= 0

    usual = pipeline.series.lookup(panel, "usual_mae", np.nan)
    growth = mean(np.abs(errors), axis=(1, 2)) / usual
    moving = pd.DataFrame(mean(np.abs(errors), axis=2).T).rolling(2 * SUSTAINED, min_periods=1).mean().to_numpy().T
    table = panel.ids.assign(
        verdict=np.where(drifted, "drift", np.where(judged, "stable", "not enough data")),
        rows=np.sum(~np.isnan(errors), axis=(1, 2)),
        mae=growth * usual,
        moving_mae=moving[:, -1] if len(ticks) else np.nan,
        usual_mae=usual,
        bias=_bias(errors, actual, (1, 2)),
        **{f"coverage_{level}": mean(inside, axis=1) for level, inside in covered.items()},
        psi=target["psi"],
        ks=target["ks"],
    )
    over_time = pd.DataFrame({"time": times(panel, ticks), "error_ratio": mean(ratio(moving, usual[:, None]), axis=0)})

    since = delay = None
    if drifted.any() or overall is not None:
        tick = ticks[min(block for block in (*alarm[drifted], overall) if block is not None)]
        since, delay = panel.axis.label(tick), int(tick - pipeline.end)
        who = f"{sustained.sum():,} series ({panel.names(sustained)})" if sustained.any() else "the series together"
        causes = (
            [f"by {since}, the errors of {who} had stayed beyond what validation saw"]
            if sustained.any() or overall is not None
            else []
        )
        if len(which := np.flatnonzero(jump >= 0)):
            jumps = (
                f"{panel.name(one)} ({size[one]:+,.4g} at {panel.axis.label(pipeline.end + 1 + jump[one])})"
                for one in which
            )
            causes.append(
                f"the level of {count(len(which), 'series')} jumped, and stayed there: {some(jumps, len(which))}"
            )
        verdict, reason = "drift", "; ".join(causes)
    elif judged.any():
        values = count(int(table["rows"].sum()), "new value")
        verdict, reason = "stable", f"over {values}, errors are {mean(growth):.2f} times the usual"
    else:
        verdict, reason = "not enough data", _why_not_judged(pipeline, panel, known)
    coverage = {level: float(mean(inside)) for level, inside in covered.items()}
    frames = (for_caller(frame, panel) for frame in (table, pd.concat(moved, ignore_index=True), over_time))
    return Monitoring(verdict, reason, since, delay, coverage, float(_bias(errors, actual, None)), *frames)


def _bias(errors: np.ndarray, actual: np.ndarray, axis: tuple[int, ...] | None) -> np.ndarray:
    return ratio(-np.nansum(errors, axis=axis), np.nansum(np.abs(actual), axis=axis))


def _block_errors(
    pipeline: Pipeline, panel: Panel, known: np.ndarray
) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]:
    """The new rows' errors and values, as series x blocks x steps, and by level whether the interval held, as series x rows."""
    block, first = pipeline.drift.block, pipeline.first_new(panel)
    begin = pipeline.end + 1 - panel.starts  # blocks are shared by all series, so that they can be compared
    number = int(max(np.max(-(-(panel.ends - begin) // block)), 0))
    series, place = np.divmod(np.arange(len(panel) * number), max(number, 1))
    origins = Origins(series, begin[series] + place * block)
    usable = (origins.position >= first[series]) & (origins.position < panel.ends[series]) & (known[series] >= 0)
    errors, values = np.full((2, len(origins), block), np.nan)
    covered = {f"{level:g}": errors.copy() for level in LEVELS}
    if usable.any():
        forecast = pipeline.replay(panel, origins[usable], slice(block), interval_ends(*LEVELS))
        values[usable] = actual = panel.actuals(origins[usable], block)
        errors[usable] = actual - forecast.point
        for level, inside in zip(LEVELS, covered.values(), strict=True):
            inside[usable] = forecast.covers(actual, level)
    covered = {level: inside.reshape(len(panel), -1) for level, inside in covered.items()}
    return errors.reshape(len(panel), number, block), values.reshape(len(panel), number, block), covered


def _shifts(pipeline: Pipeline, panel: Panel, known: np.ndarray) -> list[pd.DataFrame]:
    """For the target and then each covariate, how far each known series' new values are from its training ones."""
    seen, offsets = known >= 0, panel.offsets[:-1]
    start, stop = offsets + np.minimum(pipeline.first_new(panel), panel.ends), offsets + panel.ends
    tables = []
    for name, values in watched(panel).items():
        found = shifts(pipeline.series, known[seen], name, values, start[seen], stop[seen])
        tables.append(panel.ids[seen].assign(column=name or "(target)", **found))
    return tables


def _why_not_judged(pipeline: Pipeline, panel: Panel, known: np.ndarray) -> str:
    blocks, steps = pipeline.series["blocks"][known[known >= 0]], SUSTAINED * pipeline.drift.block
    if len(blocks) and (blocks < LEAST_BLOCKS).all():
        return "the training history was too short to show what errors are usual"
    return f"a verdict needs {steps} steps of a series that the model knows, after {panel.axis.label(pipeline.end)}"
