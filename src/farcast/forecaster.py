"""The public object. It reads data, holds the fitted pipeline, and gives tables back."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from farcast.data.future import with_future
from farcast.data.history import check_update, continued, long_hole_notes
from farcast.data.panel import Origins, Panel
from farcast.data.summary import summary
from farcast.data.time.frequency import steps_in
from farcast.distributed.forecasts import check_future_of_shards, forecast_shards, shared_part
from farcast.distributed.output import check_reachable
from farcast.distributed.parts import Parts
from farcast.distributed.reading import as_shards, continued_shards, opened
from farcast.distributed.sampling import Job, fit_each
from farcast.distributed.shards import Shards
from farcast.distribution.bounds import Limit
from farcast.distribution.columns import DEFAULT_LEVELS, Levels, OutputColumns, Point, Quantiles
from farcast.errors import FarcastError, count
from farcast.io.cutoffs import cutoff_ticks
from farcast.io.destinations import NOT_TABLES, TABLES, Output, check_outputs
from farcast.io.future import read_future
from farcast.io.reading import By, ReadOptions, Source, read_like, refuse_options
from farcast.io.tables import Table, check_size, for_caller
from farcast.io.writing import is_workbook, write_output
from farcast.memory import memory_explained
from farcast.models.registry import ModelChoice
from farcast.monitoring.anomalies import RATE, Anomalies, Stage, check_rate, find_anomalies
from farcast.monitoring.drift import Monitoring, monitor
from farcast.options import FitAndReadOptions, Options, split_options
from farcast.persistence import archive
from farcast.pipeline import Pipeline, new_series_notes
from farcast.request import Request, Steps, Wanted
from farcast.risk.triage import Triage
from farcast.runtime import batches, tell
from farcast.totals import adapted_totals, whole_table
from farcast.views import View, Viewed

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from farcast.explain.explanation import Explanation

FilePath = str | os.PathLike[str]
ASSUMED = "No future values were given, so the known covariates stay at their last ones."


class Forecaster(Viewed):
    """Fit once, forecast often.

    Nothing is printed. What the latest fit and forecast had to say is in `notes`, and goes to the `farcast` logger.

    Args:
        horizon: a number of steps, or a span such as "4 weeks".
        model: a name; a configured model such as `Ridge(lookback=512)`; a scikit-learn regressor; an instance of a
            subclass of `Model`; or a list of any of these, which is an ensemble.
        reject: add `risk` and `reject` columns, and flag about this share of forecasts.
        max_error: instead, flag the fewest that leave the rest a mean sMAPE of at most this, with 90% confidence.
        rank: the risk model ranks errors among "all" series, or within each "series".
        descriptors: what the risk model reads: the "forecast" and its moment; or the lags alone, as "native" or "tsfel".
        clip_outliers: replace spikes, in training and in the input of every forecast.
        floor: the least value: a number, a known column or None. "auto" is 0 for a series that was never negative.
        cap: the greatest value: a number, a known column or None.
        by: id or static columns to forecast totals for too, such as `["state", ("state", "purpose")]`, or "total".
        time_limit: seconds after which the fit stops searching and uses the best so far.
        seed: for the models that draw random numbers.

    Example:
        >>> model = farcast.Forecaster("1 week").fit("load.csv", known="temperature")
        >>> model.predict(quantiles=[0.9])
    """

    def __init__(
        self,
        horizon: int | str,
        model: ModelChoice = "auto",
        *,
        reject: float | None = None,
        max_error: float | None = None,
        rank: str = "all",
        descriptors: str = "forecast",
        clip_outliers: bool = False,
        floor: Limit = "auto",
        cap: Limit = None,
        by: By = None,
        time_limit: float | None = None,
        seed: int = 0,
    ) -> None:
        self.options = Options.of(
            horizon, model, reject=reject, max_error=max_error, rank=rank, descriptors=descriptors,
            clip_outliers=clip_outliers, floor=floor, cap=cap, time_limit=time_limit, seed=seed,
        )  # fmt: skip
        self.notes: list[str] = []
        self._by = by
        self._fitted: Pipeline | Parts | None = None

    def view(self) -> View:
        """What a terminal or a notebook shows of it.

        Returns:
            A title, lines of text and a table.

        Example:
            >>> model.view().lines
        """
        title = (
            f"<Forecaster: {self.options.model.name}, horizon {self.horizon}{'' if self._fitted else ', not fitted'}>"
        )
        if not self._fitted:
            return View(title)
        from farcast.explain.explanation import accuracy

        return View(title, [*self.shared.read_as[:2], *accuracy(self.shared), *self.notes])

    @property
    def fitted(self) -> Pipeline | Parts:
        """The pipeline; or for large data, one for each shard."""
        if self._fitted is None:
            raise FarcastError("This Forecaster has not been fitted. Call fit first.")
        return self._fitted

    @property
    def pipeline(self) -> Pipeline:
        """The whole pipeline, in memory."""
        return self.fitted.whole if isinstance(self.fitted, Parts) else self.fitted

    @property
    def shared(self) -> Pipeline:
        """Enough of the pipeline for what does not differ by series, such as its horizon."""
        return shared_part(self.fitted)

    @property
    def history(self) -> Panel | Shards:
        """The recent rows that the model holds."""
        return self.fitted.history

    @property
    def horizon(self) -> int | str:
        """In steps, once fitted."""
        return self.shared.steps() if self._fitted else self.options.horizon

    @memory_explained()
    def fit(
        self, data: Source, *, scheduler: Any = None, scratch: Output = None, **reading: Unpack[ReadOptions]
    ) -> "Forecaster":
        """Search, train and calibrate.

        Args:
            data: a path, a pandas or polars frame, or a Panel.
            scheduler: a Dask `Client` or a scheduler's address, to work there and not on this machine's cores.
            scratch: a folder for the temporary files of a folder of Parquet files. The workers must see it.
            reading: the options of `farcast.read`.

        Returns:
            This Forecaster, fitted.

        Example:
            >>> model = farcast.Forecaster(28).fit("sales.csv", id="store", holidays="DE-BY")
        """
        with opened(data, None, scheduler, scratch, {"by": self._by} | reading) as source:
            self._keep(self._fit(source), source, scratch)
        return self

    def _fit(self, data: Panel | Shards) -> Pipeline:
        tell(summary(data, self.options.steps(data)))
        if isinstance(data, Shards):
            pipeline = next(fit_each([Job(data, self.options)]))[0]
        else:
            pipeline = Pipeline.fit(data, self.options)
        self.notes = list(pipeline.notes)
        tell(self.notes)
        return pipeline

    def _keep(self, pipeline: Pipeline, data: Panel | Shards, scratch: Output) -> None:
        self._fitted = pipeline
        if pipeline.sampled and isinstance(data, Shards):
            self._fitted = Parts.of(pipeline, data, scratch, pipeline.totals and adapted_totals(pipeline, data))

    def fit_and_forecast(
        self, data: Panel | Shards, wanted: Wanted, future: Source, output: Output, keep: bool = False
    ) -> Table | None:
        """The work of `farcast.forecast`, once the data is read. Unless `keep`, the parts of a large fit are not gathered."""
        self.options = self.options.after_gap(wanted.gap_steps(data), data)
        request = self._request(data, wanted, self.options.steps(data), future, output)
        request.check(data, steps := self.options.grid_steps(data))
        if isinstance(data, Panel):
            request.check_future(data, steps)
        elif data.spec.known:
            check_future_of_shards(data, request, steps)
        pipeline = self._fit(data)
        if keep:
            self._keep(pipeline, data, None)
        return self._forecast(data, pipeline, request, output, adapt=pipeline.sampled)

    @memory_explained()
    def predict(
        self,
        data: Source = None,
        *,
        horizon: int | str | None = None,
        future: Source = None,
        level: Levels = DEFAULT_LEVELS,
        quantiles: Quantiles = None,
        point: Point = None,
        gap: Steps = None,
        total_over: Steps = None,
        peak_over: Steps = None,
        paths: int | None = None,
        seed: int | None = None,
        cutoffs: Any = None,
        output: Output = None,
        scheduler: Any = None,
        scratch: Output = None,
        **reading: Unpack[ReadOptions],
    ) -> Table | None:
        """Forecast from the end of `data`, or of the stored history, with no refit.

        Args:
            data: newer rows or new series. They join the stored history, so the newest rows are enough.
            horizon: fewer steps than the model was fitted for, or a shorter span.
            future: a path or frame with the time and the known covariates, and the id if they differ by series.
            level: the intervals' coverage, in percent.
            quantiles: probabilities such as [0.9], or "deciles" or "percentiles". Each adds a column such as `q_0.9`.
            point: "mean" or "median": what `forecast` is. By default the median; for sparse demand and for
                totals, the mean.
            gap: steps, or a span, between the end of the data and the first step that is wanted. The gap and the
                horizon must fit in the model's horizon.
            total_over, peak_over: give the sum or the maximum over each span: a number of steps, a span such as
                "4 weeks", or a calendar "day", "week", "month", "quarter" or "year" with its actual values so far.
            paths, seed: as for `paths`.
            cutoffs: forecast from each of these times, seeing nothing after it.
            output: write the table to this file, or as Parquet parts to this folder, and give None.
            scheduler, scratch: as for `fit`.
            reading: the options of `farcast.read`, where they differ from the training data's.

        Returns:
            A row for each series and step, in the caller's kind of frame: the id, the time, `forecast`, and the
            interval ends such as `lo_80` and `hi_80`.

        Example:
            >>> model.predict("today.csv", horizon=12, level=[90])
        """
        shared, notes = self.shared, []
        wanted = Wanted.of(level, quantiles, point, gap=gap, total_over=total_over, peak_over=peak_over, paths=paths)
        steps = shared.steps(horizon, wanted.gap_steps(shared.history))
        check_outputs([data, future, self.history, reading.get("events")], (output, TABLES))
        with self.opened(data, scheduler, scratch, reading) as source:
            request = self._request(source, wanted, steps, future, output, seed)
            if data is not None:
                tell(summary(source, shared.steps()))
                notes += new_series_notes(self.fitted.series, source)
            if cutoffs is not None:
                ticks = cutoff_ticks(cutoffs, source, self.fitted.series["training_end"].max())
                notes += source.noted("no forecast before their first value for {names}", source.starts > ticks[0])
                request = replace(request, cutoffs=ticks)
            tell(notes)
            self.notes = [*shared.notes, *source.notes, *notes]
            return self._forecast(source, self.fitted, request, output)

    def paths(self, n: int, data: Source = None, *, seed: int | None = None, **options: Any) -> Table | None:
        """Joint sample paths: each step has the forecast's quantiles, and errors go together as they did in validation.

        Args:
            n: the number of paths.
            seed: by default, that of the fit.
            data, options: as for `predict`.

        Returns:
            A row for each series, path and step: the id, the time, `path` and `value`.

        Example:
            >>> model.paths(500).groupby("path")["value"].sum().quantile(0.95)
        """
        return self.predict(data, paths=n, seed=seed, **options)

    def _request(
        self, data: Panel | Shards, wanted: Wanted, steps: int, future: Source, output: Output, seed: int | None = None
    ) -> Request:
        check_reachable(output)
        if output is None or isinstance(data, Panel) or data.spec.by is not None:
            check_size(len(data), steps * (wanted.paths or 1), len(wanted.columns))
        seed = (self.options if seed is None else replace(self.options, seed=seed)).seed
        return wanted.request(data, steps, future=read_future(future, data), seed=seed)

    def _forecast(
        self, data: Panel | Shards, fitted: Pipeline | Parts, request: Request, output: Output, adapt: bool = False
    ) -> Table | None:
        notes = request.check(data, shared_part(fitted).model.horizon)
        if isinstance(data, Shards) and data.spec.by is None:
            table, caveats = forecast_shards(data, fitted, request, None if is_workbook(output) else output, adapt)
        else:
            table, caveats = whole_table(data, fitted, request, adapt)
        self.notes += notes + caveats
        tell(notes + caveats)
        if output is not None and table is not None:
            write_output([table], output, data, self.about(data, request))
        return for_caller(table, data) if output is None else None

    def about(self, data: Panel | Shards, request: Request) -> list[str]:
        """For a workbook: what its table holds, what was read, and the notes."""
        made = (
            f"Made by farcast with the model {self.options.model.name}, from data up to {data.axis.label(data.last)}."
        )
        return [
            made,
            *request.described(data),
            *summary(data, request.steps),
            *(note for note in self.notes if note not in data.notes),
        ]

    @contextmanager
    def opened(self, data: Source, scheduler: Any, scratch: Output, reading: Any) -> Iterator[Panel | Shards]:
        """New data of any size after the stored history, or with no data that history alone."""
        stored, context = self.history, self.shared.context
        if data is None:
            refuse_options(reading, "No data was given")
        with opened(stored if data is None else data, stored, scheduler, scratch, reading) as source:
            if data is None or isinstance(data, Shards):
                yield source
            elif isinstance(source, Shards) or isinstance(stored, Shards):
                yield continued_shards(as_shards(stored), as_shards(source), context)
            else:
                yield continued(stored, source, context)

    def read(self, data: Source, **reading: Unpack[ReadOptions]) -> Panel:
        """New data, read the way that the training data was, after the stored history that it does not reach back to."""
        return continued(self.pipeline.history, read_like(data, self.history, **reading), self.shared.context)

    def since_training(self, data: Source, **reading: Unpack[ReadOptions]) -> Panel:
        """As `read`, but always from the stored history on, however long the hole after it."""
        newer = read_like(data, self.history, **reading)
        return continued(self.pipeline.history, newer, self.shared.context, bridge=True)

    @memory_explained()
    def update(self, data: Source, **reading: Unpack[ReadOptions]) -> "Forecaster":
        """Take in new rows, with no refit. Later forecasts start after them. Call `save` to keep them.

        Args:
            data: the rows. A value replaces the stored one of its time, other series stay, and new ones are added.
            reading: as for `predict`.

        Returns:
            This Forecaster.

        Example:
            >>> farcast.load("load.farcast").update("today.csv").save("load.farcast")
        """
        stored, context = self.history, self.shared.context
        newer = read_like(data, stored, **reading)
        check_update(stored, newer, context)
        self._fitted = self.fitted.updated(newer)
        notes = [*newer.notes, *long_hole_notes(stored, newer, context)]
        notes += newer.noted("added {count}: {names}", stored.find(newer.keys) < 0)
        values, last = count(int(newer.counts.sum()), "value"), newer.axis.label(self.history.last)
        notes.append(f"took in {values} of {len(newer):,} series; the history ends at {last}")
        self.notes = [*self.shared.notes, *notes]
        tell(notes)
        return self

    def slide(
        self,
        data: Source,
        every: int | str,
        *,
        horizon: int | str | None = None,
        future: Source = None,
        level: Levels = DEFAULT_LEVELS,
        quantiles: Quantiles = None,
        point: Point = None,
        gap: Steps = None,
        total_over: Steps = None,
        peak_over: Steps = None,
        between: tuple[int, int] | None = None,
        **reading: Unpack[ReadOptions],
    ) -> Iterator[Table]:
        """Forecast from the end of the stored history, and from every so many steps after it.

        Args:
            every: a number of steps, or a span.
            between: for following a stream: only the cutoffs between two steps of the model's time axis.
            data, horizon, future, level, quantiles, point, gap, total_over, peak_over, reading: as for `predict`.

        Returns:
            `predict`'s table with a `cutoff` column, a batch of cutoffs at a time.

        Example:
            >>> pd.concat(model.slide("june.csv", "1 day"))
        """
        pipeline, start, panel = self.pipeline, self.history.last, self.read(data, **reading)
        wanted = Wanted.of(level, quantiles, point, gap=gap, total_over=total_over, peak_over=peak_over)
        request = self._request(panel, wanted, pipeline.steps(horizon, wanted.gap_steps(panel)), future, None)
        if (stride := steps_in(every, panel.axis, "--every")) < 1:
            raise FarcastError("--every must be at least 1.")
        first, last = between or (start, panel.last)
        ticks = np.arange(first + (start - first) % stride, last + 1, stride)
        ticks = ticks[ticks >= panel.starts.min()]
        if not len(ticks) and between is None:
            raise FarcastError(
                f"The data ends before the model's history does, at {panel.axis.label(start)}. Use backtest."
            )
        parts = batches(len(ticks), 200_000 // (len(panel) * request.steps))
        return (
            for_caller(whole_table(panel, pipeline, replace(request, cutoffs=ticks[part]))[0], panel) for part in parts
        )

    def residuals(self) -> Table:
        """The out-of-sample errors of cross-validation, at the cutoffs that all series share.

        Returns:
            A row for each series, cutoff and step: the id, the time, `residual` (actual less forecast) and `cutoff`.

        Example:
            >>> model.residuals().groupby("cutoff")["residual"].mean()
        """
        return for_caller(self.pipeline.residual_table(), self.history)

    @memory_explained()
    def monitor(self, data: Source, **reading: Unpack[ReadOptions]) -> Monitoring:
        """Check the rows after the training end for drift. The arguments are those of `predict`.

        Returns:
            The `verdict`, "stable", "drift" or "not enough data", with its `reason` and a table of the `series`.

        Example:
            >>> model.monitor("today.csv").verdict
        """
        return monitor(self.pipeline, self.since_training(data, **reading))

    @memory_explained()
    def anomalies(self, data: Source, *, rate: float = RATE, **reading: Unpack[ReadOptions]) -> Anomalies:
        """As `farcast.anomalies`, but with this model, for the rows after its training end.

        Example:
            >>> model.anomalies("today.csv", rate=0.001).events
        """
        check_rate(rate)
        pipeline, panel = self.pipeline, self.since_training(data, **reading)
        return find_anomalies(panel, [Stage(pipeline, pipeline.first_new(panel), panel.ends)], rate)

    def _ahead(self, data: Source, future: Source, reading: ReadOptions) -> tuple[Panel, Origins, bool]:
        """The data with its future rows, its origins, and whether known covariates had to stay as they last were."""
        if data is None:
            refuse_options(reading, "No data was given")
        pipeline = self.pipeline
        panel, steps = pipeline.history if data is None else self.read(data, **reading), pipeline.steps()
        origins, values = panel.origins(steps), read_future(future, panel)
        assumed = bool(panel.spec.known and values is None and (panel.lengths < origins.position + steps).any())
        return with_future(panel, values, pipeline.model.horizon, origins, values is not None, steps), origins, assumed

    @memory_explained()
    def explain(self, data: Source = None, *, future: Source = None, **reading: Unpack[ReadOptions]) -> "Explanation":
        """What the model learned, and why it forecasts what it does. The arguments are those of `predict`.

        Returns:
            Sentences as `summary`, and tables such as `leaderboard`, `by_series` and `split`.

        Example:
            >>> print(model.explain())
        """
        from farcast.explain.explanation import explain, in_callers_frames

        panel, origins, _ = self._ahead(data, future, reading)
        return in_callers_frames(explain(self.pipeline, panel, origins)[0], panel)

    @memory_explained()
    def report(
        self,
        path: FilePath,
        data: Source = None,
        *,
        future: Source = None,
        level: Levels = DEFAULT_LEVELS,
        point: Point = None,
        gap: Steps = None,
        total_over: Steps = None,
        peak_over: Steps = None,
        **reading: Unpack[ReadOptions],
    ) -> None:
        """Write the forecast and its explanation as one HTML page that works offline. See `predict` for the rest.

        Example:
            >>> model.report("load.html", future="weather.csv")
        """
        from farcast.report.forecast import forecast_report

        check_outputs([data, future, self.history, reading.get("events")], (path, NOT_TABLES))
        panel, origins, assumed = self._ahead(data, future, reading)
        wanted = Wanted.of(level, None, point, gap=gap, total_over=total_over, peak_over=peak_over)
        request = wanted.request(panel, self.shared.steps(None, wanted.gap_steps(panel)))
        request.check(panel, self.shared.model.horizon)
        forecast_report(self.pipeline, panel, origins, path, request, self.notes, ASSUMED if assumed else "")

    @memory_explained()
    def plot(
        self,
        data: Source = None,
        *,
        series: str | Sequence[str] | None = None,
        horizon: Steps = None,
        future: Source = None,
        level: Levels = DEFAULT_LEVELS,
        point: Point = None,
        gap: Steps = None,
        total_over: Steps = None,
        peak_over: Steps = None,
        paths: int | None = None,
        **reading: Unpack[ReadOptions],
    ) -> "Figure":
        """Draw the history, the forecast and its intervals. See `predict` for the other arguments.

        Args:
            series: the names of those to draw. By default the totals, and the largest series that have not ended.

        Returns:
            A Matplotlib figure, which a notebook shows.

        Example:
            >>> model.plot(total_over="month").savefig("plan.png")
        """
        from farcast.report.pictured import Pictured
        from farcast.report.plot import forecast_figure

        wanted = Wanted.of(level, None, point, gap=gap, total_over=total_over, peak_over=peak_over, paths=paths)
        panel, _, assumed = self._ahead(data, future, reading)
        request = self._request(panel, wanted, self.shared.steps(horizon, wanted.gap_steps(panel)), None, None)
        request.check(panel, self.shared.model.horizon)
        pictured = Pictured(panel, whole_table(panel, self.fitted, request)[0], request.span)
        figure = forecast_figure(pictured, None if series is None else [str(name) for name in np.atleast_1d(series)])
        if assumed:
            figure.suptitle(ASSUMED, x=0.01, ha="left", fontsize=10)
        return figure

    @memory_explained()
    def export(self, path: FilePath, *, level: Levels = DEFAULT_LEVELS) -> dict[str, list[Any]]:
        """Write one ONNX file, checked against `predict`, with intervals at these levels.

        Returns:
            The shape of each of the file's inputs.

        Example:
            >>> model.export("load.onnx")
        """
        from farcast.onnx.export import export

        check_outputs([self.history], (path, NOT_TABLES))
        return export(self.pipeline, path, OutputColumns.of(level))

    def save(self, path: FilePath) -> None:
        """Write one file that `farcast.load` opens, in this release or any later one.

        Example:
            >>> model.save("load.farcast")
        """
        check_outputs([self.history], (path, NOT_TABLES))
        archive.save(self.fitted, path)


def load(path: FilePath) -> Forecaster:
    """Open a model that `Forecaster.save` or `farcast fit` wrote. Nothing in the file is run.

    Example:
        >>> farcast.load("load.farcast").predict("today.csv")
    """
    found = archive.load(path)
    if isinstance(first := found[0], Triage):
        raise FarcastError(f"{path} holds a risk model, not a forecaster. Use it with `farcast triage --using`.")
    forecaster = Forecaster(1, first.options.model)
    forecaster.options, forecaster.notes = first.options, list(first.notes)
    forecaster._by = None if first.history.spec.by is None else [(), *first.history.spec.by]
    forecaster._fitted = first if len(found) == 1 else Parts(found)
    return forecaster


@memory_explained()
def forecast(
    data: Source,
    horizon: int | str,
    model: ModelChoice = "auto",
    *,
    future: Source = None,
    level: Levels = DEFAULT_LEVELS,
    quantiles: Quantiles = None,
    point: Point = None,
    gap: Steps = None,
    total_over: Steps = None,
    peak_over: Steps = None,
    paths: int | None = None,
    output: Output = None,
    scheduler: Any = None,
    scratch: Output = None,
    **options: Unpack[FitAndReadOptions],
) -> Table | None:
    """Fit and forecast in one go.

    Args:
        data: a path, a pandas or polars frame, or a Panel.
        horizon: a number of steps, or a span such as "4 weeks". It begins after any gap.
        model: as for `Forecaster`.
        future, level, quantiles, point, gap, total_over, peak_over, paths, output, scheduler, scratch: as for `Forecaster.predict`.
        options: those of `Forecaster` and of `read`.

    Returns:
        A row for each series and step: the id, the time, `forecast`, and the interval ends such as `lo_80`.

    Example:
        >>> farcast.forecast("sales.csv", "6 months", quantiles="deciles")
    """
    fitting, reading = split_options(options)
    forecaster = Forecaster(horizon, model, **fitting)
    wanted = Wanted.of(level, quantiles, point, gap=gap, total_over=total_over, peak_over=peak_over, paths=paths)
    check_outputs([data, future, options.get("events")], (output, TABLES))
    with opened(data, None, scheduler, scratch, reading) as source:
        return forecaster.fit_and_forecast(source, wanted, future, output)
