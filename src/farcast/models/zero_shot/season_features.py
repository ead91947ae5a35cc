"""Features of one season: other estimates of its shape, and what each step's phase did in the last cycles."""

import numpy as np

from farcast.models.zero_shot import masked
from farcast.models.zero_shot.block import Baseline, Block, at_phase
from farcast.models.zero_shot.decomposition import EVEN, FAST, SLOW, Season
from farcast.models.zero_shot.masked import changes, compressed, cycles, filled, log_size, mean, seen, smoothed

CYCLES = 7  # whose values at a step's phase are read


def season_block(base: Baseline, season: Season) -> Block:
    scaled, parts, steps, period = base.scaled, base.parts, base.steps, season.period
    shape = parts.amplitude[:, None] * season.shape
    others = parts.amplitude[:, None, None] * season.others - shape[:, None]
    here, before, after = (at_phase(shape, steps + offset) for offset in (0, -1, 1))

    # Origins x steps x cycles: each step's phase in the last cycles, oldest first.
    windows = (parts.remainder, scaled.raw, scaled.clean, scaled.at_zero)
    remainder, raw, clean, at_zero = (at_phase(cycles(x, period, CYCLES), steps) for x in windows)
    known, raw = filled(remainder), raw - base.forecast[..., None]
    spread = masked.quantiles(raw, 0, 0.5, 1)
    # A lone spike may be the season's peak, until other cycles have shown that it is not.
    contradicted = seen(clean).sum(axis=2, keepdims=True) >= 2
    raw = np.where(contradicted, clean - base.forecast[..., None], raw)
    cycles_ahead = np.minimum(steps // period + 1, 4).astype(np.float32)[..., None]
    analogue, distances = _analogue(scaled.clean, period, raw)
    terms = [
        here,
        before - here,
        after - here,
        at_phase(others, steps),
        at_phase(season.additive, steps) - here,
        known[..., -4:],
        masked.middle(known[..., -1], known[..., -2], 0),
        filled(raw[..., -2:]),  # seasonal naive
        masked.median(raw[..., -3:]),
        spread[..., 1],
        mean(raw[..., -4:]),
        smoothed(np.diff(clean), 1.5, 6) * cycles_ahead,  # the phase's own trend
        analogue,
    ]
    size = mean(np.abs(cycles(parts.remainder, period, 12)).swapaxes(1, 2))
    statistics = [
        log_size(at_phase(size, steps)),
        log_size((at_phase(size, steps - 1) + at_phase(size, steps + 1)) / 2),
        compressed(spread[..., [0, 2]]),
        smoothed(at_zero, 1.5, np.inf),
        seen(remainder[..., -2:]),
        mean(seen(raw)),
    ]

    by_cycle = cycles(parts.adjusted - base.level, period, 8)
    # What the two cycles before, and the other shapes, say of the last steps: it moves the level that those imply.
    ends = np.concatenate(
        [filled(cycles(parts.remainder, period, 3)[:, :2]), others[:, [FAST, SLOW, EVEN]], shape[:, None]], 1
    )
    levels = [
        mean(by_cycle),
        masked.median(by_cycle[:, -2:]),
        ends[..., -1],
        mean(ends[..., -max(period // 8, 2) :]),
        smoothed(changes(scaled.clean, period, 4 * period), 0.5, max(period / 6, 1.5), period),  # on a cycle before
    ]
    return Block(levels, [season.statistics, distances], season_terms=terms, step_statistics=statistics)


def _analogue(x: np.ndarray, period: int, followed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What followed in the cycles that ended most as this one does, as a holiday does a Sunday; and how alike they are."""
    endings = cycles(x, period, CYCLES + 1)[..., -max(period // 2, 2) :]
    distance = mean(np.abs(endings[:, :-1] - endings[:, -1:])) + 100 * (1 - mean(seen(endings[:, :-1])))
    nearest = distance.min(axis=1, keepdims=True)
    weights = ((nearest + 0.02) / (distance + 0.02))[:, None] ** 4
    analogue = mean(filled(followed) * weights) / (mean(seen(followed) * weights) + 1e-3)
    return analogue, log_size(np.minimum(np.concatenate([distance[:, [0, -1]], nearest], axis=1), 30))
