"""Is the model still right for the data? The drift verdict on the rows after its training end."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from farcast.data.future import with_future
from farcast.data.panel import Origins, Panel
from farcast.errors import count
from farcast.evaluation.metrics import mean, ratio
from farcast.io.tables import for_caller, times
from farcast.monitoring.reference import RUN, watched
from farcast.pipeline import Trained
from farcast.runtime import batches

LEVELS = [80.0, 95.0]


def replay(
    trained: Trained, panel: Panel, origins: Origins, steps: slice, levels: list[float]
) -> dict[str, np.ndarray]:
    """Some steps of the forecasts from past origins, with what happened. Covariates past the data's end stay as they were."""
    horizon = trained.fitted.horizon
    panel = with_future(panel, None, horizon, origins, strict=False)
    parts = []
    for part in batches(len(origins), 2_000_000 // horizon):
        columns = trained.columns(panel, origins[part], levels)[0] | {"actual": panel.actuals(origins[part], horizon)}
        if "lo_80" in columns:
            # A bound that the floor has cut says nothing of the error's size, so take the wider side.
            width = np.maximum(columns["hi_80"] - columns["forecast"], columns["forecast"] - columns["lo_80"])
            columns["width"] = width
            columns["overall_width"] = np.broadcast_to(width.mean(axis=1, keepdims=True), width.shape)
        parts.append({name: values[:, steps].copy() for name, values in columns.items() if values.ndim == 2})
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


@dataclass(frozen=True, eq=False)
class Monitoring:
    verdict: str  # "stable", "drift" or "not enough data"
    reason: str
    since: str | None  # when the evidence for drift first sufficed
    delay: int | None  # the same, in steps after the training end
    coverage: dict[str, float]
    series: Any  # a row for each series
    columns: Any  # PSI and KS: a row for each series and column
    errors: Any  # the moving-average MAE over time, as a multiple of the usual one

    def __str__(self) -> str:
        return f"{self.verdict.capitalize()}: {self.reason}."


def monitor(trained: Trained, panel: Panel) -> Monitoring:
    baseline, known = trained.baseline, panel.match(trained.baseline.keys)
    errors, hits = _block_errors(trained, panel, known)
    ticks = trained.end + baseline.block * np.arange(1, errors.shape[1] + 1)  # where each block ends
    ticks = np.minimum(ticks, panel.last)
    shifts = _shifts(trained, panel, known)
    target = shifts[0].reindex(panel.ids.index)
    whole = np.sum(~np.isnan(errors), axis=2, keepdims=True) > baseline.block / 2
    shifted = (target["shifted"] == 1).to_numpy()
    alarm, overall, judged = baseline.alarms(known, np.where(whole, errors, np.nan), shifted)
    drifted = alarm >= 0

    usual = np.where(known < 0, np.nan, baseline.mae[known])
    growth = mean(np.abs(errors), axis=(1, 2)) / usual
    moving = pd.DataFrame(mean(np.abs(errors), axis=2).T).rolling(2 * RUN, min_periods=1).mean().to_numpy().T
    table = panel.ids.assign(
        verdict=np.where(drifted, "drift", np.where(judged, "stable", "not enough data")),
        rows=np.sum(~np.isnan(errors), axis=(1, 2)),
        mae=growth * usual,
        moving_mae=moving[:, -1] if len(ticks) else np.nan,
        usual_mae=usual,
        **{f"coverage_{level}": mean(hit, axis=1) for level, hit in hits.items()},
        psi=target["psi"],
        ks=target["ks"],
    )
    over_time = pd.DataFrame({"time": times(panel, ticks), "error_ratio": mean(ratio(moving, usual[:, None]), axis=0)})

    since = delay = None
    if drifted.any() or overall is not None:
        tick = ticks[min(block for block in (*alarm[drifted], overall) if block is not None)]
        since, delay = panel.axis.label(tick), int(tick - trained.end)
        who = f"{drifted.sum():,} series ({panel.names(drifted)})" if drifted.any() else "the series together"
        verdict, reason = "drift", f"by {since}, the errors of {who} had stayed beyond what validation saw"
    elif judged.any():
        values = count(int(table["rows"].sum()), "new value")
        verdict, reason = "stable", f"over {values}, errors are {mean(growth):.2f} times the usual"
    else:
        verdict, reason = "not enough data", _lacking(trained, panel, known)
    coverage = {level: float(mean(hit)) for level, hit in hits.items()}
    frames = (for_caller(frame, panel) for frame in (table, pd.concat(shifts, ignore_index=True), over_time))
    return Monitoring(verdict, reason, since, delay, coverage, *frames)


def _block_errors(trained: Trained, panel: Panel, known: np.ndarray) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The new rows' errors, as series x blocks x steps, and by level whether the interval held, as series x rows."""
    block, first = trained.baseline.block, trained.first_new(panel)
    begin = trained.end + 1 - panel.starts  # blocks are shared by all series, so that they can be compared
    number = int(max(np.max(-(-(panel.ends - begin) // block)), 0))
    series, place = np.divmod(np.arange(len(panel) * number), max(number, 1))
    origins = Origins(series, begin[series] + place * block)
    usable = (origins.position >= first[series]) & (origins.position < panel.ends[series]) & (known[series] >= 0)
    errors = np.full((len(origins), block), np.nan)
    hits = {f"{level:g}": errors.copy() for level in LEVELS}
    if usable.any():
        found = replay(trained, panel, origins[usable], slice(block), LEVELS)
        actual = found["actual"]
        errors[usable] = actual - found["forecast"]
        for level, hit in hits.items():
            inside = (found[f"lo_{level}"] <= actual) & (actual <= found[f"hi_{level}"])
            hit[usable] = np.where(np.isnan(actual), np.nan, inside)
    hits = {level: hit.reshape(len(panel), -1) for level, hit in hits.items()}
    return errors.reshape(len(panel), number, block), hits


def _shifts(trained: Trained, panel: Panel, known: np.ndarray) -> list[pd.DataFrame]:
    """For the target and then each covariate, how far each known series' new values are from its training ones."""
    seen, offsets = known >= 0, panel.offsets[:-1]
    start, stop = offsets + np.minimum(trained.first_new(panel), panel.ends), offsets + panel.ends
    tables = []
    for name, values in watched(panel).items():
        found = trained.baseline.columns[name].compare(known[seen], values, start[seen], stop[seen])
        tables.append(panel.ids[seen].assign(column=name or "(target)", **found))
    return tables


def _lacking(trained: Trained, panel: Panel, known: np.ndarray) -> str:
    """Why no series could be judged."""
    blocks, steps = trained.baseline.blocks[known[known >= 0]], RUN * trained.baseline.block
    if len(blocks) and (blocks < 3).all():
        return "the training history was too short to show what errors are usual"
    return f"a verdict needs {steps} steps of a series that the model knows, after {panel.axis.label(trained.end)}"
