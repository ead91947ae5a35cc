"""The forward pass, written once: NumPy runs it to forecast, and torch to train.

One residual MLP reads each origin. A smaller one, which the first modulates, reads each step, so any horizon is one pass.
"""

from collections.abc import Mapping
from types import ModuleType
from typing import Any

import numpy as np

from farcast.models.zero_shot.features import Inputs
from farcast.models.zero_shot.masked import compressed

PROBABILITIES = (0.005, 0.025, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.975, 0.995)
MEDIAN = PROBABILITIES.index(0.5)
# A mean from the quantiles: each stands for the probabilities that are nearest to it.
SHARES = np.diff(np.r_[0, np.convolve(PROBABILITIES, [0.5, 0.5], "valid"), 1]).astype(np.float32)
# The outermost quantiles allow for rare jumps, and would set an expected error alone. Their neighbours stand in for them.
INNER_SHARES = np.r_[0, SHARES[:2].sum(), SHARES[2:-2], SHARES[-2:].sum(), 0]
# From the gaps between neighbouring quantiles to each quantile's distance from the median.
OUTWARD = (np.arange(2 * MEDIAN)[:, None] < np.arange(2 * MEDIAN + 1)).astype(np.float32)
OUTWARD -= OUTWARD[:, MEDIAN, None].copy()
TERM_WEIGHT = 0.1  # keeps the sum of many terms small when training starts
Array = Any  # of NumPy or of torch
Weights = Mapping[str, Array]


def forward(weights: Weights, inputs: Inputs, xp: ModuleType = np) -> tuple[Array, Array]:
    """The quantiles (origins x steps x PROBABILITIES) before the floor, and the mean after it, on the inputs' scale."""
    hidden = _hidden(weights, inputs, xp)

    def head(name: str) -> Array:
        return _linear(weights, name, hidden)

    def constant(array: np.ndarray) -> Array:
        return array if xp is np else hidden.new_tensor(array)

    # The level's terms are the same at every step, so they meet their head's weights once for each origin.
    level = hidden @ (inputs.level_terms @ weights["level.weight"].T)[..., None]
    level = level[..., 0] + (inputs.level_terms @ weights["level.bias"])[:, None]
    level = level + xp.einsum("osk,osk->os", head("trend"), inputs.trend_terms)
    season = xp.einsum("osk,osk->os", head("season"), inputs.season_terms)
    spread, other = head("spread"), head("other")
    log_width, with_season, offset, toward_average, skew = (other[..., place] for place in range(5))

    gaps = xp.exp((spread + log_width[..., None] - 1).clip(-10, 7))
    median = inputs.baseline + TERM_WEIGHT * (level * (1 + (1 + with_season) * inputs.seasonal_index) + season)
    median = median + TERM_WEIGHT * offset * gaps[..., MEDIAN]
    quantiles = median[..., None] + gaps @ constant(OUTWARD)

    settled = quantiles if xp is np else quantiles.detach()  # the mean's loss must not move the quantiles
    mean = xp.maximum(settled, inputs.floor[:, None, None]) @ constant(SHARES)
    width = settled[..., -1] - settled[..., 0]
    return quantiles, mean + TERM_WEIGHT * (toward_average * (inputs.average - mean) + 0.1 * skew * width)


def _hidden(weights: Weights, inputs: Inputs, xp: ModuleType) -> Array:
    """Origins x steps x width: what the heads read."""

    def mlp(name: str, x: Array) -> Array:
        for block in range(sum(key.startswith(name) and key.endswith("down.bias") for key in weights)):
            up = _linear(weights, f"{name}.{block}.up", x)
            up = up.clip(0, np.inf, out=up) if xp is np else up.relu()  # each library's fastest ReLU
            x = x + _linear(weights, f"{name}.{block}.down", up)
        return x

    def embedded(name: str, terms: list[Array], statistics: Array) -> Array:
        return _linear(weights, name, xp.concatenate([*(compressed(one, xp) for one in terms), statistics], -1))

    origin = mlp("origin", embedded("origin.in", [inputs.level_terms], inputs.origin_statistics))
    gain, shift = (_linear(weights, name, origin)[:, None] for name in ("gain", "shift"))
    step = embedded("step.in", [inputs.trend_terms, inputs.season_terms], inputs.step_statistics)
    return mlp("step", step * (1 + xp.tanh(gain)) + shift)


def _linear(weights: Weights, name: str, x: Array) -> Array:
    product = x.reshape(-1, x.shape[-1]) @ weights[f"{name}.weight"]
    product += weights[f"{name}.bias"]
    return product.reshape(*x.shape[:-1], -1)
