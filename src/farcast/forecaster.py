"""The public object: it ties a model, its intervals and the way its data was read together."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from farcast.data.future import Future, with_future
from farcast.data.history import continued, continued_shards, long_hole_notes
from farcast.data.panel import Origins, Panel
from farcast.data.summary import summary
from farcast.data.time.frequency import steps_in
from farcast.distributed.cluster import connected
from farcast.distributed.forecasts import Request, check_future, forecast_shards
from farcast.distributed.output import Output, check_reachable
from farcast.distributed.parts import Parts
from farcast.distributed.sampling import Learned, learn
from farcast.distributed.shards import Shards
from farcast.errors import FarcastError, count
from farcast.io.cutoffs import cutoff_ticks, origins_at
from farcast.io.destinations import NOT_TABLES, TABLES, check_outputs
from farcast.io.reading import read, read_like, read_shards, refuse_options
from farcast.io.tables import for_caller
from farcast.memory import memory_explained
from farcast.models.registry import ModelChoice, resolve
from farcast.monitoring import drift as monitoring
from farcast.monitoring.anomalies import RATE, Anomalies, Stage, find_anomalies
from farcast.options import Levels, Options, check_levels, check_rate, check_rows
from farcast.persistence import archive
from farcast.pipeline import Trained
from farcast.risk.model import RiskOptions
from farcast.runtime import batches, tell

if TYPE_CHECKING:
    from farcast.explain.explanation import Explanation


class Forecaster:
    """Fit once, forecast often.

    horizon: a number of steps, or a span such as "4 weeks".
    model: a name, a configured model such as `Ridge(lookback=512)`, or a list of either, which is an ensemble.
    reject: add `risk` and `reject` columns, and flag about this share of forecasts.
    max_error: instead, flag the fewest that leave the rest a mean sMAPE of at most this, with 90% confidence.
    rank, descriptors: the risk model ranks errors among "all" series or within each "series", and reads "native" or
        "tsfel" descriptors.
    clip_outliers: replace spikes, in training and in the input of every forecast.
    floor: "auto" keeps a series that has never been negative at or above 0. Or a number, or None.
    time_limit: seconds after which the fit stops searching and uses the best so far.
    seed: for the models that draw random numbers.

    Nothing is printed. What the latest fit and forecast had to say is in `notes`, and goes to the `farcast` logger.
    """

    def __init__(
        self,
        horizon: int | str,
        model: ModelChoice = "auto",
        *,
        reject: float | None = None,
        max_error: float | None = None,
        rank: str = "all",
        descriptors: str = "native",
        clip_outliers: bool = False,
        floor: float | str | None = "auto",
        time_limit: float | None = None,
        seed: int = 0,
    ) -> None:
        risk = RiskOptions(rank, descriptors)
        self.options = Options(horizon, resolve(model), floor, time_limit, seed, reject, max_error, clip_outliers, risk)
        self.options.model.check_installed()
        self.notes: list[str] = []
        self._parts: Parts | None = None

    def __repr__(self) -> str:
        return f"<Forecaster: {self.options.model.name}, horizon {self.horizon}{', not fitted' * (not self._parts)}>"

    @property
    def parts(self) -> Parts:
        if self._parts is None:
            raise FarcastError("This Forecaster has not been fitted. Call fit first.")
        return self._parts

    @property
    def trained(self) -> Trained:
        """The whole model, in memory."""
        return self.parts.whole

    @property
    def horizon(self) -> int | str:
        """In steps, once fitted."""
        return self._parts.first.steps() if self._parts else self.options.horizon

    @memory_explained()
    def fit(self, data: Any, *, scheduler: Any = None, scratch: Any = None, **reading: Any) -> "Forecaster":
        """`data` is a path, a frame or a Panel; `reading` takes the options of `farcast.read`.

        scheduler: a Dask `Client` or a scheduler's address, to work there and not on this machine's cores.
        scratch: a folder for the temporary files of a folder of Parquet files. The workers must see it.
        """
        with connected(scheduler), read_shards(data, None, scratch, **reading) as shards:
            self._parts = Parts.of(self._learn(shards), shards, scratch)
        return self

    def _learn(self, shards: Shards) -> Learned:
        tell(summary(shards, self.options.steps(shards)))
        (learned,) = learn([(shards, self.options)])
        self.notes = list(learned.trained.notes)
        tell(self.notes)
        return learned

    def read(self, data: Any, **reading: Any) -> Panel:
        """New data, read the way that the training data was, after the stored history that it does not reach back to."""
        return continued(self.trained.recent, read_like(data, self.parts.recent, **reading), self.trained.context)

    @contextmanager
    def reading(self, data: Any, scratch: Any = None, **reading: Any) -> Iterator[Shards]:
        """As `read`, for data of any size. With no data, the stored history."""
        stored = self.parts.recent
        if data is None:
            refuse_options(reading, "No data was given")
        with read_shards(stored if data is None else data, stored, scratch, **reading) as shards:
            joined = data is None or isinstance(data, Shards)
            yield shards if joined else continued_shards(stored, shards, self.parts.first.context)

    @memory_explained()
    def predict(
        self,
        data: Any = None,
        *,
        horizon: int | str | None = None,
        future: Any = None,
        level: Levels = (80, 95),
        cutoffs: Any = None,
        output: Output = None,
        scheduler: Any = None,
        scratch: Any = None,
        **reading: Any,
    ) -> Any:
        """Forecast from the end of `data`, or of the stored history, with no refit.

        data: newer rows or new series. They join the stored history, so the newest rows are enough.
        horizon: fewer steps than the model was fitted for, or a shorter span.
        future: a path or frame with the time and the known covariates, and the id if they differ by series.
        level: the intervals' coverage, in percent.
        cutoffs: forecast from each of these times, seeing nothing after it.
        output: write the table to this file, or as Parquet parts to this folder, and give None.
        scheduler, scratch: as for `fit`.
        """
        parts, levels, notes = self.parts, check_levels(level), []
        steps = parts.first.steps(horizon)
        check_outputs([data, future, parts.recent], (output, TABLES))
        with connected(scheduler), self.reading(data, scratch, **reading) as shards:
            if data is not None:
                tell(summary(shards, parts.first.steps()))
                notes = parts.strangers(shards)
            request = _request(shards, steps, future, levels, output)
            if cutoffs is not None:
                request = replace(request, cutoffs=(ticks := cutoff_ticks(cutoffs, shards, parts.trained_until.max())))
                notes += shards.noted("no forecast before their first value for {names}", shards.starts > ticks[0])
            shards = shards.undivided() if parts.first.fitted.together else shards
            table, caveats = forecast_shards(shards, parts.covering, request, output)
        self.notes = [*parts.first.notes, *(shards.notes if data is not None else ()), *notes, *caveats]
        tell(notes + caveats)
        return None if table is None else for_caller(table, shards)

    @memory_explained()
    def update(self, data: Any, **reading: Any) -> "Forecaster":
        """Take in new rows, with no refit. Later forecasts start after them. Call `save` to keep them.

        Series that `data` lacks stay as they were, and new ones are added. A value replaces the stored one of its time.
        """
        parts = self.parts
        newer = read_like(data, parts.recent, **reading)
        holes = long_hole_notes(parts.recent, newer, parts.first.context)
        self._parts = parts.updated(newer)
        last = newer.axis.label(self.parts.recent.last)
        took = f"took in {count(int(newer.counts.sum()), 'value')} of {len(newer):,} series; the history ends at {last}"
        notes = [*newer.notes, *holes, *newer.noted("added {count}: {names}", parts.recent.find(newer.keys) < 0), took]
        self.notes = [*parts.first.notes, *notes]
        tell(notes)
        return self

    def forecast_once(self, shards: Shards, future: Any, level: Levels, output: Output, keep: bool = False) -> Any:
        """`farcast.forecast` for data that has been read. Unless `keep`, no part of the model is gathered and kept."""
        request = _request(shards, self.options.steps(shards), future, check_levels(level), output)
        check_future(shards, request, self.options.grid_steps(shards))
        learned = self._learn(shards)
        if keep:
            self._parts = Parts.of(learned, shards, None)
        learned = replace(learned, trained=learned.trained.without_history())
        shards = shards.undivided() if learned.trained.fitted.together else shards
        table, caveats = forecast_shards(shards, lambda keys: learned, request, output)
        self.notes += caveats
        tell(caveats)
        return None if table is None else for_caller(table, shards)

    def slide(
        self,
        data: Any,
        every: int | str,
        *,
        horizon: int | str | None = None,
        future: Any = None,
        level: Levels = (80, 95),
        between: tuple[int, int] | None = None,
        **reading: Any,
    ) -> Iterator[Any]:
        """Forecast from the end of the stored history and every so many steps after it, giving a table for each batch.

        between: only the cutoffs from one tick to another; for following a stream.
        """
        trained, levels, start = self.trained, check_levels(level), self.parts.recent.last
        steps, panel = trained.steps(horizon), self.read(data, **reading)
        if (stride := steps_in(every, panel.axis, "--every")) < 1:
            raise FarcastError("--every must be at least 1.")
        first, last = between or (start, panel.last)
        ticks = np.arange(first + (start - first) % stride, last + 1, stride)
        ticks = ticks[ticks >= panel.starts.min()]
        if not len(ticks) and between is None:
            raise FarcastError(
                f"The data ends before the model's history does, at {panel.axis.label(start)}. Use backtest."
            )
        origins = (origins_at(ticks[part], panel) for part in batches(len(ticks), 200_000 // (len(panel) * steps)))
        return (
            for_caller(trained.table(panel, future, levels, some, steps, cutoff=True)[0], panel) for some in origins
        )

    def since_training(self, data: Any, **reading: Any) -> Panel:
        """As `read`, but always from the stored history on, however long the hole after it."""
        newer = read_like(data, self.parts.recent, **reading)
        return continued(self.trained.recent, newer, self.trained.context, bridge=True)

    @memory_explained()
    def monitor(self, data: Any, **reading: Any) -> monitoring.Monitoring:
        """Judge the rows after the training end: "stable", "drift" or "not enough data"."""
        return monitoring.monitor(self.trained, self.since_training(data, **reading))

    @memory_explained()
    def anomalies(self, data: Any, *, rate: float = RATE, **reading: Any) -> Anomalies:
        """The points after the training end that this model did not expect, at a false-alarm rate for each point."""
        check_rate(rate)
        trained, panel = self.trained, self.since_training(data, **reading)
        return find_anomalies(panel, [Stage(trained, trained.first_new(panel), panel.ends)], rate)

    def _ahead(self, data: Any, future: Any, reading: dict[str, Any]) -> tuple[Panel, Origins, bool]:
        """The data with its future rows, its origins, and whether known covariates had to stay as they last were."""
        if data is None:
            refuse_options(reading, "No data was given")
        trained = self.trained
        panel, steps = trained.recent if data is None else self.read(data, **reading), trained.steps()
        origins = panel.origins(steps)
        assumed = bool(panel.spec.known and future is None and (panel.lengths < origins.position + steps).any())
        return with_future(panel, future, trained.fitted.horizon, origins, future is not None, steps), origins, assumed

    @memory_explained()
    def explain(self, data: Any = None, *, future: Any = None, **reading: Any) -> "Explanation":
        """What the model learned, and why it forecasts what it does from the end of the data."""
        from farcast.explain.explanation import explain, in_callers_frames

        panel, origins, _ = self._ahead(data, future, reading)
        return in_callers_frames(explain(self.trained, panel, origins)[0], panel)

    @memory_explained()
    def report(
        self,
        path: str | os.PathLike[str],
        data: Any = None,
        *,
        future: Any = None,
        level: Levels = (80, 95),
        **reading: Any,
    ) -> None:
        """Write the forecast and its explanation as one HTML page that works offline."""
        from farcast.report.reports import forecast_report

        check_outputs([data, future, self.parts.recent], (path, NOT_TABLES))
        panel, origins, assumed = self._ahead(data, future, reading)
        caveat = "No future values were given, so the known covariates stay at their last ones." if assumed else ""
        forecast_report(self, panel, origins, path, check_levels(level), caveat)

    @memory_explained()
    def export(self, path: str | os.PathLike[str], *, level: Levels = (80, 95)) -> dict[str, list[Any]]:
        """Write one ONNX file, checked against `predict`. Gives its inputs' shapes."""
        from farcast.onnx.export import export

        check_outputs([self.parts.recent], (path, NOT_TABLES))
        return export(self.trained, path, check_levels(level))

    def save(self, path: str | os.PathLike[str]) -> None:
        check_outputs([self.parts.recent], (path, NOT_TABLES))
        archive.save(self.parts, path)


def _request(shards: Shards, steps: int, future: Any, levels: list[float], output: Output) -> Request:
    check_reachable(output)
    if output is None:
        check_rows(steps, len(shards))
    return Request(levels, None if future is None else Future.of(future, shards), steps, shards.last)


def load(path: str | os.PathLike[str]) -> Forecaster:
    """Open a model that `Forecaster.save` or `farcast fit` wrote."""
    found = archive.load(path)
    if not isinstance(found[0], Trained):
        raise FarcastError(f"{path} holds a risk model, not a forecaster. Use it with `farcast triage --using`.")
    parts = Parts(found)
    forecaster = Forecaster(1, parts.first.options.model)
    forecaster.options, forecaster._parts, forecaster.notes = parts.first.options, parts, list(parts.first.notes)
    return forecaster


def split_options(options: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Those for `Forecaster`, and those for `read`."""
    own = {name: value for name, value in options.items() if name in (Forecaster.__init__.__kwdefaults__ or {})}
    reading = {name: value for name, value in options.items() if name not in own}
    if unknown := reading.keys() - (read.__kwdefaults__ or {}).keys():
        raise FarcastError(f"There is no option {min(unknown)!r}. See `farcast.Forecaster` and `farcast.read`.")
    return own, reading


@memory_explained()
def forecast(
    data: Any,
    horizon: int | str,
    model: ModelChoice = "auto",
    *,
    future: Any = None,
    level: Levels = (80, 95),
    output: Output = None,
    scheduler: Any = None,
    scratch: Any = None,
    **options: Any,
) -> Any:
    """Fit and forecast in one go. The arguments are those of `Forecaster`, of its `predict`, and of `read`."""
    own, reading = split_options(options)
    forecaster = Forecaster(horizon, model, **own)
    check_outputs([data, future], (output, TABLES))
    with connected(scheduler), read_shards(data, None, scratch, **reading) as shards:
        return forecaster.forecast_once(shards, future, level, output)
