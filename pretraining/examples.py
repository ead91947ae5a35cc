"""From generated series to the network's inputs and targets."""

import numpy as np

from farcast.models.zero_shot.features import Inputs, inputs
from farcast.models.zero_shot.history import History
from farcast.models.zero_shot.scaling import least_units
from pretraining import events
from pretraining.draws import Draws
from pretraining.frequencies import frequency
from pretraining.generator import generate

STEPS = 8  # that are scored from each origin
ORIGINS = 256  # in a batch of one frequency
STEPS_PER_ORIGIN = 300  # a long series is costly to make, so it gives several origins
FAR_AHEAD = 0.06  # the share of the batches whose horizon is five times the usual longest
FAULTY_LAST_ROW = 0.025


def batch(rng: np.random.Generator, long_view: bool) -> tuple[Inputs, np.ndarray]:
    """Origins of one frequency, and the values at some steps after each, on the inputs' scale."""
    kind = frequency(rng, long_view)
    longest = round(np.exp(rng.uniform(*np.log(kind.lengths))))
    each = int(np.clip(longest // STEPS_PER_ORIGIN, 1, 32))
    horizon = kind.horizon * (5 if rng.random() < FAR_AHEAD and kind.horizon < 1000 else 1)
    draws = Draws(rng, ORIGINS // each, longest + horizon)
    actual = generate(draws, kind, long_view).astype(float)

    recorded, observed = actual.copy(), ~events.gaps(draws, kind)
    draws.change(recorded, 0.08, events.typos)
    series = np.repeat(np.arange(draws.series), each)
    lengths = np.ceil(longest * rng.uniform(0.7 if each == 1 else 0.45, 1, len(series))).astype(int)
    observed[series, lengths - 1] = True
    faulty = rng.random(len(series)) < FAULTY_LAST_ROW / np.sqrt(each)
    recorded[series[faulty], lengths[faulty] - 1] *= events.typo(rng, int(faulty.sum()))

    # Most forecasts are for far less than the longest horizon.
    horizons = horizon ** rng.uniform(0.6, 1.2, (len(series), 1)).clip(0, 1)
    steps = (horizons * ((np.arange(STEPS) + rng.random((len(series), STEPS))) / STEPS) ** 1.4).astype(int)
    history = History(recorded.ravel(), observed.ravel(), series * draws.steps + lengths, lengths)
    found, scaled = inputs(history, kind.seasons, steps, least_units(history, kind.seasons) if long_view else 0)
    targets, kept = scaled(actual[series[:, None], lengths[:, None] + steps]), ~scaled.flat | (scaled.centre != 0)
    return Inputs(*(array[kept] for array in found)), targets[kept]  # zeros alone have no scale to learn on


def examples(seed: tuple[int, ...], batches: int, long_view: bool = False) -> list[np.ndarray]:
    """The inputs' arrays and then the targets, for this many batches."""
    rng = np.random.default_rng(seed)
    parts = [(*found, targets) for found, targets in (batch(rng, long_view) for _ in range(batches))]
    return [np.concatenate(arrays) for arrays in zip(*parts, strict=True)]
