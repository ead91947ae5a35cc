"""Fit on data of any size: whole if it is small, and otherwise on a sample that each shard then adds to and adopts."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from farcast.data.panel import Panel
from farcast.data.summary import summary
from farcast.distributed.shards import Shard, Shards
from farcast.evaluation.splits import make_folds
from farcast.memory import check_memory
from farcast.models.base import Sums
from farcast.options import Options
from farcast.pipeline import Trained
from farcast.runtime import parallel_map

MOST_SERIES = 1 / 1000  # in a sample, for each of its values: each series needs a few of the error table's origins
USUAL_SERIES = 128  # long series may take five times the sample's size to reach this many
LEAST_SERIES = 32
CELL_BYTES = 140  # a fit's peak for each origin and step of its error table: measured with auto at 10,000 steps


@dataclass(frozen=True, eq=False)
class Learned:
    trained: Trained
    sampled: bool = False
    seconds: float = 0.0

    def on(self, panel: Panel) -> Trained:
        """The model for some of the training series."""
        return self.trained.adopt(panel) if self.sampled else self.trained


def sample_of(shards: Shards, values: float) -> np.ndarray | None:
    """Series with about this many values, or None if they would be half of all.

    They are drawn by a hash of their ids, so the sample does not depend on files, shards or workers.
    """
    if shards.ends.sum() <= 2 * values:
        return None
    order = np.argsort(pd.util.hash_array(shards.keys.astype(object)), kind="stable")
    within, stretched = np.searchsorted(np.cumsum(shards.ends[order]), [values, 5 * values])
    number = max(min(within, int(values * MOST_SERIES)), min(stretched, USUAL_SERIES), LEAST_SERIES)
    # One series that goes negative is enough to rule out a logarithm.
    negative = order[(shards.first_negative < shards.ends)[order]]
    return np.union1d(order[:number], negative[:1]) if 2 * number < len(shards) else None


def learn(jobs: Sequence[tuple[Shards, Options]], stage: str = "") -> Iterator[Learned]:
    """Each fit is a task, which spreads its own folds and trials if workers are idle."""
    samples = [sample_of(shards, options.model.sample_values) for shards, options in jobs]
    tasks = (
        (shards if sample is None else shards.select(sample), options, sample is not None)
        for (shards, options), sample in zip(jobs, samples, strict=True)
    )
    for (shards, _), learned in zip(jobs, parallel_map(_fit, tasks, len(jobs), stage, in_turn=True), strict=True):
        yield _pooled(learned, shards) if learned.sampled else learned


def _fit(task: tuple[Shards, Options, bool]) -> Learned:
    (shards, options, sampled), started = task, time.perf_counter()
    panel = shards.whole()
    horizon = options.grid_steps(panel)
    origins = sum(len(fold.origins) for fold in make_folds(panel, horizon))
    check_memory(CELL_BYTES * origins * horizon, f"A horizon of {horizon:,} steps")
    trained = Trained.of(panel, options, sampled)
    if sampled:
        note = f"searched and calibrated on a sample of {len(shards):,} series, and then adapted to each of all"
        trained = replace(trained.without_history(), notes=(note, *trained.notes))
    return Learned(trained, sampled, time.perf_counter() - started)


def _pooled(learned: Learned, shards: Shards) -> Learned:
    """With weights from all the series, where they follow from sums."""
    trained, started = replace(learned.trained, read_as=tuple(summary(shards))), time.perf_counter()
    if trained.fitted.pools:
        total: Sums = {}
        for sums in parallel_map(partial(_sums, trained), shards.shards, len(shards.shards), "pooling"):
            total |= {key: total[key] + value if key in total else value for key, value in sums.items()}
        trained = replace(trained, fitted=trained.fitted.pooled(total))
    return Learned(trained, True, learned.seconds + time.perf_counter() - started)


def _sums(trained: Trained, shard: Shard) -> Sums:
    return trained.fitted.sums(trained.options.history(shard.open()))
