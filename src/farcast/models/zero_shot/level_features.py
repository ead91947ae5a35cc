"""Features of the series with its seasons taken out: its level, its trend and its noise."""

import numpy as np

from farcast.models.zero_shot import masked
from farcast.models.zero_shot.block import Baseline, Block
from farcast.models.zero_shot.masked import changes, columns, compressed, filled, last, log_size, mean, seen, smoothed

LEVEL_MEMORIES = (1, 2, 4, 8, 16, 32, 64, 160, 400, np.inf)  # in steps
SLOPE_MEMORIES = (2, 5, 12, 30, 80, 400)
FAR = 30  # in units: a bound that is further away than this is no use as a term


def level_block(base: Baseline) -> Block:
    """Where the level may be: the last values, means and medians over many spans, and the bounds."""
    scaled, parts, span = base.scaled, base.parts, max(96, 2 * base.seasons.short)
    x, raw, zero = parts.adjusted - base.level, scaled.raw - base.level, scaled.zero[:, None] - base.level
    with_spikes = last(raw, 3) - last(parts.seasonal, 3) * parts.amplitude[:, None]
    # A change of level shows most at the season's peak, and not at all while a shop is closed.
    exposure = masked.gaps_of(x, np.clip(1 + parts.seasonal / parts.height[:, None], 0, 4))
    by_exposure = smoothed(x, 1.5, 6, 24) / (smoothed(exposure, 1.5, 6, 24) + 0.1)
    spread = masked.quantiles(x[:, -span:], 0.05, 0.25, 0.5, 0.75, 0.95)
    lately, ever = masked.quantiles(raw[:, -span:], 0, 0.1, 0.5, 0.9, 1), masked.quantiles(raw, 0, 0.02, 0.5, 0.98, 1)
    terms = [
        filled(last(x, 8)),
        filled(with_spikes),
        raw[:, -1],
        smoothed(raw, 3, 12, 100),
        smoothed(x, *LEVEL_MEMORIES),
        by_exposure,
        *(masked.median(x[:, -length:]) for length in (3, 7, 21)),
        spread[:, 1:4],
        np.clip(columns([zero, lately[:, [0, 2, 4]], ever[:, 1:4]], 2), -FAR, FAR),
    ]

    spikes, positive = raw * np.isnan(scaled.clean), np.where(scaled.at_zero == 0, raw - zero, np.nan)
    statistics = [
        compressed(columns([spread[:, [0, 4]], lately[:, [1, 3]], ever[:, [0, 4]], zero], 2)),
        *(log_size(smoothed(np.clip(side, 0, np.inf), 30, 300)) for side in (spikes, -spikes)),
        smoothed(scaled.at_zero, 1, 4, 16, 64, np.inf),
        smoothed(masked.gaps_of(raw, raw == lately[:, 4:]), 8, 64),  # at a cap
        compressed(filled(np.fmin.reduce(positive, axis=1))),  # for counts, one item
        compressed(smoothed(positive, 24)),
        seen(last(x, 4)),
        seen(x) @ masked.decays(x.shape[1], (16,)) / 16,
        np.log(seen(raw).sum(axis=1)) / 3,
        scaled.signed,
        scaled.flat,
        np.log(parts.amplitude),
    ]
    return Block(terms, statistics)


def trend_block(base: Baseline) -> Block:
    """Weighted least-squares lines; and median changes, which pass over a reset. Each slope is damped."""
    x = base.parts.adjusted - base.level
    decay, time = masked.decays(x.shape[1], SLOPE_MEMORIES), np.arange(1 - x.shape[1], 1, dtype=np.float32)[:, None]
    observed, known = seen(x), filled(x)
    weight = observed @ decay + masked.TINY
    when, level = observed @ (decay * time) / weight, known @ decay / weight
    variance = np.maximum(observed @ (decay * time**2) / weight - when**2, 0) + 0.1
    slopes = (known @ (decay * time) / weight - when * level) / variance

    short = min(base.seasons.short, 12)
    spans = ((1, 1), (1, 12), (short, 48), (2 * short + 2, 200))
    medians = [masked.median(changes(x, lag, length)) / lag for lag, length in spans]
    reach = columns([8 * np.sqrt(variance), np.broadcast_to([4, 30, 120, 500], (len(x), 4))], 2)[:, None]
    ahead = (base.steps[..., None] + 1).astype(np.float32)
    trends = columns([slopes, *medians], 2)[:, None] * ahead / np.sqrt(1 + (ahead / reach) ** 2)
    return Block([level - slopes * when], trend_terms=[trends])


def change_block(base: Baseline) -> Block:
    """A variogram: the size of the changes over many lags, lately and for long. It tells noise from a random walk,
    and that from a trend."""
    adjusted, short, long = base.parts.adjusted, base.seasons.short, base.seasons.long
    lags = (
        1,
        2,
        3,
        4,
        6,
        10,
        20,
        48,
        max(short // 2, 5),
        max(short, 8),
        max(2 * short, 14),
        long or max(4 * short, 32),
    )
    pairs = [(adjusted, lag) for lag in lags] + [(base.scaled.clean, lag) for lag in (1, short, long or short)]
    length = min(max(256, short), adjusted.shape[1])
    change = np.full((len(adjusted), len(pairs), length), np.nan, np.float32)
    for place, (x, lag) in enumerate(pairs):
        found = changes(x, lag, length)
        change[:, place, -found.shape[1] :] = found

    decay, known = masked.decays(length, (5, max(24, short), 400)), filled(change)
    count = masked.total(seen(change), decay) + masked.TINY
    size, drift = masked.total(np.abs(known), decay) / count, masked.total(known, decay[:, 1:]) / count[..., 1:]
    deviation = np.sqrt(np.maximum(masked.total(known**2, decay[:, 2]) / count[..., 2] - drift[..., 1] ** 2, 0))
    by_lag = columns([log_size(size), log_size(deviation), drift / (size[..., 1:] + 1e-3)], 3)
    step = change[:, 0]
    centred = (step - drift[:, :1, 1]) / (deviation[:, :1] + 1e-3)
    statistics = [
        by_lag.reshape(len(change), -1),
        compressed(mean(centred * centred * centred) / 3),  # skewness
        mean(step / (np.abs(step) + 1e-3)),  # how often it rises
        log_size(masked.median(np.abs(step[:, -64:]))),
        smoothed(masked.gaps_of(change[:, -3], change[:, -3] == 0), 3, 50),  # how often it stays put
    ]
    return Block(origin_statistics=statistics)


def step_block(base: Baseline) -> Block:
    """What kind of data this is, and how far ahead a step lies."""
    ahead, short, long = base.steps.astype(np.float32), base.seasons.short, base.seasons.long
    kind = [
        np.log(min(short, 400)) / 2,
        *(short == one for one in (1, 4, 12, 52)),
        5 <= short <= 7,
        long > 0,
        short > 52,
    ]
    statistics = [
        np.log(ahead + 1) / 2,
        1 / (ahead + 1),
        np.exp(-ahead / 6),
        np.log(ahead / short + 1),
        np.minimum(base.steps // short, 3) / 2,
        base.steps % short / short,
        np.log(ahead / seen(base.scaled.raw).sum(axis=1, keepdims=True) + 0.1) / 2,
        np.log(base.index + 1.03),
        compressed(base.forecast - base.scaled.zero[:, None]) / 2,
    ]
    return Block(origin_statistics=[np.broadcast_to(kind, (len(ahead), len(kind)))], step_statistics=statistics)
