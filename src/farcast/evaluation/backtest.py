"""Rolling-origin backtests, through the same code as live forecasts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from farcast.data.summary import summary
from farcast.data.time.frequency import steps_in
from farcast.distributed.cluster import connected
from farcast.distributed.output import Output, check_reachable, collect
from farcast.distributed.sampling import learn
from farcast.distributed.shards import Shards
from farcast.errors import FarcastError, count
from farcast.evaluation.scores import scores
from farcast.evaluation.scoring import Entry, Scored, score_shard, within
from farcast.evaluation.splits import backtest_folds
from farcast.forecaster import Forecaster, split_options
from farcast.io.destinations import TABLES, check_outputs
from farcast.io.reading import read_shards
from farcast.io.tables import for_caller
from farcast.memory import memory_explained
from farcast.models.base import Fold
from farcast.models.registry import ModelChoice
from farcast.notes import merged
from farcast.options import Levels, Options, check_levels
from farcast.risk import baselines
from farcast.runtime import tell


@dataclass(frozen=True, eq=False)
class Backtest:
    scores: Any  # a row for each model, best first
    by_series: Any
    forecasts: Any  # None if they were written out, or not asked for
    policy: str  # the windows, and when models were refitted
    notes: tuple[str, ...]
    risk_coverage: Any = None  # with `reject` or `max_error`: the mean error that each way of rejecting leaves


@memory_explained()
def backtest(
    data: Any,
    horizon: int | str,
    models: str | Sequence[ModelChoice] = ("auto", "seasonal-naive"),
    *,
    windows: int | None = None,
    stride: int | str | None = None,
    refit: bool = True,
    level: Levels = (80, 95),
    forecasts: bool | Output = True,
    scheduler: Any = None,
    scratch: Any = None,
    **options: Any,
) -> Backtest:
    """Score models on the last windows of the data. `options` are those of `Forecaster` and of `read`.

    windows: how many; by default 5, or as many as fit in the last half of the data.
    stride: the steps between cutoffs; by default the horizon.
    refit: fit, search and calibrate anew at each cutoff; otherwise once, at the first.
    forecasts: whether to keep every forecast in the result; or a file or folder to write them to instead.
    scheduler, scratch: as for `Forecaster.fit`.
    """
    own, reading = split_options(options)
    choices: Any = models if isinstance(models, list | tuple) else [models]
    entrants = _named([Forecaster(horizon, choice, **own).options for choice in choices])
    levels, output = check_levels(level), None if isinstance(forecasts, bool) else forecasts
    check_outputs([data], (output, TABLES))
    with connected(scheduler), read_shards(data, None, scratch, **reading) as shards:
        check_reachable(output)
        steps = next(iter(entrants.values())).steps(shards)
        folds, policy = _windows(shards, steps, windows, stride, refit)
        notes = ["the known covariates' actual values stand in for their forecasts"] * bool(shards.spec.known)
        notes += shards.noted("too short to score: {names}", shards.ends <= steps)
        tell([*summary(shards), f"Backtest: {policy}.", *notes])

        entries = _fitted(shards, folds, {name: replace(one, horizon=steps) for name, one in entrants.items()})
        shards = shards.undivided() if any(entry.learned.trained.fitted.together for entry in entries) else shards
        jobs = ((shard, run.start, [within(fold, run) for fold in folds]) for run, shard in shards.runs())
        work = partial(score_shard, entries, levels, bool(forecasts))
        table, found = collect(work, jobs, len(shards.shards), output, shards)

    said = [note for entry in entries[-len(entrants) :] for note in _notes(entry, found)]
    tell(said)
    overall, by_series, curves = _totals(shards, entries, found)
    tables = overall, by_series, _by_model(table, list(entrants)) if table is not None and forecasts else None, curves
    overall, by_series, table, curves = (None if one is None else for_caller(one, shards) for one in tables)
    return Backtest(overall, by_series, table, policy, (*notes, *said), curves)


def _named(entrants: list[Options]) -> dict[str, Options]:
    if not entrants:
        raise FarcastError("Name at least one model to backtest.")
    names = [entrant.model.name for entrant in entrants]
    return {
        f"{name} ({names[:place].count(name) + 1})" if names.count(name) > 1 else name: entrant
        for place, (name, entrant) in enumerate(zip(names, entrants, strict=True))
    }


def _windows(
    shards: Shards, steps: int, windows: int | None, stride: int | str | None, refit: bool
) -> tuple[list[Fold], str]:
    """The folds, and their policy in words."""
    gap = steps if stride is None else steps_in(stride, shards.axis, "the stride")
    if gap < 1 or (windows is not None and windows < 1):
        raise FarcastError("The windows and the stride must be at least 1.")
    longest = int(shards.ends.max())
    windows = windows or int(np.clip((longest // 2 - steps) // gap + 1, 1, 5))
    if longest <= (needed := steps + (windows - 1) * gap):
        raise FarcastError(
            f"{count(windows, 'window')} of {steps} steps need more than {needed:,} rows, and the longest series has "
            f"{longest:,}. Lower --windows or --horizon."
        )
    policy = f"{count(windows, 'window')} of {steps} steps, {gap} apart, at the end of each series; "
    policy += "refitted at every cutoff" if refit else "fitted once, at the first cutoff, and not refitted"
    return list(backtest_folds(shards, steps, windows, gap, refit)), policy


def _fitted(shards: Shards, folds: list[Fold], entrants: dict[str, Options]) -> list[Entry]:
    # Seasons found in the values must not have been found in the windows, so each fold finds its own.
    trainings = [shards.until(fold.ends).with_seasons() for fold in folds]
    pairs = [(name, fold) for fold in range(len(folds)) for name in entrants]
    fits = learn([(trainings[fold], entrants[name]) for name, fold in pairs], "backtest")
    return [
        Entry(name, fold, replace(learned, trained=learned.trained.without_history()))
        for (name, fold), learned in zip(pairs, fits, strict=True)
    ]


def _notes(entry: Entry, found: list[Scored]) -> list[str]:
    caveats = (note for one in found for note in one.caveats.get(entry.name, ()))
    notes = merged([*entry.learned.trained.notes, *caveats])
    return [f"{entry.name}:\n{note}" if "\n" in note else f"{entry.name}: {note}" for note in notes]


def _by_model(table: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    return table.iloc[np.argsort(pd.Index(names).get_indexer(table["model"]), kind="stable")].reset_index(drop=True)


def _totals(
    shards: Shards, entries: list[Entry], found: list[Scored]
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame | None]:
    """The scores of each model and of each series, and the risk-coverage curves if there is a risk."""
    names = list(dict.fromkeys(entry.name for entry in entries))
    sums = _by_model(pd.concat(table for one in found for table in one.sums), names)
    ids = shards.ids.iloc[sums["series"]].reset_index(drop=True)
    by_series = pd.concat([ids, sums["model"], scores(sums)], axis=1)
    totals = sums.groupby("model", sort=False).sum()
    fitting = [sum(entry.learned.seconds for entry in entries if entry.name == name) for name in totals.index]
    overall, curves = scores(totals).assign(seconds=totals["seconds"] + fitting).reset_index(), None
    if judged := [table for one in found for table in one.judged]:
        windows = pd.concat(judged).sort_values("fold", kind="stable")
        risks, curves = baselines.compared(_by_model(windows, names))
        overall = overall.merge(risks, "left")
    return overall.sort_values(["mase", "mae"], kind="stable", ignore_index=True), by_series, curves
