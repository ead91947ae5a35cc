"""The arithmetic of `zero-shot`, against slow and plain versions of it."""

import warnings

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from farcast.models.zero_shot import masked, network
from farcast.models.zero_shot.decomposition import decompose
from farcast.models.zero_shot.features import Inputs, inputs
from farcast.models.zero_shot.history import History, Seasons
from farcast.models.zero_shot.model import pretrained_weights
from farcast.models.zero_shot.scaling import lone_spikes

SEASONS = [Seasons(), Seasons(12), Seasons(7, 0, True), Seasons(24, 168, True)]
PINNED = [-16.572, 24.509, -4.957, -11.125]
quick = settings(max_examples=25, deadline=None, derandomize=True)


def history_of(*series):
    values, lengths = np.concatenate(series), np.array([len(one) for one in series])
    return History(np.nan_to_num(values, nan=-7e9), ~np.isnan(values), np.cumsum(lengths), lengths)


def sample(length, seed=0):
    rng, t = np.random.default_rng(seed), np.arange(length)
    y = np.exp(0.3 * np.sin(t * np.pi / 6) + 0.2 * (t % 7 == 0) + 0.3 * np.sin(t / 58) + rng.normal(0, 0.1, length))
    return np.where((rng.random(length) < 0.05) & (t < length - 1), np.nan, y)


@quick
@given(st.integers(0, 999), st.integers(1, 40), st.floats(0, 1))
def test_masked_statistics_equal_numpy_and_pandas(seed, length, missing):
    rng = np.random.default_rng(seed)
    x = np.where(rng.random((6, length)) < missing, np.nan, rng.normal(size=(6, length))).astype(np.float32)
    with warnings.catch_warnings(action="ignore"):  # rows with nothing observed
        mean, quantiles = np.nanmean(x, axis=1), np.nanquantile(x, [0, 0.25, 0.5, 1], axis=1, method="midpoint").T
    np.testing.assert_allclose(masked.mean(x), np.nan_to_num(mean), atol=1e-5)
    np.testing.assert_allclose(masked.quantiles(x, 0, 0.25, 0.5, 1), np.nan_to_num(quantiles), atol=1e-5)
    decayed = pd.DataFrame(x.T).ewm(alpha=1 - np.exp(-1 / 8)).mean().iloc[-1].fillna(0)
    np.testing.assert_allclose(masked.smoothed(x, 8)[:, 0], decayed, atol=1e-3)
    four = rng.normal(size=(4, 9))
    np.testing.assert_allclose(masked.median_of_four(*four), np.median(four, axis=0))


def test_decomposition_finds_a_season_that_grows_with_the_level_despite_gaps():
    shape, level = np.array([0.3, -0.1, 0.2, -0.4]), np.linspace(10, 40, 42)
    x = (level * (1 + shape[np.arange(-42, 0) % 4])).astype(np.float32)[None]
    x[0, [7, 20]] = np.nan
    parts = decompose(x, [4], np.zeros(1, np.float32), np.zeros(1, bool))
    np.testing.assert_allclose(parts.seasons[0].shape[0] / parts.height, shape, atol=0.01)
    np.testing.assert_allclose(parts.adjusted[0, -12:], level[-12:], rtol=0.02)


def test_decomposition_takes_most_of_a_season_of_noise_for_none():
    x = np.random.default_rng(0).normal(size=(50, 312)).astype(np.float32)
    found = decompose(x, [52], np.zeros(50, np.float32), np.ones(50, bool)).seasons[0].shape
    assert found.var() < 0.35 * x.reshape(50, 6, 52).mean(axis=1).var()


def test_a_spike_is_lone_only_if_no_neighbour_in_time_or_season_shares_it():
    x = np.random.default_rng(0).normal(100, 1, (4, 36))
    x[0, 20] = x[1, [11, 23, 35]] = x[2, 30:] = 300
    x[3] = np.arange(36) == 9  # one sale
    assert np.argwhere(lone_spikes(x, Seasons(12))).tolist() == [[0, 20]]


@pytest.mark.parametrize("seasons", SEASONS)
def test_inputs_do_not_depend_on_the_other_series_in_the_batch(seasons):
    series = [sample(length, length) for length in (1, 2, 13, 200, 420, 9000)]
    steps = np.tile([0, 5, 400], (len(series), 1))
    together = inputs(history_of(*series), seasons, steps)[0]
    for place, one in enumerate(series):
        for name, alone, among in zip(
            Inputs._fields, inputs(history_of(one), seasons, steps[:1])[0], together, strict=True
        ):
            np.testing.assert_allclose(alone[0], among[place], atol=2e-3, rtol=2e-3, err_msg=f"{name}, {len(one)} long")


def test_the_inputs_are_those_that_saved_weights_were_trained_on():
    """If this fails, model files would forecast wrongly. See the note at the top of `features.py`."""
    found = []
    for seasons in SEASONS:
        given = inputs(history_of(sample(20_000)), seasons, np.array([[0, 30, 400]]))[0]
        numbers = np.concatenate([np.ravel(array) for array in given[:-1]])
        found.append(numbers @ np.sin(np.arange(len(numbers))))
    np.testing.assert_allclose(found, PINNED, atol=0.01)


def slow_forward(w, given, origin, step):
    """One origin and one step, in float64."""
    level, statistics = given.level_terms[origin], given.origin_statistics[origin]
    trend, season, more, baseline, index, average = (array[origin, step] for array in given[2:8])

    def layer(name, x):
        return x @ w[f"{name}.weight"].astype(float) + w[f"{name}.bias"]

    def blocks(name, x, block=0):
        if f"{name}.{block}.up.bias" not in w:
            return x
        return blocks(name, x + layer(f"{name}.{block}.down", np.maximum(layer(f"{name}.{block}.up", x), 0)), block + 1)

    def soft(x):
        return np.sign(x) * np.log1p(np.abs(x))

    code = blocks("origin", layer("origin.in", np.r_[soft(level), statistics]))
    h = layer("step.in", np.r_[soft(trend), soft(season), more])
    h = blocks("step", h * (1 + np.tanh(layer("gain", code))) + layer("shift", code))
    other = layer("other", h)
    gaps = np.exp(np.clip(layer("spread", h) + other[0] - 1, -10, 7))
    moved = (layer("level", h) @ level + layer("trend", h) @ trend) * (1 + (1 + other[1]) * index)
    median = baseline + 0.1 * (moved + layer("season", h) @ season + other[2] * gaps[6])
    quantiles = np.r_[0, np.cumsum(gaps)] - gaps[:6].sum() + median
    edges = np.r_[0, np.add(network.PROBABILITIES[1:], network.PROBABILITIES[:-1]) / 2, 1]
    mean = np.maximum(quantiles, given.floor[origin]) @ np.diff(edges)
    return quantiles, mean + 0.1 * other[3] * (average - mean) + 0.01 * other[4] * np.ptp(quantiles)


def test_the_forward_pass_equals_a_slow_one_and_is_the_same_in_torch():
    weights = {name: weight.astype(np.float32) for name, weight in pretrained_weights().items()}
    history = history_of(sample(900), np.random.default_rng(0).poisson(0.4, 300).astype(float))
    given = inputs(history, Seasons(7, 0, True), np.tile([0, 9, 70], (2, 1)))[0]
    quantiles, mean = network.forward(weights, given)
    for cell in np.ndindex(2, 3):
        expected = slow_forward(weights, given, *cell)
        np.testing.assert_allclose(np.r_[quantiles[cell], mean[cell]], np.r_[expected], atol=1e-4)
    tensors = {name: torch.from_numpy(weight) for name, weight in weights.items()}
    for ours, theirs in zip(
        (quantiles, mean), network.forward(tensors, Inputs(*map(torch.tensor, given)), torch), strict=True
    ):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)
