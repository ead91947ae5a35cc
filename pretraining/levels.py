"""How a series' level moves, and the noise around it. All are on a log scale: 0.1 is about a tenth of the level."""

import numpy as np

from pretraining.draws import Draws, Values, held
from pretraining.frequencies import Frequency


def trend(draws: Draws, frequency: Frequency, roughness: Values) -> Values:
    """Growth, a slope that wanders and breaks, a random walk, slow swings, recessions and level shifts."""
    coarse, steps = frequency.coarse, draws.steps
    # The span over which the level changes much: a year for yearly data, and often far less for hourly.
    span = frequency.year * (1 if coarse else max(7 / frequency.year, 0.03) ** draws.rng.random() ** 1.4)
    knot = max(span / 12, 1)

    slope = draws.normal(0.9 if coarse else 0.4) * draws.log_uniform(0.008, 0.1) * draws.chance(0.8 if coarse else 0.45)
    # Growth is seldom as fast in one decade as in the last.
    slope = slope * (1 + draws.slow(span, 2, 20) * draws.uniform(0, 1.1))
    slope += draws.sometimes(0.4 * coarse, lambda d: recessions(d, span))
    slope += draws.sometimes(
        0.65 if coarse else 0.35,
        lambda d: d.slow(knot, 0.25 * span / knot, 8 * span / knot) * d.log_uniform(0.008, 0.12),
    )
    slope += draws.sometimes(
        0.2, lambda d: held(d.white(), d.events(d.uniform(0.5, 3) / steps)) * d.log_uniform(0.01, 0.15)
    )
    level = np.cumsum(slope, axis=1) / np.float32(span)
    wander = draws.sometimes(
        0.7 if coarse else 0.4,
        lambda d: np.cumsum(d.heavy() * volatility(d), axis=1) * d.log_uniform(0.008, 0.16) / span**0.5,
    )
    wander += draws.sometimes(
        0.45, lambda d: d.autoregression(0.15 * span + 0.7, 4 * span) * d.log_uniform(0.015, 0.25)
    )
    draws.change(wander, 0.45, lambda d, x: smoothed(d, x, max(span / 4, 1)))
    level += wander * roughness
    level += draws.sometimes(
        0.2 if coarse else 0.1, lambda d: cycle(d, max(3 * span, 4), 12 * span) * d.log_uniform(0.01, 0.2)
    )
    level += draws.sometimes(0.22, shifts) * roughness
    return level - level[:, steps // 2, None]


def recessions(draws: Draws, year: float) -> Values:
    """A slope: spells of decline, which the years between make up for."""
    falling = draws.spells(draws.uniform(6, 14) * year, draws.uniform(0.8, 2.5) * year)
    return smoothed(draws, 0.12 - falling, max(year / 2, 0.6)) * draws.log_uniform(0.02, 0.2)


def smoothed(draws: Draws, values: Values, longest: float) -> Values:
    """With momentum: a change takes some steps to arrive."""
    both = np.stack([values - values[:, :1], np.ones_like(values)], axis=1)
    total, weight = np.moveaxis(draws.decayed(both, 0.5, longest), 1, 0)
    return np.asarray(values[:, :1] + total / weight)


def cycle(draws: Draws, shortest: float, longest: float) -> Values:
    """A cycle that the network is not told of, whose length and size wander."""
    period = draws.log_uniform(shortest, longest)
    phase = (
        draws.time / period
        + draws.uniform()
        + np.cumsum(draws.white(), axis=1) * draws.uniform(0, 0.3) / np.sqrt(period)
    )
    return np.sin(np.float32(2 * np.pi) * phase) * np.exp(0.4 * draws.slow(shortest / 2, 1, 8))


def shifts(draws: Draws) -> Values:
    """Steps to a new level: at once or over a few periods, and for good or fading."""
    jumps = (
        draws.events(draws.log_uniform(0.5, 5) / min(max(draws.steps, 30), 3000))
        * draws.white()
        * draws.log_uniform(0.04, 1)
    )
    draws.change(jumps, 0.25, lambda d, x: d.decayed(x, 2, 2) * 0.39)
    level = np.cumsum(jumps, axis=1)
    return np.where(draws.chance(0.8) > 0, level, draws.decayed(jumps, 3 + draws.steps / 30, 3 + draws.steps / 2))


def volatility(draws: Draws) -> Values:
    """A multiplier for noise: calm and rough spells."""
    knot = max(min(draws.steps / 100, 12), 1)
    return draws.sometimes(
        0.5, lambda d: np.exp(d.slow(knot, 2, d.steps / knot + 3).clip(-3, 3) * d.uniform(0.1, 0.6)), 1
    )


def noise(draws: Draws, frequency: Frequency, size: Values) -> Values:
    """White and autocorrelated noise, noise that returns at the same phase, promotions and bursts."""
    short, fine = frequency.seasons.short, frequency.fine
    found = draws.sometimes(
        0.85 if fine else 0.55,
        lambda d: (
            d.autoregression(0.6, max(3, 1.5 * short) if fine else min(max(3, short), 12)) * d.log_uniform(0.008, 0.25)
        ),
    )
    if short > 1:
        found += draws.sometimes(
            0.55 if fine else 0.3, lambda d: recurring(d, short, fine) * d.log_uniform(0.006, 0.15)
        )
    if fine:  # the weather, which calm series feel too
        found += draws.sometimes(0.6, lambda d: d.slow(short / 3, 1.5, 20) * d.log_uniform(0.01, 0.2)) / size**0.5
        draws.change(found, 0.45, lambda d, x: smoothed(d, x, max(short / 8, 1)))
    found += draws.heavy() * draws.log_uniform(0.004, 0.35 if not fine else 0.25) * draws.chance(0.88)
    if frequency.year == 12:  # months differ in their working days, which gives a cycle of 2.87 months
        found += draws.sometimes(
            0.25, lambda d: np.sin(2 * np.pi * (0.348 * d.time + d.uniform())) * d.log_uniform(0.005, 0.04)
        )
    draws.change(found, 0.06, lambda d, x: x - d.uniform(0.2, 0.7) * np.roll(x, 1, axis=1))  # sales that slip a period
    found *= volatility(draws) * size
    return found + draws.sometimes(0.16 if frequency.year > 12 else 0.07, lambda d: bursts(d, frequency))


def recurring(draws: Draws, period: int, smooth: bool) -> Values:
    """Noise that resembles that of one cycle before."""
    number = draws.steps // period + 1
    shocks = draws.over(number * period)
    values = shocks.autoregression(period / 30, period / 5) if smooth else shocks.heavy()
    by_phase = values.reshape(draws.series, number, period).swapaxes(1, 2).reshape(-1, number)
    memory = np.exp(draws.rng.uniform(np.log(0.7), np.log(12)))
    lasting = draws.decayed(by_phase, memory, memory, stationary=True)
    return lasting.reshape(draws.series, period, number).swapaxes(1, 2).reshape(draws.series, -1)[:, : draws.steps]


def bursts(draws: Draws, frequency: Frequency) -> Values:
    """Spikes, mostly upward, that are gone at once or fade: promotions, news, floods."""
    rate = draws.log_uniform(0.004, 0.2) / max(frequency.day / 12, 1) * volatility(draws) ** 2
    shocks = draws.events(rate) * np.exp(0.6 * draws.white()) * draws.log_uniform(0.15, 2.5)
    if frequency.year > 50:
        draws.change(shocks, 0.5, lambda d, x: d.decayed(x, 0.5, max(8, frequency.day / 2)))
    return np.log1p(shocks) * draws.sign(0.8)
