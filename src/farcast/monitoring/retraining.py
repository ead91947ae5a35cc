"""Retraining: a saved model gives way only to a challenger that beats it on rows that neither has seen."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack

import numpy as np
from filelock import FileLock

from farcast.data.history import continued, holes, updated
from farcast.data.panel import Origins, Panel
from farcast.data.time.frequency import steps_in
from farcast.errors import FarcastError, MachineError
from farcast.evaluation import metrics
from farcast.forecaster import Forecaster, load
from farcast.io.destinations import check_not_table, copy_access, replacing
from farcast.io.reading import ReadOptions, Source, read_like
from farcast.monitoring.drift import Monitoring, monitor
from farcast.monitoring.reference import SUSTAINED
from farcast.persistence import archive
from farcast.pipeline import Pipeline


@dataclass(frozen=True, eq=False)
class Retraining:
    monitoring: Monitoring  # of the model as it was
    replaced: bool
    outcome: str
    fitted: bool = False  # whether a challenger was fitted


def challenge(champion: Pipeline, panel: Panel, window: int | None = None) -> tuple[Pipeline | None, str]:
    """Fit on all but the latest rows, and compare on those. A challenger that wins is fitted again, on them too.

    A tie is a win: a model with no weights to learn always ties, and still needs its validation renewed.
    """
    horizon, last = champion.model.horizon, panel.last
    held = int(np.clip((last - champion.end) // 3, horizon, max(2 * horizon, 2 * champion.drift.block, 8)))
    cut = last - held + 1 - panel.starts

    def fitted(rows: Panel) -> Pipeline:
        pipeline = Pipeline.fit(rows.tail(window) if window else rows, champion.options)
        negative = pipeline.series["negative"] | champion.series.lookup(pipeline.history, "negative", False)
        return replace(pipeline, series=pipeline.series.with_columns({"negative": negative}))

    challenger = fitted(panel.until(np.minimum(cut, panel.ends)))
    unseen = np.maximum(panel.ends - cut, 0) * (cut > 0)
    origins = Origins.sample(np.arange(len(panel)), cut, unseen, max(200_000 // horizon, 100))
    origins = Origins.join([origins, Origins.sample(np.arange(len(panel)), cut, np.minimum(unseen, 1), 100)])
    old, new = _mase(champion, panel, origins), _mase(challenger, panel, origins)
    scores = f"MASE is {old:.3f} for the model and {new:.3f} for a challenger"
    return (fitted(panel) if new <= old else None), f"on the last {held} steps, which neither trained on, {scores}"


def _mase(pipeline: Pipeline, panel: Panel, origins: Origins) -> float:
    """Every step of the horizon counts alike, although fewer origins reach the far ones."""
    steps = pipeline.steps()
    errors = np.abs(panel.actuals(origins, steps) - pipeline.replay(panel, origins, slice(steps)).point)
    return float(metrics.mean(metrics.mean(metrics.ratio(errors, metrics.mase_scale(panel, origins)[:, None]), axis=0)))


def why_not_retrain(champion: Pipeline, panel: Panel, missing: np.ndarray, window: int | None) -> str | None:
    """Why no challenger can be fitted or judged fairly, if so. `missing` counts each series' absent steps."""
    needed = champion.series.lookup(panel, "training_rows", 0)
    if window:
        behind = 0 if panel.axis.unit == "number" else panel.last + 1 - panel.starts - panel.ends
        needed = np.minimum(needed, window - behind)
    if (short := panel.ends - missing < needed).any():
        return (
            f"the data has less history than the model learned from for {short.sum():,} series ({panel.names(short)}). "
            "Give the whole history of every series, or let --window shorten it"
        )
    if (passed := panel.last - champion.end) <= (horizon := champion.model.horizon):
        return f"a challenger is judged over the whole horizon, which needs over {horizon:,} new steps, not {passed:,}"
    return None


def review(
    champion: Pipeline, newer: Panel, every: int | None = None, window: int | None = None
) -> tuple[Retraining, Pipeline | None]:
    """Monitor, challenge if that is due, and give the model that should take over, if any.

    The first model after a change has seen little of it, yet its errors are no longer unusual. So after a drift, a
    challenge is also due each time that the history since the change has doubled.
    """
    report = monitor(champion, continued(champion.history, newer, champion.context, bridge=True))
    panel = updated(champion.history, newer)  # with the series that the data lacks
    passed = panel.last - champion.end
    seen_since_drift = np.inf if champion.drift_since is None else champion.end - champion.drift_since
    sustained = SUSTAINED * champion.drift.block
    due = report.verdict == "drift" or passed >= min(every or np.inf, max(seen_since_drift, sustained))
    if passed < 2 or not due:
        return Retraining(report, False, "no retraining is due"), None
    given = newer.find(panel.keys)
    if why := why_not_retrain(champion, panel, np.where(given < 0, 0, holes(champion.history, newer)[given]), window):
        return Retraining(report, False, f"kept the model: {why}"), None
    challenger, outcome = challenge(champion, panel, window)
    if challenger is None:
        return Retraining(report, False, f"kept the model: {outcome}", True), None
    changed = champion.drift_since
    if report.delay is not None and seen_since_drift > 4 * passed:  # a new change, and not the last one again
        changed = champion.end + report.delay - sustained
    return Retraining(report, True, f"replaced the model: {outcome}", True), replace(challenger, drift_since=changed)


@contextmanager
def locked(path: Path) -> Iterator[Forecaster]:
    """The model in a file that is about to be replaced. A second run waits, and then gets the first one's result."""
    load(check_not_table(path))  # before a lock file is made beside it
    try:
        lock = FileLock(f"{path.resolve()}.lock").acquire()
    except OSError as error:
        raise MachineError(f"Cannot write the lock file beside {path}: {error.strerror or error}.") from error
    with lock:
        yield load(path)


def retrain(
    path: str | os.PathLike[str],
    data: Source,
    *,
    every: int | str | None = None,
    window: int | str | None = None,
    **reading: Unpack[ReadOptions],
) -> Retraining:
    """Monitor a saved model, and on drift, or once `every` has passed in the data, replace it if a refit does better.

    Args:
        path: the model file. If it is replaced, the old one is kept beside it as PATH.previous.
        data: the whole history of every series, with the new rows.
        every: a number of steps or a span.
        window: fit on only this much recent history.
        reading: the options of `read`, where they differ from the training data's.

    Returns:
        The `monitoring` verdict, whether the model was `replaced`, and the `outcome` in words.

    Example:
        >>> farcast.retrain("load.farcast", "load.csv", every="4 weeks").outcome
    """
    path = Path(path).expanduser().resolve()
    with locked(path) as model:
        champion, panel = model.pipeline, read_like(data, model.history, **reading)
        due = None if every is None else steps_in(every, panel.axis, "--every")
        recent = None if window is None else steps_in(window, panel.axis, "--window")
        if any(steps is not None and steps < 1 for steps in (due, recent)):
            raise FarcastError("--every and --window must be at least 1.")
        done, challenger = review(champion, panel, due, recent)
        if challenger is None:
            return done
        with path.open("rb") as old, replacing(Path(f"{path}.previous")) as copy:
            copy_access(path, Path(copy.name))
            shutil.copyfileobj(old, copy)
        archive.save(challenger, path)
        return replace(done, outcome=f"{done.outcome}; the old one is {path.name}.previous")
