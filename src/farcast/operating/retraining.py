"""Retraining: a saved model gives way only to a challenger that beats it on rows that neither has seen."""

import os
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from farcast import monitoring, storage
from farcast.data.destinations import check_destination, replacing
from farcast.data.panel import Origins, Panel
from farcast.data.time.frequency import steps_in
from farcast.errors import FarcastError
from farcast.evaluation import metrics
from farcast.forecaster import load
from farcast.monitoring import Monitoring
from farcast.trained import Trained
from farcast.trust.drift import RUN


@dataclass(frozen=True, eq=False)
class Retraining:
    monitoring: Monitoring  # of the model as it was
    replaced: bool
    outcome: str
    fitted: bool = False  # whether a challenger was


def challenge(champion: Trained, panel: Panel, window: int | None = None) -> tuple[Trained | None, str]:
    """Fit on all but the latest rows, and compare on those. A challenger that wins is fitted again, on them too."""
    horizon, last = champion.fitted.horizon, panel.last
    held = int(min(max((last - champion.end) // 3, 1), max(2 * horizon, 2 * champion.baseline.block, 8)))
    cut = last - held + 1 - panel.starts

    def fitted(rows: Panel) -> Trained:
        trained = Trained.of(rows.tail(window) if window else rows, replace(champion.options, horizon=horizon))
        return replace(trained, negative=np.union1d(trained.negative, champion.negative))

    challenger = fitted(panel.until(np.minimum(cut, panel.ends)))
    unseen = np.maximum(panel.ends - cut, 0) * (cut > 0)
    origins = Origins.sample(np.arange(len(panel)), cut, unseen, max(200_000 // horizon, 100))
    old, new = _mase(champion, panel, origins), _mase(challenger, panel, origins)
    scores = f"MASE is {old:.3f} for the model and {new:.3f} for a challenger"
    return (fitted(panel) if new < old else None), f"on the last {held} steps, which neither trained on, {scores}"


def _mase(trained: Trained, panel: Panel, origins: Origins) -> float:
    found = monitoring.replay(trained, panel, origins, slice(None), [])
    scale = metrics.naive_error(panel, origins)[:, None]
    return float(metrics.mean(metrics.ratio(np.abs(found["actual"] - found["forecast"]), scale)))


def review(
    champion: Trained, panel: Panel, every: int | None = None, window: int | None = None
) -> tuple[Retraining, Trained | None]:
    """Monitor, challenge if that is due, and give the model that should take over, if any.

    The first model after a change has seen little of it, yet its errors are no longer unusual. So after a drift, a
    challenge is also due each time that the history since the change has doubled.
    """
    report = monitoring.monitor(champion, panel)
    passed = panel.last - champion.end
    learnt = np.inf if champion.changed is None else champion.end - champion.changed
    sustained = RUN * champion.baseline.block
    due = report.verdict == "drift" or passed >= min(every or np.inf, max(learnt, sustained))
    if passed < 2 or not due:
        return Retraining(report, False, "no retraining is due"), None
    challenger, outcome = challenge(champion, panel, window)
    if challenger is None:
        return Retraining(report, False, f"kept the model: {outcome}", True), None
    changed = champion.changed
    if report.delay is not None and learnt > 4 * passed:  # a new change, and not the last one again
        changed = champion.end + report.delay - sustained
    return Retraining(report, True, f"replaced the model: {outcome}", True), replace(challenger, changed=changed)


def retrain(
    path: str | os.PathLike[str],
    data: Any,
    *,
    every: int | str | None = None,
    window: int | str | None = None,
    **reading: Any,
) -> Retraining:
    """Monitor a saved model, and on drift, or once `every` has passed in the data, try to better it.

    window: fit on only this much recent history. A replaced model is kept beside the new one, as PATH.previous.
    """
    path = check_destination(path).resolve()
    load(path)  # before a lock file is made beside it
    with FileLock(f"{path}.lock"):  # a second run waits, then judges the first one's result
        model = load(path)
        champion, panel = model.trained, model.continued(data, **reading)
        due = None if every is None else steps_in(every, panel.axis, "--every")
        recent = None if window is None else steps_in(window, panel.axis, "--window")
        if any(steps is not None and steps < 1 for steps in (due, recent)):
            raise FarcastError("--every and --window must be at least 1.")
        done, challenger = review(champion, panel, due, recent)
        if challenger is None:
            return done
        with path.open("rb") as old, replacing(Path(f"{path}.previous")) as copy:
            shutil.copymode(path, copy.name)
            shutil.copyfileobj(old, copy)
        storage.save(challenger, path)
        return replace(done, outcome=f"{done.outcome}; the old one is {path.name}.previous")
