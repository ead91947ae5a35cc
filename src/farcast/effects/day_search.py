"""Which named days have an effect on a series, and how large.

A name's effect is the mean departure of its days from their baseline. It counts as far as it stands out from the noise
and from the spread of its own sightings, so three like days are enough, and one wild day is not. Of names that fall on
the same days, the one that explains most goes first, and all are judged again on what it leaves.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import bdtrc, ndtri

from farcast.data.panel import ragged
from farcast.effects.daily import Departures, baseline
from farcast.effects.effect import Effect
from farcast.effects.named_days import NamedDays
from farcast.runtime import batches

ROUNDS = 8
SETTLED = 0.05  # the change in every size under which a series needs no further round
RIVALS = 0.2  # names compete if they share more than this of the rarer one's days
NOISE_SIGHTINGS = 3  # what the series' noise counts for, beside a name's own sightings, in the spread of that name
NOISY = 0.09  # a relative variance above which noise is skewed and bursty, as that of sparse demand is
RANK_MARGIN = 0.5  # taken off a score by rank, since bursts last several days
CLOSED = 0.01  # a smaller factor is 0


def as_effect(sizes: np.ndarray, additive: np.ndarray) -> Effect:
    factor = np.exp(np.where(additive, 0, sizes))
    return Effect(np.where(factor < CLOSED, 0, factor), sizes * additive)


def on_days(sizes: np.ndarray, days: NamedDays) -> np.ndarray:
    """From series x names to series x days. Few names have a size."""
    used = np.flatnonzero(sizes != 0)
    sparse = csr_array((sizes.ravel()[used], np.divmod(used, sizes.shape[1])), sizes.shape)
    return np.asarray((sparse @ days.falls_on).toarray())


def find_sizes(values: np.ndarray, days: NamedDays, relative: bool) -> tuple[np.ndarray, np.ndarray]:
    """Series x names: the logs of factors, or amounts. Also gives the series that have an effect beyond doubt."""
    sizes, active = np.zeros((len(values), len(days.names))), np.arange(len(values))
    is_certain, adjusted = np.zeros(len(values), bool), values
    for _ in range(ROUNDS):
        if not len(active):
            break
        found = _judged(Departures.of(adjusted, baseline(adjusted), relative), days, sizes[active], relative)
        ahead = _ahead_of_rivals(found, days)
        row, name, new = found.series[ahead], found.name[ahead], found.size[ahead]
        series, old = active[row], sizes[active[row], name]
        sizes[series, name] = new
        # One or two doubtful effects are most likely chance, and too small to have hidden another.
        is_certain[active[found.series[found.certain]]] = True
        is_certain[active] |= np.bincount(row, minlength=len(active)) > 2
        active = np.unique(series[(np.abs(new - old) > SETTLED * np.abs(old)) & is_certain[series]])
        adjusted = as_effect(on_days(sizes[active], days), np.array(not relative)).taken_from(values[active])
    return sizes, is_certain


class Changes(NamedTuple):
    """Pairs of a series and a name whose size would change."""

    series: np.ndarray
    name: np.ndarray
    size: np.ndarray  # the new one, shrunk
    gain: np.ndarray  # how much changing to it explains
    certain: np.ndarray  # whether it counts in full


def _judged(found: Departures, days: NamedDays, sizes: np.ndarray, relative: bool) -> Changes:
    """`found` is without the present `sizes`. Most names are ruled out by the noise alone, and only the rest are judged."""
    weights, totals = (days.falls_on @ part.T for part in (found.weight, found.weight * found.values))
    tried = (totals**2 > (days.doubtful[:, None] ** 2 * found.variance.T) * weights).T | (sizes != 0)
    series, name = np.divmod(np.flatnonzero(tried), tried.shape[1])
    old, variance, doubtful = sizes[series, name], found.variance[series, 0], days.doubtful[name]

    falls_on = days.falls_on[name]
    pair, day = np.repeat(np.arange(len(name)), np.diff(falls_on.indptr)), falls_on.indices
    day_weight, day_value = found.weight[series[pair], day], found.values[series[pair], day]

    def by_pair(values: np.ndarray) -> np.ndarray:
        return np.bincount(pair, values * falls_on.data, len(name))

    weight, sightings = weights[name, series] + 1e-12, by_pair(day_weight > 0)
    left = totals[name, series] / weight
    squares = np.maximum(by_pair(day_weight * day_value**2) - weight * left**2, 0)
    spread = (squares + NOISE_SIGHTINGS * variance) / (np.maximum(sightings, 1) - 1 + NOISE_SIGHTINGS)
    factor = np.exp(old) if relative else 1
    size = factor * (1 + left) - 1 if relative else old + left
    # Noise grows with a factor over 1, but is not trusted to shrink with one under 1.
    t = np.abs(size) / np.maximum(factor, 1) ** 0.5 * np.sqrt(weight / np.maximum(spread, variance))
    t *= sightings >= days.least_sightings[name]
    if (lone := (t > doubtful) & (days.lone[name] > 0) & (old == 0)).any():
        beside, cells = np.zeros(len(pair)), lone[pair]
        beside[cells] = found.beside(series[pair][cells], day[cells])
        t *= ~lone | (by_pair(day_weight * beside) / weight / np.where(left != 0, left, 1) < 0.5)
    ranked = (t > doubtful) & (old == 0) & ((variance > NOISY) | (not relative))
    t[ranked] = np.minimum(t[ranked], _by_rank(found, days, series[ranked], name[ranked], size[ranked]))
    size *= np.clip((t - doubtful) / (days.certain[name] - doubtful), 0, 1)
    new = np.log(np.maximum(1 + size, CLOSED**2)) if relative else size
    gain = np.maximum(np.sqrt(weight / variance) * np.abs(left) - doubtful * (old == 0), 1e-3)
    # A closed day is hidden, so its name has no sightings left to be judged on.
    changed = (new != old) & (sightings >= days.least_sightings[name])
    return Changes(*(part[changed] for part in (series, name, new, gain, t >= days.certain[name])))


def _by_rank(found: Departures, days: NamedDays, series: np.ndarray, name: np.ndarray, size: np.ndarray) -> np.ndarray:
    """For noise that is far from normal: the normal score of how many of a name's days go half as far as its effect,
    given how many of all days do."""
    scores = np.zeros(len(series))
    for run in batches(len(series), 1_000_000 // found.values.shape[1]):
        seen, on = found.weight[series[run]] > 0, days.falls_on[name[run]].toarray() > 0
        far = seen & (found.values[series[run]] / size[run, None] > 0.5)
        chance = bdtrc(np.sum(far & on, axis=1) - 1, np.sum(seen & on, axis=1), far.sum(axis=1) / seen.sum(axis=1))
        scores[run] = -ndtri(chance) - RANK_MARGIN
    return scores


def _ahead_of_rivals(found: Changes, days: NamedDays) -> np.ndarray:
    """A mask of the changes. Of equals, the first name wins."""
    gain = np.round(np.log1p(found.gain), 5) * (1 - 1e-9 * found.name)
    number = np.bincount(found.series)
    first, beaten = (np.cumsum(number) - number)[found.series], np.zeros(len(gain), bool)
    used, place = np.unique(found.name, return_inverse=True)
    rivals = days.overlap(used) > RIVALS
    for run in batches(len(gain), 1_000_000 // number.max(initial=1)):
        one, other = ragged(number[found.series[run]])  # each change beside every other of its series
        one, other = one + run.start, other + first[run][one]
        beaten[one[(gain[other] > gain[one]) & rivals[place[one], place[other]]]] = True
    return ~beaten
