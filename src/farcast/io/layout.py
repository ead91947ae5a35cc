"""Which column plays which role. Roles are worked out where there is one sensible reading, and never guessed."""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pandas as pd

from farcast.data.spec import ROLES, Spec
from farcast.data.time.axis import Stamps
from farcast.errors import FarcastError, count, some
from farcast.io import outline
from farcast.io.cells import Numbers, plain, share_of
from farcast.io.header import names_id, names_time
from farcast.io.time_columns import LAST, SUNDAY_WEEKS, joined, lacking, read_parts, unit_of, with_units
from farcast.io.time_layout import Across, locate
from farcast.io.time_spelling import BAD, YEARS, unit_named

ID_NAMES = ("uniqueid", "itemid")
SPREADSHEET_DAYS = range(20_000, 70_000)  # counted from 1899
MOST_LABELS = 8  # the columns that are tried as ids


@dataclass
class Records:
    """A table with its roles settled. Values are a matrix of the table's rows by its value columns."""

    table: pd.DataFrame
    spec: Spec
    layout: str
    time_name: str
    columns: list[str]  # the value columns
    stamps: Stamps  # one for each row or, with time across the header, for each value, row by row
    measures: list[str]  # with time across the header, the rest of each value column's name
    years: bool  # whether whole-number times are years
    weeks: bool  # whether the times were given as week numbers
    notes: list[str]


def find(table: pd.DataFrame, name: str, flag: str) -> str:
    """The column that the user means, whatever its letter case and spacing."""
    matches = [name] if name in table else [column for column in table if plain(column) == plain(name)]
    if len(matches) != 1:
        raise FarcastError(f"There is no column {name!r} for --{flag}. The columns are {_listed(list(table))}.")
    return str(matches[0])


def _listed(names: list[str]) -> str:
    return some(map(repr, names), limit=12)


def arrange(
    table: pd.DataFrame, spec: Spec, numbers: Numbers, step: int | None = None, all_numbers: bool = False
) -> Records:
    """`step` is that of the earlier data, if the spec was settled on some. With `all_numbers`, every column of numbers
    holds values."""
    given = {
        role: tuple(find(table, n, "by" if n in spec.labels else role) for n in names)
        for role in ROLES
        if (names := getattr(spec, role))
    }
    named = [name for names in given.values() for name in names]
    if twice := [name for name in named if named.count(name) > 1 and name not in given.get("static", ())]:
        raise FarcastError(f"Column {twice[0]!r} is given two roles. Give it one.")
    spec = replace(spec, **given)  # type: ignore[arg-type]
    free = [name for name in table if name not in named]
    if any(outline.may_be_outlined(table[name]) for name in list(table)[:MOST_LABELS]):
        labels = _label_columns(table, spec, numbers)
        table = outline.under_parents(outline.unmerged(table, labels), labels)
    time, across = locate(table, spec, free, step)
    free = [name for name in free if name not in (*time, *across.labels.index, *across.coarser)]
    records = _timed(table, replace(spec, time=time or None), across, numbers)
    share = {name: numbers.share(records.table[name]) for name in free}  # of each column's cells that are numbers
    if not spec.time and len(time) + len(across.labels.columns) > 1:
        records.notes += _other_reading(table, time, across)
    if spec.id is None:
        records.spec = replace(records.spec, id=_ids(records, free, share))
        free = [name for name in free if name not in (records.spec.id or ())]
    wanted = {plain(name) for level in spec.by or () for name in level}
    if extra := [
        name for name in (*spec.static, *free) if plain(name) in wanted and name not in (records.spec.id or ())
    ]:
        records.spec = replace(records.spec, id=(*(records.spec.id or ()), *extra), labels=tuple(extra))
        free = [name for name in free if name not in extra]
    if not records.columns and all_numbers:
        records.columns = [name for name in free if share[name] > 0.5 and not name.startswith("Unnamed: ")]
    if not records.columns:
        _choose_targets(records, {name: share[name] for name in free})
    if ignored := [name for name in free if name not in records.columns]:
        has_names = records.spec.id and any(share[name] < 0.5 for name in ignored)
        remedy = " (to keep a name in the output, add its column to --id)" if has_names else ""
        records.notes.append(f"ignored {count(len(ignored), 'column')} without a role: {some(ignored)}{remedy}")
    return records


def _other_reading(table: pd.DataFrame, time: tuple[str, ...], across: Across) -> list[str]:
    """Labels such as Q1 to Q4 may also be the names of series, so say that they were taken for time."""
    if time and len(across.labels.columns) == 1 and (unit := across.labels.columns[0]) in LAST:
        first, last = across.labels.index[[0, -1]]
        return [f"took the columns {first!r} to {last!r} as {unit}s; if they are series, name each with --target"]
    unsure = [name for name in time if not (names_time(name) or unit_named(name)) and unit_of(table[name]) in LAST]
    return [f"took {name!r} as part of the time; if it names series, give it to --id" for name in unsure]


def _label_columns(table: pd.DataFrame, spec: Spec, numbers: Numbers) -> list[str]:
    """The leading columns that may hold ids or time. Numbers count only while rows are not yet told apart."""
    top = table.iloc[: outline.TOP, :MOST_LABELS]
    names = [name for name in top if name not in (*spec.known, *spec.past, *(spec.target or ()))]
    given = (*(spec.id or ()), *(spec.time or ()))
    labels = [name for name in names if name in given or unit_named(name) == "year" or numbers.share(top[name]) <= 0.5]
    for name in names:
        likely = name == top.columns[0] or names_time(name) or unit_named(name) or names_id(name)
        if likely and name not in labels and (not labels or top[labels].duplicated().any()):
            labels.append(name)
    return [name for name in names if name in labels]


def _timed(table: pd.DataFrame, spec: Spec, across: Across, numbers: Numbers) -> Records:
    """Without the rows that have no time, and with the time of each value."""
    time, columns, notes = spec.time or (), list(across.labels.index), []
    down = [table[name] for name in time]
    parts, order = read_parts({"date": down[0]} if len(down) == 1 and not columns else with_units(down), spec)
    if time and (bad := lacking(parts)).any():
        notes += outline.timeless_notes(table, time, bad, numbers)
        table, parts = table[~bad], {unit: part[~bad] for unit, part in parts.items()}
    if across.coarser:
        notes.append(outline.finest_note(count(len(across.coarser), "column"), across.coarser[0]))
    spec, layout = replace(spec, date_order=order), "long"
    if columns:
        heads, order = across.parts(spec)
        if (bad := lacking(heads)).any():
            raise FarcastError(f"The header {columns[bad.argmax()]!r} is not a date like the rest.")
        spec = replace(spec, date_order=order, stacked=False)
        layout = "one series a row" if not time else "one day a row" if "hour" in heads else "time down and across"
        rows, places = np.ogrid[: len(table), : len(columns)]
        parts = {unit: part[rows] for unit, part in parts.items()} | {unit: heads[unit][places] for unit in heads}
    stamps = joined(parts, spec)
    if "week" in parts and not (columns or spec.freq or spec.aggregate) and (stamps.local == BAD).any():
        sundays = joined(parts, replace(spec, freq=SUNDAY_WEEKS))
        if (sundays.local != BAD).all():
            stamps, spec = sundays, replace(spec, freq=SUNDAY_WEEKS)
            notes.append("week 53 is not ISO's, so the weeks were taken as epidemiological (MMWR), from Sunday")
    if not time:
        table = outline.without_footer(table, columns, notes)
        stamps = stamps[np.tile(np.arange(len(columns)), len(table))]
    if time and not stamps.dated and plain(time[0]) == "date" and int(stamps.local[0]) in SPREADSHEET_DAYS:
        notes.append(f"kept {time[0]!r} as whole numbers; if they are a spreadsheet's dates, format them as dates")
    years = not stamps.dated and (not time or unit_named(time[0]) == "year")
    years = years and int(stamps.local.min()) in YEARS and int(stamps.local.max()) in YEARS
    name = time[0] if time else "time"
    return Records(table, spec, layout, name, columns, stamps, across.measures, years, "week" in parts, notes)


def _ids(records: Records, free: list[str], share: dict[str, float]) -> tuple[str, ...]:
    """The fewest columns that tell the series apart: with them, times repeat no more and each series is dense."""
    table, spec = records.table, records.spec
    if standard := [name for name in free if plain(name) in ID_NAMES]:
        return (standard[0],)
    if records.measures:  # after the values come their totals and flags
        before = set(table.columns[: list(table).index(records.columns[0])])
        free = [n for n in free if n in before or names_id(n) or (share[n] <= 0.5 and not n.startswith("Unnamed: "))]
        free = [n for n in free if share[n] <= 0.5 or not outline.TOTAL.search(n)]
    labels = [name for name in free if share[name] <= 0.5]
    likely = [name for name in free if names_id(name)]
    # A row's first time stands for the row.
    time = pd.factorize(records.stamps.instants[:: len(records.stamps.local) // len(table)])[0]
    times = int(time.max()) + 1
    if times > 0.75 * len(table) and spec.time:
        # Series that hardly overlap in time still have a name.
        return tuple(name for name in likely if name in labels and table[name].nunique() * 4 <= len(table))[:1]
    candidates = list(dict.fromkeys([*(name for name in free if name in likely), *labels]))[:MOST_LABELS]
    if not candidates and (spec.target or records.columns or len(free) > 1):
        whole = 0.5 if records.measures else 1  # a row of totals has a word for its number
        candidates = [name for name in free if share_of(table[name], str.isdecimal) >= whole][:MOST_LABELS]
    codes = {name: pd.factorize(table[name], use_na_sentinel=False)[0] for name in candidates}
    rows = len(table) if len(table) > 1_000_000 or spec.aggregate else len(table.drop_duplicates())
    for size in range(1, len(candidates) + 1):
        fits: dict[tuple[str, ...], np.ndarray] = {}
        for names in combinations(candidates, size):
            series = codes[names[0]]
            for name in names[1:]:
                series = pd.factorize(series * len(table) + codes[name])[0]
            cells_used, possible = len(pd.unique(series * times + time)), (series.max() + 1) * times
            dense = cells_used >= (0.02 if set(names) <= set(likely) else 0.2) * possible
            if cells_used >= 0.98 * rows and dense and (times == 1 or cells_used >= 1.5 * (series.max() + 1)):
                fits[names] = series
        if len({series.tobytes() for series in fits.values()}) > 1:
            raise FarcastError(f"Several columns could be the id: {some(map(' + '.join, fits))}. Choose with --id.")
        if fits:
            return tuple(name for name in free if name in next(iter(fits)))
    if spec.aggregate and (unsure := [name for name in likely if table[name].nunique() * 4 <= len(table)]):
        raise FarcastError(
            f"Should {unsure[0]!r} split the rows into series? Give --id {unsure[0]} if so, or --no-id for one total."
        )
    return () if spec.time or spec.aggregate else tuple(labels[:1])


def _choose_targets(records: Records, share: dict[str, float]) -> None:
    spec = records.spec
    targets = list(spec.target or ())
    if not targets:
        # A blank column's share is NaN, and it counts as numeric.
        numeric = [name for name, part in share.items() if not part <= 0.5 and not name.startswith("Unnamed: ")]
        filled = [name for name in numeric if share[name] > 0]
        standard_names = ("target", "y") if spec.id or records.time_name == "ds" else ("target",)
        standard = [name for name in share if plain(name) in standard_names]
        targets = standard[:1] or (filled if spec.id or len(filled) == 1 else numeric)
        if not targets and len(share) == 1:
            targets = list(share)  # so that the message names the cell that is not a number
        if not targets:
            raise FarcastError(f"No column holds numbers to forecast. The columns are {_listed(list(records.table))}.")
        if len(targets) > 1 and spec.id and not spec.stacked:
            raise FarcastError(f"Several columns could be the target: {_listed(targets)}. Choose with --target.")
        if len(targets) > 1 and spec.stacked is False:
            raise FarcastError(f"The model forecasts one column, and this table has {_listed(targets)}. Give --target.")
    stacked = len(targets) > 1 if spec.stacked is None else spec.stacked
    records.columns = targets
    if stacked:
        records.layout = "several targets" if spec.id else "wide"
    else:
        records.layout = "long" if spec.id else "one series"
    # A wide table's columns stay open, so that a later table may add series.
    records.spec = replace(spec, stacked=stacked, target=spec.target if stacked else tuple(targets))
