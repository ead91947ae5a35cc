"""The effects of named days, such as "the 25th" or "Christmas Day", for data that is daily or finer.

The series' mean is treated as one more series. Each series takes as much of that pooled effect as its own days show,
and then finds its own names. Those multiply it or add to it, whichever fits its days better.
"""

from dataclasses import dataclass

import numpy as np

from farcast.data.panel import Panel, ragged
from farcast.data.series_table import Columns
from farcast.data.time.axis import DAY
from farcast.effects.daily import Departures, baseline, daily_means, days_of
from farcast.effects.day_search import CLOSED, as_effect, find_sizes, on_days
from farcast.effects.effect import Effect
from farcast.effects.named_days import NamedDays, named_days
from farcast.evaluation.metrics import mean, ratio
from farcast.persistence.components import saved_as
from farcast.runtime import batches, thread_map

LEAST_DAYS = 56
OWN_NAMES = 48  # the most that one series keeps
SHARE_SPREAD = 0.5  # of how much of the pooled effect a series has, around 1
ADDITIVE_MARGIN = 0.9  # an additive effect must leave under this share of a multiplicative one's error
LEAST_DOUBT = 0.1  # the standard deviation of a day's effect, as a share of it
BATCH_CELLS = 250_000


@saved_as("effects.calendar", "names pooled")
@dataclass(frozen=True, eq=False)
class CalendarEffects:
    """The series table holds each one's `pooled_share`, and its `day_places` among the names, with their `day_sizes`.
    Sizes are logs of factors, or amounts if the series has `day_additive`."""

    names: tuple[str, ...]
    pooled: np.ndarray  # by name: the log of a factor

    @staticmethod
    def fit(panel: Panel) -> "CalendarEffects | None":
        """None if the data has no days, or too few."""
        if not panel.axis.dated or panel.axis.duration > DAY:
            return None
        first, values = daily_means(panel)
        if values.shape[1] < LEAST_DAYS:
            return None
        days = named_days(first, values.shape[1], panel.spec.holidays)
        values = values[_never_negative(values)]
        pooled = np.zeros(len(days.names))
        if len(values) > 1:
            usual = baseline(values)
            levels = mean(values, axis=1)[:, None]
            total = (np.nansum(ratio(part + 0 * (values + usual), levels), axis=0) for part in (values, usual))
            pooled = find_sizes(ratio(*total)[None], days, relative=True)[0][0]
        return CalendarEffects(days.names, pooled.astype(np.float32))

    def measure(self, panel: Panel) -> Columns:
        """Each series' own effects, from its own days."""
        first, values = daily_means(panel)
        days = named_days(first, values.shape[1], panel.spec.holidays).only(self.names)
        runs = batches(len(values), BATCH_CELLS // values.shape[1])
        parts = thread_map(lambda run: self._measured(values[run], days), runs)
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def _measured(self, values: np.ndarray, days: NamedDays) -> Columns:
        positive, pooled = _never_negative(values), self.pooled @ days.falls_on
        share = _pooled_share(values, pooled) * positive
        multiplied, own = np.exp(share[:, None] * pooled), values
        if pooled.any():
            own = Effect(multiplied, 0 * multiplied).taken_from(values)
        sizes, is_certain = np.zeros((len(values), len(self.names))), np.zeros(len(values), bool)
        sizes[positive], is_certain[positive] = find_sizes(own[positive], days, relative=True)
        sizes[shut := _always_shut(values, days, share[:, None] * self.pooled + sizes)] += np.log(CLOSED**2)
        multiplied *= np.exp(on_days(sizes, days))

        mostly_zero = np.sum(values == 0, axis=1) > 0.5 * np.sum(~np.isnan(values), axis=1)
        tried = np.flatnonzero(~positive | mostly_zero | is_certain | shut.any(axis=1))
        amounts = find_sizes(values[tried], days, relative=False)[0]
        wins = ~positive[tried] | _adds_better(values[tried], multiplied[tried], on_days(amounts, days))
        additive = np.isin(np.arange(len(values)), tried[wins])
        sizes[additive], share[additive] = amounts[wins], 0
        chosen = Effect(multiplied, np.zeros(values.shape))
        chosen.factor[additive], chosen.offset[additive] = 1, on_days(amounts[wins], days)
        places = np.argsort(-np.abs(sizes), axis=1, kind="stable")[:, :OWN_NAMES]
        return {
            "pooled_share": share.astype(np.float32),
            "day_places": places.astype(np.int16),
            "day_sizes": np.take_along_axis(sizes, places, axis=1).astype(np.float32),
            "day_additive": additive,
            "day_doubt": _doubt(values, chosen).astype(np.float32),
        }

    def sizes(self, series: Columns, rows: np.ndarray) -> np.ndarray:
        """Those series x names."""
        sizes = series["pooled_share"][rows, None] * self.pooled
        sizes[np.arange(len(rows))[:, None], series["day_places"][rows]] += series["day_sizes"][rows]
        return sizes

    def on_rows(self, panel: Panel, series: Columns) -> Effect:
        effect = Effect.none(len(panel.values))
        touched = series["day_sizes"].any(axis=1) | ((series["pooled_share"] != 0) & self.pooled.any())
        if not touched.any():
            return effect
        day = days_of(panel, panel.row_ticks)
        first, width = int(day.min()), int(np.ptp(day)) + 1
        days = named_days(first, width, panel.spec.holidays).only(self.names)
        for run in batches(int(touched.sum()), 16 * BATCH_CELLS // (width + len(self.names))):
            some = np.flatnonzero(touched)[run]
            which, place = ragged(panel.lengths[some])
            rows, by_day = panel.offsets[some][which] + place, on_days(self.sizes(series, some), days)
            on = np.flatnonzero(sizes := by_day[which, day[rows] - first])
            found = as_effect(sizes[on], series["day_additive"][some][which[on]])
            effect.factor[rows[on]], effect.offset[rows[on]] = found.factor, found.offset
        return effect


def _doubt(values: np.ndarray, effect: Effect) -> np.ndarray:
    """For each series: how much its named days vary beyond its noise, as a share of their effect."""
    found = np.full(len(values), LEAST_DOUBT)
    rows = np.flatnonzero(((effect.factor != 1) | (effect.offset != 0)).any(axis=1))
    effect, values = effect.map(lambda part: part[rows]), values[rows]
    usual = baseline(effect.taken_from(values))
    errors, stake = np.abs(values - effect.put_on(usual)), effect.at_stake(usual)
    beyond = errors - effect.factor * mean(np.where(stake == 0, errors, np.nan), axis=1)[:, None]
    share = 1.5 * ratio(np.nansum(beyond * stake, axis=1), np.nansum(stake**2 + 0 * beyond, axis=1))
    found[rows] = np.clip(np.nan_to_num(share), LEAST_DOUBT, 1)
    return found


def _never_negative(values: np.ndarray) -> np.ndarray:
    """But for a few returns."""
    return np.asarray(np.sum(values < 0, axis=1) <= 0.02 * np.sum(~np.isnan(values), axis=1))


def _pooled_share(values: np.ndarray, pooled: np.ndarray) -> np.ndarray:
    """How much of the pooled effect each series has. With no sighting, it is all of it."""
    share = np.ones(len(values))
    if not pooled.any():
        return share
    on = np.flatnonzero(pooled)
    found = Departures.of(values, baseline(np.where(np.abs(pooled) > 0.1, np.nan, values)), relative=True)
    logs = np.log(np.maximum(1 + found.values[:, on], np.exp(np.minimum(pooled[on], 0) - 1)))
    # On a log scale a closure would outweigh every other day.
    weight = found.weight[:, on] / found.variance * np.minimum(1, 1 / np.abs(pooled[on])) ** 2
    few = found.variance > 0.25  # with noise like this, logs are biased, and the plain departures are not
    change, expected = np.where(few, found.values[:, on], logs), np.where(few, np.expm1(pooled[on]), pooled[on])
    prior = SHARE_SPREAD**-2
    share = (np.sum(weight * expected * change, axis=1) + prior) / (np.sum(weight * expected**2, axis=1) + prior)
    return np.clip(share, 0, 2)


def _always_shut(values: np.ndarray, days: NamedDays, sizes: np.ndarray) -> np.ndarray:
    """Series x names: those that lower a series, and on which it has always been 0 though it seldom is. The pooled
    effect falls short of that if some series stay open."""
    lowering = (sizes < -0.3) & (sizes > np.log(CLOSED))
    if not lowering.any():
        return lowering
    usually_open = baseline(np.where(np.isnan(values), np.nan, values != 0)) > 0.9
    zeros, others = ((usually_open & part).astype(float) @ days.falls_on.T for part in (values == 0, values > 0))
    return np.asarray(lowering & (zeros >= 2) & (others == 0))


def _adds_better(values: np.ndarray, factor: np.ndarray, amount: np.ndarray) -> np.ndarray:
    """For each series: whether the amounts fit the days that either effect touches clearly better than the factors."""
    errors = []
    for effect in (Effect(factor, 0 * factor), Effect(1 + 0 * amount, amount)):
        errors.append(np.abs(values - effect.put_on(baseline(effect.taken_from(values)))))
    both = (errors[0] + errors[1] >= 0) & ((np.abs(factor - 1) > 0.01) | (amount != 0))
    multiplied, added = (np.sum(error, axis=1, where=both) for error in errors)
    return np.asarray(added < ADDITIVE_MARGIN * multiplied)
