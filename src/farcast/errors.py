"""The one exception for a user's mistake, and helpers to word it."""

import importlib
from collections.abc import Iterable
from itertools import islice
from types import ModuleType


class FarcastError(ValueError):
    """Something in the input or the request is wrong. The message names the cause and the remedy."""


class ClusterError(FarcastError):
    """The cluster is at fault, and not the data or a model."""


def some(names: Iterable[object], total: int | None = None, limit: int = 5) -> str:
    """List the first few names and count the rest."""
    listed = list(names if total is None else islice(names, limit))
    rest = (len(listed) if total is None else total) - limit
    return ", ".join(map(str, listed[:limit])) + (f" and {rest:,} more" if rest > 0 else "")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 or noun.endswith("s") else "s")


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise FarcastError(
            f'{purpose} needs the `{extra}` extra. In your farcast clone, run: pip install ".[{extra}]"'
        ) from error
