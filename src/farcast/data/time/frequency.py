"""Find the grid behind a column of times, or build the one that `freq` names."""

import re
from dataclasses import dataclass, replace

import numpy as np

from farcast.data.time.axis import (
    DAY,
    HOUR,
    MINUTE,
    MONTH,
    SECOND,
    WEEK,
    WEEKDAYS,
    Stamps,
    TimeAxis,
    first_days,
    months,
    spell,
    weekday,
)
from farcast.errors import FarcastError

_SPANS = {
    SECOND // 1000: "ms l millisecond",
    SECOND: "s sec second",
    MINUTE: "t min minute",
    HOUR: "h hr hour hourly",
    DAY: "d b day daily",
    WEEK: "w week weekly",
    MONTH: "m me MS bm bme bms mo month monthly",
    3 * MONTH: "q qe qs quarter quarterly",
    12 * MONTH: "y ye ys a as yr year yearly annual",
}
_WORDS = {word: size for size, words in _SPANS.items() for word in words.split()}
_MONTH_NAMES = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONDAY_TO_FRIDAY = (0, 1, 4, 5, 6)  # as days since 1970 began, on a Thursday, modulo 7
_ROUND_STEPS = np.array([1, 2, 5, 10, 15, 20, 30, 60, 120, 300, 600, 900, 1200, 1800, 3600, 7200, 86400]) * SECOND


@dataclass(frozen=True)
class Span:
    """A length of time as users write it: "4 weeks", "15min", or a pandas alias of any version."""

    duration: int
    word: str
    anchor: str

    @staticmethod
    def parse(text: str) -> "Span":
        found = re.fullmatch(r"(\d+)?\s*([A-Za-z]+)(?:-([A-Za-z]{3}))?", text.strip())
        if found and int(found[1] or 1) > 0:
            for word in (found[2], found[2].lower(), found[2].lower().removesuffix("s")):
                if word in _WORDS:
                    return Span(int(found[1] or 1) * _WORDS[word], word, (found[3] or "").lower())
        raise FarcastError(f"{text!r} is not a span of time. Write it like 15min, h, D, B, W, M, Q, Y or '4 weeks'.")


def steps_in(span: int | str, axis: TimeAxis, name: str) -> int:
    """A number of steps, given as such or as a span of time that they must cover."""
    if re.fullmatch(r"[+-]?\d+", str(span).strip()):
        return int(span)
    if not isinstance(span, str):
        raise FarcastError(f"{name} is a whole number of steps or a span such as '4 weeks', not {span!r}.")
    duration = Span.parse(span).duration
    if axis.unit == "number":
        raise FarcastError(f"Time is whole numbers here, so give {name} in steps, not as {span!r}.")
    if axis.slots:
        return int(np.ceil(len(axis.slots) * duration / (WEEK if duration >= WEEK else DAY * len(axis.open_days))))
    steps = duration / axis.duration
    return max(1, round(steps) if axis.duration >= WEEK else int(np.ceil(steps)))


def find_axis(stamps: Stamps, freq: str | None, resample: bool) -> TimeAxis:
    """The grid for these distinct times. With `resample`, `freq` is imposed; otherwise it must agree with them."""
    if not stamps.dated:
        return _whole_numbers(stamps.local, freq, resample)
    if freq is None:
        return _inferred(stamps, open_all_week=resample)
    span = Span.parse(freq)
    if resample:
        return _imposed(stamps, span)
    axis = _on_months(stamps, span.duration // MONTH) if span.duration % MONTH == 0 else _on_step(stamps, span.duration)
    if span.word == "b":
        axis = _trading_days(axis)
    elif axis.step < DAY and axis.unit != "month":
        axis = _with_slots(axis, stamps)
    ticks = np.unique(axis.nearest(stamps))
    if len(ticks) < 0.8 * len(stamps.local):
        raise FarcastError(
            f"The rows are finer than --freq {freq}. Add --aggregate sum, mean, max, min or last to resample."
        )
    ends, starts = span.word in ("me", "qe", "ye"), span.word in ("MS", "qs", "ys")
    wrong_day = axis.unit == "month" and ((ends and axis.day < 31) or (starts and axis.day > 1))
    wrong_day |= span.word == "w" and span.anchor not in ("", WEEKDAYS[weekday(np.array(axis.phase))].lower())
    if wrong_day or (len(ticks) > 5 and np.diff(ticks).min() > 1 and share_on_grid(_inferred(stamps), stamps) == 1):
        raise FarcastError(f"--freq {freq} contradicts the data, which is {_inferred(stamps)}. Leave --freq out.")
    return axis


def share_on_grid(axis: TimeAxis, stamps: Stamps) -> float:
    return float(np.mean(axis.positions(axis.nearest(stamps)) == axis.position(stamps)))


def _mode(values: np.ndarray) -> int:
    distinct, counts = np.unique(values, return_counts=True)
    return int(distinct[counts.argmax()])


def _common_step(positions: np.ndarray) -> int:
    """The largest step on which nearly all of these sorted positions lie."""
    gaps = np.diff(positions)
    if not len(gaps):
        return 1
    usual = _mode(gaps)
    if np.mean(gaps % usual == 0) >= 0.9:
        return usual
    distinct, counts = np.unique(gaps, return_counts=True)
    return int(np.gcd.reduce(distinct[counts >= min(0.02 * len(gaps), counts.max())]))


def _whole_numbers(numbers: np.ndarray, freq: str | None, resample: bool) -> TimeAxis:
    if freq is not None and not (freq.isdigit() and int(freq) > 0):
        raise FarcastError(
            f"Time is whole numbers, so --freq takes a whole step, not {freq!r}. If they are Unix time, add --unix s."
        )
    step = int(freq) if freq else _common_step(np.unique(numbers))
    return TimeAxis("number", step, 0 if resample and freq else _mode(numbers % step))


def _inferred(stamps: Stamps, open_all_week: bool = False) -> TimeAxis:
    local = np.unique(stamps.local)
    gaps = np.diff(local)
    if not len(gaps):
        raise FarcastError("There is only one distinct time, so the frequency is unknown. Give it with --freq.")
    typical = float(np.quantile(gaps, 0.25, method="lower"))
    if typical >= 25 * DAY and (np.any(gaps % WEEK) or _mode(gaps) >= 12 * WEEK or np.mean(gaps == 5 * WEEK) > 0.2):
        month = np.unique(months(local))
        monthly = _on_months(stamps, _common_step(month))
        if len(month) >= 0.9 * len(local) and (len(set(gaps)) > 1 or share_on_grid(monthly, stamps) == 1):
            return monthly
    step = _common_step(local)
    if np.mean(gaps == step) < 0.2:
        # A logger that runs a little early or late, or a weekly report that a holiday moved.
        for guess in (WEEK, int(_ROUND_STEPS[np.abs(np.log(_ROUND_STEPS / np.median(gaps))).argmin()])):
            if np.mean(np.abs(gaps / guess - 1) < 0.2) >= 0.7:
                step = guess
    axis = _on_step(stamps, step)
    return axis if open_all_week else _with_slots(axis, stamps)


def _on_step(stamps: Stamps, step: int) -> TimeAxis:
    """The grid of this step that fits the most times, on the local clock or in elapsed time."""

    def running_on(unit: str, positions: np.ndarray) -> TimeAxis:
        phase = _mode(positions % step)
        if np.mean(positions % step == phase) < 0.3 and step <= DAY:
            angle = np.angle(np.exp(2j * np.pi * (positions % step) / step).mean())
            grain = max(1, step // 4 if step < DAY else HOUR)
            phase = round(angle / (2 * np.pi) * step / grain) * grain % step
        return TimeAxis(unit, step, phase, stamps.zone)

    options = [running_on("clock", stamps.local)]
    if stamps.utc is not None:
        options.insert(int(step >= DAY), running_on("elapsed", stamps.utc))
    return max(options, key=lambda axis: share_on_grid(axis, stamps))


def _on_months(stamps: Stamps, step: int) -> TimeAxis:
    """The grid of this many months that fits the most times: by first, last or usual day, or first or last weekday."""
    month = months(stamps.local)
    usual_day = _mode(stamps.local // DAY - first_days(month) + 1)
    base = TimeAxis("month", step, _mode(month % step), stamps.zone, time_of_day=_mode(stamps.local % DAY))
    anchors = [(1, False), (31, False), (usual_day, False), (1, True), (31, True)]
    options = [replace(base, day=day, weekdays_only=rolls, closing=day == 31) for day, rolls in anchors]
    return max(options, key=lambda axis: share_on_grid(axis, stamps))


def _trading_days(axis: TimeAxis) -> TimeAxis:
    return replace(axis, slots=_MONDAY_TO_FRIDAY)


def _with_slots(axis: TimeAxis, stamps: Stamps) -> TimeAxis:
    """Leave out the days or hours of the week that never occur, where chance cannot explain their absence."""
    if axis.step > DAY or DAY % axis.step or axis.step < MINUTE:
        return axis
    local = replace(axis, unit="clock", phase=_mode(stamps.local % axis.step))
    steps = np.unique(local.nearest(stamps))
    cycle = WEEK // axis.step
    slots = np.unique(steps % cycle)
    if len(slots) == cycle:
        return axis
    # Opening hours are the same on every open day, so a slot that happens to be missing does not close it.
    days, hours = (np.unique(part) for part in np.divmod(slots, cycle // 7))
    reduced = replace(local, slots=tuple((days[:, None] * (cycle // 7) + hours).ravel().tolist()))
    ticks = np.unique(reduced.nearest(stamps))
    expected, span = ticks[-1] - ticks[0] + 1, steps[-1] - steps[0] + 1
    ordinary_week = tuple(days.tolist()) == _MONDAY_TO_FRIDAY
    evidence = span >= 3 * cycle or (span > expected and (ordinary_week or len(days) == 7))
    return reduced if evidence and len(reduced.slots) < cycle and len(ticks) >= 0.6 * expected else axis


def _imposed(stamps: Stamps, span: Span) -> TimeAxis:
    """Periods are labelled as pandas does for its aliases (W and M by their end), and by their start for words."""
    if span.duration % MONTH == 0:
        step = span.duration // MONTH
        closing = span.word in ("m", "me", "bm", "bme", "q", "qe", "y", "ye", "a")
        phase = _MONTH_NAMES.index(span.anchor) if span.anchor in _MONTH_NAMES else -closing
        return TimeAxis("month", step, phase % step, stamps.zone, day=31 if closing else 1, closing=closing)
    if span.duration % WEEK == 0:
        names = [name.lower() for name in WEEKDAYS]
        day = names.index(span.anchor) if span.anchor in names else 6 if span.word == "w" else 0
        return TimeAxis("clock", span.duration, (day - 3) % 7 * DAY, stamps.zone, closing=span.word == "w")
    if span.duration <= HOUR and stamps.utc is not None:
        return TimeAxis("elapsed", span.duration, int(stamps.utc[0] - stamps.local[0]) % span.duration, stamps.zone)
    if span.word == "b" and span.duration != DAY:
        raise FarcastError(f"--freq B takes no multiple. For {spell(span.duration)}, use D.")
    axis = TimeAxis("clock", span.duration, 0, stamps.zone)
    return _trading_days(axis) if span.word == "b" else axis
