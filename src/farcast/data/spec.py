"""How to read a table: what the user said, and after reading, what was worked out."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from typing import Any

from farcast.data.time.axis import TimeAxis
from farcast.data.time.events import Events
from farcast.errors import FarcastError, some
from farcast.persistence.components import saved_as

CHOICES = {
    "aggregate": ("sum", "mean", "max", "min", "last"),
    "gaps": ("zero", "missing"),
    "blank_end": ("future", "gap"),
    "date_order": ("dmy", "mdy", "ymd"),
    "decimal": (".", ","),
    "unix": ("s", "ms", "us", "ns"),
}
Levels = tuple[tuple[str, ...], ...]  # the columns of each level of totals, below the grand total
TOTAL = "total"  # the level of the grand total
ROLES = ("time", "target", "id", "known", "past", "static")
INFERRED = ("labels", "stacked", "seen_decimal", "levels", "row_axis", "period_margins", "holidays_worked", "inputs")


@saved_as(
    "spec",
    "time target id known past static freq season aggregate gaps blank_end missing holidays events date_order timezone unix "
    "decimal sheet encoding by labels stacked seen_decimal levels row_axis period_margins holidays_worked inputs",
)
@dataclass(frozen=True)
class Spec:
    """`None` means "work it out". `farcast.read` documents the options."""

    time: tuple[str, ...] | None = None
    target: tuple[str, ...] | None = None
    id: tuple[str, ...] | None = None
    known: tuple[str, ...] = ()
    past: tuple[str, ...] = ()
    static: tuple[str, ...] = ()
    freq: str | None = None
    season: tuple[int, ...] | None = None
    aggregate: str | None = None
    gaps: str | None = None
    blank_end: str | None = None
    missing: tuple[str, ...] = ()
    holidays: str | None = None  # several are joined by commas
    events: Events | None = field(default=None, compare=False)
    date_order: str | None = None
    timezone: str | None = None
    unix: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    encoding: str | None = None
    by: Levels | None = None
    # Inferred from the data, so that later data is read the same way.
    labels: tuple[str, ...] = ()  # the id columns that are there only for `by`, and do not tell series apart
    stacked: bool | None = None  # whether the targets' column names are series ids
    seen_decimal: str | None = None
    levels: dict[str, tuple[str, ...]] = field(default_factory=dict)  # the categories of each text covariate
    row_axis: TimeAxis | None = None  # the grid of the rows before resampling, if they are regular readings
    period_margins: tuple[int, ...] | None = None  # the most time that a whole period has before and after its rows
    holidays_worked: tuple[str, ...] | None = None  # if trading days skip the holidays: the exceptions, by name
    inputs: tuple[str, ...] = field(default=(), compare=False)  # fingerprints of the files' paths, to protect them

    @property
    def resamples(self) -> bool:
        return bool(self.aggregate and self.freq)

    @property
    def metered(self) -> bool:
        """Whether the rows are regular readings within the day. One that is absent was then lost, and was not 0."""
        return self.row_axis is not None and self.row_axis.within_day

    @property
    def zero_gaps(self) -> bool:
        return self.gaps == "zero" or (self.gaps is None and self.aggregate == "sum" and not self.metered)

    @property
    def sparse_rows(self) -> bool:
        """Whether a series has rows only when something happens, so that one with no late rows has not stopped."""
        return self.gaps == "zero" or (self.zero_gaps and self.row_axis is None)

    @property
    def sources(self) -> tuple[str, ...]:
        """The fingerprints of the files that were read."""
        return (*self.inputs, self.events.source) if self.events and self.events.source else self.inputs

    @property
    def covariates(self) -> tuple[str, ...]:
        return self.known + self.past + self.static

    def updated(self, **options: Any) -> "Spec":
        """This spec with the options that are not None, checked and put in their standard form."""
        if unknown := options.keys() - ({item.name for item in fields(self)} - set(INFERRED)):
            raise no_option(unknown)
        given = {name: value for name, value in options.items() if value is not None}
        for name in given.keys() & {*ROLES, "missing"}:
            given[name] = tuple(dict.fromkeys(str(value) for value in _several(given[name])))
        if "season" in given:
            given["season"] = _seasons(given["season"])
        if "by" in given:
            given["by"] = _levels(given["by"])
        if "holidays" in given:
            regions = (region.strip() for text in _several(given["holidays"]) for region in str(text).split(","))
            given["holidays"] = ",".join(dict.fromkeys(filter(None, regions))) or None
        for name in given.keys() & {"freq", "sheet"}:
            given[name] = str(given[name])
        for name in given.keys() & CHOICES.keys():
            if given[name] not in CHOICES[name]:
                flag, choices = name.replace("_", "-"), " or ".join(map(repr, CHOICES[name]))
                raise FarcastError(f"--{flag} takes {choices}, not {given[name]!r}.")
        return replace(self, **given)


def no_option(unknown: Iterable[str]) -> FarcastError:
    return FarcastError(f"There is no option {min(unknown)!r}. See this call's arguments, and `farcast.read`.")


def no_values(spec: Spec) -> FarcastError:
    return FarcastError(f"There is no value to forecast in {some(map(repr, spec.target or ())) or 'the table'}.")


def _several(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def _levels(value: Any) -> Levels | None:
    """A list holds levels. A level is a column, or several that are crossed: as a tuple, or joined by commas."""
    levels = {}
    for level in [value] if isinstance(value, tuple) else _several(value):
        names = [name.strip() for name in level.split(",")] if isinstance(level, str) else _several(level)
        if not all(isinstance(name, str) and name for name in names):
            raise FarcastError(f"--by takes column names, such as state or state,purpose, or total; not {level!r}.")
        columns = tuple(dict.fromkeys(name for name in names if name != TOTAL))
        levels[frozenset(columns)] = columns
    return tuple(filter(None, levels.values())) if levels else None


def _seasons(value: Any) -> tuple[int, ...]:
    if not all(str(season).isdigit() and int(season) >= 1 for season in _several(value)):
        raise FarcastError(f"--season takes a whole number of steps, 1 for no season, not {value!r}.")
    return tuple(sorted({int(season) for season in _several(value)} - {1}))
