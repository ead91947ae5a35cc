"""The forward pass, written once: NumPy runs it to forecast, and torch to train.

One residual MLP reads each origin. A smaller one, which the first modulates, reads each step, so any horizon is one pass.
"""

from collections.abc import Mapping
from types import ModuleType
from typing import Any

import numpy as np

from farcast.models.zero_shot.features import Inputs

PROBABILITIES = (0.005, 0.025, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.975, 0.995)
MEDIAN = PROBABILITIES.index(0.5)
# A mean from the quantiles: each stands for the probabilities that are nearest to it.
SHARES = np.diff(np.r_[0, np.convolve(PROBABILITIES, [0.5, 0.5], "valid"), 1]).astype(np.float32)
# From the gaps between neighbouring quantiles to each quantile's distance from the median.
OUTWARD = (np.arange(2 * MEDIAN)[:, None] < np.arange(2 * MEDIAN + 1)).astype(np.float32)
OUTWARD -= OUTWARD[:, MEDIAN, None].copy()
TERM_WEIGHT = 0.1  # keeps the sum of many terms small when training starts
Array = Any  # of NumPy or of torch


def forward(weights: Mapping[str, Array], inputs: Inputs, xp: ModuleType = np) -> tuple[Array, Array]:
    """The quantiles (origins x steps x PROBABILITIES) before the floor, and the mean after it, on the inputs' scale."""

    def linear(name: str, x: Array) -> Array:
        product = x @ weights[f"{name}.weight"]
        product += weights[f"{name}.bias"]
        return product

    def relu(x: Array) -> Array:
        return x.clip(0, np.inf, out=x) if xp is np else x.relu()  # each library's fastest form

    def residual_blocks(name: str, x: Array) -> Array:
        for block in range(sum(key.startswith(name) and key.endswith("down.bias") for key in weights)):
            x = x + linear(f"{name}.{block}.down", relu(linear(f"{name}.{block}.up", x)))
        return x

    def compressed(terms: Array) -> Array:
        return xp.copysign(xp.log(abs(terms) + 1), terms)

    origins, steps = inputs.baseline.shape
    origin = linear("origin.in", xp.concatenate([compressed(inputs.level_terms), inputs.origin_statistics], -1))
    origin = residual_blocks("origin", origin)
    gain, shift = (linear(name, origin)[:, None] for name in ("gain", "shift"))

    described = xp.concatenate([compressed(inputs.trend_terms), compressed(inputs.season_terms), inputs.step_statistics], -1)  # fmt: skip
    step = linear("step.in", described.reshape(origins * steps, -1)).reshape(origins, steps, -1)
    step = residual_blocks("step", (step * (1 + xp.tanh(gain)) + shift).reshape(origins * steps, -1))

    def head(name: str) -> Array:
        return linear(name, step).reshape(origins, steps, -1)

    # The level's terms are the same at every step, so they meet their head's weights once for each origin.
    level = step.reshape(origins, steps, -1) @ (inputs.level_terms @ weights["level.weight"].T)[..., None]
    level = level[..., 0] + (inputs.level_terms @ weights["level.bias"])[:, None]
    level = level + xp.einsum("osk,osk->os", head("trend"), inputs.trend_terms)
    season = xp.einsum("osk,osk->os", head("season"), inputs.season_terms)
    spread, other = head("spread"), head("other")
    gaps = xp.exp((spread + other[..., :1] - 1).clip(-10, 7))
    median = inputs.baseline + TERM_WEIGHT * (level * (1 + (1 + other[..., 1]) * inputs.seasonal_index) + season)
    quantiles = (median + TERM_WEIGHT * other[..., 2] * gaps[..., MEDIAN])[..., None] + gaps @ xp.asarray(
        OUTWARD, device=gaps.device
    )

    settled = quantiles if xp is np else quantiles.detach()  # the mean's loss must not move the quantiles
    mean = xp.maximum(settled, inputs.floor[:, None, None]) @ xp.asarray(SHARES, device=gaps.device)
    width = settled[..., -1] - settled[..., 0]
    return quantiles, mean + TERM_WEIGHT * (other[..., 3] * (inputs.average - mean) + 0.1 * other[..., 4] * width)
