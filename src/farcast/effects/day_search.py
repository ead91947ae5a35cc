"""Which named days have an effect on a series, and how large.

A name's effect is the mean departure of its days from their baseline. It counts as far as it stands out from the noise
and from the spread of its own sightings, so three like days are enough, and one wild day is not. Of names that fall on
the same days, the one that explains most goes first, and all are judged again on what it leaves.
"""

import numpy as np
from scipy.special import bdtrc, ndtri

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


def find_sizes(values: np.ndarray, days: NamedDays, relative: bool) -> np.ndarray:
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
    for run in batches(len(series), 1_000_000 // found.values.shape[1]):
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
