"""Forecast each shard, live or in a backtest."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from farcast.distributed.output import collect
from farcast.distributed.parts import Parts
from farcast.distributed.shards import Shard, Shards
from farcast.distribution.columns import OutputColumns
from farcast.evaluation.scoring import Entry, Scored, score_panel
from farcast.evaluation.splits import Fold
from farcast.io.destinations import Output
from farcast.notes import merged
from farcast.pipeline import Pipeline, Request
from farcast.runtime import parallel_map


def forecast_shards(
    shards: Shards, fitted: Pipeline | Parts, request: Request, output: Output, adapt: bool
) -> tuple[pd.DataFrame | None, list[str]]:
    """The table, unless it went to `output`, and its notes. With `adapt`, the pipeline is still that of a sample."""

    def pipeline_for(keys: np.ndarray) -> Pipeline:
        return fitted.covering(keys) if isinstance(fitted, Parts) else fitted.without_history()

    shards = shards.undivided() if pipeline_for(shards.keys[:0]).model.multivariate else shards
    last = np.inf if request.cutoffs is None else request.cutoffs[-1]
    runs = [(run, shard) for run, shard in shards.runs() if (shards.starts[run] <= last).any()]
    jobs = ((pipeline_for(shards.keys[run]), shard, _only(request, shards, run)) for run, shard in runs)
    table, notes = collect(partial(_forecast, adapt), jobs, len(runs), output, shards)
    return table, merged(note for own in notes for note in own)


def _forecast(adapt: bool, job: tuple[Pipeline, Shard, Request]) -> tuple[pd.DataFrame, list[str]]:
    pipeline, shard, request = job
    panel = shard.open()
    return (pipeline.for_series(panel) if adapt else pipeline).table(panel, request)


def check_future_of_shards(shards: Shards, request: Request, horizon: int) -> None:
    jobs = ((shard, _only(request, shards, run)) for run, shard in shards.runs())
    list(parallel_map(lambda job: job[1].check_future(job[0].open(), horizon), jobs, len(shards.shards)))


def score_shards(
    shards: Shards, entries: list[Entry], asked: OutputColumns, keep: bool, folds: list[Fold], output: Output
) -> tuple[pd.DataFrame | None, list[Scored]]:
    """`score_panel` on each shard."""
    shards = shards.undivided() if any(entry.pipeline.model.multivariate for entry in entries) else shards
    jobs = ((shard, [fold.of_series(run) for fold in folds], run.start) for run, shard in shards.runs())
    work = partial(score_panel, entries, asked, keep)
    return collect(lambda job: work(job[0].open(), *job[1:]), jobs, len(shards.shards), output, shards)


def _only(request: Request, shards: Shards, run: slice) -> Request:
    return replace(request, future=request.future and request.future.only(shards.ids[run]), last=shards.last)
