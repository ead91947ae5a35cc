"""The exception for whatever a user can put right, and helpers to word it."""

import importlib
from collections.abc import Iterable
from itertools import islice
from types import ModuleType


class FarcastError(ValueError):
    """The input or the request is wrong. The message names the cause and the remedy.

    Attributes:
        args: the message, as for any `ValueError`.

    Example:
        >>> farcast.read("absent.csv")  # raises FarcastError
    """


class MachineError(FarcastError):
    """The machine or its setup is at fault, not the data or a model. An ensemble stops, and does not drop a member."""


class ClusterError(MachineError):
    """The cluster is at fault."""


class OutOfMemoryError(FarcastError):
    """The work needs more memory than there is."""


class BugWarning(UserWarning):
    """Work went on after an error that no data should cause. In farcast's own tests, this is a failure."""


def some(names: Iterable[object], total: int | None = None, limit: int = 5) -> str:
    """List the first few names and count the rest."""
    listed = list(names if total is None else islice(names, limit))
    rest = (len(listed) if total is None else total) - limit
    return ", ".join(map(str, listed[:limit])) + (f" and {rest:,} more" if rest > 0 else "")


def count(number: int, noun: str) -> str:
    """A number and its noun, as in "1 value" or "1,200 values"."""
    return f"{number:,} {noun}" + ("" if number == 1 or noun.endswith("s") else "s")


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MachineError(
            f'{purpose} needs the `{extra}` extra. In your farcast clone, run: pip install ".[{extra}]"'
        ) from error
