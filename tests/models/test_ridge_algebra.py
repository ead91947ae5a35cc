"""The fast algebra, held to explicit windows."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import long

import farcast
from farcast.data.panel import Origins
from farcast.models.ridge import moments as moments_module
from farcast.models.ridge.moments import Runs, Scaled, extras, window_moments
from farcast.models.ridge.objective import Objective, Training, splits
from farcast.models.ridge.solver import Setting, amplitude_noise
from farcast.models.ridge.weights import Choice, map_moments, solve_map


def walks(seed, lengths, holes=0.0):
    rng = np.random.default_rng(seed)
    series = {i: 1e6 * i + rng.standard_normal(n).cumsum() + 3 * rng.standard_normal(n) for i, n in enumerate(lengths)}
    for values in series.values():
        values[1:-1][rng.random(len(values) - 2) < holes] = np.nan
    return farcast.read(long(series, freq=None), season=3)


def windows(data, runs, lookback, horizon):
    origins = Origins.sample(runs.series, runs.first, runs.count, 10**9)
    x = data.standardise(data.panel.history(origins, lookback)[:, ::-1], origins.series)
    y = data.standardise(data.panel.values[data.panel.rows_after(origins, horizon)], origins.series)
    return origins, x, y, np.repeat(runs.weight, runs.count)


def projections(size):
    """For each frequency, the matrix that keeps only it."""
    spectra = np.fft.rfft(np.eye(size))
    return [np.fft.irfft(spectra * (np.arange(size // 2 + 1) == f), size) for f in range(size // 2 + 1)]


def slow_ridge(x, y, weight, setting):
    """The method as the paper states it, on explicit windows. Returns a function of lags."""

    def features(lags):
        lags = lags[:, : setting.lookback]
        if not setting.span:
            return np.c_[lags, np.ones(len(lags))], 0
        mean = lags[:, : setting.span].mean(axis=1, keepdims=True)
        return np.c_[lags - mean, lags[:, : setting.span].std(axis=1)], mean

    f, mean = features(x)
    gram = f.T * weight @ f / weight.sum()
    penalty = np.diag([setting.alpha] * setting.lookback + [setting.alpha * bool(setting.span)])
    if setting.noise == "time":
        penalty[:-1, :-1] += setting.strength**2 * np.eye(setting.lookback)
    if setting.noise == "frequency":
        penalty[:-1, :-1] += setting.strength**2 * sum(p @ gram[:-1, :-1] @ p for p in projections(setting.lookback))
    w = np.linalg.solve(gram + penalty, f.T * weight @ (y - mean) / weight.sum())
    return lambda lags: features(lags)[0] @ w + features(lags)[1]


settings = st.builds(
    lambda lookback, share, alpha, noise: Setting(lookback, int(np.ceil(share * lookback)), alpha, noise, 0.4 * (noise != "none"), 12),
    st.integers(1, 12), st.floats(0, 1), st.sampled_from([1e-4, 0.1, 5.0]), st.sampled_from(["none", "time", "frequency"]),
)  # fmt: skip


@given(
    st.integers(0, 99), st.lists(st.integers(40, 700), min_size=1, max_size=4), st.integers(1, 20), st.integers(1, 9)
)
def test_moments_equal_those_of_explicit_windows(seed, lengths, lookback, horizon):
    panel, rng = walks(seed, lengths), np.random.default_rng(seed)
    first = rng.integers(3, 25, len(panel))  # some need padding
    runs = Runs(np.arange(len(panel)), first, panel.ends - horizon + 1 - first, rng.uniform(0.1, 2, len(panel)))
    data, spans = Scaled(panel, *panel.standard), tuple(sorted({1, (lookback + 1) // 2, lookback}))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(moments_module, "BATCH", 64 if seed % 2 else 1 << 20)
        fast = window_moments(data, runs, lookback, np.arange(horizon), spans)
    _, x, y, weight = windows(data, runs, lookback, horizon)
    e, weight = extras(x, spans), weight / weight.sum()
    pairs = {
        "lag_lag": (x, x),
        "lag_extra": (x, e),
        "lag_target": (x, y),
        "extra_extra": (e, e),
        "extra_target": (e, y),
    }
    for name, (left, right) in pairs.items():
        np.testing.assert_allclose(getattr(fast, name), left.T * weight @ right, atol=1e-8, err_msg=name)
    np.testing.assert_allclose(fast.target_squares, weight @ y**2, atol=1e-9)


@pytest.mark.parametrize("size", [1, 2, 7, 8])
def test_amplitude_noise_is_the_mean_of_sampled_noise(size):
    rng = np.random.default_rng(size)
    x = rng.standard_normal((5, size)).cumsum(axis=1)
    noise = np.fft.irfft(np.fft.rfft(x) * rng.standard_normal((40_000, 5, size // 2 + 1)), size).reshape(-1, size)
    closed = amplitude_noise(x.T @ x / 5)
    np.testing.assert_allclose(closed, noise.T @ noise / len(noise), atol=0.03 * closed.max())
    np.testing.assert_allclose(closed, sum(p @ x.T @ x @ p for p in projections(size)) / 5, atol=1e-12)


@given(
    st.integers(0, 99), st.lists(settings, min_size=1, max_size=3, unique=True), st.sampled_from(["equal", "recent"])
)
def test_weights_equal_ridge_on_explicit_windows(seed, chosen, weighting):
    panel, everyone = walks(seed, [150, 90]), np.arange(2)
    training = Training(panel, panel.ends, 4, weighting)
    choice = Choice(tuple(chosen), np.ones((len(chosen), 1)))
    linear = solve_map(map_moments(training, everyone, choice), choice, np.array([0, 4]))
    origins, x, y, weight = windows(training.data, training.runs(everyone, 12), 12, 4)
    slow = np.mean([slow_ridge(x, y, weight, setting)(x) for setting in chosen], axis=0)
    mean, deviation = (part[origins.series] for part in panel.standard)
    fast = training.data.standardise(linear(panel.history(origins, 12), mean, deviation, 4), origins.series)
    np.testing.assert_allclose(fast, slow, atol=2e-5)


@given(st.integers(0, 99), st.lists(settings, min_size=1, max_size=3, unique=True), st.sampled_from([0.0, 0.05]))
def test_validation_error_equals_that_of_forecasts_and_skips_filled_values(seed, chosen, holes):
    panel, everyone = walks(seed, [200, 160], holes), np.arange(2)
    folds = splits(panel, 4, "equal")
    objective = Objective(folds, [everyone], np.array([[0, 1], [2, 3]]))
    objective.evaluate(chosen)
    for place, fold in enumerate(folds):
        data = fold.training.data
        origins, x, y, _ = windows(data, fold.validation, 12, 4)
        seen = ~np.isnan(panel.actuals(origins, 4))
        for setting in chosen:
            predict = slow_ridge(*windows(data, fold.training.runs(everyone, 12), 12, 4)[1:], setting)
            slow = ((predict(x) - y) ** 2 * seen).sum(axis=0).reshape(2, 2).mean(axis=1)
            np.testing.assert_allclose(objective.scores[setting][place], slow, rtol=1e-5)
