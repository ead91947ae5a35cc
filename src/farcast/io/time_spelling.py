"""Text to times. The order of day and month is settled by the whole column, never cell by cell."""

import re
import unicodedata
from contextlib import suppress
from datetime import date
from functools import lru_cache

import numpy as np
import pandas as pd
import pyarrow as pa

from farcast.data.time.axis import DAY, HOUR, MINUTE, SECOND, Stamps, first_days, months
from farcast.errors import FarcastError
from farcast.io.cells import unflagged

BAD = np.iinfo(np.int64).min
YEARS = range(1500, 2201)  # whole numbers that may be years
_EPOCH = date(1970, 1, 1).toordinal()
_MONTHS = (
    "january januari janvier janeiro jänner enero gennaio",
    "february februari février fevrier febrero fevereiro febbraio",
    "march märz mars marzo março maart mrz mrt", "april aprile abril avril", "may mayo maio maggio mei maj",
    "june juni junio junho juin giugno", "july juli julio julho juillet luglio", "augustus augusti agosto août aout",
    "september septembre septiembre setembro settembre", "october oktober octobre octubre outubro ottobre",
    "november novembre noviembre novembro", "december dezember décembre decembre diciembre dezembro dicembre",
)  # fmt: skip
_MONTH_OF = {
    name[:size]: number for number, names in enumerate(_MONTHS, 1) for name in names.split() for size in range(3, 11)
}
# The parts of a time, from coarse to fine, with the words that name a column of them or stand beside their number.
UNITS = {
    "year": "year yr jahr año ano année annee anno jaar år rok год 연도 년도 년 年 年份",
    "quarter": "quarter qtr q t trim trimestre quartal kwartaal 분기 季度",
    "month": "month mo m monat mes mês mois mese maand 월 月 月份",
    "week": "week wk w kw cw woche semana semaine settimana 주 週 周",
    "day": "day dy d tag día dia jour giorno 일 日",
    "hour": "hour hr h he hourending hora heure stunde 시간 시 時 时",
    "minute": "minute 분",
}
_UNIT_OF = {word: unit for unit, words in UNITS.items() for word in words.split()}
_QUARTER_OF = {
    name: number
    for number, names in enumerate(("i 1/4 jan-mar", "ii 2/4 apr-jun", "iii 3/4 jul-sep", "iv 4/4 oct-dec"), 1)
    for name in names.split()
}
_LABEL = re.compile(r"([^\W\d_]*)[\s_.]*(\d{1,4})(?:st|nd|rd|th|er|e|º|\.0?)?\s*([^\W\d_]*)")
_AFFIX = re.compile(r"^(iso|epi|mmwr|calendar|kalender)|(no|nr|num|number|name|ofyear)$")
_UNTIL = re.compile(r"\s*(?:[-–—~/]|\b(?:to|bis)\b)\s*")
_FILLER = re.compile(r"\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*\b|(?<=\d)(st|nd|rd|th)\b|\b(de|of)\b")
_HALF = r"[ap]\.?\s?m\.?"
_CLOCK = re.compile(
    rf"(?:(오전|오후)\s*)?(\d{{1,2}})(?:(?:[:.h]|시\s*)(\d\d)분?(?:[:.](\d\d(?:[.,]\d+)?))?|[시時时h]|(?=\s*{_HALF}))"
    rf"\s*({_HALF})?"
)
_STAMP = re.compile(
    rf"(.{{4,}}?)(?:(?:[\s_,]+|(?<=\d)t)(?P<clock>{_CLOCK.pattern})\s*(?P<zone>z|utc|gmt|(?:utc|gmt)?[+-]\d\d(?::?\d\d)?)?)?"
)
Day = tuple[str, int, int, int]  # the kind of spelling and its three numbers


def tidy(text: str) -> str:
    """Without flags, and without remarks such as (CET) or [YR1960]."""
    return re.sub(r"\s*[(\[][^\W\d][\w/ ]*[)\]]", "", unicodedata.normalize("NFKC", unflagged(text))).strip().lower()


def unit_named(name: str) -> str:
    """The part of a time that a column's name promises, such as "week" for MMWR_WEEK. Empty if none."""
    word = tidy(name)
    if word not in _UNIT_OF:
        word = _AFFIX.sub("", re.sub(r"[\W_]", "", word))
    return "" if word.isascii() and len(word) < 2 else _UNIT_OF.get(word, "")


@lru_cache(65536)
def part(label: str) -> tuple[str, int]:
    """The unit and number in a label such as "Mar", "Q1", "KW 5" or "01:00-02:00". Hours are in microseconds.

    The unit is "number" if the label does not say, and empty if it is no part of a time.
    """
    text = tidy(label)
    if month := _MONTH_OF.get(text.rstrip(".")):
        return "month", month
    if quarter := _QUARTER_OF.get(re.sub(r"\s|분기|quartal", "", text).rstrip(".")):
        return "quarter", quarter
    if (found := _LABEL.fullmatch(text)) and (unit := _UNIT_OF.get(found[1] + found[3])):
        number = int(found[2]) * (HOUR if unit == "hour" else 1)
        return ("", BAD) if unit == "year" and number not in YEARS else (unit, number)
    if whole := re.fullmatch(r"(\d{1,9})(\.0?)?", text):
        return "number", int(whole[1])
    hours = re.fullmatch(r"(\d\d?) ?[-–] ?(\d\d?)( ?h| uhr)?", text)
    if hours and int(hours[2]) - int(hours[1]) in (1, -23):  # 7-8, or 23-0
        return "hour", int(hours[1]) * HOUR
    # A workbook keeps a bare time on the last day of 1899, so that 24:00 is the first day of 1900.
    text = re.sub(r"^(1900-01-01|0?1[./]0?1[./]1900)( 0?0:00(:00)?)?$", "24:00", text)
    start, *end = _UNTIL.split(re.sub(r"^(1899-12-3.|19[07]0-01-01) | uhr$", "", text))
    time = clock(start) if len(end) < 2 and all(clock(text) is not None for text in end) else None
    return ("", BAD) if time is None else ("hour", time)


@lru_cache(4096)
def clock(text: str) -> int | None:
    """A time of day in microseconds. Hour 24 is the next midnight."""
    found = _CLOCK.fullmatch(text)
    if not found:
        return None
    hour, minute, second = int(found[2]), int(found[3] or 0), float((found[4] or "0").replace(",", "."))
    if half := found[1] or found[5]:
        hour = hour % 12 + 12 * (half[0] == "p" or half == "오후")
    total = hour * HOUR + minute * MINUTE + round(second * SECOND)
    return total if total <= DAY and minute < 60 and second <= 60 else None


def _year(number: int) -> int:
    return number if number > 99 else number + (2000 if number < 45 else 1900)


@lru_cache(65536)
def _day(text: str) -> Day | None:
    """A day's kind and numbers: "ymd", "open" if the column must settle their order, or "short" (Jan-98)."""
    if found := re.fullmatch(r"(\d{4})\W*(?:q([1-4])|([1-4])q)|q([1-4])\W*(\d{4}|\d\d)|([1-4])q\W*(\d{4}|\d\d)", text):
        quarter = found[2] or found[3] or found[4] or found[6]
        return "ymd", _year(int(found[1] or found[5] or found[7])), 3 * int(quarter) - 2, 1
    if found := re.fullmatch(r"(\d{4})[- ]?w(\d\d?)", text):
        with suppress(ValueError):
            return "ymd", *date.fromisocalendar(int(found[1]), int(found[2]), 1).timetuple()[:3]
    if found := re.fullmatch(r"(\d{4})m(\d\d?)|(\d{4})(\d\d)(\d\d)", text):
        return "ymd", int(found[1] or found[3]), int(found[2] or found[4]), int(found[5] or 1)
    text = re.sub("[년월일年月日]", " ", _FILLER.sub(" ", text))
    digits, words = re.findall(r"\d+", text), re.findall(r"[^\W\d_]+", text)
    numbers, sizes = list(map(int, digits)), list(map(len, digits))
    if re.search(r"[^\w\s,./'-]", text) or len(words) > 1 or not set(sizes) <= {1, 2, 4}:
        return None
    if words:
        month = _MONTH_OF.get(words[0][:4]) or _MONTH_OF.get(words[0][:3])
        if month and sizes in ([2], [4]):
            return "ymd" if sizes == [4] else "short", _year(numbers[0]), month, 1
        if month and len(sizes) == 2 and sizes != [4, 4]:
            day, year = numbers[::-1] if sizes[0] == 4 else numbers
            return "ymd", _year(year), month, day
    elif len(sizes) == 3 and sizes[1] < 4 and sizes[0] + sizes[2] < 8:
        return "ymd" if sizes[0] == 4 else "open", numbers[0], numbers[1], numbers[2]
    elif len(sizes) == 2 and sizes.count(4) == 1 and not re.fullmatch(r"-?\d+[.,]\d+", text):
        return "ymd", max(numbers), min(numbers), 1
    return None


def _split(text: str) -> tuple[Day, int, int | None] | None:
    """A stamp's day, time of day and offset from UTC. An interval is labelled by its start."""
    if whole := _stamp(text.lower()) if text.isascii() else None:
        return whole
    text = tidy(text)
    for until in _UNTIL.finditer(text):
        start, end = _stamp(text[: until.start()]), text[until.end() :]
        if start and (other := _stamp(end)) and other[0][0] == start[0][0]:
            return start
        if start and " " in until[0] and clock(end) is not None:
            return start
    return _stamp(text)


def _stamp(text: str) -> tuple[Day, int, int | None] | None:
    found = _STAMP.fullmatch(text)
    if not found or (day := _day(found[1])) is None:
        return None
    time = clock(found["clock"]) if found["clock"] else 0
    offset = None
    if found["zone"]:
        digits = re.sub(r"\D", "", found["zone"]).ljust(4, "0")
        offset = (int(digits[:2]) * HOUR + int(digits[2:]) * MINUTE) * (-1 if "-" in found["zone"] else 1)
    return None if time is None else (day, time, offset)


def is_date(text: str) -> bool:
    stamps = _split(text)
    return stamps is not None and any(_ordinal(stamps[0], order) != BAD for order in ("dmy", "mdy", "ymd"))


@lru_cache(65536)
def period(text: str) -> str:
    """The unit of time that a label spans, such as "quarter" for "2024 Q1". Empty if it is no date or year."""
    unit, number = part(text)
    if unit in ("year", "number") and number in YEARS:
        return "year"
    if not is_date(text):
        return ""
    text = tidy(text)
    if letter := re.search(r"(?<![a-z])[qw](?![a-z])", text):
        return _UNIT_OF[letter[0]]
    return "month" if len(re.findall(r"\d+|[a-ln-zà-ÿ][^\W\d]+", text)) == 2 else "day"


def _ordinal(day: Day, order: str) -> int:
    number = dict(zip(order if day[0] == "open" else "ymd", day[1:], strict=True))
    try:
        return date(_year(number["y"]), number["m"], number["d"]).toordinal() - _EPOCH
    except ValueError:
        return BAD


def _regularity(days: np.ndarray) -> float:
    """The share of a regular grid of days or months that these days fill."""
    days = np.unique(days[days != BAD])
    month = months(days * DAY)
    if len(set(days - first_days(month))) == 1 or len(set(days - first_days(month + 1))) == 1:
        days = month
    return 1.0 if len(days) < 2 else len(days) / (np.ptp(days) / np.gcd.reduce(np.diff(days)) + 1)


def _settle_order(days: list[Day], example: str) -> str:
    readings = {order: np.array([_ordinal(day, order) for day in days]) for order in ("dmy", "mdy", "ymd")}
    fewest = min(np.sum(reading == BAD) for reading in readings.values())
    fit = {order: _regularity(reading) for order, reading in readings.items() if np.sum(reading == BAD) == fewest}
    if len(fit) > 1 and max(fit.get("dmy", 0), fit.get("mdy", 0)) >= 0.6:
        fit.pop("ymd", None)  # a two-digit year rarely comes first
    best, *others = sorted(fit, key=lambda order: -fit[order])
    rivals = [o for o in others if fit[o] > fit[best] / 1.5 and not np.array_equal(readings[o], readings[best])]
    if rivals and not fewest:
        raise FarcastError(
            f"Dates such as {example!r} can be read day first or month first, and the column does not settle it. "
            f"Give --date-order {best} or --date-order {rivals[0]}."
        )
    return best


def parse_iso(column: pa.ChunkedArray | pa.Array) -> Stamps | None:
    """The fast path, for a column that is all plain ISO."""
    with suppress(pa.ArrowInvalid):
        column[:1].cast(pa.timestamp("us"))
        if not column.null_count:
            return Stamps(column.cast(pa.timestamp("us")).cast(pa.int64()).to_numpy())
    return None


def parse(texts: list[str], order: str | None) -> tuple[Stamps, str | None]:
    """Distinct texts as times (BAD where a text is none), and the date order if one was needed."""
    stamps = [_split(text) for text in texts]
    good = [stamp for stamp in stamps if stamp]
    days = list(dict.fromkeys(stamp[0] for stamp in good))
    if open_days := [day for day in days if day[0] == "open"]:
        example = next(text for text, stamp in zip(texts, stamps, strict=True) if stamp and stamp[0] == open_days[0])
        order = order or _settle_order(days, example)
    short = np.array([day[1:3] for day in days if day[0] == "short"]).reshape(-1, 2)
    if len(short) > 12 and np.mean(np.diff(short[:, 0]) != 0) > 0.8 > np.mean(np.diff(short[:, 1]) != 0) > 0:
        raise FarcastError(f"Dates such as {texts[0]!r} seem to have no year. Save the file with full dates.")
    number = {day: _ordinal(day, order or "ymd") for day in days}
    local = np.array([number[p[0]] * DAY + p[1] if p and number[p[0]] != BAD else BAD for p in stamps], np.int64)
    zoned = [stamp[2] is not None for stamp in good]
    # In 00:00-01:00, what looks like an offset is an interval's end if it always lies equally far from the start.
    lengths = {(-(offset or 0) - time) % DAY for _, time, offset in good if offset is not None}
    if not any(zoned) or (len(lengths) == 1 and len({time for _, time, _ in good}) > 1):
        return Stamps(local), order
    if not all(zoned):
        bare = next(text for text, stamp in zip(texts, stamps, strict=True) if stamp and stamp[2] is None)
        raise FarcastError(f"Some times have a time zone and some, such as {bare!r}, have none. Give all or none one.")
    offsets = np.array([stamp[2] if stamp and time != BAD else 0 for stamp, time in zip(stamps, local, strict=True)])
    utc = local - offsets
    minutes = int(offsets[utc.argmax()]) // MINUTE
    zone = f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}" if minutes else "UTC"
    return Stamps(local, utc, zone), order


def compact_dates(numbers: np.ndarray) -> list[str] | None:
    """Whole numbers such as 20240105 or 202401 as ISO text, if every one of them is such a date."""
    distinct = pd.unique(numbers)
    if distinct.min() >= 1800_01_01 and distinct.max() <= 2200_12_31 and len(distinct) < 150_000:
        texts = [f"{n // 10000}-{n // 100 % 100:02}-{n % 100:02}" for n in distinct.tolist()]
    elif distinct.min() >= 1800_01 and distinct.max() <= 2200_12:
        texts = [f"{n // 100}-{n % 100:02}-01" for n in distinct.tolist()]
    else:
        return None
    return texts if all(map(is_date, texts)) else None
