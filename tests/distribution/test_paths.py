"""Sample paths, and the dependence behind them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import assert_same, long
from scipy.fft import idct

import farcast
from farcast import FarcastError
from farcast.distribution import paths as sampling

RNG = np.random.default_rng(0)
SHARED = RNG.standard_normal(1500)
DATA = long(
    {
        "with": 50 + SHARED + 0.3 * RNG.standard_normal(1500),
        "with too": 80 + 2 * SHARED + 0.6 * RNG.standard_normal(1500),
        "against": 50 - SHARED + 0.3 * RNG.standard_normal(1500),
        "alone": 50 + RNG.standard_normal(1500),
        "walk": 500 + RNG.standard_normal(1500).cumsum(),
    },
    freq=None,
)


@pytest.fixture(scope="module")
def model():
    return farcast.Forecaster(12, "ets").fit(DATA, season=1)


@pytest.fixture(scope="module")
def wide(model):
    return model.paths(4000).pivot(index="path", columns=["unique_id", "ds"], values="value")


@given(st.integers(1, 40), st.integers(0, 99))
def test_step_variances_are_those_of_the_whole_transform(horizon, seed):
    spectra, basis = np.random.default_rng(seed).random((3, horizon)), idct(np.eye(horizon), norm="ortho")
    np.testing.assert_allclose(sampling.step_variances(spectra), spectra @ basis**2)


def test_each_step_has_the_forecasts_quantiles(model, wide):
    table = model.predict(quantiles=[0.025, 0.3, 0.5, 0.9]).set_index(["unique_id", "ds"])
    for probability in (0.025, 0.3, 0.5, 0.9):
        shares = (wide <= table[f"q_{probability}"]).mean()
        np.testing.assert_allclose(shares, probability, atol=4 * np.sqrt(probability * (1 - probability) / 4000))


def test_series_err_together_as_they_did(wide):
    found = wide.stack().corr()["with"]
    assert found["with too"] > 0.8 and found["against"] < -0.8 and abs(found["alone"]) < 0.25


def test_noise_stays_noise_beside_a_random_walk(model, wide):
    steps = np.arange(1, 13)
    walk = np.sqrt(np.minimum(steps, steps[:, None]) / np.maximum(steps, steps[:, None]))
    assert wide["walk"].corr().mean(axis=None) == pytest.approx(walk.mean(), abs=0.12)
    past = model.residuals().groupby(["unique_id", "cutoff"]).residual.sum().groupby("unique_id").std()
    np.testing.assert_allclose(wide.T.groupby("unique_id").sum().std(axis=1), past, rtol=0.25)


def test_series_that_share_only_their_level_do_so_in_a_total():
    rng = np.random.default_rng(1)
    level = 0.3 * rng.standard_normal(1200).cumsum()
    data = long({f"s{i}": 100 + level + 2 * rng.standard_normal(1200) for i in range(8)}, freq=None)
    paths = farcast.forecast(data, 16, "ets", paths=1000, season=1)
    totals = paths.groupby(["path", "unique_id"]).value.sum().unstack().corr().s0[1:].mean()
    steps = (
        paths.set_index(["path", "ds", "unique_id"])
        .value.groupby(["ds", "unique_id"])
        .transform(lambda one: one - one.mean())
    )
    assert totals > 0.35 and steps.unstack().corr().s0[1:].mean() < 0.6 * totals


def test_paths_depend_on_the_seed_and_on_nothing_else(model, monkeypatch, tmp_path):
    expected = model.paths(20)
    assert list(expected) == ["unique_id", "ds", "path", "value"] and len(expected) == 5 * 12 * 20
    assert not np.allclose(model.paths(20, seed=1).value, expected.value)
    assert_same(
        model.paths(20, DATA[DATA.unique_id == "with"]), expected.query("unique_id == 'with'").reset_index(drop=True)
    )
    assert_same(model.paths(5), expected.query("path <= 5").reset_index(drop=True))
    assert_same(model.paths(20, horizon=3), expected.query("ds < 1503").reset_index(drop=True))
    model.save(tmp_path / "m.farcast")
    monkeypatch.setattr(sampling, "BATCH_VALUES", 10)
    assert_same(farcast.load(tmp_path / "m.farcast").paths(20), expected, 1e-9)


def test_counts_are_whole_and_within_their_bounds():
    data = long({name: np.random.default_rng(0).poisson(rate, 300) for name, rate in (("a", 0.4), ("b", 6))}, "D")
    values = farcast.forecast(data, 7, "zero-shot", paths=300, cap=8).value
    assert (values == values.round()).all() and (values.min(), values.max()) == (0, 8)


def test_a_new_series_has_the_mean_correlation():
    rng = np.random.default_rng(2)
    data = long({f"s{i}": 50 + SHARED[:500] + 0.7 * rng.standard_normal(500) for i in range(6)}, freq=None)
    paths = farcast.Forecaster(4, "ets").fit(data[data.unique_id != "s0"], season=1).paths(1000, data)
    assert pd.pivot(paths, index=["path", "ds"], columns="unique_id", values="value").corr().s0.s1 == pytest.approx(
        0.67, abs=0.15
    )


@pytest.mark.parametrize(
    "options", [{"paths": 0}, {"paths": 2.5}, {"paths": True}, {"paths": 10**6}, {"paths": 5, "quantiles": 0.9}]
)
def test_bad_requests_are_refused(model, options):
    with pytest.raises(FarcastError, match="--paths"):
        model.predict(**options)


def test_items_that_wake_from_a_flat_spell_do_not_blow_up_the_others_tails():
    rng = np.random.default_rng(0)
    series = {f"s{i}": rng.poisson(20, 400) for i in range(10)}
    series |= {f"idle{i}": rng.poisson(20, 400) * (np.abs(np.arange(400) - 200 - 10 * i) > 70) for i in range(3)}
    paths = farcast.forecast(long(series, "D"), 14, "seasonal-naive", paths=2000).query("unique_id == 's0'")
    assert paths.value.max() < 1000 and paths.value.mean() < 26
