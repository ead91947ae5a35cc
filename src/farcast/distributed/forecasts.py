"""Forecast each shard."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from farcast.data.future import Future, with_future
from farcast.distributed.output import Output, collect
from farcast.distributed.sampling import Learned
from farcast.distributed.shards import Shard, Shards
from farcast.io.cutoffs import origins_at
from farcast.notes import merged
from farcast.runtime import parallel_map


@dataclass(frozen=True)
class Request:
    levels: list[float]
    future: Future | None
    steps: int
    last: int  # the whole data's last tick, which its series share as their origin
    cutoffs: np.ndarray | None = None  # as ticks

    def only(self, ids: pd.DataFrame) -> "Request":
        return replace(self, future=self.future and self.future.only(ids))


def forecast_shards(
    shards: Shards, model_for: Callable[[np.ndarray], Learned], request: Request, output: Output
) -> tuple[pd.DataFrame | None, list[str]]:
    """The table, unless it went to `output`, and its notes. `model_for` gives the model for some series' keys."""
    last = np.inf if request.cutoffs is None else request.cutoffs[-1]
    runs = [(run, shard) for run, shard in shards.runs() if (shards.starts[run] <= last).any()]
    jobs = ((model_for(shards.keys[run]), shard, request.only(shards.ids[run])) for run, shard in runs)
    table, notes = collect(_forecast, jobs, len(runs), output, shards)
    return table, merged(note for own in notes for note in own)


def _forecast(job: tuple[Learned, Shard, Request]) -> tuple[pd.DataFrame, list[str]]:
    learned, shard, request = job
    panel = shard.open()
    trained, cutoffs = learned.on(panel), request.cutoffs
    origins = panel.origins(trained.steps(), request.last) if cutoffs is None else origins_at(cutoffs, panel)
    return trained.table(panel, request.future, request.levels, origins, request.steps, cutoff=cutoffs is not None)


def check_future(shards: Shards, request: Request, horizon: int) -> None:
    """Refuse missing future values before the fit, and not after it."""

    def check(job: tuple[Shard, Request]) -> None:
        panel = job[0].open()
        with_future(panel, job[1].future, horizon, panel.origins(request.steps, request.last), wanted=request.steps)

    if shards.spec.known:
        list(
            parallel_map(
                check, ((shard, request.only(shards.ids[run])) for run, shard in shards.runs()), len(shards.shards)
            )
        )
