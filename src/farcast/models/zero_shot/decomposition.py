"""A window as level + amplitude * seasons + remainder, in the manner of classical decomposition.

The amplitude follows the level, unless the series has been negative. A season's shape is a robust mean over its cycles,
with more weight on the recent ones, from which a Wiener filter takes the harmonics that are no larger than noise.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.fft import irfft, rfft

from farcast.models.zero_shot import masked
from farcast.models.zero_shot.masked import TINY, cycles, filled, log_size, mean, seen

MEMORIES = (1.2, 3.5, 9.0, np.inf)  # in cycles, of the estimates of a season's shape
# The estimates in `Season.others`: a mean for each memory; the median; SLOW smoothed in two ways, and FAST in one.
FAST, MEDIUM, SLOW, EVEN, MEDIAN, NARROW, WIDE, FAST_NARROW = range(8)
RECENT_CYCLES = 8  # that give the median shape, and the noise
RECENT = np.s_[:, -RECENT_CYCLES:]


@dataclass(frozen=True, eq=False)
class Season:
    """At an amplitude of 1."""

    shape: np.ndarray  # origins x phases: the SLOW estimate, filtered, which is taken out
    others: np.ndarray  # origins x estimates x phases: other estimates of it
    additive: np.ndarray  # origins x phases: the estimate if the amplitude is constant
    statistics: np.ndarray  # origins x features: how strong, how steady and how well known it is

    @property
    def period(self) -> int:
        return int(self.shape.shape[1])


@dataclass(frozen=True, eq=False)
class Decomposition:
    seasons: list[Season]
    adjusted: np.ndarray  # origins x steps: the window less its seasons
    remainder: np.ndarray  # that less the level, at the present amplitude
    seasonal: np.ndarray  # the seasons' sum, at an amplitude of 1
    amplitude: np.ndarray  # for each origin, at present
    height: np.ndarray  # for each origin, the level above zero at which the amplitude is 1. Infinite if it is constant.


def decompose(x: np.ndarray, periods: list[int], zero: np.ndarray, signed: np.ndarray) -> Decomposition:
    """Take out each period's season in turn, shortest first. The periods are over 1."""
    length = x.shape[1]
    if not periods:
        return Decomposition([], x, x, np.zeros_like(x), np.ones_like(zero), np.full_like(zero, np.inf))
    level, present = _level(x, periods[-1])
    height = masked.smoothed(level, 2 * periods[-1])[:, 0] - zero
    height = np.where(signed | (height < 1e-3), np.inf, height)

    def amplitude_at(level: np.ndarray) -> np.ndarray:
        return np.where(np.isinf(height)[:, None], 1, np.clip((level - zero[:, None]) / height[:, None], 0.03, 30))

    amplitude, now = amplitude_at(level), amplitude_at(present[:, None])
    left, seasonal, seasons = (x - level) / amplitude, np.zeros_like(x), []
    for period in periods:
        seasons.append(_season(cycles(left, period), cycles(amplitude, period)))
        repeated = np.tile(seasons[-1].shape, -(-length // period))[:, -length:]
        left, seasonal = left - repeated, seasonal + repeated
    remainder = left * np.minimum(now, 3 * amplitude)
    return Decomposition(seasons, x - amplitude * seasonal, remainder, seasonal, now[:, 0], height)


def _level(x: np.ndarray, period: int) -> tuple[np.ndarray, np.ndarray]:
    """A line through each cycle's mean, with gaps where `x` has them; and the last cycle's mean."""
    by_cycle = cycles(x, period)
    observed = seen(by_cycle)
    share = mean(observed)
    # The mean of part of a cycle depends on which part it is, so take out a rough shape from the fuller cycles.
    rough = _over_cycles(filled(by_cycle - mean(by_cycle)[..., None]), observed * share[..., None] ** 4, (np.inf,))
    means = np.where(share > 0, mean(by_cycle - rough), np.nan)
    slope = _limited_slopes(means)
    within = ((np.arange(period) + 0.5) / period - 0.5).astype(np.float32)
    level = (means[..., None] + slope[..., None] * within).reshape(len(x), -1)[:, -x.shape[1] :]
    return masked.gaps_of(x, level), filled(means[:, -1])


def _limited_slopes(means: np.ndarray) -> np.ndarray:
    """The harmonic mean of the rises before and after each cycle, or 0 if they disagree: a step makes no slope."""
    rises = np.full((len(means), means.shape[1] + 3), np.nan, np.float32)
    rises[:, 2:-2] = np.diff(means)
    before, after = rises[:, 1:-2], rises[:, 2:-1]
    # At either end, the next rise inward stands in for the missing one.
    before, after = np.where(before == before, before, rises[:, 3:]), np.where(after == after, after, rises[:, :-3])
    before, after = filled(np.where(before == before, before, after)), filled(np.where(after == after, after, before))
    return np.asarray(2 * np.maximum(before * after, 0) * np.sign(before) / (np.abs(before + after) + TINY))


def _over_cycles(values: np.ndarray, weights: np.ndarray, memories: tuple[float, ...]) -> np.ndarray:
    """Origins x memories x phases: weighted means."""
    decay = np.ascontiguousarray(masked.decays(values.shape[1], memories).T)
    return np.asarray(decay @ (values * weights) / (decay @ weights + TINY))


def _season(values: np.ndarray, amplitude: np.ndarray) -> Season:
    """From origins x cycles x phases, without the level and at an amplitude of 1."""
    observed, known, amplitude, period = seen(values), filled(values), filled(amplitude), values.shape[2]
    recent_by_phase = np.ascontiguousarray(values[RECENT].swapaxes(1, 2))
    median = masked.median(recent_by_phase)
    miss = np.abs(known - median[:, None]) * observed

    # An odd cycle, such as a lockdown, and an odd value, such as a holiday, both count for less.
    usual = mean(_over_cycles(miss, observed, (MEMORIES[SLOW],)))[..., None] + np.float32(1e-4)
    by_phase = masked.median(np.abs(recent_by_phase - median[..., None]))[:, None]
    limit = 2.5 * (by_phase + mean(by_phase)[..., None]) + 0.1 * usual
    by_cycle, reliable = (mean(miss) / (mean(observed) + TINY))[..., None], np.clip(amplitude, 0, 1)
    weights = reliable / np.maximum(by_cycle / usual, 1) / np.clip(miss / limit, 1, np.inf)
    means = _over_cycles(known, weights, MEMORIES)
    additive = _over_cycles(known * amplitude, observed, (MEMORIES[SLOW],))

    spectra = rfft(means[:, [FAST, SLOW]])
    errors = np.clip(known[RECENT] - means[:, SLOW, None], -2 * limit, 2 * limit) * reliable[RECENT]
    gain, number = _wiener_gain(spectra[:, 1], errors, observed)
    gain[:, 0] = 0  # the mean belongs to the level
    narrow, wide = _smoothers(period)
    filters = np.stack(np.broadcast_arrays(gain, narrow, wide, narrow), axis=1)
    filtered = irfft(spectra[:, [1, 1, 1, 0]] * filters, period)
    shape, others = filtered[:, 0], np.concatenate([means, median[:, None], filtered[:, 1:]], axis=1)

    # Which fits the recent cycles better: a constant amplitude, or one that follows the level?
    fits = (additive, means[:, SLOW, None] * amplitude[RECENT])
    misfits = [mean(np.abs(values[RECENT] * amplitude[RECENT] - fit).reshape(len(values), -1)) for fit in fits]
    noise = [usual[:, 0], masked.last(by_cycle[..., 0], 2)]
    sizes = masked.columns([_strengths(shape, others), *noise, *_drifts(values), *misfits], 2)
    certainty = [np.log(number + 0.3) / 2, mean(gain), gain[:, [1, min(2, period // 2)]]]
    return Season(shape, others, additive[:, 0], masked.columns([log_size(filled(sizes)), *certainty], 2))


def _strengths(shape: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The size of the season, of its smooth and its rough part, and of its recent change."""
    slow = others[:, SLOW]
    parts = [slow, shape, others[:, WIDE], slow - others[:, NARROW], others[:, FAST] - slow, others[:, EVEN] - slow]
    return mean(np.abs(np.stack(parts, axis=1)))


def _drifts(values: np.ndarray) -> list[np.ndarray]:
    """The mean change of a phase over one, two and four cycles. It grows with the lag if the shape evolves."""
    flat, period = values.reshape(len(values), -1), values.shape[2]
    return [mean(np.abs(masked.changes(flat, lag * period, RECENT_CYCLES * period))) for lag in (1, 2, 4)]


def _wiener_gain(spectrum: np.ndarray, errors: np.ndarray, observed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The share of each harmonic that is not noise; and the number of cycles observed."""
    count = mean(observed)
    number = count.sum(axis=1)
    spare = count[RECENT].sum(axis=1) - mean(observed[RECENT].max(axis=1))  # beyond one cycle
    noise = (np.abs(rfft(errors)) ** 2).sum(axis=1)
    around = np.concatenate([noise[:, 1:2], noise, noise[:, -2:-1]], axis=1)
    noise = (around[:, :-2] + 2 * noise + around[:, 2:]) / 4
    noise /= (np.maximum(spare, 0.1) * np.clip(number, 1, 2 * MEMORIES[SLOW]))[:, None]
    power = np.abs(spectrum) ** 2
    return np.maximum(power - noise, 0) / (power + np.float32(1e-6)) * np.clip(2 * spare, 0, 1)[:, None], number


@lru_cache(64)
def _smoothers(period: int) -> np.ndarray:
    """The frequency responses of a narrow and a wide Gaussian kernel."""
    widths = np.array([[max(0.8, period / 60)], [max(1.6, period / 18)]])
    return np.exp(-2 * (np.pi * widths * np.arange(period // 2 + 1) / period) ** 2).astype(np.float32)
