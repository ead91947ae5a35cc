"""Forecast each shard, live or in a backtest."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from farcast.answering import table_of_series
from farcast.distributed.output import collect
from farcast.distributed.parts import Parts
from farcast.distributed.shards import Shard, Shards
from farcast.evaluation.scoring import Entry, Scored, score_panel
from farcast.evaluation.splits import Fold
from farcast.io.destinations import Output
from farcast.notes import merged
from farcast.pipeline import Pipeline
from farcast.request import Request
from farcast.runtime import parallel_map


def forecast_shards(
    shards: Shards, fitted: Pipeline | Parts, request: Request, output: Output, adapt: bool
) -> tuple[pd.DataFrame | None, list[str]]:
    """The table, unless it went to `output`, and its notes. With `adapt`, the pipeline is still that of a sample."""
    shards = suited(shards, fitted)
    last = np.inf if request.cutoffs is None else request.cutoffs[-1]
    begun = [(own, shard) for own, shard in shards.with_slices() if (shards.starts[own] <= last).any()]
    jobs = ((pipeline_for(fitted, shards.keys[own]), shard, request_for(request, shards, own)) for own, shard in begun)
    table, notes = collect(partial(_forecast, adapt), jobs, len(begun), output, shards)
    return table, merged(note for of_shard in notes for note in of_shard)


def pipeline_for(fitted: Pipeline | Parts, keys: np.ndarray) -> Pipeline:
    """What a task needs to forecast these series."""
    return replace(fitted.covering(keys) if isinstance(fitted, Parts) else fitted.without_history(), totals=None)


def shared_part(fitted: Pipeline | Parts) -> Pipeline:
    """Enough of the pipeline for what does not differ by series, such as its horizon."""
    return fitted.shared if isinstance(fitted, Parts) else fitted


def suited(shards: Shards, fitted: Pipeline | Parts) -> Shards:
    """As one shard, for a model that reads the series together."""
    return shards.undivided() if shared_part(fitted).model.multivariate else shards


def _forecast(adapt: bool, job: tuple[Pipeline, Shard, Request]) -> tuple[pd.DataFrame, list[str]]:
    pipeline, shard, request = job
    panel = shard.open()
    return table_of_series(pipeline.for_forecast(panel, request) if adapt else pipeline, panel, request)


def check_future_of_shards(shards: Shards, request: Request, horizon: int) -> None:
    jobs = ((shard, request_for(request, shards, own)) for own, shard in shards.with_slices())
    list(parallel_map(lambda job: job[1].check_future(job[0].open(), horizon), jobs, len(shards.shards)))


def score_shards(
    shards: Shards, entries: list[Entry], request: Request, keep: bool, folds: list[Fold], output: Output
) -> tuple[pd.DataFrame | None, list[Scored]]:
    """`score_panel` on each shard."""
    shards = shards.undivided() if any(entry.pipeline.model.multivariate for entry in entries) else shards
    jobs = ((shard, [fold.of_series(own) for fold in folds], own.start) for own, shard in shards.with_slices())
    work = partial(score_panel, entries, request, keep)
    return collect(lambda job: work(job[0].open(), *job[1:]), jobs, len(shards.shards), output, shards)


def request_for(request: Request, shards: Shards, own: slice) -> Request:
    return replace(
        request,
        future=request.future and request.future.only(shards.ids[own]),
        last=shards.last if request.last is None else request.last,
    )
