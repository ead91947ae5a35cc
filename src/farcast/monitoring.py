"""Is the model still right for the data? The drift verdict on the rows after its training end."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from farcast.data.future import with_future
from farcast.data.panel import Origins, Panel
from farcast.data.tables import for_caller, times
from farcast.errors import count
from farcast.evaluation.metrics import mean, ratio
from farcast.runtime import batches
from farcast.trained import Trained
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
        if (
            "lo_80" in columns
        ):  # a bound that the floor has cut says nothing of the error's size, so take the wider side
            width = np.maximum(columns["hi_80"] - columns["forecast"], columns["forecast"] - columns["lo_80"])
            columns |= {
                "width": width,
                "overall_width": np.broadcast_to(width.mean(axis=1, keepdims=True), width.shape),
            }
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
    start, stop = panel.offsets[:-1] + np.minimum(first, panel.ends), panel.offsets[:-1] + panel.ends
    shifts = [
        panel.ids[known >= 0].assign(
            column=name or "(target)",
            **baseline.columns[name].compare(known[known >= 0], values, start[known >= 0], stop[known >= 0]),
        )
        for name, values in watched(panel).items()
    ]
    own = shifts[0].reindex(panel.ids.index)
    shifted = (own["shifted"] == 1).to_numpy()
    alarm, overall, judged = baseline.alarms(known, np.where(whole, errors, np.nan), shifted)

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
        verdict,
        reason,
        None if earliest is None else panel.axis.label(ticks[earliest]),
        None if earliest is None else int(ticks[earliest] - trained.end),
        coverage,
        *frames,
    )
