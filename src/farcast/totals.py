"""Forecasts at every level of `--by`, for data of any size.

Each shard gives its series' forecasts and its part of the totals' history. The totals are then forecast as series of
their own, and both are reconciled in one place.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from farcast.answering import joint_forecast, table_of_series
from farcast.data.future import with_future
from farcast.data.gaps import longest_short_hole
from farcast.data.ids import labels
from farcast.data.panel import Origins, Panel
from farcast.distributed.forecasts import forecast_shards, pipeline_for, request_for, shared_part, suited
from farcast.distributed.parts import Parts
from farcast.distributed.reading import as_panel, as_shards
from farcast.distributed.shards import Shard, Shards
from farcast.distribution.hierarchy import Hierarchy
from farcast.distribution.joint import JointForecast
from farcast.distribution.paths import sample_paths
from farcast.distribution.reconciliation import added_up
from farcast.distribution.total_history import PartialSums, total_history
from farcast.errors import FarcastError
from farcast.evaluation.scoring import Entry, Scored, Scorer
from farcast.evaluation.splits import Fold
from farcast.io.tables import ticks_of
from farcast.notes import merged
from farcast.pipeline import Pipeline
from farcast.request import Request
from farcast.runtime import parallel_map


@dataclass(frozen=True, eq=False)
class Totals:
    """Some data's hierarchy, and the model that forecasts it."""

    data: Shards
    fitted: Pipeline | Parts
    hierarchy: Hierarchy
    adapt: bool  # the pipeline is still that of a sample

    @property
    def _shared(self) -> Pipeline:
        return shared_part(self.fitted)

    def table(self, request: Request) -> tuple[pd.DataFrame, list[str]]:
        """The totals' rows and then the series', with notes."""
        data, steps = self.data, self._shared.steps()
        issues = [(int((data.starts + data.origin_rows(steps)).max()), data.running(steps))]
        if request.cutoffs is None:
            _check_most_are_running(data, *issues[0])
        else:
            issues = [(cutoff + 1, data.running(steps, cutoff)) for cutoff in request.cutoffs.tolist()]
        if not (issues := [issue for issue in issues if issue[1].any()]):
            raise FarcastError(
                "Every series had ended by those cutoffs, so there is nothing to add up. Give newer data."
            )
        tables, notes = [], []
        for tick, running in issues:
            joint, more = self.joint(request, tick, running)
            paths = self._paths(joint, request.paths, request.seed) if request.paths else None
            tables.append(request.table(data, self.hierarchy.ids, joint, paths))
            notes += more
        if request.cutoffs is None:
            paused = running & (data.starts + data.origin_rows(steps) < tick)
            notes += data.noted("took {count} to be closed or late, and not to have ended: {names}", paused)
        if (ended := ~running & (data.starts < tick)).any():
            notes += data.noted("took {count} to have ended, and to add nothing more to a total: {names}", ended)
            if request.cutoffs is None and request.span is None:
                tables.append(self._of_ended(request, ended, tick))
        return pd.concat(tables, ignore_index=True), merged(notes)

    def _paths(self, joint: JointForecast, number: int, seed: int) -> np.ndarray:
        """A total's paths are the sums of its series'."""
        parts = joint[joint.series >= self.hierarchy.totals]
        summing = self.hierarchy.summing[joint.series][:, parts.series - self.hierarchy.totals]
        return np.asarray(summing @ sample_paths(parts, number, seed).reshape(len(parts), -1)).reshape(
            len(joint), number, -1
        )

    def _of_ended(self, request: Request, ended: np.ndarray, tick: int) -> pd.DataFrame:
        """The forecasts of series that have ended, from their own ends up to where the totals start."""
        data = self.data.select(np.flatnonzero(ended))
        table = forecast_shards(
            data, self.fitted, replace(request, last=self.data.last, strict=False), None, self.adapt
        )[0]
        assert table is not None
        table = table[ticks_of(table, data) < tick]
        return table.assign(**{name: pd.array(labels(table[name]), dtype="str") for name in data.ids})

    def joint(self, request: Request, tick: int, running: np.ndarray) -> tuple[JointForecast, list[str]]:
        """The reconciled forecast of every node from one time, and the notes on the series."""
        data, hierarchy, shared = self.data, self.hierarchy, self._shared
        so_far = request.spans_after(data, tick, shared.model.horizon).so_far if request.span else 0
        members = running | ((data.starts < tick) & (data.starts + data.ends > tick - so_far) & (so_far > 0))
        modelled = hierarchy.modelled(running)
        ticks = np.arange(data.starts[running].min(), tick + (shared.model.horizon if data.spec.known else 0))
        summing, shards = (
            hierarchy.over(modelled, running),
            [one for one in data.with_slices() if members[one[0]].any()],
        )
        tasks = (
            (
                self._task(self.fitted, shard, request_for(request, data, own), tick, own, members),
                running[own],
                summing[:, own],
                ticks,
            )
            for own, shard in shards
        )
        found, notes = list[JointForecast](), list[str]()

        def sums() -> Iterator[PartialSums]:
            for joint, more, part in parallel_map(_series_and_sums, tasks, len(shards), "forecasting"):
                found.append(joint)
                notes.extend(more)
                yield part

        history = total_history(sums(), hierarchy.ids.iloc[modelled], ticks, data)
        parts = JointForecast.join(found)
        found.clear()
        totals = replace(self._of_totals(history, request, tick), series=modelled) if history else parts[:0]
        del history
        if request.paths:  # a total's are sums, and have no use for its own
            totals = replace(totals, copula=parts[np.zeros(len(totals), np.int64)].copula)
        return added_up(hierarchy, running, parts, totals, shared.total_weight), merged(notes)

    def _of_totals(self, history: list[Panel], request: Request, tick: int) -> JointForecast:
        """Their own forecasts. Their values so far are the sums of the series', so any span will do here."""
        pipeline, everyone = self._shared.totals, np.ones(sum(map(len, history)), bool)
        assert pipeline
        request = replace(request, future=None, span=request.span and replace(request.span, length=1))
        shards = suited(Shards.join(map(Shards.of, history)).divided(), pipeline).with_slices()
        tasks = (self._task(pipeline, shard, request, tick, own, everyone) for own, shard in shards)
        return JointForecast.join(list(parallel_map(_total, tasks, len(shards), "forecasting totals")))

    def _task(
        self, fitted: Pipeline | Parts, shard: Shard, request: Request, tick: int, own: slice, members: np.ndarray
    ) -> "_Task":
        pipeline = pipeline_for(fitted, self.data.keys[own])
        return _Task(pipeline, shard, request, tick, own.start, members[own], self._shared.end if self.adapt else None)


@dataclass(frozen=True, eq=False)
class _Task:
    """The forecasts of a shard's series from one time."""

    pipeline: Pipeline
    shard: Shard
    request: Request
    tick: int
    first: int  # the place of the shard's first series among all
    members: np.ndarray  # a mask of those to forecast
    learn_until: int | None  # the last tick from which to adapt the pipeline of a sample to them

    def run(self, running: np.ndarray) -> tuple[JointForecast, list[str], Panel]:
        """Also gives the shard with its future rows. Only the `running` series need their future covariates."""
        panel, pipeline, request, horizon = self.shard.open(), self.pipeline, self.request, self.pipeline.model.horizon
        if (
            self.learn_until is not None
            and (rows := np.minimum(self.learn_until + 1 - panel.starts, panel.ends)).max() > 0
        ):
            pipeline = pipeline.for_forecast(panel if (rows == panel.ends).all() else panel.until(rows), request)
        origins = Origins(np.arange(len(panel)), self.tick - panel.starts)
        if not request.scored:
            panel = with_future(panel, request.future, horizon, origins[running], wanted=request.steps)
        origins = origins[self.members]
        panel = with_future(panel, None, horizon, origins, strict=False)
        panel = panel.extended(np.where(self.members, self.tick - panel.starts, 0))
        joint, notes = joint_forecast(pipeline, panel, origins, request, running)
        return replace(joint, series=self.first + joint.series), notes, panel


def _check_most_are_running(data: Shards, tick: int, running: np.ndarray) -> None:
    """If a few series run ahead, the rest must not be taken to have ended."""
    lately = ~running & (tick - data.starts - data.ends <= longest_short_hole(data.season))
    if lately.sum() > running.sum():
        raise FarcastError(
            f"Most series stop shortly before {data.axis.label(tick - 1)}, to which only {data.names(running)} run, so it is "
            "unclear whether they belong in the totals. If they are late, leave out the last rows of those that are ahead. "
            "If they have ended, leave them out."
        )


def _series_and_sums(
    job: tuple[_Task, np.ndarray, csr_array, np.ndarray],
) -> tuple[JointForecast, list[str], PartialSums]:
    task, running, summing, ticks = job
    joint, notes, panel = task.run(running)
    return joint, notes, PartialSums.of(panel, summing, ticks, task.tick)


def _total(task: _Task) -> JointForecast:
    return task.run(task.members)[0]


def whole_table(
    data: Panel | Shards, fitted: Pipeline | Parts, request: Request, adapt: bool = False
) -> tuple[pd.DataFrame, list[str]]:
    """The forecast as one table, with the totals if the model has any; and its notes."""
    if data.spec.by is None:
        return table_of_series(
            fitted.covering(data.keys) if isinstance(fitted, Parts) else fitted, as_panel(data), request
        )
    hierarchy, stored, notes = Hierarchy.of(data.ids, data.spec), fitted.history, []
    if not adapt and (absent := stored.running(shared_part(fitted).steps()) & (data.find(stored.keys) < 0)).any():
        hierarchy = hierarchy.without(Hierarchy.of(stored.ids[absent], stored.spec).ids)
        template = "left out the totals that hold {count} of which the data has no rows: {names}. Send those too, or add the new rows with `farcast update`"
        notes = stored.noted(template, absent)
    table, more = Totals(suited(as_shards(data), fitted), fitted, hierarchy, adapt).table(request)
    return table, notes + more


def adapted_totals(sampled: Pipeline, data: Shards) -> Pipeline:
    """The pipeline of a sample's totals, for the totals of all the series."""
    pipeline, hierarchy, running = (
        sampled.totals,
        Hierarchy.of(data.ids, data.spec),
        data.running(sampled.steps(), data.last),
    )
    assert pipeline
    modelled, ticks = hierarchy.modelled(running), np.arange(data.starts[running].min(), data.last + 1)
    summing = hierarchy.over(modelled, running)
    jobs = ((shard, summing[:, own]) for own, shard in data.with_slices())
    sums = parallel_map(
        lambda job: PartialSums.of(job[0].open(), job[1], ticks, ticks[-1] + 1), jobs, len(data.shards), "adding up"
    )
    history = total_history(sums, hierarchy.ids.iloc[modelled], ticks, data)
    return Parts.of(pipeline, Shards.join(map(Shards.of, history)).divided(), None).whole.without_history()


def score_totals(
    data: Shards, hierarchy: Hierarchy, entries: list[Entry], request: Request, keep: bool, folds: list[Fold]
) -> tuple[pd.DataFrame, Scored]:
    """As `score_panel`, with the hierarchy's nodes as the series."""
    scorer = Scorer(data, hierarchy.ids, request, keep)
    for entry in entries:
        origins, pipeline = folds[entry.fold].origins, entry.pipeline
        shards = suited(data.with_seasons(pipeline.history.seasons), pipeline)
        totals, ticks = (
            Totals(shards, pipeline, hierarchy, pipeline.sampled),
            data.starts[origins.series] + origins.position,
        )
        for tick in np.unique(ticks).tolist():
            started = time.perf_counter()
            joint, notes = totals.joint(request, tick, origins.mask(ticks == tick, len(data)))
            scorer.add(entry, joint, notes, started)
    return scorer.result()
