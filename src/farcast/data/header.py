"""Find the header among the title, note and unit rows that people put above a table."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from typing import Any

from farcast.data.cells import is_missing, is_number, plain, spelled
from farcast.data.time.spelling import is_date
from farcast.errors import FarcastError

HEAD = 100  # the rows that are looked at
TIME_NAMES = frozenset(
    "ds timestamp date datetime time t period step index day week month quarter year yearmonth observationdate "
    "fecha datum 날짜 일자 일시 기준일 日付 日期".split()
)
YEAR_NAMES = frozenset(("year", "jahr", "año", "année", "anno", "연도", "년도", "年"))


@dataclass(frozen=True)
class Header:
    names: list[str]
    body: int  # the first row of data
    skipped: int = 0
    found: bool = False  # whether a table of times and numbers follows


def _kind(text: str) -> str:
    return "" if is_missing(text) else "number" if is_number(text) else "date" if is_date(text) else "text"


def find_header(cells: list[list[Any]]) -> Header:
    rows = [[spelled(cell) for cell in row[:300]] for row in cells]
    filled = [i for i, row in enumerate(rows) if any(row)]
    if not filled:
        return Header([], len(rows))
    width = max(len(rows[i]) for i in filled)
    rows = [row + [""] * (width - len(row)) for row in rows]
    kinds = {i: [_kind(text) for text in rows[i]] for i in filled}
    later = filled[len(filled) // 2 :]
    usual = {}
    for column in range(width):
        if votes := Counter(kind for i in later if (kind := kinds[i][column])):
            usual[column] = votes.most_common(1)[0][0]

    def spans(i: int) -> bool:
        return sum(bool(rows[i][column]) for column in usual) >= max(min(2, len(usual)), 0.6 * len(usual))

    def is_data(i: int) -> bool:
        typed = [kinds[i][column] == kind for column, kind in usual.items() if kind != "text" and kinds[i][column]]
        dates = [kinds[i][column] == kind for column, kind in usual.items() if kind == "date"]
        return (any(dates) and not any(plain(text) in TIME_NAMES for text in rows[i] if text)) or (
            not dates and bool(typed) and sum(typed) > 0.5 * len(typed) and spans(i)
        )

    first = next((i for i in filled if is_data(i)), None)
    above = [i for i in filled if first is None or i < first]
    # Beside a column of dates or an index, the corner cell may be blank.
    candidates = [i for i in above if spans(i) or (len(usual) == 2 and rows[i][max(usual)])]
    if first is not None and not candidates and any(kinds[first][c] == "date" for c in usual if usual[c] == "date"):
        return Header([f"column {place + 1}" for place in range(len(cells[first]))], first, len(above), True)
    if first is not None and (not candidates or _counts_up(rows[first])):
        at = first  # years or hours in the header look like data
    elif first is None:
        at = (candidates or filled)[0]
    else:
        at = max(candidates, key=lambda i: (_looks_like_names(rows[i]), i))
    units = [i for i in above if i > at and first is not None and _is_unit_row(rows[i], kinds[i], usual)]
    body = max([at, *units]) + 1
    names = [unicodedata.normalize("NFC", spelled(cell)) for cell in cells[at]]
    names += [""] * (len(cells[first if first is not None else at]) - len(names))
    if first is not None and len(cells[first]) > len(cells[at]) and spelled(cells[first][-1]):
        raise FarcastError(
            f"Row {first + 1} has {len(cells[first])} cells and the header {len(cells[at])}. "
            "Name every column, and quote the cells that hold the separator."
        )
    found = first is not None and len(filled) > 2 and ("date" in usual.values() or _has_time(rows[at]))
    return Header(names, body, sum(i < body for i in filled) - 1, found and "number" in usual.values())


def _has_time(row: list[str]) -> bool:
    return any(plain(text) in TIME_NAMES | YEAR_NAMES or is_date(text) for text in row) or _counts_up(row)


def _counts_up(row: list[str]) -> bool:
    years = [int(text) for text in row if re.fullmatch(r"(19|20)\d\d", text)]
    return len(years) >= 3 and years == list(range(years[0], years[0] + len(years)))


def _looks_like_names(row: list[str]) -> tuple[bool, int]:
    names = {text for text in row if text and text[0] not in "([" and not text.endswith(":")}
    return any(plain(text) in TIME_NAMES for text in names), len(names)


def _is_unit_row(row: list[str], kinds: list[str], usual: dict[int, str]) -> bool:
    return all(kinds[column] in ("", "text") for column in usual)
