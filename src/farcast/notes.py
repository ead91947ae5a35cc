"""Notes that count something, so that those of many shards add up to one."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

from farcast.errors import count, some


class Tally(str):
    """A note made from a template with the fields {count}, {names} and {first}."""

    terms: tuple[str, int, str, list[str]]

    def __new__(cls, template: str, number: int, noun: str = "series", names: Iterable[str] = ()) -> "Tally":
        few = list(islice(names, 5))
        note = super().__new__(
            cls, template.format(count=count(int(number), noun), names=some(few, int(number)), first="".join(few[:1]))
        )
        note.terms = template, int(number), noun, few
        return note

    def __reduce__(self) -> tuple[Any, ...]:
        return Tally, self.terms

    def plus(self, other: "Tally") -> "Tally":
        template, number, noun, names = self.terms
        return Tally(template, number + other.terms[1], noun, names + other.terms[3])


def merged(notes: Iterable[str]) -> list[str]:
    """Each note once, with tallies of the same thing added up."""
    found: dict[str, str] = {}
    for note in notes:
        key = note.terms[0] if isinstance(note, Tally) else note
        earlier = found.get(key)
        found[key] = earlier.plus(note) if isinstance(earlier, Tally) and isinstance(note, Tally) else note
    return list(found.values())
