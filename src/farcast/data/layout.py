"""Which column plays which role. Roles are worked out where there is one sensible reading, and never guessed."""

import re
from dataclasses import dataclass, field, replace
from itertools import combinations

import numpy as np
import pandas as pd

from farcast.data import cells
from farcast.data.cells import Numbers, plain
from farcast.data.header import TIME_NAMES, YEAR_NAMES
from farcast.data.spec import ROLES, Spec
from farcast.data.time import spelling
from farcast.data.time.axis import DAY, HOUR, Stamps
from farcast.data.time.columns import in_zone, is_serial, read_times
from farcast.data.time.spelling import BAD
from farcast.errors import FarcastError, count, some

ID_NAMES = ("uniqueid", "itemid")
LIKELY_IDS = ("id", "series", "seriesid", "item", "sku", "store", "product", "symbol", "ticker")
HOUR_NAMES = ("hour", "hr", "he", "hourending", "hora", "heure", "stunde", "시간", "시")


@dataclass
class Records:
    """A table with its roles settled. Values are a matrix of the table's rows by its value columns."""

    table: pd.DataFrame
    spec: Spec
    layout: str
    time_name: str
    columns: list[str]  # the value columns
    row_times: Stamps | None  # one for each row
    column_times: Stamps | None = None  # one for each value column; added to the row's if both are there
    years: bool = False
    notes: list[str] = field(default_factory=list)

    def times(self) -> Stamps:
        """The time of each value, row by row. One for each row if the columns are series."""
        if self.column_times is None:
            assert self.row_times is not None
            return self.row_times
        if self.row_times is None:
            return self.column_times[np.tile(np.arange(len(self.columns)), len(self.table))]
        stamps = Stamps((self.row_times.local[:, None] + self.column_times.local).ravel())
        return in_zone(stamps, self.row_times.zone) if self.row_times.zone else stamps


def find(table: pd.DataFrame, name: str, flag: str) -> str:
    """The column that the user means, whatever its letter case and spacing."""
    matches = [name] if name in table else [column for column in table if plain(column) == plain(name)]
    if len(matches) != 1:
        raise FarcastError(f"There is no column {name!r} for --{flag}. The columns are {_listed(list(table))}.")
    return str(matches[0])


def _listed(names: list[str]) -> str:
    return some(map(repr, names), limit=12)


def arrange(table: pd.DataFrame, spec: Spec, numbers: Numbers) -> Records:
    given = {role: tuple(find(table, n, role) for n in names) for role in ROLES if (names := getattr(spec, role))}
    named = [name for names in given.values() for name in names]
    if twice := [name for name in named if named.count(name) > 1 and name not in given.get("static", ())]:
        raise FarcastError(f"Column {twice[0]!r} is given two roles. Give it one.")
    spec = replace(spec, **given)  # type: ignore[arg-type]
    free = [name for name in table if name not in named]
    headers = [] if spec.time or spec.target else _dates_in_header(free, table)
    records = _series_in_rows(table, spec, headers) if headers else _timed_rows(table, spec, free)
    free = [name for name in free if name not in (*records.columns, *(records.spec.time or ()))]
    share = {name: numbers.share(records.table[name]) for name in free}
    if spec.id is None:
        records.spec = replace(records.spec, id=_ids(records, free, share))
        free = [name for name in free if name not in (records.spec.id or ())]
    if not records.columns:
        _choose_targets(records, {name: share[name] for name in free})
    if ignored := [name for name in free if name not in records.columns]:
        records.notes.append(f"ignored {count(len(ignored), 'column')} without a role: {some(ignored)}")
    return records


def _dates_in_header(names: list[str], table: pd.DataFrame) -> list[str]:
    dates = [name for name in names if spelling.is_date(name)]
    whole = [name for name in names if re.fullmatch(r"\d{1,9}(\.0)?( \[YR\d+\])?", name)]
    if len(whole) > len(dates) and not _time_candidates(table, [name for name in names if name not in whole]):
        dates = whole
    return dates if len(dates) >= 3 else []


def _series_in_rows(table: pd.DataFrame, spec: Spec, headers: list[str]) -> Records:
    stamps, order = read_times([pd.Series([re.sub(r" \[YR\d+\]$", "", name) for name in headers], dtype=object)], spec)
    if (stamps.local == BAD).any():
        raise FarcastError(f"The header {headers[int(np.argmax(stamps.local == BAD))]!r} is not a date like the rest.")
    spec = replace(spec, date_order=order, stacked=False)
    return Records(table, spec, "one series a row", "time", headers, None, stamps, _are_years(stamps))


def _are_years(stamps: Stamps) -> bool:
    return not stamps.dated and stamps.local.min() >= 1500 and stamps.local.max() <= 2200


def _share_of(column: pd.Series, test: object) -> float:
    texts = [text for text in cells.distinct(cells.sample(column, 50))[1] if text]
    return float(np.mean([bool(test(text)) for text in texts])) if texts else 0.0  # type: ignore[operator]


def _time_candidates(table: pd.DataFrame, names: list[str]) -> list[str]:
    """Columns of dates, or failing those, whole numbers whose name says that they are time."""

    def holds_dates(column: pd.Series) -> bool:
        if plain(str(column.name)) in TIME_NAMES and is_serial(column):
            return True
        if column.dtype.kind in "iufb":
            return False
        return column.dtype.kind == "M" or isinstance(column.dtype, pd.PeriodDtype) or (
            _share_of(column, lambda text: not text.isdecimal() and spelling.is_date(text)) > 0.5
        )  # fmt: skip

    counted = [
        name
        for name in names
        if plain(name) in TIME_NAMES | YEAR_NAMES
        and _share_of(table[name], re.compile(r"-?\d+([.,]0*)?").fullmatch) > 0.5
    ]
    if standard := [name for name in counted if plain(name) in ("ds", "timestamp")]:
        return standard
    return [name for name in names[:500] if holds_dates(table[name])] or counted


def _time_columns(table: pd.DataFrame, names: list[str]) -> tuple[str, ...]:
    found = _time_candidates(table, names)
    by_name = {plain(name): name for name in names}
    if not found:
        raise FarcastError(
            f"No column holds dates. Name the time column with --time; there are {_listed(list(table))}."
        )
    if set(found) <= {by_name.get(part) for part in ("year", "quarter", "month", "day")} and "year" in by_name:
        parts = ("year", "month", "day", "hour", "minute") if "month" in by_name else ("year", "quarter")
        return tuple(by_name[part] for i, part in enumerate(parts) if set(parts[: i + 1]) <= by_name.keys())
    if len(found) > 1:
        # One of them is the time if the others, such as its date or its month, follow from it.
        finest = max(found, key=lambda name: table[name].nunique())
        coarser = len(table[found].drop_duplicates()) == table[finest].nunique()
        coarser = coarser and sum(table[name].nunique() == table[finest].nunique() for name in found) == 1
        standard = [name for name in found if plain(name) in ("ds", "timestamp")]
        if not coarser and len(standard) != 1:
            raise FarcastError(f"Several columns could be the time: {_listed(found)}. Choose with --time.")
        found = standard if len(standard) == 1 else [finest]

    def is_clock(name: str) -> bool:
        marked = _share_of(
            table[name], lambda t: (":" in t or t.count(".") == 2) and spelling.clock(t.lower()) is not None
        )
        return marked > 0.5 or (plain(name) in HOUR_NAMES and _share_of(table[name], str.isdecimal) > 0.5)

    column = table[found[0]]
    only_days = (
        _share_of(column, lambda text: spelling.is_date(text) and not re.search(r"[1-9]0?:|:0?[1-9]", text)) == 1
    )
    clocks = [name for name in names[:500] if name != found[0] and is_clock(name)] if only_days else []
    return (found[0], *clocks[:1]) if clocks and column.duplicated().any() else (found[0],)


def _timed_rows(table: pd.DataFrame, spec: Spec, free: list[str]) -> Records:
    time = spec.time or _time_columns(table, free)
    stamps, order = read_times([table[name] for name in time], spec)
    notes = []
    if (bad := stamps.local == BAD).any():
        _check_only_footers(table, time, bad)
        notes.append(f"skipped {count(int(bad.sum()), 'row')} of totals or notes (row {table.index[bad][0]})")
        table, stamps = table[~bad], stamps[~bad]
    years = plain(time[0]) in YEAR_NAMES and _are_years(stamps)
    spec = replace(spec, time=time, date_order=order)
    records = Records(table, spec, "long", time[0], [], stamps, None, years, notes)
    if not spec.target and stamps.dated and not (stamps.local % DAY).any() and (hours := _hours_in_header(free)):
        records.layout, records.columns = "one day a row", list(hours)
        records.column_times = Stamps(np.array(list(hours.values())))
        records.spec = replace(spec, stacked=False)
    return records


def _check_only_footers(table: pd.DataFrame, time: tuple[str, ...], bad: np.ndarray) -> None:
    """A row without a time is dropped only if it is plainly a total or a note. Anything else may be data."""
    last_good = np.flatnonzero(~bad).max(initial=-1)
    for place in np.flatnonzero(bad):
        row = [cells.spelled(cell) for cell in table.iloc[place]]
        text = " ".join(cells.spelled(table[name].iloc[place]) for name in time).strip()
        total = any(re.fullmatch(r"(grand |sub)?total\W*|sum|summe|합계|총계", cell.lower()) for cell in row)
        note = not any(cells.is_number(cell) for cell in row) and not re.match(r"\d", text)
        footer = place > last_good and text.lower() in ("average", "mean")
        if last_good < 0 or not (total or note or footer):
            problem = f"{text!r}, which is not a date or a whole number" if text else "no time"
            raise FarcastError(
                f"Row {table.index[place]} has {problem}, in column {time[0]!r}. Correct the row, "
                "or name the time column with --time and its order with --date-order."
            )


def _hours_in_header(names: list[str]) -> dict[str, int]:
    """The columns that divide one day evenly, with their times of day."""
    hours = {}
    for name in names:
        text = spelling.tidy(name)
        bare = re.fullmatch(r"(?:h|he|hr|hour|hora)?[\s_]*(\d\d?)", text)
        time = int(bare[1]) * HOUR if bare else spelling.clock(text)
        if time is not None:
            hours[name] = time
    if len(hours) > 1 and list(hours.values())[-1] == 0 < next(iter(hours.values())):
        hours[list(hours)[-1]] = DAY  # 01:00 to 23:00, then 00:00
    times = np.sort(list(hours.values()))
    return hours if len(hours) >= 24 and (np.diff(times) == DAY / len(hours)).all() and times[-1] <= DAY else {}


def _ids(records: Records, free: list[str], share: dict[str, float]) -> tuple[str, ...]:
    """The fewest columns that tell the series apart: with them, times repeat no more and each series is dense."""
    table, spec = records.table, records.spec
    if standard := [name for name in free if plain(name) in ID_NAMES]:
        return (standard[0],)
    labels = [name for name in free if share[name] <= 0.5]
    likely = [name for name in free if plain(name) in LIKELY_IDS or re.search(r"[\s_](id|no|nbr|code)$", name.lower())]
    time = np.zeros(len(table), int) if records.row_times is None else pd.factorize(records.row_times.instants)[0]
    times = int(time.max()) + 1
    if times > 0.75 * len(table) and records.row_times is not None:
        # Series that hardly overlap in time still have a name.
        return tuple(name for name in likely if name in labels and table[name].nunique() * 4 <= len(table))[:1]
    candidates = list(dict.fromkeys([*(name for name in free if name in likely), *labels]))[:8]
    if not candidates and (spec.target or records.columns or len(free) > 1):
        candidates = [name for name in free if _share_of(table[name], str.isdecimal) == 1][:8]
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
    return ()


def _choose_targets(records: Records, share: dict[str, float]) -> None:
    spec = records.spec
    targets = list(spec.target or ())
    if not targets:
        numeric = [name for name, part in share.items() if not part <= 0.5 and not name.startswith("Unnamed: ")]
        standard = [
            n for n in share if plain(n) == "target" or (plain(n) == "y" and (spec.id or records.time_name == "ds"))
        ]
        filled = [name for name in numeric if share[name] > 0]
        targets = standard[:1] or (filled if spec.id or len(filled) == 1 else numeric) or list(share)[: len(share) == 1]
        if not targets:
            raise FarcastError(f"No column holds numbers to forecast. The columns are {_listed(list(records.table))}.")
        if len(targets) > 1 and spec.id and not spec.stacked:
            raise FarcastError(f"Several columns could be the target: {_listed(targets)}. Choose with --target.")
        if len(targets) > 1 and spec.stacked is False:
            raise FarcastError(f"The model forecasts one column, and this table has {_listed(targets)}. Give --target.")
    stacked = len(targets) > 1 if spec.stacked is None else spec.stacked
    records.columns = targets
    records.layout = (
        "several targets" if stacked and spec.id else "wide" if stacked else "long" if spec.id else "one series"
    )
    # A wide table's columns stay open, so that a later table may add series.
    records.spec = replace(spec, stacked=stacked, target=spec.target if stacked else tuple(targets))
