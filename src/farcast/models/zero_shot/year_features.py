"""Features of a yearly season in daily or finer data. They sample the past years, so their cost is the same at any frequency."""

import numpy as np

from farcast.data.panel import scattered
from farcast.models.zero_shot import masked
from farcast.models.zero_shot.block import Baseline, Block, at_phase
from farcast.models.zero_shot.decomposition import FAST, FAST_NARROW, MEDIAN, NARROW, SLOW, WIDE, decompose
from farcast.models.zero_shot.history import WEEKS_IN_YEAR, YEARS, History
from farcast.models.zero_shot.masked import changes, columns, compressed, cycles, filled, log_size, mean, seen, smoothed

WEEK_SAMPLES = 28  # the values that stand for a week


def year_block(base: Baseline, history: History) -> Block:
    """The yearly season of the weekly means; and what earlier years did on each step's date and weekday."""
    steps, week, year = base.steps, base.seasons.longest, base.seasons.year
    weekly = _weekly_means(base, history)
    parts = decompose(weekly, [52], base.scaled.zero - base.level[:, 0], base.scaled.signed)
    season = parts.seasons[0]
    others = season.others[:, [FAST, SLOW, MEDIAN, NARROW, WIDE, FAST_NARROW]]
    shapes = np.concatenate([season.shape[:, None], others], axis=1)
    shapes *= parts.amplitude[:, None, None]

    place = (steps % year + 0.5) / week - 0.5  # between two weeks' middles
    before, share = np.floor(place).astype(int), (place % 1).astype(np.float32)[..., None]
    coming = at_phase(shapes, before) * (1 - share) + at_phase(shapes, before + 1) * share
    recent, on_last_year = smoothed(shapes, 0.7, 3, 12), changes(weekly, 52, 52)
    years_ahead = np.minimum(steps / year, 2).astype(np.float32)
    trends = [
        coming - recent[:, None, :, 1],
        at_phase(shapes[:, [0, 2]], steps // week) - coming[..., [0, 2]],
        mean(on_last_year[:, -26:])[:, None] * years_ahead,
    ]
    levels = [
        recent[:, [0, 1, 2, 5]].reshape(len(steps), -1),
        mean(cycles(weekly, 52, 3)),
        smoothed(parts.adjusted, 1, 3, 8, 24) + recent[:, 0, 1:2],
        smoothed(on_last_year, 1, 5, 25),
    ]
    variogram = [mean(np.abs(changes(x, lag, 104))) for x in (weekly, parts.adjusted) for lag in (1, 4, 13, 26)]

    day, usual = _years_before(base, history)
    blips = filled(day - usual)  # holidays, and other days that stand out
    same_day, same_weeks = (x[:, :, 0] - base.forecast[..., None] for x in (day, usual))
    level_then = at_phase(cycles(weekly, 52, 2), steps // week)[..., ::-1]
    terms = [
        blips[..., :2].reshape(*steps.shape, 4),
        masked.middle(blips[..., 0], blips[..., 1], blips[..., 2]),
        mean(same_weeks[..., :2] - level_then),  # the week's shape at this time of year
        filled(same_day[..., :2]),
        masked.median(same_day),
        mean(same_weeks[..., :2]),
    ]
    size = mean(np.abs(at_phase(cycles(parts.remainder, 52, YEARS), steps // week)))
    statistics = [seen(same_day), log_size(size), compressed(blips[..., 2]), years_ahead]
    return Block(levels, [season.statistics, log_size(columns(variogram, 2))], trends, terms, statistics)


def _weekly_means(base: Baseline, history: History) -> np.ndarray:
    """Origins x weeks, less the present level. A week is skipped now and then, so that a year is 52 of them."""
    week = base.seasons.longest
    back = np.arange(min(YEARS, -(-history.lengths.max() // (52 * week))) * 52)[::-1]
    back += np.round(back // 52 * (WEEKS_IN_YEAR - 52)).astype(int)
    within = np.arange(min(week, WEEK_SAMPLES))
    if week > WEEK_SAMPLES:
        within = ((within + scattered(within)) * week // WEEK_SAMPLES).astype(int)
    sample = base.scaled(history.at((back[:, None] * week + within + 1)[None])) - base.level[..., None]
    share = mean(seen(sample))
    return np.where(share > 0.7 * share.max(axis=1, keepdims=True), mean(sample), np.nan)


def _years_before(base: Baseline, history: History) -> tuple[np.ndarray, np.ndarray]:
    """The value at each step's time in earlier years, and the median of the four weeks around that.

    Both are origins x steps x (on the same weekday, on the same date) x the last three years.
    """
    seasons, steps = base.seasons, base.steps[..., None, None]
    grain = np.array([[seasons.longest], [seasons.short if seasons.long else 1]])  # a week, and a day
    lags = seasons.years_back(steps, grain)
    values = base.scaled(history.at(lags[:, None] + seasons.longest * np.arange(-2, 3)[:, None, None, None]))
    return values[:, 2], masked.median_of_four(*(values[:, week] for week in (0, 1, 3, 4)))
