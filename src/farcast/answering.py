"""A pipeline's answer to a request, for the series of one panel."""

from dataclasses import replace

import numpy as np
import pandas as pd

from farcast.data.future import with_future
from farcast.data.panel import Origins, Panel
from farcast.data.time.holidays import uncovered_years
from farcast.distribution.forecast import interval_ends
from farcast.distribution.joint import JointForecast
from farcast.distribution.so_far import so_far
from farcast.evaluation.metrics import with_actuals
from farcast.models.auto.unrecorded import unrecorded_steps
from farcast.pipeline import Pipeline
from farcast.request import Request
from farcast.risk.baselines import risk_scores

FOR_TOTALS = (0.5, *interval_ends(80, 95))  # the quantiles that reconciling reads


def table_of_series(
    pipeline: Pipeline, panel: Panel, request: Request, origins: Origins | None = None
) -> tuple[pd.DataFrame, list[str]]:
    """The forecast as a long table, and its notes. `origins` stand in for those that the request implies."""
    if origins is None:
        cutoffs = request.cutoffs
        origins = panel.origins(pipeline.steps(), request.last) if cutoffs is None else panel.origins_at(cutoffs)
    panel = with_future(panel, request.future, pipeline.model.horizon, origins, request.strict, request.steps)
    joint, notes = joint_forecast(pipeline, panel, origins, request)
    return request.table(panel, panel.ids, joint), notes


def joint_forecast(
    pipeline: Pipeline, panel: Panel, origins: Origins, request: Request, running: np.ndarray | None = None
) -> tuple[JointForecast, list[str]]:
    """All that the request needs of these origins, and its notes. `panel` has its future rows.

    Given which series are `running`, it also has all that totals need.
    """
    for_totals, series = running is not None, pipeline.series
    probabilities = (*request.step_probabilities, *(FOR_TOTALS if for_totals else ()))
    mean = request.columns.mean or request.is_sampled or for_totals
    forecast, risk, rejected, notes = pipeline.predict(panel, origins, probabilities, mean, whole_counts=False)
    if request.scored:  # a backtest's window is so many steps, whether or not some of them are closed
        forecast = forecast.steps(slice(request.steps))
    ticks, shape = panel.starts[origins.series] + origins.position, forecast.point.shape
    floor, cap = (
        np.broadcast_to(limit, shape) for limit in pipeline.options.bounds.limits(panel, origins, shape[1], series)
    )
    joint = JointForecast(origins.series, ticks, forecast, floor, cap, pipeline.are_counts(panel, origins))
    if risk is not None and rejected is not None:
        joint = replace(joint, risk={"risk": risk, "reject": rejected})
        notes += panel.noted(
            "rejected a forecast of {count} as risky, and marked it in `reject`: {names}",
            origins.mask(rejected, len(panel)),
        )
    if panel.spec.holidays:
        notes += uncovered_years(panel.axis, panel.ticks(origins, np.array([0, shape[1] - 1])), panel.spec.holidays)
    if request.is_sampled:
        joint = replace(joint, copula=pipeline.dependence.copula(panel, origins, series, shape[1], bool(request.paths)))
    if request.span and (reach := request.span.reach(panel)):
        distinct, place = np.unique(ticks, return_inverse=True)
        steps = np.array([request.spans_after(panel, tick, shape[1]).so_far for tick in distinct.tolist()])[place]
        began = series.lookup(panel, "training_end", np.inf) + 1 - series.lookup(panel, "training_rows", 0)
        stops = origins.position - (
            0 if running is None else panel.steps_unobserved(origins) * ~running[origins.series]
        )
        values, more = so_far(panel, origins, steps, reach, began, stops)
        joint, notes = replace(joint, actuals={"so_far": values}), notes + more
    if request.scored and pipeline.selector:
        joint = replace(joint, risk_scores=risk_scores(panel, origins, forecast, series))
    if request.scored and (request.span or for_totals):  # in a sum, a closed step is 0, and not a gap
        joint = replace(joint, actuals=joint.actuals | {"closed": unrecorded_steps(panel, origins, shape[1])})
    return with_actuals(joint, panel, origins) if request.scored else joint, notes
