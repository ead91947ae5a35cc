"""Seasons, as multipliers of the level: shapes of a year, a week and a day, that evolve; and holidays."""

import numpy as np
from scipy.fft import irfft

from pretraining.draws import Draws, Values, standard
from pretraining.frequencies import Frequency


def seasonal(draws: Draws, frequency: Frequency, roughness: Values) -> Values:
    """The less the roughness, the more each day is like the one before."""
    short = frequency.seasons.short
    if short == 1:
        return np.ones((draws.series, draws.steps), np.float32)
    if not frequency.day:
        period = frequency.year if round(frequency.year) == short else short
        return draws.sometimes(0.72, lambda d: np.exp(yearly(d, period)), 1)
    found = weekly(draws, frequency) if frequency.day == 1 else daily(draws, frequency, roughness)
    found = np.where(draws.chance(0.85) > 0, found, 1)
    if frequency.day >= 48:
        found *= np.exp(draws.sometimes(0.15, lambda d: scheduled(d, frequency.day)))
    return found * np.exp(draws.sometimes(0.75, lambda d: yearly(d, frequency.year)))


def replaced(draws: Draws, season: Values, frequency: Frequency) -> Values:
    """From some date on, the season is partly another: new opening hours, or a new kind of customer."""
    other = seasonal(draws, frequency, np.full((draws.series, 1), 0.3, np.float32))
    after = np.cumsum(draws.events(1.5 / min(draws.steps, 4000)), axis=1) % 2 > 0
    return season + (other - season) * after * draws.uniform(0.2, 1)


def noise_by_phase(draws: Draws, period: int) -> Values:
    """A multiplier for noise: some phases are harder to forecast than others."""
    return np.exp(harmonics(draws, period, 0.5, 2)[:, np.arange(draws.steps) % period] * draws.uniform(0, 0.5))


def harmonics(draws: Draws, period: int, least_decay: float, most_decay: float) -> Values:
    """A shape of unit size. The faster its harmonics decay, the smoother it is."""
    order = np.arange(period // 2 + 1, dtype=np.float32)
    size = np.maximum(order, 1) ** -draws.uniform(least_decay, most_decay) * (order > 0)
    each = draws.over(len(order))
    return standard(irfft(size * (each.white() + 1j * each.white()), period))


def bump(draws: Draws, period: int, centre: Values, width: Values) -> Values:
    distance = (np.arange(period, dtype=np.float32) / period - centre + 0.5) % 1 - 0.5
    return np.exp(-0.5 * (distance / width) ** 2)


def peak(draws: Draws, period: int) -> Values:
    """A sharp peak or trough, such as Christmas or August. Some build up slowly and end at once."""
    centre = np.floor(draws.uniform() * period) / period
    before = (centre - np.arange(period, dtype=np.float32) / period + 1e-4) % 1
    ramp = np.exp(-before / draws.log_uniform(0.01, 0.07))
    return np.where(draws.chance(0.4) > 0, ramp, bump(draws, period, centre, draws.log_uniform(0.006, 0.06)))


def yearly(draws: Draws, year: float) -> Values:
    """On a log scale. Its shape and size drift, and its timing may vary from year to year, as an epidemic's does."""
    period = 365 if year > 200 else round(year)
    least = 0.1 if period <= 12 else 0.9

    def shape(d: Draws) -> Values:
        return harmonics(d, period, least, 2.4)

    base = shape(draws)
    if period >= 12:  # heating and cooling give two peaks
        twice = np.cos(4 * np.pi * (np.arange(period, dtype=np.float32) / period + draws.uniform()))
        base = standard(base + twice * draws.uniform(0, 4) * draws.chance(0.2))
    base *= draws.log_uniform(0.01, 0.45) if period <= 12 else draws.log_uniform(0.025, 0.6)
    draws.over(period).change(
        base, 0.25, lambda d, x: x.std(axis=1, keepdims=True) * standard(np.exp(standard(x) * d.uniform(0.3, 1.2)))
    )
    for chance in (0.35, 0.15, 0.1) if period > 4 else ():
        base += peak(draws, period) * draws.log_uniform(0.08, 1.3) * draws.sign(0.6) * draws.chance(chance)
    if period > 12:  # holidays and pay days leave a fine pattern that repeats
        base += draws.over(period).heavy() * draws.log_uniform(0.004, 0.06) * draws.chance(0.3 * (year < 400))
    size = base.std(axis=1, keepdims=True)

    years = (draws.time + draws.rng.integers(period)) / np.float32(year)
    phase = (years * period + 0.01).astype(int) % period
    found = base[:, phase]
    if period > 12:
        timing = draws.slow(year / 2, 0.5, 2) * draws.log_uniform(0.004, 0.06) * draws.chance(0.3)
        found = np.take_along_axis(base, ((years + 9 + timing) * period + 0.01).astype(int) % period, axis=1)
    for _ in range(2):
        drift = draws.sometimes(0.55, lambda d: d.slow(year, 3, 60) * shape(d)[:, phase] * d.log_uniform(0.08, 0.7))
        found += drift * size
    found *= draws.sometimes(0.6, lambda d: np.exp(d.slow(year / 2, 1, 60).clip(-2.5, 2.5) * d.uniform(0, 0.35)), 1)
    if period > 12:
        found += draws.sometimes(0.12 if year < 200 else 0.06, lambda d: epidemic(d, years))
    if period in (4, 12, 52):
        found += draws.sometimes(0.15, lambda d: moving_feast(d, years, period)) * size
    return found


def epidemic(draws: Draws, years: np.ndarray) -> Values:
    """One wave a year, of another height and at another time in each."""
    each = draws.over(int(years[-1]) + 2)
    since = years + draws.uniform()
    height, delay = (np.take_along_axis(each.white(), since.astype(int), axis=1) for _ in range(2))
    wave = np.exp(
        -0.5 * ((since % 1 - 0.5 - delay.clip(-2, 2) * draws.uniform(0.01, 0.07)) / draws.uniform(0.03, 0.13)) ** 2
    )
    return wave * draws.uniform(0.3, 1.8) * (1 + 0.3 * height)


def moving_feast(draws: Draws, years: np.ndarray, period: int) -> Values:
    """Like Easter, it falls in another period from year to year."""
    when = draws.uniform() * period + draws.over(int(years[-1]) + 1).white().clip(-1.5, 1.5) * max(period / 35, 0.4)
    here = (years * period + 0.01).astype(int) % period == when.astype(int)[:, years.astype(int)] % period
    return here * draws.normal(0.3, 1.2)


def holidays(draws: Draws, days: int, week: int) -> Values:
    """For each day, from 0 to 1: fixed dates, fixed weekdays, a break of some days, and days that follow no rule."""
    year, day = week * 365.2425 / 7, np.arange(days)
    by_date, by_weekday = (draws.over(366).events(draws.uniform(0, 7) / 365) for _ in range(2))
    by_date = np.maximum(
        by_date, (np.arange(366) - draws.uniform(0, 350)) % 366 < draws.log_uniform(2, 14) * draws.chance(0.4)
    )
    strength = draws.over(366).white().clip(-2, 0) * 0.3 + 1
    date = (day - np.round(np.floor((day + 0.5) / year) * year)).astype(int)
    same_weekday = (day - np.round(np.floor((day + 0.5) / year) * year / week) * week).astype(int) % 366
    found = np.maximum((by_date * strength)[:, date], (by_weekday * strength)[:, same_weekday])
    return np.maximum(found, draws.over(days).events(draws.uniform(0, 0.02))) * draws.chance(0.8)


def weekend(draws: Draws, week: int) -> Values:
    """For each weekday, from 0 to 1, how much it is a day off."""
    place = (np.arange(week) + np.floor(draws.uniform() * week)) % week
    found = (place == 0) + (place == week - 1) * draws.uniform(0.2, 1.6).clip(0, 1) * draws.chance(0.85)
    return np.asarray(found + (place == week - 2) * draws.uniform(0, 0.25), np.float32) * (week == 7)


def weekly(draws: Draws, frequency: Frequency) -> Values:
    """For daily data: weekdays, closed days, holidays, and patterns of a fortnight and of a month."""
    week = frequency.week
    weekday = np.arange(draws.steps) % week
    days_off = weekend(draws, week)
    effect = draws.log_uniform(0.08, 1.6) * draws.sign(0.35) * draws.chance(0.7)
    shape = days_off * effect + harmonics(draws, week, 0, 2) * draws.log_uniform(0.01, 0.25)
    found = shape[:, weekday]
    found *= draws.sometimes(0.6, lambda d: np.exp(d.slow(2 * week, 1, 60).clip(-2.5, 2.5) * d.uniform(0, 0.3)), 1)
    found += draws.sometimes(
        0.5, lambda d: d.slow(week, 3, 100) * harmonics(d, week, 0, 1)[:, weekday] * d.log_uniform(0.01, 0.1)
    )
    found += draws.sometimes(
        0.06, lambda d: (np.arange(d.steps) // week % 2 == d.chance(0.5)) * d.log_uniform(0.05, 0.4)
    )
    month = (draws.time * 12 / np.float32(frequency.year) % 1 * 30).astype(int)
    found += draws.sometimes(0.12, lambda d: harmonics(d, 30, 0.3, 2)[:, month] * d.log_uniform(0.02, 0.2))

    off = holidays(draws, draws.steps, week)
    as_sunday = (shape * (days_off == 1)).sum(axis=1, keepdims=True) / np.maximum(
        (days_off == 1).sum(axis=1, keepdims=True), 1
    )
    found += off * np.where(np.abs(effect) > 0.25, as_sunday - found, draws.normal(-0.2, 0.4))
    closed = np.maximum((days_off == 1)[:, weekday], off == 1) * draws.chance(0.08)
    return np.exp(found) * (1 - closed)


def day_shape(draws: Draws, day: int) -> Values:
    """From 0 to 1: a smooth wave, rush hours, or opening hours; and perhaps a pattern that repeats within the day."""
    hours = np.arange(day, dtype=np.float32) / day
    rush = sum(
        bump(draws, day, draws.uniform(0.28, 0.85), draws.log_uniform(0.02, 0.14)) * draws.uniform() ** 2
        for _ in range(3)
    )
    opening = 0.5 + 0.5 * np.tanh(
        (draws.uniform(0.15, 0.36) - np.abs(hours - draws.normal(0.56, 0.03))) / draws.log_uniform(0.01, 0.12)
    )
    found = rush * draws.chance(0.8) + opening * draws.log_uniform(0.1, 2)
    found = np.where(draws.chance(0.35) > 0, harmonics(draws, day, 1.4, 3.2), found)
    found = found - found.min(axis=1, keepdims=True)
    found /= found.max(axis=1, keepdims=True) + 1e-6
    return found * np.exp(draws.over(day).white() * draws.log_uniform(0.005, 0.12) * draws.chance(0.4))


def clock_change(draws: Draws, shape: Values, day: int) -> Values:
    """In a clock that ignores summer time, the day's shape moves by an hour now and then; in a faulty one, by more."""
    moved = np.cumsum(draws.events(1 / min(draws.steps, 60 * day)), axis=1) % 2 > 0
    return np.where(
        moved, np.roll(shape, draws.rng.choice([-3, -2, -1, -1, 1, 1, 2, 3]) * max(day // 24, 1), axis=1), shape
    )


def scheduled(draws: Draws, day: int) -> Values:
    """A job that runs several times a day."""
    period = int(draws.rng.choice([part for part in range(2, day // 4 + 1) if day % part == 0] or [day]))
    return (np.arange(draws.steps) % period == np.floor(draws.uniform() * period)) * draws.log_uniform(0.03, 1.5)


def daily(draws: Draws, frequency: Frequency, roughness: Values) -> Values:
    """For data within the day: one shape for working days and one for days off, each changing with the year."""
    day, week = frequency.day, frequency.week // frequency.day
    start = draws.rng.integers(day)
    date, phase = np.divmod(np.arange(draws.steps) + start, day)
    days = draws.over(date[-1] + 1)
    weekday = np.arange(days.steps) % week

    working = day_shape(draws, day)
    resting = (working + (day_shape(draws, day) - working) * draws.uniform() * draws.chance(0.7)) * (
        1.3 * draws.uniform() ** 1.3
    )
    resting *= draws.chance(0.9)
    social = draws.chance(0.72) * (roughness > 0.1)  # the weather knows no weekends
    off = np.maximum(weekend(draws, week)[:, weekday], holidays(draws, days.steps, week)) * social
    shape = working[:, phase] + off[:, date] * (resting - working)[:, phase]

    size = harmonics(draws, week, 0, 1.5)[:, weekday] * draws.log_uniform(0.01, 0.15) * social
    size = (
        size
        + days.sometimes(0.7, lambda d: d.autoregression(0.5, 20).clip(-3, 3) * d.log_uniform(0.015, 0.35)) * roughness
    )
    shape *= np.exp(size)[:, date]
    of_year = np.sin(np.float32(2 * np.pi) * (days.time * day / np.float32(frequency.year) + draws.uniform()))
    shape *= np.exp(of_year * draws.normal(0, 0.6) * draws.chance(0.55))[:, date]  # as cooling swells the day in summer
    mix = (
        of_year * draws.uniform(0, 0.5) * draws.chance(0.6)
        + days.autoregression(2, 200).clip(-3, 3) * draws.log_uniform(0.01, 0.2) * roughness
    )
    mix += days.slow(25, 1, 6).clip(-3, 3) * draws.log_uniform(0.02, 0.3)
    shape *= np.exp(mix[:, date] * harmonics(draws, day, 1, 2.5)[:, phase] * 0.6)
    own = harmonics(draws, day * week, 0.3, 1)[:, (np.arange(draws.steps) + start) % (day * week)]
    shape *= np.exp(own * draws.log_uniform(0.005, 0.1) * social)

    draws.change(shape, 0.08, lambda d, x: clock_change(d, x, day))

    night = np.where(draws.chance(0.4) > 0, draws.log_uniform(0.003, 0.3), draws.log_uniform(0.3, 6))
    shape = np.maximum(shape + night - draws.chance(0.1) * (night + 0.08), 0)  # some are closed at night
    return shape / (shape.mean(axis=1, keepdims=True) + 1e-3)
