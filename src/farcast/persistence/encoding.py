"""Between components and JSON. Decoding builds only registered components, and runs nothing that a file names."""

import math
from collections.abc import Callable
from functools import cache
from types import UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

import numpy as np
import pandas as pd

from farcast.errors import FarcastError, MachineError
from farcast.persistence.components import BY_CLASS, BY_TAG, Node
from farcast.persistence.upgrade import upgraded

_annotations = cache(get_type_hints)


def encode(value: Any, store: Callable[[np.ndarray], str]) -> Any:
    """`store` keeps an array, and gives its name."""
    if type(value) in BY_CLASS:
        component = BY_CLASS[type(value)]
        state = {name: encode(item, store) for name, item in component.state_of(value).items()}
        return {"component": component.tag, "version": component.version, "state": state}
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return {"array": store(value)}
    if isinstance(value, pd.DataFrame):
        cells = {name: [cell if _is_plain(cell) else str(cell) for cell in value[name].tolist()] for name in value}
        return {"frame": {name: [str(value[name].dtype), cells[name]] for name in value}, "rows": len(value)}
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {"dict": {key: encode(item, store) for key, item in value.items()}}
    if isinstance(value, tuple | list):
        return [encode(item, store) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    if not _is_plain(value):
        raise FarcastError(
            f"A {type(value).__name__} cannot be saved. A model's state holds only numbers, text, lists, dicts with "
            "text keys, and NumPy arrays of numbers or text."
        )
    return {"number": str(value)} if isinstance(value, float) and not math.isfinite(value) else value  # JSON has none


def _is_plain(value: Any) -> bool:
    return value is None or isinstance(value, str | int | float)


def decode(value: Any, array: Callable[[str], np.ndarray]) -> Any:
    """`array` gives a stored array by its name."""
    return _built(_parsed(value, array))


def _parsed(value: Any, array: Callable[[str], np.ndarray]) -> Any:
    """Plain values and nodes, all in the present format."""

    def each(items: dict[str, Any]) -> dict[str, Any]:
        return {name: _parsed(item, array) for name, item in items.items()}

    match value:
        case list():
            return tuple(_parsed(item, array) for item in value)
        case {"component": tag, "version": int(version), "state": state}:
            return Node(tag, each(state), version)
        case {"class": kind, "fields": fields}:
            return upgraded(kind, each(fields))
        case {"array": name}:
            return array(name)
        case {"number": text}:
            return float(text)
        case {"dict": items}:
            return each(items)
        case {"frame": columns, "rows": rows} if all(len(cells) == rows for _, cells in columns.values()):
            typed = {name: pd.Series(cells).astype(dtype) for name, (dtype, cells) in columns.items()}
            return pd.DataFrame(typed, index=pd.RangeIndex(rows))
        case dict():
            raise ValueError("an unknown kind of node")
    return value


def _built(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_built, value))
    if isinstance(value, dict):
        return {name: _built(item) for name, item in value.items()}
    if not isinstance(value, Node):
        return value
    if value.tag not in BY_TAG or value.version > BY_TAG[value.tag].version:
        raise MachineError(
            f"The model file holds {value.tag!r}, version {value.version}, which this farcast does not know: it was "
            "saved by a newer version, or it is damaged. Upgrade farcast."
        )
    component = BY_TAG[value.tag]
    built = component.build(_built(value.state), value.version)
    for name, annotation in _annotations(component.kind).items():
        if name in component.fields and not _is_a(getattr(built, name), annotation):
            raise TypeError(f"{value.tag}'s {name} has the wrong type")
    return built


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
