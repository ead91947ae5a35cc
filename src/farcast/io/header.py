"""Find the header: one row or a block of them, among the titles, notes and units that people put above a table."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise, takewhile
from typing import Any

from farcast.data.ids import spelled
from farcast.errors import FarcastError
from farcast.io.cells import is_missing, is_number, plain
from farcast.io.time_spelling import is_date, part, period, unit_named

HEAD, WIDTH = 100, 300  # the rows and columns that are looked at
LEVELS = " / "  # joins the labels that several header rows give one column
TIME_NAMES = frozenset(
    "ds timestamp date datetime time t period step index day week month quarter year yearmonth observationdate "
    "fecha datum 날짜 일자 일시 기준일 日付 日期".split()
)
_ID_NAMES = ("id", "series", "seriesid", "item", "sku", "store", "product", "symbol", "ticker")
# How a row of facts about the columns begins.
_METADATA = re.compile(r"\b(unit[sé]?|einheit|unidad|notes?|source|release|type|frequency|code)\b|id$|단위|単位", re.I)


@dataclass(frozen=True)
class Header:
    names: list[str]
    body: int  # the first row of data
    skipped: int = 0  # the rows of titles and notes
    found: bool = False  # whether a table of times and numbers follows


def names_time(text: str) -> bool:
    return plain(text) in TIME_NAMES or unit_named(text) == "year"


def names_id(text: str) -> bool:
    return plain(text) in _ID_NAMES or bool(re.search(r"[\s_](id|no|nbr|code)$", text.lower()))


def joined_labels(labels: Iterable[str]) -> str:
    return LEVELS.join(dict.fromkeys(label for label in labels if label))


def _kind(text: str) -> str:
    return "" if is_missing(text) else "number" if is_number(text) else "date" if is_date(text) else "text"


def find_header(cells: list[list[Any]]) -> Header:
    """Find the first row of data, then the row above it that names the columns best, then the rest of its block."""
    top = _Top(cells)
    if not top.filled:
        return Header([], len(cells))
    first = next((i for i in top.filled if top.is_data(i)), None)
    above = [i for i in top.filled if first is None or i < first]
    candidates = [i for i in above if top.may_name(i)] or [i for i in above if top.has_merged_labels(i)][-1:]
    if first is None:
        main, above = (candidates or top.filled)[0], []
    elif candidates:
        main = max(candidates, key=top.merit)
    elif top.dates:
        return Header([f"column {place + 1}" for place in range(len(cells[first]))], first, len(above), True)
    else:
        main = first  # a header of hours or steps looks like data
    if first is not None and len(cells[first]) > len(cells[main]) and spelled(cells[first][-1]):
        raise FarcastError(
            f"Row {first + 1} has {len(cells[first])} cells and the header {len(cells[main])}. "
            "Name every column, and quote the cells that hold the separator."
        )
    block = [i for i in above if i != main and all(map(any, top.rows[i:main]))]  # an empty row ends the titles
    used, names = top.names(main, block)
    notes = [i for i in block if all(top.kinds[i][column] in ("", "text") for column in top.usual)]
    body = max(used + notes) + 1
    width = max(len(cells[i]) for i in (*used, first or main))
    timed = top.dates or any(names_time(text) or period(text) for i in used for text in top.rows[i][:WIDTH])
    found = first is not None and len(top.filled) > 2 and bool(timed and top.numbers)
    names = [unicodedata.normalize("NFC", name) for name in names[:width]]
    return Header(names, body, sum(i < body for i in top.filled) - len(used), found)


class _Top:
    """The first rows of a sheet as text, and the kind of cell that each column usually holds. `i` is a row's place."""

    def __init__(self, cells: list[list[Any]]) -> None:
        width = max(map(len, cells), default=0)
        self.rows = [[*map(spelled, row), *[""] * (width - len(row))] for row in cells]
        self.filled = [i for i, row in enumerate(self.rows) if any(row)]
        self.kinds = {i: [_kind(text) for text in self.rows[i][:WIDTH]] for i in self.filled}
        later = self.filled[len(self.filled) // 2 :]  # most likely data
        numeric = [i for i in self.filled if "number" in self.kinds[i]]
        if set(numeric) & set(later):
            later = numeric[len(numeric) // 2 :]
        self.usual = {}
        for column in range(min(width, WIDTH)):
            if votes := Counter(kind for i in later if (kind := self.kinds[i][column])):
                self.usual[column] = max(("date", "number", "text"), key=votes.__getitem__)
        self.dates, self.numbers = ([c for c in self.usual if self.usual[c] == kind] for kind in ("date", "number"))
        # The first column labels the rows even if it holds numbers.
        self.values = [column for column in self.numbers if column > min(self.usual)]

    def over_values(self, i: int) -> list[str]:
        """A row's cells in the value columns."""
        return [self.rows[i][column] for column in self.values]

    def is_full(self, i: int) -> bool:
        filled = sum(bool(self.rows[i][column]) for column in self.usual)
        return filled >= max(min(2, len(self.usual)), 0.6 * len(self.usual))

    def is_numeric(self, i: int) -> bool:
        kinds = [kind for column in self.numbers if (kind := self.kinds[i][column])]
        return kinds.count("number") > 0.5 * len(kinds)

    def holds_facts(self, i: int) -> bool:
        """Whether a row holds totals, counts or, with time down the side, dates such as each column's first."""
        first_dates = self.dates and {self.kinds[i][column] for column in self.values[:3]} == {"date"}
        return self.is_numeric(i) or bool(first_dates)

    def is_data(self, i: int) -> bool:
        row = self.rows[i]
        if not self.dates:
            return self.is_numeric(i) and self.is_full(i) and not self.holds_periods(i)
        lone_cell = sum(map(bool, row)) == 1 < len(self.usual)
        if lone_cell and any(map(self.may_name, self.filled[self.filled.index(i) :][:3])):
            return False  # a date as the title
        dated = any(self.kinds[i][c] == "date" or (period(row[c]) and self.is_numeric(i)) for c in self.dates)
        return dated and not any(plain(text) in TIME_NAMES for text in row[:WIDTH] if text)

    def holds_periods(self, i: int) -> bool:
        """Whether a row's numbers are labels and not values: years in order, or the months or quarters under them."""
        periods = list(filter(period, self.over_values(i)))
        if len(periods) <= 0.5 * sum(self.kinds[i][column] == "number" for column in self.values):
            return self._counts_up_under_years(i)
        periods = list(dict.fromkeys(periods))
        if periods not in (sorted(periods), sorted(periods, reverse=True)):
            return False
        if not self.has_names_above(i):
            return True
        # Under a full header they may be values that happen to lie near 2000. The row's own label decides.
        side, above = min(self.usual), self.rows[i - 1]
        if self.rows[i][side] in ("", above[side]):
            return True
        time_above = any(names_time(text) or period(text) or part(text)[0] for text in above[:WIDTH])
        return not above[side] and self.kinds[i][side] == "text" and not time_above

    def _counts_up_under_years(self, i: int) -> bool:
        if i - 1 not in self.kinds or self.has_names_above(i - 1, distinct=False):
            return False
        years = [text for text in self.over_values(i - 1) if period(text) == "year"]
        merged = 0 < len(set(years)) < len(self.values) and years == sorted(years)
        numbers = [part(text)[1] for text in self.over_values(i) if text]
        return merged and self.holds_periods(i - 1) and all(b in (a + 1, 1) for a, b in pairwise(numbers))

    def has_names_above(self, i: int, distinct: bool = True) -> bool:
        """Whether a row above, with no empty row between, has a name for each value column."""
        rows = map(self.over_values, takewhile(self.kinds.__contains__, range(i - 1, -1, -1)))
        return any(all(names) and (not distinct or len(set(names)) == len(names)) for names in rows)

    def has_merged_labels(self, i: int) -> bool:
        return sum(map(bool, self.over_values(i))) > 1 and i + 1 in self.kinds

    def may_name(self, i: int) -> bool:
        """Whether a row may be the one that names the columns."""
        row = self.rows[i]
        if any(self.kinds[i][column] == "date" for column in self.dates):
            return False
        if self.holds_facts(i) and self.has_names_above(i, distinct=False) and not any(map(names_time, row[:WIDTH])):
            return not self.dates and self.holds_periods(i)
        # Beside a column of dates or an index, the corner cell may be blank.
        return self.is_full(i) or (len(self.usual) == 2 and bool(row[max(self.usual)]))

    def merit(self, i: int) -> tuple[bool, bool, int, int]:
        """Ranks a row as the header: it names the time, is not "Unit" or the like, has most names, or is lowest."""
        row = self.rows[i][:WIDTH]
        corners = [row[column] for column in self.dates] or [text for text in row if row.count(text) == 1]
        metadata = bool(self.dates) and bool(_METADATA.search(corners[0]))
        names = {text for text in row if text and text[0] not in "([" and not text.endswith(":")}
        return any(map(names_time, corners)), not metadata, len(names), i

    def names(self, main: int, block: list[int]) -> tuple[list[int], list[str]]:
        """The rows that are used and their names: the main row, and those that tell columns apart or give the time."""
        used, start = [main], min(self.values, default=len(self.rows[main]))
        names = self.rows[main][start:]
        has_time = self.dates or any(map(names_time, self.rows[main][:start])) or any(map(is_date, names[:3]))
        for i in sorted(block, key=lambda i: abs(i - main)):
            captioned = any(text and not names_time(text) for text in self.rows[i][:start])  # as by "Total"
            if captioned and self.holds_facts(i) and (self.dates or not self.holds_periods(i)):
                continue
            labels = [text for text in self.rows[i][start:] if text]
            gives_time = not has_time and labels and all(period(text) or part(text)[0] for text in labels)
            longer = self._joined_names(sorted([*used, i]), start)
            if gives_time or len(set(longer) - {""}) > len(set(names) - {""}):
                used, names = sorted([*used, i]), longer
        return used, [self._side_name(column, used, block) for column in range(start)] + names

    def _joined_names(self, used: list[int], start: int) -> list[str]:
        """A blank with a label below it is part of a merged cell, and takes the label on its left."""
        names, labels = [], [""] * len(used)
        for own in zip(*(self.rows[i][start:] for i in used), strict=True):
            merged = True
            for level, text in enumerate(own):
                merged = merged and text in ("", labels[level]) and any(own[level + 1 :])
                labels[level] = labels[level] if merged else text
            names.append(joined_labels(labels))
        return names

    def _side_name(self, column: int, used: list[int], block: list[int]) -> str:
        """The name of a column that labels the rows. It may be in the rows used, or just above or below them."""
        own = [self.rows[i][column] for i in reversed(used)]
        below = [self.rows[i][column] for i in block if i == used[-1] + 1 and not any(self.over_values(i))]
        above = [self.rows[i][column] for i in block if i == used[0] - 1 and any(self.over_values(i))]
        is_text = self.usual.get(column) == "text"
        if not is_text and (times := list(filter(names_time, own + below + above))):
            return times[0]
        if all(own) and len(set(own)) > 1:  # pandas names the header's levels here, and the column below them
            return next(filter(None, below + own))
        return next(filter(None, own + below + (above if is_text else [])), "")
