import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import ndtri

from farcast.data.panel import Origins
from farcast.distribution.forecast import Forecast
from farcast.distribution.recalibration import fit_stretch, stretched

GRID = (0.025, 0.1, 0.5, 0.9, 0.975)


def normal(origins, steps):
    return Forecast(np.zeros((origins, steps)), GRID, ndtri(GRID)[:, None, None] * np.ones((origins, steps)))


def stretch_for(actual, series=1):
    each, steps = len(actual) // series, actual.shape[1]
    origins = Origins(np.repeat(np.arange(series), each), np.tile(steps * np.arange(each), series))
    return fit_stretch(normal(*actual.shape), actual, np.ones(actual.shape), origins, np.eye(steps))


def test_with_much_evidence_each_quantile_is_the_empirical_one():
    actual = np.random.default_rng(0).normal(size=(20_000, 1))
    actual *= np.where(actual > 0, 1.25, 0.6)
    found = stretched(normal(1, 1), stretch_for(actual)[:, None]).quantiles.ravel()
    np.testing.assert_allclose(found, np.quantile(actual, GRID), atol=0.02)


def test_with_little_evidence_the_models_own_quantiles_and_their_growth_stay():
    actual = np.random.default_rng(0).normal(size=(4, 6)) * np.linspace(1, 0.1, 6)
    found = stretch_for(actual)
    assert found.min() > 0.8 and (found[:, -1] > 0.9 * found[:, 0]).all()


@pytest.mark.parametrize("odd", [np.s_[:500], np.arange(2000) % 500 < 130])
def test_one_odd_series_or_one_shock_widens_little(odd):
    actual = np.random.default_rng(0).normal(size=(2000, 2))
    actual[odd] *= 100
    assert stretch_for(actual, series=4).max() < 1.45


@given(st.integers(0, 999))
def test_stretched_quantiles_never_cross_and_keep_the_median(seed):
    found = stretched(normal(3, 4), np.random.default_rng(seed).uniform(0.2, 5, (5, 3, 4)))
    assert (np.diff(found.quantiles, axis=0) >= 0).all() and not found.quantile(0.5).any()
