"""Rolling-origin backtests, through the same code as live forecasts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np
import pandas as pd

from farcast.data.index import SeriesIndex
from farcast.data.panel import Panel
from farcast.data.summary import summary
from farcast.distributed.forecasts import score_shards
from farcast.distributed.output import check_reachable
from farcast.distributed.reading import as_panel, as_shards, opened
from farcast.distributed.sampling import Job, fit_each
from farcast.distributed.shards import Shards
from farcast.distribution.columns import DEFAULT_LEVELS, Levels, Point, Quantiles
from farcast.distribution.hierarchy import Hierarchy
from farcast.errors import FarcastError
from farcast.evaluation.metrics import scores
from farcast.evaluation.scoring import Entry, Scored, score_panel
from farcast.evaluation.splits import Fold
from farcast.evaluation.windows import backtest_windows
from farcast.io.destinations import TABLES, Output, check_outputs
from farcast.io.reading import Source
from farcast.io.tables import Table, as_pandas, for_caller
from farcast.io.writing import write_output
from farcast.memory import memory_explained
from farcast.models.registry import ModelChoice, OneModel
from farcast.notes import merged
from farcast.options import FitAndReadOptions, Options, split_options
from farcast.pipeline import Pipeline
from farcast.request import Steps, Wanted
from farcast.risk import baselines
from farcast.runtime import tell, timed, track
from farcast.totals import score_totals
from farcast.views import View, Viewed


@dataclass(frozen=True, eq=False, repr=False)
class Backtest(Viewed):
    scores: Table  # a row for each model, best first
    by_series: Table
    forecasts: Table | None  # None if they were written out, or not asked for
    policy: str  # the windows, and when models were refitted
    notes: tuple[str, ...]
    risk_coverage: Table | None = None  # with `reject` or `max_error`: the mean error that each way of rejecting leaves

    def view(self) -> View:
        scores = as_pandas(self.scores).drop(columns=["smape", "rmse", "undefined"])
        return View(f"Backtest: {self.policy}", self.notes, scores)


@memory_explained()
def backtest(
    data: Source,
    horizon: int | str,
    models: OneModel | Sequence[ModelChoice] = ("auto", "seasonal-naive"),
    *,
    windows: int | None = None,
    stride: int | str | None = None,
    refit: bool | None = None,
    level: Levels = DEFAULT_LEVELS,
    quantiles: Quantiles = None,
    point: Point = None,
    gap: Steps = None,
    total_over: Steps = None,
    peak_over: Steps = None,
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
        refit: True searches, fits and calibrates anew at each cutoff, and False once, at the first. By default the
            weights are new at each cutoff, and the rest once the history has grown by a quarter.
        level, quantiles, point, gap, total_over, peak_over: as for `Forecaster.predict`.
        forecasts: whether to keep every forecast in the result; or a file or folder to write them to instead.
        options: those of `Forecaster` and of `read`.

    Returns:
        The `scores` of each model, the same `by_series`, and the `forecasts` beside their actual values. With `by`,
        `scores` has a row for each model and level.

    Example:
        >>> farcast.backtest("load.csv", 24, ["ridge", "seasonal-naive"], windows=3).scores
    """
    fitting, reading = split_options(options)
    choices: Any = models if isinstance(models, list | tuple) else [models]
    entrants = _named([Options.of(horizon, choice, **fitting) for choice in choices])
    wanted = Wanted.of(level, quantiles, point, gap=gap, total_over=total_over, peak_over=peak_over)
    output = None if isinstance(forecasts, bool) else forecasts
    check_outputs([data, reading.get("events")], (output, TABLES))
    with opened(data, None, scheduler, scratch, reading) as source:
        check_reachable(output)
        entrants = {name: one.after_gap(wanted.gap_steps(source), source) for name, one in entrants.items()}
        steps = next(iter(entrants.values())).steps(source)
        request = wanted.request(source, steps, scored=True)
        folds, leaders, policy = backtest_windows(source, request, windows, stride, refit)
        notes = ["the known covariates' actual values stand in for their forecasts"] if source.spec.known else []
        notes += source.noted("too short to score: {names}", source.ends <= steps)
        cutoffs = (
            np.unique(np.concatenate([source.starts[fold.origins.series] + fold.origins.position for fold in folds]))
            - 1
        )
        notes += replace(request, cutoffs=cutoffs).check(source, steps)
        tell([*summary(source), f"Backtest: {policy}.", *notes])

        entries = _fitted(source, folds, entrants, leaders)
        hierarchy = None if source.spec.by is None else Hierarchy.of(source.ids, source.spec)
        if isinstance(source, Shards) and hierarchy is None:
            table, found = score_shards(source, entries, request, bool(forecasts), folds, output)
        else:
            if hierarchy:
                table, scored = score_totals(as_shards(source), hierarchy, entries, request, bool(forecasts), folds)
            else:
                table, scored = score_panel(entries, request, bool(forecasts), as_panel(source), folds)
            found = [scored]
            if output is not None:
                write_output([table], output, source, [*summary(source), f"Backtest: {policy}.", *notes])

    said = [note for entry in entries[-len(entrants) :] for note in _notes(entry, found)]
    tell(said)
    overall, by_series, curves = _summed(source, hierarchy, entries, found)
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


def _fitted(data: Panel | Shards, folds: list[Fold], entrants: dict[str, Options], leaders: list[int]) -> list[Entry]:
    """By fold and then by model. Each fold starts from the fit of its leader, unless it is its own."""
    # Seasons found in the values must not have been found in the windows, so each fold finds its own.
    trainings: list[Any] = [data.until(fold.ends).with_seasons() for fold in folds]
    pairs, done = [(fold, name) for fold in range(len(folds)) for name in entrants], dict[tuple[int, str], Entry]()
    for leading in (True, False):
        wave = [(fold, name) for fold, name in pairs if (leaders[fold] == fold) == leading]
        jobs = [
            Job(trainings[fold], entrants[name], None if leading else done[leaders[fold], name].pipeline)
            for fold, name in wave
        ]
        if isinstance(data, Shards):
            fits = fit_each(jobs, "backtest")
        else:
            fits = (
                timed(Pipeline.fit, job.data, job.options, False, job.earlier)
                for job in track(jobs, "backtest", len(jobs))
            )
        for (fold, name), (pipeline, seconds) in zip(wave, fits, strict=True):
            done[fold, name] = Entry(name, fold, pipeline.without_history(), seconds)
    return [done[pair] for pair in pairs]


def _notes(entry: Entry, found: list[Scored]) -> list[str]:
    caveats = (note for one in found for note in one.caveats.get(entry.name, ()))
    notes = [note.removeprefix(f"{entry.name} ") for note in merged([*entry.pipeline.notes, *caveats])]
    return [f"{entry.name}:\n{note}" if "\n" in note else f"{entry.name}: {note}" for note in notes]


def _by_model(table: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    return table.iloc[np.argsort(pd.Index(names).get_indexer(table["model"]), kind="stable")].reset_index(drop=True)


def _summed(
    data: SeriesIndex, hierarchy: Hierarchy | None, entries: list[Entry], found: list[Scored]
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame | None]:
    """The scores of each model and of each series, and the risk-coverage curves if there is a risk."""
    names = list(dict.fromkeys(entry.name for entry in entries))
    sums = _by_model(pd.concat(table for one in found for table in one.sums), names)
    ids = (hierarchy or data).ids.iloc[sums["series"]].reset_index(drop=True)
    by_series = pd.concat([ids, sums["model"], scores(sums)], axis=1)
    levels = [pd.Series(hierarchy.level[sums["series"]], name="level")] if hierarchy else []
    overall, curves = scores(sums.groupby(["model", *levels], sort=False).sum()).reset_index(), None
    if hierarchy:
        overall["level"] = np.array(hierarchy.names)[overall["level"]]
    fitting = pd.Series({name: sum(entry.seconds for entry in entries if entry.name == name) for name in names})
    overall["seconds"] = overall["model"].map(sums.groupby("model")["seconds"].sum() + fitting)
    if risks_by_window := [table for one in found for table in one.risks]:
        windows = pd.concat(risks_by_window).sort_values("fold", kind="stable")
        risks, curves = baselines.compared(_by_model(windows, names))
        overall = overall.merge(risks, "left")
    ranked = overall.groupby("model", sort=False)[["mase", "mae"]].mean().sort_values(["mase", "mae"], kind="stable")
    return _by_model(overall, list(ranked.index)), by_series, curves
