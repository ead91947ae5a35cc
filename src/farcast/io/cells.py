"""Columns of cells as numbers or labels, however the file spelled them."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from farcast.data.ids import distinct, spelled
from farcast.data.limits import MAX_VALUE
from farcast.errors import FarcastError

_MISSING = re.compile(
    r"|n[/.]?a\.?|nan|null|none|nil|nat|<na>|missing|--?|[–—?:]|\.{1,3}|\\n|[+-]?inf(inity)?"
    # A spreadsheet's error values, in any language: #SPILL!, #¿NOMBRE?, #N/A, #Н/Д.
    r"|#\S+[!?]|#\w/\w( .*)?|#(nv|yok|hiányzik|není_k_dispozici|getting_data|#+)|err:\d+"
)
# What statistics offices put beside a value: estimated, provisional, break, a footnote. Never k, m, t, g or l.
_PLAIN = re.compile(r"-?[0-9]+(\.[0-9]+)?")  # most numbers, which need none of the slower patterns
_FLAG = re.compile(
    r"(\s+([bcdefinprsuxz]{1,3}|[AEPR]|@\w)|(?<=\d)[epr]\)?|(?<=:)[a-z]{1,3}"
    r"|\s*([*†‡]+|(?<![^\W\d])[¹²³⁴-⁹]+⁾?|\[(?i:[a-fnprsuwxz]{1,3}|\d)\]|\((?i:[a-fnprsuwxz]{1,3})\)))\s*$"
)
_FLAG_OR_UNIT = frozenset((" s", " d", " c", " f", " ns", " us", " sec", " in", " A"))
_TRUTH = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
_MONEY = "[$€£¥₩₹]"
# Groups: bracket, sign, currency, sign, digits, trailing minus, unit.
_NUMBER = re.compile(
    rf"(\(?)([+-]?)({_MONEY}?)\s?([+-]?)([\d.,][\d.,' ’]*?(?:e[+-]?\d+)?)(-?)(\s?[%°$€£¥₩₹]\w?| [^\d()]+)?\)?"
)
_DIGITS = {
    mark: re.compile(rf"(\d+|[1-9]\d{{0,2}}([{group}' ’]\d{{2,3}})*[{group}' ’]\d{{3}})?([{mark}]\d*)?(e[+-]?\d+)?")
    for mark, group in ((".", ","), (",", "."))
}


def plain(text: str) -> str:
    """A name without what people vary freely: letter case, spacing and width."""
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", text).casefold())


def is_text(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.StringDtype) or column.dtype == pd.ArrowDtype(pa.string())


def examples(codes: np.ndarray) -> np.ndarray:
    """A row for each code."""
    rows = np.zeros(codes.max(initial=-1) + 1, np.int64)
    rows[codes] = np.arange(len(codes))
    return rows


def all_whole(texts: Iterable[str]) -> bool:
    """Whether labels can be numbers and lose nothing. 007 cannot."""
    return all(re.fullmatch(r"0|-?[1-9]\d{0,17}", text) for text in texts)


def sample(column: pd.Series, size: int = 200) -> pd.Series:
    """Some cells at random, the same on every run. A fixed stride might meet only Januaries."""
    return column if len(column) < 2 * size else column.take(np.random.default_rng(0).integers(len(column), size=size))


def share_of(column: pd.Series, test: Callable[[str], object]) -> float:
    """The share of a sample's cells, blanks aside, that pass a test."""
    texts = [text for text in map(spelled, sample(column, 50).tolist()) if text]
    return float(np.mean([bool(test(text)) for text in texts])) if texts else 0.0


def unflagged(text: str) -> str:
    return _FLAG.sub("", text.strip())


def is_missing(text: str) -> bool:
    return bool(_MISSING.fullmatch(unicodedata.normalize("NFKC", unflagged(text)).lower()))


def number(text: str, mark: str) -> tuple[float, str] | None:
    """A number and its unit, under a decimal mark. With no unit, its flag is given, after a space."""
    if mark == "." and _PLAIN.fullmatch(text):
        return float(text), ""
    bare = unflagged(text)
    found = _NUMBER.fullmatch(unicodedata.normalize("NFKC", bare).strip().lower().replace("−", "-"))
    if not found or not _DIGITS[mark].fullmatch(found[5]) or bool(found[1]) != bare.endswith(")"):
        return None
    with suppress(ValueError):
        value = float(re.sub(rf"[^\de+{mark}-]", "", found[5]).replace(",", "."))
        negative = found[1] or "-" in found[2] + found[4] + found[6]
        unit, flag = found[3] + (found[7] or "").strip(), text.strip().removeprefix(bare).strip()
        return -value if negative else value, unit or (flag and f" {flag}")
    return None


def is_number(text: str) -> bool:
    return bool(number(text, ".") or number(text, ","))


@dataclass
class Numbers:
    """Reads the numeric columns of one table, which share a decimal mark."""

    table: pd.DataFrame
    mark: str | None  # given by the user
    likely: str | None  # what to assume where no cell of the table settles it
    missing: tuple[str, ...] = ()

    @cached_property
    def seen(self) -> str | None:
        """The mark that was given, or that a sample of the cells settles."""
        texts = [
            cell
            for name in self.table.columns[:200]
            if is_text(self.table[name]) or self.table[name].dtype == object
            for cell in sample(self.table[name], 50).tolist()
            if isinstance(cell, str)
        ]
        return self.mark or self._only_mark(texts)

    @staticmethod
    def _only_mark(texts: list[str]) -> str | None:
        votes = [(bool(number(text, ".")), bool(number(text, ","))) for text in texts if "," in text or "." in text]
        points, commas = votes.count((True, False)), votes.count((False, True))
        return None if points == commas else "." if points > commas else ","

    def _blank(self, text: str) -> bool:
        return is_missing(text) or text.strip() in self.missing

    def share(self, column: pd.Series) -> float:
        """The share of a column's cells that are numbers, blanks aside. NaN if it is all blank."""
        if column.dtype.kind in "iuf":
            return 1.0 if column.notna().any() else np.nan
        if column.dtype.kind in "bMm":
            return 0.0
        texts = [text for text in set(map(spelled, sample(column).tolist())) if not self._blank(text)]
        texts = texts or [text for text in distinct(column)[1] if not self._blank(text)]
        if texts and all(re.fullmatch(r"\d+[epr]", text) for text in texts):
            return 0.0  # ids such as 3e and 5p, since flags mark only some values
        return float(np.mean([is_number(text) for text in texts])) if texts else np.nan

    def is_flag(self, column: pd.Series) -> bool:
        return all(text.lower() in _TRUTH or self._blank(text) for text in distinct(column)[1])

    def __call__(self, column: pd.Series) -> np.ndarray:
        """The column as floats, with NaN for every mark of a missing value."""
        values = self._direct(column)
        values = self._cell_by_cell(column) if values is None else values
        sentinels = [found[0] for text in self.missing if (found := number(text, ".") or number(text, ","))]
        values = np.where(np.isinf(values) | (bool(sentinels) and np.isin(values, sentinels)), np.nan, values)
        if (huge := np.abs(values) > MAX_VALUE).any():
            cell = f"Column {column.name!r} has {values[huge][0]:g} in row {column.index[huge][0]}"
            raise FarcastError(f"{cell}, which is too large. Give it to --missing if it marks a gap.")
        return values

    def _direct(self, column: pd.Series) -> np.ndarray | None:
        if column.dtype.kind in "iufb":
            return np.asarray(column.to_numpy(float, na_value=np.nan))
        if is_text(column) and (self.seen or self.likely) == ".":
            with suppress(pa.ArrowInvalid):
                text = pa.array(column)
                text = pc.if_else(pc.equal(text, ""), None, text)
                return np.asarray(text.cast(pa.float64()).to_numpy(zero_copy_only=False))
        return None

    def _cell_by_cell(self, column: pd.Series) -> np.ndarray:
        codes, found = pd.factorize(column, use_na_sentinel=False)
        cells = found.tolist()
        texts = {i: cell for i, cell in enumerate(cells) if isinstance(cell, str) and not self._blank(cell)}
        mark = self.mark or self._only_mark(list(texts.values())[:5000]) or self.seen or self.likely

        def refuse(code: int, problem: str) -> FarcastError:
            row = column.index[np.argmax(codes == code)]
            return FarcastError(f"Column {column.name!r} has {spelled(cells[code])!r} in row {row}, {problem}")

        values = np.full(len(cells), np.nan)
        units: dict[str, int] = {}
        for i, cell in enumerate(cells):
            if i in texts:
                parsed = number(cell, mark or ".")
                if mark is None and parsed != number(cell, ","):
                    raise refuse(i, "where the mark may be decimal or for thousands. Give --decimal . or --decimal ,")
                if cell.strip().lower() in _TRUTH:
                    parsed = _TRUTH[cell.strip().lower()], ""
                if parsed is None:
                    raise refuse(i, "which is not a number. Correct it, or give it to --missing if it marks a gap.")
                values[i], units[parsed[1]] = parsed[0], units.get(parsed[1], i)
            elif not isinstance(cell, str) and not pd.isna(cell):
                try:
                    values[i] = float(cell)
                except (TypeError, ValueError, OverflowError):
                    raise refuse(i, "which is not a number. Choose another column with --target.") from None
        # A flag is no unit, unless it may be one and no cell goes without. Money and % may be left off.
        flags = {unit for unit in units if unit.startswith(" ") and ("" in units or unit not in _FLAG_OR_UNIT)}
        real = units.keys() - flags - {""}
        optional = not flags and all(re.fullmatch(f"{_MONEY}|%", unit) for unit in real)
        if len(real) > 1 or (real and len(units) > 1 and not optional):
            raise refuse(max(units.values()), "whose unit differs from other cells'. Give the column one unit.")
        return values[codes]
