"""Work that fits models as time passes: retraining a saved one, and looking for anomalies in a whole history."""

import os
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from farcast import monitoring, storage, surprises
from farcast.data.panel import Origins, Panel
from farcast.data.reading import read
from farcast.data.summary import summary
from farcast.data.time.frequency import steps_in
from farcast.data.writing import check_destination, replacing
from farcast.errors import FarcastError
from farcast.evaluation import metrics
from farcast.forecaster import Forecaster, load, split_options
from farcast.models.ridge.search import usual_lookback
from farcast.monitoring import Monitoring
from farcast.options import check_rate
from farcast.runtime import tell, track
from farcast.selection.registry import ModelChoice
from farcast.surprises import Anomalies
from farcast.trained import Trained
from farcast.trust.drift import RUN


@dataclass(frozen=True, eq=False)
class Retraining:
    monitoring: Monitoring  # of the model as it was
    replaced: bool
    outcome: str
    fitted: bool = False  # whether a challenger was


def challenge(champion: Trained, panel: Panel, window: int | None = None) -> tuple[Trained | None, str]:
    """Fit on all but the latest rows, and compare on those. Gives the challenger only if it wins."""
    horizon, last = champion.fitted.horizon, int((panel.starts + panel.ends).max()) - 1
    held = int(min(max((last - champion.end) // 3, 1), max(2 * horizon, 2 * champion.baseline.block, 8)))
    cut = last - held + 1 - panel.starts
    training = panel.until(np.minimum(cut, panel.ends))
    challenger = Trained.of(training.tail(window) if window else training, replace(champion.options, horizon=horizon))
    challenger = replace(challenger, negative=np.union1d(challenger.negative, champion.negative))
    origins = Origins.sample(
        np.arange(len(panel)), cut, np.maximum(panel.ends - cut, 0) * (cut > 0), max(200_000 // horizon, 100)
    )
    scale, errors = metrics.naive_error(panel, origins)[:, None], []
    for trained in (champion, challenger):
        found = monitoring.replay(trained, panel, origins, slice(None), [])
        errors.append(
            float(metrics.mean(np.abs(found["actual"] - found["forecast"]) / np.where(scale > 0, scale, np.nan)))
        )
    outcome = f"on the last {held} steps, which neither trained on, MASE is {errors[0]:.3f} for the model and {errors[1]:.3f} for a challenger"
    return (challenger if errors[1] < errors[0] else None), outcome


def review(
    champion: Trained, panel: Panel, every: int | None = None, window: int | None = None
) -> tuple[Retraining, Trained | None]:
    """Monitor, challenge if that is due, and give the model that should take over, if any.

    The first model after a change has seen little of it, yet its errors are no longer unusual. So after a drift, a
    challenge is also due each time that the history since the change has doubled.
    """
    report = monitoring.monitor(champion, panel)
    passed = int((panel.starts + panel.ends).max()) - 1 - champion.end
    learnt = np.inf if champion.changed is None else champion.end - champion.changed
    if passed < 2 or not (
        report.verdict == "drift" or passed >= min(every or np.inf, max(learnt, RUN * champion.baseline.block))
    ):
        return Retraining(report, False, "no retraining is due"), None
    challenger, outcome = challenge(champion, panel, window)
    if challenger is None:
        return Retraining(report, False, f"kept the model: {outcome}", True), None
    changed = champion.changed
    if report.delay is not None and learnt > 4 * passed:  # a new change, and not the last one again
        changed = champion.end + report.delay - RUN * champion.baseline.block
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
        due, recent = (
            None if span is None else steps_in(span, panel.axis, name)
            for span, name in ((every, "--every"), (window, "--window"))
        )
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


def anomalies(
    data: Any,
    horizon: int | str | None = None,
    model: ModelChoice = "ridge",
    *,
    rate: float = surprises.RATE,
    **options: Any,
) -> Anomalies:
    """Points that the forecast did not expect. `options` are those of `Forecaster` and of `read`.

    The model learns from the first rows, scores as many again, and is refitted, so every score is out of sample.
    horizon: how far ahead slow departures are judged; by default a season. rate: of false alarms, for each point.
    """
    check_rate(rate)
    own, reading = split_options(options)
    panel = read(data, **reading)
    tell(summary(panel))
    first, span = int(panel.starts.min()), int((panel.starts + panel.ends).max() - panel.starts.min())
    settings = Forecaster(
        int(np.clip(panel.season, 1, max(span // 20, 1))) if horizon is None else horizon, model, **own
    ).options
    warmup = max(
        min(max(5 * settings.steps(panel), min(usual_lookback(panel), 1000), 3 * panel.season, 200), span // 3), 2
    )
    cuts = [warmup * 2**power for power in range(40) if warmup * 2**power < span]
    if not cuts:
        raise FarcastError("There are too few values to learn what is usual.")
    tell([f"the first {warmup:,} steps only train the model, and are not scored"])
    stages = []
    for cut, stop in track(zip(cuts, [*cuts[1:], span], strict=True), "anomalies", len(cuts)):
        begin, end = (np.minimum(first + edge - panel.starts, panel.ends) for edge in (cut, stop))
        stages.append(
            surprises.Stage(Trained.of(panel.until(begin).with_seasons(), settings), np.maximum(begin, 1), end)
        )
    return surprises.find_anomalies(panel, stages, rate)
