"""Whether what a model file held makes a working pipeline. Each check raises a built-in error if it does not."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from farcast.data.limits import MAX_HORIZON
from farcast.distribution.calibration import CHECKED_LEVELS
from farcast.distribution.forecast import BAND
from farcast.io.tables import forecast_table
from farcast.models.auto.fitted import FittedAuto
from farcast.models.base import FittedModel
from farcast.models.best import FittedBest
from farcast.models.ensemble import FittedEnsemble
from farcast.models.naive import FittedNaive
from farcast.models.ridge.model import FittedRidge
from farcast.monitoring.shift import BINS, SHARES
from farcast.pipeline import Pipeline


def check_shapes(pipeline: Pipeline) -> None:
    if not 1 <= pipeline.model.horizon <= 2 * MAX_HORIZON or pipeline.drift.block < 1:
        raise ValueError("a number of steps is out of range")
    for array, shape in (*_shapes(pipeline), *_model_shapes(pipeline.model)):
        if array.shape != shape or array.dtype.kind not in "biuf":
            raise ValueError(f"an array is not {shape} numbers")
    if (pipeline.totals is None) != (pipeline.history.spec.by is None) or pipeline.total_weight < 0:
        raise ValueError("the totals do not match the levels")
    if pipeline.totals:
        check_shapes(pipeline.totals)


def _shapes(pipeline: Pipeline) -> Iterator[tuple[np.ndarray, tuple[int, ...]]]:
    """The arrays that a trial forecast does not wholly read, each with the shape that it must have."""
    panel, spec, horizon, drift = pipeline.history, pipeline.history.spec, pipeline.model.horizon, pipeline.drift
    series, rows = len(panel.ids), panel.offsets[-1]
    yield from ((panel.offsets, (series + 1,)), (panel.starts, (series,)), (panel.static, (series, len(spec.static))))
    yield from ((panel.values, (rows,)), (panel.observed, (rows,)))
    yield from ((panel.known, (rows, len(spec.known))), (panel.past, (rows, len(spec.past))))
    yield from ((pipeline.mase_by_step, (2, horizon)), (pipeline.calibration.coverage, (len(CHECKED_LEVELS),)))
    yield pipeline.dependence.spectrum, (horizon,)
    yield from ((drift.persistence, (3,)), (drift.cross_correlation, (3,)))
    columns = dict.fromkeys(("training_end", "training_rows", "usual_mae", "blocks", "tilt"), ()) | {
        "mase": (2,), "residuals": (len(pipeline.cutoffs), horizon), "signal_mean": (3,), "signal_deviation": (3,),
        "deciles": (BINS + 1,), "shares": (BINS + 1,), "usual_shift": (2, len(SHARES)),
        "loadings": pipeline.dependence.mean_loadings.shape,
    }  # fmt: skip
    yield from ((pipeline.series[name], (len(pipeline.series), *shape)) for name, shape in columns.items())
    if pipeline.selector:
        yield pipeline.selector.typical, (len(pipeline.selector.model.names),)


def _model_shapes(model: FittedModel) -> Iterator[tuple[np.ndarray, tuple[int, ...]]]:
    if isinstance(model, FittedEnsemble):
        names = len(model.leaderboard.names)
        yield model.weights, (len(model.members), model.horizon)
        yield from ((model.leaderboard.mase, (names,)), (model.leaderboard.weights, (names - 2,)))
        yield from (pair for member in model.members for pair in _model_shapes(member))
    if isinstance(model, FittedAuto):
        yield model.weights, (len(model.base.others) + 1, model.horizon)
        yield from ((model.leaderboard.mase, (len(model.names) + 1,)), (model.leaderboard.weights, (len(model.names),)))
        yield from (pair for member in model.base.others for pair in _model_shapes(member))
    if isinstance(model, FittedRidge):
        yield from ((choice.shares, (len(choice.settings), len(model.lags.edges) - 1)) for choice in model.lags.choices)


def try_forecast(pipeline: Pipeline) -> None:
    """Forecast one series, which shows whether the weights and the calibration fit together."""
    panel = pipeline.history.select(np.array([len(pipeline.history) - 1]))
    # A pretrained model's weights are not in the file, and are slow to load.
    if isinstance(pipeline.model, FittedBest):
        pipeline = dataclasses.replace(pipeline, model=pipeline.model.members[0])
    elif pipeline.options.model.costly:
        pipeline = dataclasses.replace(pipeline, model=FittedNaive(pipeline.model.horizon, panel.season))
    with np.errstate(all="ignore"):
        forecast = pipeline.replay(panel, panel.latest, slice(None), BAND)
    forecast_table(panel, panel.latest, {"forecast": forecast.point})
