"""Whether what a model file held makes a working model. Each check raises a built-in error if it does not."""

import dataclasses
from functools import cache
from types import UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

import numpy as np

from farcast.data.future import with_future
from farcast.data.limits import MAX_HORIZON
from farcast.data.panel import Panel
from farcast.models.naive import FittedNaive
from farcast.trained import Trained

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
    """The arrays of one object agree on the number of series, and a Panel's on its rows and columns too."""
    arrays = ((getattr(state, name), axis) for name, axis in getattr(state, "per_series", {}).items())
    if len({array.shape[axis] for array, axis in arrays if array is not None}) > 1:
        raise ValueError(f"{type(state).__name__}'s arrays are for different series")
    if isinstance(state, Panel):
        series, rows, spec = len(state.ids), state.offsets[-1], state.spec
        expected = (
            (state.values, "f", (rows,)),
            (state.observed, "b", (rows,)),
            (state.offsets, "i", (series + 1,)),
            (state.starts, "i", (series,)),
            (state.known, "f", (rows, len(spec.known))),
            (state.past, "f", (rows, len(spec.past))),
            (state.static, "f", (series, len(spec.static))),
        )
        if any(array.shape != shape or (array.size and array.dtype.kind != kind) for array, kind, shape in expected):
            raise ValueError("the history's arrays do not fit together")


def try_forecast(trained: Trained) -> None:
    """Forecast one series, which shows whether the weights and the intervals fit together."""
    horizon, panel = trained.fitted.horizon, trained.recent.select(np.array([len(trained.recent) - 1]))
    if not 1 <= horizon <= MAX_HORIZON:
        raise ValueError("the horizon is out of range")
    if trained.options.model.samples_origins:  # a pretrained model's weights are not in the file, and are slow to load
        trained = dataclasses.replace(trained, fitted=FittedNaive(horizon, panel.season))
    with np.errstate(all="ignore"):
        trained.columns(with_future(panel, None, horizon, panel.latest, strict=False), panel.latest, [80])
