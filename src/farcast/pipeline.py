"""The fitted pipeline: a model, the calibration of its forecasts, and what judges them later.

`Pipeline.fit` makes one, and `Pipeline.predict` makes every forecast that farcast gives out.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from farcast.data import outliers
from farcast.data.future import with_future
from farcast.data.history import updated
from farcast.data.index import SeriesIndex
from farcast.data.panel import Origins, Panel
from farcast.data.series_table import Columns, SeriesTable
from farcast.data.summary import summary
from farcast.data.time.frequency import steps_in
from farcast.distribution import bounds
from farcast.distribution.calibration import Calibration, calibrate
from farcast.distribution.dependence import Dependence, fit_dependence
from farcast.distribution.forecast import Forecast, Probabilities
from farcast.distribution.scale import history_needed
from farcast.distribution.so_far import steps_to_keep
from farcast.errors import FarcastError
from farcast.evaluation.out_of_fold import OutOfFold
from farcast.evaluation.residuals import Holdout, Residuals, skill
from farcast.evaluation.splits import shard_fold
from farcast.evaluation.training_totals import TrainingTotals
from farcast.io.tables import forecast_table
from farcast.memory import check_memory
from farcast.models.base import FitContext, FittedModel
from farcast.monitoring.reference import DriftReference, fit_reference
from farcast.options import Options
from farcast.persistence.components import saved_as
from farcast.request import Request
from farcast.risk.rejection import Selector, fit_selector
from farcast.runtime import batches, track

WORSE_THAN_NAIVE = 0.1  # a model that trails seasonal naive by this share in validation gets a note
LEAST_RESIDUALS = 19  # at each step, for a 95% interval that needs no extrapolation
MONITORED_BLOCKS = 32  # `updated` keeps up to this many blocks of rows since training, for `monitor` to judge
CELL_BYTES = 140  # a fit's peak memory for each origin and step of its residuals: measured at 10,000 steps
QUANTILE_CELLS = 6  # that a cell counts for, if it has the quantiles of auto or zero-shot
SERIES_TIME = 0.6  # of a time limit, if totals are fitted too
DEPENDENCE_CELLS = 150_000  # origins x steps that are enough to fit it to
BATCH_NUMBERS = 16_000_000  # in the forecasts that are made at once
REPLAY_NUMBERS = 2_000_000  # origins x steps that `replay` holds before it drops the steps that are not wanted


class Prediction(NamedTuple):
    forecast: Forecast
    risk: np.ndarray | None  # for each origin, if rejection was asked for
    rejected: np.ndarray | None
    notes: list[str]


@saved_as(
    "pipeline",
    "options model calibration selector drift series history cutoffs end mase_by_step whole_counts sampled read_as notes "
    "drift_since dependence totals total_weight",
)
@dataclass(frozen=True, eq=False)
class Pipeline:
    """All that a fit leaves, and so all that a model file holds."""

    options: Options
    model: FittedModel
    calibration: Calibration
    selector: Selector | None
    drift: DriftReference
    series: SeriesTable  # what calibration, rejection, drift and the bounds keep for each training series
    history: Panel  # only the recent rows that forecasting needs
    cutoffs: np.ndarray  # of the stored residuals: steps before `end` or, in whole-number time, each series' end
    end: int  # the last tick that training saw
    mase_by_step: np.ndarray  # in validation: the model's and seasonal naive's x steps
    sampled: bool  # whether it was searched and calibrated on a sample of the series
    read_as: tuple[str, ...]  # the summary of the training data
    notes: tuple[str, ...]
    dependence: Dependence
    totals: "Pipeline | None" = None  # with `by`: that of the totals, whose history is summed from the series' own
    total_weight: float = 0.0  # what their forecasts count for in reconciling
    whole_counts: bool = True  # whether the quantiles of small counts are rounded
    drift_since: int | None = None  # the tick of a drift that retraining is still catching up with

    @staticmethod
    def fit(panel: Panel, options: Options, sampled: bool = False, earlier: "Pipeline | None" = None) -> "Pipeline":
        """Cross-validate the model, and then fit rejection, calibration and the drift reference to its residuals.

        An `earlier` fit, on the first rows of the same series, saves all that if its model can be refitted alone.
        """
        if earlier and not sampled and not earlier.sampled and (found := earlier._refitted(panel)):
            return found
        ctx = replace(FitContext.within(options.time_limit, options.seed), sampled=sampled)
        if panel.spec.by is None:
            return Pipeline._validated(panel, options, ctx)[0]._trimmed()
        parts, of_parts = Pipeline._validated(panel, options, ctx.share(SERIES_TIME))
        levels = TrainingTotals.of(of_parts.residuals.panel, panel.running(parts.steps(), panel.last))
        totals, of_totals = Pipeline._validated(levels.history, options.for_totals, ctx, parts.cutoffs)
        weight, note = levels.validated(of_parts, of_totals)
        return replace(
            parts, totals=totals.without_history(), total_weight=weight, notes=(*parts.notes, note)
        )._trimmed()

    @staticmethod
    def _validated(
        panel: Panel, options: Options, ctx: FitContext, cutoffs: np.ndarray | None = None
    ) -> tuple["Pipeline", OutOfFold]:
        """With the whole panel as its history."""
        options.bounds.check(panel)
        holdout = options.model.holdout(
            options.training_rows(panel), options.grid_steps(panel), options.brief_validation
        )
        holdout = holdout if cutoffs is None else holdout.at(cutoffs)
        cells = len(holdout.origins) * holdout.horizon * (QUANTILE_CELLS if options.model.calibrated else 1)
        check_memory(CELL_BYTES * cells, f"A horizon of {holdout.horizon:,} steps")
        model, forecast = options.model.cross_validate(holdout, ctx)
        residuals, series, mase_by_step = _residuals_and_series(panel, options, holdout, forecast, panel.last)

        selector, rejected, risk_columns = None, None, Columns()
        if options.risk.rejects:
            selector, rejected, risk_columns = fit_selector(residuals, options.risk, FitContext(options.seed))
        calibration, factors = calibrate(residuals, rejected, applied=not options.model.calibrated)
        drift, usual_errors = fit_reference(residuals)
        series = series.with_columns(risk_columns | factors | usual_errors)
        found = OutOfFold.of(residuals.thinned(DEPENDENCE_CELLS, panel.last), calibration, options.bounds, series)
        dependence, columns = fit_dependence(found.residuals, found.forecast, panel.last)

        notes = [*options.model.unused(panel), *model.notes, *_warnings(options, residuals, mase_by_step)]
        notes += selector.notes if selector else ()
        return Pipeline(
            options, model, calibration, selector, drift, series.with_columns(columns), history=panel,
            cutoffs=holdout.cutoffs, end=panel.last, mase_by_step=mase_by_step, sampled=ctx.sampled,
            read_as=tuple(summary(panel, options.steps(panel))), notes=tuple(notes), dependence=dependence,
        ), found  # fmt: skip

    def _refitted(self, panel: Panel) -> "Pipeline | None":
        if panel.seasons != self.history.seasons or not np.array_equal(panel.keys, self.series.keys):
            return None
        rows, totals = self.options.training_rows(panel), None
        if self.totals:
            history = TrainingTotals.of(rows, panel.running(self.steps(), panel.last)).history
            if not (totals := self.totals._refitted(history)):
                return None
        model, series = self.model.refitted(rows), self.series.with_columns(_row_columns(panel))
        return replace(self, model=model, series=series, totals=totals) if model else None

    def for_series(self, panel: Panel) -> "Pipeline":
        """A pipeline that was fitted on a sample, for a shard of all the series. Each series is forecast from a few
        past origins, which gives its row of the series table."""
        horizon, rows = self.model.horizon, self.options.training_rows(panel)
        cutoffs = np.zeros(0, np.int64) if self.options.model.costly else self.cutoffs
        fold = shard_fold(rows, horizon, cutoffs, self.end)
        early = self.model.for_series(rows.until(fold.ends), early=True)
        parts = [early.predict(rows, fold.origins[part]) for part in _batches(fold.origins, horizon)]
        holdout = Holdout(rows, horizon, [fold], self.cutoffs)
        residuals, series, _ = _residuals_and_series(
            panel, self.options, holdout, Forecast.join(parts, horizon), self.end
        )
        columns = self.calibration.measure(residuals) | self.drift.measure(residuals)
        series = series.with_columns(columns | (self.selector.measure(residuals) if self.selector else {}))
        found = OutOfFold.of(residuals, self.calibration, self.options.bounds, series)
        series = series.with_columns(self.dependence.measure(residuals, found.forecast, self.end))
        return replace(self, model=self.model.for_series(rows), series=series, history=panel)._trimmed()

    def for_forecast(self, panel: Panel, request: Request) -> "Pipeline":
        """As `for_series`, for one forecast that is not kept: it skips the past origins if nothing learns from them."""
        if self.options.learns_from_residuals or request.is_sampled:
            return self.for_series(panel)
        model = self.model.for_series(self.options.training_rows(panel))
        return replace(self, model=model, series=SeriesTable(panel.keys, bounds.bound_columns(panel)))

    def predict(
        self,
        panel: Panel,
        origins: Origins,
        probabilities: Probabilities = (),
        mean: bool = False,
        caveats: bool = True,
        whole_counts: bool = True,
    ) -> Prediction:
        """The forecast from some origins, with quantiles at these probabilities, and the `mean` if it is wanted.

        `panel` has its future rows.
        """
        panel = self.options.as_input(panel)
        horizon, limits, parts, moved, judged = self.model.horizon, self.options.bounds, [], [], []
        grid = tuple(sorted({*probabilities, *(bounds.MEAN_GRID if mean and limits.given else ())}))
        slices = _batches(origins, horizon, len(grid))
        for part in track(slices, "forecasting origins", len(slices)):
            some = origins[part]
            forecast = self.model.predict(panel, some)
            floor, cap = limits.limits(panel, some, horizon, self.series)
            moved.append(bounds.exceeded(forecast.point, floor, cap))
            forecast = bounds.moved_within(forecast, floor, cap)
            if self.selector:
                judged.append(self.selector.judge(self.selector.model.features(panel, some, forecast, self.series)))
            flags = judged[-1][1] if judged else None
            forecast = self.calibration.apply(panel, some, forecast, self.series, grid, flags)
            if mean and limits.given:
                given_floor = np.array(-np.inf) if limits.floor == "auto" else floor
                forecast = replace(forecast, mean=bounds.mean_within(forecast, given_floor, cap))
            forecast = bounds.clipped(forecast.keeping(probabilities, mean), floor, cap)
            if whole_counts and probabilities:
                forecast = bounds.rounded(forecast, self.are_counts(panel, some), floor, cap)
            parts.append(forecast)
        forecast, notes = Forecast.join(parts, horizon), self.model.caveats(panel, origins) if caveats else []
        if (failed := ~np.isfinite(forecast.point).all(axis=1)).any():
            raise FarcastError(
                f"{self.options.model.name} gave no finite forecast for {panel.names(origins.mask(failed, len(panel)))}. "
                "Choose another model, or put it in an ensemble, where the others stand in."
            )
        for what, which in zip(("floor raised", "cap lowered"), np.concatenate(moved, axis=1), strict=True):
            notes += panel.noted(f"the {what} the forecast of {{count}}: {{names}}", origins.mask(which, len(panel)))
        risk, rejected = map(np.concatenate, zip(*judged, strict=True)) if judged else (None, None)
        return Prediction(forecast, risk, rejected, notes)

    def risk_features(self, panel: Panel, origins: Origins) -> np.ndarray:
        """What the risk model reads when `predict` judges these origins."""
        assert self.selector
        panel = self.options.as_input(panel)
        limits = self.options.bounds.limits(panel, origins, self.model.horizon, self.series)
        forecast = bounds.moved_within(self.model.predict(panel, origins), *limits)
        return self.selector.model.features(panel, origins, forecast, self.series)

    def are_counts(self, panel: Panel, origins: Origins) -> np.ndarray:
        """For each origin: whether its quantiles are whole numbers."""
        length = history_needed(self.model.horizon, panel.season)
        parts = [bounds.are_counts(panel, origins[part], length, self.series) for part in _batches(origins, length)]
        return np.concatenate([np.zeros(0, bool), *parts]) & self.whole_counts

    def replay(self, panel: Panel, origins: Origins, steps: slice, probabilities: Probabilities = ()) -> Forecast:
        """Some steps of the forecasts from past origins. Covariates past the data's end stay as they last were."""
        horizon = self.model.horizon
        panel = with_future(panel, None, horizon, origins, strict=False)
        parts = batches(len(origins), REPLAY_NUMBERS // horizon)
        return Forecast.join(
            [self.predict(panel, origins[at], probabilities, caveats=False).forecast.steps(steps) for at in parts], 0
        )

    def residual_table(self) -> pd.DataFrame:
        """The residuals at the shared cutoffs, as a long table."""
        panel, residuals = self.training_series, self.series["residuals"]
        series, cutoff = np.nonzero(~np.isnan(residuals).all(axis=2))
        last = self.series["training_end"][series] if panel.axis.unit == "number" else self.end
        origins = Origins(series, last + 1 - panel.starts[series] - self.cutoffs[cutoff])
        table = forecast_table(panel, origins, {"residual": residuals[series, cutoff]}, cutoff=True)
        return table.dropna(subset="residual").reset_index(drop=True)

    def updated(self, newer: Panel) -> "Pipeline":
        """With these rows in its history, and no refit."""
        panel = updated(self.history, newer)
        negative = (panel.first_negative < panel.ends)[panel.find(self.series.keys)]
        series = self.series.with_columns({"negative": self.series["negative"] | negative})
        since_training = np.clip(panel.ends - self.first_new(panel), 0, MONITORED_BLOCKS * self.drift.block)
        return replace(self, history=panel, series=series)._trimmed(since_training)

    def _trimmed(self, more: np.ndarray | int = 0) -> "Pipeline":
        kept = np.maximum(self.context + more, steps_to_keep(self.history, self.model.horizon))
        return replace(self, history=replace(self.history.tail(kept), notes=()))

    def without_history(self) -> "Pipeline":
        """All that `predict` needs, and light to send to a worker."""
        first = np.zeros(1, np.int64)
        return replace(self, history=self.history.cut(first, first, first + 1))

    @cached_property
    def context(self) -> int:
        """The steps of history that a forecast reads."""
        return self.steps_read(np.inf)

    def steps_read(self, available: float) -> int:
        """As `context`, for series of at most this length. Some models pad a short one, and some read only what is there."""
        season, readers = self.history.season, (self.model, *([self.selector.model] if self.selector else []))
        own = (min(one.context, max(one.padded, available)) for one in readers)
        spikes = outliers.reach(season) if self.options.clip_outliers else 0
        steps = int(max(*own, history_needed(self.model.horizon, season))) + spikes
        return max(steps, self.totals.steps_read(available)) if self.totals else steps

    @property
    def training_series(self) -> Panel:
        """The stored history of the series that training saw. `updated` may have added others."""
        return self.history.select(self.history.find(self.series.keys))

    def steps(self, horizon: int | str | None = None, gap: int = 0) -> int:
        """The steps up to a forecast's last: the model's horizon, or a gap and a shorter one."""
        most = steps_in(self.options.horizon, self.history.axis, "the horizon")
        steps = max(most - gap, 1) if horizon is None else steps_in(horizon, self.history.axis, "the horizon")
        if not 1 <= steps <= most - gap:
            asked = f"{steps:,} after a gap of {gap:,}" if gap else f"{steps:,}"
            raise FarcastError(
                f"This model forecasts from 1 to {most:,} steps, not {asked}. For more, fit again with a horizon of "
                f"{max(steps, 1) + gap:,}."
            )
        return steps + gap

    def first_new(self, panel: Panel) -> np.ndarray:
        """Each series' first position that training did not see, and that has the usual history before it."""
        unseen = self.series.lookup(panel, "training_end", self.end) + 1 - panel.starts
        return np.asarray(np.maximum(unseen, np.minimum(self.series.lookup(panel, "training_rows", 1), self.context)))


def new_series_notes(series: SeriesTable, data: SeriesIndex) -> list[str]:
    """On the data's series that training did not see, or saw more of."""
    until = series.lookup(data, "training_end", np.nan)
    older = "{count} older than the training data, so no test of accuracy: {names}"
    notes = data.noted("{count} new to the model: {names}", np.isnan(until))
    return notes + data.noted(older, data.starts + data.ends <= until)


def _row_columns(panel: Panel) -> Columns:
    """What the series table holds of the training rows themselves."""
    return {"training_rows": panel.ends, "training_end": panel.starts + panel.ends - 1} | bounds.bound_columns(panel)


def _residuals_and_series(
    panel: Panel, options: Options, holdout: Holdout, forecast: Forecast, last: int
) -> tuple[Residuals, SeriesTable, np.ndarray]:
    """The residuals of a forecast within its bounds; the series table's first columns; and the MASE by step."""
    series = SeriesTable(panel.keys, _row_columns(panel))
    limits = options.bounds.limits(holdout.panel, holdout.origins, holdout.horizon, series)
    residuals = Residuals.of(holdout, bounds.moved_within(forecast, *limits))
    by_step, by_series = residuals.mase()
    at_cutoffs = residuals.by_cutoff(residuals.errors.clip(-3e38, 3e38).astype(np.float32), last)
    return residuals, series.with_columns({"mase": by_series, "residuals": at_cutoffs}), by_step


def _warnings(options: Options, residuals: Residuals, mase_by_step: np.ndarray) -> list[str]:
    notes = []
    scored = int(np.sum(~np.isnan(residuals.actual), axis=0).min())
    if scored < LEAST_RESIDUALS and not options.model.pretrained:
        notes.append(
            f"the history gives only {scored} past forecasts to check the last step on, so the intervals are rough"
        )
    if (gain := skill(mase_by_step)) < -WORSE_THAN_NAIVE:
        remedy = "a longer time limit or another model" if options.time_limit else "another model"
        behind = f"{options.model.name}'s errors were {-gain:.0%} larger than seasonal naive's"
        notes.append(f"in validation, {behind}: try {remedy}")
    return notes


def _batches(origins: Origins, horizon: int, quantiles: int = 0) -> list[slice]:
    return batches(len(origins), BATCH_NUMBERS // (horizon * max(quantiles, 4)))
