"""What a report adds to its rows for the eye: merged cells, indents, totals and notes."""

import re
from collections import defaultdict

import numpy as np
import pandas as pd

from farcast.data import cells, grid
from farcast.data.cells import Numbers
from farcast.data.header import HEAD, LEVELS
from farcast.data.time import spelling
from farcast.data.time.columns import rank
from farcast.errors import FarcastError, count

TOTAL = re.compile(
    r"(?i)\b(?:(?:sub|sous-)?tota(?:l|ls|le|les|li|lt|al|is|ux)|\w*summ[ae]|sum|suma|som[am]?|\w*gesamt\w*|\w*ergebnis|ensemble|all|overall"
    r"|razem|ogółem|celkem|spolu|ukupno|összesen|yhteensä|i ?alt|toplam|jumlah|tổng|итого|всего|усього|σύνολο|계|전체)\b"
    r"|[합총소]계|[合総小总總][計计]|^計$|المجموع|รวม"
)
_SUMMARY = re.compile(r"(?i)\b(average|avg|mean|annual|ytd|m13|[hs][12])\b|\d[hs][12]$")
_INDENT = re.compile(r"^[\s.·>-]+(?=[^\W\d])")
TOP = 1000  # the rows in which merged cells and indents are looked for
WEEK_53 = " ISO's calendar has a week 53 only in some years. If weeks are counted another way, give each its date."
MERGED_SHARE = 0.1  # fewer blanks than this in a column are slips, not merged cells
ROUNDING = 0.01  # the most, as a share, by which rounding sets a total apart from the sum of its terms


def unmerged(table: pd.DataFrame, labels: list[str]) -> pd.DataFrame:
    """A cell that is merged downwards leaves blanks under its label. They are filled if the rows then all differ."""
    filled = {}
    for name in labels:
        top = np.array([cells.spelled(cell) for cell in table[name].iloc[:TOP].tolist()])
        if top[0] and np.mean(top == "") >= MERGED_SHARE and not ((top[1:] == top[:-1]) & (top[1:] != "")).any():
            right = table.iloc[:, list(table).index(name) + 1 :].iloc[:, :HEAD]
            blank = (
                _blank(table[[name]]).all(axis=1)
                & ~_blank(right).all(axis=1)
                & ~_has_total(table[labels[: labels.index(name)]])
            )
            filled[name] = table[name].iloc[np.maximum.accumulate(np.where(blank, 0, np.arange(len(table))))].array
    if not filled:
        return table
    whole = table.assign(**filled)
    return table if whole[labels][~_has_total(whole[labels])].duplicated().any() else whole


def _blank(table: pd.DataFrame) -> np.ndarray:
    return np.asarray((table.isna() | (table.astype(object) == "")).to_numpy(bool))


def _has_total(labels: pd.DataFrame) -> np.ndarray:
    found = np.zeros(len(labels), bool)
    for name in labels:
        if labels[name].dtype.kind == "O" or cells.is_text(labels[name]):
            codes, texts = cells.distinct(labels[name])
            found |= np.array([bool(TOTAL.search(text)) for text in texts], bool)[codes]
    return found


def under_parents(table: pd.DataFrame, labels: list[str]) -> pd.DataFrame:
    """An indented label that stands under several parents gets theirs in front: "North / Other"."""
    tops = {name: [_INDENT.match(str(cell)) for cell in table[name].iloc[:TOP].tolist()] for name in labels}
    if (name := next((name for name in labels if any(tops[name]) and not all(tops[name])), None)) is None:
        return table
    column = table[name]
    paths, trail, seen = [], [(-1, "")], defaultdict(set)
    for text in map(str, column.tolist()):
        label = _INDENT.sub("", text)
        depth = len(text) - len(label)
        trail = [*(step for step in trail if step[0] < depth), (depth, label.strip())]
        paths.append(tuple(label for _, label in trail[1:]))
        seen[label.strip()].add(paths[-1])
    repeated = {label for label, found in seen.items() if len(found) > 1 and min(map(len, found)) > 1}
    named = [LEVELS.join(path) if path[-1] in repeated else cell for path, cell in zip(paths, column, strict=True)]
    return table.assign(**{name: named}) if repeated else table


def timeless_notes(table: pd.DataFrame, time: tuple[str, ...], bad: np.ndarray, numbers: Numbers) -> list[str]:
    """A row without a time is dropped only if it is plainly a total, a longer period or a note. Others may be data."""
    good = np.flatnonzero(~bad)
    texts = table[list(time)].iloc[np.r_[good[:1], np.flatnonzero(bad)]].map(cells.spelled).agg(" ".join, axis=1)
    units = [spelling.period(text) or spelling.part(text)[0] for text in texts.str.strip()]
    step = rank(units[0]) if len(good) and units[0] not in ("", "number") else 0
    coarser = []
    for place, text, unit in zip(
        np.flatnonzero(bad), texts.str.strip().iloc[len(good[:1]) :], units[len(good[:1]) :], strict=True
    ):
        if unit in ("year", "quarter", "month", "week") and rank(unit) < step:
            coarser.append(text)
            continue
        row = [cells.spelled(cell) for cell in table.iloc[place]]
        total = (
            TOTAL.search(text)
            or _SUMMARY.search(text)
            or any(TOTAL.fullmatch(cell.strip(":")) or cell.lower() == "grand total" for cell in row)
        )
        note = not any(map(cells.is_number, row)) and not re.match(r"\d", text)
        heading = len(good) and place < good[0] and re.fullmatch(r"\D+", text)
        if not len(good) or not (
            total or note or heading or _adds_up(table.drop(columns=list(time)), place, good, numbers)
        ):
            problem = f"{text!r}, which is not a date or a whole number" if text else "no time"
            raise FarcastError(
                f"Row {table.index[place]} has {problem}, in column {time[0]!r}. Correct the row, "
                f"or name the time column with --time and its order with --date-order.{WEEK_53 if re.search('(?i)w53', text) else ''}"
            )
    notes = [finest_note(count(len(coarser), "row"), coarser[0])] if coarser else []
    if rest := int(bad.sum()) - len(coarser):
        notes.append(f"skipped {count(rest, 'row')} of totals or notes (row {table.index[bad][0]})")
    return notes


def without_footer(table: pd.DataFrame, values: list[str], notes: list[str]) -> pd.DataFrame:
    """Where each row is a series: without the rows after the last number, from the first that reads as a note."""
    end = len(table)
    last = table.iloc[-HEAD:][[table.columns[0], *values]].to_numpy(object)
    for back, (label, *row) in enumerate((map(cells.spelled, row) for row in last[::-1]), 1):
        if any(map(cells.is_number, row)):
            if end < len(table):
                notes.append(f"skipped {count(len(table) - end, 'row')} of notes (row {table.index[end]})")
            return table.iloc[:end]
        if re.search(r"[:©]|^\W|\s\S+\s\S+\s", label) or not all(map(cells.is_missing, row)):
            end = len(table) - back
    return table


def finest_note(skipped: str, example: str) -> str:
    return f"read the finest of several frequencies, and skipped {skipped} such as {example!r}"


def _adds_up(table: pd.DataFrame, place: int, terms: np.ndarray, numbers: Numbers) -> bool:
    """Whether most of a row's numbers are the sums of their columns."""
    names = [name for name in table.columns[:HEAD] if cells.is_number(cells.spelled(table[name].iloc[place]))]
    columns = [
        numbers(table[name].iloc[np.r_[place, terms]]) for name in names if numbers.share(table[name].iloc[terms]) == 1
    ]
    sums = [_is_sum(column[0], np.nansum(column[1:]), len(terms)) and column[0] != 0 for column in columns]
    return len(terms) > 1 and sum(sums) > 0.5 * len(sums)


def _is_sum(total: np.ndarray, added: np.ndarray, terms: np.ndarray | int) -> np.ndarray:
    return np.asarray(np.abs(total - added) <= np.minimum(ROUNDING * np.abs(total), (terms + 1) / 2))


def total_series(labels: pd.DataFrame, ids: list[str], rows: grid.Rows) -> np.ndarray:
    """Which series are totals: called so or not named at all, and equal to the sum of others.

    `labels` has a row for each series, indexed by its measure. The others are all the rest, the run above or below, or those that share part of the id.
    """
    marked = _has_total(labels) | _blank(labels[[name for name in ids if name in labels]]).any(axis=1)
    found = np.zeros(len(labels), bool)
    if not marked.any() or marked.all():
        return found
    valued = np.flatnonzero(rows.valued)
    time = pd.factorize(rows.stamps.instants[valued])[0]
    valued, time = valued[time < HEAD], time[time < HEAD]  # enough to tell
    values = np.zeros((len(labels), HEAD, rows.values.shape[1]))
    np.add.at(values, (rows.group[valued], time), np.nan_to_num(rows.values[valued]))
    values = values.reshape(len(labels), -1)
    terms = pd.DataFrame(np.c_[values, np.ones(len(labels))] * ~marked[:, None])
    codes = {name: pd.factorize(labels[name], use_na_sentinel=False)[0] for name in ids if name in labels}
    for key in (
        [], [np.cumsum(marked)], [np.cumsum(marked) - marked], *([codes[name]] for name in codes),
        *([codes[other] for other in codes if other != name] for name in codes),
    ):  # fmt: skip
        sums = terms.groupby([labels.index, *key]).transform("sum").to_numpy()[marked]
        own = values[marked]
        agree = _is_sum(own, sums[:, :-1], sums[:, -1:]) & (own != 0)
        found[marked] |= (agree.sum(axis=1) > 0.9 * (own != 0).sum(axis=1)) & (sums[:, -1] > 1 - found.any())
    return found
