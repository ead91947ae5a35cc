"""The effects of known covariates."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import long, shop_days
from sklearn.linear_model import BayesianRidge

import farcast
from farcast.effects import shrinkage
from farcast.effects.model import Effects

DAYS = pd.date_range("2021-01-01", periods=1200)
RNG = np.random.default_rng(0)
PROMO, TEMPERATURE = RNG.random(len(DAYS)) < 0.1, RNG.normal(12, 9, len(DAYS))
PRICE = np.where(RNG.random(len(DAYS)) < 0.2, RNG.uniform(7, 9, len(DAYS)), 10)


def fitted(series, **known):
    """Series x days of the effect that was learned."""
    table = long(series, "D", DAYS[0]).assign(
        **{name: np.resize(x, len(series) * len(DAYS)) for name, x in known.items()}
    )
    panel = farcast.read(table, known=list(known), target="y")
    effects, columns = Effects.fit(panel, 7)
    return effects.of_known(panel, columns).map(lambda part: part.reshape(len(series), -1))


@given(st.integers(0, 999))
def test_a_solution_is_the_posterior_mean(seed):
    rng = np.random.default_rng(seed)
    x, y, variance = rng.normal(size=(30, 4)), rng.normal(size=30), rng.uniform(0.01, 3, 4)
    posterior = np.linalg.inv(x.T @ x + np.diag(1 / variance))
    slopes, decided = shrinkage.solved(x.T @ x, x.T @ y, variance)
    np.testing.assert_allclose(slopes, posterior @ x.T @ y, atol=1e-9)
    np.testing.assert_allclose(decided, np.diag(posterior @ x.T @ x), atol=1e-9)


def test_one_groups_relevance_is_scikit_learns_bayesian_ridge():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 20))
    y = x @ rng.normal(0, 0.15, 20) + rng.normal(size=200)
    peer = BayesianRidge(fit_intercept=False, tol=1e-9).fit(x, y)
    found = shrinkage.relevance(peer.alpha_ * x.T @ x, peer.alpha_ * x.T @ y, np.zeros(20, int), np.ones(20), np.inf)[0]
    np.testing.assert_allclose(found, peer.coef_, atol=1e-4)


def test_a_factor_an_elasticity_and_a_bend_are_recovered():
    truth = np.where(PROMO, 1.5, 1) * (PRICE / 10) ** -2
    found = fitted({"a": shop_days(DAYS) * np.linspace(1, 3, len(DAYS)) * truth}, promo=PROMO, price=PRICE)
    np.testing.assert_allclose(found.factor[0], truth, rtol=0.04)
    heating = 8 * np.maximum(12 - TEMPERATURE, 0)
    found = fitted({"a": shop_days(DAYS) * np.linspace(1, 3, len(DAYS)) + heating}, temperature=TEMPERATURE)
    assert (found.factor == 1).all() and np.std(found.offset[0] - heating) < 3


def test_a_rare_flag_is_learned_in_full_and_noise_is_not():
    rare = np.isin(np.arange(len(DAYS)), [300, 670, 1010])
    noise = {f"x{place}": RNG.normal(size=len(DAYS)).cumsum() for place in range(8)}
    found = fitted({"a": shop_days(DAYS) * (1 + 3 * rare)}, rare=rare, **noise).factor[0]
    np.testing.assert_allclose(found[rare], 4, rtol=0.1)
    assert np.std(found[~rare]) < 0.01


def test_a_shared_trend_is_no_effect():
    trend = np.linspace(1, 3, len(DAYS))
    found = fitted({"a": shop_days(DAYS) * trend}, x=trend + RNG.normal(0, 0.1, len(DAYS)))
    assert np.std(found.put_on(200)) < 3  # the trend itself has a deviation of about 50


def test_an_odd_series_has_its_own_slope_and_leaves_the_others_theirs():
    lifts = [1.3] * 7 + [5]
    found = fitted(
        {f"s{at}": shop_days(DAYS, at) * np.where(PROMO, lift, 1) for at, lift in enumerate(lifts)}, promo=PROMO
    )
    np.testing.assert_allclose(found.factor[:, PROMO].mean(axis=1), lifts, rtol=0.03)


def test_a_flag_closes_only_where_it_has_always_closed():
    series = {"shut": shop_days(DAYS) * ~PROMO, "open": shop_days(DAYS, 1), "sparse": RNG.poisson(0.02, len(DAYS))}
    found = fitted(series, strike=PROMO).factor
    assert (found[1, PROMO] == 0).all() and (found[1, ~PROMO] > 0.9).all() and (found[[0, 2]] > 0.1).all()


def test_a_flag_that_is_always_on_one_weekday_is_a_closure_too():
    is_open = DAYS.day_of_week != 6
    assert (fitted({"a": shop_days(DAYS) * is_open}, open=is_open).factor[0, ~is_open] == 0).all()


def test_a_price_that_appears_at_the_launch_does_not_explain_the_launch():
    sold = np.arange(len(DAYS)) >= 1100
    found = fitted({"a": shop_days(DAYS) * sold}, price=np.where(sold, RNG.uniform(9, 11, len(DAYS)), 0))
    assert np.ptp(found.put_on(100)[0, sold]) < 10


@pytest.mark.parametrize("covariates", [20, 80])
def test_memory_grows_in_step_with_the_covariates(covariates):
    hours, rng = pd.date_range("2021", periods=10_000, freq="h"), np.random.default_rng(0)
    known = {f"x{place}": rng.normal(size=len(hours)) for place in range(covariates)}
    panel = farcast.read(
        pd.DataFrame({"ds": hours, "y": known["x0"] + rng.normal(size=len(hours))} | known),
        target="y",
        known=list(known),
    )
    tracemalloc.start()
    Effects.fit(panel, 24)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60e6 + 10 * panel.known.nbytes
