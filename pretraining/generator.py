"""Generated series: a level, times seasons, times noise; then what befalls them."""

from collections.abc import Callable

import numpy as np

from pretraining import events, levels, seasons
from pretraining.draws import Draws, Values
from pretraining.frequencies import Frequency


def generate(draws: Draws, frequency: Frequency, long_view: bool = False) -> Values:
    """Series x steps, with no gaps. For the `long_view`, some have an off-season."""
    y = _ordinary(draws, frequency)
    draws.change(y, 0.045, lambda d, _: _textbook(d, frequency))
    if long_view and frequency.year >= 4 and frequency.seasons.short > 1:
        share = 0.04 if frequency.coarse else 0.11 if draws.steps > frequency.year else 0.01
        draws.change(y, share, lambda d, x: events.off_season(d, x, frequency))
    for share, event in _events(frequency):
        draws.change(y, share, event)
    return y


def _events(frequency: Frequency) -> list[tuple[float, Callable[[Draws, Values], Values]]]:
    """In the order in which they apply, each with the share of the series that it befalls."""
    year, fine = frequency.year, frequency.fine
    sales = 4 < year < 400  # daily to monthly
    return [
        (0.05 if 1 < year < 400 else 0.02, lambda d, y: events.hole(d, y, frequency)),
        (0.07 if fine else 0.04, events.regimes),
        (0.08 if fine else 0, lambda d, y: events.clouds(d, y, frequency)),
        (0.05 if year > 4 else 0, events.stock_outs),
        (0.01 if frequency.coarse else 0.03, events.resets),
        (0.07, events.raised),
        (0.025, events.floored),
        (0.17 if sales else 0.1, events.counted),
        (0.065 if sales else 0.01, events.slow_mover),
        (0.03, events.capped),
        (0.12 if fine else 0.06, events.signed),
        (0.06, events.rounded),
        (0.025, events.stuck),
    ]


def _ordinary(draws: Draws, frequency: Frequency) -> Values:
    roughness = np.exp(draws.normal(0, 0.55))  # noisy series tend to wander more, too
    # A total of many things, or a physical quantity, has little noise beside its trend and its seasons.
    calm = np.where(draws.chance(0.6 if frequency.year == 1 else 0.36) > 0, draws.log_uniform(0.015, 0.5), 1)
    calm = np.where(draws.chance(0.07 if frequency.fine else 0.02) > 0, draws.log_uniform(0.002, 0.03), calm)
    trend = levels.trend(draws, frequency, calm**0.5) * roughness**0.7
    draws.change(trend, 0.06 if frequency.coarse else 0.14, lambda d, x: 0.05 * x + d.sometimes(0.6, levels.shifts))
    level = _linked(trend, draws.uniform(-0.1, 1.7).clip(0, 1))
    draws.change(level, 0.3, _saturated)
    draws.change(level, 0.07 if frequency.year < 400 else 0.02, events.launch)
    draws.change(level, 0.04 if frequency.year < 400 else 0.015, events.end)

    noise = levels.noise(draws, frequency, calm) * roughness
    season = seasons.seasonal(draws, frequency, calm**0.6)
    draws.change(season, 0.05, lambda d, x: seasons.replaced(d, x, frequency))
    if frequency.seasons.short > 1:
        noise *= draws.sometimes(0.3, lambda d: seasons.noise_by_phase(d, frequency.seasons.short), 1)
    departure = season * np.exp(noise.clip(-5, 5)) - 1
    draws.change(departure, 0.06, lambda d, x: x * d.log_uniform(0.03, 0.5))

    # The seasons and the noise grow with the level in most series, and in some they do not.
    usual = level.mean(axis=1, keepdims=True)
    follows = draws.uniform(-0.6, 2.6).clip(0, 1)
    return np.maximum(level + (follows * level + (1 - follows) * np.minimum(usual, 3 * level)) * departure, 0)


def _textbook(draws: Draws, frequency: Frequency) -> Values:
    """A sum of a line, seasons that never change, a random walk and normal noise, each of which may be absent."""
    y = draws.time / draws.steps * draws.normal(0.5, 2) * draws.chance(0.5)
    periods = (frequency.seasons.short, frequency.seasons.long, frequency.year * (frequency.day > 0))
    for period, chance in zip(periods, (0.75, 0.4, 0.3), strict=True):
        if period > 1:
            wave = np.sin(2 * np.pi * (draws.time % period / period + draws.uniform()))
            if period == int(period):
                shape = seasons.harmonics(draws, int(period), 0, 2)[:, np.arange(draws.steps) % int(period)]
                wave = np.where(draws.chance(0.6) > 0, wave, shape)
            y = y + wave * draws.log_uniform(0.2, 2) * draws.chance(chance)
    y = y + np.cumsum(draws.white(), axis=1) * draws.log_uniform(0.02, 1) * draws.chance(0.25)
    y = y + draws.white() * draws.log_uniform(0.005, 1) * draws.chance(0.7)
    return y - y.min(axis=1, keepdims=True) + draws.log_uniform(0.3, 3000)


def _saturated(draws: Draws, level: Values) -> Values:
    """Growth that meets a limit, as a market's does."""
    limit = level.max(axis=1, keepdims=True) * draws.log_uniform(0.3, 2)
    return level / np.sqrt(1 + (level / limit) ** 2) ** (
        level.max(axis=1, keepdims=True) > 3 * level.min(axis=1, keepdims=True)
    )


def _linked(trend: Values, linear: Values) -> Values:
    """A level above zero that grows exponentially, linearly or in between: the inverse of a Box-Cox transform."""
    power = np.maximum(linear, 0.02)
    base = 1 + power * trend
    return np.exp((np.log((base + np.sqrt(base**2 + 0.04)) / 2.02) / power).clip(-12, 12))
