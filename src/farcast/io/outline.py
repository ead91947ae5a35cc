"""What a report adds to its rows for the eye: merged cells, indents, totals and notes."""

import re
from collections import defaultdict
from collections.abc import Callable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from farcast.data.ids import distinct, spelled
from farcast.errors import FarcastError, count
from farcast.io import cells, grid, time_spelling
from farcast.io.cells import Numbers
from farcast.io.header import HEAD, LEVELS
from farcast.io.time_columns import rank

TOTAL = re.compile(
    r"(?i)\b((grand |sub|sous-)?tota(l|ls|le|les|li|lt|al|is|ux)|\w*(summ[ae]|gesamt\w*|ergebnis)|suma?|som[am]?|all"
    r"|overall|ensemble|razem|ogółem|celkem|spolu|ukupno|összesen|yhteensä|i ?alt|toplam|jumlah|tổng|итого|всего"
    r"|усього|σύνολο|계|전체|計)\b|[합총소]계|[合総小总總][計计]|المجموع|รวม"
)
_SUMMARY = re.compile(
    r"(?i)\b(average|avg|mean|median|max(imum)?|min(imum)?|annual|ytd|durchschnitt|mittel(wert)?|moyenne|promedio"
    r"|m[eé]dia|평균|平均|m13|[hs][12])\b|\d[hs][12]$"
)
_NOTE = re.compile(r"[:©]|^\W|\s\S+\s\S+\s")  # a colon, a footnote's mark, or four words
_INDENT = re.compile(r"^[\s.·>-]+(?=[^\W\d])")
TOP = 1000  # the rows in which merged cells and indents are looked for
WEEK_53 = " ISO's calendar has a week 53 only in some years. If weeks are counted another way, give each its date."
MERGED_SHARE = 0.1  # fewer blanks than this in a column are slips, not merged cells
AGREEING = 0.8  # the share of times at which a total must be the sum of its terms, since a few may be withheld
LEAST_SUMS = 3  # the different values that must add up before a name such as "All stores" is taken for a total
ROUNDING = 0.01  # the most, as a share, by which rounding sets a total apart from the sum of its terms


def may_be_outlined(column: pd.Series) -> bool:
    """Whether any of the first cells may be blank or indented. Most tables have none, and this is quick."""
    if column.dtype.kind in "iufbM":
        return bool(column.hasnans)
    if not cells.is_text(column):
        return True
    initials = pc.utf8_slice_codeunits(pa.array(column.array)[:TOP], 0, 1)
    return not pc.all(pc.utf8_is_alnum(initials), skip_nulls=False).as_py()


def unmerged(table: pd.DataFrame, labels: list[str]) -> pd.DataFrame:
    """Fill the blanks that cells merged downwards leave, but only if every row then has labels of its own."""
    filled = {}
    for place, name in enumerate(labels):
        if table[name].dtype.kind in "iufbM" and not table[name].hasnans:
            continue
        codes, texts = distinct(table[name].iloc[:TOP])
        top = np.array(texts)[codes]
        written_out = ((top[1:] == top[:-1]) & (top[1:] != "")).any()
        if top[0] and np.mean(top == "") >= MERGED_SHARE and not written_out:
            has_values = ~_blank(table.iloc[:, list(table).index(name) + 1 :].iloc[:, :HEAD]).all(axis=1)
            blank = _blank(table[[name]])[:, 0] & has_values & ~_has_total(table[labels[:place]])
            label_rows = np.maximum.accumulate(np.where(blank, 0, np.arange(len(table))))
            filled[name] = table[name].iloc[label_rows].array
    if not filled:
        return table
    whole = table.assign(**filled)
    return table if whole[labels][~_has_total(whole[labels])].duplicated().any() else whole


def _blank(table: pd.DataFrame) -> np.ndarray:
    return np.asarray((table.isna() | (table.astype(object) == "")).to_numpy(bool))


def _has_total(labels: pd.DataFrame, matches: Callable[[str], object] = TOTAL.search) -> np.ndarray:
    """Which rows have a word for "total" in one of their labels."""
    found = np.zeros(len(labels), bool)
    for name in labels:
        if labels[name].dtype.kind == "O" or cells.is_text(labels[name]):
            codes, texts = distinct(labels[name])
            found |= np.array([bool(matches(text)) for text in texts], bool)[codes]
    return found


def is_aside(label: str) -> bool:
    """Whether a row's label is that of a total, an average or a note."""
    return bool(TOTAL.search(label) or _SUMMARY.search(label) or _NOTE.search(label))


def under_parents(table: pd.DataFrame, labels: list[str]) -> pd.DataFrame:
    """An indented label that stands under several parents gets theirs in front: "North / Other"."""
    labels = [name for name in labels if table[name].dtype.kind not in "iufbM"]
    tops = {name: [_INDENT.match(str(cell)) for cell in table[name].iloc[:TOP].unique().tolist()] for name in labels}
    if (name := next((name for name in labels if any(tops[name]) and not all(tops[name])), None)) is None:
        return table
    column = table[name]
    paths, seen = [], defaultdict(set)
    trail = [(-1, "")]  # the depth and label of the latest row and of its parents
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
    """Say what the `bad` rows, which have no time, are: totals, notes or longer periods. Any other is an error."""

    def label(place: int) -> tuple[str, str]:
        text = " ".join(spelled(table[name].iloc[place]) for name in time).strip()
        return text, time_spelling.period(text) or time_spelling.part(text)[0]

    good, coarser = np.flatnonzero(~bad), []
    usual = label(int(good[0]))[1] if len(good) else ""
    for place in np.flatnonzero(bad).tolist():
        text, unit = label(place)
        if {unit, usual} <= time_spelling.UNITS.keys() and rank(unit) < min(rank(usual), rank("day")):
            coarser.append(text)
            continue
        row = [spelled(cell).strip(":") for cell in table.iloc[place]]
        total = TOTAL.search(text) or _SUMMARY.search(text) or any(map(TOTAL.fullmatch, row))
        note = not any(map(cells.is_number, row)) and not re.match(r"\d", text)
        heading = len(good) and place < good[0] and not unit and re.fullmatch(r"\D+", text)
        if len(good) and (total or note or heading or _adds_up(table.drop(columns=list(time)), place, good, numbers)):
            continue
        problem = f"{text!r}, which is not a date or a whole number" if text else "no time"
        raise FarcastError(
            f"Row {table.index[place]} has {problem}, in column {time[0]!r}. Correct the row, or name the time column "
            f"with --time and its order with --date-order.{WEEK_53 if 'w53' in text.lower() else ''}"
        )
    notes = [finest_note(count(len(coarser), "row"), coarser[0])] if coarser else []
    if rest := int(bad.sum()) - len(coarser):
        notes.append(f"skipped {count(rest, 'row')} of totals or notes (row {table.index[bad][0]})")
    return notes


def without_footer(table: pd.DataFrame, values: list[str], notes: list[str]) -> pd.DataFrame:
    """Where each row is a series: without the rows after the last number, from the first that reads as a note."""
    end = len(table)
    last = table.iloc[-HEAD:][[table.columns[0], *values]].to_numpy(object)
    for back, (label, *row) in enumerate((map(spelled, row) for row in last[::-1]), 1):
        if any(map(cells.is_number, row)):
            if end < len(table):
                notes.append(f"skipped {count(len(table) - end, 'row')} of notes (row {table.index[end]})")
            return table.iloc[:end]
        if _NOTE.search(label) or not all(map(cells.is_missing, row)):
            end = len(table) - back
    return table


def finest_note(skipped: str, example: str) -> str:
    return f"read the finest of several frequencies, and skipped {skipped} such as {example!r}"


def _adds_up(table: pd.DataFrame, place: int, terms: np.ndarray, numbers: Numbers) -> bool:
    """Whether most of a row's numbers are the sums of their columns."""
    sums = []
    for name in table.columns[:HEAD]:
        if cells.is_number(spelled(table[name].iloc[place])) and numbers.share(table[name].iloc[terms]) == 1:
            values = numbers(table[name].iloc[np.r_[place, terms]])
            sums.append(values[0] != 0 and _is_sum(values[0], np.nansum(values[1:]), len(terms)))
    return len(terms) > 1 and bool(sum(sums) > 0.5 * len(sums))


def _is_sum(total: np.ndarray, added: np.ndarray, terms: np.ndarray | int) -> np.ndarray:
    return np.asarray(np.abs(total - added) <= np.minimum(ROUNDING * np.abs(total), (terms + 1) / 2))


def total_series(labels: pd.DataFrame, ids: list[str], rows: grid.Rows, least_terms: int) -> np.ndarray:
    """Which series are totals: called so or not named at all, and the sum of at least `least_terms` others.

    `labels` has a row for each series, and is indexed by the series' measure.
    """
    unnamed = _blank(labels[ids]).any(axis=1)
    suspect = unnamed | _has_total(labels)
    terms = np.zeros(len(labels), int)  # the most series that each is found to be the sum of
    if not suspect.any() or suspect.all():
        return terms > 0
    time, times = pd.factorize(rows.stamps.instants)
    values = pd.Series(np.nansum(rows.values, axis=1)).groupby(rows.group * len(times) + time, sort=False).sum()
    values = values[values != 0]
    (series, time), value = np.divmod(values.index.to_numpy(), len(times)), values.to_numpy()
    own = suspect[series]
    sums_needed = np.where(unnamed | _has_total(labels, TOTAL.fullmatch), 1, min(LEAST_SUMS, len(times)))

    def compare(key: list[np.ndarray], is_term: np.ndarray) -> None:
        """Compare each suspect with the sum of the terms that share its key, wherever either is not zero."""
        group = pd.Series(is_term).groupby([labels.index, *key]).ngroup().to_numpy()
        size = np.bincount(group, is_term)[group].astype(int) - is_term
        cell, places = pd.factorize(group[series] * len(times) + time)
        sums = np.bincount(cell, value * is_term[series])
        others = sums[cell[own]] - value[own] * is_term[series[own]]
        agreeing = pd.Series(value[own], series[own])[_is_sum(value[own], others, size[series[own]])]
        found = agreeing.groupby(level=0).agg(["size", "nunique"]).reindex(range(len(labels)), fill_value=0)
        summed = np.bincount(places[sums != 0] // len(times), minlength=len(labels))[group]
        compared = np.maximum(summed, np.bincount(series[own], minlength=len(labels)))
        is_total = (found["size"] > AGREEING * compared) & (found["nunique"] >= sums_needed)
        np.maximum(terms, np.where(is_total, size, 0), out=terms)

    # The terms are all the rest, the run below, the run above, or the series that share part of the id.
    codes = [pd.factorize(labels[name], use_na_sentinel=False)[0] for name in ids]
    shared = [key for place, code in enumerate(codes) for key in ([code], codes[:place] + codes[place + 1 :])]
    for key in [[], [np.cumsum(suspect)], [np.cumsum(suspect) - suspect], *(shared if len(ids) > 1 else [])]:
        compare(key, ~suspect)
    compare([], terms == 0)  # one of the terms may be called "Total Wine"
    return terms >= (1 if terms.max() >= least_terms else least_terms)  # among subtotals, a group of one has its own
