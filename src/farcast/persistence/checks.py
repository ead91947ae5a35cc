"""Whether what a model file held makes a working model. Each check raises a built-in error if it does not."""

import dataclasses
from collections.abc import Iterator
from functools import cache
from types import UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

import numpy as np

from farcast.data.future import with_future
from farcast.data.limits import MAX_HORIZON
from farcast.data.panel import Panel
from farcast.evaluation.validation import NOMINAL
from farcast.io.tables import forecast_table
from farcast.models.ensemble import FittedEnsemble
from farcast.models.naive import FittedNaive
from farcast.models.ridge.lags import Lags
from farcast.monitoring.reference import Baseline
from farcast.monitoring.shift import BINS, SHARES
from farcast.pipeline import Trained
from farcast.risk.rejection import Selector

_annotations = cache(get_type_hints)


def check_types(kind: Any, fields: dict[str, Any]) -> None:
    """The fields of a saved dataclass, against its annotations."""
    for name, value in fields.items():
        if not _is_a(value, _annotations(kind)[name]):
            raise TypeError(f"{kind.__name__}.{name} holds the wrong type")


def _is_a(value: Any, annotation: Any) -> bool:
    kind, inner = get_origin(annotation) or annotation, get_args(annotation)
    if kind in (Union, UnionType):
        return any(_is_a(value, option) for option in inner)
    if kind is tuple and inner[-1:] == (...,):
        return isinstance(value, tuple) and all(_is_a(item, inner[0]) for item in value)
    if kind is dict and inner:
        return isinstance(value, dict) and all(_is_a(item, inner[1]) for item in value.values())
    # Settings are saved as the user wrote them: 1 for 1.0 or True, 1e3 for 1000, None for False.
    if kind is float:
        return isinstance(value, int | float)
    if kind is int:
        return isinstance(value, int) or (isinstance(value, float) and value.is_integer())
    if kind is bool:
        return value in (True, False, None)
    return kind is Any or isinstance(value, kind)


def check_shapes(state: Any) -> None:
    """The arrays of one object have shapes that fit together."""
    axes = getattr(state, "per_series", {})
    if "keys" in axes:
        for name, axis in axes.items():
            if (array := getattr(state, name)) is not None and array.shape[axis] != len(state.keys):
                raise ValueError(f"{type(state).__name__}.{name} is for other series")
    for array, shape in _shapes(state):
        if array is not None and (array.shape != shape or array.dtype.kind not in "biuf"):
            raise ValueError(f"{type(state).__name__} has an array that is not {shape} numbers")


def _shapes(state: Any) -> Iterator[tuple[np.ndarray | None, tuple[int, ...]]]:
    """The arrays that a trial forecast does not wholly read, each with the shape that it must have."""
    match state:
        case Panel(ids=ids, spec=spec):
            series, rows = len(ids), state.offsets[-1]
            yield from ((state.offsets, (series + 1,)), (state.starts, (series,)))
            yield from ((state.values, (rows,)), (state.observed, (rows,)))
            yield from ((state.known, (rows, len(spec.known))), (state.past, (rows, len(spec.past))))
            yield state.static, (series, len(spec.static))
        case Trained(validation=validation):
            yield validation.by_step, (2, state.fitted.horizon)
            yield validation.by_series, (2, len(state.keys))
            yield state.trained_until, state.keys.shape
            yield validation.coverage, (len(NOMINAL),)
        case Baseline(block=block) if block < 1:
            raise ValueError("the blocks for drift have no steps")
        case Baseline(keys=keys):
            yield from ((state.mae, keys.shape), (state.blocks, keys.shape))
            yield from ((state.centre, (3, len(keys))), (state.deviation, (3, len(keys))))
            yield from ((state.persistence, (3,)), (state.together, (3,)))
            for column in state.columns.values():
                yield from ((column.edges, (len(keys), BINS + 1)), (column.below, (len(keys), BINS + 1)))
                yield from ((column.rows, keys.shape), (column.usual, (2, len(keys), len(SHARES))))
        case Selector():
            yield state.typical, (len(state.model.names),)
        case FittedEnsemble(leaderboard=board):
            yield state.weights, (len(state.members), state.horizon)
            yield from ((board.mase, (len(board.names),)), (board.weights, (len(board.names) - 2,)))
        case Lags(edges=edges):
            groups = len(edges) - 1
            yield edges, (groups + 1,)
            for linear, choice in zip(state.maps, state.choices, strict=True):
                yield linear.weights, (len(linear.weights), edges[-1])
                yield from ((choice.shares, (len(choice.settings), groups)), (choice.best_lookbacks, (groups,)))


def try_forecast(trained: Trained) -> None:
    """Forecast one series, which shows whether the weights and the intervals fit together."""
    horizon, panel = trained.fitted.horizon, trained.recent.select(trained.recent.find(trained.keys[-1:]))
    if not 1 <= horizon <= MAX_HORIZON:
        raise ValueError("the horizon is out of range")
    if trained.options.model.costly:  # a pretrained model's weights are not in the file, and are slow to load
        trained = dataclasses.replace(trained, fitted=FittedNaive(horizon, panel.season))
    panel = with_future(panel, None, horizon, panel.latest, strict=False)
    with np.errstate(all="ignore"):
        forecast_table(panel, panel.latest, trained.columns(panel, panel.latest, [80])[0], cutoff=False)
