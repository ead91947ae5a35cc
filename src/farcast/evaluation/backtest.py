"""Rolling-origin backtests, through the same code as live forecasts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
import pandas as pd

from farcast.data.index import SeriesIndex
from farcast.data.panel import Panel
from farcast.data.summary import summary
from farcast.data.time.frequency import steps_in
from farcast.distributed.forecasts import score_shards
from farcast.distributed.output import check_reachable
from farcast.distributed.reading import opened
from farcast.distributed.sampling import fit_each
from farcast.distributed.shards import Shards
from farcast.distribution.columns import DEFAULT_LEVELS, Levels, OutputColumns, Point, Quantiles
from farcast.errors import FarcastError, count
from farcast.evaluation.metrics import scores
from farcast.evaluation.scoring import Entry, Scored, score_panel
from farcast.evaluation.splits import Fold, backtest_folds
from farcast.io.destinations import TABLES, Output, check_outputs
from farcast.io.reading import Source
from farcast.io.tables import Table, for_caller
from farcast.io.writing import write_output
from farcast.memory import memory_explained
from farcast.models.registry import ModelChoice, OneModel
from farcast.notes import merged
from farcast.options import FitAndReadOptions, Options, split_options
from farcast.pipeline import Pipeline
from farcast.risk import baselines
from farcast.runtime import tell, timed, track


@dataclass(frozen=True, eq=False)
class Backtest:
    scores: Table  # a row for each model, best first
    by_series: Table
    forecasts: Table | None  # None if they were written out, or not asked for
    policy: str  # the windows, and when models were refitted
    notes: tuple[str, ...]
    risk_coverage: Table | None = None  # with `reject` or `max_error`: the mean error that each way of rejecting leaves


@memory_explained()
def backtest(
    data: Source,
    horizon: int | str,
    models: OneModel | Sequence[ModelChoice] = ("auto", "seasonal-naive"),
    *,
    windows: int | None = None,
    stride: int | str | None = None,
    refit: bool = True,
    level: Levels = DEFAULT_LEVELS,
    quantiles: Quantiles = None,
    point: Point = None,
    forecasts: bool | Output = True,
    scheduler: Any = None,
    scratch: Output = None,
    **options: Unpack[FitAndReadOptions],
) -> Backtest:
    """Score models on the last windows of the data.

    Args:
        data, scheduler, scratch: as for `Forecaster.fit`.
        horizon: a number of steps, or a span such as "4 weeks".
        models: those to compare. A list within the list is an ensemble.
        windows: how many; by default 5, or as many as fit in the last half of the data.
        stride: the steps between cutoffs; by default the horizon.
        refit: fit, search and calibrate anew at each cutoff; otherwise once, at the first.
        level, quantiles, point: as for `Forecaster.predict`.
        forecasts: whether to keep every forecast in the result; or a file or folder to write them to instead.
        options: those of `Forecaster` and of `read`.

    Returns:
        The `scores` of each model, the same `by_series`, and the `forecasts` beside their actual values.

    Example:
        >>> farcast.backtest("load.csv", 24, ["ridge", "seasonal-naive"], windows=3).scores
    """
    fitting, reading = split_options(options)
    choices: Any = models if isinstance(models, list | tuple) else [models]
    entrants = _named([Options.of(horizon, choice, **fitting) for choice in choices])
    asked, output = OutputColumns.of(level, quantiles, point), None if isinstance(forecasts, bool) else forecasts
    check_outputs([data, reading.get("events")], (output, TABLES))
    with opened(data, None, scheduler, scratch, reading) as source:
        check_reachable(output)
        steps = next(iter(entrants.values())).steps(source)
        folds, policy = _windows(source, steps, windows, stride, refit)
        notes = ["the known covariates' actual values stand in for their forecasts"] if source.spec.known else []
        notes += source.noted("too short to score: {names}", source.ends <= steps)
        tell([*summary(source), f"Backtest: {policy}.", *notes])

        entries = _fitted(source, folds, entrants)
        if isinstance(source, Shards):
            table, found = score_shards(source, entries, asked, bool(forecasts), folds, output)
        else:
            table, scored = score_panel(entries, asked, bool(forecasts), source, folds)
            found = [scored]
            if output is not None:
                write_output([table], output, source)

    said = [note for entry in entries[-len(entrants) :] for note in _notes(entry, found)]
    tell(said)
    overall, by_series, curves = _totals(source, entries, found)
    tables = overall, by_series, _by_model(table, list(entrants)) if forecasts is True else None, curves
    overall, by_series, table, curves = (None if one is None else for_caller(one, source) for one in tables)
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
    data: SeriesIndex, steps: int, windows: int | None, stride: int | str | None, refit: bool
) -> tuple[list[Fold], str]:
    """The folds, and their policy in words."""
    gap = steps if stride is None else steps_in(stride, data.axis, "the stride")
    if gap < 1 or (windows is not None and windows < 1):
        raise FarcastError("The windows and the stride must be at least 1.")
    longest = int(data.ends.max())
    windows = windows or int(np.clip((longest // 2 - steps) // gap + 1, 1, 5))
    if longest <= (needed := steps + (windows - 1) * gap):
        raise FarcastError(
            f"{count(windows, 'window')} of {steps} steps need more than {needed:,} rows, and the longest series has "
            f"{longest:,}. Lower --windows or --horizon."
        )
    policy = f"{count(windows, 'window')} of {steps} steps, {gap} apart, at the end of each series; "
    policy += "refitted at every cutoff" if refit else "fitted once, at the first cutoff, and not refitted"
    return list(backtest_folds(data, steps, windows, gap, refit)), policy


def _fitted(data: Panel | Shards, folds: list[Fold], entrants: dict[str, Options]) -> list[Entry]:
    # Seasons found in the values must not have been found in the windows, so each fold finds its own.
    trainings: list[Any] = [data.until(fold.ends).with_seasons() for fold in folds]
    pairs = [(name, fold) for fold in range(len(folds)) for name in entrants]
    jobs = [(trainings[fold], entrants[name]) for name, fold in pairs]
    if isinstance(data, Shards):
        fits = fit_each(jobs, "backtest")
    else:
        fits = (timed(Pipeline.fit, *job) for job in track(jobs, "backtest", len(jobs)))
    return [
        Entry(name, fold, pipeline.without_history(), seconds)
        for (name, fold), (pipeline, seconds) in zip(pairs, fits, strict=True)
    ]


def _notes(entry: Entry, found: list[Scored]) -> list[str]:
    caveats = (note for one in found for note in one.caveats.get(entry.name, ()))
    notes = merged([*entry.pipeline.notes, *caveats])
    return [f"{entry.name}:\n{note}" if "\n" in note else f"{entry.name}: {note}" for note in notes]


def _by_model(table: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    return table.iloc[np.argsort(pd.Index(names).get_indexer(table["model"]), kind="stable")].reset_index(drop=True)


def _totals(
    data: SeriesIndex, entries: list[Entry], found: list[Scored]
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame | None]:
    """The scores of each model and of each series, and the risk-coverage curves if there is a risk."""
    names = list(dict.fromkeys(entry.name for entry in entries))
    sums = _by_model(pd.concat(table for one in found for table in one.sums), names)
    ids = data.ids.iloc[sums["series"]].reset_index(drop=True)
    by_series = pd.concat([ids, sums["model"], scores(sums)], axis=1)
    totals = sums.groupby("model", sort=False).sum()
    fitting = [sum(entry.seconds for entry in entries if entry.name == name) for name in totals.index]
    overall, curves = scores(totals).assign(seconds=totals["seconds"] + fitting).reset_index(), None
    if risks_by_window := [table for one in found for table in one.risks]:
        windows = pd.concat(risks_by_window).sort_values("fold", kind="stable")
        risks, curves = baselines.compared(_by_model(windows, names))
        overall = overall.merge(risks, "left")
    return overall.sort_values(["mase", "mae"], kind="stable", ignore_index=True), by_series, curves
