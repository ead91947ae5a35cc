"""A panel as a table of series x days, and how far each day departs from the same weekday in the weeks around it."""

from dataclasses import dataclass

import numpy as np

from farcast.data.panel import Panel
from farcast.data.time.axis import DAY
from farcast.evaluation.metrics import ratio

YEARS = 10  # of each series that are read
WEEKS_AROUND = 3  # on each side of a day: their values give its baseline
WHOLE_DAY = 0.8  # of a series' most steps in a day
LEAST_DAYS = 30  # with a baseline, to tell the size of the noise from
WILDEST = 0.004  # the share of the departures that may not set the size of the noise


def days_of(panel: Panel, ticks: np.ndarray) -> np.ndarray:
    """Each tick's local day, counted from 1970."""
    first = ticks.min()
    return np.asarray((panel.axis.local(np.arange(first, ticks.max() + 1)) // DAY).take(ticks - first))


def last_day(panel: Panel) -> int:
    """That of the latest value."""
    return int(days_of(panel, np.array([panel.last]))[0])


def daily_means(panel: Panel) -> tuple[int, np.ndarray]:
    """The first day, and series x days of mean values up to the last. NaN for a day that is not whole."""
    days, last = days_of(panel, panel.row_ticks), last_day(panel)
    first = max(int(days.min()), last - 365 * YEARS)
    used, width = panel.observed & (days >= first) & (days <= last), max(last + 1 - first, 1)
    cell = (days + np.repeat(np.arange(len(panel)) * width - first, panel.lengths))[used]
    sums, counts = (
        np.bincount(cell, part, len(panel) * width).reshape(-1, width) for part in (panel.values[used], None)
    )
    if panel.axis.duration < DAY:  # opening hours may differ by weekday
        for weekday in range(min(7, width)):
            same = counts[:, weekday::7]
            same *= same >= WHOLE_DAY * same.max(axis=1, keepdims=True)
    return first, ratio(sums, counts)


def baseline(values: np.ndarray) -> np.ndarray:
    """For each day, the mean of the same weekday in the weeks around it, less the highest and the lowest of them."""
    reach, width = 7 * WEEKS_AROUND, values.shape[1]
    padded = np.pad(values, ((0, 0), (reach, reach)), constant_values=np.nan)
    seen, filled = (~np.isnan(padded)).astype(np.int8), np.where(np.isnan(padded), 0, padded)
    around = [np.s_[:, at : at + width] for at in range(0, 2 * reach + 1, 7) if at != reach]
    total, count, high, low = (part[around[0]].copy() for part in (filled, seen, padded, padded))
    for at in around[1:]:
        total += filled[at]
        count += seen[at]
        np.fmax(high, padded[at], out=high)
        np.fmin(low, padded[at], out=low)
    return ratio(total - high - low, count - 2)


@dataclass(frozen=True, eq=False)
class Departures:
    """Series x days: values less their baseline, or for a `relative` effect, over it less 1."""

    values: np.ndarray
    weight: np.ndarray  # 1 for a usual day. A share of a small baseline counts for less.
    variance: np.ndarray  # series x 1: the noise of a usual day

    def beside(self, series: np.ndarray, day: np.ndarray) -> np.ndarray:
        """For some days of some series, the median departure of the week around."""
        week = series[:, None], np.clip(day[:, None] + np.arange(-3, 4), 0, self.values.shape[1] - 1)
        return np.asarray(np.median(self.values[week] * (self.weight[week] > 0), axis=1))

    @staticmethod
    def of(values: np.ndarray, usual: np.ndarray, relative: bool) -> "Departures":
        seen = ~np.isnan(values + usual)
        days = np.maximum(seen.sum(axis=1, keepdims=True), 1)
        change, usual, weight = np.where(seen, values - usual, 0), np.where(seen, usual, 0), seen.astype(float)
        if relative:
            typical = usual.sum(axis=1, keepdims=True) / days
            weight = np.clip(usual / np.where(typical > 0, typical, np.inf), 0, 1)
            change = change / np.where(weight > 1e-9, usual, np.inf)
        size, days = np.abs(change) * np.sqrt(weight), np.maximum(np.count_nonzero(weight, axis=1, keepdims=True), 1)
        wild = (WILDEST * days).astype(int)
        top = np.sort(np.partition(size, -1 - wild.max(), axis=1)[:, -1 - wild.max() :], axis=1)
        largest = np.take_along_axis(top, wild.max() - wild, axis=1)
        tamed = change * np.minimum(1, (largest + 1e-300) / (size + 1e-300))
        # A baseline without its highest value is too low for skewed data, such as counts.
        bias = np.sum(tamed * weight, axis=1, keepdims=True) / np.maximum(weight.sum(axis=1, keepdims=True), 1e-9)
        variance = np.sum((tamed - bias) ** 2 * weight, axis=1, keepdims=True) / days
        rounding = 1e-9 * (1 if relative else np.abs(usual).max(axis=1, keepdims=True))
        change = (change - bias) / (np.maximum(1 + bias, 0.1) if relative else 1)
        return Departures(change, weight * (days >= LEAST_DAYS), variance + rounding**2 + 1e-100)
