"""What a model file may hold: components, each under a stable tag and with a version of its own.

The tag and the names of the state are the format. A class or a module can be renamed freely; to change the state,
raise the version and give the class a static `upgrade(state, version)` that brings older states up to date.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

T = TypeVar("T", bound=type)
State = dict[str, Any]


@dataclass(frozen=True)
class Node:
    """A component as a file holds it, before it is built."""

    tag: str
    state: State
    version: int = 1


@dataclass(frozen=True)
class Component:
    tag: str
    version: int
    kind: type
    fields: tuple[str, ...]

    def state_of(self, value: Any) -> State:
        return (
            value.get_state() if hasattr(value, "get_state") else {name: getattr(value, name) for name in self.fields}
        )

    def build(self, state: State, version: int) -> Any:
        kind: Any = self.kind
        if version < self.version:
            state = kind.upgrade(state, version)
        if set(state) != set(self.fields):
            raise ValueError(f"{self.tag} has {sorted(state)}, not {sorted(self.fields)}")
        return kind.from_state(state) if hasattr(kind, "from_state") else kind(**state)


BY_TAG: dict[str, Component] = {}
BY_CLASS: dict[type, Component] = {}


def saved_as(tag: str, fields: str = "", version: int = 1) -> Callable[[T], T]:
    """Let a class be saved. `fields` names its state, with spaces between.

    By default these are attributes, and arguments of the class. `get_state` and `from_state` override that.
    """

    def register(kind: T) -> T:
        BY_TAG[tag] = BY_CLASS[kind] = Component(tag, version, kind, tuple(fields.split()))
        return kind

    return register
