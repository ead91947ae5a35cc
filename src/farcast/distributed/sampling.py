"""Fit on shards: whole if the data is small enough, and otherwise on a sample of its series."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from farcast.data.summary import summary
from farcast.distributed.shards import Shard, Shards
from farcast.models.base import Sums
from farcast.options import Options
from farcast.pipeline import Pipeline
from farcast.runtime import parallel_map, timed

SERIES_PER_VALUE = 1 / 1000  # the most in a sample, since each series needs a few of cross-validation's origins
USUAL_SERIES = 128  # long series may take five times the sample's size to reach this many
LEAST_SERIES = 32  # in any sample


def sample_of(shards: Shards, values: float) -> np.ndarray | None:
    """Series with about this many values, or None if they would be half of all.

    They are drawn by a hash of their ids, so the sample does not depend on files, shards or workers.
    """
    if shards.ends.sum() <= 2 * values:
        return None
    order = np.argsort(pd.util.hash_array(shards.keys.astype(object)), kind="stable")
    within, stretched = np.searchsorted(np.cumsum(shards.ends[order]), [values, 5 * values])
    number = max(min(within, int(values * SERIES_PER_VALUE)), min(stretched, USUAL_SERIES), LEAST_SERIES)
    # One series that goes negative is enough to rule out a logarithm.
    negative = order[(shards.first_negative < shards.ends)[order]]
    return np.union1d(order[:number], negative[:1]) if 2 * number < len(shards) else None


class Job(NamedTuple):
    """The arguments of one `Pipeline.fit`."""

    data: Shards
    options: Options
    earlier: Pipeline | None = None


def fit_each(jobs: Sequence[Job], stage: str = "") -> Iterator[tuple[Pipeline, float]]:
    """Each pipeline, with the seconds that it took. One that is `sampled` needs `for_series` on each shard.

    Each fit is a task, which submits its own folds and trials if workers are idle.
    """
    samples = [sample_of(shards, options.model.sample_values) for shards, options, _ in jobs]
    tasks = (
        (job, False) if sample is None else (Job(job.data.select(sample), job.options), True)
        for job, sample in zip(jobs, samples, strict=True)
    )
    fits = parallel_map(_fit, tasks, len(jobs), stage, in_turn=True)
    for job, (pipeline, seconds) in zip(jobs, fits, strict=True):
        pipeline, more = timed(_solved_on_all, pipeline, job.data) if pipeline.sampled else (pipeline, 0)
        yield pipeline, seconds + more


def _fit(task: tuple[Job, bool]) -> tuple[Pipeline, float]:
    (shards, options, earlier), sampled = task
    pipeline, seconds = timed(Pipeline.fit, shards.whole(), options, sampled, earlier)
    if sampled:
        note = f"fitted and calibrated on a sample of {len(shards):,} series, and then adapted to every series"
        if options.model.pretrained and not options.learns_from_residuals:
            note = f"validated on a sample of {len(shards):,} series"
        pipeline = replace(pipeline.without_history(), notes=(note, *pipeline.notes))
    return pipeline, seconds


def _solved_on_all(pipeline: Pipeline, shards: Shards) -> Pipeline:
    """With weights from all the series, where they follow from sums."""
    cutoffs = pipeline.cutoffs + (0 if shards.axis.unit == "number" else shards.last - pipeline.end)  # the same times
    pipeline = replace(pipeline, read_as=tuple(summary(shards, pipeline.steps())), cutoffs=cutoffs, end=shards.last)
    if not pipeline.model.solves_from_sums:
        return pipeline
    total: Sums = {}
    for sums in parallel_map(partial(_sums, pipeline), shards.shards, len(shards.shards), "pooling"):
        total |= {key: total[key] + value if key in total else value for key, value in sums.items()}
    return replace(pipeline, model=pipeline.model.solved(total))


def _sums(pipeline: Pipeline, shard: Shard) -> Sums:
    return pipeline.model.sums(pipeline.options.training_rows(shard.open()))
