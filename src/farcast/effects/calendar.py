"""The effects of named days, such as "the 25th" or "Christmas Day", for data that is daily or finer.

Each name's effect is the mean departure of its days from their baseline. It counts as far as it stands out from the
noise and from the spread of its own sightings, so three like days are enough, and one wild day is not. Of names that
fall on the same days, the one that explains most goes first, and the rest are judged again on what it leaves.

The series' mean is treated as one more series. Each series takes as much of that pooled effect as its own days show,
and then finds its own names. Those multiply it or add to it, whichever fits its days better.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import bdtrc, ndtri

from farcast.data.panel import Panel
from farcast.data.series_table import Columns
from farcast.data.time.axis import DAY
from farcast.effects.daily import Departures, baseline, daily_means, days_of
from farcast.effects.effect import Effect
from farcast.effects.named_days import NamedDays, named_days
from farcast.evaluation.metrics import mean, ratio
from farcast.persistence.components import saved_as
from farcast.runtime import batches

LEAST_DAYS = 56
ROUNDS = 8
SETTLED = 0.05  # the change in every size under which a series needs no further round
OWN_NAMES = 48  # the most that one series keeps
RIVALS = 0.2  # names compete if they share more than this of the rarer one's days
NOISE_SIGHTINGS = 3  # what the series' noise counts for, beside a name's own sightings, in the spread of that name
NOISY = 0.09  # a relative variance above which noise is skewed and bursty, as that of sparse demand is
RANK_MARGIN = 0.5
SHARE_SPREAD = 0.5  # of how much of the pooled effect a series has, around 1
ADDITIVE_MARGIN = 0.9  # an additive effect must leave under this share of a multiplicative one's error
LEAST_DOUBT = 0.1
CLOSED = 0.01  # a smaller factor is 0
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
        first, values = _table(panel)
        if values.shape[1] < LEAST_DAYS:
            return None
        days = named_days(first, values.shape[1], panel.spec.holidays)
        values = values[_never_negative(values)]
        pooled = np.zeros(len(days.names))
        if len(values) > 1:
            usual = baseline(values)
            levels = mean(values, axis=1)[:, None]
            total = (np.nansum(ratio(part + 0 * (values + usual), levels), axis=0) for part in (values, usual))
            pooled = _find(ratio(*total)[None], days, relative=True)[0]
        return CalendarEffects(days.names, pooled.astype(np.float32))

    def measure(self, panel: Panel) -> Columns:
        """Each series' own effects, from its own days."""
        runs = batches(len(panel), BATCH_CELLS // max(int(panel.ends.max() * panel.axis.duration / DAY), 1))
        parts = [self._measured(panel if len(runs) == 1 else panel.select(np.arange(len(panel))[run])) for run in runs]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def _measured(self, panel: Panel) -> Columns:
        first, values = _table(panel)
        days = named_days(first, values.shape[1], panel.spec.holidays).only(self.names)
        positive, pooled = _never_negative(values), self.pooled @ days.falls_on
        share = _pooled_share(values, pooled) * positive
        multiplied, sizes = np.exp(share[:, None] * pooled), np.zeros((len(values), len(self.names)))
        sizes[positive] = _find(Effect(multiplied, 0 * multiplied).taken_from(values)[positive], days, relative=True)
        sizes += np.log(CLOSED**2) * _always_shut(values, days, share[:, None] * self.pooled + sizes)
        multiplied *= np.exp(sizes @ days.falls_on)

        mostly_zero = mean(np.where(np.isnan(values), np.nan, values == 0), axis=1) > 0.5
        tried = np.flatnonzero(~positive | mostly_zero | sizes.any(axis=1))
        amounts = _find(values[tried], days, relative=False)
        wins = ~positive[tried] | _adds_better(values[tried], multiplied[tried], amounts @ days.falls_on)
        additive = np.isin(np.arange(len(values)), tried[wins])
        sizes[additive], share[additive] = amounts[wins], 0
        chosen = Effect(np.where(additive[:, None], 1, multiplied), additive[:, None] * (sizes @ days.falls_on))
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

    def at(self, panel: Panel, series: Columns, rows: np.ndarray, ticks: np.ndarray) -> Effect:
        """At some ticks, each of the series in that row of `series`."""
        effect = Effect.none(ticks.shape)
        has_any = series["day_sizes"].any(axis=1) | ((series["pooled_share"] != 0) & self.pooled.any())
        rows = np.broadcast_to(rows, ticks.shape)
        if not (active := has_any[rows]).any():
            return effect
        day, rows = days_of(panel, ticks[active]), rows[active]
        first, width = int(day.min()), int(np.ptp(day)) + 1
        falls_on = named_days(first, width, panel.spec.holidays).only(self.names).falls_on
        distinct, place = np.unique(rows, return_inverse=True)
        size = np.empty(len(day))
        for run in batches(len(distinct), 16 * BATCH_CELLS // (width + len(self.names))):
            inside = (place >= run.start) & (place < run.stop)
            size[inside] = (self.sizes(series, distinct[run]) @ falls_on)[
                place[inside] - run.start, day[inside] - first
            ]
        found = as_effect(size, series["day_additive"][rows])
        effect.factor[active], effect.offset[active] = found.factor, found.offset
        return effect


def as_effect(sizes: np.ndarray, additive: np.ndarray) -> Effect:
    factor = np.exp(np.where(additive, 0, sizes))
    return Effect(np.where(factor < CLOSED, 0, factor), sizes * additive)


def _doubt(values: np.ndarray, effect: Effect) -> np.ndarray:
    """For each series: how much its named days vary beyond its noise, as a share of their effect."""
    found, rows = (
        np.full(len(values), LEAST_DOUBT),
        np.flatnonzero(((effect.factor != 1) | (effect.offset != 0)).any(axis=1)),
    )
    effect, values = effect.map(lambda part: part[rows]), values[rows]
    usual = baseline(effect.taken_from(values))
    errors, stake = np.abs(values - effect.put_on(usual)), effect.at_stake(usual)
    beyond = errors - effect.factor * mean(np.where(stake == 0, errors, np.nan), axis=1)[:, None]
    share = 1.5 * ratio(np.nansum(beyond * stake, axis=1), np.nansum(stake**2 + 0 * beyond, axis=1))
    found[rows] = np.clip(np.nan_to_num(share), LEAST_DOUBT, 1)
    return found


def _table(panel: Panel) -> tuple[int, np.ndarray]:
    return daily_means(panel, int(days_of(panel, np.array([panel.last]))[0]))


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


def _find(values: np.ndarray, days: NamedDays, relative: bool) -> np.ndarray:
    """Series x names: the logs of factors, or amounts."""
    sizes, active = np.zeros((len(values), len(days.names))), np.arange(len(values))
    for _ in range(ROUNDS):
        if not len(active):
            break
        old = sizes[active]
        adjusted = as_effect(old @ days.falls_on, np.array(not relative)).taken_from(values[active])
        new, gain = _judged(Departures.of(adjusted, baseline(adjusted), relative), days, old, relative)
        sizes[active] = np.where(_ahead_of_rivals(gain, days), new, old)
        active = active[np.any(np.abs(sizes[active] - old) > SETTLED * np.abs(old), axis=1)]
    return sizes


def _judged(found: Departures, days: NamedDays, old: np.ndarray, relative: bool) -> tuple[np.ndarray, np.ndarray]:
    """Series x names: each one's shrunk size, and how much changing to it explains. `found` is without the `old` sizes."""

    def by_name(values: np.ndarray) -> np.ndarray:
        return np.asarray(values @ days.falls_on.T)

    weight, sightings = by_name(found.weight) + 1e-12, by_name((found.weight > 0).astype(float))
    left = by_name(found.weight * found.values) / weight
    squares = np.maximum(by_name(found.weight * found.values**2) - weight * left**2, 0)
    spread = (squares + NOISE_SIGHTINGS * found.variance) / (np.maximum(sightings, 1) - 1 + NOISE_SIGHTINGS)
    factor = np.exp(old) if relative else 1
    size = factor * (1 + left) - 1 if relative else old + left
    # Noise grows with a factor over 1, but is not trusted to shrink with one under 1.
    t = np.abs(size) / np.maximum(factor, 1) ** 0.5 * np.sqrt(weight / np.maximum(spread, found.variance))
    t *= sightings >= days.least_sightings
    if len(rows := np.flatnonzero(np.any((t > days.doubtful) & (days.lone > 0) & (old == 0), axis=1))):
        some = Departures(found.values[rows], found.weight[rows], found.variance[rows])
        shared = by_name(some.weight * some.beside()) / weight[rows] / np.where(left[rows] != 0, left[rows], 1)
        t[rows] *= (days.lone == 0) | (old[rows] != 0) | (shared < 0.5)
    series, name = np.nonzero((t > days.doubtful) & (old == 0) & ((found.variance > NOISY) | (not relative)))
    t[series, name] = np.minimum(t[series, name], _by_rank(found, days, series, name, size[series, name]))
    size *= np.clip((t - days.doubtful) / (days.certain - days.doubtful), 0, 1)
    new = np.log(np.maximum(1 + size, CLOSED**2)) if relative else size
    gain = np.sqrt(weight / found.variance) * np.abs(left) - days.doubtful * (old == 0)
    # A closed day is hidden, so its name has no sightings left to be judged on.
    return new, np.where((new != old) & (sightings >= days.least_sightings), np.maximum(gain, 1e-3), 0)


def _by_rank(found: Departures, days: NamedDays, series: np.ndarray, name: np.ndarray, size: np.ndarray) -> np.ndarray:
    """For noise that is far from normal: the normal score of how many of a name's days go half as far as its effect,
    given how many of all days do."""
    scores = np.zeros(len(series))
    for run in batches(len(series), 4 * BATCH_CELLS // found.values.shape[1]):
        seen, on = found.weight[series[run]] > 0, days.falls_on[name[run]].toarray() > 0
        far = seen & (found.values[series[run]] / size[run, None] > 0.5)
        chance = bdtrc(np.sum(far & on, axis=1) - 1, np.sum(seen & on, axis=1), far.sum(axis=1) / seen.sum(axis=1))
        scores[run] = -ndtri(chance) - RANK_MARGIN
    return scores


def _ahead_of_rivals(gain: np.ndarray, days: NamedDays) -> np.ndarray:
    """Series x names. Of equals, the first wins."""
    gain = np.round(np.log1p(gain), 5) * (1 - 1e-9 * np.arange(gain.shape[1]))
    series, name = np.nonzero(gain)
    used, place = np.unique(name, return_inverse=True)
    rivals, ahead = days.overlap(used) > RIVALS, np.zeros(gain.shape, bool)
    for run in batches(len(name), 4_000_000 // max(len(used), 1)):
        better = gain[:, used][series[run]] > gain[series[run], name[run], None]
        ahead[series[run], name[run]] = ~(better & rivals[place[run]]).any(axis=1)
    return ahead


def _adds_better(values: np.ndarray, factor: np.ndarray, amount: np.ndarray) -> np.ndarray:
    """For each series: whether the amounts fit the days that either effect touches clearly better than the factors."""
    errors = []
    for effect in (Effect(factor, 0 * factor), Effect(1 + 0 * amount, amount)):
        errors.append(np.abs(values - effect.put_on(baseline(effect.taken_from(values)))))
    both = (errors[0] + errors[1] >= 0) & ((np.abs(factor - 1) > 0.01) | (amount != 0))
    multiplied, added = (np.sum(error, axis=1, where=both) for error in errors)
    return np.asarray(added < ADDITIVE_MARGIN * multiplied)
