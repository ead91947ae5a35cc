"""What befalls a series: its launch and end, shocks, limits, counting, and faults in its record."""

import numpy as np

from pretraining.draws import Draws, Values, held
from pretraining.frequencies import Frequency


def launch(draws: Draws, y: Values) -> Values:
    """From nothing to its level, at once or along a curve; some overshoot, and settle."""
    age = draws.time - draws.uniform(-0.1, 0.85) * draws.steps * draws.chance(0.6)
    pace = np.where(draws.chance(0.4) > 0, 0.3, draws.log_uniform(0.5, max(draws.steps / 5, 1)))
    grown = (1 - np.exp(-np.maximum(age + 1, 0) / pace)) ** draws.uniform(1, 2)
    return (
        y * grown * (1 + draws.log_uniform(0.3, 4) * draws.chance(0.35) * np.exp(-np.maximum(age, 0) / (2 * pace + 1)))
    )


def end(draws: Draws, y: Values) -> Values:
    pace = np.where(draws.chance(0.45) > 0, 0.2, draws.log_uniform(0.5, max(draws.steps / 5, 1)))
    since = np.maximum(draws.time - draws.uniform(0.25, 1) * draws.steps, 0) / pace
    return y * np.maximum(1.03 * np.exp(-since) - 0.03, 0)


def hole(draws: Draws, y: Values, frequency: Frequency) -> Values:
    """A lockdown: a sudden fall, a spell at the bottom, and a recovery that may be partial."""
    span = min(frequency.year, draws.steps / 2) + 1
    since = draws.time - draws.uniform(0.1, 1) * draws.steps
    fall = np.clip((since + 1) / np.maximum(draws.log_uniform(0.005, 0.1) * span, 1), 0, 1)
    recovering = np.maximum(since - draws.log_uniform(0.05, 1.5) * span, 0) / (draws.log_uniform(0.03, 1) * span)
    lasting = draws.uniform(0, 0.4) * draws.chance(0.4)
    return y * (1 - draws.uniform(0.3, 1.1).clip(0, 0.99) * fall * (lasting + (1 - lasting) * np.exp(-recovering)))


def off_season(draws: Draws, y: Values, frequency: Frequency) -> Values:
    """Nothing, or little, for the same part of each year: heating, ice cream, a ski lift."""
    delay = draws.slow(frequency.year / 2, 0.5, 2) * draws.log_uniform(0.001, 0.03) * draws.chance(0.5)
    from_middle = np.abs((draws.time / np.float32(frequency.year) + draws.uniform() + delay) % 1 - 0.5)
    on = np.clip(0.5 + (draws.uniform(0.08, 0.42) - from_middle) / draws.log_uniform(0.003, 0.25), 0, 1)
    off = draws.log_uniform(0.005, 0.4) * draws.chance(0.55)
    return y * (off + (1 - off) * on)


def stock_outs(draws: Draws, y: Values) -> Values:
    span = min(draws.steps, 1500)
    lasting = draws.log_uniform(1, max(span / 12, 2))
    return y * (1 - draws.spells(np.maximum(draws.log_uniform(0.08, 1) * span, 4 * lasting), lasting))


def regimes(draws: Draws, y: Values) -> Values:
    """Spells at another level, as when a machine is on, or a price is cut."""
    span = min(draws.steps, 3000)
    between = draws.log_uniform(0.02, 0.7) * span + 4
    return y * np.exp(draws.spells(between, between * draws.log_uniform(0.05, 0.8)) * draws.normal(0.1, 0.7))


def resets(draws: Draws, y: Values) -> Values:
    """A stock that fills steadily, and is sometimes emptied: a disk, a backlog, a meter."""
    inflow = np.where(draws.chance(0.5) > 0, y / (np.abs(y).mean(axis=1, keepdims=True) + 1e-9), 1)
    stock = np.cumsum(inflow + draws.heavy() * draws.log_uniform(0.05, 3), axis=1)
    emptied = held(stock, draws.events(draws.log_uniform(0.3, 4) / draws.steps)) * draws.uniform(0.3, 1.3).clip(0, 1)
    found = stock - emptied + draws.uniform(0, 1) * draws.steps + draws.white() * draws.log_uniform(0.05, 5)
    return found / draws.steps


def clouds(draws: Draws, y: Values, frequency: Frequency) -> Values:
    """A ceiling that the season sets, and weather that only takes away from it."""
    cover = draws.slow(max(frequency.day / 4, 1), 1, 8) + draws.autoregression(0.5, 4) * draws.uniform(0.2, 0.8)
    return y / (1 + np.exp((cover * draws.uniform(1, 2.5) - draws.uniform(0, 3)).clip(-9, 3)))


def counted(draws: Draws, y: Values) -> Values:
    """Whole numbers, from fast movers to intermittent and lumpy demand."""
    rate = np.clip(y / (y.mean(axis=1, keepdims=True) + 1e-6), 0, 300) * np.where(
        draws.chance(0.55) > 0, draws.log_uniform(0.05, 3), draws.log_uniform(2, 300)
    )
    lump = draws.log_uniform(1, 6) ** draws.chance(0.45)
    orders = draws.rng.poisson(np.maximum(rate, 0) / lump)
    return np.asarray(orders + draws.rng.poisson(draws.rng.gamma(orders + 1e-9, lump - 1 + 1e-9)), np.float32)


def slow_mover(draws: Draws, y: Values) -> Values:
    """A spare part: a few units now and then, perhaps from some date on, and often fewer with the years."""
    fading = np.exp(draws.normal(-0.6, 1) * (draws.time / draws.steps - 0.5))
    begun = draws.time >= draws.uniform(-1.2, 0.9) * draws.steps
    rate = (
        draws.log_uniform(0.03, 1)
        * fading
        * begun
        * np.exp(draws.autoregression(1, 30).clip(-3, 3) * draws.uniform(0, 0.8))
    )
    lump = draws.log_uniform(0.1, 3)
    orders = draws.rng.poisson(rate)
    return np.asarray(orders + draws.rng.poisson(draws.rng.gamma(orders + 1e-9, lump)), np.float32)


def capped(draws: Draws, y: Values) -> Values:
    return np.minimum(y, y.mean(axis=1, keepdims=True) + y.std(axis=1, keepdims=True) * draws.uniform(0, 1.8))


def raised(draws: Draws, y: Values) -> Values:
    """Far from zero, as an index or a concentration is."""
    return y + y.mean(axis=1, keepdims=True) * draws.log_uniform(0.5, 60)


def floored(draws: Draws, y: Values) -> Values:
    """Zero for part of the time, as heating is."""
    return np.maximum(y - y.mean(axis=1, keepdims=True) + y.std(axis=1, keepdims=True) * draws.uniform(-0.5, 1.5), 0)


def signed(draws: Draws, y: Values) -> Values:
    """A balance, a temperature or a price that can go below zero."""
    return (y - y.mean(axis=1, keepdims=True) + y.std(axis=1, keepdims=True) * draws.normal(0.5, 2)) * draws.sign(0.7)


def rounded(draws: Draws, y: Values) -> Values:
    grain = y.std(axis=1, keepdims=True) * draws.log_uniform(0.02, 1.5) + 1e-9
    return np.round(y / grain) * grain


def stuck(draws: Draws, y: Values) -> Values:
    """Values that stay put for spells, as a list price or a failed sensor does."""
    between = draws.log_uniform(3, draws.steps + 4)
    return held(y, 1 - draws.spells(between, between * draws.log_uniform(0.02, 3)))


def typos(draws: Draws, y: Values) -> Values:
    wrong = draws.events(draws.log_uniform(0.5, 3) / min(max(draws.steps, 20), 1000)) > 0
    y[wrong] *= typo(draws.rng, int(wrong.sum()))
    return y


def typo(rng: np.random.Generator, number: int) -> np.ndarray:
    """Multipliers: a digit dropped or added, a zero, a period that was cut short, or a spike."""
    kinds: list = [
        0.1,
        10,
        0,
        rng.uniform(0.05, 0.8, number),
        np.exp(rng.uniform(0.3, 2.5, number)),
        10 ** rng.uniform(1, 4, number),
    ]
    return np.asarray(np.choose(rng.choice(6, number, p=[0.15, 0.1, 0.1, 0.35, 0.27, 0.03]), kinds))


def gaps(draws: Draws, frequency: Frequency) -> np.ndarray:
    """Where values are missing: here and there, in spells, or at the same phases of every cycle."""
    short, span = frequency.seasons.short, min(draws.steps, 2000)
    missing = draws.sometimes(0.06, lambda d: d.events(d.log_uniform(0.005, 0.5)))
    missing += draws.sometimes(
        0.08, lambda d: d.spells(d.uniform(0.2, 1) * span + 2, d.log_uniform(0.005, 0.25) * span)
    )
    missing += draws.sometimes(0.01 * (short > 4), lambda d: d.over(short).events(0.2)[:, np.arange(d.steps) % short])
    return np.asarray(missing > 0)
